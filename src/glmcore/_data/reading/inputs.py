"""The arguments of a call as chunks, whichever library holds the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._design.columns.from_dask import SHUFFLE, SHUFFLE_REMEDY, is_dask
from ..._design.columns.from_libraries import Frame
from ..._design.columns.tables import NamedColumns
from ...errors import InputError
from ..chunks import Parts, Stream
from .chunk import Chunk, has_rows
from .partitions import dask_chunks, known_lengths
from .readers import Tables, array_tables, arrow_tables, polars_tables, with_arguments

_POLARS_REMEDY = "give that step maintain_order, sort last by columns that identify the rows, or collect the query"


@dataclass(frozen=True)
class Inputs:
    """`arguments[lead]` is the matrix or the table."""

    arguments: Mapping[str, Any]
    lead: str
    threads: int | None = None
    persist: bool | None = None

    @property
    def data(self) -> Any:
        return self.arguments[self.lead]

    def names(self) -> tuple[str, ...] | None:
        """The table's columns, or None for a matrix."""
        data = self.data
        if hasattr(type(data), "collect_schema"):
            return tuple(data.collect_schema().names())
        if hasattr(type(data), "scanner"):
            return tuple(data.schema.names)
        return tuple(map(str, data.columns)) if hasattr(type(data), "columns") else None

    def header(self) -> NamedColumns:
        """The table with its columns' names and no rows."""
        if (names := self.names()) is None:
            raise InputError(
                f"data must have named columns, but it is a {type(self.data).__name__}. For arrays, use fit."
            )
        return NamedColumns(Frame({}, {name: name for name in names}, -1))

    def require(self, names: Sequence[str]) -> None:
        self.header().require(names)

    def lengths(self) -> tuple[int, ...] | None:
        """Of a Dask array's partitions, if it knows them."""
        return known_lengths(self.data) if is_dask(self.data) else None

    def require_order(self, chunks: Parts[Any], wanted: str, remedy: str) -> None:
        """Refuse what goes by position, unless these chunks of the data are proved to come in one order."""
        if chunks.repeats_exactly:
            return
        step: str | None = SHUFFLE
        if not is_dask(self.data):
            from .polars_plans import unordered_step

            step = unordered_step(self.data)
        if step is not None:
            raise InputError(
                f"{wanted} goes by the position of each row, but the query has {step}, which may give its rows in "
                f"another order each time. {remedy}, or {SHUFFLE_REMEDY if is_dask(self.data) else _POLARS_REMEDY}."
            )

    def chunks(self, names: Sequence[str] | None = None) -> Parts[Chunk]:
        """With `names`, only those of the table's columns are read. One query reads all that a chunk holds."""
        data = self.data
        others = {name: value for name, value in self.arguments.items() if name != self.lead}
        if is_dask(data):
            if names is not None:
                data = data[[key for key in data.columns if str(key) in names]]
            return dask_chunks({self.lead: data, **others}, self.threads, self.persist)
        chunks = self._stream((self.names() or ()) if names is None else names, others)
        if vector := next((name for name, value in others.items() if has_rows(value)), None):
            self.require_order(chunks, vector, "Make it a column of the query and give its name (in a fit, to glm)")
        return chunks

    def _stream(self, wanted: Sequence[str], others: Mapping[str, Any]) -> Stream[Chunk]:
        """The chunks of a memory map, a PyArrow dataset or a Polars query, which this process reads in turn."""
        data = self.data
        blank = data[:0] if isinstance(data, np.ndarray) else dict.fromkeys(wanted, np.empty(0))
        read: Callable[[Any, Sequence[str]], Tables]
        is_plain = True
        if isinstance(data, np.ndarray):
            read = array_tables
        elif hasattr(data, "scanner"):
            read = arrow_tables
        else:
            from .polars_plans import rearranging_steps

            read = polars_tables
            is_plain = not any(rearranging_steps(data))
        return Stream(
            lambda: with_arguments(read(data, wanted), self.lead, others, blank),
            self.threads,
            self.persist,
            repeats_exactly=is_plain,
        )
