"""Some training rows with one variable changed: the total effect on their means, and its gradient.

Everything here is a weighted sum over the rows, so that it adds over chunks.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._data.piece import Piece
from .._data.predictors import total_scores
from .._design.blocks import RowIndex, Rows
from .._design.inputs import Extent, per_unit_exposure
from .._design.schema import Prepared
from .._design.variation import Shift, Variation
from .._likelihoods import likelihood_of
from .._likelihoods.base import MeanRows
from .._optimise.estimate import Estimate
from .._results.training import check_inputs
from .._types import Floats

FIRST_STEP = 1e-5  # in standard deviations: it balances truncation and rounding in a central difference
SMALLEST_ETA = 1e-2  # A step in eta is FIRST_STEP of its size, which keeps it from any edge, or of this.
SHRINK = 30
MOST_SHRINKS = 12
# A second difference of eta is small if it is within these shares of its change and of its size.
BEND = 2e-4
ROUNDING = 1e-9
EDGE_SHRINKS = 3  # after these, rounding excuses no bend at the end of a range, or sqrt(x) would have a slope at 0


class Effect(NamedTuple):
    """On the mean, or on the probability of each class. What is not defined is NaN."""

    values: Floats
    gradients: Floats  # a row for each value, in the working coefficients
    moved: int = 1  # how many rows have a predictor that the change moves

    def plus(self, other: Effect) -> Effect:
        return Effect(self.values + other.values, self.gradients + other.gradients, self.moved + other.moved)


def _stencil(values: Floats, step: Floats, extent: Extent) -> tuple[Floats, Floats]:
    """Two points for each value, in steps from it: one on each side, or at an end of the range both inwards."""
    ends = [values - step < extent.low, values + step > extent.high]
    return np.select(ends, [1.0, -1.0], -1.0), np.select(ends, [2.0, -2.0], 1.0)


def exposed_rows(rows: Rows) -> RowIndex:
    """Those that take part: they have a weight, and any exposure."""
    weights = per_unit_exposure(rows).total_weights()
    return slice(None) if weights.all() else np.flatnonzero(weights)


class Counterfactuals:
    """Each live row counts by its weight, times any exposure."""

    def __init__(self, estimate: Estimate, prepared: Prepared, threads: int | None) -> None:
        self.estimate = estimate
        self.likelihood = likelihood_of(estimate)
        self.threads = threads
        self.variation = Variation(prepared, exposed_rows(prepared.rows))
        self.weights = per_unit_exposure(prepared.rows).total_weights()[self.variation.live]
        self.layout = Piece(prepared.rows, estimate.basis).layout
        count = self.likelihood.mean_count
        self.undefined = Effect(np.full(count, np.nan), np.full((count, len(estimate.working)), np.nan))

    @cached_property
    def checked(self) -> Variation:
        """The variation, after a check of the variables, which no fingerprint covers."""
        variation = self.variation
        encoded = variation.prepared.schema.encode_inputs(variation.inputs)
        check_inputs(self.estimate, variation.prepared, encoded, variation.live)
        return variation

    def _predicted(self, rows: Rows) -> tuple[Piece, Floats, Callable[[Floats | float], MeanRows]]:
        """The rows, their predictors with the rows last, and their means as a function of a shift in those."""
        piece = Piece(rows, self.estimate.basis, self.threads)
        eta = self.likelihood.estimable_predictor(piece)[0]
        return piece, np.atleast_2d(eta.T), self.likelihood.means_at(piece, eta)

    @cached_property
    def _as_fitted(self) -> tuple[Piece, Floats, Callable[[Floats | float], MeanRows]]:
        """With their response, by which the limit of a separated fit knows them for training rows."""
        return self._predicted(per_unit_exposure(self.variation.prepared.rows).take(self.variation.live))

    def _gradients(self, piece: Piece, settings: Iterable[tuple[MeanRows, Floats]]) -> Floats:
        """Of the total of each mean over these settings of the rows, each with its weights."""
        means, weights = zip(*settings, strict=True)
        by_mean = zip(*(each.slopes() for each in means), strict=True)
        return np.array([total_scores(piece, np.sum(list(map(np.multiply, own, weights)), axis=0)) for own in by_mean])

    def level_effects(self, settings: Iterable[Rows]) -> Iterator[Effect]:
        """The total mean of the rows under each later setting, minus that under the first."""

        def totals(rows: Rows) -> tuple[Floats, Floats, Floats]:
            piece, eta, means_at = self._predicted(rows)
            at = means_at(0.0)
            return at.means, self._gradients(piece, [(at, self.weights)]), np.where(np.isinf(eta), eta, 0)

        found = map(totals, settings)
        base_means, base_gradients, base_limits = next(found)
        for means, gradients, limits in found:
            # Rows that the change sends to a limit, or back from one, have an uncertainty that no gradient shows.
            is_smooth = np.array_equal(limits, base_limits)
            yield Effect((means - base_means) @ self.weights, gradients - base_gradients + (0 if is_smooth else np.nan))

    def along(self, directions: Floats) -> Effect:
        """The total derivative of each mean in each predictor, and its gradient along each direction."""
        piece, eta, means_at = self._as_fitted
        slopes = np.array([own @ self.weights for own in means_at(0.0).slopes()])
        size = np.abs(np.nan_to_num(eta, posinf=1, neginf=1)).max(axis=0).clip(SMALLEST_ETA)
        gradients = []
        for direction in directions:
            step = FIRST_STEP * size / (np.abs(direction).max() or 1.0)
            sides = [(means_at(side * direction[:, None] * step), side * self.weights / (2 * step)) for side in (1, -1)]
            gradients.append(self._gradients(piece, sides))
        return Effect(slopes, np.array(gradients))

    def total_information(self) -> float:
        piece = self._as_fitted[0]
        return float(self.likelihood.column_weights(piece, self.likelihood.estimable_predictor(piece)[0]).sum())

    def shift(self, name: str, values: Floats, moved: Collection[int]) -> Shift:
        """As `Variation.shift`. In a likelihood in parts, the offset has a row for each."""
        variation = self.checked
        shift = variation.shift(name, values, moved)
        before = variation.rows.design.offsets
        if not before:
            return shift
        offsets = np.zeros((1 + len(before), len(values)))
        offsets[0] = shift.offset
        if any(offset is not None for offset in before):
            after = variation.with_variable(name, values, moved).design.offsets
            for own, old, new in zip(offsets[1:], before, after, strict=True):
                if old is not None and new is not None:
                    own[:] = new - old
        return shift._replace(offset=offsets)

    def _moves(self, shift: Shift) -> Floats:
        """Of each predictor in each row."""
        coef = self.layout.by_predictor(self.estimate.finite)[:, shift.columns]
        return self.estimate.family._with_offset(np.asarray(shift.matrix @ coef.T).T, shift.offset)

    def _breaks_aliasing(self, shift: Shift) -> bool:
        aliasing = self.estimate.aliasing
        return aliasing is not None and bool((np.abs(shift.matrix @ aliasing.probe[shift.columns]) > 1).any())

    def _shift_gradients(self, shift: Shift, at: MeanRows, weights: Floats) -> Floats:
        """What a shift of the columns adds to the gradients at a setting."""
        sums = np.array([(own * weights) @ shift.matrix for own in at.slopes()])
        full = np.zeros((*sums.shape[:2], self.estimate.width))
        full[..., shift.columns] = sums
        return self.estimate.basis.row_from_caller(self.layout.total(full))

    def _straight_steps(
        self, values: Floats, extent: Extent, shift_to: Callable[[Floats], Shift]
    ) -> tuple[Floats, tuple[Floats, Floats], list[Shift]] | None:
        """Each row's step, its two points in those steps, and the shifts to them. None if there is no derivative.

        Steps shrink in the rows where eta bends, as log does. They stay in the variable's range, where a spline ends.
        """
        eta = self._as_fitted[1]
        step = np.full(len(values), FIRST_STEP * (values.std() or extent.high - extent.low or abs(values[0]) or 1))
        for shrinks in range(MOST_SHRINKS):
            step = np.maximum((np.abs(values) + step) - np.abs(values), np.spacing(np.abs(values)))  # exact
            points = a, b = _stencil(values, step, extent)
            shifts = [shift_to(values + point * step) for point in points]
            if self._breaks_aliasing(shifts[0]):
                break
            rise_a, rise_b = (self._moves(shift) / point for shift, point in zip(shifts, points, strict=True))
            rounding = ROUNDING * (1 + np.abs(eta)) * ((a == -b) | (shrinks < EDGE_SHRINKS))
            is_straight = np.abs(rise_a - rise_b) <= BEND * np.abs(rise_a + rise_b) + rounding
            if not (bent := (~is_straight & np.isfinite(eta)).any(axis=0)).any():
                return step, points, shifts
            step[bent] /= SHRINK
        return None

    def slope(self, values: Floats, extent: Extent, shift_to: Callable[[Floats], Shift]) -> Effect:
        """The total derivative, from a parabola through three points in each row."""
        if (found := self._straight_steps(values, extent, shift_to)) is None:
            return self.undefined
        piece, eta, means_at = self._as_fitted
        step, (a, b), shifts = found
        # f'(0) = w_a (f(a) - f(0)) + w_b (f(b) - f(0)), for any parabola f.
        shares = [b / (a * (b - a) * step), a / (b * (a - b) * step)]
        moves = np.nan_to_num([self._moves(shift) for shift in shifts])
        rates = np.einsum("sn,skn->kn", shares, moves)
        here = means_at(0.0)
        settings = [(means_at(move), share * self.weights) for move, share in zip(moves, shares, strict=True)]
        gradients = self._gradients(piece, [*settings, (here, -self.weights * (shares[0] + shares[1]))])
        for shift, setting in zip(shifts, settings, strict=True):
            gradients += self._shift_gradients(shift, *setting)
        totals = np.array([(own * rates).sum(axis=0) @ self.weights for own in here.slopes()])
        return Effect(totals, gradients, int(np.count_nonzero(rates[np.isfinite(eta)])))
