"""The law that the tests of batches rest on: each fit has the result and the outcome that `fit` gives it."""

import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore import Status


def quietly(function, *args, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmcore.GLMWarning)
        return function(*args, **keywords)


def draw(rng, family, eta):
    mu = np.exp(eta)
    if "binomial" in family and family != "negative_binomial":
        return (rng.random(eta.shape) < mu / (1 + mu)).astype(np.int8)
    if family in ("gamma", "inverse_gaussian", "exponential"):
        return rng.gamma(8, mu / 8)
    if family == "negative_binomial":
        return rng.poisson(rng.gamma(2, mu / 2))
    return rng.normal(mu) if family == "gaussian" else rng.poisson(mu)


def responses(family, n=60, count=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal([0, 0, 100], size=(n, 3))
    return X, draw(rng, family, 0.5 + (X - X.mean(axis=0)) @ rng.normal(0, 0.3, (3, count)))


def is_theta_estimated(fits):
    return getattr(fits.family, "theta", 1) is None


def assert_like_fit(fits, k, *args, **keywords):
    try:
        fit = quietly(glmcore.fit, *args, **keywords)
    except (glmcore.InputError, glmcore.ConvergenceError) as error:
        assert fits.status[k] is (Status.BAD_INPUT if isinstance(error, ValueError) else Status.NOT_CONVERGED)
        assert np.isnan([*fits.coef[k], *fits.se[k], *fits.pvalues[k], fits.deviance[k]]).all()
        return
    outcomes = {Status.BOUNDARY: fit.boundary, Status.SEPARATED: fit.separated.any(), Status.ALIASED: fit.aliased.any()}
    assert fits.status[k] is next((status for status, holds in outcomes.items() if holds), Status.OK)
    assert_array_equal(fits.aliased[k], fit.aliased)
    assert_array_equal(fits.separated[k], fit.separated)
    unit = np.where(fit.se > 0, fit.se, 1)
    assert_allclose(fits.coef[k] / unit, fit.coef / unit, rtol=1e-9, atol=2e-6)
    assert_allclose(fits.se[k], fit.se, rtol=5e-6, atol=1e-12)
    if fit.df_resid >= 10 and not (fit.separated.any() or is_theta_estimated(fits)):
        is_wald = np.isclose(fits.statistic[k], fits.coef[k] / fits.se[k], 1e-12, 0) | fit.aliased
        assert_allclose(fits.pvalues[k, is_wald], fit.pvalues[is_wald], rtol=1e-4, atol=1e-5)
    scalars = [fit.deviance, fit.dispersion, fit.nobs, fit.df_resid, getattr(fit.family, "theta", np.nan), fit.theta_se]
    ours = [fits.deviance, fits.dispersion, fits.nobs, fits.df_resid, fits.theta, fits.theta_se]
    assert_allclose([each[k] for each in ours], scalars, rtol=1e-5, atol=1e-9)


def assert_same(first, second):
    for name in ("coef", "se", "deviance", "theta", "status"):
        assert_array_equal(getattr(first, name), getattr(second, name))


def count_solver_calls(monkeypatch):
    """A list that grows by one for each fit that leaves the kernel's batch. Refits for tests are not counted."""
    from glmcore._batches.batch import Batch
    from glmcore._batches.reduced import Reduced

    calls, solve = [], Batch.solve
    monkeypatch.setattr(Batch, "solve", lambda self, k, prepared: (calls.append(k), solve(self, k, prepared))[1])
    monkeypatch.setattr(Reduced, "solve", solve)
    return calls
