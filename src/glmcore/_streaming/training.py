"""A fit's hold on rows that came in chunks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from .._design.blocks import Rows
from .._design.columns.vectors import check_length
from .._reading.chunk import has_rows, rows_of
from .._reading.inputs import Inputs
from .._results.training import Training
from .._sources.chunks import Chunked, Parts
from .._sources.piece import Piece
from .._sources.source import Source
from .._types import Floats
from .first_pass import Note


@dataclass(slots=True, eq=False)
class ChunkedTraining(Training):
    """`prepared` holds only a sample. Every pass over the source checks its rows by itself.

    `without_terms`, if there is one, has the same rows with only the intercept, and reads fewer columns.
    """

    notes: Sequence[Note] = ()
    inputs: Inputs | None = None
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

    def cut(self, name: str, values: Any) -> list[Any]:
        """An argument's share for each chunk."""
        if not has_rows(values):
            return [values] * len(self.notes)
        check_length(values, name, self.unchecked.n)
        return [rows_of(values, first, first + n) for first, n in zip(self.firsts, self.lengths, strict=True)]

    @property
    def lengths(self) -> list[int]:
        return [note.n for note in self.notes]

    @property
    def firsts(self) -> list[int]:
        return list(accumulate(self.lengths[:-1], initial=0))
