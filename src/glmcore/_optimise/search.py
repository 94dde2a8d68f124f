"""The way past a stop: when the loop ends short of a maximum, change the problem and run it again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NoReturn, Self

import numpy as np

from .._data.basis import Basis
from .._data.passes import NO_BARRIER, Barrier, are_valid, information_at, sums_at
from .._data.piece import Piece
from .._design.blocks import Rows
from .._diagnose.conditioning import orthogonalise, rescale
from .._diagnose.findings import Aliasing, Separation
from .._diagnose.rank import Relations, find_relations, unit_gram
from .._diagnose.shape import can_peak_on_edge, can_separate, check_reach, has_cusps, has_one_peak, middle_gap
from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._types import Floats, Mask
from ..errors import ConvergenceError, InputError
from ..families import Gaussian
from .control import DEFAULT
from .problem import Problem
from .run import LinearSystem, Run, Shrinkage, run_loop
from .starts import Target, constant_target, feasible_start, regression_target

if TYPE_CHECKING:
    from .._diagnose.separation.rows import Limit

MOST_REBASES = 12  # each gains several digits, so that more would chase rounding
SUSPECT_REBASES = 3  # after so many, what looks like dependence may be the vanishing weights of separated rows
SLOW_RUN = 10  # iterations. Steps that will not shrink for so long may be the noise of a poor basis
MOST_PATIENCE = 200  # iterations, under a barrier, where `max_iter` does not count
DOUBTING_PATIENCE = 15  # after two false alarms, the last step is a poor guide to the separated rows
NARROW = 100  # coefficients, up to which looking for separation among all rows is cheap
WIDE_DOUBTING_PATIENCE = 50  # With more, that waits for two more false alarms.
# A fit that has taken so many iterations, with eta so many times a row's gap to a boundary, is held by that row.
HELD_ITERATIONS = 40
HELD_NEARNESS = 1e4
HELD_REBASES = 2  # that have not helped where the maximum may lie on a boundary
TOUCHING = 1e-11  # a gap to the edge, beside the size of eta
# A fit is plunging while a step gains this share of its deviance. To wait for that pays only where a diagnosis is dear.
PLUNGING_GAIN = 0.2
PLUNGING_CELLS = 1e5  # rows times coefficients
PLUNGING_ITERATIONS = 50


class Search:
    """The state between runs of the loop. Each remedy returns whether it changed anything."""

    # Most fits never set these.
    free: Mask | None = None
    aliasing: Aliasing | None = None
    separation: Separation | None = None
    iterations = 0
    patience = 0  # the iterations before the loop may stop as diverging
    least_patience = 0  # which a subclass adds to that
    barrier = 0.0  # its strength
    rebases = 0
    starts: tuple[Target, ...] = (Target.MEAN, Target.RESPONSE, Target.VALID)  # those not yet tried
    rank_is_settled = False
    checks_centring = True  # whether a column that centring leaves only rounding of is a fault
    limit_is_settled = False
    has_maximum = False  # whether that is proved
    may_stop_at_edge = True
    may_mix_columns = True  # which an l1 term or a bound does not allow
    rescaled: Basis | None = None
    peaks = 1

    def __init__(self, problem: Problem, basis: Basis, working: Floats) -> None:
        self.problem = problem
        self.basis = basis
        self.working = working

    @property
    def has_corners(self) -> bool:
        """Whether a climb can fail above every peak though one of those is the best answer that there is."""
        return self.has_edge

    def own_starts(self) -> Iterator[Self] | None:
        """Searches that may lead to other peaks, if the likelihood has its own way to find them."""
        return None

    def stand_with(self, other: Search) -> None:
        """Go to where another search of the same columns is."""
        plain = other.basis.to_plain(other.working)
        self.working = np.where(True if self.free is None else self.free, self.basis.from_plain(plain), 0.0)

    def fork(self, problem: Problem) -> Self:
        """A search of the same columns that begins where this one is."""
        other = copy(self)
        other.problem = problem
        other.working = self.working.copy()
        other.patience = 0
        other.rebases = 0
        return other

    @property
    def shrinkage(self) -> Shrinkage | None:
        return None

    def linear_system(self) -> LinearSystem | None:
        """For the next run, if the kernel's own will not do."""
        return None

    def confined(self, guess: Floats) -> Floats:
        """An extrapolation from here, held back where it passes a point at which the loss is not smooth."""
        return guess

    @property
    def full_barrier(self) -> Barrier:
        """It reaches as far from a boundary as the mean response lies."""
        if not self.barrier:
            return NO_BARRIER
        return Barrier(self.barrier, middle_gap(self.problem.family, self.problem.survey))

    def run(self, subsample: bool = False, *, stop_at_boundary: bool = False, is_close: bool = False) -> Run:
        """Run the loop from here, and stand where it stops. `is_close` says that the first pass may be the last."""
        run = run_loop(
            self.problem.with_control(start=self.working) if is_close else self.problem,
            self.basis,
            self.working,
            free=self.free,
            shrinkage=self.shrinkage,
            barrier=self.full_barrier,
            done=self.iterations,
            subsample=subsample,
            patience=self.patience + self.least_patience,
            stop_at_boundary=stop_at_boundary,
            check_rank=not self.rank_is_settled and self.checks_centring,
            has_maximum=self.has_maximum,
            system=self.linear_system(),
        )
        self.working = run.working
        self.iterations += run.iterations
        return run

    def converge(self, run: Run) -> Run:
        """Remedy and rerun until the loop converges, or is stuck where an edge may be the cause."""
        while not run.has_converged:
            if not run.has_begun:
                mended = self.mend_start(run)
            elif run.status == kernel.EXHAUSTED:
                mended = False
            elif self.is_caught_in_cusp(run):
                return run
            # The faults of the data come first: a new basis would make a column of their rounding errors.
            elif self.drop_aliases(run) or self.take_limit(run):
                mended = True
            elif self.may_stop_at_edge and self.is_held_by_edge(run):
                return run
            else:
                mended = self.mend_progress(run) or self.take_limit(None) or self.restart()
            if not mended:
                self.fail(run)
            run = self.run(self.problem.control.subsample and not run.has_begun)
        return run

    def mend_start(self, run: Run) -> bool:
        """Name any bad values. Otherwise rescale the columns that are too extreme, or take another start."""
        self.problem.explain()
        return self.rescale(self.width_mask(True)) if run.status == kernel.NOT_FINITE else self.restart()

    def mend_progress(self, run: Run) -> bool:
        """Where the data show no fault, take a better basis, more patience, or both."""
        is_slow = run.iterations > SLOW_RUN and not self.is_plunging(run)
        is_rebased = (run.status == kernel.SINGULAR or is_slow) and self.rebase(run)
        return (run.is_stuck and self.persist(run)) or is_rebased

    def is_held_by_edge(self, run: Run) -> bool:
        """Even an edge that repels can hold the loop up, when heavy rows run a light one into it."""
        if self.has_edge:
            return run.is_stuck or self.rebases >= HELD_REBASES
        is_near = run.sums[kernel.CLOSENESS] * run.sums[kernel.ETA_SIZE] > HELD_NEARNESS
        has_limits = np.isfinite(self.problem.family._model.etas).any()
        return bool(is_near and has_limits and self.iterations > HELD_ITERATIONS)

    def is_caught_in_cusp(self, run: Run) -> bool:
        """Whether a row has fallen through the barrier to within rounding of an edge, where it has to be pinned."""
        is_touching = run.sums[kernel.CLOSENESS] * run.sums[kernel.ETA_SIZE] * TOUCHING >= 1
        can_pin = self.barrier > 0 and self.may_mix_columns
        return bool(is_touching and can_pin) and has_cusps(self.problem.family, self.problem.survey)

    @cached_property
    def has_edge(self) -> bool:
        """Whether the maximum can lie on one."""
        return can_peak_on_edge(self.problem.family, self.problem.survey)

    def deviance_sums(self, working: Floats | None = None) -> Floats:
        at = self.working if working is None else working
        return sums_at(self.problem.source, self.problem.family, self.basis, at, kernel.WITH_DEVIANCE)

    @property
    def estimated(self) -> Mask:
        """The columns that are free in every predictor."""
        if self.free is None:
            return self.width_mask(True)
        return ~self.basis.layout.in_any(~self.free)

    def width_mask(self, value: bool) -> Mask:
        return np.full(self.basis.layout.width(len(self.working)), value)

    @property
    def unaliased(self) -> Mask:
        """Of the columns."""
        return self.width_mask(True) if self.aliasing is None else ~self.basis.layout.in_any(self.aliasing.columns)

    def change_basis(self, basis: Basis | None) -> bool:
        if basis is not None:
            self.working = basis.from_plain(self.basis.to_plain(self.working))
            self.basis = basis
        return basis is not None

    def information(self, run: Run | None) -> tuple[Symmetric, float] | None:
        """The run's last matrix and total weight, if that is the expected information of one predictor."""
        if run is None or not self.basis.layout.is_plain or not are_valid(run.sums):
            return None
        if run.status == kernel.SINGULAR or self.problem.family._model.canonical:
            return self.problem.source.sample(self.basis).matrix_of(run.sums), run.sums[kernel.WEIGHT]
        matrix = information_at(self.problem.source, self.problem.family, self.basis, self.working)
        return matrix, run.sums[kernel.WEIGHT]

    def hold_at_zero(self, plain: Floats, held: Mask) -> None:
        """Go to these plain coefficients, and stop estimating those that are aliased or `held`, which are 0 there."""
        self.free = self.basis.layout.spread(self.unaliased) & ~held
        self.working = np.where(self.free, self.basis.from_plain(plain), 0.0)

    def alias(self, relations: Relations) -> None:
        """Take these relations among the columns out of every predictor, which stays as it is."""
        layout = self.basis.layout
        columns = self.width_mask(False)
        columns[relations.pivots] = True
        self.aliasing = Aliasing(layout.spread(columns), relations.probe_of_new_rows())
        plain = relations.remove_from(layout.by_predictor(self.basis.to_plain(self.working)))
        self.hold_at_zero(layout.flat(plain), self.aliasing.columns)

    def rescale(self, doubtful: Mask) -> bool:
        changed = self.change_basis(rescale(self.problem.source, self.basis, doubtful))
        if changed:
            self.rescaled = self.basis
            self.drop_aliases(None)
        return changed

    @property
    def simplest_basis(self) -> Basis:
        """The plain columns, rescaled if they had to be."""
        return replace(self.rescaled or self.basis.plain(), direction=self.basis.direction)

    def drop_aliases(self, run: Run | None) -> bool:
        """Settle the rank, and hold the coefficients of the dependent columns at 0."""
        if self.rank_is_settled:
            return False
        source = self.problem.source
        one = self.basis.of_columns()
        known = self.information(run) or unit_gram(source, one)
        if self.rescale(known[0].diagonal() == 0):
            return True
        self.rank_is_settled = True
        relations = find_relations(source, one, self.width_mask(True), known)
        if relations is not None and relations.has_large_traces:
            relations = find_relations(source, one, self.width_mask(True))
        if relations is not None:
            self.alias(relations)
            return True
        # The loop may have stopped only to have the rank checked.
        return run is not None and run.status == kernel.SINGULAR and not self.is_poor(known[0])

    def is_poor(self, matrix: Symmetric) -> bool:
        return orthogonalise(self.basis, matrix, self.unaliased) is not None or not matrix.diagonal().all()

    def take_limit(self, run: Run | None) -> bool:
        """Look for separation: among the rows that the run's last step suggests, or among all."""
        if self.limit_is_settled or not can_separate(self.problem.family, self.problem.survey):
            return False
        if run is not None and (not self.iterations or self.is_plunging(run)):
            return False
        # Among all rows the answer is final.
        is_doubted = self.patience > (DOUBTING_PATIENCE if self.is_narrow else WIDE_DOUBTING_PATIENCE)
        self.limit_is_settled = run is None or self.fits_all(run) or is_doubted
        limit = self._find_limit(None if self.limit_is_settled else run)
        if limit is None or (self.separation is not None and limit.separation.rows <= self.separation.rows):
            return False
        self.change_basis(replace(self.simplest_basis, direction=limit.direction))
        self.separation = limit.separation
        held = np.isin(np.arange(len(self.working)), limit.relations.pivots)
        self.hold_at_zero(limit.relations.remove_from(self.basis.to_plain(self.working)), held)
        return True

    def _find_limit(self, guide: Run | None) -> Limit | None:
        from .._diagnose.separation import find_class_separation, find_separation

        family = self.problem.family
        step = known = None
        if guide is not None and guide.step is not None:
            step = self.basis.to_plain(guide.step)
            known = self.information(guide) if self.basis.derived is None and guide.is_stuck else None
        find = find_separation if self.basis.layout.is_plain else find_class_separation
        plain = self.basis.to_plain(self.working)
        return find(self.problem.source, family, self.simplest_basis, plain, step, self.unaliased, known)

    @property
    def is_narrow(self) -> bool:
        return len(self.working) <= NARROW

    def fits_all(self, run: Run) -> bool:
        """Whether the deviance is less than one misplaced row of average weight would leave."""
        return bool(run.sums[kernel.DEVIANCE] * self.problem.source.n <= self.problem.survey[kernel.TOTAL_WEIGHT])

    def is_plunging(self, run: Run) -> bool:
        """Whether a large fit is on its way to separating every row. Until it has, the suspects are a poor guess."""
        source = self.problem.source
        is_dear = source.n * len(self.working) >= PLUNGING_CELLS
        if run.step is None or not (run.is_stuck and is_dear) or self.iterations > PLUNGING_ITERATIONS:
            return False
        gain = source.sample(self.basis).score_of(run.sums) @ run.step
        return bool(gain > PLUNGING_GAIN * run.sums[kernel.DEVIANCE]) and not self.fits_all(run)

    def rebase(self, run: Run) -> bool:
        """Replace each nearly dependent column by its residual on the others."""
        self.rebases += 1
        if self.rebases == SUSPECT_REBASES and self.is_narrow and self.take_limit(None):
            return True
        matrix = (self.information(run) or unit_gram(self.problem.source, self.basis.of_columns()))[0]
        return self.rebases <= MOST_REBASES and self.change_basis(orthogonalise(self.basis, matrix, self.estimated))

    def persist(self, run: Run) -> bool:
        """Take the stop for a false alarm, and wait twice as long for the next, unless no step helped."""
        family = self.problem.family
        is_finite = self.limit_is_settled or not can_separate(family, self.problem.survey)
        self.has_maximum = is_finite and has_one_peak(family) and (self.barrier > 0 or not self.has_edge)
        went_on = run.iterations >= self.patience
        self.patience = 2 * (self.patience + 2)
        return went_on and (self.patience < MOST_PATIENCE or not self.barrier)

    def restart(self) -> bool:
        """Take the next start that there is."""
        while self.starts:
            target = self.starts[0]
            self.starts = self.starts[1:]
            if self.start_at(target):
                return True
        return False

    def start_at(self, target: Target) -> bool:
        """Go to the start that aims at the target, if there is one. It may prove invalid."""
        self.patience = 0
        self.rebases = 0
        if not self.basis.layout.is_plain:
            return target is Target.MEAN and self._start_at_shares()
        return self._start_inside() if target is Target.VALID else self._start_by_least_squares(target)

    def _start_inside(self) -> bool:
        if not np.isfinite(self.problem.family._model.etas).any():
            return False
        self.drop_aliases(None)
        plain = feasible_start(self.problem, self.basis.plain(), self.estimated)
        if plain is not None:
            self.working = self.basis.from_plain(plain)
        return plain is not None

    def _regress(self, target: Callable[[Piece], Rows], like: Search) -> Search | None:
        """The least-squares fit of the target, on the columns as that search has them."""
        source = self.problem.source.transform(like.basis, target)
        regression = replace(self.problem, source=source, family=Gaussian(), control=DEFAULT)
        squares = Search(regression, like.basis, np.zeros(len(like.working)))
        squares.take_columns_from(like)
        squares.starts = ()
        squares.may_stop_at_edge = False
        try:
            squares.converge(squares.run())
        except (ConvergenceError, InputError):  # Its own weights may overflow, which says nothing of the columns.
            return None
        return squares

    def _start_by_least_squares(self, target: Target) -> bool:
        """What that fit learns of the columns holds for this one too."""
        squares = self._regress(regression_target(self.problem, target), self)
        if squares is not None:
            self.take_columns_from(squares)
            self.working = squares.working
        return squares is not None

    def _start_at_shares(self) -> bool:
        """Give every row the classes' overall shares, as nearly as the columns can make up for an offset."""
        problem = self.problem.with_control(start=None)
        layout = self.basis.layout
        start = layout.by_predictor(problem.start_in(problem.basis))
        mean_offset = problem.survey[kernel.TOTAL_OFFSET] / problem.total_weight
        columns = Search(problem, problem.basis.of_columns(), start[0])
        if (squares := self._regress(partial(constant_target, mean_offset), columns)) is not None:
            start = problem.family._with_offset(start, squares.basis.to_plain(squares.working))
        self.working = self.basis.from_plain(layout.flat(start)) * (True if self.free is None else self.free)
        return True

    def take_columns_from(self, other: Search) -> None:
        self.basis = other.basis
        self.rescaled = other.rescaled
        self.free = other.free
        self.aliasing = other.aliasing
        self.rank_is_settled = other.rank_is_settled

    def is_valid(self) -> bool:
        return are_valid(self.deviance_sums())

    def fail(self, run: Run) -> NoReturn:
        family = self.problem.family
        limit = self.problem.control.max_iter
        if run.status == kernel.NOT_FINITE:
            raise InputError("Some column's values span too many orders of magnitude to square. Rescale or remove it.")
        if run.status == kernel.INVALID_START and not self.iterations:
            raise InputError(
                f"No coefficients give every row a mean that the {family.name} family allows under the link "
                f"{family.link.name}. Add an intercept, check the offset and the size of the response, "
                "or change the link."
            )
        if not self.barrier:
            check_reach(family, self.problem.survey)
        reason = (
            f"within max_iter={limit} iterations" if run.status == kernel.EXHAUSTED else "since no step improves it"
        )
        raise ConvergenceError(
            f"The fit did not converge {reason}. The likelihood may have no maximum under the link {family.link.name}: "
            "try another link, other starting values, or fewer columns. The error's `coef` is the last iterate.",
            self.basis.to_caller(self.working),
            self.iterations,
        )
