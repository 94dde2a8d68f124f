"""The contract between a fitted likelihood and inference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.basis import HALF_MOVE
from .._data.piece import Piece
from .._data.source import Source
from .._optimise.estimate import Estimate
from .._types import Floats, Mask

# The direction moves each separated training row by at least 1. On timestamps, rounding alone can move a row by 1e-6.
MOVED = 1e-5

# The standard error of each row's gradient . predictors. Without a gradient it is that of the only predictor.
Errors = Callable[[Piece, Floats | None], Floats]


class Measures(NamedTuple):
    leverage: Floats
    cooks_distance: Floats
    standardized: Floats
    studentized: Floats


class Likelihood(ABC):
    """Every piece is in the estimate's basis, and `eta` is what `predictor` gave for it.

    What users see has the rows on its first axis. Scores and their like have the predictors first, and the rows last.
    """

    mean_count = 1  # of a row

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate

    def moves(self, piece: Piece) -> tuple[Floats | None, Floats | float]:
        """How any separating direction moves each predictor, and the least move in each row that counts."""
        basis = self.estimate.basis
        if basis.direction is None:
            return None, 0.0
        # A training row is either still or moved by 1, whatever the rounding.
        is_training = piece.rows.y is not None and piece.rows.total_weights() > 0
        return piece.predictors(basis.from_plain(basis.direction)), np.where(is_training, HALF_MOVE, MOVED)

    def limits(self, piece: Piece, eta: Floats) -> Floats:
        """The predictors, with what the separating direction moves set to infinity in place."""
        moves, least = self.moves(piece)
        if moves is not None:
            moved = (np.abs(moves) > least) & ~np.isnan(eta)
            eta[moved] = np.copysign(np.inf, moves[moved])
        return eta

    def at_limit(self, piece: Piece) -> Mask:
        """The rows whose mean is at an end of its range, because some coefficients diverge."""
        eta = self.predictor(piece)[0]
        return np.asarray(np.isinf(eta if eta.ndim == 2 else eta[:, None]).any(axis=1))

    def not_estimable(self, piece: Piece) -> Mask | None:
        """The rows that break a relation among the training columns, so that no prediction is right."""
        if self.estimate.aliasing is None:
            return None
        if piece.basis.derived is not None:  # Its columns would cancel in the probe, and far rows magnify the rounding.
            piece = Piece(piece.rows, piece.basis.plain(), piece.threads)
        broken: Mask = np.abs(piece.predict(self.estimate.aliasing.probe)) > 1
        return broken if piece.rows.y is None else broken & (piece.rows.total_weights() == 0)

    def estimable_predictor(self, piece: Piece, *, mean: bool = False, audit: bool = False) -> tuple[Floats, int]:
        """`predictor`, with NaN in the rows that are `not_estimable`."""
        values, fingerprint = self.predictor(piece, mean=mean, audit=audit)
        if (broken := self.not_estimable(piece)) is not None:
            values[broken] = np.nan
        return values, fingerprint

    def within(self, piece: Piece) -> tuple[Estimate, Piece]:
        """The estimate and the rows without any absorbed factors, in the columns that the inverse is for."""
        return self.estimate, piece

    def level_variances(self, piece: Piece) -> Floats | float:
        """What any absorbed levels, or new random ones, add to each row's variance of eta, at dispersion 1."""
        return 0.0

    @abstractmethod
    def predictor(self, piece: Piece, *, mean: bool = False, audit: bool = False) -> tuple[Floats, int]:
        """eta or the mean, offset included, and if `audit` the design's fingerprint.

        Rows that were skipped or hold NaN or infinity give NaN. Separated ones give their limit.
        """

    @abstractmethod
    def headings(self, classes: Any, *, mean: bool) -> tuple[Any, ...]:
        """Of the columns of eta or the mean. There are none if it is a vector."""

    @abstractmethod
    def scores(self, piece: Piece, eta: Floats, weights: Floats | None = None) -> Floats:
        """At the prior weights or those given. They are 0 in rows that have no weight or are separated."""

    @abstractmethod
    def corrected_scores(self, piece: Piece, eta: Floats, power: float) -> tuple[Floats, int]:
        """(I - H)^-power times the scores, for each row's leverages H; and how many rows have leverage 1."""

    @abstractmethod
    def column_weights(self, piece: Piece, eta: Floats) -> Floats:
        """Weights for X'WX that are positive in the rows which inform the coefficients, for each part if several."""

    @abstractmethod
    def certainties(self, piece: Piece) -> tuple[Mask, Mask]:
        """The rows whose response a separated limit is certain of, and those whose own response it rules out."""

    @abstractmethod
    def residuals(self, piece: Piece, eta: Floats, kind: str) -> Floats:
        """Of a kind that needs only each row itself. This may overwrite `eta`."""

    @abstractmethod
    def influence(self, piece: Piece, eta: Floats) -> Measures: ...

    @abstractmethod
    def deletion_scores(self, piece: Piece, eta: Floats, leverage: Floats) -> Floats:
        """The scores whose Newton step is the change from leaving each row out."""

    @abstractmethod
    def mean_interval(self, piece: Piece, eta: Floats, errors: Errors, reach: Any) -> dict[str, Floats]:
        """Each mean's `estimate` and `se`, and `lower` and `upper` at so many standard errors on a link's scale."""

    @abstractmethod
    def means_at(self, piece: Piece, eta: Floats) -> Callable[[Floats | float], MeanRows]:
        """The rows' means as a function of what is added to their predictors."""

    @abstractmethod
    def sufficient_rows(self, piece: Piece) -> Floats:
        """The response, as it multiplies each predictor in the log-likelihood. Raises if it does not."""

    @abstractmethod
    def pooled_deviance(self, source: Source) -> float | None:
        """That of giving every row the mean response, if that is valid. The source has only the intercept."""

    @abstractmethod
    def events(self, source: Source) -> float | None:
        """The total count, or that of the rarest outcome. None if the response is not a count."""

    @abstractmethod
    def sparseness(self, dispersion: float, piece: Piece, eta: Floats) -> Floats:
        """Roughly how far the deviance's mean may lie from its degrees of freedom; the rows that are not of a single
        trial; and the deviance of giving each row its own response."""


class MeanRows(ABC):
    """Some rows' means, or each class's probability, and their derivatives. Rows are on the last axis."""

    means: Floats

    @abstractmethod
    def slopes(self) -> Iterator[Floats]:
        """For each mean, its derivative in each predictor. It is 0 at a limit."""
