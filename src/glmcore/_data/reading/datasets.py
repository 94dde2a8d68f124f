"""The record batches of a PyArrow dataset.

Its own scanner runs a gigabyte ahead of a slower consumer, so each file is read by its format's reader where possible.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from ..._design.columns.from_arrow import is_text, widened
from ...errors import InputError

Batches = Iterator[Any]
_BUFFER = 2**20  # bytes of a Parquet column that are read at once, so that a large row group is never held whole

# What a Parquet format can say about reading, under the names that ParquetFile takes. Older PyArrow lacks some.
_PARQUET_OPTIONS = (
    "arrow_extensions_enabled",
    "coerce_int96_timestamp_unit",
    "page_checksum_verification",
    "schema_depth_limit",
    "thrift_container_size_limit",
    "thrift_string_size_limit",
)


def _bundles(row_groups: Sequence[Any], step: int) -> Iterator[list[int]]:
    """Small row groups together. The reader's own cuts would depend on the columns, and every pass needs the same."""
    ids: list[int] = []
    rows = 0
    for group in row_groups:
        if ids and rows + group.num_rows > step:
            yield ids
            ids = []
            rows = 0
        ids.append(group.id)
        rows += group.num_rows
    if ids:
        yield ids


def _parquet(fragment: Any, types: dict[str, Any], step: int) -> Batches:
    """Text stays as the codes that the file stores, which saves spelling it out and coding it again."""
    import pyarrow.parquet as pq

    stored = fragment.physical_schema
    text = [name for name, kind in types.items() if is_text(kind) and is_text(stored.field(name).type)]
    groups = (fragment.format.read_options, fragment.format.default_fragment_scan_options)
    options = {name: getattr(group, name) for group in groups for name in _PARQUET_OPTIONS if hasattr(group, name)}
    with fragment.open() as file:
        reader = pq.ParquetFile(file, read_dictionary=text, pre_buffer=False, buffer_size=_BUFFER, **options)
        for ids in _bundles(fragment.row_groups, step):
            if len(ids) == 1:
                yield from reader.iter_batches(step, ids, list(types))
            else:
                yield reader.read_row_groups(ids, list(types))


def _ipc(fragment: Any, types: dict[str, Any], step: int) -> Batches:
    fields = [fragment.physical_schema.get_field_index(name) for name in types]
    with fragment.open() as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=fields))
        for batch in map(reader.get_batch, range(reader.num_record_batches)):
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))


def _csv(fragment: Any, types: dict[str, Any], step: int) -> Batches:
    from pyarrow.csv import open_csv

    options = fragment.format.default_fragment_scan_options
    convert = copy(options.convert_options)
    convert.column_types = types
    convert.include_columns = list(types)
    with fragment.filesystem.open_input_stream(fragment.path) as file:
        yield from open_csv(file, options.read_options, fragment.format.parse_options, convert)


_READERS: dict[type, Callable[[Any, dict[str, Any], int], Batches]] = {
    ds.ParquetFileFormat: _parquet,
    ds.IpcFileFormat: _ipc,
    ds.CsvFileFormat: _csv,
}


def _batches(fragment: Any, types: dict[str, Any], step: int) -> Batches:
    """A format's options do not tell a text's encoding or the keys to an encrypted file: only the scanner has them."""
    done = 0
    try:
        for batch in _READERS[type(fragment.format)](fragment, types, step):
            yield batch
            done += len(batch)
    except (pa.ArrowInvalid, pa.ArrowKeyError, OSError):
        for batch in fragment.to_batches(pa.schema(types), batch_size=step):
            yield batch.slice(min(done, len(batch)))
            done = max(done - len(batch), 0)


def _repeated(key: Any, kind: Any, count: int) -> Any:
    if pa.types.is_dictionary(kind):
        return pa.repeat(pa.scalar(key, kind.value_type), count).dictionary_encode()
    return pa.repeat(key, count)


def _file_columns(fragment: Any, schema: Any, names: Sequence[str], step: int) -> Iterator[dict[str, Any]]:
    """In the dataset's types, but for text. A column that the file lacks comes from its folder's name, or is null."""
    stored = fragment.physical_schema
    keys = ds.get_partition_keys(fragment.partition_expression)
    types = {name: widened(schema.field(name).type) for name in names}
    present = {name: kind for name, kind in types.items() if name in stored.names}
    for batch in _batches(fragment, present or {stored.names[0]: stored.types[0]}, step):
        columns = {
            name: batch[name] if name in present else _repeated(keys.get(name), types[name], len(batch))
            for name in names
        }
        yield {
            name: values if is_text(types[name]) and pa.types.is_dictionary(values.type) else values.cast(types[name])
            for name, values in columns.items()
        }


def _filtered(fragment: Any, schema: Any, names: Sequence[str], step: int, keep: Any) -> Iterator[dict[str, Any]]:
    """An expression shows its columns only in its text, where a column too many does no harm. Positions need all."""
    tested = [name for name in schema.names if name in str(keep) or "FieldPath" in str(keep)]
    if isinstance(fragment, ds.ParquetFileFragment):
        fragment = fragment.subset(keep, schema)
    for columns in _file_columns(fragment, schema, list(dict.fromkeys([*tested, *names])), step):
        typed = {name: columns[name].cast(widened(schema.field(name).type)) for name in tested or names[:1]}
        chosen = ds.dataset(pa.table(typed)).to_table(columns={"keep": keep}, use_threads=False)[0].combine_chunks()
        yield {name: columns[name].filter(chosen) for name in names}


def dataset_columns(dataset: Any, names: Sequence[str], step: int) -> Iterator[tuple[dict[str, Any], str]]:
    """The named columns, at most `step` rows at a time, with a name for where they come from."""
    keep = dataset._scan_options.get("filter")  # PyArrow has no public way to the filter, or to the files behind one.
    owner = "file" if keep is None else "the rows taken from file"
    if type(getattr(dataset, "format", None)) not in _READERS:
        scanner = dataset.scanner(columns=list(names), batch_size=step, batch_readahead=1, fragment_readahead=1)
        for batch, fragment in scanner.scan_batches():
            where = f"{owner} {fragment.path!r}" if hasattr(fragment, "path") else "the dataset"
            yield {name: batch[name] for name in names}, where
        return
    read = _file_columns if keep is None else partial(_filtered, keep=keep)
    for fragment in dataset._get_fragments(keep):
        where = f"{owner} {fragment.path!r}"
        try:
            yield from ((columns, where) for columns in read(fragment, dataset.schema, names, step))
        except pa.ArrowInvalid as error:
            raise InputError(f"PyArrow cannot read {where} as the dataset's schema says: {error}") from error
