import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalty_tools import draw, textbook
from scipy import optimize, special, stats

import glmcore
from glmcore import Firth, InputError


def test_against_brglm2():
    """brglm2 0.9, with type "AS_mean", or for the probit "MPL_Jeffreys". The first response is separated."""
    X, y, k, _ = textbook()
    fit = glmcore.fit(X, X @ [1.5, -0.3, 0.5, 0] > 0.5, "binomial", penalty=Firth())
    assert_allclose(fit.coef, [-3.32484033, 5.34765723, -1.01597342, 2.59098201, -0.409239829], atol=2e-6)
    assert_allclose(fit.se, [1.96396437, 1.84745991, 0.50486998, 1.61373316, 1.59505708], rtol=2e-6)
    probit = glmcore.fit(X, y, "binomial", link="probit", penalty=Firth())
    assert_allclose(probit.coef, [0.112792893, 0.699994647, -0.167728389, 0.146420506, 0.0346005289], atol=1e-6)
    counts = glmcore.fit(X, k, "poisson", penalty=Firth())
    assert_allclose(counts.coef, [0.270549302, 0.68144442, -0.109317139, 0.281557126, -0.0561642988], atol=1e-6)


def test_a_saturated_model_adds_a_half_to_each_cell():
    x, counts = np.array([[0.0], [1.0]]), np.array([[3, 7], [5, 0]])
    with pytest.warns(glmcore.SeparationWarning, match=r"Firth\(\)"):
        glmcore.fit(x, counts, "binomial")
    assert_allclose(glmcore.fit(x, counts, "binomial", penalty=Firth()).fitted, [3.5 / 11, 5.5 / 6], rtol=1e-6)
    assert_allclose(glmcore.fit(x, [4, 0], "poisson", penalty=Firth()).fitted, [4.5, 0.5], rtol=1e-6)


def test_aliased_and_nearly_dependent_columns():
    X, y = draw(n=60, p=3)
    plain = glmcore.fit(X, y, "binomial", penalty=Firth())
    with pytest.warns(glmcore.AliasingWarning):
        fit = glmcore.fit(np.column_stack([X, X[:, 0] - X[:, 1]]), y, "binomial", penalty=Firth())
    assert_allclose(fit.conf_int(method="profile")[:4], plain.conf_int(method="profile"), atol=1e-5)
    close = glmcore.fit(np.column_stack([X[:, :2] + 1e3, X[:, 1] + 1e-6 * X[:, 2]]), y, "binomial", penalty=Firth())
    assert_allclose(close.fitted, plain.fitted, atol=1e-5)
    limits = close.conf_int(method="profile")[[1, 3]] * [[1], [1e-6]]
    assert_allclose(limits, plain.conf_int(method="profile")[[1, 3]], atol=1e-4)


def test_profile_limits_are_where_the_penalised_likelihood_has_fallen():
    X, _ = draw(n=25, p=2)
    y, design = X[:, 0] > 0, np.column_stack([np.ones(25), X + 1])
    fit = glmcore.fit(X + 1, y, "binomial", penalty=Firth())

    def loss(coef):
        eta = design @ coef
        information = design.T * special.expit(eta) * special.expit(-eta) @ design
        return 2 * (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(information)[1]

    def least(j, value):
        start = np.delete(fit.coef + fit.cov[j] / fit.cov[j, j] * (value - fit.coef[j]), j)
        return optimize.minimize(lambda others: loss(np.insert(others, j, value)), start).fun

    rises = [least(j, value) - loss(fit.coef) for j, pair in enumerate(fit.conf_int(0.9, "profile")) for value in pair]
    assert_allclose(rises, stats.chi2.ppf(0.9, 1), atol=1e-5)


def least_penalised_deviance(design, y, span):
    """With the whole design in the penalty, over the coefficients that are combinations of the columns of `span`."""

    def loss(shares):
        eta = design @ span @ shares
        information = design.T * special.expit(eta) * special.expit(-eta) @ design
        return 2 * (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(information)[1]

    return optimize.minimize(loss, np.zeros(span.shape[1])).fun


def test_tests_are_penalised_likelihood_ratios():
    x = np.random.default_rng(0).normal(1, 1, 30)
    data = {"x": x, "g": np.arange(30) % 3, "y": x > 1, "twice": 2 * x}
    design, unit = np.column_stack([np.ones(30), x, data["g"] == 1, data["g"] == 2]), np.eye(4)
    fit = glmcore.glm("y ~ x + C(g)", data, "binomial", penalty=Firth())

    def rise(span):
        return least_penalised_deviance(design, x > 1, span) - least_penalised_deviance(design, x > 1, unit)

    each = [rise(np.delete(unit, j, axis=1)) for j in range(4)]
    assert_allclose(fit.summary(method="profile")["pvalue"], stats.chi2.sf(each, 1), rtol=1e-4)
    dropped = glmcore.drop1(fit)
    assert_allclose(dropped["pvalue"], stats.chi2.sf([each[1], rise(unit[:, :2])], [1, 2]), rtol=1e-4)
    assert_allclose(glmcore.anova(fit)["statistic"][::-1].cumsum(), [rise(unit[:, :2]), rise(unit[:, :1])], atol=1e-5)
    line = glmcore.anova(glmcore.glm("y ~ x + g", data, "binomial", penalty=Firth()), fit)
    assert_allclose([line["df"], line["statistic"]], [[1], [rise(np.c_[unit[:, :2], [0, 0, 1, 2]])]], atol=1e-5)
    with pytest.warns(glmcore.AliasingWarning):
        aliased = glmcore.glm("y ~ x + C(g) + twice", data, "binomial", penalty=Firth())
    assert_allclose(glmcore.drop1(aliased)["pvalue"], [np.nan, dropped["pvalue"][1], np.nan], rtol=1e-4)
    assert_allclose(glmcore.anova(aliased)["pvalue"], [*glmcore.anova(fit)["pvalue"], np.nan], rtol=1e-4)


def test_chunks_equal_the_whole():
    X, y = draw()
    whole = glmcore.fit(X, y, "binomial", penalty=Firth())
    chunked = glmcore.fit_chunks(lambda: ((X[i::2], y[i::2]) for i in range(2)), "binomial", penalty=Firth())
    assert_allclose([chunked.coef, chunked.se], [whole.coef, whole.se], atol=1e-6)
    assert_allclose(glmcore.drop1(chunked)["statistic"], glmcore.drop1(whole)["statistic"], atol=1e-5)


def test_refusals():
    X, y = draw()
    for family, options, words in [
        ("gaussian", {}, "binomial and Poisson"),
        ("negative_binomial", {}, "binomial and Poisson"),
        ("binomial", {"link": "log"}, "edge"),
        ("binomial", {"bounds": (0, None)}, "bounds"),
    ]:
        with pytest.raises(InputError, match=words):
            glmcore.fit(X, y, family, penalty=Firth(), **options)
    with pytest.raises(InputError, match="profile"):
        glmcore.anova(glmcore.fit(X, y, "binomial", penalty=Firth()), test="score")
    with pytest.raises(InputError, match="without a penalty"):
        glmcore.anova(glmcore.fit(X[:, :1], y, "binomial"), glmcore.fit(X, y, "binomial", penalty=Firth()))


@pytest.mark.parametrize(("seed", "n"), [(0, 60), (111, 400), (137, 400), (5, 5000), (30, 5000), (3, 60_000)])
def test_a_heavy_tailed_column_gets_the_highest_peak_of_a_grid(seed, n):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_cauchy(n), rng.random(n) < 0.5

    def penalised_loglik(slope):
        eta = slope * x
        return y @ eta - np.logaddexp(0, eta).sum() + 0.5 * np.log(x**2 @ (0.5 / np.cosh(eta.clip(-600, 600) / 2)) ** 2)

    fit = glmcore.fit(x[:, None], y, "binomial", intercept=False, penalty=glmcore.Firth())
    grid = np.sinh(np.linspace(-1, 1, 101) * np.arcsinh(np.abs(x).max() * 30 / n**0.75)) / np.abs(x).max()
    assert penalised_loglik(fit.coef[0]) >= max(map(penalised_loglik, grid)) - 1e-9
