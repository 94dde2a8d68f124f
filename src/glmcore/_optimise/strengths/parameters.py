"""What the criterion chooses, as one vector x: the strengths, the dispersion, theta or the power, and then, under
maximum likelihood, the coefficients that no penalty shrinks.

A strength is held as log(1 + scale / strength). That is like its log while it is small, and like a variance once it is
large. So the criterion is smooth at an infinite strength, which is a bound like any other. Theta is held the same way.
"""

from __future__ import annotations

from math import exp, expm1, inf, log, log1p
from typing import NamedTuple

import numpy as np

from ..._data.piece import Piece
from ..._diagnose.shape import can_separate
from ..._kernel import kernel
from ..._types import Floats, Mask
from ...families import Family
from ..parameters.saturated import has_density
from ..problem import Problem
from ..smoothing import Smoothing, random_strengths

ALL_BUT_ZERO = 1e-6  # The penalty then leaves a coefficient that share of a degree of freedom. Less would be rounding.
WEAKEST = 1e-10  # strength, beside the information of a typical column, so that the matrix can still be factorised
ALL_BUT_FREE = 1e-7  # the same beside the roughest column, which very uneven knots put far from the typical one
# Where a term can separate the outcomes, Laplace's approximation fails, and the criterion falls without end as the
# penalty fades. So this is about the most standard deviation that the prior of a random effect, or of a smooth's
# roughest column, may give the linear predictor.
WIDEST_PRIOR = 30.0
# When every level has one outcome, the approximation makes a false minimum, at a standard deviation above this.
SEPARATING_SD = 10.0
LEAST_THETA = 1e-12  # beside the mean response
POWERS_WITH_ZEROS = (1.01, 1.999)
POWERS_WITHOUT_ZEROS = (1.01, 20.0)
# The most that one Newton step may change. Beyond these its quadratic model means little.
LONGEST_LOG_STEP = 4.0
LONGEST_THETA_STEP = 1.5
LONGEST_POWER_STEP = 0.15


class Sizes(NamedTuple):
    """What the first fit shows of the problem's units."""

    diagonal: Floats  # of the information
    weight: float  # the sum of the working weights
    dispersion: float  # a guess
    least_dispersion: float


class Parameters:
    """Vectors that are not x run over the kernel's slots."""

    def __init__(self, problem: Problem, piece: Piece, smoothing: Smoothing, free: Mask | None, sizes: Sizes) -> None:
        """`free` marks the coefficients that are estimated."""
        slots = piece.data.slots
        self.open_family = problem.family
        self.mean_response = problem.survey[kernel.TOTAL_Y] / problem.total_weight or 1.0
        self.is_free = piece.in_slots(np.ones(len(slots)) if free is None else free.astype(float)) > 0
        self.penalties = np.array([piece.in_slots(each) for each in smoothing.penalties(len(slots))])
        self.is_shrunk: Mask = np.asarray(self.penalties.any(axis=0))
        self.is_random = np.array(random_strengths(smoothing.groups))
        self.is_integrated = self.is_free if smoothing.is_restricted else self.is_shrunk
        self.outer = np.flatnonzero(self.is_free & ~self.is_integrated)
        # Each coefficient that is integrated out under a flat prior takes up an observation.
        self.n_flat = int(np.count_nonzero(self.is_integrated & ~self.is_shrunk)) + smoothing.absorbed_rank

        family = problem.family._first_guess
        counts = len(self.penalties), has_density(family) and not family.fixed_dispersion, problem.family._is_open
        ends = np.cumsum([0, *counts, len(self.outer)]).tolist()
        self.of_strengths, self.of_dispersion, self.of_family, self.of_coef = map(slice, ends, ends[1:])
        self.of_likelihood = slice(ends[1], ends[3])
        self.size: int = ends[-1]
        self.is_upper = np.tri(self.size, dtype=bool).T
        self.least_dispersion = sizes.least_dispersion
        self.known_dispersion = sizes.dispersion  # unless x holds it

        ratios = [sizes.diagonal[own > 0] / own[own > 0] for own in self.penalties]
        ratios = [each[each > 0] if each.max() > 0 else np.ones(1) for each in ratios]
        self.scales = np.array([each.max() for each in ratios])
        self.vanishing_margin = np.zeros(len(ratios))  # in x, from its upper bound
        self.lower = np.full(self.size, -inf)
        self.upper = np.full(self.size, inf)
        self.longest = np.full(self.size, inf)
        self._limit_strengths(ratios, sizes, can_separate(family, problem.survey))
        if smoothing.is_held is not None:
            self.hold(smoothing.is_held)
        self._limit(self.of_dispersion, log(sizes.least_dispersion), inf, LONGEST_LOG_STEP)
        self._limit_family(problem)
        self.is_curved = np.isfinite(self.longest)  # The expansion is quadratic in the others.

    def _limit_strengths(self, ratios: list[Floats], sizes: Sizes, is_separable: bool) -> None:
        """For each strength, `ratios` has the information of each of its columns over that column's penalty."""
        weakest = np.array([min(WEAKEST * np.median(each), ALL_BUT_FREE * each.min()) for each in ratios])
        if is_separable:
            self.vanishing_margin[self.is_random] = 2 * log(WIDEST_PRIOR / SEPARATING_SD)
            spreads = np.where(self.is_random, [each.sum() for each in ratios], [each.min() for each in ratios])
            weakest = np.maximum(weakest, spreads / (1 + sizes.weight / sizes.dispersion * WIDEST_PRIOR**2))
        self._limit(self.of_strengths, ALL_BUT_ZERO, np.log1p(self.scales / weakest), LONGEST_LOG_STEP)

    def _limit_family(self, problem: Problem) -> None:
        if problem.family._is_ancillary:
            self._limit(self.of_family, 0, -log(LEAST_THETA), LONGEST_THETA_STEP)
        else:
            powers = POWERS_WITH_ZEROS if problem.survey[kernel.Y_LOW] == 0 else POWERS_WITHOUT_ZEROS
            self._limit(self.of_family, *powers, LONGEST_POWER_STEP)

    def _limit(self, part: slice, lower: float, upper: Floats | float, longest: float) -> None:
        self.lower[part] = lower
        self.upper[part] = upper
        self.longest[part] = longest

    def hold(self, is_held: Mask) -> None:
        """Keep these strengths infinite."""
        self.upper[self.of_strengths][is_held] = ALL_BUT_ZERO

    def is_vanishing(self, x: Floats) -> Mask:
        """Which strengths are at the least that is allowed, or as good as."""
        own = self.of_strengths
        return (x[own] >= self.upper[own] - self.vanishing_margin) & (x[own] > self.lower[own])

    def vector(self, strengths: Floats, dispersion: float, family: Family, coef: Floats) -> Floats:
        x = np.empty(self.size)
        x[self.of_strengths] = np.log1p(self.scales / strengths)
        x[self.of_dispersion] = log(dispersion)
        x[self.of_family] = log1p(self.mean_response / family._parameter) if family._is_ancillary else family._parameter
        x[self.of_coef] = coef[self.outer]
        return x.clip(self.lower, self.upper)

    def strengths(self, x: Floats) -> Floats:
        return np.asarray(self.scales / np.expm1(x[self.of_strengths]))

    def l2(self, x: Floats) -> Floats:
        return np.asarray(self.strengths(x) @ self.penalties)

    def dispersion(self, x: Floats) -> float:
        own = x[self.of_dispersion]
        return exp(own[0]) if len(own) else self.known_dispersion

    def family(self, x: Floats) -> Family:
        if not len(own := x[self.of_family].tolist()):
            return self.open_family
        if not self.open_family._is_ancillary:
            return self.open_family._with_parameter(own[0])
        return self.open_family._with_parameter(self.mean_response / expm1(own[0]) if own[0] > 0 else inf)

    def is_inside(self, x: Floats) -> Mask:
        return np.asarray((self.lower < x) & (x < self.upper))

    def log_rates(self, x: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of each log(strength) in its entry of x. They are 1 and 0 for the others."""
        own = x[self.of_strengths]
        first = np.ones(self.size)
        second = np.zeros(self.size)
        first[self.of_strengths] = 1 / np.expm1(-own)
        second[self.of_strengths] = first[self.of_strengths] ** 2 * np.exp(-own)
        return first, second
