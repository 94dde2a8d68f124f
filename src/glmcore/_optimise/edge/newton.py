"""Newton's method with the edges as constraints: each step is the best under the quadratic model that stays valid.

Few rows are near an edge, so the constraints are a working set, which grows by the rows that a step would take
across. This needs a positive definite matrix of modest order, and gives up, changing nothing, without one.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from ..._data.basis import HALF_MOVE
from ..._data.piece import Piece
from ..._diagnose.rank import TINY
from ..._diagnose.shape import is_repelled, middle_eta, middle_gap
from ..._kernel import kernel
from ..._kernel.elementwise import elementwise
from ..._types import Floats, Mask
from ..run import LinearSystem, Run, Step, run_loop
from ..search import Search
from ..starts import Nearest, nearest_rows
from .touching import GAP_MARGIN, on_edge

FLOOR = 1e-12  # the gap that a row on the edge keeps, beside the size of eta
MOST_COLUMNS = 1000  # Each step factorises a dense matrix several times, which the barrier need not.
MOST_STEPS = 20  # Newton's method needs fewer where it works, and the barrier then takes over.
MOST_ROUNDS = 20  # of adding rows to the working set for one step; likewise
PIVOTS_A_ROW = 20  # that the active-set method may take, since rows that are nearly alike make it cycle
LEAST_PIVOT = 1e-10  # beside its diagonal entry. A smaller one leaves the constraints too few digits.
BORROWED = 1e-6  # of a typical row's curvature, lent to each row of the working set that is not on the edge
KEPT_GAP = 0.1  # the share of its gap that a step leaves to a row which the likelihood repels from the edge
HELD_SLACK = 0.01  # of the floor, so that rounding does not make a constraint bind
BROKEN_SLACK = 0.4  # of the floor. A step that misses a constraint by more is too inexact to use.
SLACKEST = -1e6  # a constraint's need beside the largest. A slacker one would only spoil the scaling.
NEAREST_ROWS = 100  # that join the working set from a piece at a time,
ROWS_PER_COLUMN = 10  # with so many more for each column, since as many rows as columns can bind
UNSETTLED = 0.01  # a weight change that is too large for a last step, and too small to look like divergence


class _GiveUp(Exception):
    """The barrier is slower, and needs less."""


def _binding(rows: Floats, needs: Floats) -> Mask:
    """The rows that hold with equality at the shortest z with rows . z >= needs (Lawson and Hanson)."""
    from scipy.optimize import nnls

    if not (scale := needs.max(initial=0)) > 0:
        return np.zeros(len(rows), bool)
    system = np.vstack([rows.T, np.maximum(needs / scale, SLACKEST)])
    return np.asarray(nnls(system, np.eye(len(system))[-1], maxiter=PIVOTS_A_ROW * sum(system.shape))[0] > 0)


def _look_ahead(
    working: Floats, step: Floats, direction: Floats | None, etas: tuple[float, float], below: float, piece: Piece
) -> list[tuple[Nearest, float]]:
    """The rows whose gap the step takes below that, and the most that it moves any."""
    eta, change, *limit = piece.predict(np.array([working + step, step] + ([] if direction is None else [direction])))
    if piece.rows.offset is not None:
        eta += piece.rows.offset
    if limit:
        eta[np.abs(limit[0]) >= HALF_MOVE] = np.nan
    largest = max(np.fmax.reduce(change, initial=0), -np.fmin.reduce(change, initial=0))
    return [(nearest_rows(piece, eta, etas, NEAREST_ROWS + ROWS_PER_COLUMN * len(step), below), largest)]


class _Constraints(LinearSystem):
    """The working set: how the free coefficients widen each row's gap, and what that gap is at `working`."""

    def __init__(self, search: Search) -> None:
        problem = search.problem
        super().__init__(problem, search.basis, kernel.WITH_DEVIANCE | kernel.WITH_OBSERVED)
        self.free = search.estimated
        self.working = search.working
        self.model = problem.family._model
        self.middle = middle_eta(problem.family, problem.survey)
        self.unit = middle_gap(problem.family, problem.survey)
        self.floor = FLOOR * max(search.deviance_sums()[kernel.ETA_SIZE], self.unit)
        self.rows = np.empty((0, self.free.sum()))
        self.gaps = np.empty(0)
        self.is_repelled = np.empty(0, bool)
        self.to_plain = search.basis.to_plain(np.eye(len(self.free))[self.free])
        typical = elementwise(self.model, kernel.ROW_EXPECTED, np.array([self.middle]), np.ones(1))[0]
        self.stiffness = typical * problem.survey[kernel.TOTAL_WEIGHT]  # that of all rows together
        self.largest_move = np.inf  # of eta, under the latest step
        self.grow(np.zeros(self.free.sum()), np.inf)

    def evaluate(self, slot_coef: Floats, request: int, stride: int) -> Floats:
        """The rows on the edge have all but infinite weights, which would make any step look like rounding."""
        sums = super().evaluate(slot_coef, request, stride)
        sums[kernel.WEIGHT] = self.stiffness
        return sums

    def _spread(self, step: Floats) -> Floats:
        full = np.zeros(len(self.free))
        full[self.free] = step
        return full

    def grow(self, step: Floats, below: float) -> bool:
        """Add the rows that this step would leave with a gap below that. False if there are none."""
        basis = self.basis
        count = len(self.gaps)
        direction = None if basis.direction is None else basis.from_plain(basis.direction)
        task = partial(_look_ahead, self.working, self._spread(step), direction, self.model.etas, below)
        parts = self.problem.source.reduce(basis, task)
        self.largest_move = max(move for _, move in parts)
        for near in (near for near, _ in parts if len(near.gaps)):
            rows = near.rows @ self.to_plain.T * near.sides[:, None]
            edges = np.where(near.sides > 0, *self.model.etas)
            self.rows = np.vstack([self.rows, rows])
            self.gaps = np.r_[self.gaps, near.gaps - rows @ step]
            self.is_repelled = np.r_[self.is_repelled, is_repelled(self.model, self.middle, edges, near.y)]
        return len(self.gaps) > count

    def touching(self, step: Floats) -> Mask:
        return np.asarray((self.gaps + self.rows @ step < GAP_MARGIN * self.floor) & ~self.is_repelled)

    def weight_change(self, step: Floats) -> float:
        """A repelled row's weight goes with its own gap. One that leaves the edge was slowed by borrowed curvature."""
        changes = (np.abs(self.rows @ step) / self.gaps)[self.is_repelled]
        change = max(self.largest_move / self.unit, changes.max(initial=0))
        is_same_edge = np.array_equal(self.touching(step), self.touching(0 * step))
        return float(change if is_same_edge else max(change, UNSETTLED))

    def best_step(self, matrix: Floats, score: Floats) -> Floats:
        """A row on the edge may have no curvature of its own. Lending it some changes no step that leaves it there."""
        shares = np.where(self.touching(0 * score), 1.0, BORROWED / self.problem.source.n) * ~self.is_repelled
        matrix = matrix + self.stiffness * (self.rows.T * shares) @ self.rows
        lower = np.linalg.cholesky(matrix)
        if not (lower.diagonal() ** 2 > LEAST_PIVOT * matrix.diagonal()).all():
            raise _GiveUp
        whiten = solve_triangular(lower, np.eye(len(lower)), lower=True)
        needs = np.where(self.is_repelled, KEPT_GAP * self.gaps, self.floor) - self.gaps
        step = score @ whiten.T @ whiten
        white = self.rows @ whiten.T
        lengths = np.linalg.norm(white, axis=1).clip(TINY)
        white /= lengths[:, None]
        for _ in range(2):  # repeats mend the rounding of a long free step
            held = _binding(white, (needs - self.rows @ step - HELD_SLACK * self.floor) / lengths)
            mend = np.linalg.pinv(white[held], LEAST_PIVOT).T @ whiten if held.any() else whiten[:0]
            for _ in range(2):
                step += ((needs - self.rows @ step) / lengths)[held] @ mend
        if not (self.rows @ step > needs - BROKEN_SLACK * self.floor).all():
            raise _GiveUp
        return np.asarray(step)

    def step(self, working: Floats, score: Floats) -> Step:
        self.gaps += self.rows @ (working - self.working)[self.free]
        self.working = working
        matrix = self.piece.matrix_of(self.sums).dense()[np.ix_(self.free, self.free)]
        score = score[self.free]
        for _ in range(MOST_ROUNDS):
            step = self.best_step(matrix, score)
            if not self.grow(step, min(self.floor, (self.gaps + self.rows @ step).min(initial=1)) / 2):
                return Step(self._spread(step), float(score @ step), self.weight_change(step), 0.0)
        raise _GiveUp


def _climb(search: Search) -> float:
    """Move the search to the maximum. Returns the gap within which rows are on the edge, or 0 if none is."""
    system = _Constraints(search)
    most = min(search.problem.control.max_iter, search.iterations + MOST_STEPS)
    problem = search.problem.with_control(max_iter=most)
    run = run_loop(problem, search.basis, search.working, free=search.free, done=search.iterations, system=system)
    if not run.has_converged:
        raise _GiveUp
    search.working = run.working
    search.iterations += run.iterations
    is_touching = system.touching((run.working - system.working)[system.free]).any()
    return GAP_MARGIN * system.floor if is_touching else 0.0


def can_step_along(search: Search) -> bool:
    model = search.problem.family._model
    is_bounded = model.etas != (-np.inf, np.inf)
    return is_bounded and model.is_built_in and 0 < len(search.working) <= MOST_COLUMNS and search.has_edge


def step_along_edge(search: Search) -> tuple[Search, Run, bool] | None:
    """From where the loop stopped: the search at the maximum, its last run, and whether that is on an edge."""
    if not can_step_along(search):
        return None
    search = search.fork(search.problem)
    try:
        gap = _climb(search)
    except (_GiveUp, np.linalg.LinAlgError):
        return None
    if gap:
        run = on_edge(search, gap)
        return (search, run, True) if run.sums[kernel.CLOSENESS] < np.inf else None
    run = search.run()
    return (search, run, False) if run.is_inside else None
