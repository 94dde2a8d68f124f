"""The check that data have not changed, for a query that gives its rows in another order each time.

Such a query also adds up its groups in another order, so its values change in their last bits and no hash would hold.
The sums of squares and products of the columns need no order, are compared up to rounding, and change if a value does
or if one column is shuffled against the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from ..._design.columns.values import Factor
from ..._types import Floats, Mask
from ..chunks import Parts, Tallied, changed
from ..piece import Piece
from .batch import ColumnBatch, title

# The error of the sums themselves, relative to their size. One value in n is seen to change by n times this.
SUMMING_ERROR = 1e-12
ROUNDINGS = 1000  # the units in the last place by which two runs' values may differ, as sums of a million terms do
BLOCK = 2**19  # values that are held as floats at once


@dataclass(frozen=True, eq=False)
class Moments:
    """M'M, where M has a column of ones and then the named columns, in the complete rows among `n`."""

    n: int
    names: tuple[str, ...] = ()
    products: Any = 0.0
    epsilon: float = 0.0  # of the least precise column

    def __add__(self, other: Moments) -> Moments:
        if self.names and other.names and self.names != other.names:
            raise changed("the columns differ from one part to another")
        epsilon = max(self.epsilon, other.epsilon)
        return Moments(self.n + other.n, self.names or other.names, self.products + other.products, epsilon)

    def difference(self, other: Moments) -> str | None:
        """What shows that the two are not of the same rows, or None if they agree up to rounding."""
        if (self.n, self.names) != (other.n, other.names):
            return "the number of rows or columns differs"
        if not self.names:
            return None
        sizes = np.sqrt(np.diagonal(self.products))
        tolerance = SUMMING_ERROR + ROUNDINGS * self.epsilon / sizes[0]  # Independent roundings average out.
        with np.errstate(all="ignore"):
            differs = np.abs(self.products - other.products) > tolerance * np.outer(sizes, sizes)
        if not differs.any():
            return None
        if differs[0, 0]:
            return "the number of complete rows differs"
        return f"{self.names[differs.sum(axis=0)[1:].argmax()]} differs"


def _as_numbers(column: Any) -> Any:
    """A label counts as its hash, and a sparse row as one fixed combination of its entries."""
    if isinstance(column, Factor):
        hashes = [crc32(str(level).encode(errors="replace")) / 2**32 for level in column.levels]
        return np.take(hashes, column.codes, mode="clip")
    return column if isinstance(column, np.ndarray) else column @ np.cos(np.arange(column.shape[1]))


def moments_of(columns: Sequence[tuple[str, Any]], n: int, skip: Mask | None) -> Moments:
    """Of columns of n rows, each with its name."""
    if not n or (skip is not None and skip.all()):
        return Moments(n)
    numbers = [_as_numbers(column) for _, column in columns]
    names = tuple(name for (name, _), column in zip(columns, numbers, strict=True) for _ in range(column[:1].size))
    products: Floats = np.zeros((len(names) + 1,) * 2)
    step = BLOCK // len(products) + 1
    for start in range(0, n, step):
        rows = slice(start, start + step)
        ones = np.ones(min(step, n - start))
        block = np.vstack([ones, *(column[rows].T for column in numbers)])
        block = block if skip is None else block[:, ~skip[rows]]
        with np.errstate(all="ignore"):
            products += block @ block.T
    epsilon = max((np.finfo(each.dtype).eps for each in numbers if each.dtype.kind == "f"), default=0.0)
    return Moments(n, names, products, float(epsilon))


def response_moments(piece: Piece) -> Moments:
    """Of the response, weights and offset, in the rows that have any weight."""
    rows = piece.rows
    weights = rows.total_weights()
    live = weights > 0
    vectors = {"y": rows.y, "weights": weights, "offset": rows.offset}
    columns = [(name, vector[live]) for name, vector in vectors.items() if vector is not None]
    return moments_of(columns, int(live.sum()), None)


def _with_moments(batch: ColumnBatch) -> tuple[ColumnBatch, Moments]:
    columns = [(title(key), column) for key, column in batch.columns.items()]
    return batch, moments_of(columns, batch.n, batch.skip)


class Ledger:
    """It keeps the moments of the first pass, and holds every later pass to them."""

    first: Moments | None = None

    def watch(self, batches: Parts[ColumnBatch]) -> Parts[ColumnBatch]:
        return Tallied(batches.map(_with_moments), self._compare)

    def _compare(self, moments: Moments) -> None:
        if self.first is None:
            self.first = moments
            return
        if (difference := self.first.difference(moments)) is not None:
            raise changed(difference)
