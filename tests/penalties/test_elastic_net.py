import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalty_tools import MODELS, class_violation, draw, gradient, textbook, violation
from scipy import optimize, sparse, stats

import glmcore
from glmcore import ElasticNet, InputError


@pytest.mark.parametrize("ratio", [0, 0.4, 1])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_optimality(family, link, ratio):
    X, y = draw(family, link)
    rng = np.random.default_rng(1)
    weights, offset, factors = (
        rng.uniform(0.2, 3, len(y)),
        rng.uniform(0, 0.2, len(y)),
        np.r_[0, rng.uniform(0.5, 2, 7)],
    )
    fit = glmcore.fit(
        X + 3, y, family, link=link, weights=weights, offset=offset, penalty=ElasticNet(0.02, ratio, factors=factors)
    )
    score = gradient(X + 3, y, fit.coef, family, link, weights, offset)
    assert violation(score, fit.coef, 0.02 * ratio * factors, 0.02 * (1 - ratio) * factors) < 1e-6
    assert fit.deviance == pytest.approx(fit.family.deviance(y, fit.fitted, weights), rel=1e-9)


def test_against_glmnet():
    """glmnet 4.1 with thresh=1e-20: (X, y, "binomial", lambda=.05, standardize=FALSE) and
    (X, k, "poisson", weights=w, alpha=.5, lambda=.2)."""
    X, y, k, w = textbook()
    lasso = glmcore.fit(X, y, "binomial", penalty=ElasticNet(0.05))
    assert_allclose(lasso.coef, [0.415738476, 0.691202173, -0.207772561, 0, 0], rtol=1e-6)
    net = glmcore.fit(X, k, "poisson", weights=w, penalty=ElasticNet(0.2, 0.5, standardize=True))
    assert_allclose(net.coef, [0.40242759, 0.637757903, -0.0693938921, 0.152542587, 0], rtol=1e-6)
    assert lasso.edf == 3


@pytest.mark.parametrize(("n", "p"), [(60, 8), (40, 300), (40, 1100)])
def test_ridge_has_its_closed_form(n, p):
    X, y = draw("gaussian", "identity", n, p)
    centred = X - X.mean(axis=0)
    smoother = centred.T @ np.linalg.inv(centred @ centred.T + n * 0.3 * np.eye(n))
    fit = glmcore.fit(X, y, penalty=ElasticNet(0.3, 0))
    assert_allclose(fit.coef[1:], smoother @ y, atol=1e-7)
    assert fit.edf == pytest.approx(1 + np.trace(centred @ smoother))
    assert fit.df_resid == pytest.approx(n - fit.edf)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("ratio", [1, 0.5, 0.002])
def test_more_columns_than_rows(storage, ratio):
    X, y = draw(n=50, p=1500)
    fit = glmcore.fit(storage(X), y, "binomial", penalty=ElasticNet(0.03, ratio))
    assert violation(gradient(X, y, fit.coef), fit.coef, 0.03 * ratio, 0.03 * (1 - ratio)) < 1e-6
    assert ratio < 1 or np.count_nonzero(fit.coef) <= 50
    assert_allclose(fit.linear_predictor, fit.coef[0] + X @ fit.coef[1:], atol=1e-10)


def test_a_matrix_that_could_not_be_held_is_not_formed():
    rng = np.random.default_rng(0)
    cells = rng.integers(300, size=120_000), rng.integers(200_000, size=120_000)
    X = sparse.csr_array((rng.random(120_000), cells), shape=(300, 200_000))
    y = rng.normal(size=300)
    fit = glmcore.fit(X, y, penalty=ElasticNet(0.01))
    residuals = y - fit.fitted
    assert violation(np.r_[residuals.sum(), residuals @ X] / 300, fit.coef, 0.01) < 1e-7
    assert np.count_nonzero(fit.coef) > 5
    assert np.isnan(fit.cov[5, 5])


@pytest.mark.parametrize("p", [5, 150])
def test_multinomial(p):
    X, counts = draw("poisson", "log", 150, p)
    y = counts.clip(0, 2).astype(int)
    fit = glmcore.fit(X, y, "multinomial", penalty=ElasticNet(0.04, 0.8))
    assert class_violation(X, y, fit.coef, 0.032, 0.008) < 1e-6
    assert (fit.coef == 0).any()


def test_theta_is_the_maximum_at_the_penalised_means():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X[:, 0])))
    fit = glmcore.fit(X, y, "negative_binomial", penalty=ElasticNet(0.1))
    theta, mu = fit.family.theta, fit.fitted
    best = optimize.minimize_scalar(lambda t: -stats.nbinom.logpmf(y, t, t / (t + mu)).sum(), (1, 2), tol=1e-10)
    assert theta == pytest.approx(best.x, rel=1e-5)
    score = np.column_stack([np.ones(300), X]).T @ ((y - mu) / (1 + mu / theta)) / 300
    assert violation(score, fit.coef, 0.1) < 1e-6


@pytest.mark.parametrize("ratio", [0, 0.7])
def test_codes_equal_dummies_with_every_level(ratio):
    rng = np.random.default_rng(0)
    codes = {"a": rng.permutation(1500) % 260, "b": rng.permutation(1500) % 230}
    table = pd.DataFrame({name: pd.Categorical(each) for name, each in codes.items()}).assign(x=rng.normal(size=1500))
    y = rng.poisson(np.exp(np.sin(codes["a"]) + 0.3 * table["x"]))
    penalty = ElasticNet(0.03, ratio, standardize=True, all_levels=True)
    dummies = np.column_stack([np.eye(260)[codes["a"]], np.eye(230)[codes["b"]], table["x"]])
    coded, written = (glmcore.fit(X, y, "poisson", penalty=penalty) for X in (table, dummies))
    assert_allclose(coded.coef, written.coef, atol=1e-6)
    assert coded.edf == pytest.approx(written.edf)


def test_weights_equal_repeats_and_chunks_equal_the_whole():
    X, y = draw(n=300)
    counts, penalty = 1 + np.arange(300) % 3, ElasticNet(0.02, 0.6, standardize=True)
    weighted = glmcore.fit(X, y, "binomial", freq_weights=counts, penalty=penalty)
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    chunked = glmcore.fit_chunks(lambda: ((X[i::3], y[i::3]) for i in range(3)), "binomial", penalty=penalty)
    assert_allclose(chunked.coef, weighted.coef, atol=1e-6)
    assert "standard errors" in str(chunked.summary())


def test_free_columns_get_the_usual_outcomes():
    X, y = draw("poisson", "log")
    absent = (y == 0) & (np.arange(200) % 2 == 0)
    data = pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(twin=2 * X[:, 0], absent=absent * 1.0, y=y)
    penalty = ElasticNet(0.05, factors={"a": 0, "twin": 0, "absent": 0})
    with pytest.warns(glmcore.AliasingWarning, match="twin"), pytest.warns(glmcore.SeparationWarning, match="absent"):
        fit = glmcore.glm("y ~ a + b + c + twin + absent", data, "poisson", penalty=penalty)
    assert np.isnan(fit.coef[4]) and fit.coef[5] == -np.inf and not fit.fitted[absent].any()
    score = gradient(X[~absent, :3], y[~absent], fit.coef[:4], "poisson", "log") * (~absent).mean()
    assert violation(score, fit.coef[:4], [0, 0.05, 0.05]) < 1e-6


def test_a_constant_response_and_separable_classes():
    X, _ = draw(n=40)
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit(X, np.zeros(40), "poisson", penalty=ElasticNet(0.1))
    assert fit.coef.tolist() == [-np.inf] + [0] * 8
    y = (X[:, 0] > 0) * 1.0
    fit = glmcore.fit(X, y, "binomial", penalty=ElasticNet(1e-6))
    assert violation(gradient(X, y, fit.coef), fit.coef, 1e-6) < 1e-10


def test_minimum_on_the_edge():
    x = np.linspace(0, 1, 30)
    y = np.round(np.maximum(12 * x - 4, 0))
    with pytest.warns(glmcore.BoundaryWarning):
        fit = glmcore.fit(x[:, None], y, "poisson", link="identity", penalty=ElasticNet(0.05))
    # With the first mean at 0, the slope b solves sum(y) / b = sum(x) + n alpha.
    assert_allclose(fit.coef, [0, y.sum() / (x.sum() + 30 * 0.05)], atol=1e-7)


def test_inference_is_withheld_with_the_reason():
    X, y = draw()
    fit = glmcore.fit(X, y, "binomial", penalty=ElasticNet(0.03))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert np.isnan([each.se, each.pvalues]).all()
        assert "lasso, alpha 0.03" in str(each.summary()) and "se" not in each.summary()
    tests = (glmcore.anova, glmcore.drop1, glmcore.step, glmcore.influence, lambda f: glmcore.contrast(f, "x0 = 0"))
    for ask in (*tests, glmcore.Fit.conf_int, glmcore.Fit.robust, glmcore.Fit.predict_interval):
        with pytest.raises(InputError, match="elastic net biases"):
            ask(fit)
    assert_allclose(glmcore.fit(X, y, "binomial", penalty=ElasticNet(0)).se, glmcore.fit(X, y, "binomial").se)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ElasticNet(-1), "alpha"),
        (lambda: ElasticNet([1, 2]), "fit_path"),
        (lambda: ElasticNet(1, 2), "l1_ratio"),
        (lambda: ElasticNet(1, factors=[1, np.nan]), "position 1"),
        (lambda: ElasticNet(1, factors=[1, 1]), "model has 8"),
        (lambda: ElasticNet(1, factors={"x9": 1}), "no column or term"),
        (lambda: ElasticNet(1e305), "too large"),
        (lambda: "l1", "penalty must be"),
    ],
)
def test_bad_penalties(make, words):
    with pytest.raises(InputError, match=words):
        glmcore.fit(*draw(), "binomial", penalty=make())


@pytest.mark.parametrize("p", [8, 400])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_in_an_idle_column_is_named(p, bad):
    X, y = draw(p=p)
    X[7, -1] = bad
    with pytest.raises(InputError, match=f"x{p - 1}"):
        glmcore.fit(X, y, "binomial", penalty=ElasticNet(0.1, standardize=True))
    with pytest.raises(InputError, match=f"x{p - 1}"):
        glmcore.fit_path(X, y, "binomial")


@pytest.mark.parametrize("label", [0, 1])
def test_weight_on_one_class_alone_gives_the_limit(label):
    X, y = draw(n=40)
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit(X, y, "binomial", weights=(y == label) * np.linspace(0.1, 3, 40), penalty=ElasticNet(0.1))
    assert fit.coef.tolist() == [np.inf if label else -np.inf] + [0] * 8
