"""The cells of the absorbed factors: the combinations of their levels that have rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import TypeVar

import numpy as np

from ..._graph import add_cells, add_rows, components, find_cells
from ..._host.pool import share
from ..._host.threads import serial_blas
from ..._types import Array, Floats, Indices, Mask

T = TypeVar("T")
SHORTEST_RANGE = 100_000  # cells that are worth handing to another thread
CELLS_A_LEVEL = 8  # in a range, for each level of the rest. With fewer, adding up the ranges would be the main cost.
MOST_RANGES = 8  # A sweep is bound by memory, which more threads than that only share.


@dataclass(eq=False)
class Cells:
    """Levels are numbered through all the factors. The largest comes last, and the others' levels are the *rest*."""

    firsts: Indices  # each factor's first level, and then the number of levels
    levels: Array  # of each cell, a column for each factor
    starts: Array  # the first cell of each level of the largest factor, by which they are grouped

    @staticmethod
    def of(codes: Array, firsts: Indices) -> tuple[Cells, Array | None]:
        """The cells of rows that have these codes in each factor; and each row's, unless the cells are the rows.

        That is so in a panel with one row a cell which is sorted by its largest factor.
        """
        levels, starts, cell_of = find_cells(codes, firsts)
        are_rows = len(levels) == len(cell_of) and (cell_of[1:] > cell_of[:-1]).all()
        return Cells(firsts, levels, starts), None if are_rows else cell_of

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def n_factors(self) -> int:
        return len(self.firsts) - 1

    @property
    def n_levels(self) -> int:
        return int(self.firsts[-1])

    @property
    def n_rest(self) -> int:
        return int(self.firsts[-2])

    def span(self, factor: int) -> slice:
        """The factor's levels."""
        return slice(*self.firsts[factor : factor + 2])

    def from_rows(self, cell_of: Array | None, values: Array) -> Array:
        """Each cell's total of its rows' values."""
        if cell_of is None:
            return values
        totals = np.zeros(len(self))
        add_rows(cell_of, np.require(values, float, "A"), totals)
        return totals

    def by_level(self, values: Array) -> Floats:
        """Each level's total of its cells' values."""
        totals = np.zeros(self.n_levels)
        add_cells(self.levels, np.require(values, float, ["C", "A"]), totals)
        return totals

    def count_of(self, is_marked: Mask) -> Array:
        """How many of each cell's levels are marked."""
        return np.asarray(sum(is_marked.view(np.uint8).take(column) for column in self.levels.T))

    def components(self, first: int, second: int, is_live: Mask) -> Array:
        """For each level, the lowest that the live cells connect it with through these two factors."""
        ends = self.levels[:, first], self.levels[:, second]
        return components(*ends, is_live.view(np.uint8), self.n_levels)

    @cached_property
    def _bounds(self) -> list[int]:
        """Of ranges of groups with about as many cells each. Threads have no say in them, and so none in the bits."""
        count = np.clip(len(self) // max(SHORTEST_RANGE, CELLS_A_LEVEL * self.n_rest), 1, MOST_RANGES)
        count = max(count // 2 * 2, 1)  # An even number keeps two threads equally busy.
        inner = self.starts.searchsorted(np.arange(1, count) * len(self) // count)
        return [0, *inner.tolist(), len(self.starts) - 1]

    def over_groups(self, task: Callable[[int, int], T], threads: int | None) -> T:
        """The sum of task(first, last) over ranges of the groups."""
        bounds = self._bounds
        with serial_blas as allowed:
            total: T = share(lambda i: task(bounds[i], bounds[i + 1]), len(bounds) - 1, threads or allowed, add)
        return total
