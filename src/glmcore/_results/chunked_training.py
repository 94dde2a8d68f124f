"""A fit's hold on rows that came in chunks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from .._data.chunks import Chunked, Parts
from .._data.piece import Piece
from .._data.reading.chunk import has_rows, rows_of
from .._data.source import Source
from .._data.streaming.first_pass import Note
from .._data.streaming.rereading import Beside, Rereading, no_table
from .._design.blocks import Rows
from .._design.columns.from_dask import is_dask
from .._design.columns.vectors import check_length, read_column
from .._messages import check_indexes, first_index
from .._types import Floats
from .training import Training


def _beside(given: tuple[Note, Mapping[str, Any]], rows: Rows) -> Beside:
    note, columns = given
    return Beside(rows, note.n, note.places, columns)


@dataclass(slots=True, eq=False)
class ChunkedTraining(Training):
    """`prepared` holds only a sample. Every pass over the source checks its rows by itself.

    `without_terms`, if there is one, has the same rows with only the intercept, and reads fewer columns.
    """

    notes: Sequence[Note] = ()
    rereading: Rereading | None = None  # The caller's own chunks have none.
    without_terms: Source | None = None

    def _compare(self, which: int, fingerprint: float) -> None:
        return None

    def source(self, *, design: bool = True) -> Source:
        return self.unchecked

    def predictor(self, *, mean: bool = False) -> tuple[Piece, Floats]:
        return Training.predictor(self.whole("This result"), mean=mean)

    @property
    def parts(self) -> Parts[Rows]:
        assert isinstance(self.unchecked, Chunked)
        return self.unchecked.parts

    @property
    def lengths(self) -> list[int]:
        return [note.n for note in self.notes]

    def require_order(self, wanted: str, remedy: str) -> None:
        if self.rereading is not None:
            self.rereading.inputs.require_order(self.parts, wanted, remedy)

    def beside(self, columns: Mapping[str, Any]) -> Parts[Beside]:
        """Each chunk's rows with their share of these columns: names in the table, vectors or single values."""
        if self.rereading is not None and any(map(self._needs_reading, columns.values())):
            return self.rereading.beside(columns)
        check_indexes(columns)
        shares = {title: self._cut(title, column) for title, column in columns.items()}
        given = [(note, {title: own[i] for title, own in shares.items()}) for i, note in enumerate(self.notes)]
        return self.parts.paired(_beside, given)

    def _needs_reading(self, column: Any) -> bool:
        """Whether the column is part of a query, or has labels to compare with those of the data."""
        assert self.rereading is not None
        inputs = self.rereading.inputs
        is_labelled = is_dask(inputs.data) or first_index(*inputs.arguments.values()) is not None
        if isinstance(column, str) or (is_dask(column) and is_dask(inputs.data)):
            return True
        return is_labelled and first_index(column) is not None

    def _cut(self, title: str, column: Any) -> list[Any]:
        """A column's share for each chunk."""
        if isinstance(column, str):
            raise no_table(column)
        if not has_rows(column):
            return [column] * len(self.notes)
        self.require_order(title, "Make it a column of the query and give its name")
        column = read_column(column, title, as_labels=True) if is_dask(column) else column
        check_length(column, title, self.unchecked.n)
        return [rows_of(column, *ends) for ends in pairwise(accumulate(self.lengths, initial=0))]
