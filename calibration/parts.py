"""The tests and intervals of likelihoods in parts.

The mean depends on `x` alone, and the other part on nothing. `z` and the factor `g` have no effect in either.
"""

from functools import cache, partial

import numpy as np
from scipy.special import expit

import glmcore

from .study import Study, heed, heeded, rejects
from .worlds import SHAPE, THETA

SLOPE = 0.3
INTERCEPT = 1.2
ZERO_SHARE = 0.3
PRECISION = 8.0  # of the beta
COEFFICIENTS = 8  # of "y ~ x + z + C(g)" and "~ z", with any theta


def _counts(rng, eta):
    return rng.poisson(rng.gamma(THETA, np.exp(eta) / THETA))


def _amounts(rng, eta):
    return rng.gamma(SHAPE, np.exp(eta) / SHAPE)


def _positive_counts(rng, eta):
    counts = _counts(rng, eta)
    while not counts.all():
        counts = np.where(counts > 0, counts, _counts(rng, eta))
    return counts


def _with_zeros(sample, rng, eta):
    return sample(rng, eta) * (rng.random(len(eta)) > ZERO_SHARE)


def _shares(rng, eta):
    return rng.beta(PRECISION * expit(eta - INTERCEPT), PRECISION * expit(INTERCEPT - eta))


WORLDS = {  # each with its family, its other part, and how to draw a response
    "zero-inflated Poisson": ("poisson", "zero", partial(_with_zeros, lambda rng, eta: rng.poisson(np.exp(eta)))),
    "zero-inflated negative binomial": ("negative_binomial", "zero", partial(_with_zeros, _counts)),
    "hurdle negative binomial": ("negative_binomial", "hurdle", partial(_with_zeros, _positive_counts)),
    "hurdle gamma": (glmcore.Gamma("log"), "hurdle", partial(_with_zeros, _amounts)),
    "beta": ("beta", "dispersion", _shares),
    "Gaussian dispersion": ("gaussian", "dispersion", lambda rng, eta: rng.normal(eta)),
    "gamma dispersion": (glmcore.Gamma("log"), "dispersion", _amounts),
    "negative binomial dispersion": ("negative_binomial", "dispersion", _counts),
}


def _draw(world, n, rng):
    """A function that gives the fit, so that a test meets any refusal."""
    family, part, sample = world
    data = {"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.arange(n) % 3}
    data["y"] = sample(rng, INTERCEPT + SLOPE * data["x"])
    return cache(partial(glmcore.glm, "y ~ x + z + C(g)", data, family, **{part: "~ z"}))


def _term(fit, of_mean):
    return "z" if of_mean else f"{fit.family.parts[1]}.z"


def _wald(of_mean, trial):
    fit = trial()
    heed(fit._wald_notes())
    return rejects(fit.pvalues[fit.names.index(_term(fit, of_mean))])


def _drop1(of_mean, trial):
    fit = trial()
    return rejects(heeded(glmcore.drop1(fit, "C(g)" if of_mean else _term(fit, of_mean)))["pvalue"])


def _robust(trial):
    fit = trial().robust()
    heed(fit._wald_notes())
    return rejects(fit.pvalues[2])


def _effect(trial):
    return rejects(heeded(glmcore.marginal_effects(trial(), "z"))["pvalue"])


TESTS = {
    "Wald": partial(_wald, True),
    "drop1": partial(_drop1, True),
    "part's Wald": partial(_wald, False),
    "part's drop1": partial(_drop1, False),
    "HC3": _robust,
    "effect": _effect,
}
STUDIES = [
    Study(f"parts on {n} rows", name, n - COEFFICIENTS, partial(_draw, world, n), TESTS)
    for n in (50, 200, 600)
    for name, world in WORLDS.items()
]
