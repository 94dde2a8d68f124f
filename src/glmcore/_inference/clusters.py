"""The meat of a clustered sandwich: the sum of t t' over each cluster's total score t."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data.basis import Basis
from .._data.cluster_ids import Membership, renumbered
from .._data.piece import Piece
from .._design.blocks import Design, RowIndex
from .._host.threads import serial_blas
from .._likelihoods import likelihood_of
from .._linalg.blocks import blockwise
from .._linalg.symmetric import Symmetric
from .._optimise.estimate import Estimate
from .._types import Floats, Indices, Mask
from ..errors import InputError
from .sandwich import squared_scores

BATCH_ENTRIES = 1 << 20  # of dense totals held at once
CHUNK_ENTRIES = 1 << 16  # of the rows that are written out to make them
MOST_ENTRIES = 1 << 25  # of the totals of one grouping's clusters that have rows in several pieces


def _by_predictor(tail: Any, band: int) -> list[Any]:
    levels = tail.shape[1] // band
    return [tail[:, k * levels : (k + 1) * levels] for k in range(band)] if band > 1 else [tail]


def _level_blocks(tail: Any, scales: Floats, band: int) -> Floats:
    """Each level's block of T' diag(scales) T."""
    parts = _by_predictor(tail, band)
    return np.array([[scales @ first.multiply(second) for second in parts] for first in parts])


@dataclass(slots=True, eq=False)
class ClusteredMeat(Symmetric):
    """Clusters that span levels of the eliminated factor couple those levels, as T' diag(scales) T does."""

    totals: Any  # T, sparse: those clusters by the tail's coefficients
    scales: Floats

    def _tail_times(self, vectors: Floats) -> Floats:
        flat = vectors.reshape(-1, self.totals.shape[1])
        product = blockwise(self.level_blocks() - _level_blocks(self.totals, self.scales, self.band), flat)
        step = max(BATCH_ENTRIES // max(len(self.scales), 1), 1)
        for first in range(0, len(flat), step):
            product[first : first + step] += (flat[first : first + step] @ self.totals.T * self.scales) @ self.totals
        return product.reshape(vectors.shape)


class Totals(NamedTuple):
    """A row for each of some clusters, over the coefficients of the dense columns and, as CSR, of the others."""

    dense: Floats
    scattered: Any


def _dense_columns(design: Design) -> Mask:
    widths = [int(design.intercept), *(block.width for block in design.blocks)]
    return np.repeat([True, *(block.is_dense for block in design.blocks)], widths)


def _members(scores: Floats, codes: Indices, count: int) -> Any:
    """The sparse matrix that adds up score * row for each code."""
    return sparse.csc_array((scores, codes, np.arange(len(codes) + 1)), shape=(count, len(codes)))


def _dense_totals(design: Design, basis: Basis, rows: Indices, scores: Floats, codes: Indices) -> Floats:
    assert basis.centre is not None
    dense = replace(design, blocks=tuple(block for block in design.blocks if block.is_dense))
    centre = basis.centre[_dense_columns(design)]
    count = int(codes.max()) + 1
    totals = np.zeros((count, dense.width))
    step = max(CHUNK_ENTRIES // (dense.width + 1), count)
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        matrix = dense.take(rows[part]).matrix()
        matrix -= centre
        totals += _members(scores[part], codes[part], count) @ matrix
    return totals


def _scattered_totals(design: Design, rows: Indices, scores: Floats, codes: Indices) -> Any:
    scattered = design.select(np.flatnonzero(~_dense_columns(design)))
    count = int(codes.max()) + 1
    if not scattered.width:
        return sparse.csr_array((count, 0))
    return sparse.csr_array(_members(scores, codes, count).tocsr() @ sparse.csr_array(scattered.take(rows).matrix()))


def _in_batches(codes: Indices, size: int) -> Iterator[tuple[RowIndex, Indices]]:
    """The positions that belong to each run of `size` clusters, with their codes counted from its first."""
    if codes.max() < size:
        yield slice(None), codes
        return
    batch = codes // size
    for number, members in enumerate(np.split(batch.argsort(kind="stable"), np.bincount(batch).cumsum()[:-1])):
        yield members, codes[members] - number * size


def _merged(runs: Sequence[tuple[Indices, Totals]]) -> tuple[Indices, Totals]:
    numbers, codes = np.unique(np.concatenate([numbers for numbers, _ in runs]), return_inverse=True)
    members = _members(np.ones(len(codes)), codes, len(numbers)).tocsr()
    dense = members @ np.vstack([totals.dense for _, totals in runs])
    scattered = members @ sparse.vstack([totals.scattered for _, totals in runs], format="csr")
    if dense.size + scattered.nnz > MOST_ENTRIES:
        raise InputError(
            f"Over {len(numbers):,} clusters, or combinations of them, have rows in several pieces of the data, and "
            f"their totals pass the limit of {MOST_ENTRIES:,} numbers. Use larger clusters, or sort by cluster."
        )
    return numbers, Totals(dense, scattered)


class Meat:
    """The sum of scale * t t' in working coefficients, over one piece or, once they are absorbed, over several.

    `scales` has one for each grouping. The totals of clusters that are not yet whole wait in `unfinished`.
    """

    def __init__(self, piece: Piece, scales: Sequence[float]) -> None:
        basis = piece.basis
        self.scales = scales
        self.matrix = piece.zero_matrix()
        self.is_read = _dense_columns(piece.rows.design)
        self.is_dense = self.is_read.copy()
        self.is_dense[[] if basis.derived is None else basis.derived] = True
        self.dense = np.flatnonzero(basis.layout.spread(self.is_dense))  # the coefficients
        self.scattered = np.flatnonzero(basis.layout.spread(~self.is_dense))
        self.spanning: list[tuple[Any, Floats]] = []  # totals that span levels of the eliminated factor, with scales
        self.unfinished: list[list[tuple[Indices, Totals]]] = [[] for _ in scales]

    def _column_totals(self, piece: Piece, rows: Indices, scores: Floats, codes: Indices) -> Totals:
        """Of one predictor's scores, in the working columns."""
        basis = piece.basis
        read = _dense_totals(piece.rows.design, basis, rows, scores, codes)
        scattered = _scattered_totals(piece.rows.design, rows, scores, codes)
        if basis.derived is None or basis.combinations is None:
            return Totals(read, scattered)
        mix = basis.combinations
        places = self.is_dense.cumsum() - 1
        dense = np.empty((len(read), self.is_dense.sum()))
        dense[:, places[self.is_read]] = read
        dense[:, places[basis.derived]] = read @ mix[:, self.is_read].T + scattered @ mix[:, ~self.is_read].T
        return Totals(dense, scattered[:, ~self.is_dense[~self.is_read]])

    def _totals(self, piece: Piece, rows: Indices, scores: Floats, codes: Indices) -> Totals:
        each = [self._column_totals(piece, rows, own[rows], codes) for own in scores]
        layout = piece.layout
        if layout.is_plain:
            return each[0]
        spread = layout.matrix(len(self.is_dense))
        is_dense = np.tile(self.is_dense, layout.predictors)
        return Totals(
            np.hstack([totals.dense for totals in each]) @ spread[is_dense][:, self.dense],
            sparse.hstack([totals.scattered for totals in each], format="csr") @ spread[~is_dense][:, self.scattered],
        )

    def _add_block(self, rows: Indices, columns: Indices, block: Floats) -> None:
        """Entries that fall above the diagonal are moved below it."""
        matrix = self.matrix
        is_lower = matrix.slots[rows, None] >= matrix.slots[columns]
        is_once = is_lower | ~np.isin(columns, rows)
        matrix.values[matrix.places(rows[:, None], columns)[is_once]] += block[is_once]

    def _add_squares(self, scale: float, totals: Totals) -> None:
        dense, scattered = totals
        matrix = self.matrix
        self._add_block(self.dense, self.dense, scale * (dense.T @ dense))
        if not len(self.scattered):
            return
        in_tail = matrix.in_tail[self.scattered]
        self._add_block(self.scattered, self.dense, scale * (scattered.T @ dense))
        with_head = (scattered.T @ scattered[:, ~in_tail]).toarray()
        self._add_block(self.scattered, self.scattered[~in_tail], scale * with_head)
        tail = scattered[:, in_tail]
        scales = np.full(tail.shape[0], scale)
        matrix.values[matrix.level_places] += _level_blocks(tail, scales, matrix.band)
        levels: Any = sum(map(abs, _by_predictor(tail, matrix.band)))
        if (spans := np.diff(levels.indptr) > 1).any():
            self.spanning.append((tail[spans], scales[spans]))

    def add(self, piece: Piece, scores: Floats, memberships: Sequence[Membership]) -> Self:
        live = np.flatnonzero(piece.rows.total_weights() > 0)
        alone = np.zeros(piece.data.n)  # A cluster of one row needs no total, and the kernel adds those.
        for scale, runs, (codes, numbers, is_whole) in zip(self.scales, self.unfinished, memberships, strict=True):
            is_shared = is_whole & (np.bincount(codes, minlength=len(numbers)) > 1)
            alone[live[(is_whole & ~is_shared)[codes]]] += scale
            if is_shared.any():
                rows, own = _rows_of(is_shared, live, codes)
                for members, in_batch in _in_batches(own, BATCH_ENTRIES // (len(self.dense) + 1) + 1):
                    self._add_squares(scale, self._totals(piece, rows[members], scores, in_batch))
            if not is_whole.all():
                rows, own = _rows_of(~is_whole, live, codes)
                runs.append((numbers[~is_whole], self._totals(piece, rows, scores, own)))
        if alone.any():
            self.matrix.values += squared_scores(piece, scores, alone).values
        return self

    def absorb(self, other: Meat) -> Meat:
        """Runs are merged once they have doubled, so that each total is added a few times in all."""
        self.matrix.values += other.matrix.values
        self.spanning += other.spanning
        for runs, more in zip(self.unfinished, other.unfinished, strict=True):
            runs += more
            if runs and sum(len(numbers) for numbers, _ in runs) > 2 * len(runs[0][0]):
                runs[:] = [_merged(runs)]
        return self

    def result(self) -> Symmetric:
        with serial_blas:
            for scale, runs in zip(self.scales, self.unfinished, strict=True):
                if runs:
                    self._add_squares(scale, _merged(runs)[1])
        matrix = self.matrix
        if not self.spanning:
            return matrix
        totals, scales = zip(*self.spanning, strict=True)
        stacked = sparse.vstack(totals, format="csr"), np.concatenate(scales)
        return ClusteredMeat(matrix.values, matrix.size, matrix.head, matrix.slots, *stacked, band=matrix.band)


def _rows_of(chosen: Mask, live: Indices, codes: Indices) -> tuple[Indices, Indices]:
    """The rows of the chosen clusters, and their codes among those."""
    return (live, codes) if chosen.all() else (live[chosen[codes]], renumbered(codes[chosen[codes]]))


def piece_meat(estimate: Estimate, scales: Sequence[float], piece: Piece, memberships: Sequence[Membership]) -> Meat:
    """As R's sandwich::vcovCL."""
    likelihood = likelihood_of(estimate)
    scores = likelihood.scores(piece, likelihood.predictor(piece)[0], piece.rows.total_weights())
    with serial_blas:  # so that the bits do not depend on the threads
        return Meat(piece, scales).add(piece, scores, memberships)
