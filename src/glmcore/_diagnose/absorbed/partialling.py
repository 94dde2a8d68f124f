"""The columns less their regression on the absorbed levels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import LevelSums
from ..._kernel import kernel
from ..._linalg.levels.information import padded
from ..._linalg.semidefinite import solve_semidefinite
from ..._types import Floats, Indices, Mask
from ...errors import InputError
from ..conditioning import eliminate

TIGHT = 3e-6  # the relative error of a partialled column. The information has its square, which leaves a wide margin.
LEAST_LEFT = 1e-9  # of a column's square. A solve goes on until it shows that no more than this is left.
LEAST_QUALITY = 1e-7  # the share of its square that a column must keep for a difference of sums to have nine digits
NOISE = 1e-14  # the rounding in a sum, beside its terms, which no solve can take away

# The relative error to allow, from the squared length of the levels' own step.
Accuracy = Callable[[float], float]


def _products(found: LevelSums, slots: Indices, with_score: bool) -> Floats:
    """D'WZ, where Z is the working residual and then the columns in those slots, padded for the solver."""
    matrix = found.piece.matrix_of(found.sums)
    used = len(slots) + 1
    products = matrix.rows[matrix.head :].take(np.pad(slots, (1, padded(used) - used)), axis=1)
    products[:, 0] = _level_scores(found) if with_score else 0
    products[:, used:] = 0
    return products


def _level_scores(found: LevelSums) -> Floats:
    size, head = found.piece.data.shape
    return found.sums[kernel.HEADER + head : kernel.HEADER + size]


def _gram(scores: Floats, block: Floats) -> Floats:
    """Z'WZ in the same order, but for the residual's own square."""
    used = len(scores) + 1
    gram = np.zeros((padded(used),) * 2)
    gram[0, 1:used] = scores
    gram[1:used, 0] = scores
    gram[1:used, 1:used] = block
    return gram


class Partialled:
    """A pass's score and some of its columns, each regressed on the levels (Frisch, Waugh and Lovell).

    The score is that of a working residual, which counts as a first column.
    """

    def __init__(
        self,
        found: LevelSums,
        columns: Indices,
        accuracy: Accuracy,
        start: Floats | None = None,
        with_score: bool = True,
    ) -> None:
        piece, sums, levels = found
        self.columns = columns
        self.count = piece.data.count
        self.used = used = len(columns) + 1
        slots = piece.data.slots[columns]
        self.level_scores = _level_scores(found)
        self.scores = sums[kernel.HEADER + slots]
        gram = _gram(self.scores, piece.matrix_of(sums).block(columns, columns))
        squares = np.abs(gram.diagonal())
        # One row far in a tail can make Pearson's statistic enormous, though its score is of an ordinary size.
        residual_square = np.nan_to_num(np.fmin(sums[kernel.PEARSON], sums[kernel.DEVIANCE]), posinf=0)
        noise = NOISE**2 * np.r_[residual_square, squares[1:]]

        def enough(explained: Floats) -> Floats:
            self.error = accuracy(abs(explained[0]))
            left = np.maximum(np.abs(squares - explained), LEAST_LEFT * squares)
            return np.asarray(np.maximum(self.error**2 * left, noise))

        self.shares, explained, self.is_reached = levels.regress(_products(found, slots, with_score), enough, start)
        left = (gram - explained)[1:used, :used]
        self.squares = squares[1:used]
        self.score = left[:, 0]
        self.information = left[:, 1:]

    @staticmethod
    def tightly(found: LevelSums, columns: Indices, start: Floats | None = None, with_score: bool = True) -> Partialled:
        """For an answer, where a step could have made do with less."""
        partialled = Partialled(found, columns, lambda _: TIGHT, start, with_score)
        if not partialled.is_reached:
            raise InputError(
                "The absorbed levels are linked by too little weight to be told apart. "
                "Drop the rows of negligible weight, or absorb fewer factors."
            )
        return partialled

    def completed(self, coef: Floats) -> Floats:
        """Each row of the columns' coefficients, with the levels' that cancel as much of it as they can."""
        whole = np.zeros((*coef.shape[:-1], self.count))
        whole[..., self.columns] = coef
        whole[..., -len(self.shares) :] = -coef @ self.shares[:, 1 : self.used].T
        return whole

    def residuals(self) -> tuple[Floats, Mask]:
        """Each column less its regression on the earlier ones, and whether too little is left of it to measure."""
        scale = np.where(self.squares > 0, self.squares, 1.0) ** -0.5
        terms, quality, _ = eliminate(self.information * scale * scale[:, None], np.full(len(scale), LEAST_QUALITY))
        return terms * scale / scale[:, None], quality < LEAST_QUALITY

    def solution(self) -> tuple[Floats, float]:
        """Newton's step in all the coefficients, and its decrement. Columns that are too poor to measure stay."""
        is_good = ~self.residuals()[1]
        own = solve_semidefinite(self.information * is_good * is_good[:, None], self.score)[0]
        step = self.completed(own)
        levels = step[-len(self.shares) :]
        levels += self.shares[:, 0]
        return step, float(own @ self.scores + levels @ self.level_scores)

    def better_basis(self, basis: Basis) -> Basis | None:
        """One in which each poor column is replaced by its residual, if there are any."""
        terms, is_poor = self.residuals()
        return basis.with_derived(self.columns[is_poor], self.completed(terms[is_poor])) if is_poor.any() else None
