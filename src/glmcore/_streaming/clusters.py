"""A clustered sandwich over chunks. Each cluster's total score adds over them, so memory grows with the clusters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from itertools import combinations
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from .._design.blocks import Design, Rows
from .._design.columns.tables import require_table
from .._design.columns.values import Factor
from .._design.columns.vectors import read_column
from .._inference.blind_spots import blind_probes, may_be_blind, split_information
from .._inference.clusters import Meat, class_cluster_totals, cluster_totals, small_sample_factor
from .._inference.prediction import linear_predictor
from .._inference.row_values import informative_values, live_rows
from .._inference.sandwich import Robust
from .._kernel import kernel
from .._reading import is_dask
from .._reading.chunk import Chunk, located
from .._results.cluster_ids import check_count, check_ids, describe_clusters, read_ways
from .._solver.estimate import Estimate
from .._sources.chunks import Parts
from .._sources.piece import Piece
from .._sources.symmetric import Symmetric
from .._types import Array, Floats, Indices
from ..errors import InputError
from .first_pass import Note
from .training import ChunkedTraining

MOST_ENTRIES = 2**25  # of the totals of one grouping
Given = tuple[Rows, list[Any]]  # with their ids in each way


@dataclass(slots=True, eq=False)
class _Totals:
    """Runs of clusters, each with its keys and its dense and scattered totals. Keys recur until they are merged."""

    runs: list[tuple[Array, Floats, Any]]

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
        if total.runs and sum(len(run[0]) for run in total.runs) > 2 * len(total.runs[0][0]):
            total.merged()
    return first


def _key(label: Any) -> int:
    if not isinstance(label, str) and label == int(label) and abs(label) < 2**63:
        return int(label)
    return int.from_bytes(blake2b(repr(label).encode(), digest_size=8).digest(), signed=True)


def _keys(given: Any, title: str, n: int, live: Indices) -> Array:
    """64 bits for each id, the same in every chunk whatever type it has there."""
    check_ids(ids := read_column(given, title, as_labels=True), title, n, live)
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


def _chunk_totals(estimate: Estimate, titles: Sequence[str], note: Note, given: Given) -> list[_Totals]:
    rows, groupings = given[0], _groupings(len(titles))
    piece, weights = Piece(rows, estimate.basis, 1), rows.total_weights()
    if not len(live := np.flatnonzero(weights > 0)):
        return [_Totals([]) for _ in groupings]
    with located(note.places):
        keys = [_keys(ids, title, note.n, live) for ids, title in zip(given[1], titles, strict=True)]
    eta = linear_predictor(estimate, piece)[0]
    if estimate.family.response == "multinomial":
        totals_of = partial(_class_totals, estimate, piece, eta)
    else:
        scores = informative_values(estimate, piece, kernel.ROW_SCORE, eta, weights)
        totals_of = partial(cluster_totals, rows.design, estimate.basis, live, scores[live])
    numbered = (np.unique(_mixed([keys[way] for way in chosen]), return_inverse=True) for chosen in groupings)
    return [_Totals([(distinct, *totals_of(codes))]) for distinct, codes in numbered]


def _chunk_information(estimate: Estimate, clusters: Sequence[Array], note: Note, given: Given) -> Floats:
    """Each way's `split_information`. `clusters` has each way's keys in order, and the ids have been checked."""
    piece, live = Piece(given[0], estimate.basis, 1), live_rows(given[0])
    eta = linear_predictor(estimate, piece)[0]
    sums = []
    for ids, keys in zip(given[1], clusters, strict=True):
        codes = keys.searchsorted(_keys(ids, "cluster", note.n, live).view(np.uint64)) if len(live) else live
        sums.append(split_information(estimate, piece, eta, codes, len(keys)))
    return np.array(sums)


def _alone(rows: Rows) -> Given:
    return rows, []


def _with_ids(ids: Any, given: Given) -> Given:
    return given[0], [*given[1], ids]


def _with_read_ids(way: str | None, both: tuple[Given, Chunk]) -> Given:
    table, *vector = both[1].arguments.values()
    with located([both[1].place]):
        return _with_ids(vector[0] if way is None else require_table(table, "data").read(way, True), both[0])


def _attach(training: ChunkedTraining, parts: Parts[Given], way: Any) -> Parts[Given]:
    inputs = training.inputs
    if not isinstance(way, str) and not (is_dask(way) and inputs is not None and is_dask(inputs.data)):
        return parts.paired(_with_ids, training.cut("cluster", np.asarray(way) if is_dask(way) else way))
    if inputs is None or (isinstance(way, str) and inputs.names() is None):
        raise InputError(f"cluster {way!r} names a column, but there is no table to read it from. Give the ids.")
    names, name = inputs.names(), way if isinstance(way, str) else None
    if name is not None:
        inputs.require([name])
    own = replace(inputs, arguments={inputs.lead: inputs.data} | ({"cluster": way} if name is None else {}))
    return parts.zipped(own.chunks(names and [name or names[0]])).map(partial(_with_read_ids, name))


def _meat(estimate: Estimate, design: Design, terms: Sequence[tuple[float, Floats, Any]]) -> Symmetric:
    if estimate.family.response == "multinomial":
        return estimate.inverse.stored(np.sum([scale * (totals.T @ totals) for scale, totals, _ in terms], axis=0))
    meat = Meat(estimate, design)
    for term in terms:
        meat.add_totals(*term)
    return meat.result()


def clustered_sandwich(training: ChunkedTraining, cluster: Any, kind: str) -> Robust:
    """As `clustered_meat` gives in memory, in one pass. It takes another to look for blind spots."""
    estimate, parts, ways = training.estimate, training.parts.map(_alone), read_ways(cluster, training.unchecked.n)
    for way, _ in ways:
        parts = _attach(training, parts, way)
    titles = [title for _, title in ways]
    totals = parts.paired(partial(_chunk_totals, estimate, titles), training.notes).fold(_absorb)
    counts, terms = [], []
    for chosen, total in zip(_groupings(len(ways)), totals, strict=True):
        keys, dense, scattered = total.merged()
        check_count(titles[chosen[0]], count := len(keys))
        scale = (-1) ** (len(chosen) + 1) * small_sample_factor(estimate, kind) * count / (count - 1)
        counts.append(count)
        terms.append((scale, dense, scattered))
    label = f"{kind.upper()}, {describe_clusters(ways, counts[: len(ways)])}"
    meat = _meat(estimate, training.prepared.rows.design, terms)
    robust = Robust(label, estimate.inverse, meat, len(ways) > 1, min(counts))
    if may_be_blind(estimate, meat, len(ways)):
        clusters = [total.runs[0][0] for total in totals[: len(ways)]]
        sums = parts.paired(partial(_chunk_information, estimate, clusters), training.notes).fold(add)
        robust.probes = blind_probes(estimate, training.unchecked.sample(estimate.basis), sums)
    return robust
