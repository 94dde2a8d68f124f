"""Responses from each family, drawn by NumPy alone, with the model that is true of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

import glmcore

TRIALS = 10  # of a grouped binomial response
THETA = 2.0
THRESHOLDS = np.array([-0.7, 0.7])  # between three ordered classes of about equal size
SHAPE = 4.0  # of the gamma and the inverse Gaussian, whose coefficients of variation are then about a half


@dataclass(frozen=True)
class World:
    """`sample(rng, eta)` gives a response for each linear predictor. `options` are those of the fit."""

    name: str
    family: Any
    sample: Callable[[np.random.Generator, Any], Any]
    intercept: float
    options: Mapping[str, Any] = field(default_factory=dict)


def _binary(rng, eta):
    return rng.binomial(1, expit(eta))


def _grouped(rng, eta):
    return rng.binomial(TRIALS, expit(eta)) / TRIALS


def _beta_binomial(rng, eta):
    """Trials of a group have a correlation of 0.2."""
    return rng.binomial(TRIALS, rng.beta(4 * expit(eta), 4 * expit(-eta))) / TRIALS


def _poisson(rng, eta):
    return rng.poisson(np.exp(eta))


def _clumped(rng, eta):
    """Counts whose variance is twice their mean."""
    return rng.negative_binomial(np.exp(eta), 0.5)


def _negative_binomial(rng, eta):
    return rng.poisson(rng.gamma(THETA, np.exp(eta) / THETA))


def _tweedie(rng, eta):
    """At power 1.5 and dispersion 1, a Poisson number of exponential amounts."""
    root = np.exp(eta / 2)
    return rng.gamma(rng.poisson(2 * root), root / 2)


def _classes(rng, eta):
    """Three classes, of which the last two each have log odds eta against the first."""
    return (np.outer(eta, [0, 1, 1]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)


def _ordered(rng, eta):
    return np.searchsorted(THRESHOLDS, eta + rng.logistic(size=len(eta)))


LOG = {"link": "log"}
GROUPS = {"weights": "trials"}
FIRTH = {"penalty": glmcore.Firth()}

WORLDS = [
    World("Gaussian", "gaussian", lambda rng, eta: rng.normal(eta), 1.0),
    World("binary", "binomial", _binary, 0.0),
    World("binomial", "binomial", _grouped, 0.0, GROUPS),
    World("Poisson", "poisson", _poisson, 1.5),
    World("gamma", "gamma", lambda rng, eta: rng.gamma(SHAPE, np.exp(eta) / SHAPE), 0.0, LOG),
    World("exponential", "exponential", lambda rng, eta: rng.exponential(np.exp(eta)), 0.0, LOG),
    World("inverse Gaussian", "inverse_gaussian", lambda rng, eta: rng.wald(np.exp(eta), SHAPE), 0.0, LOG),
    World("negative binomial", "negative_binomial", _negative_binomial, 1.5),
    World("Tweedie", "tweedie", _tweedie, 0.5),
    World("quasi-Poisson", "quasipoisson", _clumped, 1.5),
    World("quasi-binomial", "quasibinomial", _beta_binomial, 0.0, GROUPS),
    World("multinomial", "multinomial", _classes, 0.0),
    World("ordinal", "ordinal", _ordered, 0.0),
    World("Firth, binary", "binomial", _binary, 0.0, FIRTH),
    World("Firth, Poisson", "poisson", _poisson, 1.5, FIRTH),
]
