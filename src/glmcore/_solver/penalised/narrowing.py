"""Work on some columns of a wide design, and the walks over all of them that need no matrix."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..._design.blocks import Block, Indicators, Numeric, Rows, Sparse
from ..._design.checks import row_chunks
from ..._kernel import kernel
from ..._sources.basis import Basis
from ..._sources.piece import Piece
from ..._sources.source import Source
from ..._sources.threads import serial_blas, share
from ..._types import Array, Floats, Indices, Mask
from ...errors import InputError
from ...families import Family
from ..run import Problem

MOST_GATHERED = 0.25  # of an array's columns, that are copied so as to lie together
COLUMNS_AT_ONCE = 1024


def _compact(block: Block) -> Block:
    """The same columns, without the kernel's slots for those that were left out."""
    if isinstance(block, Sparse) and block.width < block.n_slots:
        return Sparse(block.csr[:, block.columns].sorted_indices(), np.arange(block.width))
    if isinstance(block, Indicators) and block.width + 1 < block.n_levels:
        recoded = np.full(block.n_levels, block.width, np.int32)
        recoded[block.columns] = np.arange(block.width)
        codes = recoded.take(block.codes.astype(np.intp), mode="clip")
        return Indicators(codes, block.width + 1, np.arange(block.width), block.by)
    if isinstance(block, Numeric) and block.columns is not None:
        values = block.values
        if block.width <= MOST_GATHERED * values.shape[1] and values.flags.c_contiguous:
            return Numeric(values.take(block.columns, axis=1))
    return block


def _narrowed(columns: Indices, piece: Piece) -> Rows:
    design = piece.rows.design.select(columns)
    return replace(piece.rows, design=replace(design, blocks=tuple(map(_compact, design.blocks))))


class Narrow:
    """A source with only the chosen columns. They include all that the basis combines or moves along."""

    def __init__(self, source: Source, basis: Basis, chosen: Mask) -> None:
        self.chosen, self.positions = chosen, np.flatnonzero(np.tile(chosen, basis.predictors))
        self.source, self.basis, self.is_whole = source, basis, bool(chosen.all())
        if not self.is_whole:
            assert basis.centre is not None
            columns = np.flatnonzero(chosen)
            self.source = source.transform(basis, partial(_narrowed, columns))
            self.basis = replace(
                basis,
                centre=basis.centre[columns],
                derived=None if basis.derived is None else columns.searchsorted(basis.derived),
                combinations=None if basis.combinations is None else basis.combinations.take(columns, axis=1),
                direction=None if basis.direction is None else basis.direction[self.positions],
            )

    def spread(self, values: Array) -> Array:
        """Values along the last axis, for one predictor or for all, with zeros at the other columns."""
        is_one = values.shape[-1] < len(self.positions)
        wide = np.zeros((*values.shape[:-1], len(self.chosen) * (1 if is_one else self.basis.predictors)), values.dtype)
        wide[..., self.chosen if is_one else self.positions] = values
        return wide

    def widen(self, own: Basis, whole: Basis) -> Basis:
        """The basis of all columns that changes these as `own` does."""
        return replace(
            whole,
            derived=None if own.derived is None else np.flatnonzero(self.chosen)[own.derived],
            combinations=None if own.combinations is None else self.spread(own.combinations),
            direction=None if own.direction is None else self.spread(own.direction),
        )


def _moments(piece: Piece) -> Floats:
    """The weighted sums of each centred column and of its square."""
    rows, weights, first = piece.rows, piece.rows.total_weights(), int(piece.rows.design.intercept)
    sums = np.zeros((2, rows.design.width))
    for block in rows.design.blocks:
        own = slice(first, first := first + block.width)
        for part in row_chunks(rows.design.n, block.width if block.is_dense else 1):
            values, live = block.take(part).matrix(), weights[part] > 0
            values = values if live.all() else values[live]
            values = values - piece.data.centre[own] if block.is_dense else values
            sums[:, own] += weights[part][live] @ values, weights[part][live] @ (values * values)
    return sums


def weighted_moments(source: Source, basis: Basis, survey: Floats) -> Floats:
    """The mean of each centred column but the intercept, and of its square."""
    return np.asarray(source.reduce(basis, _moments) / survey[kernel.TOTAL_WEIGHT])


def standard_deviations(source: Source, basis: Basis, survey: Floats) -> Floats:
    """Weighted, and divided by the sum of the weights. A constant column gets 1."""
    with np.errstate(all="ignore"):
        means, squares = weighted_moments(source, basis, survey)
        if ((squares < 1e-290) & (means != 0)).any():
            raise InputError("Some column's values are too small to square, so it cannot be standardised. Rescale it.")
        variances = squares - means**2
        return np.sqrt(np.where((variances > 1e-12 * squares) & (variances < np.inf), variances, 1.0))


def _by_columns(shares: Floats, values: Floats, threads: int | None) -> Floats:
    products, step = np.empty((len(shares), values.shape[1])), COLUMNS_AT_ONCE

    def some(k: int) -> None:
        products[:, k * step : (k + 1) * step] = shares @ values[:, k * step : (k + 1) * step]

    with serial_blas as allowed:
        share(some, -(-values.shape[1] // step), threads or allowed, lambda *_: None)
    return products


def _products(shares: Floats, block: Block, threads: int | None) -> Floats:
    """shares @ the block's columns, without a copy of them."""
    if isinstance(block, Numeric) and block.columns is None and block.values.dtype == np.float64:
        return _by_columns(shares, block.values, threads)
    if isinstance(block, Sparse):
        return np.asarray((shares @ block.csr)[:, block.columns])
    parts = row_chunks(shares.shape[1], block.width // 8 if block.is_dense else 1)
    return np.asarray(sum(shares[:, part] @ block.take(part).matrix() for part in parts))


def _scores(family: Family, columns: Indices, basis: Basis, workings: Floats, piece: Piece) -> Floats:
    scores = np.zeros((len(workings), piece.data.width))
    for part in row_chunks(piece.data.n, len(workings) // 4):
        rows = piece.rows if part.stop >= piece.data.n and not part.start else piece.rows.take(part)
        some, weights = Piece(rows.select(columns), basis, piece.threads), rows.total_weights()
        shares = some.predict(workings, offset=True)
        for eta in shares:
            eta[:] = np.where(weights > 0, weights * some.row_values(family._model, kernel.ROW_SCORE, eta), 0.0)
        totals = shares.sum(axis=1, keepdims=True)
        scores += np.hstack(
            [
                totals[:, : int(rows.design.intercept)],
                *(_products(shares, b, piece.threads) for b in rows.design.blocks),
            ]
        )
        scores -= totals * piece.data.centre
    return scores


def scores_at(problem: Problem, basis: Basis, narrow: Narrow, workings: Floats) -> Floats:
    """The plain columns' score at each row of `workings`, which are 0 outside `narrow`. For one predictor."""
    columns = narrow.positions
    task = partial(_scores, problem.family, columns, narrow.basis, workings.take(columns, axis=1))
    return problem.source.reduce(basis, task)
