"""Passes over rows that have absorbed factors. Beside the kernel's sums, they give a total for each cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._design.blocks import Absorbed, Rows
from .._kernel import kernel
from .._linalg.levels.cells import Cells
from .._linalg.levels.information import LevelInformation
from .._types import Array, Floats
from ..families import Family
from .basis import HALF_MOVE, Basis
from .passes import NO_BARRIER, Barrier
from .piece import Piece
from .source import Source

# Rows that stay in memory are sorted into their cells once.
_KNOWN: WeakKeyDictionary[Absorbed, tuple[Cells, Array | None]] = WeakKeyDictionary()


class CellTotals(NamedTuple):
    cells: Cells
    values: Sequence[Floats]


def _joined(parts: Sequence[CellTotals]) -> CellTotals:
    if len(parts) == 1:
        return parts[0]
    firsts = parts[0].cells.firsts
    codes = np.concatenate([part.cells.levels for part in parts]).T - firsts[:-1, None].astype(np.int32)
    cells, cell_of = Cells.of(np.ascontiguousarray(codes), firsts)
    each = zip(*(part.values for part in parts), strict=True)
    return CellTotals(cells, [cells.from_rows(cell_of, np.concatenate(values)) for values in each])


@dataclass(slots=True, eq=False)
class CellSums:
    """They name their own cells, so that pieces may come in any order."""

    parts: list[CellTotals]
    sums: Floats | None = None  # the kernel's

    @staticmethod
    def of(piece: Piece, values: Sequence[Array], sums: Floats | None = None) -> CellSums:
        """From some values for each row."""
        absorbed = piece.rows.design.absorbed
        assert absorbed is not None
        if absorbed not in _KNOWN:
            _KNOWN[absorbed] = Cells.of(absorbed.codes, absorbed.firsts)
        cells, cell_of = _KNOWN[absorbed]
        return CellSums([CellTotals(cells, [cells.from_rows(cell_of, each) for each in values])], sums)

    def absorb(self, other: CellSums) -> CellSums:
        """Parts are joined once they have doubled, so that each cell is sorted a few times in all."""
        self.parts += other.parts
        sizes = [len(part.cells) + part.cells.n_levels for part in self.parts]
        if sum(sizes) > 2 * sizes[0]:
            self.parts = [_joined(self.parts)]
        if self.sums is not None and other.sums is not None:
            self.sums = kernel.add_sums(self.sums, other.sums)
        return self

    def totals(self) -> CellTotals:
        return _joined(self.parts)


class LevelSums(NamedTuple):
    """A pass with a matrix, over rows whose absorbed factors are written out."""

    piece: Piece  # a sample, which gives the layout
    sums: Floats
    levels: LevelInformation


def written_out(piece: Piece) -> Rows:
    return replace(piece.rows, design=piece.rows.design.written_out())


def written_out_source(source: Source, basis: Basis) -> tuple[Source, Basis]:
    """Its rows with a column for every level, and the basis that centres them."""
    whole = source.transform(basis, written_out)
    centred = Basis()
    centred.centre = whole.sample(centred).data.centre
    return whole, centred


def remaining_weights(piece: Piece) -> Floats:
    """Each row's weight, or 0 if the basis's direction moves it."""
    weights = piece.rows.total_weights()
    if piece.basis.direction is not None:
        weights[np.abs(piece.predict(piece.basis.from_plain(piece.basis.direction))) >= HALF_MOVE] = 0
    return weights


def level_sums(source: Source, basis: Basis, found: CellSums) -> LevelSums:
    """From the totals of a pass over the source, whose one value for each row was its weight."""
    cells, (weights,) = found.totals()
    assert found.sums is not None
    return LevelSums(source.sample(basis), found.sums, LevelInformation(cells, weights, source.threads))


def _pass(family: Family, slot_coef: Floats, request: int, barrier: Barrier, piece: Piece) -> CellSums:
    weights = np.zeros(piece.data.n)
    sums = piece.sums(family._model, slot_coef, request, 1, barrier, weights)
    return CellSums.of(piece, [weights], sums)


def level_pass(
    source: Source, family: Family, basis: Basis, slot_coef: Floats, request: int, barrier: Barrier = NO_BARRIER
) -> LevelSums:
    """As `take_pass`, for a request with a matrix."""
    task = partial(_pass, family, slot_coef, request, barrier)
    return level_sums(source, basis, source.reduce(basis, task, CellSums.absorb))


def least_squares_sums(terms: Callable[[Piece], tuple[Floats, Floats]], piece: Piece) -> CellSums:
    response, weights = terms(piece)
    response[weights == 0] = 0
    weighted = response * weights
    sums = piece.products(weighted, weights)
    sums[[kernel.PEARSON, kernel.DEVIANCE]] = weighted @ response
    sums[kernel.WEIGHT] = weights.sum()
    return CellSums.of(piece, [weights], sums)


def least_squares_pass(source: Source, basis: Basis, terms: Callable[[Piece], tuple[Floats, Floats]]) -> LevelSums:
    """The same sums for a regression, whose response and weights `terms` gives."""
    return level_sums(source, basis, source.reduce(basis, partial(least_squares_sums, terms), CellSums.absorb))
