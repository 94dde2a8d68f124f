"""From rows with absorbed factors to an estimate of their columns.

The search maximises over the levels and the columns that nothing restrains. The within transformation then makes an
ordinary model of the columns, which the ordinary solver fits, with any penalty, bounds, theta or power. If that moves
anything, the two take turns. The columns are orthogonal to the levels, so few turns are needed.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from math import inf, log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import level_pass
from ..._data.piece import Piece
from ..._data.within import Within
from ..._diagnose.absorbed.census import Census, take_census
from ..._diagnose.absorbed.dependence import Dependence
from ..._diagnose.absorbed.overlap import Overlap
from ..._diagnose.absorbed.partialling import Partialled
from ..._host.memory import usable_memory
from ..._kernel import kernel
from ..._linalg.levels.information import LevelInformation
from ..._types import Floats, Indices, Mask
from ...errors import ConvergenceError, InputError
from ...families import Family
from ...penalties import ElasticNet, Firth, Penalty
from ..estimate import Estimate
from ..guided import Solver
from ..parameters.alternation import MOST_ROUNDS, ROUNDING_MOVE, TOL_SHARE
from ..parameters.theta import comparable_loss
from ..problem import Problem
from ..smoothing import Smoothing, WarmStart
from .conclusion import conclude
from .search import AbsorbedSearch

if TYPE_CHECKING:
    from ..penalised import Bounds

ETA_ROUNDING = 1e-13  # relative, after the sum of its terms
TABLE_COPIES = 8  # of the table with a row for each level and a column for each column: the sums, shares and their like


def _check_size(problem: Problem) -> None:
    design = problem.source.sample(problem.basis).rows.design
    assert design.absorbed is not None
    rows = design.n + TABLE_COPIES * (int(design.absorbed.firsts[-1]) + design.width)
    if (needed := 8 * rows * design.width) > (memory := usable_memory()):
        raise InputError(
            f"Taking the absorbed factors out of {design.width:,} columns needs about {needed / 1e9:,.1f} GB, and this "
            f"process may use {memory / 1e9:,.1f} GB. If a large factor makes those columns, absorb it too."
        )


def _restrained(problem: Problem, penalty: Penalty | None, bounds: Bounds | None) -> Mask:
    """The columns that the penalty shrinks or the bounds hold."""
    width = problem.source.sample(problem.basis).data.width
    if isinstance(penalty, Smoothing):
        return np.asarray(penalty.penalties(width).any(axis=0))
    if penalty is None and bounds is None:
        return np.zeros(width, bool)
    from ..penalised.terms import terms_of

    terms = terms_of(problem, problem.basis, penalty, bounds)
    return terms.is_shrunk | terms.is_bounded


class Transformation(NamedTuple):
    """The within transformation at some coefficients, with what was summed to find it."""

    within: Within
    levels: LevelInformation
    information: Floats  # of the independent working columns, once the levels are partialled out
    in_working: Floats  # each of those plain columns, as a combination of the working ones


class Alternation:
    """The search and the ordinary solver, in turn."""

    def __init__(
        self, problem: Problem, census: Census, penalty: Penalty | None, bounds: Bounds | None, solve: Solver
    ) -> None:
        self.problem = problem
        self.penalty = penalty
        self.bounds = bounds
        self.solve = solve
        self.restrained = _restrained(problem, penalty, bounds)
        self.search = AbsorbedSearch(replace(problem, family=problem.family._first_guess), census, ~self.restrained)
        self.known: tuple[Floats | None, Dependence] | None = None  # for that separating direction

    def _dependence(self) -> tuple[Basis, list[Dependence]]:
        """Among all the columns. The search knows only of those that it moves."""
        search = self.search
        if not self.restrained.any():
            return search.basis, [each for each in (search.aliased, search.dependence) if each is not None]
        if self.known is None or self.known[0] is not search.basis.direction:
            self.known = search.basis.direction, search.find_dependence(np.arange(1, search.width))
        return self.known[1].basis, [self.known[1]]

    def _partialled(self, basis: Basis, columns: Indices) -> tuple[Partialled, LevelInformation]:
        """At the search's coefficients, by the expected information."""
        search = self.search
        system = search.system
        is_same = basis is system.basis and np.array_equal(columns, system.columns)
        latest = system.latest
        if not (is_same and system.request & kernel.WITH_EXPECTED):
            source = search.problem.source
            slot_coef = source.sample(basis).in_slots(basis.from_plain(search.basis.to_plain(search.working)))
            request = kernel.WITH_DEVIANCE | kernel.WITH_EXPECTED
            latest = level_pass(source, search.problem.family, basis, slot_coef, request, search.full_barrier)
            latest.levels.pairs = system.pairs
        return Partialled.tightly(latest, columns, system.shares if is_same else None, with_score=False), latest.levels

    def _transformation(self) -> Transformation:
        """At the search's coefficients."""
        search = self.search
        width = search.width
        basis, found = self._dependence()
        columns = np.setdiff1d(np.arange(1, width), [pivot for each in found for pivot in each.pivots])
        partialled, levels = self._partialled(basis, columns)
        residuals = partialled.completed(np.eye(len(columns)))
        in_working: Floats = np.eye(len(columns))
        if basis.derived is not None:
            residuals = basis.to_plain(residuals)
            in_working = np.asarray(np.linalg.inv(residuals[:, columns]), float)
            residuals = in_working @ residuals
        plain = search.basis.to_plain(search.working)
        mixes = np.eye(width)[:, columns]
        for each in reversed(found):
            mixes[each.pivots] = -(each.in_columns() - np.eye(width)[each.pivots]) @ mixes
            plain = each.remove_from(plain)
        offset = plain - plain[columns] @ residuals
        offset[:width] = 0
        assert basis.centre is not None
        is_dependent = len(columns) < width - 1
        within = Within(basis.centre, residuals, mixes[1:] if is_dependent else None, offset, basis.direction)
        return Transformation(within, levels, partialled.information, in_working)

    def _columns_problem(self, within: Within, family: Family) -> Problem:
        problem = self.problem.starting_at(self.search.coef).with_control(progress=False)
        return replace(problem, source=problem.source.transform(problem.basis, within.rows), family=family)

    def _move(self, found: Estimate, transformation: Transformation) -> float:
        """How far the ordinary solver went from the search, in tolerances."""
        within, _, information, in_working = transformation
        tol = self.problem.control.tol
        step = found.finite - self.search.coef
        step = (step if within.mixes is None else step @ within.mixes) @ in_working
        sums = self.search.system.sums
        rounding = ETA_ROUNDING * (1 + sums[kernel.ETA_SIZE]) * np.sqrt(sums[kernel.WEIGHT])  # It ends a perfect fit.
        move = float(np.sqrt(abs(step @ information @ step)) / np.fmax(tol * np.sqrt(found.dispersion), rounding))
        old = self.search.problem.family._parameter
        if found.family_parameters and (new := found.family._parameter) != old:
            move = max(move, abs(log(new) - log(old)) / (tol * np.fmax(TOL_SHARE, found.theta_se / new)))
        return move

    def estimate(self) -> Estimate:
        """With few rows a level, the likelihood may peak both at a finite theta and at the Poisson model."""
        search = self.search
        search.begin()
        estimate, columns = self._settle()
        family = estimate.family
        if not (estimate.family_parameters and family._is_ancillary and family._parameter < inf) or self.penalty:
            return estimate
        loss = comparable_loss(columns, estimate)
        poisson = family._with_parameter(inf)
        with suppress(ConvergenceError):
            search.go_to(poisson, search.basis.to_plain(search.working))
            search.maximise()
            columns = self._columns_problem(self._transformation().within, poisson)
            if comparable_loss(columns, self.solve(columns, self.penalty, self.bounds)) < loss:
                return self._settle()[0]
        return estimate

    def _settle(self) -> tuple[Estimate, Problem]:
        """Take turns until nothing moves. The problem is the last one that the ordinary solver was given."""
        search = self.search
        last_move = inf
        for _ in range(MOST_ROUNDS):
            is_on_edge = search.maximise()
            transformation = self._transformation()
            within = transformation.within
            columns = self._columns_problem(within, self.problem.family)
            found = self.solve(columns, self.penalty, self.bounds)
            if isinstance(self.penalty, Smoothing) and found.strengths is not None:
                self.penalty = replace(self.penalty, start=WarmStart(found.strengths, found.family))
            if found.basis.direction is not None:  # Only columns under bounds can diverge unseen by the search.
                if search.follow(search.basis.from_plain(within.plain(found.basis.direction))):
                    continue
                break
            move = self._move(found, transformation)
            is_rounding = last_move <= move < ROUNDING_MOVE / self.problem.control.tol
            if move <= 1 or is_rounding:
                return conclude(self.problem, search, found, within, transformation.levels, is_on_edge), columns
            last_move = move
            search.go_to(found.family, within.offset + within.plain(found.finite))
        raise ConvergenceError("The columns and the absorbed levels did not settle.", search.coef, search.iterations)


@np.errstate(all="ignore")
def solve_absorbed(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, solve: Solver) -> Estimate:
    """`solve` fits rows that have no absorbed factors."""
    if isinstance(penalty, Firth):
        raise InputError("Firth's penalty needs the leverages of all the levels. Write them as terms, such as C(firm).")
    _check_size(problem)
    if isinstance(penalty, ElasticNet) and penalty.standardize:
        from ..penalised.moments import standard_deviations

        centred = replace(problem.basis, centre=_centres(problem))
        problem = replace(problem, deviations=standard_deviations(problem.source, centred, problem.survey))
    census = take_census(problem.source, problem.basis, problem.family._first_guess)
    if isinstance(penalty, Smoothing):
        penalty = replace(penalty, absorbed_rank=Overlap(census.cells, census.rows > 0).rank)
    if bounds is not None and not (isinstance(penalty, ElasticNet) or bounds.fixes_any):
        with suppress(ConvergenceError):  # Bounds that are not reached leave the usual inference valid.
            if not bounds.broken(estimate := Alternation(problem, census, penalty, None, solve).estimate()).any():
                return estimate
    return Alternation(problem, census, penalty, bounds, solve).estimate()


def _centres(problem: Problem) -> Floats:
    """Of the columns. They have no intercept to be centred on, but a deviation is the same about any value."""
    rows = problem.source.sample(problem.basis).rows
    return Piece(replace(rows, design=replace(rows.design, intercept=True)), Basis()).data.centre[1:]
