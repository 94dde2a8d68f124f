"""A response that is one of several classes. Everything here follows from the family's `ClassRows`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.predictors import PredictorCovariance, class_shares, class_weights
from .._data.source import Source
from .._design.blocks import row_chunks
from .._optimise.estimate import Estimate
from .._types import Floats, Indices, Mask
from ..errors import InputError
from ..families.categorical import Categorical, ClassRows
from .base import Errors, Likelihood, MeanRows, Measures
from .row_values import live_rows, unweighted, weights_at

SMALL_LEVERAGE = 0.01
SERIES_TERMS = 7  # below that leverage, so many give (I - H)^-power to rounding
FULL_LEVERAGE = 1 - 1e-6  # The inverse predates the fit's last step, so a leverage of 1 comes out only near it.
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
        return np.asarray(np.einsum("kjn,jmn->kmn", self.information, self.covariance))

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
        result = scores.copy()
        term = scores
        for j in range(SERIES_TERMS):
            term = (power + j) / (j + 1) * np.einsum("kmn,mn->kn", blocks, term)
            result += term
        high = np.flatnonzero(np.trace(blocks) > SMALL_LEVERAGE)  # They are few, as the traces add up to the rank.
        values, axes = np.linalg.eigh(self.information[..., high].T)
        roots = axes * np.sqrt(values.clip(0))[:, None]  # With W = R R', H has the eigenvalues of R'QR.
        covariance = self.covariance[..., high].T
        leverages, axes = np.linalg.eigh(roots.mT @ covariance @ roots)
        roots = roots @ axes
        leverages = np.where(leverages > FULL_LEVERAGE, np.nan, leverages.clip(np.finfo(float).tiny))
        gains = np.expm1(-power * np.log1p(-leverages)) / leverages
        own = scores[:, high].T[..., None]
        result[:, high] = (own + roots @ (gains[..., None] * (roots.mT @ covariance @ own)))[..., 0].T
        return result


class Probabilities(MeanRows):
    def __init__(self, rows: ClassRows) -> None:
        self.rows = rows
        self.means = np.exp(rows.log_mu)

    def slopes(self) -> Iterator[Floats]:
        return (self.rows.gradient(own[:, None] * self.means) for own in np.eye(len(self.means)))


class ClassLikelihood(Likelihood):
    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate)
        assert isinstance(estimate.family, Categorical)
        self.family = estimate.family
        self.classes = estimate.layout.predictors + 1
        self.mean_count = self.classes

    def _finite(self, piece: Piece, audit: bool = False) -> tuple[Floats, int]:
        coef = self.estimate.layout.by_predictor(self.estimate.working)
        values, fingerprint = piece.audited_predict(coef, audit=audit)
        return self.family._with_offset(values, piece.rows.offset), fingerprint

    def _rows_at(self, piece: Piece, eta: Floats) -> Callable[[Floats | float], ClassRows]:
        finite = eta.T
        if self.estimate.basis.direction is not None:  # Two infinite predictors do not say how their classes compare.
            finite = np.where(np.isnan(finite), np.nan, self._finite(piece)[0])
        moves = self.moves(piece)
        return lambda shift: self.family._rows(self.family, finite + shift, *moves)

    def _rows(self, piece: Piece, eta: Floats) -> ClassRows:
        return self._rows_at(piece, eta)(0.0)

    def predictor(self, piece: Piece, *, mean: bool = False, audit: bool = False) -> tuple[Floats, int]:
        eta, fingerprint = self._finite(piece, audit)
        if mean:
            return np.exp(self.family._rows(self.family, eta, *self.moves(piece)).log_mu).T, fingerprint
        return self.limits(piece, eta).T, fingerprint

    def headings(self, classes: Any, *, mean: bool) -> tuple[Any, ...]:
        return tuple(classes) if mean else self.family._predictor_labels(classes)

    @np.errstate(all="ignore")  # a row without weight may hold anything
    def scores(self, piece: Piece, eta: Floats, weights: Floats | None = None) -> Floats:
        scores = self._rows(piece, eta).gradient(class_shares(piece.rows, self.classes))
        scores *= replace(piece.rows, freq_weights=None).total_weights() if weights is None else weights
        scores[:, unweighted(piece)] = 0
        return scores

    @cached_property
    def _values_a_row(self) -> int:
        return max(self.classes**2, min(self.estimate.width, FEWEST_VALUES))

    def _leverages(self, piece: Piece, eta: Floats) -> Iterator[Leverages]:
        """Of the rows that have weight, a few at a time."""
        assert piece.rows.y is not None
        covariance = PredictorCovariance(piece, self.estimate.inverse)
        for group, used in self.family._groups(piece.rows.y, live_rows(piece.rows), self.classes - 1):
            for part in row_chunks(len(group), self._values_a_row):
                rows = group[part]
                some = piece.take(rows)
                formulas = self._rows(some, eta[rows])
                information = formulas.information(class_shares(some.rows, self.classes))
                information = information[np.ix_(used, used)] * weights_at(piece.rows.weights, rows)
                yield Leverages(rows, used, information, covariance(some, used.tolist()), formulas.gaps(used))

    @np.errstate(all="ignore")
    def _corrected(self, piece: Piece, eta: Floats, power: float) -> Floats:
        scores = self.scores(piece, eta)
        for leverages in self._leverages(piece, eta):
            scores[leverages.entries] = leverages.corrected(scores[leverages.entries], power)
        return scores

    def corrected_scores(self, piece: Piece, eta: Floats, power: float) -> tuple[Floats, int]:
        if np.isnan(scores := self._corrected(piece, eta, power)).any():
            raise InputError("Some rows have leverage 1, which leaves HC2 and HC3 undefined. Choose HC0 or HC1.")
        return scores, 0

    def column_weights(self, piece: Piece, eta: Floats) -> Floats:
        """Which rows a coefficient moves is the same for every class, so the prior weights serve for all."""
        return piece.rows.total_weights()

    def certainties(self, piece: Piece) -> tuple[Mask, Mask]:
        is_impossible = self.predictor(piece, mean=True)[0].T == 0
        ruled_out = (is_impossible & (class_shares(piece.rows, self.classes) > 0)).any(axis=0)
        return np.count_nonzero(~is_impossible, axis=0) == 1, ruled_out

    def residuals(self, piece: Piece, eta: Floats, kind: str) -> Floats:
        weights = np.ones(()) if piece.rows.weights is None else piece.rows.weights.astype(float)
        shares = class_shares(piece.rows, self.classes)
        return self.family._residuals(kind, shares.T, self._rows(piece, eta).log_mu.T, weights)

    @np.errstate(all="ignore")
    def influence(self, piece: Piece, eta: Floats) -> Measures:
        """A row's leverage is the trace of H, and det(I - H) takes the place of 1 - h (Lesaffre and Albert 1989)."""
        measures = Measures(*np.full((len(Measures._fields), len(eta)), np.nan))
        scores = self.scores(piece, eta)
        shares = class_shares(piece.rows, self.classes)
        # A row of counts is measured against its own shares, as a binomial one is.
        squares = np.where(shares > 0, 2 * shares * (np.log(shares) - self._rows(piece, eta).log_mu), 0.0).sum(axis=0)
        for leverages in self._leverages(piece, eta):
            rows = leverages.rows
            blocks = leverages.blocks
            own = scores[leverages.entries]
            corrected = leverages.corrected(own, 1.0)
            shift = np.einsum("kmn,mn->kn", leverages.covariance, corrected)
            square = squares[rows].clip(0) * weights_at(piece.rows.weights, rows)
            room = np.where(np.isnan(corrected[0]), np.nan, np.linalg.det(np.eye(len(blocks)) - blocks.T))
            measures.leverage[rows] = np.trace(blocks)
            measures.cooks_distance[rows] = (corrected * shift).sum(axis=0) / self.estimate.rank
            measures.standardized[rows] = np.sqrt(square / room)
            measures.studentized[rows] = np.sqrt(square + (own * shift).sum(axis=0))
        return measures

    def deletion_scores(self, piece: Piece, eta: Floats, leverage: Floats) -> Floats:
        return np.where(np.isnan(leverage), np.nan, self._corrected(piece, eta, 1.0))

    def mean_interval(self, piece: Piece, eta: Floats, errors: Errors, reach: Any) -> dict[str, Floats]:
        """It rests on the log odds of each class against all the others."""
        own = np.eye(self.classes)[..., None]
        log_mu, se, lower, upper = np.empty((4, self.classes, len(eta)))
        for part in row_chunks(len(eta), own.size):
            some = piece.take(part)
            rows = self._rows(some, eta[part])
            others = np.where(own, -np.inf, rows.log_mu)
            top = others.max(axis=1, keepdims=True)
            shares = np.exp(others - top)
            rest = shares.sum(axis=1, keepdims=True)
            log_mu[:, part] = rows.log_mu
            log_odds = rows.log_mu - (top + np.log(rest))[:, 0]
            error = errors(some, np.array([rows.gradient(contrast) for contrast in own - shares / rest]))
            se[:, part] = np.where(np.isfinite(log_odds), error, np.nan)
            lower[:, part], upper[:, part] = rows.limits(log_odds, reach * se[:, part])
        mu = np.exp(log_mu)
        return {"estimate": mu.T, "se": (se * mu * -np.expm1(log_mu)).T, "lower": lower.T, "upper": upper.T}

    def means_at(self, piece: Piece, eta: Floats) -> Callable[[Floats | float], MeanRows]:
        rows_at = self._rows_at(piece, eta)
        return lambda shift: Probabilities(rows_at(shift))

    def sufficient_rows(self, piece: Piece) -> Floats:
        _ = self.family.canonical_link
        return class_shares(piece.rows, self.classes)[1:]

    def _totals(self, source: Source, basis: Basis) -> Floats:
        return source.reduce(basis, partial(class_weights, self.classes))

    def pooled_deviance(self, source: Source) -> float | None:
        totals = self._totals(source, Basis(np.zeros(1)))
        return float(2 * totals[totals > 0] @ np.log(totals.sum() / totals[totals > 0]))

    def events(self, source: Source) -> float | None:
        return float(self._totals(source, self.estimate.basis).min())

    @np.errstate(all="ignore")
    def sparseness(self, dispersion: float, piece: Piece, eta: Floats) -> Floats:
        rows = live_rows(piece.rows)
        weights = weights_at(piece.rows.weights, rows)
        repeats = weights_at(piece.rows.freq_weights, rows)
        mu = np.exp(self._rows(piece, eta).log_mu[:, rows])
        shares = class_shares(piece.rows, self.classes)[:, rows]
        bias = np.fmin(dispersion * (1 - mu) / (6 * weights * mu), 1).sum(axis=0)
        least = -2 * weights * np.where(shares > 0, shares * np.log(shares), 0).sum(axis=0)
        return np.array([repeats @ bias, np.count_nonzero(least), repeats @ least])
