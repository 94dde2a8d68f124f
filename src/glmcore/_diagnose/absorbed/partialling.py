"""The columns less their regression on the absorbed levels, and which of them depend on the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import LevelSums, least_squares_pass, remaining_weights
from ..._data.piece import Piece
from ..._data.source import Source
from ..._kernel import kernel
from ..._linalg.levels.information import padded
from ..._linalg.semidefinite import solve_semidefinite
from ..._types import Floats, Indices, Mask
from ..conditioning import eliminate
from ..rank import RANK_TOLERANCE, ROUNDING_TOLERANCE, ROUNDS, ZERO_TOLERANCE, plain_scales

TIGHT = 3e-6  # the relative error of a partialled column. The information has its square, which leaves a wide margin.
LEAST_LEFT = 1e-9  # of a column's square. A solve goes on until it shows that no more than this is left.
LEAST_QUALITY = 1e-7  # the share of its square that a column must keep for a difference of sums to have nine digits
NOISE = 1e-14  # the rounding in a sum, beside its terms, which no solve can take away

# The relative error to allow, from the squared length of the levels' own step.
Accuracy = Callable[[float], float]


def tightly(_: float) -> float:
    return TIGHT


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
        head = piece.data.shape[1]
        slots = piece.data.slots[columns]
        matrix = piece.matrix_of(sums)
        self.used = used = len(columns) + 1
        self.level_scores = sums[kernel.HEADER + head : kernel.HEADER + matrix.size]
        self.scores = sums[kernel.HEADER + slots]
        width = padded(used)
        products = matrix.rows[head:].take(np.pad(slots, (1, width - used)), axis=1)
        products[:, 0] = self.level_scores if with_score else 0
        products[:, used:] = 0
        gram = np.zeros((width, width))
        gram[0, 1:used] = gram[1:used, 0] = self.scores
        gram[1:used, 1:used] = matrix.block(columns, columns)
        squares = np.abs(gram.diagonal())
        noise = NOISE**2 * np.r_[np.nan_to_num(sums[kernel.PEARSON], posinf=0), squares[1:]]

        def enough(explained: Floats) -> Floats:
            self.error = accuracy(abs(explained[0]))
            left = np.maximum(np.abs(squares - explained), LEAST_LEFT * squares)
            return np.asarray(np.maximum(self.error**2 * left, noise))

        self.shares, explained, self.is_reached = levels.regress(products, enough, start)
        left = (gram - explained)[1:used, :used]
        self.squares = squares[1:used]
        self.score = left[:, 0]
        self.information = left[:, 1:]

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


class Dependence(NamedTuple):
    """The columns that the levels and earlier columns explain."""

    basis: Basis  # in which the others are well conditioned
    pivots: Indices
    relations: Floats  # plain coefficients that give every row 0, with 1 at one pivot and 0 at the others
    tolerances: Floats  # the root mean square that each may leave
    sizes: Floats  # that of the intercept and each centred column

    def in_columns(self) -> Floats:
        """The relations' terms in the intercept and the columns, without those that are only rounding."""
        terms = self.relations[:, : len(self.sizes)]
        is_trace = np.abs(terms) * self.sizes <= self.tolerances[:, None]
        is_trace[np.arange(len(terms)), self.pivots] = False
        return np.where(is_trace, 0.0, terms)

    def remove_from(self, plain: Floats) -> Floats:
        """Coefficients with the same linear predictor that are 0 at the pivots."""
        moved: Floats = plain - plain[self.pivots] @ self.relations
        moved[self.pivots] = 0
        return moved


def _unweighted(piece: Piece) -> tuple[Floats, Floats]:
    return np.zeros(piece.data.n), (remaining_weights(piece) > 0).astype(float)


@dataclass(slots=True)
class _Sizes:
    """Root mean squares over the rows in use."""

    centred: Floats
    uncentred: Floats

    def tolerances(self, columns: Indices, combinations: Floats) -> Floats:
        cancelled = np.abs(combinations[:, : len(self.centred)]) @ self.uncentred
        own = np.abs(combinations[np.arange(len(columns)), columns])  # 1, unless the column has been rescaled
        allowed = np.maximum(RANK_TOLERANCE * self.centred[columns] * own, ROUNDING_TOLERANCE * cancelled)
        return np.asarray(np.maximum(allowed, ZERO_TOLERANCE))


def find_dependence(source: Source, basis: Basis, columns: Indices, width: int) -> Dependence:
    """Among these of the first `width` coefficients, in the rows that the basis's direction leaves.

    As in `rank.py`, a doubtful column is replaced by its residual and summed again, until it is sound or has vanished.
    """
    centre = basis.centre
    assert centre is not None
    pivots = np.empty(0, np.intp)
    relations = np.empty((0, len(centre)))
    sizes = None
    for _ in range(ROUNDS):
        found = least_squares_pass(source, basis, _unweighted)
        roots = np.sqrt(found.piece.matrix_of(found.sums).diagonal()[:width] / max(found.sums[kernel.WEIGHT], 1))
        if sizes is None:
            plain = roots / plain_scales(basis, len(centre))[:width]
            sizes = _Sizes(plain, plain + np.abs(centre[:width]))
        if (derived := basis.derived) is not None and (combinations := basis.combinations) is not None:
            has_vanished = (roots[derived] <= sizes.tolerances(derived, combinations)) & np.isin(derived, columns)
            pivots = np.r_[pivots, derived[has_vanished]]
            relations = np.vstack([relations, combinations[has_vanished]])
            columns = np.setdiff1d(columns, pivots)
            basis = replace(basis, derived=derived[~has_vanished], combinations=combinations[~has_vanished])
        if (better := Partialled(found, columns, tightly).better_basis(basis)) is None:
            break
        basis = better
    assert sizes is not None
    if basis.derived is not None and not len(basis.derived):
        basis = basis.plain()
    own = relations[np.arange(len(pivots)), pivots]
    return Dependence(basis, pivots, relations / own[:, None], sizes.tolerances(pivots, relations) / own, sizes.centred)
