"""Panels for the tests of absorbed factors. The law is that such a fit is the fit with their dummies."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import glmcore


def panel(n=1200, sizes=(60, 12, 5), seed=0):
    """Factors a, b and c, and a response named after each family."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.integers(0, size, n) for name, size in zip("abc", sizes, strict=True)})
    data["x"] = rng.normal(size=n) + 2 * data["a"] / sizes[0]
    data["z"] = rng.normal(size=n)
    data["g"] = rng.choice(["p", "q", "r"], n)
    data["w"] = rng.integers(0, 4, n)
    data["t"] = rng.uniform(0.5, 2, n)
    data["cluster"] = rng.integers(0, 40, n)
    effects = (rng.normal(0, 0.4, size)[data[name]] for name, size in zip("abc", sizes, strict=True))
    eta = (0.3 * data["x"] - 0.2 * data["z"] + sum(effects)).to_numpy()
    data["gaussian"] = eta + rng.normal(size=n)
    data["poisson"] = rng.poisson(np.exp(eta - 1))
    data["binomial"] = (eta + rng.logistic(size=n) > 0).astype(int)
    data["gamma"] = rng.gamma(3, np.exp(eta) / 3)
    data["negative_binomial"] = rng.negative_binomial(2, 2 / (2 + np.exp(eta)))
    data["tweedie"] = data["poisson"] * data["gamma"]
    return data


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmcore.GLMWarning)
        return function(*arguments, **options)


def both(formula, data, family="gaussian", **options):
    """The fit, and the one with dummies. Those come first, so that the other columns are the ones that are aliased."""
    response, terms, factors = re.split("[~|]", formula)
    dummies = re.sub(r"(\w+)", r"C(\1)", factors)
    fit = quietly(glmcore.glm, formula, data, family, **options)
    if ":" in factors:  # Interactions would come last, so each is made a column.
        joined = {term.strip(): term.strip().replace(":", "_") for term in factors.split("+")}
        data = data.assign(
            **{new: data[old.split(":")].astype(str).agg(":".join, axis=1) for old, new in joined.items()}
        )
        dummies = " + ".join(f"C({name})" for name in joined.values())
    return fit, quietly(glmcore.glm, f"{response} ~ {dummies} + {terms}", data, family, **options)


def own(fit, dummies):
    """Where the dummies' model has the fit's coefficients."""
    return [dummies.names.index(name) for name in fit.names]


def assert_same_model(fit, dummies):
    at = own(fit, dummies)
    assert (fit.rank, fit.nobs, fit.df_null) == (dummies.rank, dummies.nobs, dummies.df_null)
    assert_array_equal(fit.aliased, dummies.aliased[at])
    assert_array_equal(fit.separated, dummies.separated[at])
    has_error = np.isfinite(dummies.se[at])
    assert (np.abs(fit.coef[has_error] - dummies.coef[at][has_error]) <= 1e-6 * dummies.se[at][has_error]).all()
    assert_allclose(fit.coef[~has_error], dummies.coef[at][~has_error], rtol=1e-5, atol=1e-6)
    assert_allclose(fit.se, dummies.se[at], rtol=2e-6)
    for name in ("df_resid", "deviance", "null_deviance", "aic"):
        assert_allclose(getattr(fit, name), getattr(dummies, name), rtol=1e-7, atol=1e-9, err_msg=name)
    assert_allclose(fit.fitted, dummies.fitted, rtol=1e-5, atol=1e-6)
