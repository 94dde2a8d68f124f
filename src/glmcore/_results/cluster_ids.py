"""The `cluster` argument of `Fit.robust`."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any, TypeGuard

import numpy as np

from .._design.columns.from_dask import is_dask
from .._design.columns.from_libraries import open_frame
from .._design.columns.text_checks import check_spelling
from .._design.columns.values import Column, Factor, as_factor, missing_rows, take
from .._design.columns.vectors import check_length, read_column
from .._design.schema import Prepared
from .._inference.clusters import renumbered
from .._inference.row_values import live_rows
from .._messages import at_row, check_indexes
from .._types import Indices
from ..errors import InputError
from .training_table import training_table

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
    if is_dask(cluster) and hasattr(type(cluster), "iloc") and cluster.ndim == 2:
        return [cluster[key] for key in cluster.columns]
    if isinstance(cluster, str) or is_dask(cluster) or (frame := open_frame(cluster, "cluster")) is None:
        return [cluster]
    return [frame.native[key] for key in frame.keys.values()]


def _read(way: Any, title: str, prepared: Prepared) -> Column:
    if isinstance(way, str):
        return training_table(prepared, title).read(way, as_labels=True)
    return read_column(way, title, as_labels=True)


def read_ways(cluster: Any, n: int) -> list[tuple[Any, str]]:
    """Each way of clustering, with its title for messages."""
    if not 0 < len(ways := _ways(cluster, n)) <= MOST_WAYS:
        raise InputError(f"cluster gives {len(ways)} ways of clustering. Give 1 to {MOST_WAYS}, each with an id a row.")
    unnamed = "cluster" if len(ways) == 1 else "cluster[{}]"
    return [(way, f"cluster {way!r}" if isinstance(way, str) else unnamed.format(i)) for i, way in enumerate(ways)]


def check_ids(ids: Column, title: str, n: int, live: Indices) -> None:
    if not isinstance(ids, Factor) and ids.ndim != 1:
        raise InputError(f"{title} has shape {ids.shape}. Give a column name, or an id for each of {n:,} rows.")
    check_length(ids, title, n)
    if (gaps := missing_rows(ids)) is not None and gaps[live].any():
        row = int(live[gaps[live].argmax()])
        raise InputError(f"{title} is missing {at_row(row)}. Give that row an id, or fit without it.")


def are_plain_text(ids: Column) -> TypeGuard[Factor]:
    """Whether the ids are plain text. As with a factor, those typed as categorical are taken as they are."""
    return isinstance(ids, Factor) and not ids.declared and any(isinstance(label, str) for label in ids.levels[:1])


def check_id_spelling(labels: Sequence[str], ids: Factor, title: str) -> None:
    """A mark for a missing id would make one large cluster, and a stray spelling would split one."""
    check_spelling(labels, ids, title, "To use the column just as it is, type it as categorical.")


def check_count(title: str, count: int) -> None:
    if count == 1:
        raise InputError(f"{title} has the same id in every row. There must be two or more.")


def describe_clusters(ways: Sequence[tuple[Any, str]], counts: Sequence[int]) -> str:
    names = [f" of {way}" if isinstance(way, str) else "" for way, _ in ways]
    return " and ".join(f"{count:,} clusters{name}" for name, count in zip(names, counts, strict=True))


def read_ids(way: Any, title: str, prepared: Prepared, live: Indices) -> Indices:
    """A column name or an id for each row, as numbers from 0 for the `live` rows."""
    check_ids(ids := _read(way, title, prepared), title, prepared.rows.design.n, live)
    if are_plain_text(ids):
        check_id_spelling(take(ids, live).used_levels(None), ids, title)
    numbers = ids.codes[live] if isinstance(ids, Factor) else ids[live]
    are_codes = numbers.dtype.kind == "i" and numbers.min() >= 0
    codes = renumbered((numbers if are_codes else as_factor(numbers).codes).astype(np.intp, copy=False))
    check_count(title, codes.max() + 1)
    return codes


def read_clusters(cluster: Any, prepared: Prepared) -> tuple[list[Indices], str]:
    """For each way, the clusters of the rows of positive weight, numbered from 0; and a description."""
    ways, live = read_ways(cluster, prepared.rows.design.n), live_rows(prepared.rows)
    check_indexes({title: way for way, title in ways}, prepared.index)
    numbered = [read_ids(way, title, prepared, live) for way, title in ways]
    return numbered, describe_clusters(ways, [codes.max() + 1 for codes in numbered])
