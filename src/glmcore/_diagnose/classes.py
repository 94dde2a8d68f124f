"""A piece's multinomial response and predictors, as arrays with a column a class."""

from __future__ import annotations

import numpy as np

from .._data.basis import HALF_MOVE
from .._data.piece import Piece
from .._design.blocks import Rows
from .._types import Floats, Mask
from ..families.multinomial import with_baseline


def class_shares(rows: Rows, classes: int) -> Floats:
    """Each class's proportion of each row."""
    assert rows.y is not None
    return np.asarray(rows.y if rows.y.ndim == 2 else (np.arange(classes)[:, None] == rows.y).T, float, order="F")


def class_predictors(piece: Piece, coef: Floats) -> Floats:
    """x . b_k for every class, the baseline's 0 first, from one predictor's coefficients after another's."""
    return with_baseline(piece.predict(coef.reshape(-1, piece.data.width)).T)


def left_behind(moves: Floats, least: Floats | float = HALF_MOVE) -> Mask:
    """The classes that become impossible along a direction whose class predictors these are."""
    return np.asarray(moves.max(axis=1, keepdims=True) - moves > least)
