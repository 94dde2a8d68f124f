"""The way past a stop, where factors are absorbed. The steps are `Search`'s, and the diagnoses need only solves."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np

from ..._data.cells import least_squares_pass, written_out_source
from ..._diagnose.absorbed.census import Census
from ..._diagnose.absorbed.dependence import Dependence, find_dependence, unweighted
from ..._diagnose.absorbed.partialling import TIGHT
from ..._diagnose.absorbed.separation import find_direction
from ..._diagnose.shape import can_separate
from ..._kernel import kernel
from ..._types import Floats, Indices, Mask
from ...errors import ConvergenceError
from ...families import Family
from ..edge.barrier import follow_path
from ..edge.inside import move_inside
from ..problem import Problem
from ..run import Run
from ..search import DOUBTING_PATIENCE, SUSPECT_REBASES, Search
from ..starts import Target
from .start import shifted_inside, start_at
from .system import Collinear, Iterative


class AbsorbedSearch(Search):
    """It moves the levels and the `moving` columns. The coefficients are an intercept at 0, the columns, the levels."""

    least_patience = 10  # Among many levels a few are always slow, and that looks like divergence.
    may_mix_columns = False  # so that a barrier pins no rows
    starts = (Target.WEIGHTED_RESPONSE, Target.VALID, Target.MEAN)
    aliased: Dependence | None = None  # in all rows
    dependence: Dependence | None = None  # among the other columns, in the rows that are not separated
    system: Iterative  # of the latest run

    def __init__(self, problem: Problem, census: Census, moving: Mask) -> None:
        source, basis = written_out_source(problem.source, problem.basis)
        self.width = len(moving) + 1
        self.census = census
        self.moving = np.flatnonzero(moving) + 1
        working = np.zeros(source.sample(basis).data.count)
        if problem.control.start is not None:
            working[1 : self.width] = problem.start_in(problem.basis)
        if can_separate(problem.family, problem.survey) and (moves := census.separating_moves) is not None:
            basis = replace(basis, direction=np.pad(moves, (self.width, 0)))
        super().__init__(replace(problem, source=source, basis=basis), basis, working)
        self.columns = self.moving
        self.system = Iterative(self.problem, basis, self.columns, self.full_barrier)

    @property
    def free(self) -> Mask:  # type: ignore[override]
        free = np.arange(len(self.working)) >= self.width
        free[self.columns] = True
        return free

    @property
    def _is_column(self) -> Mask:
        return self.free & (np.arange(len(self.working)) < self.width)

    def linear_system(self) -> Iterative:
        """The last one, with all that it has learnt, unless the columns have changed."""
        last = self.system
        self.system = Iterative(self.problem, self.basis, self.columns, self.full_barrier)
        self.system.stops_if_collinear = self.rebases < SUSPECT_REBASES
        self.system.pairs = last.pairs
        self.system.shares = last.shares if last.basis is self.basis and last.columns is self.columns else None
        return self.system

    def run(self, subsample: bool = False, *, stop_at_boundary: bool = False, is_close: bool = False) -> Run:
        try:
            return super().run(subsample, stop_at_boundary=stop_at_boundary, is_close=is_close)
        except Collinear:
            system = self.system
            self.working = system.working
            self.iterations += system.steps
            return Run(kernel.SINGULAR, system.steps, self.working, system.sums, fingerprint=0)

    @property
    def coef(self) -> Floats:
        """The columns'."""
        return self.basis.to_plain(self.working)[1 : self.width]

    def begin(self) -> None:
        """Least squares needs no start, since its first step is its last."""
        model = self.problem.family._model
        if not (model.canonical and self.problem.family.link.name == "identity"):
            self.restart()

    def go_to(self, family: Family, plain: Floats) -> None:
        """Stand at these coefficients, for a run under that family."""
        self.problem = replace(self.problem, family=family)
        self.has_maximum = False
        for each in (self.aliased, self.dependence):
            plain = plain if each is None else each.remove_from(plain)
        self.working = self.basis.from_plain(plain)

    def maximise(self) -> bool:
        """Go to the maximum or its limit, and return whether that lies on the edge of the valid means."""
        if not self.barrier and (self.converge(self.run()).is_inside or not self.has_edge):
            return False
        self.barrier = 0.0
        self.may_stop_at_edge = False
        self.drop_aliases(None)
        move_inside(self)
        stage, touching = follow_path(self)
        vars(self).update(vars(stage.search))  # The path ends on a fork of this search, which others refer to.
        if not touching:
            self.barrier = 0.0
            self.converge(self.run())
        return bool(touching)

    def start_at(self, target: Target) -> bool:
        """The columns keep any start that was given, unless only the last resort is left."""
        self.patience = 0
        self.rebases = 0
        is_given = self.problem.control.chooses_peak and target is not Target.MEAN
        columns = self.columns[:0] if is_given else self.columns
        held = np.where(self.free, 0.0, self.working)
        held[self.columns] = self.working[self.columns] * is_given
        if target is not Target.VALID:
            self.working = start_at(target, self.problem, self.basis, self.census, held, columns)
            return True
        inside = shifted_inside(self.problem, self.basis, self.census, held) if is_given else None
        if inside is not None:
            self.working = inside
        return inside is not None

    def mend_start(self, run: Run) -> bool:
        self.problem.explain()
        if run.status == kernel.NOT_FINITE and not self.rescale(self._is_column):
            return False
        self.working = np.nan_to_num(self.working, posinf=0, neginf=0)
        return self.restart()

    def find_dependence(self, columns: Indices, *, in_all_rows: bool = False) -> Dependence:
        basis = replace(self.simplest_basis, direction=None) if in_all_rows else self.simplest_basis
        sums_in = partial(least_squares_pass, self.problem.source, terms=unweighted)
        return find_dependence(sums_in, basis, columns, self.width)

    def drop_aliases(self, run: Run | None) -> bool:
        """Hold the dependent columns at 0. Those that are so only in the rows that remain are not aliased."""
        if self.rank_is_settled or (run is not None and run.status != kernel.SINGULAR):
            return False
        if self.rescale(self._is_column & (self.system.latest.piece.matrix_of(self.system.sums).diagonal() == 0)):
            return True
        self.rank_is_settled = True
        self.aliased = self.aliased or self.find_dependence(self.moving, in_all_rows=True)
        self.columns = np.setdiff1d(self.moving, self.aliased.pivots)
        plain = self.aliased.remove_from(self.basis.to_plain(self.working))
        last = self.aliased
        if self.basis.direction is not None:
            last = self.dependence = self.find_dependence(self.columns)
            self.columns = np.setdiff1d(self.columns, last.pivots)
            plain = last.remove_from(plain)
        self.basis = last.basis
        self.working = self.basis.from_plain(plain)
        return True

    def take_limit(self, run: Run | None) -> bool:
        """After three false alarms, what is left is taken for a maximum in a far tail."""
        if run is None or not can_separate(self.problem.family, self.problem.survey):
            return False
        self.limit_is_settled = self.patience > DOUBTING_PATIENCE
        # A step neglects the rows that are furthest out. The coefficients show those, once they have diverged for long.
        return (run.step is not None and self.follow(run.step)) or self.follow(self.working * self.free)

    def follow(self, step: Floats) -> bool:
        """Leave out the rows that a separating direction near this working step moves, if there is one."""
        problem = self.problem
        direction = find_direction(problem.source, problem.family, self.basis, step, self.columns)
        if direction is not None:
            self.basis = replace(self.basis, direction=direction)
            self.has_maximum = False
            self.rank_is_settled = False
            self.limit_is_settled = False
            self.patience = 0
            self.rebases = 0
        return direction is not None

    def is_plunging(self, run: Run) -> bool:
        return False

    def rebase(self, run: Run) -> bool:
        """If a few bases have not helped, the column's rows have lost their weight, and it stays where it is."""
        if run.status != kernel.SINGULAR:
            return False
        self.rebases += 1
        if self.rebases < SUSPECT_REBASES:
            self.change_basis(self.system.partialled(lambda _: TIGHT).better_basis(self.basis))
        return self.rebases <= SUSPECT_REBASES

    def fail(self, run: Run) -> NoReturn:
        try:
            super().fail(run)
        except ConvergenceError as error:
            error.coef = self.coef
            raise
