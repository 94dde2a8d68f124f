"""A response with one mean, whose row formulas are the kernel's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import is_random
from .._diagnose.shape import limits_of
from .._kernel import kernel
from .._types import Floats, Mask
from ..errors import InputError
from ..families import Binomial, Family, NegativeBinomial, Poisson
from ..families.base import RESIDUALS
from .base import Errors, Likelihood, MeanRows, Measures
from .row_values import informative_values, live_rows, unweighted, weights_at

# These bound the error of a leverage near 1: from rounding, and from the fit's last step, which the inverse predates.
ROUNDING = 1e-9
LAST_STEP = 1e-5
NO_RESIDUAL = 3e-6  # in standard deviations


def _deviance_at(family: Family, mean: float, piece: Piece) -> float:
    return float(piece.sums(family._at_means, piece.in_slots(np.array([mean])), kernel.WITH_DEVIANCE)[kernel.DEVIANCE])


class OneMeanRows(MeanRows):
    def __init__(self, model: kernel.Model, piece: Piece, eta: Floats, shift: Floats | float) -> None:
        self.eta = (eta[None] + shift)[0]
        self.values = partial(piece.row_values, model, eta=self.eta)

    @cached_property
    def means(self) -> Floats:  # type: ignore[override]
        return self.values(kernel.ROW_MEAN)[None]

    def slopes(self) -> Iterator[Floats]:
        slopes = self.values(kernel.ROW_SLOPE)
        slopes[np.isinf(self.eta)] = 0
        yield slopes[None]


class MeanLikelihood(Likelihood):
    def _values(self, piece: Piece, what: int, eta: Floats, weights: Floats | None = None) -> Floats:
        return informative_values(self.estimate, piece, what, eta, weights)

    def predictor(self, piece: Piece, *, mean: bool = False, audit: bool = False) -> tuple[Floats, int]:
        estimate = self.estimate
        model = estimate.family._model
        is_separated = estimate.basis.direction is not None
        fused = model if mean and not is_separated else None
        values, fingerprint = piece.audited_predict(estimate.working, offset=True, mean=fused, audit=audit)
        if is_separated:
            self.limits(piece, values[None])
            if mean:
                piece.row_values(model, kernel.ROW_MEAN, values, out=values)
        return values, fingerprint

    def headings(self, classes: Any, *, mean: bool) -> tuple[Any, ...]:
        return ()

    def scores(self, piece: Piece, eta: Floats, weights: Floats | None = None) -> Floats:
        return self._values(piece, kernel.ROW_SCORE, eta, weights)[None]

    def level_variances(self, piece: Piece) -> Floats | float:
        """A new level of a random effect has the last code, and all of that effect's variance."""
        if (strengths := self.estimate.strengths) is None:
            return 0.0
        effects = filter(is_random, reversed(piece.rows.design.blocks))
        variances = (~strengths.is_infinite / strengths.values)[::-1]
        total = np.zeros(piece.data.n)
        for block, variance in zip(effects, variances, strict=False):
            squares = 1.0 if block.by is None else np.square(block.by, dtype=float)
            total += np.where(block.codes == block.n_levels - 1, variance * squares, 0.0)
        return total

    def leverages(self, piece: Piece, eta: Floats, information: Floats) -> Floats:
        """w x'Cx, from each row's expected information w. One that is near 1 is 1 if its row has no residual."""
        leverage = self.within(piece)[1].quadratic_form(self.estimate.inverse)
        leverage += self.level_variances(piece)
        with np.errstate(all="ignore"):  # a row without weight may hold anything
            leverage *= information
        leverage[information == 0] = 0
        if len(near := np.flatnonzero(leverage > 1 - LAST_STEP)):
            residual = self._values(piece, kernel.ROW_PEARSON_RESIDUAL, eta)[near]
            is_exact = ~(np.abs(residual) > NO_RESIDUAL * self.estimate.dispersion**0.5)
            leverage[near[is_exact | (leverage[near] > 1 - ROUNDING)]] = 1
        return leverage

    def corrected_scores(self, piece: Piece, eta: Floats, power: float) -> tuple[Floats, int]:
        """A row of leverage 1 is fitted exactly whatever its variance, and would give 0 / 0. It keeps the model's."""
        scores = self._values(piece, kernel.ROW_SCORE, eta)
        information = self._values(piece, kernel.ROW_EXPECTED, eta)
        room = self.leverages(piece, eta, information)
        np.subtract(1, room, out=room)
        pinned = np.flatnonzero(room == 0)
        room[pinned] = 1
        scores[pinned] = np.sqrt(information[pinned] * self.estimate.dispersion)
        room **= power
        scores /= room
        return scores[None], len(pinned)

    def column_weights(self, piece: Piece, eta: Floats) -> Floats:
        return self._values(piece, kernel.ROW_EXPECTED, eta, piece.rows.total_weights())

    def certainties(self, piece: Piece) -> tuple[Mask, Mask]:
        eta = self.predictor(piece)[0]
        is_certain = np.isinf(eta)
        return is_certain, is_certain & (piece.rows.y != np.where(eta < 0, *limits_of(self.estimate.family)))

    def residuals(self, piece: Piece, eta: Floats, kind: str) -> Floats:
        if kind == "anscombe":
            from .anscombe import anscombe_residuals  # which loads scipy.special

            return anscombe_residuals(self.estimate, piece, eta)
        return piece.row_values(self.estimate.family._model, RESIDUALS[kind], eta, piece.rows.weights, out=eta)

    @np.errstate(all="ignore")
    def influence(self, piece: Piece, eta: Floats) -> Measures:
        """R's hatvalues, cooks.distance, rstandard and rstudent. Arithmetic in place keeps it below a pass."""
        estimate = self.estimate
        family = estimate.family
        leverage = self.leverages(piece, eta, self._values(piece, kernel.ROW_EXPECTED, eta))
        leverage[unweighted(piece)] = np.nan
        room = 1 - leverage
        room[room == 0] = np.nan
        deviance = self._values(piece, kernel.ROW_DEVIANCE_RESIDUAL, eta)
        shift = self._values(piece, kernel.ROW_PEARSON_RESIDUAL, eta)
        shift *= shift
        shift *= leverage
        shift /= room
        studentized = np.square(deviance)
        studentized += shift
        np.copysign(np.sqrt(studentized, out=studentized), deviance, out=studentized)
        shift /= room
        shift /= estimate.dispersion * estimate.df
        deviance /= np.sqrt(room, out=room)
        if not family.fixed_dispersion or isinstance(family, NegativeBinomial):  # by the scale without the row, as in R
            spare = estimate.df_resid - 1 if estimate.df_resid > 1 else np.nan
            studentized /= np.sqrt((estimate.deviance - deviance * deviance) / spare)
        deviance /= estimate.dispersion**0.5
        return Measures(leverage, shift, deviance, studentized)

    @np.errstate(all="ignore")
    def deletion_scores(self, piece: Piece, eta: Floats, leverage: Floats) -> Floats:
        """sqrt(w) d / (1 - h). As in R, d is the deviance residual, but with the score's sign under any link."""
        pull = np.sqrt(self._values(piece, kernel.ROW_EXPECTED, eta))
        pull *= self._values(piece, kernel.ROW_DEVIANCE_RESIDUAL, eta)
        pull = np.copysign(pull, self._values(piece, kernel.ROW_SCORE, eta))
        return np.asarray(pull / np.where(leverage < 1, 1 - leverage, np.nan))[None]

    def mean_interval(self, piece: Piece, eta: Floats, errors: Errors, reach: Any) -> dict[str, Floats]:
        """The means of the valid part of eta's interval. A mean that the family does not allow has no error."""
        family = self.estimate.family
        model = family._model
        lowest, highest = model.etas
        mu, slope = (piece.row_values(model, what, eta) for what in (kernel.ROW_MEAN, kernel.ROW_SLOPE))
        se = np.where((eta > lowest) & (eta < highest), errors(piece, None), np.nan)
        way = np.copysign(reach * se, slope)
        limits = []
        for end, edge in zip((eta - way, eta + way), model.means, strict=True):
            limit = piece.row_values(model, kernel.ROW_MEAN, end)
            limit[(end <= lowest) | (end >= highest)] = edge
            limits.append(limit)
        if model.has_pole:
            across_pole = np.abs(way) >= np.abs(eta)
            limits[0][across_pole], limits[1][across_pole] = model.means
        return {"estimate": mu, "se": np.abs(slope) * se, "lower": limits[0], "upper": limits[1]}

    def means_at(self, piece: Piece, eta: Floats) -> Callable[[Floats | float], MeanRows]:
        return partial(OneMeanRows, self.estimate.family._model, piece, eta)

    def sufficient_rows(self, piece: Piece) -> Floats:
        family = self.estimate.family
        if not family._model.canonical:
            raise InputError(f"X'(w y) is sufficient only under a canonical link, and {family.link.name} is not.")
        assert piece.rows.y is not None
        return piece.rows.y[None]

    def pooled_deviance(self, source: Source) -> float | None:
        family = self.estimate.family
        basis = Basis(np.zeros(1))
        survey = source.reduce(basis, Piece.survey, kernel.add_surveys)
        mean = survey[kernel.TOTAL_Y] / survey[kernel.TOTAL_WEIGHT]
        low, high = family._model.means
        return source.reduce(basis, partial(_deviance_at, family, mean)) if low < mean < high else None

    def events(self, source: Source) -> float | None:
        family = self.estimate.family
        if not isinstance(family, Binomial | Poisson | NegativeBinomial):
            return None
        survey = source.reduce(self.estimate.basis, Piece.survey, kernel.add_surveys)
        total = float(survey[kernel.TOTAL_Y])
        return min(total, survey[kernel.TOTAL_WEIGHT] - total) if isinstance(family, Binomial) else total

    @np.errstate(all="ignore")
    def sparseness(self, dispersion: float, piece: Piece, eta: Floats) -> Floats:
        """A row of expected count m, or in general 1 / cv^2, adds about 1 / (6 m), and never more than 1."""
        family = self.estimate.family
        rows = live_rows(piece.rows)
        weights = weights_at(piece.rows.weights, rows)
        repeats = weights_at(piece.rows.freq_weights, rows)
        mu = piece.row_values(family._model, kernel.ROW_MEAN, eta)[rows]
        variance = piece.row_values(family._model, kernel.ROW_VARIANCE, eta)[rows]
        if family.response != "binomial":
            size = weights * mu * mu / variance if family.support.low == 0 else np.inf
            return np.array([np.sum(repeats * np.fmin(dispersion / (6 * size), 1)), len(rows), 0])
        trials = weights if piece.rows.trials is None else piece.rows.trials[rows]
        bias = repeats @ np.fmin(dispersion / (6 * weights * variance), 1)
        return np.array([bias, np.count_nonzero(trials != 1), 0])
