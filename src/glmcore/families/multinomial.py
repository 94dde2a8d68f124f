"""A response with several classes. Means and responses have the classes on their last axis, the baseline first."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import as_floats
from .._messages import check_indexes, choose
from .._types import Array, Floats
from ..errors import InputError
from ..links import LINKS, Link, get_link
from .base import RESIDUALS, Interval
from .exponential_family import ExponentialFamily


def with_baseline(eta: Floats) -> Floats:
    """The predictors of all classes, from those after the baseline."""
    predictors = np.zeros((*eta.shape[:-1], eta.shape[-1] + 1), order="F")  # NumPy is slow along a short inner axis
    predictors[..., 1:] = eta
    return predictors


@np.errstate(all="ignore")
def probabilities(predictors: Floats) -> Floats:
    """The softmax of predictors below +inf, written over them."""
    predictors -= predictors.max(axis=-1, keepdims=True)
    np.exp(predictors, out=predictors)
    predictors /= predictors.sum(axis=-1, keepdims=True)
    return predictors


@np.errstate(all="ignore")
def log_probabilities(predictors: Floats) -> Floats:
    """The logarithm of the softmax. The likeliest class keeps its small distance from 0."""
    top = predictors.max(axis=-1, keepdims=True)
    is_top = predictors == top
    behind = np.where(is_top, 0.0, predictors - top)
    others = np.exp(behind) - is_top
    behind -= np.log1p(others.sum(axis=-1, keepdims=True) + (is_top.sum(axis=-1, keepdims=True) - 1))
    return behind


@np.errstate(all="ignore")
def class_residuals(kind: str, y: Floats, log_mu: Floats, weights: Floats) -> Floats:
    """See `Multinomial.residuals`. A class that is neither possible nor observed has residual 0."""
    kind = choose("kind of multinomial residual", kind, RESIDUALS)
    unknown = np.isnan(y + log_mu)
    if kind == "deviance":
        squares = np.where(((y == 0) | (weights[..., None] == 0)) & ~unknown, 0.0, -2 * y * log_mu).sum(axis=-1)
        roots: Floats = np.sqrt(weights * squares + 0.0)  # adding 0 clears the sign of -0
        return roots
    mu = np.exp(log_mu)
    if kind == "working":
        ratios = np.where((y == 0) & ~unknown, 0.0, y / mu)
        return ratios[..., 1:] - ratios[..., :1]
    difference = -y * np.expm1(log_mu) - (1 - y) * mu
    if kind == "response":
        return difference
    still = ((difference == 0) | (weights[..., None] == 0)) & ~unknown
    return np.where(still, 0.0, difference * np.sqrt(weights[..., None] / mu))


def _by_class(**array: Any) -> Floats:
    return np.atleast_1d(as_floats(**array)[0])


def _covariance(mu: Floats) -> Floats:
    return mu[..., :, None] * (np.eye(mu.shape[-1]) - mu[..., None, :])


@dataclass(frozen=True, repr=False)
class BaselineLogit(Link):
    """eta_k = log(mu_k / mu_0): from K probabilities to K - 1 linear predictors."""

    mean_range, _joins_classes = (0.0, 1.0), True

    @property
    def name(self) -> str:
        return "logit"

    def __repr__(self) -> str:
        return "<link baseline-category logit>"

    def __call__(self, mu: Any) -> Floats:
        with np.errstate(all="ignore"):
            logs = np.log(_by_class(mu=mu))
            return logs[..., 1:] - logs[..., :1]

    def inverse(self, eta: Any) -> Floats:
        return np.exp(log_probabilities(with_baseline(_by_class(eta=eta))))

    def inverse_derivative(self, eta: Any) -> Floats:
        """A K by K - 1 Jacobian for each row."""
        return _covariance(self.inverse(eta))[..., 1:]


class Multinomial(ExponentialFamily):
    """Unordered classes, under the baseline-category logit.

    In the methods, `y` is a matrix of proportions with the trials as weights, or each row's class number.
    Every trial counts as a row of its own, so the deviance is -2 loglik, with no multinomial coefficient.
    """

    label, default_link, response = "multinomial", "logit", "multinomial"
    support, mean_range, fixed_dispersion = Interval(0.0, inf), (0.0, 1.0), True  # the kernel reads class numbers

    def _read_link(self, link: str | Link) -> Link:
        if not isinstance(link, BaselineLogit) and (other := get_link(link)) != LINKS["logit"]:
            raise InputError(f"The multinomial family has only the logit link, not {other.name}. Leave link out.")
        return BaselineLogit()

    def __repr__(self) -> str:
        return "Multinomial()"

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.MULTINOMIAL, kernel.WITH_BASELINE

    @cached_property
    def _model(self) -> kernel.Model:
        return kernel.Model(*self._kernel_family(), kernel.LOGIT, 0.0, canonical=True)

    @property
    def canonical_link(self) -> Link:
        return BaselineLogit()

    def _cumulant(self, theta: Floats) -> Floats:
        return -log_probabilities(with_baseline(np.atleast_1d(theta)))[..., 0]

    def variance(self, mu: Any) -> Floats:
        """A K by K covariance matrix for each row."""
        return _covariance(_by_class(mu=mu))

    def variance_derivative(self, mu: Any) -> Floats:
        """Of each class's own variance."""
        return 1 - 2 * _by_class(mu=mu)

    def _read_rows(self, y: Any, mu: Any, weights: Any) -> tuple[Floats, Floats, Floats]:
        check_indexes({"y": y, "mu": mu, "weights": weights})
        mu, (y,) = _by_class(mu=mu), as_floats(y=y)
        if y.ndim == 0 or y.shape[-1] != mu.shape[-1] or y.ndim < mu.ndim:
            classes = np.arange(mu.shape[-1])
            if not (np.isin(y, classes) | np.isnan(y)).all():
                raise InputError(f"y must be class numbers from 0 to {classes[-1]}, or proportions in mu's shape.")
            y = np.where(np.isnan(y[..., None]), np.nan, y[..., None] == classes)
        mu, y = as_floats(mu=mu, y=y)
        for name, shares in (("y", y), ("mu", mu)):
            bad = np.flatnonzero((shares < 0).any(axis=-1) | (np.abs(shares.sum(axis=-1) - 1) > 1e-6))
            if len(bad):
                raise InputError(
                    f"Row {bad[0]} of {name} is not a set of proportions that add up to 1. "
                    "Divide counts by their totals, and give those as weights."
                )
        return mu, y, super()._read_rows(0.0, mu[..., 0], weights)[2]

    def residuals(self, y: Any, mu: Any, kind: str = "deviance", weights: Any = None) -> Floats:
        """Response and Pearson residuals have a column a class, and working ones a column a linear predictor.

        A deviance residual is the unsigned root of its row's deviance.
        """
        mu, y, weights = self._read_rows(y, mu, weights)
        with np.errstate(divide="ignore"):
            return class_residuals(kind, y, np.log(mu), weights)

    def unit_deviance(self, y: Any, mu: Any) -> Floats:
        return self.residuals(y, mu) ** 2

    def deviance(self, y: Any, mu: Any, weights: Any = None) -> float:
        return float(np.sum(self.residuals(y, mu, "deviance", weights) ** 2))

    def _saturated(self, y: Floats, weights: Floats, dispersion: float, trials: Array | None) -> Floats:
        return np.zeros(len(y))

    def _draw(self, mu: Floats, precision: Floats, rng: np.random.Generator) -> Any:
        shares = mu / mu.sum(axis=-1, keepdims=True)
        return rng.multinomial(self._whole_trials(precision), shares) / precision[..., None]


def refuse_offset(offset: Any) -> None:
    if offset is not None:
        raise InputError(
            "The multinomial family takes no offset, since one number a row does not say which class it favours. "
            "Remove it, or use it as a column."
        )
