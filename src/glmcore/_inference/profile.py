"""Profile-likelihood intervals: how far a coefficient can go before the deviance has risen by a chi-square quantile.

The signed root of that rise is nearly straight in the coefficient, with the standard error as its slope. So the Wald
limit is the first guess, and secants find the rest in a refit or two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf, isfinite, isnan, nan

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Rows
from .._diagnose.rank import unit_gram
from .._kernel import kernel
from .._linalg.unit_rows import unit_rows
from .._optimise.control import Control
from .._optimise.estimate import Estimate
from .._optimise.problem import Problem, pose
from .._optimise.run import Shrinkage, run_loop
from .._types import Floats, Indices
from ..errors import ConvergenceError, InputError
from .held_firth import HeldFirth
from .refit import DEVIANCE_TOL, fixed_bounds, solve_from

ACCURACY = 1e-7  # of a limit, in standard errors
FARTHEST = 1e9  # standard errors; a profile that is still below the cutoff there has levelled off
MOST_REFITS = 100
MOST_FAILURES = 8
FAINT_RIDGE = 1e-12  # beside a column's sum of squares
FEW_ROWS = 500  # with so few, a link that is not canonical can give several maxima, so refits start twice
GROWTH = 4  # of the distance at each step, at most, until the limit is bracketed
LEVEL = 1e-9  # a change in the root over such a step, below which the profile has levelled off
FIRST_RETREAT = 0.01  # of the way back, after one failed refit. Later failures go half of the way.
PARABOLIC = 1e-2  # a distance from the cutoff within which the parabola's correction bounds its error
FAR_MOVE = 12.0  # of a logarithm or a logit, in a typical row: its likelihood has then all but levelled off
FAR_ERRORS = 3.0  # or so many standard errors, if that is more, since the other coefficients may make up for it
CLOSED = 1e-11  # the relative width of a bracket that has closed on an edge of the valid means


def profile_intervals(estimate: Estimate, source: Source, level: float) -> Floats:
    """Lower and upper limits for each coefficient: NaN if it is aliased, and infinite on a side where it diverges."""
    from scipy.special import ndtri

    cutoff = -float(ndtri((1 - level) / 2))
    dispersion = estimate.dispersion
    limits = np.full((len(estimate.finite), 2), nan)
    if not dispersion > 0:
        return limits if np.isnan(dispersion) else estimate.coef[:, None].repeat(2, axis=1)
    limits[estimate.is_fixed] = estimate.finite[estimate.is_fixed, None]
    for j in np.flatnonzero(estimate.is_counted).tolist():
        with np.errstate(all="ignore"):
            profile = _profile(estimate, source, j)
            limits[j] = profile.one_sided(cutoff) if estimate.separated[j] else profile.two_sided(cutoff)
    return limits


@np.errstate(all="ignore")
def profile_statistics(estimate: Estimate, source: Source) -> Floats:
    """The signed root of each coefficient's likelihood ratio against 0. It passes a cutoff as the limits pass 0."""
    roots = np.full(len(estimate.finite), nan)
    for j in np.flatnonzero(estimate.is_counted).tolist():
        roots[j] = _profile(estimate, source, j).root(0.0)
    return np.where(estimate.coef < 0, -roots, roots)


def _profile(estimate: Estimate, source: Source, j: int) -> _Profile:
    if len(estimate.family.parts) > 1:
        return _PartProfile(estimate, source, j)
    return (_FirthProfile if estimate.is_firth else _Profile)(estimate, source, j)


def _with_offset(plain: Floats, columns: Indices, piece: Piece) -> Rows:
    """Only the offset of a part that has some of those coefficients changes."""
    rows = piece.rows.select(columns)
    offsets = [rows.offset, *rows.design.offsets]
    for part in np.unique(piece.rows.design.column_owners[plain != 0]).tolist():
        offsets[part] = piece.with_offsets(piece.predictors(plain))[part]
    return replace(rows, design=replace(rows.design, offsets=tuple(offsets[1:])), offset=offsets[0])


def _sum_of_squares(plain: Floats, piece: Piece) -> Floats:
    """Of X b, with the number of rows where it is not 0."""
    values = piece.predict(plain)[piece.rows.total_weights() > 0]
    return np.array([values @ values, np.count_nonzero(values)])


class _Profile:
    """The least deviance when one coefficient is held at a value."""

    def __init__(self, estimate: Estimate, source: Source, j: int) -> None:
        self.estimate = estimate
        self.source = source
        self.j = j
        self.plain = replace(estimate.basis.plain(), direction=None)
        self.unit = unit_rows(len(estimate.finite), np.array([j]))[0]
        self.others = np.flatnonzero(~estimate.aliased & (self.unit == 0))
        self.trend: Floats | None = None  # how all coefficients move with this one
        # Under separation an intercept may be finite, and yet have given way to others in the centred columns.
        if not estimate.without_error[j] and (estimate.is_free[j] or estimate.layout.has_one_each):
            moves = estimate.basis.to_caller(estimate.inverse.times(estimate.basis.row_from_caller(self.unit)))
            self.trend = moves / moves[j]

    def root(self, value: float) -> float:
        """The root of the scaled rise in deviance. Infinite if no valid means are left, and NaN if the refit fails."""
        estimate = self.estimate
        guess = None if self.trend is None else estimate.finite + (value - estimate.finite[self.j]) * self.trend
        try:
            deviance = (self._by_offset if estimate.layout.has_one_each else self._by_holding)(value, guess)
        except InputError:
            return inf
        return float(np.sqrt(np.maximum(deviance - estimate.deviance, 0) / estimate.dispersion))

    def _by_offset(self, value: float, guess: Floats | None) -> float:
        """The column moves into the offset, centred, and the solver meets whatever that brings: an edge, or a limit."""
        assert self.plain.centre is not None
        if guess is not None:
            guess[0] += value * self.plain.centre[self.j]
        source = self.source.transform(self.plain, partial(_with_offset, value * self.unit, self.others))
        start = None if guess is None or self.estimate.separation is not None else guess[self.others]
        family = self.estimate.family
        starts = [start]
        if start is not None and not family._model.canonical and source.n <= FEW_ROWS:
            starts.append(None)
        bounds = fixed_bounds(self.estimate, self.others)
        deviances = []
        for each in starts:
            with suppress(ConvergenceError):
                deviances.append(solve_from(each, source, family, self.estimate.layout, DEVIANCE_TOL, bounds).deviance)
        return min(deviances, default=nan)

    def _by_holding(self, value: float, guess: Floats | None) -> float:
        """An offset cannot hold the coefficient of one predictor alone, so the loop does.

        The deviance of classes is convex and has no edge, but its infimum may lie at infinity. A faint ridge about the
        start keeps that within reach, and costs less than the accuracy of a limit.
        """
        estimate = self.estimate
        basis = self._basis_that_holds(self.plain if guess is None else estimate.basis)
        free = (estimate.is_counted if guess is None else estimate.is_free) & (self.unit == 0)
        ridge = self._faint_ridge if guess is None else 0 * self.unit
        for start in self._starts(value, guess):
            working = basis.from_caller(start)
            # With an l1 term, even of 0, the loop takes proximal steps, which a singular matrix does not stop.
            shrinkage = Shrinkage(l1=0 * ridge if guess is None else None, l2=ridge, linear=-ridge * working)
            close = self._problem.with_control(start=working)
            run = run_loop(close, basis, working, free=free, shrinkage=shrinkage, patience=close.control.max_iter)
            if run.has_begun:
                return float(run.sums[kernel.DEVIANCE]) if run.has_converged else nan
        raise InputError("No valid means are left.")

    @cached_property
    def _problem(self) -> Problem:
        return pose(self.source, self.estimate.family, Control(tol=DEVIANCE_TOL), self.estimate.layout)

    @cached_property
    def _faint_ridge(self) -> Floats:
        squares = unit_gram(self.source, self._basis_that_holds(self.plain).of_columns())[0].diagonal()
        return FAINT_RIDGE * self.estimate.layout.spread(squares)

    def _starts(self, value: float, guess: Floats | None) -> Iterator[Floats]:
        """A near one; then the usual one with the column's coefficients moved together, so thresholds stay in order."""
        estimate = self.estimate
        yield self.plain.to_caller(self._towards_limit(value)) if guess is None else guess
        start = np.where(estimate.is_fixed, estimate.finite, self.plain.to_caller(self._problem.start_in(self.plain)))
        together = estimate.layout.spread(estimate.layout.in_any(self.unit != 0)) & ~estimate.is_fixed
        yield start + (value - start[self.j]) * together

    def _basis_that_holds(self, basis: Basis) -> Basis:
        """One in which the coefficient is a working one: no other column may be centred on it, or derived from it."""
        column = self.estimate.layout.in_any(self.unit != 0)
        if basis.combinations is not None and basis.combinations[:, column].any():
            basis = basis.plain()
        if not (column[0] and np.any(basis.centre)):
            return basis
        uncentred = replace(basis.plain(), centre=np.zeros(len(column)))
        direction = None if basis.direction is None else self.plain.to_caller(basis.direction)
        return replace(uncentred, direction=direction)

    def _towards_limit(self, value: float) -> Floats:
        """Plain coefficients with the value: as far along the separating direction as it allows."""
        estimate = self.estimate
        row = self.plain.row_from_caller(self.unit)
        plain = estimate.basis.to_plain(estimate.working)
        direction = estimate.basis.direction
        assert direction is not None
        share = (value - row @ plain) / (row @ direction)
        plain = plain + (share if 0 < share < inf else 0.0) * direction
        return np.asarray(plain + (value - row @ plain) * self.unit)

    def _scale(self) -> float:
        """The standard error or, without one, a change that matters to the linear predictor."""
        estimate = self.estimate
        if self.trend is not None:
            return float(estimate.unit_se[self.j] * estimate.dispersion**0.5)
        column = estimate.layout.in_any(self.unit != 0).astype(float)
        square, count = self.source.reduce(self.plain, partial(_sum_of_squares, column))
        if not estimate.boundary:
            return float(np.sqrt(count / square))
        eta = self.source.reduce(self.plain, partial(_sum_of_squares, estimate.basis.to_plain(estimate.working)))
        return float(np.sqrt(count / square * (eta[0] / eta[1] if eta[1] else 1.0))) / 10

    def two_sided(self, cutoff: float) -> list[float]:
        centre = float(self.estimate.finite[self.j])
        scale = self._scale()
        slope = None if self.trend is None else 1.0
        below = _crossing(lambda distance: self.root(centre - scale * distance), cutoff, 0.0, cutoff, slope)
        # To first order, skewness moves both limits the same way.
        guess = cutoff**2 / below if 0.5 < below / cutoff < 2 else cutoff
        above = _crossing(lambda distance: self.root(centre + scale * distance), cutoff, 0.0, guess, slope)
        return [centre - scale * below, centre + scale * above]

    def one_sided(self, cutoff: float) -> list[float]:
        """The deviance falls to its limit as the coefficient diverges. If it can do so both ways, it is flat."""
        sign = float(np.sign(self.estimate.coef[self.j]))
        if np.isnan(sign):
            return [-inf, inf]
        scale = sign * self._scale()
        for inside in (0.0, *np.geomspace(1, 2**30, 31).tolist()):
            if (height := self.root(scale * inside)) < cutoff:
                break
        else:
            return [nan, sign * inf][:: int(sign)]
        back = _crossing(lambda distance: self.root(scale * (inside - distance)), cutoff, height, max(inside / 2, 1))
        return [scale * (inside - back), sign * inf][:: int(sign)]


class _FirthProfile(_Profile):
    """The least penalised deviance (Heinze and Schemper 2002). The held column still counts in the penalty."""

    def __init__(self, estimate: Estimate, source: Source, j: int) -> None:
        super().__init__(estimate, source, j)
        self.held = HeldFirth(estimate, source, self.unit[None])

    def root(self, value: float) -> float:
        return float(np.sqrt(self.held.chi_square(np.array([value]))))


class _PartProfile(_Profile):
    """The likelihood levels off as a probability or a dispersion goes to its limit, and refits far out get lost there.

    So a value beyond `_reach` counts as that far.
    """

    @cached_property
    def _reach(self) -> float:
        is_of_mean = self.source.sample(self.plain).rows.design.column_owners[self.j] == 0
        if is_of_mean and self.estimate.family._model.sharpness == 0:  # Its predictor has the response's units.
            return inf
        square, count = self.source.reduce(self.plain, partial(_sum_of_squares, self.unit))
        return max(FAR_MOVE * float(np.sqrt(count / square)), 0.0 if self.trend is None else FAR_ERRORS * self._scale())

    def root(self, value: float) -> float:
        centre = 0.0 if self.estimate.separated[self.j] else float(self.estimate.finite[self.j])
        return super().root(min(max(value, centre - self._reach), centre + self._reach))


@dataclass(slots=True)
class _Parabola:
    """Distance as a function of the root, through the latest three points, by divided differences."""

    height: float  # the latest root
    earlier: float  # the one before it
    gradient: float | None  # of distance between those two
    distance: float = 0.0  # that gave `height`

    def is_level(self, distance: float, height: float) -> bool:
        """Whether a long step has left the root as it was, as when some means tend to 0."""
        return height > 0 and distance >= GROWTH * self.distance > 0 and abs(height - self.height) < LEVEL

    def extend(self, distance: float, height: float, cutoff: float) -> tuple[float, bool]:
        """Take in a point. Return the distance at the cutoff, or NaN, and whether that is accurate enough."""
        if not isfinite(height) or height == self.height:
            return nan, False
        secant = (distance - self.distance) / (height - self.height)
        curve = 0.0
        if self.gradient is not None and height != self.earlier:
            curve = (secant - self.gradient) / (height - self.earlier)
        bend = curve * (cutoff - height) * (cutoff - self.height)
        is_near = abs(height - cutoff) < (ACCURACY if self.gradient is None else PARABOLIC)
        self.distance = distance
        self.earlier = self.height
        self.height = height
        self.gradient = secant
        return distance + secant * (cutoff - height) + bend, is_near and abs(bend) < ACCURACY


def _within(proposal: float, low: float, high: float) -> float:
    """The proposal if it is inside the bracket, or else the middle. An open bracket grows by a limited factor."""
    if high == inf:
        return min(proposal, GROWTH * low) if proposal > low else GROWTH * low
    return proposal if low < proposal < high else (low + high) / 2


def _crossing(
    root: Callable[[float], float], cutoff: float, first: float, guess: float, slope: float | None = None
) -> float:
    """The distance at which `root` rises to the cutoff, from `first` and with `slope`, if that is known, at 0.

    Each step goes where the parabola through the latest three points says, if that is inside the bracket.
    """
    low = 0.0
    high = inf
    failures = 0
    distance = guess
    parabola = _Parabola(first, first, None if slope is None else 1 / slope)
    for _ in range(MOST_REFITS):
        height = root(distance)
        if isnan(height):  # A failed refit says nothing about the side, so the next is nearby.
            distance -= (distance - low) / 2 if failures else (distance - low) * FIRST_RETREAT
            failures += 1
            if failures == MOST_FAILURES:
                break
            continue
        low, high = (distance, high) if height < cutoff else (low, distance)
        if high == inf and (low > FARTHEST or parabola.is_level(distance, height)):
            return inf
        proposal, is_accurate = parabola.extend(distance, height, cutoff)
        if is_accurate:
            return proposal
        if high - low < CLOSED * max(low, 1):
            return low
        distance = _within(proposal, low, high)
    return nan
