"""Predictions and sandwiches for a multinomial response. Each piece is in the estimate's basis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._design.checks import row_chunks
from .._solver.classes import class_predictors, class_shares, left_behind
from .._solver.estimate import Estimate
from .._sources.piece import Piece
from .._types import Floats
from ..errors import InputError
from ..families.multinomial import class_residuals, log_probabilities
from .prediction import MOVED


def _moves(estimate: Estimate, piece: Piece) -> tuple[Floats, Floats | float] | None:
    """The class predictors of the separating direction, and the least gap between two of them that counts."""
    basis, rows = estimate.basis, piece.rows
    if basis.direction is None:
        return None
    least = MOVED if rows.y is None else np.where(rows.total_weights() > 0, 0.5, MOVED)[:, None]
    return class_predictors(piece, basis.from_plain(basis.direction)), least


def class_logits(estimate: Estimate, piece: Piece) -> Floats:
    """The log odds of each class against the baseline, or their limits."""
    eta = class_predictors(piece, estimate.working)
    if (found := _moves(estimate, piece)) is not None:
        moved = np.abs(found[0]) > found[1]
        eta[moved] = np.copysign(np.inf, found[0][moved])
    return eta[:, 1:]


def class_log_probabilities(estimate: Estimate, piece: Piece) -> Floats:
    eta = class_predictors(piece, estimate.working)
    if (found := _moves(estimate, piece)) is not None:
        eta[left_behind(*found)] = -np.inf
    return log_probabilities(eta)


def class_totals(classes: int, piece: Piece) -> Floats:
    """X'(w y), with a column for each class after the baseline. The piece's basis has one predictor."""
    counts = class_shares(piece.rows, classes).T * piece.rows.total_weights()
    return np.column_stack([piece.score_of(piece.products(u=np.nan_to_num(count))) for count in counts[1:]])
