"""Proximal Newton steps on a working set of columns, until the optimality conditions hold on all of them.

Only the columns that are neither penalised nor bounded can be aliased or separated. Their own fit settles that, and
only they may be replaced by derived columns, so the other working coefficients are the caller's.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from ..._kernel import kernel
from ..._sources.basis import Basis
from ..._sources.piece import Piece
from ..._sources.source import InMemory, Source
from ..._sources.symmetric import Symmetric
from ..._types import Floats, Mask
from ...errors import ConvergenceError, InputError
from ...families import Family, get_family
from ..boundary import relative_gap
from ..control import Control
from ..estimate import Aliasing, Estimate, Separation
from ..maximum import SUSPICIOUS_GAP
from ..run import Problem, Run, Shrinkage, run_loop, sums_at, take_pass
from ..search import Search
from ..solve import _check_memory, _check_survey, _given_start, _maximum, with_search
from ..starts import feasible_start
from .conjugate import MatrixFree, hat_trace
from .narrowing import Narrow

WIDEST_UNSCREENED = 200  # coefficients outside an eliminated factor
FEWEST_ADDED = 40
EASING = 0.4  # of the l1 term, from one working set to the next
FEWEST_WITHOUT_MATRIX = 1000  # columns, if they outnumber the rows
LARGEST_MATRIX = 5000**2
SLACK = 1e-9  # in the optimality conditions, beside the l1 term


@dataclass(slots=True, eq=False)
class Terms:
    """The penalty, on the scale of deviance / 2, and the bounds. Each vector runs over all coefficients."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats
    quadratic: Floats | None = None

    @property
    def is_shrunk(self) -> Mask:
        return (self.l1 > 0) | (self.l2 > 0) | (False if self.quadratic is None else self.quadratic.diagonal() > 0)

    @property
    def is_bounded(self) -> Mask:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def at_bound(self, working: Floats) -> Mask:
        return np.asarray((working == self.lower) | (working == self.upper))

    def pull(self, score: Floats) -> Floats:
        """The part of the score that could move a coefficient from 0."""
        return np.maximum(score * (self.upper > 0), -score * (self.lower < 0))

    def on(self, narrow: Narrow) -> Shrinkage:
        at = narrow.positions
        quadratic = None if self.quadratic is None else self.quadratic[np.ix_(at, at)]
        return Shrinkage(self.l1[at], self.l2[at], self.lower[at], self.upper[at], quadratic)


def open_problem(
    source: Source, family: Family, control: Control, basis: Basis, explain: Callable[[], None]
) -> Problem:
    """Check the rows, and give the basis its centres. Unlike `with_search`, this allows any number of columns."""
    basis.centre = source.sample(basis).data.centre
    problem = Problem(source, family, control, source.reduce(basis, Piece.survey, kernel.add_surveys), explain)
    _check_survey(problem)
    return problem


class Descent(Search):
    """The search's own fields are over all columns. `last` is the latest run, over those of `narrow`."""

    narrow: Narrow
    last: Run | None = None
    matrix_free: MatrixFree | None = None
    fingerprint: float | None = None
    dual_point: Floats  # the minimum under the last barrier, whose score holds the edge's multipliers
    is_settled = False
    counts_freedom = True  # a fold of a cross-validation has no use for degrees of freedom
    may_diverge = False  # whether a column is held by nothing but bounds

    def __init__(self, problem: Problem, basis: Basis, terms: Terms) -> None:
        super().__init__(problem, basis, np.zeros(len(terms.l1)))
        piece = problem.source.sample(basis)
        self.terms, self.has_intercept = terms, piece.rows.design.intercept
        self.unpenalised = ~self.by_column(terms.is_shrunk | terms.is_bounded)
        self.essential = self.by_column((terms.l1 == 0) | (terms.lower > 0) | (terms.upper < 0))
        self.is_screened = piece.data.shape[1] > WIDEST_UNSCREENED and not self.essential.all()
        if problem.control.start is not None:
            self.working = _given_start(problem, basis, len(self.working))
        elif self.has_intercept:
            self.working[0] = problem.family._model.starting_intercept(problem.survey)
        self.working = self.working.clip(terms.lower, terms.upper)
        low, high, total, weight = problem.survey[[kernel.Y_LOW, kernel.Y_HIGH, kernel.TOTAL_Y, kernel.TOTAL_WEIGHT]]
        is_constant = not low < total / weight < high - 1e-12 * abs(high)  # The range includes rows of no weight.
        if self.unpenalised[int(self.has_intercept) :].any() or is_constant or basis.predictors > 1:
            self.settle(keep_start=problem.control.start is not None)

    def by_column(self, mask: Mask) -> Mask:
        return np.asarray(mask.reshape(self.basis.predictors, -1).any(axis=0))

    def settle(self, keep_start: bool = False) -> None:
        """Fit the unpenalised columns alone, for their faults, their basis and a start."""
        problem, self.is_settled = self.problem, True
        if not self.unpenalised.any():
            return
        narrow = Narrow(problem.source, self.basis, self.unpenalised)
        control = replace(problem.control, start=None, progress=False, max_iter=max(problem.control.max_iter, 200))
        try:
            found = with_search(narrow.source, problem.family, control, narrow.basis, problem.explain, _maximum)
        except (InputError, ConvergenceError):  # They may need the others to reach valid means.
            problem.explain()
            if self.basis.predictors > 1:
                raise
            found = with_search(narrow.source, get_family("gaussian"), control, narrow.basis, problem.explain, _maximum)
            found.boundary = True
        start = self.working
        self.basis = narrow.widen(found.basis, self.basis)
        self._take_outcomes(found, narrow)
        if found.boundary or (keep_start and found.is_regular):
            self.working = self.basis.from_plain(start) * (True if self.free is None else self.free)
        else:
            self.working = narrow.spread(found.working).clip(self.terms.lower, self.terms.upper)

    def _take_outcomes(self, found: Estimate, narrow: Narrow) -> None:
        if found.free is not None:
            self.free = ~narrow.spread(~found.free)
        if found.aliasing is not None:
            self.aliasing = Aliasing(narrow.spread(found.aliasing.columns), narrow.spread(found.aliasing.probe))
        if found.separation is not None:
            self.separation = Separation(narrow.spread(found.separation.signs), found.separation.rows)

    def choose(self, chosen: Mask) -> None:
        """Work on these columns, which include all with a coefficient."""
        if self.last is None or not np.array_equal(chosen, self.narrow.chosen):
            self.narrow, self.last = Narrow(self.problem.source, self.basis, chosen), None
            size, head = self.narrow.source.sample(self.narrow.basis).data.shape
            is_wide = head > max(self.problem.source.n, FEWEST_WITHOUT_MATRIX) and self.terms.l2.any()
            self.matrix_free = None
            if self.terms.quadratic is None and (is_wide or size * head > LARGEST_MATRIX):
                self.matrix_free = MatrixFree(replace(self.problem, source=self.narrow.source), self.narrow.basis)
            else:
                _check_memory(size, head)

    def run(self, subsample: bool = False, earlier: Run | None = None) -> Run:
        narrow = self.narrow
        working, control = self.working[narrow.positions], self.problem.control
        if earlier is not None or working[1:].any():  # so that a subsample gives only its matrix
            control = replace(control, start=working)
        problem = replace(self.problem, source=narrow.source, control=control, shrinkage=self.terms.on(narrow))
        free = None if self.free is None else self.free[narrow.positions]
        if self.matrix_free is not None:
            run = self.matrix_free.run(problem, working, free, self.iterations)
        else:
            run = run_loop(
                problem,
                narrow.basis,
                working,
                free,
                done=self.iterations,
                subsample=subsample,
                patience=self.patience,
                barrier=self.barrier,
                earlier=earlier,
            )
        self.working, self.iterations = narrow.spread(working + 0.0), self.iterations + run.iterations
        return run

    def descend(self, *, resume: bool = False) -> Run:
        """The minimum over the working set. With `resume`, from the last run's sums, if there are any."""
        has_matrix = self.matrix_free is None
        earlier = (self.last or self._sums_here()) if resume and has_matrix and not self.barrier else None
        self.barrier = 0.0
        self.patience = 0 if self.has_edge else 40 if self.may_diverge else self.problem.control.max_iter
        run = self.run(self.problem.control.subsample, earlier)
        if run.status == kernel.INVALID_START and self._find_valid_start():
            run = self.run()
        is_inside = run.status == kernel.CONVERGED and relative_gap(run.sums) > SUSPICIOUS_GAP
        has_begun = run.status not in (kernel.INVALID_START, kernel.NOT_FINITE)
        if not is_inside and has_begun and has_matrix and self.has_edge:
            run = self._follow_barrier()
        elif run.status == kernel.STUCK and not self.may_diverge:  # A fresh matrix may give a step that descends.
            run = self.run()
        if run.status != kernel.CONVERGED:
            self.fail(run)
        self.last = run
        return run

    def _sums_here(self) -> Run:
        narrow, request = self.narrow, kernel.WITH_DEVIANCE | kernel.WITH_EXPECTED
        sums = sums_at(narrow.source, self.problem.family, narrow.basis, self.working[narrow.positions], request)
        return Run(kernel.CONVERGED, 0, sums, np.empty(0), np.empty(0), 0)

    def _find_valid_start(self) -> bool:
        problem = self.problem
        problem.explain()
        if not self.is_settled:
            self.settle()
        if not self.is_valid() and np.isfinite(problem.family._model.etas).any():
            if (plain := feasible_start(problem, self.basis.plain(), self.estimated)) is None:
                return False
            self.working = self.basis.from_plain(plain).clip(self.terms.lower, self.terms.upper)
        self.last = None
        self.choose(self.narrow.chosen | self.by_column(self.working != 0))
        return True

    def _follow_barrier(self) -> Run:
        """Approach the edge of the valid means from inside. The barrier is left above 0 if the minimum is on it."""
        first = 1e-2 * (self.deviance_sums()[kernel.DEVIANCE] / self.problem.source.n or 1.0)
        steps, self.patience = self.iterations, self.problem.control.max_iter
        reached: list[tuple[Run, Floats, float]] = []
        for barrier in (first * np.geomspace(1, 1e-8, 9)).tolist():
            self.barrier = barrier
            if (run := self.run()).status == kernel.CONVERGED:
                reached.append((run, self.working, barrier))
            elif len(reached) < 5:
                return run
            else:  # Rounding hides what is left.
                break
            if len(reached) > 1:
                self._extrapolate(reached[-2][1], 0.1)
                self.patience = 30
        (before, earlier, _), (run, self.working, self.barrier) = reached[-2:]
        self.iterations = steps
        if run.sums[kernel.CLOSENESS] < 1.1 * before.sums[kernel.CLOSENESS]:
            self.barrier = 0.0
            return self.run()
        self.dual_point = self.working
        self._extrapolate(earlier, 0.111)
        losses = [kernel.DEVIANCE, kernel.PEARSON]
        run.sums[losses] = self.deviance_sums()[losses]
        return run

    def _extrapolate(self, earlier: Floats, share: float) -> None:
        """Near its end the path is straight in the barrier, which falls tenfold at each stage."""
        guess = (self.working + share * (self.working - earlier)).clip(self.terms.lower, self.terms.upper)
        guess[(guess * self.working <= 0) & (self.terms.l1 > 0)] = 0
        guess = np.where(self.terms.at_bound(self.working), self.working, guess)
        if self.deviance_sums(guess)[kernel.CLOSENESS] < np.inf:
            self.working = guess

    def fail(self, run: Run) -> NoReturn:
        if run.status in (kernel.NOT_FINITE, kernel.INVALID_START):
            self.problem.explain()
        if run.status == kernel.INVALID_START and self.terms.is_bounded.any():
            raise InputError(
                "No coefficients were found within the bounds that give every row a valid mean. Widen the bounds, "
                "give such coefficients as start=, or change the link."
            )
        super().fail(run)

    def score(self, working: Floats | None = None) -> Floats:
        """Over all columns, without the penalty. The first such pass also checks them and takes their fingerprint."""
        problem, request = self.problem, kernel.WITH_AUDIT if self.fingerprint is None else kernel.SCORE
        piece = problem.source.sample(self.basis)
        coef = piece.in_slots(self.dual_point if self.barrier else self.working if working is None else working)
        sums = take_pass(problem.source, problem.family, self.basis, self.barrier, coef, request)
        score = piece.score_of(sums)
        if not np.isfinite(score).all():
            problem.explain()
        elif self.fingerprint is None and sums[kernel.CLOSENESS] < np.inf:
            self.fingerprint = sums[kernel.FINGERPRINT]
        return score

    def pressure(self, score: Floats) -> Floats:
        """For each column, how its score compares with the l1 term. Above 1, it cannot stay at 0."""
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(self.terms.pull(score) / self.terms.l1)
        return np.asarray(ratios.reshape(*score.shape[:-1], self.basis.predictors, -1).max(axis=-2))

    @property
    def needed(self) -> Mask:
        return self.essential | self.by_column(self.working != 0)

    def minimise(self) -> Run:
        """The minimum over all columns."""
        if not self.is_screened:
            self.choose(self.width_mask(True))
            run = self.descend()
            self.fingerprint = run.fingerprint
            return run
        terms, pressure, chosen, steps, tries = self.terms, self.pressure(self.score()), self.needed, 0, 0
        # Straight to a weak l1 term, more columns than rows would become active, and descent among them crawls.
        is_gradual = self.problem.source.n < len(chosen) and not terms.l2.any()
        excess = float(pressure[~chosen].max(initial=1.0)) if is_gradual else 1.0
        while True:
            excess = max(min(excess, 1e12) * EASING, 1.0)
            tries += excess == 1
            kept = chosen if tries > 12 else self.needed | (chosen & (pressure > 0.9 * excess))
            self.terms = replace(terms, l1=excess * terms.l1)
            self.choose(
                chosen := with_strongest(kept, pressure / excess, 0.95, max(FEWEST_ADDED, int(kept.sum()) // 2))
            )
            try:
                self.iterations, run = 0, self.descend()
            finally:
                self.terms = terms
            steps, pressure = steps + self.iterations, self.pressure(self.score())
            if excess == 1 and not (pressure[~chosen] > 1 + SLACK).any():
                break
        self.iterations = steps
        return run

    @property
    def is_active(self) -> Mask:
        """The coefficients that would follow a small change in the data."""
        active = ((self.working != 0) | (self.terms.l1 == 0)) & ~self.terms.at_bound(self.working)
        return np.asarray(active if self.aliasing is None else active & ~self.aliasing.columns)

    def degrees_of_freedom(self, run: Run) -> float:
        """The trace of the hat matrix over the active coefficients (Zou, Hastie and Tibshirani 2007)."""
        active, narrow = self.is_active, self.narrow
        if not self.counts_freedom:
            return np.nan
        if not self.terms.l2[active].any() and self.terms.quadratic is None:
            return float(np.count_nonzero(active))
        if self.matrix_free is not None:
            source, basis = self.problem.source, self.basis
            is_plain = basis.predictors == 1 and basis.direction is None and source.n**2 <= LARGEST_MATRIX
            if not (isinstance(source, InMemory) and is_plain):
                return np.nan
            return hat_trace(source.sample(basis), self.problem.family, self.working, active, self.terms.l2)
        matrix = narrow.source.sample(narrow.basis).matrix_of(run.sums)
        solved = (active if self.free is None else active & self.free)[narrow.positions]
        return float(np.count_nonzero(active) - _shrunk_away(matrix, solved, self.terms.on(narrow)))


def with_strongest(chosen: Mask, pressure: Floats, least: float, most: int) -> Mask:
    """The chosen columns, and up to `most` others whose pressure is above `least`."""
    others = np.flatnonzero(~chosen & (pressure > least))
    if len(others) > most:
        others = others[np.argpartition(-pressure[others], most)[:most]]
    more: Mask = chosen.copy()
    more[others] = True
    return more


def _shrunk_away(matrix: Symmetric, active: Mask, shrinkage: Shrinkage) -> float:
    """tr((H + Q)^-1 Q) over the active coefficients, by way of the Schur complement of the eliminated factor."""
    assert shrinkage.l2 is not None
    head, tail = np.flatnonzero(active & ~matrix.in_tail), np.flatnonzero(active & matrix.in_tail)
    penalty = np.diag(shrinkage.l2[head])
    if shrinkage.quadratic is not None:
        penalty += shrinkage.quadratic[np.ix_(head, head)]
    diagonal, cross = (matrix.diagonal() + shrinkage.l2)[tail], matrix.block(tail, head)
    shares = cross / diagonal[:, None]
    schur = matrix.block(head, head) + penalty - cross.T @ shares
    schur[np.diag_indices_from(schur)] *= 1 + 1e-14  # a ridge may be lost in the rounding of H
    solved = np.linalg.solve(schur, penalty + shares.T @ (shares * shrinkage.l2[tail, None]))
    return float(np.trace(solved) + (shrinkage.l2[tail] / diagonal).sum())
