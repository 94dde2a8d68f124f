"""The columns of a chunk once they are read, before any level or knot is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from ..._design.blocks import Block, Design, Numeric, Rows, Sparse
from ..._design.columns.grouping import code_type
from ..._design.columns.values import Factor, in_order, positions, take
from ..._design.expressions.sample import Sample
from ..._design.expressions.trees import Lookup, Population
from ..._design.per_row import VECTORS, left_out
from ..._types import Array, Mask
from ..basis import Basis
from ..piece import FINGERPRINT_MODULUS, Piece
from ..reading.chunk import Place

Key: TypeAlias = Lookup | str  # a table's column, or another argument


def title(key: Key) -> str:
    return f"Column {key.name!r}" if isinstance(key, Lookup) else key


@dataclass(slots=True, eq=False)
class ColumnBatch:
    """Each column is numbers, a Factor or a CSR array. `gaps` names, for each, what made rows incomplete."""

    columns: dict[Key, Any]
    n: int
    places: tuple[Place, ...]
    skip: Mask | None = None
    gaps: dict[Key, list[str]] = field(default_factory=dict)
    headings: tuple[str, ...] = ()  # of a response that is columns of counts
    fingerprints: Array | None = None  # of each column
    beside: Mapping[str, Any] = field(default_factory=dict)  # other columns of these rows, which the model ignores

    @property
    def n_kept(self) -> int:
        return self.n if self.skip is None else self.n - int(np.count_nonzero(self.skip))

    @property
    def vectors(self) -> dict[str, Array]:
        """The per-row arguments."""
        return {argument: self.columns[argument] for argument in VECTORS if argument in self.columns}

    @property
    def n_dropped(self) -> int:
        """The number of rows that are skipped for missing values."""
        unwanted = left_out(self.vectors) if self.gaps else self.skip
        return self.n - self.n_kept - (0 if unwanted is None else int(np.count_nonzero(unwanted)))

    @property
    def nbytes(self) -> int:
        return sum(map(_size, self.columns.values()))

    def take(self, rows: Any) -> ColumnBatch:
        """Some rows. They keep their places only if they are a slice of a batch with one place."""
        n = len(range(self.n)[rows] if isinstance(rows, slice) else rows)
        places = self.places
        if isinstance(rows, slice):
            places = (places[0]._replace(first=places[0].first + rows.start),)
        columns = {key: take(column, rows) for key, column in self.columns.items()}
        skip = None if self.skip is None or not self.skip[rows].any() else self.skip[rows]
        return replace(self, columns=columns, n=n, places=places, skip=skip, fingerprints=None)

    def table(self, population: Population | None = None) -> Sample:
        """The table's columns, for expressions to be worked out on."""
        columns = {key: column for key, column in self.columns.items() if isinstance(key, Lookup)}
        return Sample(columns, self.n, self.skip, self.columns.get("freq_weights"), population)


def _size(column: Any) -> int:
    if isinstance(column, Factor):
        return column.codes.nbytes
    return int(column.nbytes if isinstance(column, np.ndarray) else column.data.nbytes + column.indices.nbytes)


def block_of(column: Any) -> Block:
    """A column of numbers as the kernel reads it."""
    if not isinstance(column, np.ndarray):
        return Sparse(column, np.arange(column.shape[1]))
    return Numeric(column[:, None] if column.ndim == 1 else column)


def fingerprint(column: Any, n: int) -> int:
    """A hash of the values and their order."""
    if isinstance(column, Factor):  # The codes depend on what else the chunk holds, until the levels are tidied.
        levels = in_order(column.used_levels(column.missing))
        codes = column.recode(positions(levels)).astype(code_type(len(levels)), order="C", copy=False)
        codes = codes if column.missing is None else np.where(column.missing, -1, codes)
        return crc32(codes.data, crc32(repr(levels).encode()))
    data = Piece(Rows(Design(n, False, (block_of(column),))), Basis()).data
    return data.predict(None, np.empty((0, data.shape[0])), False, True, np.empty((0, n)), 0, n) % FINGERPRINT_MODULUS


def with_fingerprints(batch: ColumnBatch) -> ColumnBatch:
    prints = [fingerprint(column, batch.n) if batch.n else 0 for column in batch.columns.values()]
    return replace(batch, fingerprints=np.array(prints, dtype=np.int64))
