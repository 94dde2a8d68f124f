"""Data for the tests of smooths and random effects."""

import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import glmcore


def curved(n=500, levels=45, seed=0):
    """Curves in x and z, effects of the groups g and h, and a response named after each family."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.uniform(0, 1, n) for name in "xzu"})
    data["v"] = rng.normal(size=n)
    data["g"] = rng.integers(0, levels, n)
    data["h"] = rng.choice(list("abcdefgh"), n)
    data["f"] = rng.choice(["p", "q"], n)
    data["w"] = rng.integers(0, 4, n)
    data["t"] = rng.uniform(0.5, 2, n)
    intercepts, slopes = rng.normal(0, 0.5, (2, levels))[:, data["g"]]
    eta = np.sin(5 * data["x"]) + 2 * data["z"] ** 2 + intercepts + 0.5 * slopes * data["v"] - 0.5
    eta = eta + data["h"].map(dict(zip("abcdefgh", rng.normal(0, 0.4, 8), strict=True)))
    data["gaussian"] = eta + rng.normal(size=n)
    data["poisson"] = rng.poisson(np.exp(eta))
    data["binomial"] = (eta + rng.logistic(size=n) > 0).astype(int)
    data["gamma"] = rng.gamma(3, np.exp(eta) / 3)
    data["negative_binomial"] = rng.negative_binomial(2, 2 / (2 + np.exp(eta)))
    data["tweedie"] = rng.gamma(2 * data["poisson"], 0.5)
    return data


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmcore.GLMWarning)
        return function(*arguments, **options)


def assert_same_fit(found, expected, data, tol=2e-3):
    """To the tolerance of the strengths, in standard errors."""
    one, other = (fit.predict_interval(data, scale="link") for fit in (found, expected))
    assert (np.abs(one["estimate"] - other["estimate"]) <= tol * other["se"]).all()
    assert_allclose(one["se"], other["se"], rtol=tol)
    assert_allclose(found.edf, expected.edf, atol=10 * tol)
    assert_allclose(found.variances["sd"], expected.variances["sd"], rtol=tol)
