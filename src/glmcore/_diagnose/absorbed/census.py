"""What each cell holds, and the levels that counting shows to be separated, or to have a single row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import CellSums
from ..._data.piece import Piece
from ..._data.source import Source
from ..._graph import outweigh, peel
from ..._linalg.levels.cells import Cells
from ..._types import Array, Floats, Mask
from ...families import Family
from ..shape import limits_of

SIGNS = (-1.0, 1.0)  # of the way to each of a family's `limits_of`


@dataclass(eq=False)
class Census:
    """Each vector has a total for each cell."""

    cells: Cells
    rows: Array  # of positive weight, each counted by its frequency weight
    weights: Floats
    responses: Floats  # weighted
    short: dict[float, Mask]  # for the sign of each limit that the mean has, the cells with a response that is not it

    def _peel(self, tallies: Sequence[Array], least: list[int]) -> tuple[Array, ...]:
        stacked = np.array(tallies, np.uint8)
        return peel(self.cells.levels, stacked, np.array(least, np.int32), self.cells.n_levels)

    @cached_property
    def separating_moves(self) -> Floats | None:
        """A separating direction, if some levels have only responses at one limit, or do once those have gone."""
        if not self.short:
            return None
        tallies = [*self.short.values(), self.rows > 0]  # The last tells a level of zeros from an empty one.
        rounds, reasons, gone = self._peel(tallies, [1] * len(tallies))
        if not len(gone):
            return None
        moves: Floats = np.array([*self.short, 0.0])[reasons]
        outweigh(self.cells.levels, rounds, gone[self.rows[gone] > 0], moves)
        return moves

    def uninformative_levels(self) -> Mask:
        """Those that go when singletons and separated levels are dropped, again and again, as fixest drops them."""
        tallies = [*self.short.values(), np.ceil(self.rows, dtype=float).clip(0, 2)]
        return np.asarray(self._peel(tallies, [1] * len(self.short) + [2])[1] >= 0)


def _count(limits: list[float], piece: Piece) -> CellSums:
    rows = piece.rows
    assert rows.y is not None
    weights = rows.total_weights()
    is_live = weights > 0
    y = rows.y if is_live.all() else np.where(is_live, rows.y, 0)
    repeats = is_live if rows.freq_weights is None else np.where(is_live, rows.freq_weights, 0)
    return CellSums.of(piece, [repeats, weights, weights * y, *(is_live & (y != limit) for limit in limits)])


def take_census(source: Source, basis: Basis, family: Family) -> Census:
    limits = {sign: limit for sign, limit in zip(SIGNS, limits_of(family), strict=True) if not np.isnan(limit)}
    cells, totals = source.reduce(basis, partial(_count, list(limits.values())), CellSums.absorb).totals()
    rows, weights, responses, *others = totals
    return Census(cells, rows, weights, responses, {sign: each > 0 for sign, each in zip(limits, others, strict=True)})
