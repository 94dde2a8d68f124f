"""The chunks of a memory map, a Polars lazy frame, a PyArrow dataset or the caller's own function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

from ..._design.columns.values import Factor
from ..._design.columns.vectors import check_length, read_column
from ..._design.per_row import PER_ROW
from ..._messages import listed
from ...errors import InputError
from .chunk import Chunk, Place, has_rows, rows_of

ARGUMENTS = ("X", "y", *PER_ROW)
Tables = Iterator[tuple[Any, int, Place]]  # each with its number of rows
# Rows in a chunk, by the most columns that it may have. More rows hide the cost of a chunk, and take more memory.
# There are few sizes, since fits can be compared only if they are cut alike.
_CHUNK_ROWS = {32: 2**17, 512: 2**14, inf: 2**11}


def chunk_rows(width: int) -> int:
    return next(rows for widest, rows in _CHUNK_ROWS.items() if width <= widest)


def array_tables(array: Any, names: object) -> Tables:
    step = chunk_rows(array[:1].size)
    for start in range(0, len(array), step):
        part = array[start : start + step]
        yield part, len(part), Place("X", start)


def polars_tables(frame: Any, names: Sequence[str]) -> Tables:
    import polars as pl

    schema = frame.collect_schema()
    first = 0
    text = [name for name in names if schema[name] == pl.String]
    # The query turns text into codes several times faster than can be done afterwards.
    query = frame.select(pl.selectors.by_name(names)).cast(dict.fromkeys(text, pl.Categorical))
    for table in query.collect_batches(chunk_size=chunk_rows(len(schema))):
        columns = {name: _as_text(table[name]) if name in text else table[name] for name in names}
        yield columns, len(table), Place("the lazy frame", first)
        first += len(table)


def _as_text(coded: Any) -> Factor:
    """Text that we, and not the caller, asked to have as codes."""
    factor = read_column(coded, "text")
    assert isinstance(factor, Factor)
    return replace(factor, declared=False)


def arrow_tables(dataset: Any, names: Sequence[str]) -> Tables:
    from ..._design.columns.from_arrow import as_written, is_text
    from .datasets import dataset_columns

    def restored(values: Any, field: Any) -> Any:
        if is_text(field.type) and not is_text(values.type):
            return _as_text(values)
        return as_written(values, field, schema)

    schema = dataset.schema
    place = Place("")
    for columns, where in dataset_columns(dataset, names, chunk_rows(len(schema))):
        place = place if where == place.name else Place(where)
        n = len(columns[names[0]])
        yield {name: restored(values, schema.field(name)) for name, values in columns.items()}, n, place
        place = Place(where, place.first + n)


def with_arguments(tables: Tables, lead: str, others: Mapping[str, Any], blank: Any) -> Iterator[Chunk]:
    """The tables as the argument `lead`, beside their rows of the other arguments, which are in memory.

    If there are no rows, `blank` is the one table.
    """
    vectors = {name: values for name, values in others.items() if has_rows(values)}
    start = 0
    for table, n, place in tables:
        own = {name: rows_of(values, start, start + n) for name, values in vectors.items()}
        start += n
        if n and all(len(values) == n for values in own.values()):
            yield Chunk({**others, **own, lead: table}, place)
    for name, values in vectors.items():
        check_length(values, name, start)
    if not start:
        yield Chunk({**others, lead: blank}, Place(lead))


def callers_chunks(chunks: Callable[[], Iterable[Any]]) -> Iterator[Chunk]:
    items = chunks()
    if not isinstance(items, Iterable):
        raise InputError(f"chunks() must return an iterator of (X, y) or of dicts, not a {type(items).__name__}.")
    for position, item in enumerate(items):
        is_pair = isinstance(item, tuple | list) and len(item) == 2
        arguments = {"X": item[0], "y": item[1]} if is_pair else item
        if not isinstance(arguments, Mapping) or not {"X", "y"} <= arguments.keys() <= set(ARGUMENTS):
            found = f"has the keys {listed(item)}" if isinstance(item, Mapping) else f"is a {type(item).__name__}"
            raise InputError(
                f"Each chunk must be a pair (X, y), or a dict with 'X', 'y' and any of {listed(ARGUMENTS[2:])}, "
                f"but chunk {position} {found}."
            )
        yield Chunk(arguments, Place(f"chunk {position}"))
