"""A likelihood in parts. Its derivatives are the kernel's, and its moments are those of `PartRows`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._data.predictors import PredictorCovariance
from .._data.source import Source
from .._design.blocks import Rows, row_chunks
from .._messages import choose
from .._optimise.estimate import Estimate
from .._types import Floats, Mask
from ..errors import InputError
from ..families import Distributional
from ..families.part_rows import PartRows
from ..families.part_terms import PartTerms, row_terms
from .base import Errors, MeanRows
from .row_values import live_rows, unweighted
from .several import FEWEST_VALUES, Leverages, SeveralPredictors

RESIDUALS = ("deviance", "pearson", "response")
SATURATING_STEPS = 12  # of Newton's method on one row's mean, which begins at its response
LONGEST_STEP = 2.0  # of those, since far from the best mean the curvature is no guide


def _precisions_of(family: Distributional, rows: Rows) -> Floats | float:
    """A sampling weight shapes no distribution."""
    values: Floats | float = family._precisions(rows.as_repeats().weights)
    return values


class OverallMean(MeanRows):
    def __init__(self, rows: PartRows) -> None:
        self.rows = rows
        self.means = rows.mean[None]

    def slopes(self) -> Iterator[Floats]:
        yield self.rows.slopes()


class PartLikelihood(SeveralPredictors):
    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate)
        assert isinstance(estimate.family, Distributional)
        self.family = estimate.family

    def rows(self, piece: Piece, eta: Floats) -> PartRows:
        return PartRows(self.family, eta.T, _precisions_of(self.family, piece.rows))

    def _broken(self, piece: Piece) -> Mask | None:
        """For each part, the rows that break a relation among its training columns, as a hurdle's own zeros may."""
        if self.estimate.aliasing is None:
            return None
        plain = Piece(piece.rows, piece.basis.plain(), piece.threads)
        return np.asarray(np.abs(plain.predictors(self.estimate.aliasing.probe)) > 1)

    @np.errstate(all="ignore")
    def predictor(self, piece: Piece, *, mean: bool = False, audit: bool = False) -> tuple[Floats, int]:
        """A part that cannot be predicted is NaN. The mean may be known without it."""
        eta, fingerprint = piece.audited_predict(piece.layout.by_predictor(self.estimate.working), audit=audit)
        eta = piece.with_offsets(eta)
        eta[:, ~np.isfinite(eta).all(axis=0)] = np.nan
        eta = self.limits(piece, eta)
        if (broken := self._broken(piece)) is not None:
            eta[broken] = np.nan
        if self.family.zeros == "hurdle" and (exposure := piece.rows.offsets.exposure) is not None:
            eta[1, exposure == 0] = -np.inf  # Without exposure there is no event, though a truncated count is never 0.
        return (self.rows(piece, eta.T).mean if mean else eta.T), fingerprint

    def at_limit(self, piece: Piece) -> Mask:
        """An inflation or a dispersion that vanishes leaves an ordinary mean."""
        return super().at_limit(piece) & np.isin(self.predictor(piece, mean=True)[0], (0, np.inf))

    def not_estimable(self, piece: Piece) -> Mask | None:
        if (broken := self._broken(piece)) is None:
            return None
        is_unknown: Mask = broken.any(axis=0) & np.isnan(self.predictor(piece, mean=True)[0])
        return is_unknown if piece.rows.y is None else is_unknown & (piece.rows.total_weights() == 0)

    def headings(self, classes: Any, *, mean: bool) -> tuple[Any, ...]:
        return () if mean else self.family.parts

    def part(self, eta: Floats, name: str, *, mean: bool) -> Floats:
        """That part's predictor, or its value on its own scale."""
        own = np.ascontiguousarray(eta[:, self.family.parts.index(name)])
        return self.family.link_of(name).inverse(own) if mean else own

    def _terms(self, piece: Piece, eta: Floats, weights: Floats | None = None) -> PartTerms:
        """At the prior weights or those given, of which only a part may be a precision."""
        rows = piece.rows
        assert rows.y is not None
        precision = _precisions_of(self.family, rows)
        terms = row_terms(self.family._model, eta.T, rows.y, None if isinstance(precision, float) else precision)
        if weights is None and rows.weights is not None:
            weights = rows.weights
        for values in terms:
            if weights is not None:
                values *= weights / precision
            values[..., unweighted(piece)] = 0
        return terms

    @np.errstate(all="ignore")  # a row without weight may hold anything
    def scores(self, piece: Piece, eta: Floats, weights: Floats | None = None) -> Floats:
        return self._terms(piece, eta, weights).scores

    def _leverages(self, piece: Piece, eta: Floats) -> Iterator[Leverages]:
        covariance = PredictorCovariance(piece, self.estimate.inverse)
        live = live_rows(piece.rows)
        for part in row_chunks(len(live), min(self.estimate.width, FEWEST_VALUES)):
            rows = live[part]
            some = piece.take(rows)
            information = self._terms(some, eta[rows]).information
            yield Leverages(rows, np.arange(len(information)), information, covariance(some), None)

    @np.errstate(all="ignore")
    def corrected_scores(self, piece: Piece, eta: Floats, power: float) -> tuple[Floats, int]:
        """A row of leverage 1 keeps the model's variance, as where there is one mean."""
        scores = self._corrected(piece, eta, power)
        pinned = np.flatnonzero(np.isnan(scores).any(axis=0))
        terms = self._terms(piece.take(pinned), eta[pinned])
        scores[:, pinned] = np.copysign(np.sqrt(np.abs(terms.information.diagonal().T)), terms.scores)
        return scores, len(pinned)

    @np.errstate(all="ignore")
    def column_weights(self, piece: Piece, eta: Floats) -> Floats:
        information = self._terms(piece, eta, piece.rows.total_weights()).information
        return np.abs(information.diagonal().T)

    @np.errstate(all="ignore")
    def certainties(self, piece: Piece) -> tuple[Mask, Mask]:
        rows = self.rows(piece, self.predictor(piece)[0])
        is_certain = rows.variance == 0
        return is_certain, is_certain & (piece.rows.y != rows.mean)

    def _saturated(self, piece: Piece, eta: Floats) -> Floats:
        """Each row's log-likelihood where its mean and any zeros suit it best, at its own dispersion."""
        family = self.family
        y = piece.rows.y
        assert y is not None
        best = eta.copy()
        best[:, 0] = family.link(y)
        if family.zeros is not None:
            best[:, 1] = np.where((y == 0) == (family.zeros == "zero"), np.inf, -np.inf)
        if family._is_truncated:
            best[y == 1, 0] = -np.inf
        for _ in range(0 if family._peaks_at_response else SATURATING_STEPS):
            terms = self._terms(piece, best)
            steps = np.nan_to_num(terms.scores[0] / np.abs(terms.pairs[0]))
            best[:, 0] += steps.clip(-LONGEST_STEP, LONGEST_STEP)
        return self._terms(piece, best).loglik

    def _row_deviances(self, piece: Piece, eta: Floats) -> Floats:
        family = self.family
        if family.support.low >= 0:
            return 2 * (self._saturated(piece, eta) - self._terms(piece, eta).loglik)
        # A Gaussian response may lie beyond the means that its link can give.
        rows = self.rows(piece, eta)
        weights = 1.0 if piece.rows.weights is None else piece.rows.weights
        return np.asarray(weights * (np.asarray(piece.rows.y) - rows.mu) ** 2 / rows.dispersion)

    def _deviance_residuals(self, piece: Piece, eta: Floats) -> Floats:
        sizes = np.sqrt(self._row_deviances(piece, eta).clip(0))
        errors = np.asarray(piece.rows.y) - self.rows(piece, eta).mean
        return np.asarray(np.where(np.isnan(eta).all(axis=1), np.nan, np.copysign(sizes, errors)))

    @np.errstate(all="ignore")
    def residuals(self, piece: Piece, eta: Floats, kind: str) -> Floats:
        kind = choose(f"kind of {self.family.name} residual", kind, RESIDUALS)
        if kind == "deviance":
            return self._deviance_residuals(piece, eta)
        rows = self.rows(piece, eta)
        errors: Floats = np.asarray(piece.rows.y) - rows.mean
        if kind == "response":
            return errors
        weights = 1.0 if piece.rows.weights is None else piece.rows.weights / rows.precision
        return np.where(errors == 0, 0.0, errors * np.sqrt(weights / rows.variance))

    def mean_interval(self, piece: Piece, eta: Floats, errors: Errors, reach: Any) -> dict[str, Floats]:
        """On the log scale if zeros have a part, and otherwise on the link's."""
        rows = self.rows(piece, eta)
        if self.family.zeros is None:
            return self.part_interval(piece, eta, "mean", errors, reach, mean=True)
        se = np.where(rows.mean > 0, errors(piece, rows.slopes()[None])[0], np.nan)
        ratios = np.exp(reach * se / rows.mean)
        return {"estimate": rows.mean, "se": se, "lower": rows.mean / ratios, "upper": rows.mean * ratios}

    @np.errstate(all="ignore")
    def part_interval(
        self, piece: Piece, eta: Floats, name: str, errors: Errors, reach: Any, *, mean: bool
    ) -> dict[str, Floats]:
        """As `mean_interval`, for what `part` gives."""
        family = self.family
        own = self.part(eta, name, mean=False)
        picks = np.array([[float(each == name)] for each in family.parts])
        se = np.where(np.isfinite(own), errors(piece, picks[None])[0], np.nan)
        if not mean:
            return {"estimate": own, "se": se, "lower": own - reach * se, "upper": own + reach * se}
        link = family.link_of(name)
        slopes = link.inverse_derivative(own)
        way = np.copysign(reach * se, slopes)
        lowest, highest = family._model.etas if name == "mean" else (-np.inf, np.inf)
        lower, upper = (link.inverse((own + side * way).clip(lowest, highest)) for side in (-1, 1))
        return {"estimate": link.inverse(own), "se": np.abs(slopes) * se, "lower": lower, "upper": upper}

    def means_at(self, piece: Piece, eta: Floats) -> Callable[[Floats | float], MeanRows]:
        return lambda shift: OverallMean(PartRows(self.family, eta.T + shift))

    def sufficient_rows(self, piece: Piece) -> Floats:
        raise InputError(f"X'(w y) is not sufficient in a {self.family.name} model, which has several parts.")

    def pooled_deviance(self, source: Source) -> float | None:
        return None

    def events(self, source: Source) -> float | None:
        """The zeros or the other rows, whichever are fewer, if a part tells them apart."""
        if self.family.zeros is None:
            return None
        return float(source.reduce(self.estimate.basis, _zeros_and_others).min())

    def sparseness(self, dispersion: float, piece: Piece, eta: Floats) -> Floats:
        raise InputError(f"The deviance of a {self.family.name} model is -2 loglik, which tests nothing by itself.")


def _zeros_and_others(piece: Piece) -> Floats:
    return np.bincount(np.asarray(piece.rows.y != 0), piece.rows.total_weights(), 2).astype(float)
