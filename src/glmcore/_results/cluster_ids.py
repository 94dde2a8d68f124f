"""The `cluster` argument of `Fit.robust`."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from .._design.columns.from_libraries import open_frame
from .._design.columns.tables import NamedColumns, open_table
from .._design.columns.values import Column, Factor, as_factor, missing_rows, positions
from .._design.columns.vectors import check_length, read_column
from .._design.schema import Prepared
from .._inference.clusters import renumbered
from .._inference.row_values import live_rows
from .._messages import at_row
from .._reading import is_dask
from .._types import Indices
from ..errors import InputError, RowsUnavailableError

COLUMNS_COMPARED = 3  # with the fit's own, before another is trusted
MOST_WAYS = 4  # k ways cost 2^k - 1 walks


def _ways(cluster: Any, n: int) -> list[Any]:
    """A column name or a vector of ids for each way of clustering."""
    if isinstance(cluster, list | tuple) and cluster:
        are_names = len(cluster) != n and all(isinstance(way, str) for way in cluster)
        has_vector = any(isinstance(w, Sized) and not isinstance(w, str) and len(w) == n for w in cluster[:MOST_WAYS])
        return list(cluster) if (are_names and len(cluster) <= MOST_WAYS + 1) or has_vector else [cluster]
    if isinstance(cluster, np.ndarray):
        return list(cluster.T) if cluster.ndim == 2 else [cluster]
    if isinstance(cluster, dict):
        return list(cluster.values())
    if isinstance(cluster, str) or is_dask(cluster) or (frame := open_frame(cluster, "cluster")) is None:
        return [cluster]
    return [frame.native[key] for key in frame.keys.values()]


def _is_same(now: Column, before: Column) -> bool:
    if not isinstance(before, Factor):
        return not isinstance(now, Factor) and np.array_equal(now, before, equal_nan=True)
    present = slice(None) if before.missing is None else ~before.missing
    return np.array_equal(as_factor(now).recode(positions(before.levels))[present], before.codes[present])


def _check_order(table: NamedColumns, prepared: Prepared) -> None:
    """A frame that was sorted in place has new arrays, so the fit's own are intact and no fingerprint shows it."""
    shared = [(name, column) for name, column in (prepared.inputs or {}).items() if name in table]
    for name, column in sorted(shared, key=lambda pair: isinstance(pair[1], Factor))[:COLUMNS_COMPARED]:
        if table.n != len(column) or not _is_same(table.read(name, isinstance(column, Factor)), column):
            raise RowsUnavailableError(
                f"Column {name!r} has changed since the fit, so the rows may no longer match. Fit again, or give the "
                "cluster ids in the order that the rows had."
            )


def _read(way: Any, title: str, prepared: Prepared) -> Column:
    data = prepared.inputs if prepared.data is None else prepared.data
    table = None if prepared.inputs is None else open_table(data, "data")
    if not isinstance(way, str):
        if table is not None:
            table.check_indexes(table.names, {title: way})
        return read_column(way, title, as_labels=True)
    if table is None:
        raise InputError(
            f"{title} names a column, but the model was fitted to an array. Give the ids, one for each row."
        )
    _check_order(table, prepared)
    return table.read(way, as_labels=True)


def read_ways(cluster: Any, n: int) -> list[tuple[Any, str]]:
    """Each way of clustering, with its title for messages."""
    if not 0 < len(ways := _ways(cluster, n)) <= MOST_WAYS:
        raise InputError(f"cluster gives {len(ways)} ways of clustering. Give 1 to {MOST_WAYS}, each with an id a row.")
    return [(way, f"cluster {way!r}" if isinstance(way, str) else "cluster") for way in ways]


def check_ids(ids: Column, title: str, n: int, live: Indices) -> None:
    if not isinstance(ids, Factor) and ids.ndim != 1:
        raise InputError(f"{title} has shape {ids.shape}. Give a column name, or an id for each of {n:,} rows.")
    check_length(ids, title, n)
    if (gaps := missing_rows(ids)) is not None and gaps[live].any():
        row = int(live[gaps[live].argmax()])
        raise InputError(f"{title} is missing {at_row(row)}. Give that row an id, or fit without it.")


def check_count(title: str, count: int) -> None:
    if count == 1:
        raise InputError(f"{title} has the same id in every row. There must be two or more.")


def describe_clusters(ways: Sequence[tuple[Any, str]], counts: Sequence[int]) -> str:
    names = [f" of {way}" if isinstance(way, str) else "" for way, _ in ways]
    return " and ".join(f"{count:,} clusters{name}" for name, count in zip(names, counts, strict=True))


def read_ids(way: Any, title: str, prepared: Prepared, live: Indices) -> Indices:
    """A column name or an id for each row, as numbers from 0 for the `live` rows."""
    check_ids(ids := _read(way, title, prepared), title, prepared.rows.design.n, live)
    numbers = ids.codes[live] if isinstance(ids, Factor) else ids[live]
    are_codes = numbers.dtype.kind == "i" and numbers.min() >= 0
    codes = renumbered((numbers if are_codes else as_factor(numbers).codes).astype(np.intp, copy=False))
    check_count(title, codes.max() + 1)
    return codes


def read_clusters(cluster: Any, prepared: Prepared) -> tuple[list[Indices], str]:
    """For each way, the clusters of the rows of positive weight, numbered from 0; and a description."""
    ways, live = read_ways(cluster, prepared.rows.design.n), live_rows(prepared.rows)
    numbered = [read_ids(way, title, prepared, live) for way, title in ways]
    return numbered, describe_clusters(ways, [codes.max() + 1 for codes in numbered])
