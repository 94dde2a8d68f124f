"""Anscombe's residuals, on the scale that makes a response most nearly normal."""

from __future__ import annotations

import numpy as np

from .._data.piece import Piece
from .._data.ranges import in_ranges
from .._design.blocks import RowIndex
from .._kernel import kernel
from .._optimise.estimate import Estimate
from .._types import Floats
from ..families import Binomial
from ..families.anscombe import anscombe_scores

NANOSECONDS_A_ROW = 40


def anscombe_residuals(estimate: Estimate, piece: Piece, eta: Floats) -> Floats:
    assert piece.rows.y is not None
    family = estimate.family
    weights = piece.rows.weights
    y = piece.rows.y.astype(float, copy=False)
    mu = piece.row_values(family._model, kernel.ROW_MEAN, eta)
    residuals = piece.row_values(family._model, kernel.ROW_PEARSON_RESIDUAL, eta, weights)
    is_binomial = isinstance(family, Binomial)
    complement = piece.row_values(family._model, kernel.ROW_COMPLEMENT, eta) if is_binomial else mu

    def fill(rows: RowIndex) -> None:
        if is_binomial:  # by symmetry, as 1 - mu is the accurate one near 1
            high = mu[rows] > 0.5
            nearer = np.minimum(mu[rows], complement[rows])
            scores = np.where(high, -1, 1) * anscombe_scores(family, np.where(high, 1 - y[rows], y[rows]), nearer)
        else:
            scores = anscombe_scores(family, y[rows], mu[rows])
        residuals[rows] = scores if weights is None else scores * np.sqrt(weights[rows], dtype=float)

    in_ranges(piece, fill, NANOSECONDS_A_ROW, np.abs(residuals) > 0)  # The others are 0 or NaN anyway.
    return residuals
