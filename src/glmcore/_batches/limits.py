"""Aliasing and separation without the solver, which takes hundreds of times as long as an ordinary small fit.

They depend on the design and on which rows have a response at a limit, not on the other responses' values.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data.basis import HALF_MOVE
from .._data.piece import Piece
from .._design.blocks import Rows, dense_matrix
from .._inference.hypotheses import undetermined
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Mask
from .batch import FitChunk

CLEAR_RANK = 1e-5  # the least singular value of scaled columns, beside the largest, that leaves no doubt of the rank
INSIDE, OUTSIDE = 1e-13, 1e-5  # distances from a convex hull that leave no doubt
MOST_CELLS = 1_000_000  # of a design that is written out whole; a larger one goes to the solver


@dataclass(slots=True, eq=False)
class Diagnosis:
    """One fit's outcome. It is another's too, if that has no further rows, has the same responses in the `exact` rows,
    and has an ordinary maximum over the `free` columns in the rest. Both then have the same cone of directions.
    """

    live: Mask
    exact: Mask  # the rows that the limit fits exactly
    responses: Array  # theirs
    free: Mask
    aliased: Mask
    signs: Floats
    known: Mask | None  # which of the wanted functions of the coefficients are determined
    uses: int = 0

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))

    def with_free_column(self) -> Diagnosis:
        aliased = np.r_[self.aliased, False]
        signs = np.r_[self.signs, 0.0]
        return replace(self, free=np.r_[self.free, True], aliased=aliased, signs=signs)

    def remainder(self, chunk: FitChunk) -> FitChunk:
        """The chunk with only the free columns, and without the exact rows."""
        skip = chunk.vectors("skip")
        skip = self.exact[:, None] if skip is None else self.exact[:, None] | skip
        each = chunk.each | {"skip": np.broadcast_to(skip, (len(skip), len(chunk.which)))}
        return replace(chunk, rows=chunk.rows.select(np.flatnonzero(self.free)), each=each)

    def matches(self, chunk: FitChunk, live: Mask) -> Mask:
        y = chunk.vectors("y")
        assert y is not None
        same = (y[self.exact] == self.responses[:, None]).all(axis=0) & live[self.exact].all(axis=0)
        return np.asarray(same & ~live[~self.live].any(axis=0))


def moved_rows(estimate: Estimate, rows: Rows) -> Mask:
    """The rows that the separating direction, if there is one, takes to a limit."""
    basis = estimate.basis
    if basis.direction is None:
        return np.zeros(rows.design.n, bool)
    return np.abs(Piece(rows, basis.plain()).predict(basis.direction)) > HALF_MOVE


def diagnosis_of(estimate: Estimate, rows: Rows, functions: Floats | None) -> Diagnosis | None:
    """None if there is nothing to pass on, or if the free columns would span something else before centring."""
    free = estimate.free
    basis = estimate.basis
    live = rows.total_weights() > 0
    if free is None or estimate.is_regular or estimate.boundary or basis.derived is not None:
        return None
    exact = live & moved_rows(estimate, rows)
    if free.any() and rows.design.intercept and not free[0]:
        return None
    if not free.any() and (exact != live).any():
        return None
    assert rows.y is not None
    signs = np.zeros(len(free)) if estimate.separation is None else estimate.separation.signs
    known = None if functions is None else ~undetermined(estimate, functions[:, : len(free)]).any(axis=1)
    return Diagnosis(live, exact, rows.y[exact], free, estimate.aliased, signs, known)  # type: ignore[arg-type]


@np.errstate(all="ignore")
def observations(chunk: FitChunk) -> tuple[Floats, Mask]:
    """How many each row stands for in each fit, and which fits have usable values in all of their rows."""
    counts = np.ones((chunk.rows.design.n, 1))
    bad = np.zeros((1, 1), bool)
    for name in ("y", "offset", "column", "weights", "freq_weights"):
        values = chunk.each.get(name) if name == "column" else chunk.vectors(name)
        if values is None:
            continue
        bad = bad | ~np.isfinite(values)
        if name.endswith("weights"):
            counts = counts * (values > 0 if name == "weights" else values)
            bad = bad | (values < 0)
    if (skip := chunk.vectors("skip")) is not None:
        counts = np.where(skip, 0.0, counts)
        bad = bad & ~skip
    count = len(chunk.which)
    return np.broadcast_to(counts, (len(counts), count)), np.broadcast_to(~bad.any(axis=0), count)


def shared_observations(rows: Rows) -> Floats:
    """How many observations each row stands for."""
    return observations(FitChunk(np.zeros(1, np.intp), rows))[0][:, 0].copy()


def constant_response(rows: Rows, limits: tuple[float, float]) -> tuple[Floats, float] | None:
    """The signs and the count of observations, if every response is at one limit and the columns leave no doubt.

    The intercept alone then separates, so every slope's sign is open. The intercept's is not open if and only if
    the origin is in the convex hull of the rows (Gordan's theorem).
    """
    assert rows.y is not None
    design = rows.design
    kept = slice(None) if rows.skip is None else ~rows.skip
    y = rows.y[kept]
    is_at_limit = len(y) > 0 and y[0] in limits and (y == y[0]).all()
    if not is_at_limit or not design.intercept or design.n * design.width > MOST_CELLS:
        return None
    counts, usable = observations(FitChunk(np.zeros(1, np.intp), rows))
    matrix = dense_matrix(design)
    if not (usable[0] and np.isfinite(matrix[kept]).all()):
        return None
    is_inside = _is_origin_in_hull(matrix[counts[:, 0] > 0])
    if is_inside is None:
        return None
    signs = np.full(design.width, np.nan)
    if is_inside:
        signs[0] = -1 if y[0] == limits[0] else 1
    return signs, float(counts.sum())


def _is_origin_in_hull(matrix: Floats) -> bool | None:
    """Whether (1, 0, ..., 0) is a non-negative combination of the rows. None if that or the rank is in doubt."""
    from scipy.optimize import nnls

    n, width = matrix.shape
    if n < width or not matrix.any(axis=0).all():
        return None
    scaled = matrix / np.abs(matrix).max(axis=0)
    spectrum = np.linalg.eigvalsh(scaled.T @ scaled)
    if spectrum[0] < CLEAR_RANK**2 * spectrum[-1]:
        return None
    try:
        distance = float(nnls(scaled.T, np.eye(1, width)[0])[1])
    except (RuntimeError, np.linalg.LinAlgError):
        return None
    return None if INSIDE < distance < OUTSIDE else distance <= INSIDE
