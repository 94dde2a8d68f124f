"""The steps from one strength of a penalty to the next, on one working set.

Near the last pass the loss is almost quadratic. The minimum of that model is taken once the model's error, times the
length of the step, is within the tolerance. Until then a pass is taken there, and the old matrix is kept while it
serves. So a stage costs about one pass without the matrix, a short one costs none, and least squares needs only one.
"""

from __future__ import annotations

from math import sqrt

import numpy as np

from ..._data.passes import take_pass
from ..._diagnose.shape import is_concave
from ..._kernel import kernel
from ..._types import Floats
from ..control import Iteration
from .descent import Descent
from .terms import Terms

MOST_PASSES = 8  # for one stage, before the loop with its line search takes over
LARGE = 0.25  # a relative change in the weights
SLOW = 0.3  # a correction, beside the step that it corrects
ROUNDING = 1e-6  # the least relative error of a step
PASS_OVERHEAD = 1e5  # nanoseconds
TOL_SHARE = 0.5  # of the tolerance that a step's estimated error may be, since that estimate is rough
LARGEST_FALL = 0.999  # of the deviance. What a larger one leaves is mostly the model's error.
NOTICEABLE = 0.01  # a relative change in the weights, below which a new matrix would be the old one
LOSS_ROUNDING = 1e-6  # the relative rise in the loss that does not count as one


class Tangent:
    """It begins at the descent's coefficients, and moves them. Its own vectors run over the kernel's slots."""

    def __init__(self, descent: Descent, unit: Terms, with_df: bool) -> None:
        self.descent, self.piece, at = descent, descent.narrow.piece, descent.narrow.positions
        free = True if descent.free is None else descent.free[at]
        vectors = unit.l1[at], unit.l2[at], np.where(free, unit.lower[at], 0), np.where(free, unit.upper[at], 0)
        self.l1, self.l2, self.lower, self.upper = map(self.piece.in_slots, vectors)
        self.gives_matrix = with_df and self.l2.any()
        self._choose_matrix()
        self._set_prices()
        self.coef = self.piece.in_slots(descent.working[at])
        self.sums = self._pass(self.coef, self.with_matrix | kernel.WITH_AUDIT)
        squares, fourths = self.sums[kernel.HEADER :][len(self.coef) : 3 * len(self.coef)].reshape(2, -1)
        self.spread = np.sqrt(np.where(squares > 0, fourths / squares, 1.0))  # each column's typical large value
        self._adopt_matrix()

    def _choose_matrix(self) -> None:
        """The observed information, if it is sure to be positive. The expected one may be off by a large factor."""
        family, has_edge = self.descent.problem.family, self.descent.has_edge
        model, support = family._model, family.support
        is_observed = not (model.canonical or has_edge) and model.is_built_in
        is_observed = is_observed and is_concave(model, support.low, support.high)
        self.with_matrix = kernel.WITH_DEVIANCE | (kernel.WITH_OBSERVED if is_observed else kernel.WITH_EXPECTED)
        self.least_error = ROUNDING if model.canonical or is_observed else 10.0 if has_edge else 1.0
        self.sharpness = model.sharpness * (1 if model.canonical else 2)  # |d log(weight) / d eta| far from any edge

    def _set_prices(self) -> None:
        """From costs in nanoseconds. A pass is followed by a step, and a matrix or its update by a factorisation."""
        source, data = self.descent.problem.source, self.piece.data
        size, head = data.shape
        passing, factoring = source.n * data.score_cost + size * head + PASS_OVERHEAD, size * head**2 / 90
        summing = source.n * (data.matrix_cost - data.score_cost)
        self.price = 1.0 if source.rereads else 1 + (summing + factoring) / passing  # of a matrix, in passes
        self.learns = factoring < passing

    def _pass(self, coef: Floats, request: int) -> Floats:
        narrow = self.descent.narrow
        return take_pass(narrow.source, self.descent.problem.family, narrow.basis, coef, request)

    def _score(self, sums: Floats) -> Floats:
        return sums[kernel.HEADER :][: len(self.coef)]

    def _adopt_matrix(self) -> None:
        sums, data = self.sums, self.piece.data
        self.model = kernel.Proximal(*data.shape, sums[data.matrix_at :], data.band)
        self.expected = sums if self.with_matrix & kernel.WITH_EXPECTED else None
        self.summed_at, self.weight = self.coef, sums[kernel.WEIGHT]
        self.crowding = float(np.sqrt(sums[kernel.CROWDING] / self.weight))
        self.moved = self.rate = 0.0  # the typical change in the weights since, and the latest error of a step
        self.repeats = 0  # passes since, that were not the first of their stage

    @property
    def scale(self) -> float:
        """The old matrix serves far longer if it follows the total of the weights."""
        return float(self.sums[kernel.WEIGHT] / self.weight)

    def _minimum(self, alpha: float, start: Floats) -> tuple[Floats, Floats]:
        """Of the model, and its score there. It is found no more exactly than the model deserves."""
        scale, tol = self.scale, self.descent.problem.control.tol
        relative, enough = (0.3 * min(ROUNDING + self.rate + self.moved / 4, 0.1)) ** 2, (0.02 * tol) ** 2
        terms = alpha / scale * self.l1, alpha / scale * self.l2, self.lower, self.upper
        score, enough = self._score(self.sums) / scale, enough * self._dispersion(0) / scale
        target, slack = self.model.step(self.coef, score, start, *terms, relative, enough)
        return target, slack * scale

    def _dispersion(self, fall: float) -> float:
        """After the deviance falls so far, erring low."""
        problem, left = self.descent.problem, min(self.sums[kernel.DEVIANCE], self.sums[kernel.PEARSON]) - fall
        return 1.0 if problem.family.fixed_dispersion else max(left, 0) / problem.survey[kernel.OBSERVATIONS]

    def _loss(self, sums: Floats, coef: Floats, alpha: float) -> float:
        is_valid = np.isfinite(sums[kernel.CLOSENESS] + sums[kernel.WEIGHT] + self._score(sums).sum())
        return sums[kernel.DEVIANCE] + alpha * (2 * self.l1 @ np.abs(coef) + self.l2 @ coef**2) if is_valid else np.inf

    def follow(self, alpha: float, guess: Floats) -> Floats | None:
        """Move the descent to the minimum, from near `guess`, and give its sums. None if the steps do not settle."""
        descent, control, before = self.descent, self.descent.problem.control, 0.0
        target = self.piece.in_slots(guess)
        for descent.iterations in range(MOST_PASSES if self._loss(self.sums, self.coef, alpha) < np.inf else 0):
            sums, score = self.sums, self._score(self.sums)
            target, slack = self._minimum(alpha, target)
            step = target - self.coef
            square, fall = max(float((score - slack) @ step), 0.0), float((score + slack) @ step)
            length, dispersion = sqrt(square + alpha * self.l2 @ step**2), self._dispersion(fall)
            self.rate = length / before if before else self.rate
            if callable(control.progress):
                control.progress(Iteration(descent.iterations, 1.0, sums[kernel.DEVIANCE], length / dispersion**0.5))

            # The weights change with eta: in most rows by its root mean square, and in a few by a column's reach.
            move = (self.sharpness + self.crowding) * np.sqrt(square / sums[kernel.WEIGHT])
            sharpness = self.sharpness + 2 * sums[kernel.CLOSENESS]
            reach = sharpness * np.abs(self.spread * (target - self.summed_at)).max()
            weight_change = max(self.moved + move, reach)
            error = self.least_error + self.rate + min(max(weight_change / 4, reach / 2), 1.0)
            allowed = TOL_SHARE * control.tol * sqrt(dispersion)
            is_safe = (
                sharpness * np.abs(self.spread * step).max() < LARGE and fall <= LARGEST_FALL * sums[kernel.DEVIANCE]
            )
            if is_safe and length * error <= allowed:
                return self._arrive(target, fall)

            # A new matrix is due once the old has wasted half its price, or if it would foretell as many stages.
            self.repeats += descent.iterations > 0
            foretells = self.least_error < 1 and not before and self.price**2 * length * move / 4 < allowed
            renews = (
                2 * self.repeats + 1.5 > self.price or self.rate > SLOW or (foretells and weight_change > NOTICEABLE)
            )
            renews = renews or (self.gives_matrix and weight_change > LARGE)
            self.sums = self._pass(target, self.with_matrix if renews else kernel.WITH_DEVIANCE)
            if not self._loss(self.sums, target, alpha) <= self._loss(sums, self.coef, alpha) * (1 + LOSS_ROUNDING):
                break
            self.coef, self.moved, before = target, self.moved + move, 0.0 if renews else length
            if renews:
                self._adopt_matrix()
            elif self.learns:
                self.model.update(step, (score - self._score(self.sums)) / self.scale)
        return None

    def _arrive(self, target: Floats, fall: float) -> Floats:
        """The sums by the model. A ridge's degrees of freedom need a matrix, scaled to the weights' latest total."""
        found, losses = self.sums[: kernel.HEADER].copy(), [kernel.DEVIANCE, kernel.PEARSON]
        if self.gives_matrix:
            self.expected = self._pass(self.coef, kernel.WITH_EXPECTED) if self.expected is None else self.expected
            found = self.expected * (self.sums[kernel.WEIGHT] / self.expected[kernel.WEIGHT])
        found[losses] = (self.sums[losses] - fall).clip(0)
        self.descent.working = self.descent.narrow.spread(target[self.piece.data.slots] + 0.0)
        return found
