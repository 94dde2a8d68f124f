"""The clusters of rows that come in chunks. One pass counts the rows of each, under a key that all chunks share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np

from ..._design.columns.values import Column, Factor
from ..._design.columns.vectors import read_column
from ..._messages import naming_rows
from ..._types import Array, Indices
from ...errors import InputError
from ..basis import Basis
from ..chunks import Parts
from ..cluster_ids import Clusters, Membership, are_plain_text, check_count, check_id_spelling, check_ids, groupings
from ..piece import Piece
from ..reading.chunk import Place, describe, located
from .rereading import Beside
from .reservoir import first_rows

T = TypeVar("T")
MOST_CLUSTERS = 2**25  # of one grouping. Their keys travel to every chunk.


@dataclass(slots=True, eq=False)
class _Census:
    """Runs of keys, each with its count of rows. Keys recur until they are merged.

    `labels` has the ids that are text, each with a row that holds it.
    """

    runs: list[tuple[Array, Indices]]
    labels: dict[str, tuple[Sequence[Place], int]] = field(default_factory=dict)

    def check_spelling(self, title: str) -> None:
        """Two spellings of one id may never meet in a chunk."""
        labels = tuple(self.labels)
        with naming_rows(lambda position: describe(*self.labels[labels[position]])):
            check_id_spelling(labels, Factor(np.arange(len(labels)), labels), title)

    def merged(self) -> tuple[Array, Indices]:
        keys, sizes = map(np.concatenate, zip(*self.runs, strict=True))
        distinct, codes = np.unique(keys, return_inverse=True)
        if len(distinct) > MOST_CLUSTERS:
            raise InputError(
                f"There are over {MOST_CLUSTERS:,} clusters, or combinations of them, which is the limit for data that "
                "are read in pieces. Use larger clusters, or fewer ways."
            )
        self.runs = [(distinct, np.bincount(codes, sizes).astype(np.intp))]
        return self.runs[0]


def _absorb(first: list[_Census], second: list[_Census]) -> list[_Census]:
    """Runs are merged once they have doubled, so that each key is sorted a few times in all."""
    for total, part in zip(first, second, strict=True):
        total.runs += part.runs
        total.labels |= part.labels
        if sum(len(keys) for keys, _ in total.runs) > 2 * len(total.runs[0][0]):
            total.merged()
    return first


def _key(label: Any) -> int:
    if not isinstance(label, str) and label == int(label) and abs(label) < 2**63:
        return int(label)
    return int.from_bytes(blake2b(repr(label).encode(), digest_size=8).digest(), signed=True)


def _ids(chunk: Beside, title: str, live: Indices) -> Column:
    with located(chunk.places):
        ids = read_column(chunk.columns[title], title, as_labels=True)
        check_ids(ids, title, chunk.n, live)
    return ids


def _keys(ids: Column, live: Indices) -> Array:
    """64 bits for each id, the same in every chunk whatever type it has there."""
    if isinstance(ids, Factor):
        labels = ids.levels
        codes = ids.codes[live]
    elif ids.dtype.kind != "f":
        return ids[live].astype(np.int64)
    else:
        distinct, codes = np.unique(ids[live], return_inverse=True)
        labels = tuple(distinct.tolist())
    return np.array([_key(label) for label in labels], np.int64)[codes]


def _mixed(keys: Sequence[Array]) -> Array:
    """One key for each combination. Two share it with a chance of 2^-64."""
    total = keys[0].view(np.uint64)
    for other in keys[1:]:
        for _ in range(2):
            total = (total ^ (total >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        total += other.view(np.uint64)
    return total


def _grouped_keys(ways: Sequence[Column], live: Indices) -> Iterator[Array]:
    """Each live row's key under each grouping."""
    keys = [_keys(ids, live) for ids in ways]
    return (_mixed([keys[way] for way in chosen]) for chosen in groupings(len(ways)))


def _read_ways(titles: Sequence[str], chunk: Beside) -> tuple[list[Column], Indices]:
    """The ids of each way, and the live rows. A chunk with none may hold anything."""
    live = np.flatnonzero(chunk.rows.total_weights() > 0)
    return [_ids(chunk, title, live) if len(live) else live for title in titles], live


def _take_census(titles: Sequence[str], chunk: Beside) -> list[_Census]:
    ways, live = _read_ways(titles, chunk)
    found = [_Census([np.unique(keys, return_counts=True)]) for keys in _grouped_keys(ways, live)]
    for census, ids in zip(found, ways, strict=False):  # The single ways come first.
        if are_plain_text(ids):
            census.labels = {label: (chunk.places, row) for label, row in first_rows(ids, live).items()}
    return found


def _with_members(
    task: Callable[[Piece, list[Membership]], T],
    basis: Basis,
    titles: Sequence[str],
    known: Sequence[tuple[Array, Indices]],
    chunk: Beside,
) -> T:
    memberships = []
    for keys, (all_keys, all_sizes) in zip(_grouped_keys(*_read_ways(titles, chunk)), known, strict=True):
        present, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        numbers = all_keys.searchsorted(present)
        memberships.append(Membership(codes, numbers, sizes == all_sizes[numbers]))
    return task(Piece(chunk.rows, basis, 1), memberships)


class ClustersInChunks(Clusters):
    def __init__(self, parts: Parts[Beside], titles: Sequence[str]) -> None:
        self.parts = parts
        self.titles = titles
        found = parts.map(partial(_take_census, titles)).fold(_absorb)
        self.known = [census.merged() for census in found]
        self.counts = [len(keys) for keys, _ in self.known]
        for title, census, count in zip(titles, found, self.counts, strict=False):
            census.check_spelling(title)
            check_count(title, count)

    def reduce(self, basis: Basis, task: Callable[[Piece, list[Membership]], T], combine: Callable[[T, T], T]) -> T:
        return self.parts.map(partial(_with_members, task, basis, self.titles, self.known)).fold(combine)
