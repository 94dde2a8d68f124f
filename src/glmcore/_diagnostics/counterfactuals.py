"""The training rows with one variable changed: the average effect on the mean, and its gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._data.piece import Piece
from .._design.blocks import RowIndex, Rows
from .._design.inputs import per_unit_exposure
from .._design.variation import Shift, Variation
from .._inference.classes import one_predictor
from .._inference.prediction import class_log_probabilities, estimable_predictor
from .._kernel import kernel
from .._results.training import Training
from .._types import Floats
from ..families.multinomial import log_probabilities, with_baseline

FIRST_STEP = 1e-5  # in standard deviations: it balances truncation and rounding in a central difference
SHRINK, MOST_SHRINKS = 30, 12
BEND, ROUNDING = 2e-4, 1e-9  # a second difference of eta is small if within these shares of its change and its size
EDGE_SHRINKS = 3  # after these, rounding excuses no bend at the end of a range, or sqrt(x) would have a slope at 0

Setting = tuple[Floats, Floats]  # each row's eta, and what its mean counts for


class Effect(NamedTuple):
    """On the mean, or on the probability of each class."""

    values: Floats
    gradients: Floats | None  # a row for each value, in the working coefficients; None if there are no standard errors


def _totals(values: Floats) -> Floats:
    return np.atleast_1d(values.sum(axis=0))


def _stencil(values: Floats, step: Floats) -> tuple[Floats, Floats]:
    """Two points for each value, in steps from it: one on each side, or at an end of the range both inwards."""
    ends = [values - step < values.min(), values + step > values.max()]
    return np.select(ends, [1.0, -1.0], -1.0), np.select(ends, [2.0, -2.0], 1.0)


class Counterfactuals:
    """Only the rows of positive weight take part. Each counts by its weight, times any exposure."""

    def __init__(self, training: Training) -> None:
        self.training, self.estimate, self.prepared = training, training.estimate, training.prepared
        self.piece, eta = training.predictor()
        if self.piece.rows.offsets.exposure is not None:
            self.piece = Piece(per_unit_exposure(self.piece.rows), self.estimate.basis, self.piece.threads)
            eta = estimable_predictor(self.estimate, self.piece)[0]
        self.eta = self._scaled(self.piece, eta)
        self.undefined = Effect(np.full(self.eta[0].size, np.nan), None)
        total = self.piece.rows.total_weights()
        self.live: RowIndex = slice(None) if total.all() else np.flatnonzero(total)
        self.variation = Variation(self.prepared, self.live)
        self.shares = total / total.sum()

    def _scaled(self, piece: Piece, eta: Floats) -> Floats:
        """What the other methods take as eta."""
        return eta

    def weighted(self, piece: Piece, what: int, eta: Floats, shares: Floats) -> Floats:
        """The mean or one of its derivatives, times each row's share. The derivatives are 0 at a limit."""
        values = piece.row_values(self.estimate.family._model, what, eta)
        values[(shares == 0) | (np.isinf(eta) & (what != kernel.ROW_MEAN))] = 0
        return values * shares

    @cached_property
    def checked(self) -> Variation:
        """The variation, after a check of the variables, which no fingerprint covers."""
        self.training.check_inputs(self.prepared.schema.encode_inputs(self.variation.inputs), self.live)
        return self.variation

    def _predicted(self, rows: Rows) -> tuple[Piece, Floats]:
        piece = Piece(rows, self.estimate.basis, self.piece.threads)
        return piece, self._scaled(piece, estimable_predictor(self.estimate, piece)[0])

    @cached_property
    def _as_fitted(self) -> tuple[Piece, Floats]:
        return self._predicted(self.variation.rows)

    def _shifted(self, eta: Floats, shift: Shift) -> Floats:
        return np.asarray(eta + (shift.matrix @ self.estimate.finite[shift.columns] + shift.offset))

    def _breaks_aliasing(self, shift: Shift) -> bool:
        aliasing = self.estimate.aliasing
        return aliasing is not None and bool((np.abs(shift.matrix @ aliasing.probe[shift.columns]) > 1).any())

    def _column_sums(self, piece: Piece) -> Callable[[Floats], Floats]:
        """Return X'u as a function of u."""
        return lambda u: piece.score_of(piece.products(u=u))

    def _mean_gradient(self, piece: Piece, sums: Callable[[Floats], Floats], *settings: Setting) -> Floats:
        """The gradient of the settings' total mean, where all have the columns whose X'u is `sums`."""
        return sums(np.sum([self.weighted(piece, kernel.ROW_SLOPE, *each) for each in settings], axis=0))[None]

    def _shift_gradient(self, piece: Piece, shift: Shift, setting: Setting) -> Floats:
        """What a shift of the columns adds to a setting's gradient."""

        def sums(u: Floats) -> Floats:
            full = np.zeros(piece.data.width)
            full[shift.columns] = u @ shift.matrix
            return full

        return self.estimate.basis.row_from_caller(self._mean_gradient(piece, sums, setting))

    def level_effects(self, settings: Iterable[Rows]) -> Iterator[Effect]:
        """The average mean of the rows under each later setting, minus that under the first."""
        shares = self.shares[self.live]

        def averages(rows: Rows) -> tuple[Floats, Floats, Floats]:
            piece, eta = self._predicted(rows)
            means = self.weighted(piece, kernel.ROW_MEAN, eta, shares)
            gradient = self._mean_gradient(piece, self._column_sums(piece), (eta, shares))
            return means, gradient, np.where(np.isinf(eta), eta, 0)

        found = map(averages, settings)
        base_means, base_gradient, base_limits = next(found)
        for means, gradient, limits in found:
            # Rows that the change sends to a limit, or back from one, have an uncertainty that no gradient shows.
            is_smooth = np.array_equal(limits, base_limits)
            yield Effect(_totals(means - base_means), gradient - base_gradient if is_smooth else None)

    def slope(self, values: Floats, shift_to: Callable[[Floats], Shift]) -> Effect:
        """The average derivative, from a parabola through three points in each row.

        Steps shrink in the rows where eta bends, as log does. They stay in the variable's range, where a spline ends.
        """
        shares = self.shares[self.live]
        piece, eta = self._as_fitted
        step = np.full(len(values), FIRST_STEP * (values.std() or abs(values[0]) or 1))
        for shrinks in range(MOST_SHRINKS):
            step = np.maximum((np.abs(values) + step) - np.abs(values), np.spacing(np.abs(values)))  # exact
            a, b = _stencil(values, step)
            shift_a = shift_to(values + a * step)
            shift_b = shift_to(values + b * step)
            if self._breaks_aliasing(shift_a):
                return self.undefined
            eta_a = self._shifted(eta, shift_a)
            eta_b = self._shifted(eta, shift_b)
            rise_a, rise_b = ((other - eta).T / side for other, side in ((eta_a, a), (eta_b, b)))
            rounding = ROUNDING * (1 + np.abs(eta.T)) * ((a == -b) | (shrinks < EDGE_SHRINKS))
            is_straight = np.abs(rise_a - rise_b) <= BEND * np.abs(rise_a + rise_b) + rounding
            if not (bent := (~is_straight & np.isfinite(eta.T)).reshape(-1, len(eta)).any(axis=0)).any():
                break
            step[bent] /= SHRINK
        else:
            return self.undefined
        # f'(0) = w_a (f(a) - f(0)) + w_b (f(b) - f(0)), for any parabola f.
        weight_a = b / (a * (b - a) * step)
        weight_b = a / (b * (a - b) * step)
        slopes = np.where(np.isfinite(eta), (weight_a * a * rise_a + weight_b * b * rise_b).T, 0)
        if not slopes.any() and self.estimate.working.any():
            return self.undefined  # a staircase such as floor(x), which has an effect and no slope
        at_a = eta_a, shares * weight_a
        at_b = eta_b, shares * weight_b
        gradient = (
            self._mean_gradient(piece, self._column_sums(piece), at_a, at_b, (eta, -shares * (weight_a + weight_b)))
            + self._shift_gradient(piece, shift_a, at_a)
            + self._shift_gradient(piece, shift_b, at_b)
        )
        return Effect(_totals(self.weighted(piece, kernel.ROW_SLOPE, eta, shares) * slopes), gradient)


class ClassCounterfactuals(Counterfactuals):
    """Here eta is each class's log-probability, so that the mean and its derivative are both exp(eta)."""

    def _scaled(self, piece: Piece, eta: Floats) -> Floats:
        return class_log_probabilities(self.estimate, piece, eta)

    def weighted(self, piece: Piece, what: int, eta: Floats, shares: Floats) -> Floats:
        return np.exp(eta) * shares[:, None]

    def _shifted(self, eta: Floats, shift: Shift) -> Floats:
        coef = self.estimate.finite.reshape(self.estimate.basis.predictors, -1)
        return log_probabilities(eta + with_baseline(shift.matrix @ coef[:, shift.columns].T))

    def _column_sums(self, piece: Piece) -> Callable[[Floats], Floats]:
        return super()._column_sums(one_predictor(self.estimate, piece))

    def _mean_gradient(self, piece: Piece, sums: Callable[[Floats], Floats], *settings: Setting) -> Floats:
        """Raising the predictor of class m takes mu_k mu_m from each other class k."""
        count = self.estimate.basis.predictors + 1
        means = [(np.exp(eta.T), shares) for eta, shares in settings]
        gradient = np.zeros((count, count, piece.data.width))
        for k, m in combinations(range(count), 2):
            gradient[k, m] = gradient[m, k] = -sums(np.sum([shares * mu[k] * mu[m] for mu, shares in means], axis=0))
        gradient[np.diag_indices(count)] = -gradient.sum(axis=1)
        return gradient[:, 1:].reshape(count, -1)
