"""A separating direction that counting cannot find, since it needs several levels or columns together.

Once the loop diverges, its step is all but one. So suspect the rows that the step moves towards their own response,
and take from it whatever moves the others. If what is left still moves each suspect that way, it is a proof.
Otherwise some suspects are cleared, and it is tried again.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import least_squares_pass, remaining_weights
from ..._data.piece import Piece
from ..._data.source import Source
from ..._types import Floats, Indices
from ...families import Family
from ..shape import limits_of
from .partialling import Partialled

SUSPECT = 1e-3  # a move in eta. A diverging step moves the rows that it is about to fit by some 0.1 to 1.
STILL = 1e-9  # the move of any other row, beside the least of a suspect's
MOST_ROUNDS = 30  # Each clears some suspects, and a true direction shows within a few.
EXACTLY = 1e-11  # the relative error of a solve


def _progress(limits: tuple[float, float], step: Floats, piece: Piece) -> tuple[Floats, Floats]:
    """Each row's move, and how far that takes it towards a limit which is its own response."""
    moves = piece.predict(step)
    y = piece.rows.y
    return moves, np.where(y == np.where(moves < 0, *limits), np.abs(moves), -np.abs(moves))


def _of_others(limits: tuple[float, float], step: Floats, piece: Piece) -> tuple[Floats, Floats]:
    moves, progress = _progress(limits, step, piece)
    return moves, ((remaining_weights(piece) > 0) & (progress < SUSPECT)).astype(float)


class _Extremes(NamedTuple):
    least: float  # move of a suspect
    stray: float  # the largest move of another row
    against: float  # and the largest that takes a row which is separated already away from its limit

    def merged(self, other: _Extremes) -> _Extremes:
        return _Extremes(min(self.least, other.least), max(self.stray, other.stray), max(self.against, other.against))


def _extremes(limits: tuple[float, float], step: Floats, piece: Piece) -> _Extremes:
    progress = _progress(limits, step, piece)[1]
    remains = remaining_weights(piece) > 0
    is_suspect = remains & (progress >= SUSPECT)
    is_separated = (piece.rows.total_weights() > 0) & ~remains
    least = progress.min(where=is_suspect, initial=np.inf)
    stray = np.abs(progress).max(where=remains & ~is_suspect, initial=0)
    return _Extremes(least, stray, -progress.min(where=is_separated, initial=0))


def find_direction(source: Source, family: Family, basis: Basis, step: Floats, columns: Indices) -> Floats | None:
    """Plain coefficients that move more rows than the basis's direction does, if the working `step` leads to any."""
    limits = limits_of(family)
    for _ in range(MOST_ROUNDS):
        least, stray, against = source.reduce(basis, partial(_extremes, limits, step), _Extremes.merged)
        if least == np.inf:
            return None
        if stray <= STILL * least:
            known = 0 if basis.direction is None else (1 + against / least) * basis.direction
            return np.asarray(basis.to_plain(step) / least + known)
        others = least_squares_pass(source, basis, partial(_of_others, limits, step))
        step = step - Partialled(others, columns, lambda _: EXACTLY).solution()[0]
    return None
