"""A penalty and bounds, as terms of the loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._linalg.symmetric import Symmetric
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
        coef = np.where(estimate.aliased, 0.0, estimate.coef)
        lower, upper = map(estimate.layout.spread, self)
        is_allowed = ((coef >= lower) | (lower == -np.inf)) & ((coef <= upper) | (upper == np.inf))
        return estimate.layout.in_any(~is_allowed)

    @property
    def fixes_any(self) -> bool:
        return bool((self.lower == self.upper).any())

    def fixing(self, columns: Mask, values: Floats) -> Bounds:
        return Bounds(np.where(columns, values, self.lower), np.where(columns, values, self.upper))

    def only(self, columns: Mask) -> Bounds:
        return Bounds(np.where(columns, self.lower, -np.inf), np.where(columns, self.upper, np.inf))


@dataclass(slots=True, eq=False)
class Terms:
    """The penalty, on the scale of deviance / 2, and the bounds. Each vector runs over all coefficients."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats
    quadratic: Any = None  # a sparse matrix, if there is one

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
        quadratic = 0.0 if self.quadratic is None else coef @ (self.quadratic @ coef)
        return float(2 * self.l1 @ np.abs(coef) + self.l2 @ coef**2 + quadratic)

    def times(self, strength: float) -> Terms:
        return Terms(strength * self.l1, strength * self.l2, self.lower, self.upper, self.quadratic)

    def on(self, at: Indices, piece: Piece) -> Shrinkage:
        """For a piece that has only these coefficients."""
        quadratic = None if self.quadratic is None else stored(self.quadratic[at][:, at], piece)
        return Shrinkage(self.l1[at], self.l2[at], self.lower[at], self.upper[at], quadratic)

    def couples_levels(self, piece: Piece) -> bool:
        """Whether the matrix ties levels of the eliminated factor to each other, so that it cannot be eliminated."""
        if self.quadratic is None:
            return False
        storage = Symmetric(np.empty(0), *piece.data.shape, piece.data.slots, band=piece.data.band)
        return not storage.holds(*self.quadratic.nonzero()).all()


def stored(matrix: Any, piece: Piece) -> Symmetric:
    """A sparse symmetric matrix, as the kernel stores the piece's information."""
    result = piece.zero_matrix()
    entries = matrix.tocoo()
    result.add_entries(entries.row, entries.col, entries.data)
    return result


def terms_of(problem: Problem, basis: Basis, penalty: Penalty | None, bounds: Bounds | None) -> Terms:
    l1, l2, quadratic = _strengths(problem, basis, penalty)
    bounds = bounds or Bounds(np.full(len(l1), -np.inf), np.full(len(l1), np.inf))
    terms = Terms(*map(basis.layout.spread, (l1, l2, *bounds)))
    if isinstance(penalty, Quadratic) and (quadratic is not None or basis.layout.has_baseline):
        from scipy import sparse

        # Each class, a baseline too, is penalised for its difference from the mean of all.
        layout = basis.layout
        across = np.eye(layout.predictors) - layout.has_baseline / (layout.predictors + 1)
        each = sparse.kron(across, sparse.diags_array(l2) if quadratic is None else quadratic, format="csr")
        spread = layout.matrix(len(l1))
        terms.quadratic = sparse.csr_array(spread.T @ each @ spread * (layout.copies / layout.predictors))
        terms.l2 = 0 * terms.l2
    return terms


def _strengths(problem: Problem, basis: Basis, penalty: Penalty | None) -> tuple[Floats, Floats, Any]:
    """The l1 and l2 terms of each column, and any sparse matrix."""
    design = problem.source.sample(basis).rows.design
    first = int(design.intercept)
    nothing = np.zeros(design.width)
    if isinstance(penalty, Quadratic) and penalty.P.ndim == 1:
        return nothing, np.pad(_scaled(penalty.P, problem.total_weight), (first, 0)), None
    if isinstance(penalty, Quadratic):
        from scipy.sparse import coo_array

        given = coo_array(penalty.P)
        entries = _scaled(given.data, problem.total_weight), (given.row + first, given.col + first)
        return nothing, nothing, coo_array(entries, shape=(design.width,) * 2)
    if not isinstance(penalty, ElasticNet):
        return nothing, nothing, None
    factors = np.ones(design.width - first) if penalty.factors is None else penalty.factors
    each = np.pad(_scaled(factors, problem.total_weight * penalty.alpha), (first, 0))
    scale = problem.deviations if penalty.standardize else 1.0
    if scale is None:
        scale = standard_deviations(problem.source, basis, problem.survey)
    return each * penalty.l1_ratio * scale, each * (1 - penalty.l1_ratio) * scale**2, None


def _scaled(values: Floats, by: float) -> Floats:
    if not float(values.max(initial=0)) * by < LARGEST_STRENGTH:
        raise InputError("The penalty, times the sum of the weights, is too large to compute with. Reduce it.")
    return values * by
