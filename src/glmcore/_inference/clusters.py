"""The meat of a clustered sandwich: the sum of t t' over each cluster's total score t."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from .._data.basis import Basis
from .._data.piece import Piece
from .._design.blocks import Design, RowIndex
from .._host.threads import serial_blas
from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._optimise.estimate import Estimate
from .._types import Floats, Indices, Mask
from .classes import class_scores
from .prediction import class_log_probabilities
from .row_values import informative_values, live_rows

BATCH_ENTRIES = 1 << 20  # of dense totals held at once
CHUNK_ENTRIES = 1 << 16  # of the rows that are written out to make them


@dataclass(slots=True, eq=False)
class ClusteredMeat(Symmetric):
    """Clusters that span levels of the eliminated factor fill its block off the diagonal, as T' diag(scales) T does."""

    totals: Any  # T, sparse: those clusters by the tail's columns
    scales: Floats

    def _own_diagonal(self, tail: Indices) -> Floats:
        return np.asarray(self.diagonal()[tail] - self.scales @ self.totals.power(2))

    def _tail_block(self, tail: Indices, head: Indices) -> Floats:
        return self._tail_times(np.eye(len(tail)), tail, head)

    def _tail_times(self, vectors: Floats, tail: Indices, head: Indices) -> Floats:
        flat = vectors.reshape(-1, len(tail))
        product, step = flat * self._own_diagonal(tail), max(BATCH_ENTRIES // max(len(self.scales), 1), 1)
        for first in range(0, len(flat), step):
            product[first : first + step] += (flat[first : first + step] @ self.totals.T * self.scales) @ self.totals
        return product.reshape(vectors.shape)


def renumbered(codes: Indices) -> Indices:
    """Codes from 0 with none unused."""
    if codes.max() >= 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    is_used = np.bincount(codes) > 0
    return codes if is_used.all() else (is_used.cumsum() - 1)[codes]


def groupings(ways: Sequence[Indices]) -> Iterator[tuple[float, Indices]]:
    """The clusters of each subset of the ways, numbered from 0, and the multiplier of their meat.

    Ways combine by inclusion and exclusion (Cameron, Gelbach and Miller, 2011), each term times G / (G - 1).
    """
    for codes, *others in (chosen for size in range(len(ways)) for chosen in combinations(ways, size + 1)):
        for other in others:
            codes = renumbered(codes * (other.max() + 1) + other)
        yield (-1) ** len(others) * (1 + 1 / int(codes.max())), codes


def small_sample_factor(estimate: Estimate, kind: str) -> float:
    """HC1's, for a clustered meat."""
    return (estimate.nobs * estimate.basis.predictors - 1) / estimate.df_resid if kind == "hc1" else 1.0


def _dense_columns(design: Design) -> Mask:
    widths = [int(design.intercept), *(block.width for block in design.blocks)]
    return np.repeat([True, *(block.is_dense for block in design.blocks)], widths)


def _members(scores: Floats, codes: Indices, count: int) -> Any:
    """The sparse matrix that adds up score * row for each code."""
    return sparse.csc_array((scores, codes, np.arange(len(codes) + 1)), shape=(count, len(codes)))


def _dense_totals(design: Design, basis: Basis, rows: Indices, scores: Floats, codes: Indices) -> Floats:
    assert basis.centre is not None
    dense = replace(design, blocks=tuple(block for block in design.blocks if block.is_dense))
    centre, count = basis.centre[_dense_columns(design)], int(codes.max()) + 1
    totals, step = np.zeros((count, dense.width)), max(CHUNK_ENTRIES // (dense.width + 1), count)
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        matrix = dense.take(rows[part]).matrix()
        matrix -= centre
        totals += _members(scores[part], codes[part], count) @ matrix
    return totals


def _scattered_totals(design: Design, rows: Indices, scores: Floats, codes: Indices) -> Any:
    scattered, count = design.select(np.flatnonzero(~_dense_columns(design))), int(codes.max()) + 1
    if not scattered.width:
        return sparse.csr_array((count, 0))
    return sparse.csr_array(_members(scores, codes, count).tocsr() @ sparse.csr_array(scattered.take(rows).matrix()))


def cluster_totals(design: Design, basis: Basis, rows: Indices, scores: Floats, codes: Indices) -> tuple[Floats, Any]:
    """For each code, the sum of score * x over these rows: in the centred dense columns, and in the others as CSR."""
    return _dense_totals(design, basis, rows, scores, codes), _scattered_totals(design, rows, scores, codes)


def _in_batches(codes: Indices, size: int) -> Iterator[tuple[RowIndex, Indices]]:
    """The positions that belong to each run of `size` clusters, with their codes counted from its first."""
    if codes.max() < size:
        yield slice(None), codes
        return
    batch = codes // size
    for number, members in enumerate(np.split(batch.argsort(kind="stable"), np.bincount(batch).cumsum()[:-1])):
        yield members, codes[members] - number * size


class Meat:
    """Adds up scale * t t' in working columns."""

    def __init__(self, estimate: Estimate, design: Design) -> None:
        self.basis, self.layout, self.design = estimate.basis, estimate.inverse, design
        is_dense = _dense_columns(design)
        self.read, self.coded = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
        self.matrix = self.layout.like(np.zeros_like(self.layout.values))
        self.spanning: list[Any] = []  # the totals of clusters that span levels of the eliminated factor
        self.scales: list[Floats] = []

    def _working(self, dense: Floats, scattered: Any) -> tuple[Floats, Indices, Any, Indices]:
        """The two parts with derived columns in place, each with its columns in the design."""
        derived, mix = self.basis.derived, self.basis.combinations
        if derived is None or mix is None:
            return dense, self.read, scattered, self.coded
        made = dense @ mix[:, self.read].T + scattered @ mix[:, self.coded].T
        read, coded = ~np.isin(self.read, derived), ~np.isin(self.coded, derived)
        return (
            np.hstack([dense[:, read], made]),
            np.r_[self.read[read], derived],
            scattered[:, coded],
            self.coded[coded],
        )

    def _add_block(self, rows: Indices, columns: Indices, block: Floats) -> None:
        self.matrix.rows[self.layout.slots[rows, None], self.layout.slots[columns]] += block

    def add_totals(self, scale: float, dense: Floats, scattered: Any) -> None:
        """Of whole clusters, as `cluster_totals` gives them."""
        layout = self.layout
        with serial_blas:  # so that the bits do not depend on the threads
            dense, read, scattered, coded = self._working(dense, scattered)
            self._add_block(read, read, scale * (dense.T @ dense))
        if not len(coded):
            return
        in_tail = layout.in_tail[coded]
        head, tail = scattered[:, ~in_tail], scattered[:, in_tail]
        self._add_block(coded, read, scale * (scattered.T @ dense))
        self._add_block(coded, coded[~in_tail], scale * (scattered.T @ head).toarray())
        self.matrix.values[layout.diagonal_at(coded[in_tail])] += scale * tail.power(2).sum(axis=0)
        if (spans := np.diff(tail.indptr) > 1).any():
            self.spanning.append(tail[spans])
            self.scales.append(np.full(spans.sum(), scale))

    def add(self, scale: float, rows: Indices, scores: Floats, codes: Indices) -> None:
        for members, own in _in_batches(codes, BATCH_ENTRIES // (len(self.read) + 1) + 1):
            batch = rows[members], scores[members], own
            dense = _dense_totals(self.design, self.basis, *batch)
            self.add_totals(scale, dense, _scattered_totals(self.design, *batch) if len(self.coded) else dense[:, :0])

    def result(self) -> Symmetric:
        if not self.spanning:
            return self.matrix
        matrix, totals = self.matrix, sparse.vstack(self.spanning, format="csr")
        return ClusteredMeat(matrix.values, matrix.size, matrix.head, matrix.slots, totals, np.concatenate(self.scales))


def clustered_meat(estimate: Estimate, piece: Piece, eta: Floats, ways: Sequence[Indices], kind: str) -> Symmetric:
    """As R's sandwich::vcovCL. Each of `ways` numbers the clusters of the rows of positive weight, with none unused."""
    weights = piece.rows.total_weights()
    live, meat = np.flatnonzero(weights > 0), Meat(estimate, piece.rows.design)
    scores = informative_values(estimate, piece, kernel.ROW_SCORE, eta, weights)[live]
    alone = np.zeros(len(eta))  # a cluster of one row needs no total, and the kernel adds those
    for scale, codes in groupings(ways):
        scale, sizes = scale * small_sample_factor(estimate, kind), np.bincount(codes)
        if sizes.min() > 1:
            meat.add(scale, live, scores, codes)
            continue
        shared = sizes[codes] > 1
        alone[live[~shared]] += scale * scores[~shared] ** 2
        if shared.any():
            meat.add(scale, live[shared], scores[shared], renumbered(codes[shared]))
    if alone.any():
        meat.matrix.values += piece.matrix_of(piece.products(v=alone)).values
    return meat.result()


def _class_totals(estimate: Estimate, design: Design, rows: Indices, scores: Floats, codes: Indices) -> Floats:
    """`cluster_totals` for a row of `scores` a class, written out in the working coefficients."""
    totals, is_dense = np.empty((codes.max() + 1, len(scores), design.width)), _dense_columns(design)
    for k, own in enumerate(scores):
        dense, scattered = cluster_totals(design, estimate.basis, rows, own[rows], codes)
        totals[:, k, is_dense], totals[:, k, ~is_dense] = dense, scattered.toarray()
    return replace(estimate.basis, centre=None).row_from_caller(totals.reshape(len(totals), -1))


def class_cluster_totals(estimate: Estimate, piece: Piece, logits: Floats, codes: Indices) -> Floats:
    """The total multinomial score of each code. The codes number the live rows."""
    scores = class_scores(piece, class_log_probabilities(estimate, piece, logits), piece.rows.total_weights())
    return _class_totals(estimate, piece.rows.design, live_rows(piece.rows), scores, codes)


def clustered_class_meat(
    estimate: Estimate, piece: Piece, logits: Floats, ways: Sequence[Indices], kind: str
) -> Symmetric:
    """`clustered_meat` for a multinomial response."""
    scores = class_scores(piece, class_log_probabilities(estimate, piece, logits), piece.rows.total_weights())
    live, meat = live_rows(piece.rows), np.zeros((len(estimate.working),) * 2)
    for scale, codes in groupings(ways):
        for members, own in _in_batches(codes, BATCH_ENTRIES // len(meat) + 1):
            totals = _class_totals(estimate, piece.rows.design, live[members], scores, own)
            meat += scale * (totals.T @ totals)
    return estimate.inverse.stored(meat * small_sample_factor(estimate, kind))
