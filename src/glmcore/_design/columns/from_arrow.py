"""The tables, record batches and arrays of Arrow."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from .from_narwhals import read_rare
from .from_numpy import from_array
from .from_objects import from_text
from .values import Column, labelled

FRAMES = (pa.Table, pa.RecordBatch)
SERIES = (pa.Array, pa.ChunkedArray)
_TEXT = frozenset({pa.string().id, pa.large_string().id, pa.string_view().id})
_FEW_ROWS = 64  # Up to here, a list is factorised sooner than Arrow is called.


def headings(frame: Any) -> list[str]:
    return frame.schema.names  # type: ignore[no-any-return]


def series_at(frame: Any, position: int) -> Any:
    return frame.column(position)


def read(array: Any, name: str, as_labels: bool) -> Column:
    if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    kind = array.type
    if kind.id in _TEXT:
        return (
            from_text(array.to_pylist(), name) if len(array) <= _FEW_ROWS else _coded(array.dictionary_encode(), False)
        )
    if pa.types.is_dictionary(kind):
        return _coded(array, True)
    if pa.types.is_floating(kind) or (
        not array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind))
    ):
        return from_array(array.to_numpy(zero_copy_only=False), name)
    return read_rare(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]), name, as_labels)


def _coded(array: Any, declared: bool) -> Column:
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    indices = array.indices
    missing = indices.is_null().to_numpy(zero_copy_only=False) if indices.null_count else None
    codes = (indices if missing is None else indices.fill_null(0)).to_numpy()
    return labelled(codes, array.dictionary.to_pylist(), missing, declared=declared, sort=not array.type.ordered)
