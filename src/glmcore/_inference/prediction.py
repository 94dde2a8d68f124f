"""Linear predictors and means, with the limits under separation and the gaps under aliasing."""

from __future__ import annotations

import numpy as np

from .._kernel import kernel
from .._solver.estimate import Estimate
from .._sources.piece import Piece
from .._types import Floats, Mask

# The direction moves each separated training row by at least 1. On timestamps, rounding alone can move a row by 1e-6.
MOVED = 1e-5


def linear_predictor(
    estimate: Estimate, piece: Piece, *, mean: bool = False, audit: bool = False
) -> tuple[Floats, int]:
    """eta or the mean, offset included, and if `audit` the design's fingerprint.

    The piece is in the estimate's basis. Rows that were skipped or hold NaN or infinity give NaN.
    Rows that the separating direction moves give their limit.
    """
    basis, model = estimate.basis, estimate.family._model
    fused = mean and basis.direction is None
    values, fingerprint = piece.audited_predict(
        estimate.working, offset=True, mean=model if fused else None, audit=audit
    )
    if basis.direction is not None:
        moves = piece.predict(basis.from_plain(basis.direction))
        # A training row is either still or moved by 1, whatever the rounding.
        least = MOVED if piece.rows.y is None else np.where(piece.rows.total_weights() > 0, 0.5, MOVED)
        moved = (np.abs(moves) > least) & ~np.isnan(values)
        values[moved] = np.copysign(np.inf, moves[moved])
        if mean:
            piece.row_values(model, kernel.ROW_MEAN, values, out=values)
    return values, fingerprint


def not_estimable(estimate: Estimate, piece: Piece) -> Mask | None:
    """The rows that break a relation among the training columns, so that no prediction is right."""
    if estimate.aliasing is None:
        return None
    predictors = estimate.basis.predictors
    probe = estimate.basis.from_plain(np.tile(estimate.aliasing.probe, predictors))[: piece.data.width]
    broken: Mask = np.abs(piece.predict(probe)) > 1
    return broken if piece.rows.y is None else broken & (piece.rows.total_weights() == 0)
