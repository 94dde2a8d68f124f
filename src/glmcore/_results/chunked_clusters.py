"""A clustered sandwich over chunks. Each cluster's total score adds over them, so memory grows with the clusters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import combinations
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from .._data.piece import Piece
from .._data.reading.chunk import Place, describe, located
from .._data.streaming.rereading import Beside
from .._data.streaming.reservoir import first_rows
from .._design.blocks import Design
from .._design.columns.values import Column, Factor
from .._design.columns.vectors import read_column
from .._inference.blind_spots import blind_probes, may_be_blind, split_information
from .._inference.cluster_shares import pooled_shares, rests_on_few
from .._inference.clusters import Meat, class_cluster_totals, cluster_totals, small_sample_factor
from .._inference.prediction import linear_predictor
from .._inference.row_values import informative_values, live_rows
from .._inference.sandwich import Robust
from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._messages import naming_rows
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Indices
from ..errors import InputError
from .chunked_training import ChunkedTraining
from .cluster_ids import (
    are_plain_text,
    check_count,
    check_id_spelling,
    check_ids,
    describe_clusters,
    read_ways,
)

MOST_ENTRIES = 2**25  # of the totals of one grouping


@dataclass(slots=True, eq=False)
class _Totals:
    """Runs of clusters, each with its keys and its dense and scattered totals. Keys recur until they are merged.

    `labels` has the ids that are text, each with a row that holds it.
    """

    runs: list[tuple[Array, Floats, Any]]
    labels: dict[str, tuple[Sequence[Place], int]] = field(default_factory=dict)

    def check_spelling(self, title: str) -> None:
        """Two spellings of one id may never meet in a chunk."""
        labels = tuple(self.labels)
        with naming_rows(lambda position: describe(*self.labels[labels[position]])):
            check_id_spelling(labels, Factor(np.arange(len(labels)), labels), title)

    def merged(self) -> tuple[Array, Floats, Any]:
        keys, dense, scattered = zip(*self.runs, strict=True)
        distinct, codes = np.unique(np.concatenate(keys), return_inverse=True)
        members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        self.runs = [(distinct, members @ np.vstack(dense), members @ sparse.vstack(scattered, format="csr"))]
        if self.runs[0][1].size + self.runs[0][2].nnz > MOST_ENTRIES:
            raise InputError(
                f"There are over {len(distinct):,} clusters, or combinations of them, and their totals pass the limit "
                f"of {MOST_ENTRIES:,} numbers for data that are read in pieces. Use larger clusters, or fewer ways."
            )
        return self.runs[0]


def _absorb(first: list[_Totals], second: list[_Totals]) -> list[_Totals]:
    for total, part in zip(first, second, strict=True):
        total.runs += part.runs
        total.labels |= part.labels
        if total.runs and sum(len(run[0]) for run in total.runs) > 2 * len(total.runs[0][0]):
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
        labels, codes = ids.levels, ids.codes[live]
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


def _groupings(count: int) -> list[tuple[int, ...]]:
    return [chosen for size in range(count) for chosen in combinations(range(count), size + 1)]


def _class_totals(estimate: Estimate, piece: Piece, logits: Floats, codes: Indices) -> tuple[Floats, Any]:
    totals = class_cluster_totals(estimate, piece, logits, codes)
    return totals, sparse.csr_array((len(totals), 0))


def _chunk_totals(estimate: Estimate, titles: Sequence[str], chunk: Beside) -> list[_Totals]:
    rows, groupings = chunk.rows, _groupings(len(titles))
    piece, weights = Piece(rows, estimate.basis, 1), rows.total_weights()
    if not len(live := np.flatnonzero(weights > 0)):
        return [_Totals([]) for _ in groupings]
    ways = [_ids(chunk, title, live) for title in titles]
    keys = [_keys(ids, live) for ids in ways]
    eta = linear_predictor(estimate, piece)[0]
    if estimate.family.response == "multinomial":
        totals_of = partial(_class_totals, estimate, piece, eta)
    else:
        scores = informative_values(estimate, piece, kernel.ROW_SCORE, eta, weights)
        totals_of = partial(cluster_totals, rows.design, estimate.basis, live, scores[live])
    numbered = (np.unique(_mixed([keys[way] for way in chosen]), return_inverse=True) for chosen in groupings)
    totals = [_Totals([(distinct, *totals_of(codes))]) for distinct, codes in numbered]
    for total, ids in zip(totals, ways, strict=False):  # The single ways come first.
        if are_plain_text(ids):
            total.labels = {label: (chunk.places, row) for label, row in first_rows(ids, live).items()}
    return totals


def _numbered(titles: Sequence[str], clusters: Sequence[Array], chunk: Beside) -> Iterator[tuple[Indices, int]]:
    """Each way's codes for the live rows, and its number of clusters. `clusters` has each way's keys in order."""
    live = live_rows(chunk.rows)
    for title, keys in zip(titles, clusters, strict=True):
        codes = keys.searchsorted(_keys(_ids(chunk, title, live), live).view(np.uint64)) if len(live) else live
        yield codes, len(keys)


def _chunk_shares(estimate: Estimate, titles: Sequence[str], clusters: Sequence[Array], chunk: Beside) -> Floats:
    piece = Piece(chunk.rows, estimate.basis, 1)
    return np.array([pooled_shares(estimate, piece, *way) for way in _numbered(titles, clusters, chunk)])


def _chunk_information(estimate: Estimate, titles: Sequence[str], clusters: Sequence[Array], chunk: Beside) -> Floats:
    piece = Piece(chunk.rows, estimate.basis, 1)
    eta = linear_predictor(estimate, piece)[0]
    return np.array([split_information(estimate, piece, eta, *way) for way in _numbered(titles, clusters, chunk)])


def _meat(estimate: Estimate, design: Design, terms: Sequence[tuple[float, Floats, Any]]) -> Symmetric:
    if estimate.family.response == "multinomial":
        return estimate.inverse.stored(np.sum([scale * (totals.T @ totals) for scale, totals, _ in terms], axis=0))
    meat = Meat(estimate, design)
    for term in terms:
        meat.add_totals(*term)
    return meat.result()


def clustered_sandwich(training: ChunkedTraining, cluster: Any, kind: str) -> Robust:
    """As `clustered_meat` gives in memory, in one pass. The shares take another, as do blind spots."""
    estimate = training.estimate
    ways = read_ways(cluster, training.unchecked.n)
    titles = [title for _, title in ways]
    parts = training.beside({title: way for way, title in ways})
    totals = parts.map(partial(_chunk_totals, estimate, titles)).fold(_absorb)
    counts, terms = [], []
    for chosen, total in zip(_groupings(len(ways)), totals, strict=True):
        total.check_spelling(titles[chosen[0]])
        keys, dense, scattered = total.merged()
        check_count(titles[chosen[0]], count := len(keys))
        scale = (-1) ** (len(chosen) + 1) * small_sample_factor(estimate, kind) * count / (count - 1)
        counts.append(count)
        terms.append((scale, dense, scattered))
    label = f"{kind.upper()}, {describe_clusters(ways, counts[: len(ways)])}"
    meat = _meat(estimate, training.prepared.rows.design, terms)
    robust = Robust(label, estimate.inverse, meat, len(ways) > 1, min(counts))
    clusters = [total.runs[0][0] for total in totals[: len(ways)]]
    shares = parts.map(partial(_chunk_shares, estimate, titles, clusters)).fold(add)
    robust.on_few_clusters = np.any(list(map(rests_on_few, shares, counts)), axis=0)
    if may_be_blind(estimate, meat, len(ways)):
        sums = parts.map(partial(_chunk_information, estimate, titles, clusters)).fold(add)
        robust.probes = blind_probes(estimate, training.unchecked.sample(estimate.basis), sums)
    return robust
