"""Responses that are one of several classes. Means and responses have the classes on their last axis."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import Any, ClassVar

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import as_floats
from .._messages import check_indexes, choose
from .._types import Array, Floats, Indices
from ..errors import InputError
from ..links import KernelLink
from .base import Interval
from .exponential_family import ExponentialFamily
from .layout import Layout

SUM_ROUNDING = 1e-6  # by which printed proportions may miss a total of 1


class ClassRows(ABC):
    """A likelihood's row formulas, at some rows' linear predictors. The rows are on the last axis.

    The predictors `eta` are finite, or NaN. Under separation, `moves` says how the direction moves each, and a move
    counts once it passes `least`.
    """

    log_mu: Floats  # of each class

    @abstractmethod
    def __init__(self, family: Categorical, eta: Floats, moves: Floats | None, least: Floats | float) -> None: ...

    @abstractmethod
    def gradient(self, shares: Floats) -> Floats:
        """That of the sum of shares times log_mu, in each predictor."""

    @abstractmethod
    def information(self, y: Floats) -> Floats:
        """Between each two predictors, at unit weight, as the kernel sums it."""

    def gaps(self, predictors: Indices) -> Floats | None:
        """How far the second of a class's own predictors is above the first, if they are two that cannot cross."""
        return None

    def limits(self, log_odds: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Of each class's probability, from its log odds against the others and a multiple of their error."""
        return 1 / (1 + np.exp(reach - log_odds)), 1 / (1 + np.exp(-reach - log_odds))


def by_class(**array: Any) -> Floats:
    return np.atleast_1d(as_floats(**array)[0])


def class_covariance(mu: Floats) -> Floats:
    return mu[..., :, None] * (np.eye(mu.shape[-1]) - mu[..., None, :])


class Categorical(ExponentialFamily):
    """In the methods, `y` is a matrix of proportions with the trials as weights, or each row's class number.

    Every trial counts as a row of its own, so the deviance is -2 loglik, with no multinomial coefficient.
    """

    default_link = "logit"
    support = Interval(0.0, inf)  # The kernel reads class numbers.
    mean_range = (0.0, 1.0)
    fixed_dispersion = True
    has_classes = True
    _rows: ClassVar[type[ClassRows]]
    _residual_kinds: ClassVar[tuple[str, ...]] = ("deviance", "pearson", "response")

    @abstractmethod
    def _layout(self, classes: int) -> Layout: ...

    @abstractmethod
    def _intercepts(self, shares: Floats) -> Floats:
        """The predictors that give the classes these probabilities."""

    @abstractmethod
    def _contrasts(self, classes: int) -> Floats:
        """For an observed class and another, the combination of the predictors whose growth rules out the other.

        It is zero if ruling out further classes does that anyway.
        """

    @abstractmethod
    def _predictor_labels(self, classes: tuple[Any, ...]) -> tuple[Any, ...]: ...

    def _require_one_mean(self, wanted: str, remedy: str = "") -> None:
        raise InputError(f"{wanted} needs one mean a row, and the {self.name} family has classes. {remedy}".rstrip())

    def _groups(self, y: Array, rows: Indices, predictors: int) -> Iterator[tuple[Indices, Indices]]:
        """The rows in groups, each with the only predictors that its rows' likelihood depends on."""
        yield rows, np.arange(predictors)

    @cached_property
    def _model(self) -> kernel.Model:
        link = self.link.code if isinstance(self.link, KernelLink) else kernel.LOGIT
        return kernel.Model(*self._kernel_family(), link, 0.0, canonical=True)  # Its matrix is the curvature.

    def variance(self, mu: Any) -> Floats:
        """A covariance matrix of the classes for each row."""
        return class_covariance(by_class(mu=mu))

    def variance_derivative(self, mu: Any) -> Floats:
        """Of each class's own variance."""
        return 1 - 2 * by_class(mu=mu)

    def _read_rows(self, y: Any, mu: Any, weights: Any) -> tuple[Floats, Floats, Floats]:
        check_indexes({"y": y, "mu": mu, "weights": weights})
        mu = by_class(mu=mu)
        (y,) = as_floats(y=y)
        if y.ndim == 0 or y.shape[-1] != mu.shape[-1] or y.ndim < mu.ndim:
            classes = np.arange(mu.shape[-1])
            if not (np.isin(y, classes) | np.isnan(y)).all():
                raise InputError(f"y must be class numbers from 0 to {classes[-1]}, or proportions in mu's shape.")
            y = np.where(np.isnan(y[..., None]), np.nan, y[..., None] == classes)
        mu, y = as_floats(mu=mu, y=y)
        for name, shares in (("y", y), ("mu", mu)):
            bad = np.flatnonzero((shares < 0).any(axis=-1) | (np.abs(shares.sum(axis=-1) - 1) > SUM_ROUNDING))
            if len(bad):
                raise InputError(
                    f"Row {bad[0]} of {name} is not a set of proportions that add up to 1. "
                    "Divide counts by their totals, and give those as weights."
                )
        return mu, y, super()._read_rows(0.0, mu[..., 0], weights)[2]

    def residuals(self, y: Any, mu: Any, kind: str = "deviance", weights: Any = None) -> Floats:
        """Response and Pearson residuals have a column a class, and any working ones a column a predictor.

        A deviance residual is the unsigned root of its row's deviance.
        """
        mu, y, weights = self._read_rows(y, mu, weights)
        with np.errstate(divide="ignore"):
            return self._residuals(kind, y, np.log(mu), weights)

    @np.errstate(all="ignore")
    def _residuals(self, kind: str, y: Floats, log_mu: Floats, weights: Floats) -> Floats:
        """A class that is neither possible nor observed has residual 0."""
        kind = choose(f"kind of {self.name} residual", kind, self._residual_kinds)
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

    def unit_deviance(self, y: Any, mu: Any) -> Floats:
        return self.residuals(y, mu) ** 2

    def deviance(self, y: Any, mu: Any, weights: Any = None) -> float:
        return float(np.sum(self.residuals(y, mu, "deviance", weights) ** 2))

    def _saturated(self, y: Floats, weights: Floats, dispersion: float, trials: Array | None) -> Floats:
        return np.zeros(len(y))

    def _draw(self, mu: Floats, precision: Floats, rng: np.random.Generator) -> Any:
        shares = mu / mu.sum(axis=-1, keepdims=True)
        return rng.multinomial(self._whole_trials(precision), shares) / precision[..., None]

    @property
    def canonical_link(self) -> Any:
        raise InputError(f"The {self.name} family has no canonical link.")

    def _cumulant(self, theta: Floats) -> Floats:
        raise InputError(f"The {self.name} family has no canonical parameter.")
