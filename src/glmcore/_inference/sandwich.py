"""Covariances that do not rely on the family's variance: C M C, for the inverse information C and a meat M."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._kernel import kernel
from .._linalg.symmetric import Inverse, Symmetric
from .._optimise.estimate import Estimate
from .._types import Floats, Mask
from ..errors import RowsUnavailableError
from .influence import leverages
from .positions import unit_rows
from .row_values import informative_values

KINDS = ("hc0", "hc1", "hc2", "hc3")
BLIND_SHARE = 1e-4  # of a function's variance under the model. Any true share counts, and this is far above rounding.
ROUNDING = 1e-12  # of a function's largest part: what orthogonalising hypotheses leaves where they had zeros
LEFT_BEHIND = (
    "A saved, pickled or copied fit leaves behind the clustered covariances between those levels, since they would "
    "give away the residuals. Ask the original fit."
)


def is_blind(moves: Floats, unit_se: Floats) -> Mask:
    """For some linear functions: from their products with each probe, and their standard errors at dispersion 1."""
    return np.asarray(np.hypot.reduce(moves) > np.sqrt(BLIND_SHARE * len(moves)) * unit_se)


@dataclass(eq=False)
class Robust:
    """A sandwich in the working basis. Only `working` writes out the block of an eliminated factor."""

    label: str
    inverse: Inverse
    meat: Symmetric | None  # None once it is left behind, as `disclosure` decides
    is_difference: bool = False  # of several meats, so that a variance can come out negative
    clusters: int | None = None  # the fewest in any way of clustering, if there is one
    probes: Floats | None = None  # a row for each, if the clusters have `blind_spots`
    is_folded: bool = False  # so that the covariance between two levels of the eliminated factor is unknown
    on_few_clusters: Mask | None = None  # the coefficients that rest on few of them, by `cluster_shares`
    se: Floats | None = None  # of the caller's coefficients, if the meat is left behind

    def __post_init__(self) -> None:
        if (self.meat is None) == (self.se is None):
            raise ValueError("a sandwich needs either its meat or its standard errors")

    def require_meat(self) -> Symmetric:
        if self.meat is None:
            raise RowsUnavailableError(
                "This needs the robust covariance, and a saved, pickled or copied fit keeps only the standard errors "
                "of one that has so many entries beside the rows that it would give away the residuals. "
                "Ask the original fit, or keep the fit from before robust()."
            )
        return self.meat

    def times(self, vectors: Floats) -> Floats:
        """vectors @ the covariance."""
        if self.is_folded and self._levels_in(vectors) > 1:
            raise RowsUnavailableError(f"This involves several levels of the largest factor. {LEFT_BEHIND}")
        return self.inverse.times(self.require_meat().times(self.inverse.times(vectors)))

    def _levels_in(self, functions: Floats) -> int:
        """How many levels of the eliminated factor these linear functions involve between them."""
        sizes = np.abs(np.atleast_2d(functions)) * np.sqrt(self.inverse.diagonal())
        is_involved = sizes > ROUNDING * sizes.max(axis=1, keepdims=True)
        return int(is_involved[:, self.inverse.in_tail].any(axis=0).sum())

    def is_blind_to(self, functions: Floats) -> Mask:
        """Whether the clusters say nothing of each linear function of the working coefficients."""
        if self.probes is None:
            return np.zeros(functions.shape[:-1], bool)
        unit_se = np.sqrt(np.abs(np.vecdot(functions, self.inverse.times(functions))))
        return is_blind(self.probes @ functions.T, unit_se)

    @property
    def working(self) -> Floats:
        """The covariance of the working coefficients."""
        full = self.inverse.times(self.require_meat().times(self.inverse.dense()))
        return (full + full.T) / 2

    def _head_rows(self) -> Floats:
        """The rows of the identity that lie outside the eliminated factor."""
        return unit_rows(len(self.inverse.slots), np.flatnonzero(~self.inverse.in_tail))

    def _u(self, shares: Floats) -> Floats:
        """U = [I, -B'/D], from B/D."""
        u = self._head_rows()
        u[:, self.inverse.in_tail] = -shares.T
        return u

    @cached_property
    def _folded(self) -> Robust | None:
        """The same standard errors and intervals from a meat whose tail is diagonal, unless this one's is already.

        They see M only through diag(M) and U M, and one such meat agrees with M in both.
        """
        if self.meat is None or type(self.meat) is Symmetric:
            return None
        head, tail = (~self.inverse.in_tail).nonzero()[0], self.inverse.in_tail.nonzero()[0]
        shares = self.inverse.tail_parts(tail, head)[1]
        diagonal = self.meat.diagonal()[tail]
        block = self.meat.times(self._u(shares)).T
        block[tail] += diagonal[:, None] * shares
        block[head] += block[tail].T @ shares
        return replace(self, meat=self.meat.with_entries(block, diagonal), is_folded=True)

    def without_totals(self) -> Robust:
        """Without each cluster's total score in each level, which is often a single row's residual."""
        return self._folded or self

    def _variances(self, convert: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """Of the coefficients that `convert` makes from the working ones, as a unit and a multiple of its square.

        C = E + K'U, where E is 1 / D on the tail's diagonal, K = C[head] and U = [I, -B'/D]. A change of basis mixes
        in head columns only, so it changes just K. Then diag(C M C) = E^2 diag(M) + 2 E diag(K'U M) + diag(K'U M U'K).
        """
        meat = self.require_meat()
        inverse, p = self.inverse, len(self.inverse.slots)
        head, tail = (~inverse.in_tail).nonzero()[0], inverse.in_tail.nonzero()[0]
        k, e = convert(inverse.block(np.arange(p), head).T), np.zeros(p)
        size = np.abs(k).max(axis=0, initial=1e-300)  # squares might overflow
        if not len(tail):  # U = I
            k = k.T / size[:, None]
            return size, np.vecdot(meat.times(k), k)
        e[tail], shares = inverse.tail_parts(tail, head)
        size = np.maximum(size, e)
        k, e = k / size, e / size
        u = self._u(shares)
        um = meat.times(u)
        return size, e * e * meat.diagonal() + ((2 * e * um + (um @ u.T) @ k) * k).sum(axis=0)

    def standard_errors(self, basis: Basis) -> Floats:
        """Of the caller's coefficients. A variance that is truly negative gives NaN."""
        if self.se is not None:
            return self.se
        size, variances = self.without_totals()._variances(basis.to_caller)
        with np.errstate(invalid="ignore"):
            return size * np.sqrt(variances if self.is_difference else np.maximum(variances, 0))

    @cached_property
    def stored(self) -> Symmetric:
        """The entries that a row's x'Vx needs."""
        if self._folded is not None:
            return self._folded.stored
        (size, variances), tail = self._variances(np.asarray), self.inverse.in_tail
        return self.inverse.with_entries(self.times(self._head_rows()).T, size[tail] ** 2 * variances[tail])


def row_meat(estimate: Estimate, kind: str, piece: Piece, eta: Floats) -> Floats:
    """The entries of the sum of squared scores, followed by the number of rows whose leverage is 1.

    Such a row is fitted exactly whatever its variance, so HC2 and HC3 are 0 / 0 there. It keeps the model's variance.
    """
    rows, pinned = piece.rows, np.zeros(0, dtype=np.intp)
    squares = informative_values(estimate, piece, kernel.ROW_SCORE, eta)
    squares *= squares
    if kind == "hc1":
        squares *= estimate.nobs / estimate.df_resid
    elif kind != "hc0":
        information = informative_values(estimate, piece, kernel.ROW_EXPECTED, eta)
        room = leverages(estimate, piece, eta, information)
        np.subtract(1, room, out=room)
        pinned = np.flatnonzero(room == 0)
        room[pinned], squares[pinned] = 1, information[pinned] * estimate.dispersion
        squares /= room if kind == "hc2" else np.square(room, out=room)
    if rows.freq_weights is not None:
        squares *= rows.freq_weights
    return np.append(piece.matrix_of(piece.products(v=squares)).values, len(pinned))
