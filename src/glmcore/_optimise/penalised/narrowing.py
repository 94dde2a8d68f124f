"""Work on some columns of a wide design."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._data.source import Source
from ..._design.blocks import Block, Indicators, Numeric, Rows, Sparse, row_chunks
from ..._host.pool import share
from ..._host.threads import serial_blas
from ..._types import Array, Indices, Mask

MOST_IDLE_LEVELS = 16  # whose slots cost less than new codes
MOST_GATHERED = 0.25  # of an array's columns, that are copied so as to lie together


def _gathered(values: Array, columns: Indices, threads: int | None) -> Array:
    gathered = np.empty((len(values), len(columns)), values.dtype)
    parts = list(row_chunks(len(values), 2 * len(columns)))
    with serial_blas as allowed:
        share(
            lambda k: values[parts[k]].take(columns, 1, gathered[parts[k]], "clip"),
            len(parts),
            threads or allowed,
            lambda _, last: last,
        )
    return gathered


def _compact(block: Block, threads: int | None) -> Block:
    """The same columns, without the kernel's slots for those that were left out."""
    if isinstance(block, Sparse) and block.width < block.n_slots:
        return Sparse(block.csr[:, block.columns].sorted_indices(), np.arange(block.width))
    if isinstance(block, Indicators) and block.n_levels - block.width > MOST_IDLE_LEVELS:
        recoded = np.full(block.n_levels, block.width, np.int32)
        recoded[block.columns] = np.arange(block.width)
        codes = recoded.take(block.codes.astype(np.intp), mode="clip")
        return Indicators(codes, block.width + 1, np.arange(block.width), block.by)
    if isinstance(block, Numeric) and block.columns is not None:
        values = block.values
        if block.width <= MOST_GATHERED * values.shape[1] and values.flags.c_contiguous and len(values):
            return Numeric(_gathered(values, block.columns, threads))
    return block


def _narrowed(columns: Indices, piece: Piece) -> Rows:
    design = piece.rows.design.select(columns)
    return replace(piece.rows, design=replace(design, blocks=tuple(_compact(b, piece.threads) for b in design.blocks)))


class Narrow:
    """A source with only the chosen columns. They include all that the basis combines or moves along."""

    def __init__(self, source: Source, basis: Basis, chosen: Mask) -> None:
        is_kept = basis.layout.spread(chosen)
        self.chosen = chosen
        self.positions = np.flatnonzero(is_kept)
        self.count = len(is_kept)
        self.source = source
        self.basis = basis
        if not chosen.all():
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

    @property
    def piece(self) -> Piece:
        return self.source.sample(self.basis)

    def spread(self, values: Array) -> Array:
        """Values for the coefficients, with zeros for those of the other columns."""
        wide = np.zeros(self.count, values.dtype)
        wide[self.positions] = values
        return wide

    def of_columns(self, values: Array) -> Array:
        """The same for the columns, along the last axis."""
        wide = np.zeros((*values.shape[:-1], len(self.chosen)), values.dtype)
        wide[..., self.chosen] = values
        return wide

    def widen(self, own: Basis, whole: Basis) -> Basis:
        """The basis of all columns that changes these as `own` does."""
        return replace(
            whole,
            derived=None if own.derived is None else np.flatnonzero(self.chosen)[own.derived],
            combinations=None if own.combinations is None else self.of_columns(own.combinations),
            direction=None if own.direction is None else self.spread(own.direction),
        )
