"""A response with one mean, beside absorbed factors, whose levels add to each row's predictor and to its variance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.basis import HALF_MOVE
from .._data.piece import Piece
from .._design.blocks import Absorbed
from .._kernel import kernel
from .._optimise.absorption import Absorption
from .._optimise.estimate import Estimate
from .._types import Floats, Mask
from .base import MOVED
from .one_mean import LAST_STEP, MeanLikelihood


def _levels(piece: Piece) -> Absorbed:
    assert piece.rows.design.absorbed is not None
    return piece.rows.design.absorbed


class AbsorbedLikelihood(MeanLikelihood):
    def __init__(self, estimate: Estimate, absorbed: Absorption) -> None:
        super().__init__(estimate)
        self.absorbed = absorbed

    def predictor(self, piece: Piece, *, mean: bool = False, audit: bool = False) -> tuple[Floats, int]:
        eta, fingerprint = piece.audited_predict(self.estimate.working, offset=True, audit=audit)
        eta += _levels(piece).total(self.absorbed.effects)
        self.limits(piece, eta[None])
        if mean:
            piece.row_values(self.estimate.family._model, kernel.ROW_MEAN, eta, out=eta)
        return eta, fingerprint

    def _combination(self, piece: Piece, columns: Floats | None, levels: Floats) -> Floats:
        """Each row's product with these coefficients of the caller's columns and of the levels."""
        total = _levels(piece).total(levels)
        if columns is not None and columns.any():
            total += Piece(piece.rows, piece.basis.plain(), piece.threads).predict(columns)
        return total

    def moves(self, piece: Piece) -> tuple[Floats | None, Floats | float]:
        absorbed = self.absorbed
        if absorbed.level_moves is None:
            return None, 0.0
        is_training = piece.rows.y is not None and piece.rows.total_weights() > 0
        moves = self._combination(piece, absorbed.column_moves, absorbed.level_moves)
        return moves[None], np.where(is_training, HALF_MOVE, MOVED)

    def not_estimable(self, piece: Piece) -> Mask | None:
        rows = piece.rows
        is_doubtful: Mask = np.ones(piece.data.n, bool) if rows.y is None else rows.total_weights() == 0
        if rows.skip is not None:
            is_doubtful &= ~rows.skip
        if not is_doubtful.any() or (probe := self.absorbed.probe) is None:  # The probe takes a solve to make.
            return None
        aliasing = self.estimate.aliasing
        is_doubtful &= np.abs(self._combination(piece, None if aliasing is None else aliasing.probe, probe)) > 1
        return is_doubtful

    def within(self, piece: Piece) -> tuple[Estimate, Piece]:
        assert self.absorbed.within is not None
        return replace(self.estimate, absorbed=None, separation=None), self.absorbed.within.piece(piece)

    def level_variances(self, piece: Piece) -> Floats:
        covariance = self.absorbed.covariance
        assert covariance is not None, "Training.find_level_covariance comes first."
        levels = _levels(piece)
        numbers = levels.codes.T + levels.firsts[:-1]
        return np.where(self.absorbed.is_informed[numbers].all(axis=1), covariance.variances(numbers), np.nan)

    def corrected_scores(self, piece: Piece, eta: Floats, power: float) -> tuple[Floats, int]:
        """A row that the levels alone fit exactly, as a singleton's does, tells nothing of the columns."""
        scores, pinned = super().corrected_scores(piece, eta, power)
        leverages = self.level_variances(piece) * self._values(piece, kernel.ROW_EXPECTED, eta)
        return scores, max(pinned - int(np.count_nonzero(leverages > 1 - LAST_STEP)), 0)
