"""A penalty and bounds, as terms of the loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._kernel import kernel
from ..._types import Floats, Indices, Mask
from ...errors import InputError
from ...penalties import ElasticNet, Penalty, Quadratic
from ..estimate import Estimate
from ..problem import Problem
from ..run import Shrinkage
from .moments import standard_deviations

LARGEST_STRENGTH = 1e300  # which leaves room to add and double it


class Bounds(NamedTuple):
    """For each column, any intercept included."""

    lower: Floats
    upper: Floats

    def broken(self, estimate: Estimate) -> Mask:
        """The columns whose coefficients, or the way that they diverge, the bounds do not allow."""
        coef = np.where(estimate.aliased, 0.0, estimate.coef).reshape(-1, len(self.lower))
        is_allowed = ((coef >= self.lower) | (self.lower == -np.inf)) & ((coef <= self.upper) | (self.upper == np.inf))
        return np.asarray(~is_allowed.all(axis=0))

    @property
    def fixes_any(self) -> bool:
        return bool((self.lower == self.upper).any())

    def only(self, columns: Mask) -> Bounds:
        return Bounds(np.where(columns, self.lower, -np.inf), np.where(columns, self.upper, np.inf))


@dataclass(slots=True, eq=False)
class Terms:
    """The penalty, on the scale of deviance / 2, and the bounds. Each vector runs over all coefficients."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats
    quadratic: Floats | None = None

    @property
    def is_shrunk(self) -> Mask:
        return (self.l1 > 0) | (self.l2 > 0) | (False if self.quadratic is None else self.quadratic.diagonal() > 0)

    @property
    def is_bounded(self) -> Mask:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def is_fixed(self) -> Mask:
        return np.asarray(self.lower == self.upper)

    def at_bound(self, working: Floats) -> Mask:
        return np.asarray((working == self.lower) | (working == self.upper))

    def pull(self, score: Floats) -> Floats:
        """The part of the score that could move a coefficient from 0."""
        pull = np.abs(score)
        if (one_way := np.flatnonzero((self.upper <= 0) | (self.lower >= 0))).size:
            pull[..., one_way] *= np.where(score[..., one_way] > 0, self.upper[one_way] > 0, self.lower[one_way] < 0)
        return pull

    def twice_penalty(self, coef: Floats) -> float:
        quadratic = 0.0 if self.quadratic is None else coef @ self.quadratic @ coef
        return float(2 * self.l1 @ np.abs(coef) + self.l2 @ coef**2 + quadratic)

    def times(self, strength: float) -> Terms:
        return Terms(strength * self.l1, strength * self.l2, self.lower, self.upper, self.quadratic)

    def on(self, at: Indices) -> Shrinkage:
        quadratic = None if self.quadratic is None else self.quadratic[np.ix_(at, at)]
        return Shrinkage(self.l1[at], self.l2[at], self.lower[at], self.upper[at], quadratic)


def terms_of(problem: Problem, basis: Basis, penalty: Penalty | None, bounds: Bounds | None) -> Terms:
    l1, l2, quadratic = _strengths(problem, basis, penalty)
    bounds = bounds or Bounds(np.full(len(l1), -np.inf), np.full(len(l1), np.inf))
    across = np.eye(basis.predictors)
    if isinstance(penalty, Quadratic) and problem.family.response == "multinomial":
        # Each class, the baseline too, is penalised for its difference from the mean of all.
        across -= 1 / (basis.predictors + 1)
        quadratic, l2 = np.diag(l2) if quadratic is None else quadratic, 0 * l2
    terms = Terms(*(np.tile(vector, basis.predictors) for vector in (l1, l2, *bounds)))
    terms.quadratic = None if quadratic is None else np.asarray(np.kron(across, quadratic), float)
    return terms


def _strengths(problem: Problem, basis: Basis, penalty: Penalty | None) -> tuple[Floats, Floats, Floats | None]:
    """For one predictor: the l1 and l2 terms of each column, and any matrix."""
    design, weight = problem.source.sample(basis).rows.design, float(problem.survey[kernel.TOTAL_WEIGHT])
    first, nothing = int(design.intercept), np.zeros(design.width)

    def scaled(values: Floats, by: float) -> Floats:
        if not float(values.max(initial=0)) * by < LARGEST_STRENGTH:
            raise InputError("The penalty, times the sum of the weights, is too large to compute with. Reduce it.")
        return np.pad(values * by, (first, 0))

    if isinstance(penalty, Quadratic):
        matrix = scaled(penalty.P, weight)
        return (nothing, matrix, None) if matrix.ndim == 1 else (nothing, nothing, matrix)
    if not isinstance(penalty, ElasticNet):
        return nothing, nothing, None
    factors = np.ones(design.width - first) if penalty.factors is None else penalty.factors
    each = scaled(factors, weight * penalty.alpha)
    scale = standard_deviations(problem.source, basis, problem.survey) if penalty.standardize else 1.0
    return each * penalty.l1_ratio * scale, each * (1 - penalty.l1_ratio) * scale**2, None
