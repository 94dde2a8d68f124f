"""The columns' means and spreads, without a matrix."""

from __future__ import annotations

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._data.source import Source
from ..._design.blocks import row_chunks
from ..._kernel import kernel
from ..._types import Floats
from ...errors import InputError

LEAST_SQUARE = 1e-290  # A smaller mean square has lost digits to underflow.
CONSTANT = 1e-12  # a variance beside the mean square, below which it is only rounding


def _moments(piece: Piece) -> Floats:
    """The weighted sums of each centred column and of its square."""
    rows = piece.rows
    weights = piece.rows.total_weights()
    first = int(piece.rows.design.intercept)
    sums = np.zeros((2, rows.design.width))
    for block in rows.design.blocks:
        own = slice(first, first := first + block.width)
        for part in row_chunks(rows.design.n, block.width if block.is_dense else 1):
            values = block.take(part).matrix()
            live = weights[part] > 0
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
        if ((squares < LEAST_SQUARE) & (means != 0)).any():
            raise InputError("Some column's values are too small to square, so it cannot be standardised. Rescale it.")
        variances = squares - means**2
        return np.sqrt(np.where((variances > CONSTANT * squares) & (variances < np.inf), variances, 1.0))
