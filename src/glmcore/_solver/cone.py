"""The cone of directions along which no row fits worse, by linear programming.

Each suspect row asks that a . d >= 0, and is separated if some d in the cone has a . d > 0. The programmes see only
a working set of rows, which grows by those that the latest direction fails.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .._types import Floats, Indices, Mask
from .rank import Relations, generic_vector, in_echelon_form

NEGLIGIBLE = 1e-9  # beside the terms that cancel in it


class Constraints(Protocol):
    """The suspect rows' vectors a, over plain coefficients."""

    def total(self) -> Floats:
        """Their weighted sum."""

    def failed(self, direction: Floats, probe: Floats, most: int) -> Any:
        """As CSR, up to `most` distinct rows with |a . probe| > NEGLIGIBLE and a . direction < 1, lowest first."""


def product(left: Any, right: Any) -> Any:
    """A sparse product, without the entries that are only rounding."""
    result = sparse.csr_array(left @ right)
    result = sparse.csr_array(result.multiply(abs(result) > NEGLIGIBLE * (abs(left) @ abs(right))))
    result.eliminate_zeros()
    return result


def _row_peaks(matrix: Any) -> Floats:
    return np.asarray(abs(matrix).max(axis=1).toarray().ravel())


def _programme(cost: Floats, rows: Any, limits: Floats, bounds: list[tuple[float | None, float | None]]) -> Any:
    from scipy.optimize import linprog

    result = linprog(cost, A_ub=rows, b_ub=limits, bounds=bounds)
    return result.x if result.status == 0 else None


class Cone:
    """The directions, within the null space of the other rows, as coordinates z along the rows of `span`."""

    def __init__(self, constraints: Constraints, relations: Relations, guess: Floats) -> None:
        self.constraints, self.total = constraints, constraints.total()
        self.most = max(1000, 20 * len(relations.pivots))
        # No row is taken for zero yet: a column that is empty in the other rows has no known size.
        everywhere = 1e100 * (generic_vector(len(relations.pivots)) @ _tidy(relations.vectors, relations.sizes))
        self.rows = constraints.failed(guess * 1e-100, everywhere, self.most)
        peaks = _row_peaks(self.rows.T) if self.rows.shape[0] else 0.0
        self.sizes = np.maximum(relations.sizes, peaks)
        self.span = _tidy(relations.vectors, self.sizes)

    def _reduced(self) -> Any:
        rows = product(self.rows, self.span.T)
        return rows[np.diff(rows.indptr) > 0]

    def _grow(self, z: Floats) -> bool:
        """Add the rows that this direction fails. False if there are none."""
        more = self.constraints.failed((1 + 1e-5) * (z @ self.span), generic_vector(len(z)) @ self.span, self.most)
        reduced = product(more, self.span.T)
        more = more[(np.diff(reduced.indptr) > 0) & (reduced @ z < 1 - 1e-5)]
        marks = generic_vector(len(self.sizes)) / np.where(self.sizes > 0, self.sizes, 1.0)
        more = more[~np.isin(more @ marks, self.rows @ marks)]
        self.rows = sparse.vstack([self.rows, more], format="csr")
        return bool(more.shape[0])

    def _restrict(self, rows: Any) -> None:
        """Keep only the directions that leave these reduced rows where they are."""
        from scipy.linalg import null_space

        touched = np.isin(np.arange(rows.shape[1]), rows.indices)
        kept = self.span[~touched]
        if (np.diff(rows.indptr) > 1).any():
            square = np.linalg.qr(rows[:, touched].toarray() / _row_peaks(rows)[:, None], mode="r")
            mixed = sparse.csr_array(null_space(square, rcond=1e-11).T) @ self.span[touched]
            kept = sparse.vstack([kept, _tidy(mixed, self.sizes)], format="csr")
        self.span = _tidy(in_echelon_form(kept, self.sizes, np.ones(kept.shape[0])).vectors, self.sizes)

    def direction(self) -> Floats | None:
        """The z that moves every separated row by at least 1, and all of them by the least weighted sum."""
        while self.span.shape[0]:
            rows = self._reduced()
            z = _least(rows, self.span @ self.total)
            if z is None:
                stuck = _immovable(rows)
                if not stuck.any():
                    return None
                self._restrict(rows[stuck])
            elif not self._grow(z):
                return z if z.any() else None
        return None

    def signs(self, z: Floats, coefficients: Any) -> Floats:
        """For each row g of `coefficients`: the sign of g . z if every separating z agrees, 0 if g is 0, else NaN."""
        rows = self._reduced()
        signs, size = np.sign(coefficients @ z), abs(coefficients) @ np.abs(z)
        moving = np.diff(coefficients.indptr) > 0
        signs[moving & (np.abs(coefficients @ z) <= NEGLIGIBLE * size)] = np.nan
        # A row with one entry fixes the sign of one coordinate, and those may be enough.
        single = rows[np.diff(rows.indptr) == 1]
        known = np.zeros(len(z))
        known[single.indices] = np.sign(single.data)
        settled = np.abs(coefficients.sign() @ known) == np.diff(coefficients.indptr)
        undecided = np.flatnonzero(moving & ~settled & ~np.isnan(signs))
        if single.shape[0] == rows.shape[0]:
            signs[undecided] = np.nan
            return signs
        groups = [undecided]
        while groups:
            group = groups.pop()
            group = group[~np.isnan(signs[group])]
            if len(group) and (other := self._opposing(coefficients[group], signs[group])) is not None:
                signs[undecided[signs[undecided] * (coefficients[undecided] @ other) <= 1e-9 * size[undecided]]] = np.nan
                groups += [group] if np.isnan(signs[group]).any() else []
            elif len(group) > 1:
                groups += list(group[:, None])
        return signs

    def _opposing(self, coefficients: Any, signs: Floats) -> Floats | None:
        """A separating z that takes some of these coefficients to 0 or beyond. For one, None proves there is none."""
        pushed = sparse.diags_array(signs / _row_peaks(coefficients)) @ coefficients
        count, width = pushed.shape
        while True:
            rows = self._reduced()
            system = sparse.block_array([[-rows, None], [pushed, -sparse.eye_array(count)]])
            limits = np.r_[-np.ones(rows.shape[0]), np.zeros(count)]
            bounds: list[tuple[float | None, float | None]] = [(None, None)] * width
            found = _programme(np.r_[np.zeros(width), np.ones(count)], system, limits, bounds + [(0, None)] * count)
            if found is None or found[width:].min() > 0:
                return None
            if not self._grow(found[:width]):
                return np.asarray(found[:width])

    @property
    def relations(self) -> Relations:
        return in_echelon_form(self.span, self.sizes, np.ones(self.span.shape[0]))


def _tidy(vectors: Any, sizes: Floats) -> Any:
    """Each vector scaled to a largest term of 1, without the terms that are only rounding."""
    if not vectors.shape[0]:
        return vectors
    weights = np.where(sizes > 0, sizes, 1.0)
    scaled = vectors @ sparse.diags_array(weights)
    scaled = sparse.csr_array(sparse.diags_array(1 / _row_peaks(scaled)) @ scaled)
    scaled.data[np.abs(scaled.data) < NEGLIGIBLE] = 0
    scaled.eliminate_zeros()
    return sparse.csr_array(scaled @ sparse.diags_array(1 / weights))


def _extremes(rows: Any) -> tuple[Floats, Floats]:
    """For rows of one entry each, every coordinate's least and greatest entry."""
    low, high = np.full(rows.shape[1], np.inf), np.full(rows.shape[1], -np.inf)
    columns: Indices = rows.indices
    np.minimum.at(low, columns, rows.data)
    np.maximum.at(high, columns, rows.data)
    return low, high


def _least(rows: Any, cost: Floats) -> Floats | None:
    """The z of least cost with rows . z >= 1, if there is one."""
    if rows.nnz == rows.shape[0]:  # the coordinates are independent, as the levels of a factor are
        low, high = _extremes(rows)
        return None if ((low < 0) & (high > 0)).any() else 1 / np.where(low > 0, low, high)
    cost = cost / (np.abs(cost).max() or 1.0)
    # The full problem's cost is positive. Saying so keeps the working set's bounded.
    system = sparse.vstack([-rows, sparse.csr_array(-cost[None])])
    found: Floats | None = _programme(cost, system, np.r_[-np.ones(rows.shape[0]), 0], [(None, None)] * len(cost))
    return found


def _immovable(rows: Any) -> Mask:
    """The rows that no z with rows . z >= 0 can make positive."""
    count, width = rows.shape
    if rows.nnz == count:
        low, high = _extremes(rows)
        return np.asarray(((low < 0) & (high > 0))[rows.indices])
    system = sparse.hstack([-sparse.diags_array(1 / _row_peaks(rows)) @ rows, sparse.eye_array(count)])
    bounds: list[tuple[float | None, float | None]] = [(None, None)] * width
    found = _programme(np.r_[np.zeros(width), -np.ones(count)], system, np.zeros(count), bounds + [(0, 1)] * count)
    return np.zeros(count, bool) if found is None else np.asarray(found[width:] < 0.5)
