"""An elastic net with too many active columns for a matrix, as under a ridge with more columns than rows.

Each Newton step is found by conjugate gradients, within the signs that the coefficients have or are pulled towards
(Keskar, Nocedal, Oztoprak and Waechter 2016). A product with X'WX is a difference of two scores.
"""

from __future__ import annotations

import numpy as np

from ..._data.basis import Basis
from ..._data.passes import sums_at
from ..._kernel import kernel
from ..._linalg.conjugate import conjugate_gradients
from ..._types import Floats, Mask
from ..control import Control, Iteration
from ..problem import Problem
from ..run import Run, Shrinkage
from .moments import weighted_moments

MOST_PRODUCTS = 500  # for one step
NUDGE = 1e-7  # the change in eta that measures the curvature


class MatrixFree:
    """The counterpart of `run_loop`. Its runs have sums without a matrix."""

    def __init__(self, problem: Problem, basis: Basis) -> None:
        self.problem, self.basis, self.piece = problem, basis, problem.source.sample(basis)
        squares = weighted_moments(problem.source, basis, problem.survey)[1]
        squares[[] if basis.derived is None else basis.derived] = 1.0
        self.squares = basis.layout.spread(np.where(squares > 0, squares, 1.0))

    def _sums(self, working: Floats, request: int) -> Floats:
        return sums_at(self.problem.source, self.problem.family, self.basis, working, request)

    def _step(self, working: Floats, sums: Floats, pull: Floats, l2: Floats, share: float) -> Floats:
        score, moving = self.piece.score_of(sums), pull != 0
        unit = sums[kernel.ETA_SIZE] + (self.problem.family.link.name != "identity") or 1.0

        def times(direction: Floats) -> Floats:
            nudge = NUDGE * unit / np.sqrt(direction**2 @ self.squares)
            change = score - self.piece.score_of(self._sums(working + nudge * direction, kernel.SCORE))
            return np.asarray((change / nudge + l2 * direction) * moving)

        return conjugate_gradients(times, pull, sums[kernel.WEIGHT] * self.squares + l2, share, MOST_PRODUCTS).vector

    def run(self, control: Control, terms: Shrinkage, working: Floats, free: Mask | None, done: int) -> Run:
        """Iterate from `working`, which is overwritten."""
        problem = self.problem
        l1, l2, lower, upper = terms.l1, terms.l2, terms.lower, terms.upper
        assert l1 is not None and l2 is not None and lower is not None and upper is not None

        def loss(at: Floats, sums: Floats) -> float:
            is_valid = np.isfinite(sums[: kernel.CLOSENESS + 1]).all() and np.isfinite(sums[kernel.HEADER :]).all()
            return float(sums[kernel.DEVIANCE] + 2 * l1 @ np.abs(at) + l2 @ at**2) if is_valid else np.inf

        sums = self._sums(working, kernel.WITH_DEVIANCE | kernel.WITH_AUDIT)
        fingerprint, share, count = sums[kernel.FINGERPRINT], 0.1, 0
        damping = 1e-3  # Without a ridge the matrix may be singular. This fades while whole steps succeed.
        status = kernel.EXHAUSTED if loss(working, sums) < np.inf else kernel.INVALID_START
        while status == kernel.EXHAUSTED and done + count < control.max_iter:
            smooth = self.piece.score_of(sums) - l2 * working
            signs = np.sign(np.where(working == 0, smooth, working)) * (l1 > 0)
            low, high = np.where(signs > 0, lower.clip(0), lower), np.where(signs < 0, upper.clip(None, 0), upper)
            pull = (smooth - signs * l1) * (True if free is None else free)
            pull[np.where(pull > 0, working >= high, working <= low)] = 0
            ridge = l2 + damping * sums[kernel.WEIGHT] * self.squares * (l2 == 0)
            step, before = self._step(working, sums, pull, ridge, share), loss(working, sums)
            dispersion = 1.0 if problem.family.fixed_dispersion else before / problem.survey[kernel.OBSERVATIONS]
            size, count = float(np.sqrt(max(pull @ step, 0) / (dispersion or 1.0))), count + 1
            if callable(control.progress):
                control.progress(Iteration(done + count, 1.0, before, size))
            for length in 0.5 ** np.arange(50):
                trial = (working + length * step).clip(low, high).clip(lower, upper)
                there = self._sums(trial, kernel.WITH_DEVIANCE)
                if loss(trial, there) <= before * (1 + 1e-13) - 1e-3 * max(pull @ (trial - working), 0):
                    working[:], sums, share = trial, there, 0.03
                    damping = max(damping / 10, 1e-6) if length == 1 else min(damping * 10, 0.1)
                    break
            else:
                status = kernel.BLOCKED
            status = kernel.CONVERGED if size <= control.tol else status
        return Run(status, count, working, sums, fingerprint)
