"""The arguments of a call as chunks, whichever library holds the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._design.columns.from_libraries import Frame
from .._design.columns.tables import NamedColumns
from .._sources.chunks import Parts, Stream
from ..errors import InputError
from . import is_dask
from .chunk import Chunk
from .partitions import dask_chunks, known_lengths
from .readers import array_tables, arrow_tables, polars_tables, with_arguments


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
        header = self.header()
        for name in names:
            if name not in header:
                raise header.unknown(name)

    def lengths(self) -> tuple[int, ...] | None:
        """Of a Dask array's partitions, if it knows them."""
        return known_lengths(self.data) if is_dask(self.data) else None

    def chunks(self, names: Sequence[str] | None = None) -> Parts[Chunk]:
        """With `names`, only those of the table's columns are read."""
        data, others = self.data, {name: value for name, value in self.arguments.items() if name != self.lead}
        if is_dask(data):
            if names is not None:
                data = data[[key for key in data.columns if str(key) in names]]
            return dask_chunks({self.lead: data, **others}, self.threads, self.persist)
        read = (
            array_tables
            if isinstance(data, np.ndarray)
            else arrow_tables
            if hasattr(data, "scanner")
            else polars_tables
        )
        wanted = (self.names() or ()) if names is None else names
        blank = data[:0] if isinstance(data, np.ndarray) else dict.fromkeys(wanted, np.empty(0))
        return Stream(lambda: with_arguments(read(data, wanted), self.lead, others, blank), self.threads, self.persist)
