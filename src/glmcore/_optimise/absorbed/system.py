"""Newton's step beside absorbed factors: regress the score and the columns on the levels, and solve what is left."""

from __future__ import annotations

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import LevelSums, level_pass
from ..._data.passes import Barrier
from ..._diagnose.absorbed.partialling import LEAST_QUALITY, Accuracy, Partialled
from ..._kernel import kernel
from ..._linalg.levels.laplacian import PairInverse
from ..._types import Floats, Indices
from ..problem import Problem
from ..run import LinearSystem, Step

# The relative error of a step. It shrinks as the steps do, which keeps the convergence quadratic.
LOOSEST = 0.03
TIGHTEST = 1e-11
WORST_LEVEL = 30  # The move of the slowest level, beside the typical one, limits what Newton's step can gain.
TOL_SHARE = 0.01  # the error that is small enough, beside the tolerance. A residual understates it.


class Collinear(Exception):
    """The levels and the other columns leave too little of some column for the sums to measure."""


class Iterative(LinearSystem):
    """Each solve sets out from the last one's shares, and keeps its preconditioner."""

    # The estimate sums its own information afterwards, in which this change to the weights enters only as its square.
    change_tol = 3e-4
    stops_if_collinear = True

    def __init__(self, problem: Problem, basis: Basis, columns: Indices, barrier: Barrier) -> None:
        model = problem.family._model
        curvature = kernel.WITH_OBSERVED if model.has_observed and not model.canonical else kernel.WITH_EXPECTED
        super().__init__(problem, basis, kernel.WITH_DEVIANCE | curvature)
        self.columns = columns
        self.barrier = barrier
        self.steps = 0
        self.pairs: list[PairInverse] = []
        self.shares: Floats | None = None

    def take_pass(self, slot_coef: Floats, request: int) -> LevelSums:
        problem = self.problem
        self.latest = level_pass(problem.source, problem.family, self.basis, slot_coef, request, self.barrier)
        self.latest.levels.pairs = self.pairs
        return self.latest

    def evaluate(self, slot_coef: Floats, request: int, stride: int) -> Floats:
        self.sums = self.take_pass(slot_coef, self.request | request & kernel.WITH_AUDIT).sums
        return self.sums

    def partialled(self, accuracy: Accuracy) -> Partialled:
        """The latest pass."""
        levels = self.latest.levels
        found = Partialled(self.latest, self.columns, accuracy, self.shares)
        self.pairs = levels.pairs
        self.shares = found.shares[: levels.cells.n_rest].copy()
        self.shares[:, 0] = 0  # The step is taken, and the next begins from nothing.
        return found

    def _accuracy(self, decrement: float) -> float:
        problem = self.problem
        model = problem.family._model
        sums = self.sums
        dispersion = 1.0 if problem.family.fixed_dispersion else sums[kernel.PEARSON] / problem.observations
        change = WORST_LEVEL * (model.sharpness + sums[kernel.CLOSENESS]) * np.sqrt(decrement / sums[kernel.WEIGHT])
        needed = TOL_SHARE * problem.control.tol * np.sqrt(dispersion / decrement)
        return float(np.fmin(np.fmax(np.fmax(change, needed), TIGHTEST), LOOSEST))

    def _by_observed_information(self) -> Partialled | None:
        """None if that is not positive definite."""
        levels = self.latest.levels
        scores = self.piece.score_of(self.sums)[-len(levels.totals) :]
        if (levels.diagonal < 0).any() or ((levels.totals <= 0) & (scores != 0)).any():
            return None
        found = self.partialled(self._accuracy)
        least = LEAST_QUALITY * np.diag(found.squares)
        is_definite = found.is_reached and (np.linalg.eigvalsh(found.information - least) > 0).all()
        return found if is_definite else None

    def step(self, working: Floats, score: Floats) -> Step:
        self.working = working
        self.steps += 1
        found = None
        if self.request & kernel.WITH_OBSERVED and (found := self._by_observed_information()) is None:
            self.take_pass(self.piece.in_slots(working), self.request | kernel.FLOORED)
        error = found.error if found else 1.0
        if found is None:
            found = self.partialled(self._accuracy)
            error = found.error if found.is_reached and self.request & kernel.WITH_EXPECTED else 1.0
        if self.stops_if_collinear and found.residuals()[1].any():
            raise Collinear
        return Step(*found.solution(), weight_change=None, error=error)
