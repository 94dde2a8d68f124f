"""An elastic net with too many active columns for a matrix, as under a ridge with more columns than rows.

Each Newton step is found by conjugate gradients, within the signs that the coefficients have or are pulled towards
(Keskar, Nocedal, Oztoprak and Waechter 2016). A product with X'WX is a difference of two scores.
"""

from __future__ import annotations

import numpy as np

from ..._data.basis import Basis
from ..._data.passes import sums_at
from ..._kernel import kernel
from ..._linalg.conjugate import solve_by_diagonal
from ..._types import Floats
from ..problem import Problem
from ..run import LinearSystem, Shrinkage, Step
from .moments import weighted_moments

MOST_PRODUCTS = 500  # for one step
NUDGE = 1e-7  # the change in eta that measures the curvature
RESIDUAL = 0.03  # the share of the pull that a step leaves: a smaller one takes more products, and fewer steps
ERROR = 0.5  # of such a step, whose residual understates it along the flat directions
LENGTHS = 0.5 ** np.arange(50)  # of a step that crosses 0 or a bound, and is bent there
LEAST_GAIN = 1e-3  # the share of its first-order gain that a bent step must keep
# Without a ridge the matrix may be singular, so a share of its diagonal is added. That fades while steps need no cuts.
FIRST_DAMPING = 1e-3
DAMPINGS = (1e-6, 0.1)
DAMPING_FACTOR = 10


class MatrixFree(LinearSystem):
    terms: Shrinkage

    def __init__(self, problem: Problem, basis: Basis) -> None:
        super().__init__(problem, basis, kernel.WITH_DEVIANCE)
        squares = weighted_moments(problem.source, basis, problem.survey)[1]
        squares[[] if basis.derived is None else basis.derived] = 1.0
        self.squares = basis.layout.spread(np.where(squares > 0, squares, 1.0))
        self.damping = FIRST_DAMPING

    def _times(self, working: Floats, direction: Floats) -> Floats:
        """X'WX times a direction."""
        problem = self.problem
        unit = self.sums[kernel.ETA_SIZE] + (problem.family.link.name != "identity") or 1.0
        nudge = NUDGE * unit / (np.sqrt(direction**2 @ self.squares) or 1.0)
        there = sums_at(problem.source, problem.family, self.basis, working + nudge * direction, kernel.SCORE)
        return np.asarray((self.piece.score_of(self.sums) - self.piece.score_of(there)) / nudge)

    def _within_signs(self, working: Floats, score: Floats) -> tuple[Floats, Floats, Floats]:
        """The range in which each coefficient's l1 term is linear, and the pull on those that can move in it."""
        terms = self.terms
        assert terms.l1 is not None and terms.lower is not None and terms.upper is not None
        signs = np.sign(np.where(working == 0, score, working)) * (terms.l1 > 0)
        low = np.where(signs > 0, terms.lower.clip(0), terms.lower)
        high = np.where(signs < 0, terms.upper.clip(None, 0), terms.upper)
        pull = score - signs * terms.l1
        return low, high, np.where(np.where(pull > 0, working >= high, working <= low), 0.0, pull)

    def step(self, working: Floats, score: Floats) -> Step:
        l2 = self.terms.l2
        assert l2 is not None
        low, high, pull = self._within_signs(working, score)
        diagonal = self.sums[kernel.WEIGHT] * self.squares
        ridge = l2 + self.damping * diagonal * (l2 == 0)

        def times(direction: Floats) -> Floats:
            return np.asarray((self._times(working, direction) + ridge * direction) * (pull != 0))

        straight = solve_by_diagonal(times, pull, diagonal + ridge, RESIDUAL, MOST_PRODUCTS).vector
        for length in LENGTHS:
            step = (working + length * straight).clip(low, high) - working
            gain = float(pull @ step)
            decrement = 2 * gain - float(step @ (self._times(working, step) + l2 * step))
            if decrement >= LEAST_GAIN * max(gain, 0):
                break
        self.damping = float(np.clip(self.damping * DAMPING_FACTOR ** (-1.0 if length == 1 else 1.0), *DAMPINGS))
        return Step(step, decrement, weight_change=0.0, error=ERROR, uncut_decrement=float(pull @ straight))
