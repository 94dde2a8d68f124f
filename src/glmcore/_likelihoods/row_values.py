"""A piece's rows as NumPy sees them: which of them count, their weights, and the kernel's quantities in them."""

from __future__ import annotations

import numpy as np

from .._data.piece import Piece
from .._design.blocks import Rows
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Indices


def live_rows(rows: Rows) -> Indices:
    """The positions of the rows that have any weight."""
    return np.flatnonzero(rows.total_weights() > 0)


def unweighted(piece: Piece) -> Array | slice:
    """An index of the others."""
    rows = piece.rows
    if rows.weights is None and rows.freq_weights is None:
        return slice(0) if rows.skip is None else rows.skip
    return np.flatnonzero(rows.total_weights() == 0)


def weights_at(weights: Array | None, rows: Indices) -> Floats:
    """Prior or frequency weights, which are 1 if none were given."""
    return np.ones(len(rows)) if weights is None else weights[rows].astype(float, copy=False)


def informative_values(
    estimate: Estimate, piece: Piece, what: int, eta: Floats, weights: Array | None = None
) -> Floats:
    """A row quantity at the prior weights, or those given. It is 0 in rows that have no weight or are separated."""
    values = piece.row_values(estimate.family._model, what, eta, piece.rows.weights if weights is None else weights)
    values[unweighted(piece)] = 0
    if estimate.separation is not None:
        values[np.isinf(eta)] = 0
    return values
