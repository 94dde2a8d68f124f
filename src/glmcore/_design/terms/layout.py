"""The columns of a scope, in formulaic's order and with its names, and the blocks that hold them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array, Indices
from ...errors import InputError
from ..blocks import Block, Contrasts, Indicators, Numeric, Spline
from ..columns.grouping import code_type
from .codings import check_table_size
from .parts import FactorPart, NumberPart, Part
from .scopes import Scope

_MOST_CELLS = 2**22  # Every combination of levels takes memory, whether or not it occurs.
_MOST_BLOCKS = 64  # of one product: up to here formulaic's order is kept, though the kernel pays for each pair
_ITSELF = 1  # A vector's column 1 is the vector. A Boolean with both its levels has the complement as column 0.


class _Slot(NamedTuple):
    """One part's columns in a product: their labels, and which levels or columns they are, or a table of contrasts."""

    part: int
    name: str
    labels: Sequence[object] | None
    columns: Array
    n_levels: int | None

    @property
    def width(self) -> int:
        return self.columns.shape[-1]  # type: ignore[no-any-return]

    def names(self) -> list[str]:
        return [self.name] if self.labels is None else [f"{self.name}[{label}]" for label in self.labels]


def _slot(position: int, part: Part, reduced: bool) -> _Slot:
    if isinstance(part, FactorPart):
        n = len(part.levels)
        labels, columns = part.coding.apply(part.levels, part.name) if reduced else (part.levels, np.arange(n))
        return _Slot(position, part.name, labels, columns, n)
    if part.is_boolean and not reduced:
        return _Slot(position, part.name, (False, True), np.arange(2), None)
    if part.labels is None:
        return _Slot(position, part.name, None, np.array([_ITSELF]), None)
    return _Slot(position, part.name, part.labels[reduced:], np.arange(int(reduced), len(part.labels)), None)


class Numbers:
    """The columns of a numeric part by itself, which are read where they are."""

    def __init__(self, position: int, part: NumberPart, reduced: bool) -> None:
        self._position = position
        self._part = part
        self._reduced = reduced
        self.width = 1 if part.labels is None else len(part.labels) - reduced

    def names(self) -> list[str]:
        return _slot(self._position, self._part, self._reduced).names()

    def blocks(self, values: Sequence[Any]) -> list[Block]:
        matrix = values[self._position]
        if isinstance(matrix, Spline):
            return [matrix.select(np.arange(self._reduced, matrix.width))] if self.width else []
        columns = np.arange(1, self.width + 1) if self._reduced and matrix.ndim == 2 else None
        return [Numeric(matrix[:, None] if matrix.ndim == 1 else matrix, columns)] if self.width else []


class Product:
    """Every product of a column from each part of a scope, with the first part varying fastest."""

    def __init__(self, scope: Scope, parts: Sequence[Part]) -> None:
        self._slots = [_slot(position, parts[position], reduced) for position, reduced in scope]
        self._factors = [slot for slot in self._slots if slot.n_levels is not None]
        self._numbers = [slot for slot in self._slots if slot.n_levels is None]
        self._n_cells = prod(slot.n_levels or 1 for slot in self._factors)
        self.width = prod(slot.width for slot in self._slots)
        name = ":".join(slot.name for slot in self._slots)
        if len(self._slots) > 1 and max(self._n_cells, self.width) > _MOST_CELLS:
            raise InputError(
                f"{name} has {max(self._n_cells, self.width):,} combinations, and the limit is {_MOST_CELLS:,}. "
                "Join its factors into one column, whose levels are then only the combinations that occur."
            )
        self._order: Indices | None = None
        self._runs = self._plan(self._cell_columns(name)) if self.width else []

    def _cell_columns(self, name: str) -> Array:
        """The cells that have an indicator or, if any factor has other contrasts, a table with a row for each cell."""
        if all(slot.columns.ndim == 1 for slot in self._factors):
            cells = np.zeros(1, dtype=np.intp)
            stride = 1
            for slot in self._factors:
                cells = slot.columns if stride == 1 else (stride * slot.columns[:, None] + cells).ravel()
                stride *= slot.n_levels or 1
            return cells
        check_table_size(self._n_cells * prod(slot.width for slot in self._factors), name)
        tables = [s.columns if s.columns.ndim == 2 else np.eye(s.n_levels or 1)[:, s.columns] for s in self._factors]
        return np.ascontiguousarray(reduce(np.kron, reversed(tables)))

    def _plan(self, cells: Array) -> list[tuple[Array, tuple[int, ...]]]:
        """Runs of columns that share one column of each numeric part. Each run is a block."""
        if all(slot.width == 1 for slot in self._numbers):
            return [(cells, tuple(int(slot.columns[0]) for slot in self._numbers))]
        index = np.unravel_index(np.arange(self.width), [slot.width for slot in self._slots], order="F")
        cell, number = self._cells_and_numbers(index)
        order = np.arange(self.width)
        if self._factors and np.count_nonzero(np.diff(number)) >= _MOST_BLOCKS:
            # bs(x):f would need a block for each column. For many levels it is laid out as f:bs(x) instead.
            self._order = order = number.argsort(kind="stable")
        edges = [0, *(np.flatnonzero(np.diff(number[order])) + 1), self.width]
        picks = [(slot, own) for slot, own in zip(self._slots, index, strict=True) if slot.n_levels is None]
        runs = []
        for start, stop in pairwise(edges):
            columns = self._dense_if_single(cells[..., cell[order[start:stop]]])
            runs.append((columns, tuple(int(slot.columns[own[order[start]]]) for slot, own in picks)))
        return runs

    def _cells_and_numbers(self, index: Sequence[Indices]) -> tuple[Indices, Indices]:
        """Each column's position among the products of the factors alone, and among those of the numbers alone."""
        cell, number = np.zeros((2, self.width), dtype=np.intp)
        for slot, own in zip(reversed(self._slots), reversed(index), strict=True):
            total = number if slot.n_levels is None else cell
            total[:] = total * slot.width + own
        return cell, number

    def _dense_if_single(self, cells: Array) -> Array:
        """The kernel pays for each pair of indicator blocks, but packs single contrasts with its dense columns."""
        if self._factors and cells.shape == (1,):
            return (np.arange(self._n_cells)[:, None] == cells).astype(np.float64)  # type: ignore[no-any-return]
        return cells

    def names(self) -> list[str]:
        names = [":".join(reversed(words)) for words in product(*(slot.names() for slot in reversed(self._slots)))]
        return names if self._order is None else [names[j] for j in self._order]

    def blocks(self, values: Sequence[Any]) -> Iterator[Block]:
        """The columns for rows whose parts have these codes and numbers."""
        numbers = [own.matrix() if isinstance(own := values[slot.part], Spline) else own for slot in self._numbers]
        codes = self._codes(values) if self._factors and self.width else None
        slopes = {picks: _slope(numbers, picks) for picks in {picks for _, picks in self._runs}}
        for cells, picks in self._runs:
            by = slopes[picks]
            if codes is not None:
                yield Indicators(codes, self._n_cells, cells, by) if cells.ndim == 1 else Contrasts(codes, cells, by)
            elif by is not None:
                yield Numeric(by[:, None])

    def _codes(self, values: Sequence[Array]) -> Array:
        *faster, slowest = self._factors
        if not faster:
            return values[slowest.part]
        codes = values[slowest.part].astype(code_type(self._n_cells))
        for slot in reversed(faster):
            codes *= slot.n_levels
            np.add(codes, values[slot.part], out=codes, dtype=codes.dtype, casting="unsafe")
        return codes


def _slope(numbers: Sequence[Array], picks: tuple[int, ...]) -> Array | None:
    vectors = [_column(own, j) for own, j in zip(numbers, picks, strict=True)]
    if len(vectors) < 2:
        return vectors[0] if vectors else None
    with np.errstate(all="ignore"):
        return reduce(lambda a, b: np.multiply(a, b, dtype=np.float64), vectors)


def _column(numbers: Array, j: int) -> Array:
    if numbers.ndim == 2:
        return numbers[:, j]
    if j == _ITSELF:
        return numbers
    return ~numbers if numbers.dtype.kind == "b" else 1.0 - numbers


def lay_out(scope: Scope, parts: Sequence[Part]) -> Numbers | Product:
    position, reduced = scope[0]
    part = parts[position]
    if len(scope) == 1 and isinstance(part, NumberPart) and (reduced or not part.is_boolean):
        return Numbers(position, part, reduced)
    return Product(scope, parts)
