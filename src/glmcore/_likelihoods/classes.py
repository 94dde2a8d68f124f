"""A response that is one of several classes. Everything here follows from the family's `ClassRows`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.predictors import PredictorCovariance, class_shares, class_weights, predictor_chunks
from .._data.source import Source
from .._optimise.estimate import Estimate
from .._types import Floats, Mask
from ..errors import InputError
from ..families.categorical import Categorical, ClassRows
from .base import Errors, MeanRows
from .row_values import live_rows, unweighted, weights_at
from .several import FEWEST_VALUES, Leverages, SeveralPredictors


class Probabilities(MeanRows):
    def __init__(self, rows: ClassRows) -> None:
        self.rows = rows
        self.means = np.exp(rows.log_mu)

    def slopes(self) -> Iterator[Floats]:
        return (self.rows.gradient(own[:, None] * self.means) for own in np.eye(len(self.means)))


class ClassLikelihood(SeveralPredictors):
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
            for part in predictor_chunks(len(group), self._values_a_row):
                rows = group[part]
                some = piece.take(rows)
                formulas = self._rows(some, eta[rows])
                information = formulas.information(class_shares(some.rows, self.classes))
                information = information[np.ix_(used, used)] * weights_at(piece.rows.weights, rows)
                yield Leverages(rows, used, information, covariance(some, used.tolist()), formulas.gaps(used))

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

    def _deviance_residuals(self, piece: Piece, eta: Floats) -> Floats:
        """A row of counts is measured against its own shares, as a binomial one is."""
        shares = class_shares(piece.rows, self.classes)
        squares = np.where(shares > 0, 2 * shares * (np.log(shares) - self._rows(piece, eta).log_mu), 0.0).sum(axis=0)
        return np.asarray(np.sqrt(squares.clip(0) * (1.0 if piece.rows.weights is None else piece.rows.weights)))

    def mean_interval(self, piece: Piece, eta: Floats, errors: Errors, reach: Any) -> dict[str, Floats]:
        """It rests on the log odds of each class against all the others."""
        own = np.eye(self.classes)[..., None]
        log_mu, se, lower, upper = np.empty((4, self.classes, len(eta)))
        for part in predictor_chunks(len(eta), own.size):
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
