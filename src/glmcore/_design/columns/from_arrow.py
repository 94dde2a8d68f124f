"""The tables, record batches and arrays of Arrow."""

from __future__ import annotations

import json
from itertools import groupby
from typing import Any

import pyarrow as pa

from .from_narwhals import read_rare
from .from_numpy import from_array
from .from_objects import from_text
from .values import Column, labelled, merged_levels

FRAMES = (pa.Table, pa.RecordBatch)
SERIES = (pa.Array, pa.ChunkedArray)
_TEXT = frozenset({pa.string().id, pa.large_string().id, pa.string_view().id})
_FEW_ROWS = 64  # Up to here, a list is factorised sooner than Arrow is called.


def headings(frame: Any) -> list[str]:
    return frame.schema.names  # type: ignore[no-any-return]


def series_at(frame: Any, position: int) -> Any:
    schema = frame.schema
    return as_written(frame.column(position), schema.field(position), schema)


def is_text(kind: Any) -> bool:
    return kind.id in _TEXT


def widened(kind: Any, ordered: bool = False) -> Any:
    """A dictionary type whose indices have room for the levels of every chunk. Other types stay as they are."""
    if not pa.types.is_dictionary(kind):
        return kind
    return pa.dictionary(pa.int32(), kind.value_type, ordered or kind.ordered)


def _is_alphabetical(array: Any) -> bool:
    dictionaries = (chunk.dictionary for chunk in getattr(array, "chunks", [array]))
    return all(is_text(each.type) and each.equals(each.sort()) for each in dictionaries)


def as_written(array: Any, field: Any, schema: Any) -> Any:
    """A table's column, with what only pandas' metadata say: that its dictionary is in order, or that it is periods."""
    if pa.types.is_dictionary(field.type):
        columns = (schema.pandas_metadata or {}).get("columns", ())
        if any(each.get("field_name") == field.name and each["pandas_type"] == "categorical" for each in columns):
            return array.cast(widened(field.type, ordered=not _is_alphabetical(array)))
    elif field.metadata and field.metadata.get(b"ARROW:extension:name") == b"pandas.period":
        from .from_periods import periods

        return pa.array(periods(array, json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]))
    return array


def read(array: Any, name: str, as_labels: bool) -> Column:
    if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    kind = array.type
    if kind.id in _TEXT:
        if len(array) <= _FEW_ROWS:
            return from_text(array.to_pylist(), name)
        return _coded(array.dictionary_encode(), declared=False)
    if pa.types.is_dictionary(kind):
        return _coded(array, declared=True)
    if _is_periods(kind):
        from . import from_periods

        return from_periods.read(array.to_pandas(), name, as_labels)
    if pa.types.is_floating(kind) or (
        not array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind))
    ):
        return from_array(array.to_numpy(zero_copy_only=False), name)
    return read_rare(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]), name, as_labels)


def _is_periods(kind: Any) -> bool:
    return isinstance(kind, pa.ExtensionType) and kind.extension_name == "pandas.period"


def _labels(dictionary: Any) -> list[Any]:
    return list(dictionary.to_pandas() if _is_periods(dictionary.type) else dictionary.to_pylist())


def _in_one_chunk(array: Any) -> Any:
    """Arrow unifies dictionaries only if they hold no nulls, and their indices have room for every level."""
    kind = widened(array.type)
    chunks = (
        chunk.dictionary_decode().dictionary_encode() if chunk.dictionary.null_count else chunk
        for chunk in array.chunks
    )
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind).combine_chunks()


def _coded(array: Any, declared: bool) -> Column:
    is_chunked = isinstance(array, pa.ChunkedArray)
    whole = _in_one_chunk(array) if is_chunked else array
    indices = whole.indices
    missing = indices.is_null().to_numpy(zero_copy_only=False) if indices.null_count else None
    codes = (indices if missing is None else indices.fill_null(0)).to_numpy()
    factor = labelled(codes, _labels(whole.dictionary), missing, declared=declared, sort=not array.type.ordered)
    factor.is_ordered = array.type.ordered
    if not (is_chunked and array.type.ordered):
        return factor
    # Arrow puts a level that only a later chunk has at the end, wherever that chunk declares it.
    dictionaries = (dictionary for dictionary, _ in groupby(chunk.dictionary for chunk in array.chunks))
    orders = (labelled(codes[:0], _labels(each), None, declared=True, sort=False).levels for each in dictionaries)
    return factor.with_levels(merged_levels((), *orders))
