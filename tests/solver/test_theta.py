"""The negative binomial's theta, under weights and among several peaks."""

import numpy as np
import pytest
from scipy import optimize, stats

import glmcore


def means_of_counts(rng, n, theta):
    weights, x = rng.integers(1, 13, n), rng.normal(size=n)
    totals = rng.negative_binomial(theta * weights, theta / (theta + np.exp(1 + 0.3 * x)))
    return x[:, None], totals / weights, weights


@pytest.mark.parametrize("theta", [0.05, 2.0, 30.0])
def test_a_weighted_response_is_the_mean_of_that_many_counts(theta):
    X, y, weights = means_of_counts(np.random.default_rng(0), 600, theta)
    fit = glmcore.fit(X, y, "negative_binomial", weights=weights)

    def loglik(size):
        return stats.nbinom.logpmf(np.round(weights * y), weights * size, size / (size + fit.fitted)).sum()

    best = optimize.minimize_scalar(lambda log_size: -loglik(np.exp(log_size)), (0, 1), tol=1e-10)
    found, step = fit.family.theta, 1e-2 * fit.family.theta
    curvature = (2 * loglik(found) - loglik(found - step) - loglik(found + step)) / step**2
    assert found == pytest.approx(np.exp(best.x), abs=1e-4 * curvature**-0.5)
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-11)
    assert fit.theta_se == pytest.approx(curvature**-0.5, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_theta_has_the_unit_of_the_response(unit):
    X, y, weights = means_of_counts(np.random.default_rng(1), 300, 2.0)
    plain, scaled = (glmcore.fit(X, y * k, "negative_binomial", weights=weights / k) for k in (1, unit))
    assert scaled.family.theta == pytest.approx(plain.family.theta * unit, rel=1e-6)
    assert scaled.se == pytest.approx(plain.se, rel=1e-6)


@pytest.mark.parametrize("chunks", [1, 5])
def test_a_run_of_large_counts_has_its_say_wherever_it_lies(chunks):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200_000)
    exposure = np.where(np.abs(np.arange(len(x)) - 1500) < 700, 1000.0, 1.0)
    y = rng.poisson(exposure * np.exp(0.5 + 0.3 * x) * np.where(exposure > 1, 1, rng.gamma(8, 1 / 8, len(x))))
    X, offset = x[:, None], np.log(exposure)
    parts = [{"X": X[at], "y": y[at], "offset": offset[at]} for at in np.array_split(np.arange(len(y)), chunks)]
    if chunks == 1:
        fit = glmcore.fit(**parts[0], family="negative_binomial")
    else:
        fit = glmcore.fit_chunks(lambda: parts, "negative_binomial")
    for theta in (4, 8, 16, 1e2, 1e4, 1e5, np.inf):
        assert fit.loglik >= glmcore.fit(X, y, glmcore.NegativeBinomial(theta), offset=offset).loglik - 1e-6
