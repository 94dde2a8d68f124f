"""Linear predictors and means, with the limits under separation and the gaps under aliasing."""

from __future__ import annotations

import numpy as np

from .._data.basis import HALF_MOVE
from .._data.piece import Piece
from .._diagnose.classes import left_behind
from .._kernel import kernel
from .._optimise.estimate import Estimate
from .._types import Floats, Mask
from ..families.multinomial import log_probabilities, probabilities, with_baseline

# The direction moves each separated training row by at least 1. On timestamps, rounding alone can move a row by 1e-6.
MOVED = 1e-5


def _moves(estimate: Estimate, piece: Piece) -> tuple[Floats, Floats]:
    """How the separating direction moves each predictor of each row, and the least move in each row that counts."""
    basis, rows = estimate.basis, piece.rows
    assert basis.direction is not None
    moves = piece.predict(basis.from_plain(basis.direction).reshape(basis.predictors, -1)).T
    # A training row is either still or moved by 1, whatever the rounding.
    return moves, np.where(rows.y is not None and rows.total_weights()[:, None] > 0, HALF_MOVE, MOVED)


def _limits(estimate: Estimate, piece: Piece, eta: Floats) -> None:
    """Set what the separating direction moves to infinity. `eta` has a column for each predictor."""
    moves, least = _moves(estimate, piece)
    moved = (np.abs(moves) > least) & ~np.isnan(eta)
    eta[moved] = np.copysign(np.inf, moves[moved])


def _all_classes(estimate: Estimate, piece: Piece, logits: Floats) -> Floats:
    """The predictors of every class from finite log odds, with -inf for a class that is impossible in the limit."""
    predictors = with_baseline(logits)
    if estimate.basis.direction is not None:
        moves, least = _moves(estimate, piece)
        predictors[left_behind(with_baseline(moves), least)] = -np.inf
        predictors[np.isnan(logits[:, 0])] = np.nan
    return predictors


def class_log_probabilities(estimate: Estimate, piece: Piece, logits: Floats) -> Floats:
    """From the rows' `linear_predictor`."""
    if estimate.basis.direction is not None:  # two infinite log odds do not say how their classes compare
        finite = piece.predict(estimate.working.reshape(estimate.basis.predictors, -1)).T
        logits = np.where(np.isnan(logits), np.nan, finite)
    return log_probabilities(_all_classes(estimate, piece, logits))


def linear_predictor(
    estimate: Estimate, piece: Piece, *, mean: bool = False, audit: bool = False
) -> tuple[Floats, int]:
    """eta or the mean, offset included, and if `audit` the design's fingerprint. Classes have a column each.

    The piece is in the estimate's basis. Rows that were skipped or hold NaN or infinity give NaN.
    Rows that the separating direction moves give their limit.
    """
    basis, model = estimate.basis, estimate.family._model
    if estimate.family.response == "multinomial":
        logits, fingerprint = piece.audited_predict(estimate.working.reshape(basis.predictors, -1), audit=audit)
        if mean:
            return probabilities(_all_classes(estimate, piece, logits.T)), fingerprint
        if basis.direction is not None:
            _limits(estimate, piece, logits.T)
        return logits.T, fingerprint
    fused = model if mean and basis.direction is None else None
    values, fingerprint = piece.audited_predict(estimate.working, offset=True, mean=fused, audit=audit)
    if basis.direction is not None:
        _limits(estimate, piece, values[:, None])
        if mean:
            piece.row_values(model, kernel.ROW_MEAN, values, out=values)
    return values, fingerprint


def not_estimable(estimate: Estimate, piece: Piece) -> Mask | None:
    """The rows that break a relation among the training columns, so that no prediction is right."""
    if estimate.aliasing is None:
        return None
    if estimate.basis.derived is not None:  # Its columns would cancel in the probe, and far rows magnify the rounding.
        piece = Piece(piece.rows, estimate.basis.plain(), piece.threads)
    broken: Mask = np.abs(piece.predict(estimate.aliasing.probe)) > 1
    return broken if piece.rows.y is None else broken & (piece.rows.total_weights() == 0)


def estimable_predictor(
    estimate: Estimate, piece: Piece, *, mean: bool = False, audit: bool = False
) -> tuple[Floats, int]:
    """`linear_predictor`, with NaN in the rows that are `not_estimable`."""
    values, fingerprint = linear_predictor(estimate, piece, mean=mean, audit=audit)
    if (broken := not_estimable(estimate, piece)) is not None:
        values[broken] = np.nan
    return values, fingerprint
