"""Profile-likelihood intervals."""

import numpy as np
import pytest
from comparing_tools import BIRTHS, counts, low_weight, quietly, with_empty_level
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import glmcore

CUTOFF = stats.chi2.ppf(0.95, 1)


def profile(fit, level=0.95):
    return fit.conf_int(level, "profile")


def test_matches_r():
    # uniroot(function(t) glm.fit(X[, -j], y, offset=t * X[, j])$deviance - deviance(f) - phi * qchisq(.95, 1))
    want = [-0.743916094, 3.46875694, -0.0924338943, 0.038604175, -0.027906932, -0.00221620151]
    assert_allclose(profile(low_weight("age + lwt + race"))[:3].ravel(), want, rtol=1e-6)
    fit = glmcore.glm("bwt ~ age + lwt + race + smoke", BIRTHS, "gamma", link="log")
    assert_allclose(profile(fit)[[0, 5]].ravel(), [7.73841464, 8.17029063, -0.205177161, -0.0595027631], rtol=1e-6)


@pytest.mark.parametrize("right", ["x + g", "0 + g + I(x + 1e6)", "x + I(2 * x) + C(h, contr.sum) + offset(z)"])
def test_a_quadratic_deviance_gives_normal_limits(right):
    fit = quietly(glmcore.glm, f"y ~ {right}", counts(levels=45), weights=np.arange(600) % 3)
    want = fit.coef[:, None] + fit.se[:, None] * stats.norm.ppf([0.1, 0.9])
    assert_allclose(profile(fit, 0.8), want, rtol=1e-6)


def test_sparse_columns_are_dense_ones():
    data = counts()
    X = np.column_stack([data["x"], data["h"] == "a"])
    dense, other = (profile(glmcore.fit(make(X), data["y"], "poisson")) for make in (np.asarray, sparse.csr_array))
    assert_allclose(other, dense, rtol=1e-6)


def test_an_empty_level_has_an_upper_limit():
    data = with_empty_level("g2")
    limits = profile(quietly(glmcore.glm, "y ~ 0 + g", data, "poisson"))
    assert_allclose(limits[2], [-np.inf, np.log(CUTOFF / (2 * 150))], rtol=1e-6)  # the deviance of n zeros is 2 n mu
    assert np.isfinite(limits[[0, 1, 3]]).all()


def test_a_profile_that_levels_off_is_unbounded():
    fit = glmcore.glm("y ~ 0 + g", {"y": [0.2, 1.0, 4.0, 6.0], "g": list("aabb")}, link="log")
    reach = np.sqrt(CUTOFF * fit.dispersion / 2)  # of a mean; the first may be 0
    assert_allclose(np.exp(profile(fit)), [[0, 0.6 + reach], [5 - reach, 5 + reach]], rtol=1e-6)


def test_complete_separation():
    x, y = np.array([-3.0, -2, -1, 1, 2, 3]), np.repeat([0, 1], 3)
    limit = optimize.brentq(lambda b: 2 * np.log1p(np.exp(-b * np.abs(x))).sum() - CUTOFF, 0, 9)  # by symmetry
    assert_allclose(profile(quietly(glmcore.fit, x, y, "binomial")), [[-np.inf, np.inf], [limit, np.inf]], rtol=1e-6)


def test_a_limit_stops_at_the_edge_of_the_valid_means():
    fit = quietly(glmcore.glm, "y ~ 0 + g", with_empty_level("g2"), "poisson", link="identity")
    assert_allclose(profile(fit)[2], [0, CUTOFF / (2 * 150)], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("empty", [None, "g0", "g2"])
def test_multinomial_is_the_poisson_model_of_its_table(empty):
    table = np.array([[9, 4, 7], [3, 8, 5], [6, 2, 11]])
    if empty:
        table[int(empty[1]), 2] = 0
    g = np.array(["g0", "g1", "g2"])
    fit = quietly(glmcore.fit, {"g": g}, table, "multinomial")
    cells = {"n": table.ravel(), "g": g.repeat(3), "k": np.tile(list("abc"), 3)}
    poisson = quietly(glmcore.glm, "n ~ g * k", cells, "poisson")
    want = profile(poisson)[[[3, 4], [5, 7], [6, 8]]]
    assert_allclose(profile(fit), want, rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore::glmcore.SeparationWarning")
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "multinomial"])
def test_the_summary_has_the_tests_that_agree_with_its_limits(family):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=40), np.arange(40) < 5])
    y = rng.integers(2 if family == "binomial" else 3, size=40) * (1 - X[:, 1])
    fit = glmcore.fit(X, y - 0.8 * (family == "gaussian"), family)
    for j, pvalue in enumerate(fit.summary(method="profile")["pvalue"]):
        limits = fit.conf_int(1 - pvalue, "profile").T.reshape(2, -1)[:, j]
        assert np.abs(limits).min() < 1e-4
