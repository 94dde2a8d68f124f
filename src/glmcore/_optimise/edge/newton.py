"""Newton's method with the edges as constraints: each step is the best under the quadratic model that stays valid.

Few rows are near an edge, so the constraints are a working set, which grows by the rows that a step would take
across. This needs a positive definite matrix of modest order, and gives up, changing nothing, without one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from ..._data.basis import HALF_MOVE
from ..._data.passes import sums_at
from ..._data.piece import Piece
from ..._diagnose.rank import TINY
from ..._diagnose.shape import is_repelled, middle_eta, middle_gap
from ..._kernel import kernel
from ..._kernel.elementwise import elementwise
from ..._types import Floats, Mask
from ..control import Iteration
from ..run import Run
from ..search import Search
from ..starts import Nearest, nearest_rows
from .touching import GAP_MARGIN, on_edge

FLOOR = 1e-12  # the gap that a row on the edge keeps, beside the size of eta
MOST_COLUMNS = 1000
MOST_STEPS = MOST_ROUNDS = 20
LEAST_PIVOT = 1e-10
BORROWED = 1e-6  # of a typical row's curvature, lent to each row of the working set that is not on the edge
KEPT_GAP = 0.1  # the share of its gap that a step leaves to a row which the likelihood repels from the edge
HELD_SLACK = 0.01  # of the floor, so that rounding does not make a constraint bind
BROKEN_SLACK = 0.4  # of the floor. A step that misses a constraint by more is too inexact to use.
SLACKEST = -1e6  # a constraint's need beside the largest. A slacker one would only spoil the scaling.
NEAREST_ROWS = 100  # that join the working set from a piece at a time,
ROWS_PER_COLUMN = 10  # with so many more for each column, since as many rows as columns can bind
TOL_SHARE = 0.1  # of the tolerance that the error left by the last step may be
SETTLED_MOVE = 1e-4  # of any row's eta, beside the mean's gap
SETTLED_GAP = 1e-3  # the relative change in the gap of a repelled row, whose weight grows as that shrinks
STALLED = 0.7  # a move of eta beside the one before, where Newton's method should shrink it far more
MOST_STALLS = 3
SHARES = 0.4 ** np.arange(6)  # of a step, for the line search
ROUNDING = 1e-12  # of the deviance
SUFFICIENT_FALL = 0.1  # of the step's gain, in Armijo's rule
TOLERABLE_RISE = 4  # times the loss that is foretold for a step which only restores the floor


class _GiveUp(Exception):
    """The barrier is slower, and needs less."""


def _binding(rows: Floats, needs: Floats) -> Mask:
    """The rows that hold with equality at the shortest z with rows . z >= needs (Lawson and Hanson)."""
    from scipy.optimize import nnls

    if not (scale := needs.max(initial=0)) > 0:
        return np.zeros(len(rows), bool)
    system = np.vstack([rows.T, np.maximum(needs / scale, SLACKEST)])
    return np.asarray(nnls(system, np.eye(len(system))[-1], maxiter=20 * sum(system.shape))[0] > 0)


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


class _Constraints:
    """The working set: how the free coefficients widen each row's gap, and what that gap is."""

    def __init__(self, search: Search, size: float) -> None:
        problem, self.search, self.free = search.problem, search, search.estimated
        self.model, self.middle = problem.family._model, middle_eta(problem.family, problem.survey)
        self.unit = middle_gap(problem.family, problem.survey)
        self.floor = FLOOR * max(size, self.unit)
        self.rows, self.gaps, self.is_repelled = np.empty((0, self.free.sum())), np.empty(0), np.empty(0, bool)
        self.to_plain = search.basis.to_plain(np.eye(len(self.free))[self.free])
        typical = elementwise(self.model, kernel.ROW_EXPECTED, np.array([self.middle]), np.ones(1))[0]
        self.stiffness = typical * problem.survey[kernel.TOTAL_WEIGHT]  # that of all rows together
        self.largest_move = np.inf  # of eta, under the latest step

    def grow(self, working: Floats, step: Floats, below: float) -> bool:
        """Add the rows that this step would leave with a gap below that. False if there are none."""
        basis, full, count = self.search.basis, np.zeros(len(working)), len(self.gaps)
        full[self.free] = step
        direction = None if basis.direction is None else basis.from_plain(basis.direction)
        task = partial(_look_ahead, working, full, direction, self.model.etas, below)
        parts = self.search.problem.source.reduce(basis, task)
        self.largest_move = max(move for _, move in parts)
        for near in (near for near, _ in parts if len(near.gaps)):
            rows = near.rows @ self.to_plain.T * near.sides[:, None]
            edges = np.where(near.sides > 0, *self.model.etas)
            self.rows, self.gaps = np.vstack([self.rows, rows]), np.r_[self.gaps, near.gaps - rows @ step]
            self.is_repelled = np.r_[self.is_repelled, is_repelled(self.model, self.middle, edges, near.y)]
        return len(self.gaps) > count

    def touching(self, step: Floats) -> Mask:
        return np.asarray((self.gaps + self.rows @ step < GAP_MARGIN * self.floor) & ~self.is_repelled)

    def are_settled(self, step: Floats) -> bool:
        """Under separation the steps stay long in eta. A row that leaves the edge was slowed by borrowed curvature."""
        return bool(
            self.largest_move < SETTLED_MOVE * self.unit
            and np.array_equal(self.touching(step), self.touching(0 * step))
            and (np.abs(self.rows @ step) < SETTLED_GAP * self.gaps)[self.is_repelled].all()
        )

    def best_step(self, matrix: Floats, score: Floats) -> Floats:
        """A row on the edge may have no curvature of its own. Lending it some changes no step that leaves it there."""
        shares = np.where(self.touching(0 * score), 1.0, BORROWED / self.search.problem.source.n) * ~self.is_repelled
        matrix = matrix + self.stiffness * (self.rows.T * shares) @ self.rows
        lower = np.linalg.cholesky(matrix)
        if not (lower.diagonal() ** 2 > LEAST_PIVOT * matrix.diagonal()).all():
            raise _GiveUp
        whiten = solve_triangular(lower, np.eye(len(lower)), lower=True)
        needs, white = np.where(self.is_repelled, KEPT_GAP * self.gaps, self.floor) - self.gaps, self.rows @ whiten.T
        step, lengths = score @ whiten.T @ whiten, np.linalg.norm(white, axis=1).clip(TINY)
        white /= lengths[:, None]
        for _ in range(2):  # repeats mend the rounding of a long free step
            held = _binding(white, (needs - self.rows @ step - HELD_SLACK * self.floor) / lengths)
            mend = np.linalg.pinv(white[held], LEAST_PIVOT).T @ whiten if held.any() else whiten[:0]
            for _ in range(2):
                step += ((needs - self.rows @ step) / lengths)[held] @ mend
        if not (self.rows @ step > needs - BROKEN_SLACK * self.floor).all():
            raise _GiveUp
        return np.asarray(step)

    def valid_step(self, working: Floats, matrix: Floats, score: Floats) -> Floats:
        for _ in range(MOST_ROUNDS):
            step = self.best_step(matrix, score)
            if not self.grow(working, step, min(self.floor / 2, (self.gaps + self.rows @ step).min(initial=1) / 2)):
                return step
        raise _GiveUp


def _search_line(
    search: Search, evaluate: Callable[[Floats], Floats], step: Floats, gain: float, deviance: float
) -> tuple[float, Floats]:
    """Move the search by a share of the step that lowers the deviance enough. Returns that share and the sums there."""
    free = search.estimated
    start = search.working[free]
    for share in SHARES:
        search.working[free] = start + share * step
        sums = evaluate(search.working)
        allowed = ROUNDING * deviance - share * gain * (SUFFICIENT_FALL if gain > 0 else TOLERABLE_RISE)
        if sums[kernel.CLOSENESS] < np.inf and sums[kernel.DEVIANCE] - deviance <= allowed:
            return share, sums
    raise _GiveUp


def _climb(search: Search) -> float:
    """Move the search to the maximum. Returns the gap within which rows are on the edge, or 0 if none is."""
    problem, free, control = search.problem, search.estimated, search.problem.control
    piece, request = problem.source.sample(search.basis), kernel.WITH_DEVIANCE | kernel.WITH_OBSERVED
    evaluate = partial(sums_at, problem.source, problem.family, search.basis, request=request)
    sums = evaluate(search.working)
    last = 0.0  # the length of the step before, if it was taken whole
    stalls = 0
    constraints = _Constraints(search, sums[kernel.ETA_SIZE])
    constraints.grow(search.working, np.zeros(free.sum()), np.inf)
    for _ in range(MOST_STEPS):
        matrix, score = piece.matrix_of(sums).dense()[np.ix_(free, free)], piece.score_of(sums)[free]
        last_move = constraints.largest_move
        step = constraints.valid_step(search.working, matrix, score)
        deviance = sums[kernel.DEVIANCE]
        gain = float(score @ step)
        length = np.sqrt(max(abs(float(step @ matrix @ step)), TINY))
        spread = 1.0 if problem.family.fixed_dispersion else np.sqrt(deviance / problem.survey[kernel.OBSERVATIONS])
        search.iterations += 1
        if callable(control.progress):
            control.progress(Iteration(search.iterations, 1.0, float(deviance), float(length / spread)))
        is_short = length * length <= TOL_SHARE * control.tol * spread * max(last, length)
        if is_short and constraints.are_settled(step):
            search.working[free] += step
            return GAP_MARGIN * constraints.floor if constraints.touching(step).any() else 0.0
        stalls = stalls + 1 if last and length < spread and constraints.largest_move > STALLED * last_move else 0
        if stalls == MOST_STALLS:
            break
        share, sums = _search_line(search, evaluate, step, gain, deviance)
        constraints.gaps += share * (constraints.rows @ step)
        last = length if share == 1 else 0.0
    raise _GiveUp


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
