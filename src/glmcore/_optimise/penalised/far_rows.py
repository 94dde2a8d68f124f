"""The starts from which Firth's penalised likelihood may climb to another peak.

The penalty rewards information, and a far row holds much of it while its mean is moderate and none once it is extreme.
So there can be a narrow peak that keeps such a row moderate, beside the broad one that the other rows would choose.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._data.source import Source
from ..._diagnose.rank import plain_rows
from ..._kernel import kernel
from ..._kernel.elementwise import elementwise
from ..._linalg.symmetric import Inverse
from ..._types import Floats
from ...families import Family

FAR = 4.0  # the information that a row could hold, beside all that the others hold on its eta
MOST_FAR_ROWS = 200  # that are looked at
MOST_STARTS = 30  # Each costs a fit.
PARALLEL = 0.9  # a correlation between two rows' etas, above which one start serves both
HOLDS_PEAK = 0.2  # a leverage
ALONE = 1 - 1e-9  # the leverage of a row that has a coefficient to itself, and so one peak
RELEASED = 1e-2  # the share of the information that a row keeps when it is let go
MARGIN = 4.0  # by which a start's foretold deviance may exceed the peak's


class FarRow(NamedTuple):
    reach: float  # as for FAR
    columns: Floats  # the plain ones
    move: float  # of its eta


def _far_rows(family: Family, working: Floats, inverse: Inverse, piece: Piece) -> list[FarRow]:
    """The farthest rows, each with the move that would let it go if it holds the peak, and otherwise draw it in."""
    rows = piece.rows
    model = family._model
    weights = rows.total_weights()
    variances = piece.quadratic_form(inverse)
    # A row's best information is at most w (y + 1), and its leverage at most that times the variance.
    assert rows.y is not None
    near = np.flatnonzero(variances * (weights * rows.y + weights) > HOLDS_PEAK)
    if not len(near):
        return []
    eta = piece.predict(working, offset=True)[near]
    y = rows.y[near].astype(float)
    weights = weights[near]
    variances = variances[near]
    is_binomial = family.response == "binomial"
    moderate = np.asarray(family.link((weights * y + 0.5) / (weights + is_binomial)))
    leverages = weights * variances * elementwise(model, kernel.ROW_EXPECTED, eta, y)
    others = variances / (1 - leverages)  # the variance of eta without the row
    reach = weights * others * elementwise(model, kernel.ROW_EXPECTED, moderate, y)
    extreme = np.asarray(family.link(np.abs(y - RELEASED / (weights * others))))
    can_release = (leverages > HOLDS_PEAK) & ((y == 0) | (is_binomial & (y == 1)))
    is_worth_drawing = (leverages <= HOLDS_PEAK) & ((moderate - eta) ** 2 / others < np.log1p(reach) + MARGIN)
    moves = np.where(can_release, extreme, moderate) - eta
    chosen = np.flatnonzero((reach > FAR) & (leverages < ALONE) & (can_release | is_worth_drawing) & np.isfinite(moves))
    chosen = chosen[np.argsort(-reach[chosen])[:MOST_FAR_ROWS]]
    if not len(chosen):
        return []
    return list(map(FarRow, reach[chosen], plain_rows(piece, near[chosen]).toarray(), moves[chosen]))


def _farthest(first: list[FarRow], second: list[FarRow]) -> list[FarRow]:
    return sorted(first + second, key=lambda row: -row.reach)[:MOST_FAR_ROWS]


def other_starts(source: Source, family: Family, basis: Basis, working: Floats, inverse: Inverse) -> list[Floats]:
    """Working coefficients that each move one far row, at the least cost to the others."""
    starts: list[Floats] = []
    taken: list[Floats] = []
    uncentred = replace(basis, centre=None)
    for row in source.reduce(basis, partial(_far_rows, family, working, inverse), _farthest):
        columns = uncentred.row_from_caller(row.columns)
        direction = inverse.times(columns)
        variance = columns @ direction
        if len(starts) < MOST_STARTS and all(abs(columns @ other) < PARALLEL * variance**0.5 for other in taken):
            taken.append(direction / variance**0.5)
            starts.append(working + direction * (row.move / variance))
    return starts
