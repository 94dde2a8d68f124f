"""The cone of directions along which no row fits worse.

Each suspect row asks that a . d >= 0, and is separated if some d in the cone has a . d > 0. The programmes see only
a working set of rows, which grows by those that the latest direction fails.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ..._types import Floats, Mask
from ..rank import LARGE_TRACE, RANK_TOLERANCE, Relations, generic_vector, in_echelon_form
from .programmes import Squares, Sums, TooLarge, Unresolved, row_peaks

NEGLIGIBLE = 1e-13  # beside the terms that cancel in it
TRACE = 10 * NEGLIGIBLE  # beside the largest term of a vector, which may be smaller than the terms that cancelled
FEW_DIRECTIONS = 100
SHORTFALL = 1e-5  # how much less than 1 a separated row may move
CONSTANT = 1e-6  # a column's spread beside its size, below which it is only rounding
LARGEST_TILT = 1e-8  # A larger allowance for rounding would hide separations that are real.
VANISHED = 1e-9  # a function's value at one direction beside that at another, below which it counts as 0


class Constraints(Protocol):
    """The suspect rows' vectors a, over plain coefficients."""

    def triangle(self, directions: Floats) -> Floats:
        """R of the QR factorisation of a . direction, with a column for each direction."""

    def failed(self, direction: Floats, probe: Floats, most: int) -> Any:
        """As CSR, up to `most` distinct rows that the probe moves and that have a . direction < 1, lowest first."""


def product(left: Any, right: Any) -> Any:
    """A sparse product, without the entries that are only rounding."""
    result = sparse.csr_array(left @ right)
    result = sparse.csr_array(result.multiply(abs(result) > NEGLIGIBLE * (abs(left) @ abs(right))))
    result.eliminate_zeros()
    return result


def _tilt(relations: Relations) -> float:
    """The relative error that the relations' slopes may have: what each may leave, over its most varied term.

    That need not be the pivot's, which among nearly dependent columns can be tiny beside the others.
    """
    spreads = np.where(relations.variation > CONSTANT, relations.sizes * relations.variation, 0.0)
    largest = row_peaks(relations.vectors.multiply(spreads))
    varies = spreads[relations.pivots] > 0
    return float(np.clip((relations.tolerances[varies] / largest[varies]).max(initial=0), RANK_TOLERANCE, LARGEST_TILT))


def _null_rows(matrix: Floats) -> Floats:
    """A basis of the null space. Nearly dependent columns leave large traces in one, so it is tried without those."""
    from scipy.linalg import null_space

    whole = null_space(matrix, rcond=TRACE).T
    is_used = np.linalg.norm(whole, axis=0) > LARGE_TRACE
    if is_used.any() and len(fewer := null_space(matrix[:, is_used], rcond=TRACE).T) == len(whole):
        whole[:, is_used] = fewer
        whole[:, ~is_used] = 0
    return np.asarray(whole)


class Cone:
    """The directions, within the null space of the other rows, as coordinates z along the rows of `span`."""

    programme: Squares | Sums

    def __init__(self, constraints: Constraints, relations: Relations, guess: Floats) -> None:
        self.constraints = constraints
        self.most = max(500, 10 * len(relations.pivots))
        # No row is taken for zero yet: a column that is empty in the other rows has no known size.
        everywhere = 1e100 * (generic_vector(len(relations.pivots)) @ tidy(relations.vectors, relations.sizes))
        self.rows = constraints.failed(guess * 1e-100, everywhere, self.most)
        self.sizes = np.maximum(relations.sizes, row_peaks(self.rows.T) if self.rows.shape[0] else 0.0)
        self.span = tidy(relations.vectors, self.sizes)
        self.noise = 30 * RANK_TOLERANCE * relations.sizes * relations.variation
        self.means = relations.sizes * np.sqrt(np.maximum(1 - np.square(relations.variation), 0))  # without sign
        self.tilt = _tilt(relations)

    def _reduce(self, rows: Any) -> Any:
        """The rows' moves along the span, without those that would pass for 0 in a test of rank."""
        moves = product(rows, self.span.T)
        moves.data[np.abs(moves.data) <= row_peaks(self.span.multiply(self.noise))[moves.indices]] = 0
        far = abs(rows)  # the error of a relation grows with the distance from the rows that gave it
        far.data = np.abs(far.data - self.means[far.indices])
        moves = sparse.csr_array(moves.multiply(abs(moves) > self.tilt * (far @ abs(self.span).T)))
        moves.eliminate_zeros()
        return moves

    def _begin(self) -> Squares | Sums:
        """Express the working set in the span, and choose the programme."""
        reduced = self._reduce(self.rows)
        self.reduced = reduced[np.diff(reduced.indptr) > 0]
        if self.span.shape[0] > FEW_DIRECTIONS:
            return Sums(self.span.shape[0])
        return Squares(self.constraints.triangle(self.span.toarray()))

    def _grow(self, z: Floats) -> bool:
        """Add the rows that this direction fails. False if there are none."""
        more = self.constraints.failed((1 + SHORTFALL) * (z @ self.span), self.programme.probe @ self.span, self.most)
        if not more.shape[0]:
            return False
        reduced = self._reduce(more)
        self.sizes = np.maximum(self.sizes, row_peaks(more.T))
        marks = generic_vector(len(self.sizes)) / np.where(self.sizes > 0, self.sizes, 1.0)
        new = (np.diff(reduced.indptr) > 0) & (reduced @ z < 1 - SHORTFALL) & ~np.isin(more @ marks, self.rows @ marks)
        self.rows = sparse.vstack([self.rows, more[new]], format="csr")
        self.reduced = sparse.vstack([self.reduced, reduced[new]], format="csr")
        return bool(new.any())

    def _restrict(self, rows: Any) -> None:
        """Keep only the directions that leave these reduced rows where they are."""
        lone = np.isin(np.arange(rows.shape[1]), rows[np.diff(rows.indptr) == 1].indices)
        touched = np.isin(np.arange(rows.shape[1]), rows.indices) & ~lone
        kept = self.span[~(touched | lone)]
        if touched.any():
            rows = rows[:, touched]
            rows = rows[np.diff(rows.indptr) > 0]
            square = np.linalg.qr(rows.toarray() / row_peaks(rows)[:, None], mode="r")
            mixed = sparse.csr_array(_null_rows(np.asarray(square))) @ self.span[touched]
            kept = sparse.vstack([kept, tidy(mixed, self.sizes)], format="csr")
        self.span = tidy(in_echelon_form(kept, self.sizes, np.ones(kept.shape[0])).vectors, self.sizes)

    def _least(self) -> tuple[Floats | None, Mask]:
        try:
            return self.programme.least(self.reduced)
        except Unresolved:
            self.programme = Sums(self.span.shape[0])
            return self.programme.least(self.reduced)

    def direction(self) -> Floats | None:
        """The z that moves every separated row by at least 1, and all of them least."""
        while self.span.shape[0]:
            self.programme = self._begin()
            z, stuck = self._least()
            while z is not None and self._grow(z):
                z, stuck = self._least()
            if z is not None or not stuck.any():
                return z if z is not None and z.any() else None
            self._restrict(self.reduced[stuck])
        return None

    def signs(self, z: Floats, coefficients: Any) -> Floats:
        """For each row g of `coefficients`: the sign of g . z if every separating z agrees, 0 if g is 0, else NaN."""
        signs = np.sign(coefficients @ z)
        counts = np.diff(coefficients.indptr)
        signs[(counts > 0) & (signs == 0)] = np.nan
        # A row with one entry fixes the sign of one coordinate, and those may be enough.
        single = self.reduced[np.diff(self.reduced.indptr) == 1]
        known = np.zeros(len(z))
        known[single.indices] = np.sign(single.data)
        doubtful = np.flatnonzero((np.abs(coefficients.sign() @ known) < counts) & ~np.isnan(signs))
        if len(doubtful):
            functions = sparse.csr_array(sparse.diags_array(signs[doubtful]) @ coefficients[doubtful])
            signs[doubtful[self._can_reverse(functions, z)]] = np.nan
        return np.asarray(signs)

    def _can_reverse(self, functions: Any, z: Floats) -> Any:
        """Which of these functions, all positive at z, are not so at some other separating direction."""
        reverses = np.zeros(functions.shape[0], bool)
        groups = self.programme.groups(self.reduced, functions)
        while groups:
            group = groups.pop()
            if not len(group := group[~reverses[group]]):
                continue
            try:
                other = self.programme.opposing(self.reduced, functions[group], z)
            except TooLarge:  # the sign is left open
                other = None
                reverses[group[0]] = True
            if other is not None and self._grow(other):
                groups.append(group)
                continue
            if other is not None:
                reverses |= functions @ other <= VANISHED * (functions @ z)
            if len(group) > 1:
                groups += [group] if reverses[group].any() else list(group[:, None])
        return reverses

    @property
    def relations(self) -> Relations:
        return in_echelon_form(self.span, self.sizes, np.ones(self.span.shape[0]))


def tidy(vectors: Any, sizes: Floats) -> Any:
    """Each vector scaled to a largest term of 1, without the terms that are only rounding."""
    if not vectors.shape[0]:
        return vectors
    kept = sparse.csr_array(vectors, copy=True)
    weights = np.where(sizes > 0, sizes, 1.0)
    terms = np.abs(kept.data) * weights[kept.indices]
    owners = np.repeat(np.arange(kept.shape[0]), np.diff(kept.indptr))
    peaks = np.zeros(kept.shape[0])
    np.maximum.at(peaks, owners, terms)
    kept.data = np.where(terms > TRACE * peaks[owners], kept.data / peaks[owners], 0.0)
    kept.eliminate_zeros()
    return kept
