"""Proximal Newton steps on a working set of columns.

Only the columns that are neither penalised nor bounded can be aliased or separated. Their own fit settles that, and
only they may be replaced by derived columns, so the other working coefficients are the caller's.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NoReturn

import numpy as np

from ..._data.passes import take_pass
from ..._diagnose.findings import Aliasing, Separation
from ..._kernel import kernel
from ..._types import Floats, Mask
from ...errors import ConvergenceError, InputError
from ...families import Multinomial, get_family
from ...families.layout import Layout
from ...families.multinomial import ByClass
from ...penalties import ElasticNet, Penalty
from ..control import DEFAULT
from ..edge import follow_path
from ..estimate import Estimate
from ..plain import check_memory
from ..problem import Problem
from ..run import Run, run_loop
from ..search import Search
from ..starts import feasible_start
from ..unpenalised import solve_unpenalised
from .conjugate import MatrixFree
from .narrowing import Narrow
from .symmetric import WithoutBaseline, with_every_class
from .terms import Bounds, terms_of

WIDEST_UNSCREENED = 200  # coefficients outside an eliminated factor
FEWEST_WITHOUT_MATRIX = 1500  # columns
SMALL_MATRIX = 600**2  # entries, up to which a look at the matrix never outweighs a sparse pass
LARGEST_MATRIX = 5000**2  # entries; beyond it, a factorisation takes longer than conjugate gradients
DAMPED_TOL = 1e-3  # the loosest without a matrix or a ridge, where steps understate the way along flat directions
MEAN_ROUNDING = 1e-12  # relative
BOUNDED_PATIENCE = 40  # iterations. A column that only bounds hold may diverge, and a false alarm lifts them.
STEP_INSIDE = 0.1  # of the way from a point near an edge to one far from all
NEARLY_THERE = 0.999  # of the way to no barrier, which stops short of invalid means


def _may_be_constant(problem: Problem) -> bool:
    """Whether even the intercept may diverge. The survey's range includes rows of no weight, and hides a lost class."""
    low, high, total = problem.survey[[kernel.Y_LOW, kernel.Y_HIGH, kernel.TOTAL_Y]]
    is_inside = low < total / problem.total_weight < high - MEAN_ROUNDING * abs(high)
    return not (is_inside and problem.basis.layout.is_plain)


def _is_proved(alone: Estimate, narrow: Narrow) -> bool:
    """Whether the limit of some columns holds beside the others. An inflation or a dispersion may come back."""
    owners = np.unique(narrow.piece.rows.design.column_owners[alone.layout.in_any(alone.separated)])
    return not {alone.family.parts[k] for k in owners} & {"zero", "dispersion"}


class Descent(Search):
    """The search's own fields are over all columns, and its runs are over those of `narrow`."""

    # `settle` finds the faults of the data, once and among the few columns that can have any.
    rank_is_settled = True
    limit_is_settled = True
    may_mix_columns = False
    starts = ()

    narrow: Narrow
    matrix_free: MatrixFree | None = None
    path: kernel.LoopState | None = None
    may_take_matrix = True  # if conjugate gradients fail
    fingerprint: float | None = None
    dual_point: Floats  # the minimum under the last barrier, whose score holds the edge's multipliers
    inside: Floats  # plain coefficients that are far from any edge, if they are valid
    is_settled = False
    may_seek_start = True
    may_retry = True
    may_diverge = False  # whether a column is held by nothing but bounds

    def __init__(self, problem: Problem, penalty: Penalty | None, bounds: Bounds | None) -> None:
        """Stand at the start. Unlike `begin_search`, this allows any number of columns."""
        has_intercept = problem.source.sample(problem.basis).rows.design.intercept
        basis = problem.basis
        if has_intercept and bounds is not None and np.isfinite([bounds.lower[0], bounds.upper[0]]).any():
            basis = replace(basis, centre=np.zeros(len(bounds.lower)))  # or the working intercept is not the caller's
        starts = np.array([problem.start_in(basis), problem.with_control(start=None).start_in(basis)])
        self.is_symmetric = basis.layout.has_baseline and isinstance(penalty, ElasticNet)
        if self.is_symmetric:
            starts = np.pad(starts, ((0, 0), (basis.layout.width(starts.shape[1]), 0)))
            basis = replace(basis, layout=Layout(basis.layout.predictors + 1))
            problem = replace(problem, family=WithoutBaseline(), basis=basis)
        terms = terms_of(problem, basis, penalty, bounds)
        self.terms = terms
        if terms.couples_levels(problem.source.sample(basis)):
            basis = replace(basis, eliminate=False)
        working, self.inside = starts.clip(terms.lower, terms.upper)
        super().__init__(problem, basis, working)
        self.unpenalised = ~self.by_column(terms.is_shrunk | terms.is_bounded)
        if self.is_symmetric:
            self._hold_baseline()
        self.essential = self.by_column((terms.l1 == 0) | (terms.lower > 0) | (terms.upper < 0))
        self.is_screened = problem.source.sample(basis).data.shape[1] > WIDEST_UNSCREENED and not self.essential.all()
        if self.unpenalised[int(has_intercept) :].any() or _may_be_constant(problem):
            self.settle(keep_start=problem.control.start is not None)

    def _hold_baseline(self) -> None:
        """Its coefficient stays 0 where no penalty would fix it, and where bounds are on the differences from it."""
        terms = self.terms
        width = len(self.unpenalised)
        self.free = np.ones(len(self.working), bool)
        self.free[:width] = terms.is_shrunk[:width] & ~terms.is_bounded[:width]
        terms.lower[:width] = -np.inf
        terms.upper[:width] = np.inf

    def reported(self, mask: Mask) -> Mask:
        """A row for each predictor that the caller knows of."""
        return self.basis.layout.in_predictors(mask)[int(self.is_symmetric) :]

    @property
    def estimated(self) -> Mask:
        return self.width_mask(True) if self.free is None else np.asarray(self.reported(self.free).all(axis=0))

    def by_column(self, mask: Mask) -> Mask:
        return self.basis.layout.in_any(mask)

    def settle(self, keep_start: bool = False) -> None:
        """Fit the unpenalised columns alone, for their faults, their basis and a start."""
        problem = self.problem
        self.is_settled = True
        if not self.unpenalised.any():
            return
        narrow = Narrow(problem.source, self.basis, self.unpenalised)
        tol = min(problem.control.tol, DEFAULT.tol)
        max_iter = max(problem.control.max_iter, DEFAULT.max_iter)
        control = replace(problem.control, start=None, progress=False, tol=tol, max_iter=max_iter)
        alone = replace(problem, source=narrow.source, control=control, basis=narrow.basis)
        if self.is_symmetric:
            with_baseline = replace(narrow.basis, layout=ByClass(narrow.basis.layout.predictors - 1))
            alone = replace(alone, family=Multinomial(), basis=with_baseline)
        try:
            found = solve_unpenalised(alone)
        except (InputError, ConvergenceError):  # They may need the others to reach valid means.
            problem.explain()
            if not self.basis.layout.is_plain:
                raise
            found = solve_unpenalised(replace(alone, family=get_family("gaussian")))
            found.boundary = True
        if found.separation is not None and not _is_proved(found, narrow):
            free = None if found.aliasing is None else ~found.aliased
            found = replace(found, basis=replace(found.basis, direction=None), separation=None, free=free)
        found = with_every_class(found) if self.is_symmetric else found
        start = self.working
        self.basis = narrow.widen(found.basis, self.basis)
        self._take_outcomes(found, narrow)
        if found.boundary or (keep_start and found.is_regular):
            self.working = self.basis.from_plain(start) * (True if self.free is None else self.free)
        else:
            self.working = narrow.spread(found.working).clip(self.terms.lower, self.terms.upper)

    def _take_outcomes(self, found: Estimate, narrow: Narrow) -> None:
        if found.free is not None:
            self.free = ~narrow.spread(~found.free) & (True if self.free is None else self.free)
        if found.aliasing is not None:
            self.aliasing = Aliasing(narrow.spread(found.aliasing.columns), narrow.of_columns(found.aliasing.probe))
        if found.separation is not None:
            self.separation = Separation(narrow.spread(found.separation.signs), found.separation.rows)

    @property
    def needed(self) -> Mask:
        return self.essential | self.by_column(self.working != 0)

    def choose(self, chosen: Mask) -> None:
        """Work on these columns, which include all with a coefficient."""
        self.narrow = Narrow(self.problem.source, self.basis, chosen)
        self.matrix_free = None
        data = self.narrow.piece.data
        n = self.problem.source.n
        terms = self.terms
        size, head = data.shape
        is_wide = head > max(2 * n, FEWEST_WITHOUT_MATRIX) and terms.l2.any()
        self.may_take_matrix = size * head <= LARGEST_MATRIX
        # A sparse lasso's passes can cost less than one look at its matrix, which it does not need for anything else.
        is_sparse = n > 2 * head and size * head > max(2 * n * data.score_cost, SMALL_MATRIX)
        is_sparse = is_sparse and not (terms.l2.any() or self.has_edge or self.may_diverge)
        if terms.quadratic is None and (is_wide or is_sparse or not self.may_take_matrix):
            self.matrix_free = MatrixFree(replace(self.problem, source=self.narrow.source), self.narrow.basis)
        else:
            check_memory(size, head)

    def run(self, subsample: bool = False, *, stop_at_boundary: bool = False, is_close: bool = False) -> Run:
        narrow = self.narrow
        working = self.working[narrow.positions]
        control = self.problem.control
        if is_close or self.by_column(self.working != 0)[1:].any():  # A subsample then gives only its matrix.
            control = replace(control, start=working)
        if self.path is None and self.matrix_free is None:  # A loose tolerance would bring Fisher scoring far too soon.
            control = replace(control, tol=min(control.tol, DEFAULT.tol))
        elif self.matrix_free is not None and not self.terms.l2.any():
            control = replace(control, tol=min(control.tol, DAMPED_TOL))
        shrinkage = self.terms.on(narrow.positions, narrow.piece)
        if self.matrix_free is not None:
            self.matrix_free.terms = shrinkage
        run = run_loop(
            replace(self.problem, source=narrow.source, control=control),
            narrow.basis,
            working,
            free=None if self.free is None else self.free[narrow.positions],
            shrinkage=shrinkage,
            done=self.iterations,
            subsample=subsample,
            patience=self.patience if self.matrix_free is None else control.max_iter,
            stop_at_boundary=stop_at_boundary,
            barrier=self.full_barrier,
            system=self.matrix_free,
            path=self.path,
        )
        self.working = narrow.spread(run.working + 0.0)
        self.iterations += run.iterations
        if not run.has_converged and run.has_begun and self.matrix_free is not None and self.may_take_matrix:
            self.matrix_free = None
            self.iterations = 0
            return self.run()
        return run

    def resume(self, path: kernel.LoopState, guess: Floats) -> Run | None:
        """The minimum from the path's last pass, if a run that needs no remedy reaches it. Otherwise nothing moves."""
        stage = self.fork(self.problem)
        stage.path = path
        stage.iterations = 0
        stage.working = guess
        run = stage.run(self.problem.control.subsample, stop_at_boundary=True, is_close=True)
        if not run.is_inside:
            return None
        self.working = stage.working
        self.iterations = stage.iterations
        return run

    def descend(self) -> Run:
        """The minimum over the working set. The barrier is left above 0 if that lies on an edge."""
        self.barrier = 0.0
        self.may_seek_start = True
        self.may_retry = not self.may_diverge
        self.patience = 0 if self.has_edge else BOUNDED_PATIENCE if self.may_diverge else self.problem.control.max_iter
        run = self.converge(self.run(self.problem.control.subsample))
        if run.is_inside or self.matrix_free is not None or not self.has_edge:
            return run
        return self._follow_barrier()

    def is_held_by_edge(self, run: Run) -> bool:
        return self.has_edge and self.matrix_free is None

    def mend_start(self, run: Run) -> bool:
        is_first = self.may_seek_start
        self.may_seek_start = False
        return is_first and run.status == kernel.INVALID_START and self._find_valid_start()

    def mend_progress(self, run: Run) -> bool:
        """No column may be replaced. But a stage may need more patience, and a fresh matrix may give a better step."""
        if self.barrier:
            return run.is_stuck and self.persist(run)
        is_first = self.may_retry
        self.may_retry = False
        return is_first and run.is_stuck

    def _find_valid_start(self) -> bool:
        problem = self.problem
        problem.explain()
        if self._step_inside():  # Rounding may have carried an earlier minimum over it.
            return True
        if not self.is_settled:
            self.settle()
        if not self.is_valid():
            has_limits = np.isfinite(problem.family._model.etas).any()
            plain = feasible_start(problem, self.basis.plain(), self.estimated) if has_limits else self.inside
            if plain is None:
                return False
            working = self.basis.from_plain(plain) * (True if self.free is None else self.free)
            self.working = working.clip(self.terms.lower, self.terms.upper)
        self.inside = self.basis.to_plain(self.working)
        self.choose(self.narrow.chosen | self.needed)
        return True

    def _step_inside(self) -> bool:
        """Go some way inside, if that widens the gap."""
        inside = self.basis.from_plain(self.inside) * (True if self.free is None else self.free)
        nearer = (self.working + STEP_INSIDE * (inside - self.working)).clip(self.terms.lower, self.terms.upper)
        if helps := bool(self.deviance_sums(nearer)[kernel.CLOSENESS] < self.deviance_sums()[kernel.CLOSENESS]):
            self.working = nearer
            self.choose(self.narrow.chosen | self.needed)
        return helps

    def _follow_barrier(self) -> Run:
        self._step_inside()  # On the edge its steps would be too short to tell from convergence.
        try:
            stage, touching = follow_path(self)
        except ConvergenceError as error:  # Where it failed shows which bounds hold, and which may be lifted.
            assert error.coef is not None
            self.working = self.basis.from_caller(error.coef)
            raise
        if not touching:
            self.working = stage.search.working
            self.patience = self.problem.control.max_iter
            run = self.run()
            return run if run.has_converged else self.fail(run)
        self.barrier = stage.search.barrier
        self.dual_point = stage.search.working
        self.working = stage.ahead(NEARLY_THERE)
        losses = [kernel.DEVIANCE, kernel.PEARSON]
        stage.run.sums[losses] = self.deviance_sums()[losses]
        return stage.run

    def confined(self, guess: Floats) -> Floats:
        guess = guess.clip(self.terms.lower, self.terms.upper)
        guess[(guess * self.working <= 0) & (self.terms.l1 > 0)] = 0
        return np.where(self.terms.at_bound(self.working), self.working, guess)

    def fail(self, run: Run) -> NoReturn:
        if run.status in (kernel.NOT_FINITE, kernel.INVALID_START):
            self.problem.explain()
        if run.status == kernel.INVALID_START and self.terms.is_bounded.any():
            raise InputError(
                "No coefficients were found within the bounds that give every row a valid mean. Widen the bounds, "
                "give such coefficients as start=, or change the link."
            )
        if run.has_begun and len(self.problem.family.parts) > 1:
            raise ConvergenceError(
                "The penalised fit did not converge. The inflation may vanish, or theta be infinite, and no penalty "
                "holds their intercepts: fit the simpler model. The error's `coef` is the last iterate.",
                self.basis.to_caller(self.working),
                self.iterations,
            )
        super().fail(run)

    def score(self, working: Floats | None = None) -> Floats:
        """Over all columns, without the penalty. The first such pass also checks them and takes their fingerprint."""
        problem = self.problem
        request = kernel.WITH_AUDIT if self.fingerprint is None else kernel.SCORE
        piece = problem.source.sample(self.basis)
        coef = piece.in_slots(self.dual_point if self.barrier else self.working if working is None else working)
        sums = take_pass(problem.source, problem.family, self.basis, coef, request, barrier=self.full_barrier)
        score = piece.score_of(sums)
        if not np.isfinite(score).all():
            problem.explain()
        elif self.fingerprint is None and sums[kernel.CLOSENESS] < np.inf:
            self.fingerprint = sums[kernel.FINGERPRINT]
        return score
