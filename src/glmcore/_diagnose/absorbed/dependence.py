"""The columns that depend on the absorbed levels and on each other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import LevelSums, remaining_weights
from ..._data.piece import Piece
from ..._kernel import kernel
from ..._types import Floats, Indices
from ..rank import RANK_TOLERANCE, ROUNDING_TOLERANCE, ROUNDS, ZERO_TOLERANCE, plain_scales
from .partialling import Partialled


class Dependence(NamedTuple):
    """The columns that the levels and earlier columns explain."""

    basis: Basis  # in which the others are well conditioned
    pivots: Indices
    relations: Floats  # plain coefficients that give every row 0, with 1 at one pivot and 0 at the others
    tolerances: Floats  # the root mean square that each may leave
    sizes: Floats  # that of the intercept and each centred column

    def in_columns(self) -> Floats:
        """The relations' terms in the intercept and the columns, without those that are only rounding."""
        terms = self.relations[:, : len(self.sizes)]
        is_trace = np.abs(terms) * self.sizes <= self.tolerances[:, None]
        is_trace[np.arange(len(terms)), self.pivots] = False
        return np.where(is_trace, 0.0, terms)

    def remove_from(self, plain: Floats) -> Floats:
        """Coefficients with the same linear predictor that are 0 at the pivots."""
        moved: Floats = plain - plain[self.pivots] @ self.relations
        moved[self.pivots] = 0
        return moved


def unweighted(piece: Piece) -> tuple[Floats, Floats]:
    """The response and weights of a regression that only counts the rows in use."""
    return np.zeros(piece.data.n), (remaining_weights(piece) > 0).astype(float)


@dataclass(slots=True)
class _Sizes:
    """Root mean squares over the rows in use."""

    centred: Floats
    uncentred: Floats

    def tolerances(self, columns: Indices, combinations: Floats) -> Floats:
        cancelled = np.abs(combinations[:, : len(self.centred)]) @ self.uncentred
        own = np.abs(combinations[np.arange(len(columns)), columns])  # 1, unless the column has been rescaled
        allowed = np.maximum(RANK_TOLERANCE * self.centred[columns] * own, ROUNDING_TOLERANCE * cancelled)
        return np.asarray(np.maximum(allowed, ZERO_TOLERANCE))


def find_dependence(sums_in: Callable[[Basis], LevelSums], basis: Basis, columns: Indices, width: int) -> Dependence:
    """Among these of the first `width` coefficients, in the rows whose `unweighted` sums the function gives.

    As in `rank.py`, a doubtful column is replaced by its residual and summed again, until it is sound or has vanished.
    """
    centre = basis.centre
    assert centre is not None
    pivots = np.empty(0, np.intp)
    relations = np.empty((0, len(centre)))
    sizes = None
    for _ in range(ROUNDS):
        found = sums_in(basis)
        roots = np.sqrt(found.piece.matrix_of(found.sums).diagonal()[:width] / max(found.sums[kernel.WEIGHT], 1))
        if sizes is None:
            plain = roots / plain_scales(basis, len(centre))[:width]
            sizes = _Sizes(plain, plain + np.abs(centre[:width]))
        if (derived := basis.derived) is not None and (combinations := basis.combinations) is not None:
            has_vanished = (roots[derived] <= sizes.tolerances(derived, combinations)) & np.isin(derived, columns)
            pivots = np.r_[pivots, derived[has_vanished]]
            relations = np.vstack([relations, combinations[has_vanished]])
            columns = np.setdiff1d(columns, pivots)
            basis = replace(basis, derived=derived[~has_vanished], combinations=combinations[~has_vanished])
        if (better := Partialled.tightly(found, columns).better_basis(basis)) is None:
            break
        basis = better
    assert sizes is not None
    if basis.derived is not None and not len(basis.derived):
        basis = basis.plain()
    own = relations[np.arange(len(pivots)), pivots]
    return Dependence(basis, pivots, relations / own[:, None], sizes.tolerances(pivots, relations) / own, sizes.centred)
