"""Leverages and influence for rows that have several linear predictors."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from math import ceil, log
from typing import NamedTuple

import numpy as np

from .._data.piece import Piece
from .._data.predictors import row_products
from .._types import Floats, Indices
from .base import Likelihood, Measures

SMALL_LEVERAGE = 0.1  # Below it, a series gives (I - H)^-power in fewer steps than its eigenvalues take.
LEFT_OF_SERIES = 1e-14  # relative
FULL_LEVERAGE = 1 - 1e-6  # The inverse predates the fit's last step, so a leverage of 1 comes out only near it.
OVER_FULL = 1.01  # which that error cannot reach, but an observed information can
FEWEST_VALUES = 64  # that a row is reckoned to hold while its leverages are found, which bounds its copy


class Leverages(NamedTuple):
    """H = W Q for some rows, from each one's information W and the covariance Q of its predictors."""

    rows: Indices
    predictors: Indices  # that these rows depend on
    information: Floats
    covariance: Floats
    gaps: Floats | None  # between two predictors that cannot cross

    @property
    def entries(self) -> tuple[Indices, ...]:
        """Of their scores among all."""
        return np.ix_(self.predictors, self.rows)

    @property
    def blocks(self) -> Floats:
        return row_products(self.information, self.covariance)

    def corrected(self, scores: Floats, power: float) -> Floats:
        """(I - H)^-power times these rows' scores. It is NaN where some leverage is 1.

        Deleting a row moves its predictors by minus Q times this. For the only row of an ordered class, that would
        take its thresholds far past each other, so a Lagrange multiplier stops them where they meet.
        """
        result = self._inflated(scores, power)
        if self.gaps is None:
            return result
        closing = self.covariance[1] - self.covariance[0]
        excess = (closing * result).sum(axis=0) - self.gaps
        if not (crosses := excess > 0).any():
            return result
        pull = self._inflated(np.outer([-1.0, 1.0], crosses), power)
        return result - pull * np.where(crosses, excess / (closing * pull).sum(axis=0), 0.0)

    def _inflated(self, scores: Floats, power: float) -> Floats:
        blocks = self.blocks
        largest = np.sqrt(np.abs(np.einsum("kmn,mkn->n", blocks, blocks)))  # No eigenvalue is larger.
        ratio = largest.max(where=largest <= SMALL_LEVERAGE, initial=LEFT_OF_SERIES)
        result = scores.copy()
        term = scores
        for j in range(ceil(log(LEFT_OF_SERIES) / log(ratio))):
            term = (power + j) / (j + 1) * np.einsum("kmn,mn->kn", blocks, term)
            result += term
        high = np.flatnonzero(largest > SMALL_LEVERAGE)  # They are few, as the traces add up to the rank.
        # With Q = R R', H has the eigenvalues of R'WR. An observed W may have negative ones, and so no root.
        values, axes = np.linalg.eigh(self.covariance[..., high].T)
        roots = axes * np.sqrt(values.clip(0))[:, None]
        information = self.information[..., high].T
        leverages, axes = np.linalg.eigh(roots.mT @ information @ roots)
        roots = roots @ axes
        gains = np.where(leverages == 0, power, np.expm1(-power * np.log1p(-leverages)) / leverages)
        gains[leverages > FULL_LEVERAGE] = np.nan
        # Beyond 1, the other rows' information is indefinite, and one step says nothing of the fit without this row.
        gains[leverages > OVER_FULL] = 0
        own = scores[:, high].T[..., None]
        result[:, high] = (own + information @ roots @ (gains[..., None] * (roots.mT @ own)))[..., 0].T
        return result


class SeveralPredictors(Likelihood):
    @abstractmethod
    def _leverages(self, piece: Piece, eta: Floats) -> Iterator[Leverages]:
        """Of the rows that have weight, a few at a time."""

    @abstractmethod
    def _deviance_residuals(self, piece: Piece, eta: Floats) -> Floats: ...

    @np.errstate(all="ignore")
    def _corrected(self, piece: Piece, eta: Floats, power: float) -> Floats:
        scores = self.scores(piece, eta)
        for leverages in self._leverages(piece, eta):
            scores[leverages.entries] = leverages.corrected(scores[leverages.entries], power)
        return scores

    @np.errstate(all="ignore")
    def influence(self, piece: Piece, eta: Floats) -> Measures:
        """A row's leverage is the trace of H, and det(I - H) takes the place of 1 - h (Lesaffre and Albert 1989)."""
        measures = Measures(*np.full((len(Measures._fields), len(eta)), np.nan))
        scores = self.scores(piece, eta)
        residuals = self._deviance_residuals(piece, eta)
        for leverages in self._leverages(piece, eta):
            rows = leverages.rows
            blocks = leverages.blocks
            own = scores[leverages.entries]
            corrected = leverages.corrected(own, 1.0)
            shift = np.einsum("kmn,mn->kn", leverages.covariance, corrected)
            square = residuals[rows] ** 2
            room = np.where(np.isnan(corrected[0]), np.nan, np.linalg.det(np.eye(len(blocks)) - blocks.T))
            measures.leverage[rows] = np.trace(blocks)
            measures.cooks_distance[rows] = (corrected * shift).sum(axis=0) / self.estimate.rank
            measures.standardized[rows] = residuals[rows] / np.sqrt(room)
            measures.studentized[rows] = np.copysign(np.sqrt(square + (own * shift).sum(axis=0)), residuals[rows])
        return measures

    def deletion_scores(self, piece: Piece, eta: Floats, leverage: Floats) -> Floats:
        return np.where(np.isnan(leverage), np.nan, self._corrected(piece, eta, 1.0))
