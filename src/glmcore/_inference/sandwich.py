"""Covariances that do not rely on the family's variance: C M C, for the inverse information C and a meat M."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.predictors import total_matrix
from .._likelihoods import likelihood_of
from .._linalg.blocks import block_diagonal, block_product, blockwise
from .._linalg.symmetric import Inverse, Symmetric
from .._linalg.unit_rows import unit_rows
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Mask
from ..errors import RowsUnavailableError

KINDS = ("hc0", "hc1", "hc2", "hc3")
LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}  # of 1 / (1 - h), by which they multiply a score
TINY = 1e-300  # stands for 0 in a divisor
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
        return int(is_involved[:, self.inverse.in_tail].any(axis=0).reshape(self.inverse.band, -1).any(axis=0).sum())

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
        """The same standard errors and intervals from a meat that couples no two levels, unless this one is such.

        They see M only through its levels' own blocks and U M, and one such meat agrees with M in both.
        """
        if self.meat is None or type(self.meat) is Symmetric:
            return None
        head, tail = self.inverse.parts
        shares = self.inverse.tail_parts()[1]
        level_blocks = self.meat.level_blocks()
        block = self.meat.times(self._u(shares)).T
        block[tail] += blockwise(level_blocks, shares.T).T
        block[head] += block[tail].T @ shares
        return replace(self, meat=self.meat.with_entries(block, level_blocks), is_folded=True)

    def without_totals(self) -> Robust:
        """Without each cluster's total score in each level, which is often a single row's residual."""
        return self._folded or self

    def _covariances(self, convert: Callable[[Floats], Floats]) -> tuple[Floats, Floats, Floats]:
        """For the coefficients that `convert` makes from the working ones: a unit for each, and in those units their
        variances and each level's block.

        C = E + K'U, where E is D^-1 on the tail, K = C[head] and U = [I, -B'D^-1]. A change of basis mixes in head
        columns only, so it changes just K. Then C M C = E M E + (K'V + V'K) / 2, with V = 2 U M E + U M U'K.
        """
        meat = self.require_meat()
        inverse = self.inverse
        head, tail = inverse.parts
        k = convert(inverse.block(np.arange(len(inverse.slots)), head).T)
        e, shares = inverse.tail_parts()
        size = np.abs(k).max(axis=0, initial=TINY)  # squares might overflow
        size[tail] = np.maximum(size[tail], block_diagonal(e))
        k = k / size
        if not len(tail):  # U = I
            return size, np.vecdot(meat.times(k.T), k.T), e
        e = e / size[tail].reshape(inverse.band, 1, -1)
        u = self._u(shares)
        um = meat.times(u)
        v = (um @ u.T) @ k
        v[:, tail] += 2 * blockwise(e, um[:, tail])
        cross = np.einsum("hkl,hml->kml", *(each[:, tail].reshape(len(head), *e.shape[1:]) for each in (k, v)))
        blocks = block_product(block_product(e, meat.level_blocks()), e.swapaxes(0, 1))
        blocks += (cross + cross.swapaxes(0, 1)) / 2
        variances = (k * v).sum(axis=0)
        variances[tail] = block_diagonal(blocks)
        return size, variances, blocks

    def standard_errors(self, basis: Basis) -> Floats:
        """Of the caller's coefficients. A variance that is truly negative gives NaN."""
        if self.se is not None:
            return self.se
        size, variances, _ = self.without_totals()._covariances(basis.to_caller)
        with np.errstate(invalid="ignore"):
            return size * np.sqrt(variances if self.is_difference else np.maximum(variances, 0))

    @cached_property
    def stored(self) -> Symmetric:
        """The entries that a row's x'Vx needs."""
        if self._folded is not None:
            return self._folded.stored
        size, _, blocks = self._covariances(np.asarray)
        units = size[self.inverse.in_tail].reshape(self.inverse.band, 1, -1)
        return self.inverse.with_entries(self.times(self._head_rows()).T, blocks * units * units.swapaxes(0, 1))


def squared_scores(piece: Piece, scores: Floats, weights: Array | None) -> Symmetric:
    """The weighted sum of the outer product of each row's score with itself."""
    weighted = scores if weights is None else scores * weights
    return total_matrix(piece, lambda k, m: weighted[k] * scores[m])


@np.errstate(all="ignore")  # a skipped row's weight may be anything
def row_meat(estimate: Estimate, kind: str, piece: Piece, eta: Floats) -> Floats:
    """The entries of the sum of squared scores, followed by the number of rows whose leverage is 1."""
    likelihood = likelihood_of(estimate)
    if power := LEVERAGE_POWERS.get(kind):
        scores, pinned = likelihood.corrected_scores(piece, eta, power)
    else:
        scores = likelihood.scores(piece, eta)
        pinned = 0
    scale = estimate.nobs * estimate.layout.predictors / estimate.df_resid if kind == "hc1" else 1.0
    columns = likelihood.within(piece)[1]
    return np.append(squared_scores(columns, scores, piece.rows.freq_weights).values * scale, pinned)
