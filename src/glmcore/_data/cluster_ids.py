"""Which cluster each row belongs to, from the `cluster` argument of `Fit.robust`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from itertools import combinations
from typing import Any, NamedTuple, TypeGuard, TypeVar

import numpy as np

from .._design.columns.from_dask import is_dask
from .._design.columns.from_libraries import open_frame
from .._design.columns.text_checks import check_spelling
from .._design.columns.values import Column, Factor, as_factor, missing_rows, take
from .._design.columns.vectors import check_length, read_column
from .._design.schema import Prepared
from .._messages import at_row, check_indexes
from .._types import Indices, Mask
from ..errors import InputError
from .basis import Basis
from .piece import Piece
from .source import Source
from .training_table import training_table

T = TypeVar("T")
SPARSE_CODES = 4  # times the rows: beyond that, sorting them costs less than counting them
MOST_WAYS = 4  # k ways cost 2^k - 1 passes


def renumbered(codes: Indices) -> Indices:
    """Codes from 0 with none unused."""
    if codes.max() >= SPARSE_CODES * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    is_used = np.bincount(codes) > 0
    return codes if is_used.all() else (is_used.cumsum() - 1)[codes]


def groupings(ways: int) -> list[tuple[int, ...]]:
    """Each subset of the ways of clustering, the single ones first. Rows share its cluster if they share them all."""
    return [chosen for size in range(ways) for chosen in combinations(range(ways), size + 1)]


class Membership(NamedTuple):
    """The clusters of one piece's rows of positive weight, under one grouping."""

    codes: Indices  # of each row, from 0 with none unused
    numbers: Indices  # for each code, its cluster's among those of all pieces
    is_whole: Mask  # and whether all of that cluster's rows are in this piece

    def among(self, is_kept: Mask) -> Membership:
        """That of some of the rows."""
        codes = self.codes[is_kept]
        is_used = np.bincount(codes, minlength=len(self.numbers)) > 0
        return Membership((is_used.cumsum() - 1)[codes], self.numbers[is_used], self.is_whole[is_used])


class Clusters(ABC):
    counts: list[int]  # for each grouping

    @abstractmethod
    def reduce(self, basis: Basis, task: Callable[[Piece, list[Membership]], T], combine: Callable[[T, T], T]) -> T:
        """As `Source.reduce`. The task also gets a piece's membership under each grouping."""


def _is_several(cluster: Sequence[Any], n: int) -> bool:
    """Whether a list holds ways of clustering, and not one id for each row."""
    if all(isinstance(way, str) for way in cluster):
        return n != len(cluster) <= MOST_WAYS + 1
    return any(isinstance(way, Sized) and not isinstance(way, str) and len(way) == n for way in cluster[:MOST_WAYS])


def _ways(cluster: Any, n: int) -> list[Any]:
    """A column name or a vector of ids for each way of clustering."""
    if isinstance(cluster, list | tuple) and cluster:
        return list(cluster) if _is_several(cluster, n) else [cluster]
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


class ClustersInMemory(Clusters):
    def __init__(self, prepared: Prepared, source: Source, ways: Sequence[tuple[Any, str]]) -> None:
        check_indexes({title: way for way, title in ways}, prepared.index)
        live = np.flatnonzero(prepared.rows.total_weights() > 0)
        single = [read_ids(way, title, prepared, live) for way, title in ways]
        self.source = source
        self.counts = []
        self.memberships = []
        for first, *others in groupings(len(ways)):
            codes = single[first]
            for other in others:
                codes = renumbered(codes * self.counts[other] + single[other])
            count = int(codes.max()) + 1
            self.counts.append(count)
            self.memberships.append(Membership(codes, np.arange(count), np.ones(count, bool)))

    def reduce(self, basis: Basis, task: Callable[[Piece, list[Membership]], T], combine: Callable[[T, T], T]) -> T:
        return task(self.source.sample(basis), self.memberships)
