"""From a penalty and bounds to an estimate."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._kernel import kernel
from ..._sources.basis import Basis
from ..._sources.source import Source
from ..._sources.threads import serial_blas
from ..._types import Floats, Mask
from ...errors import ConvergenceError, InputError
from ...families import Family
from ...penalties import ElasticNet, Penalty, Quadratic
from ..control import Control
from ..estimate import Estimate, Penalised, no_inverse
from ..rank import find_relations
from ..run import Problem, Run
from ..solve import solve
from .descent import Descent, Terms, open_problem
from .narrowing import Narrow, standard_deviations
from .smoothing import drop_shared_aliases, solve_smooth

_SHRUNK = (
    "There are no standard errors, tests or intervals, since an elastic net biases the coefficients by an unknown "
    "amount. For those, refit the chosen columns without a penalty on other rows, or use a Quadratic penalty."
)
_AT_BOUND = (
    "There are no standard errors, tests or intervals, since an estimate that lies on a bound is not normally "
    "distributed. For those, move the columns that are at a bound into the offset."
)
_ON_EDGE = "There are no standard errors, tests or intervals, since the fit lies on the edge of the valid means."


class Bounds(NamedTuple):
    """For each column, any intercept included."""

    lower: Floats
    upper: Floats

    def broken(self, estimate: Estimate) -> Mask:
        """The columns whose coefficients, or the way that they diverge, the bounds do not allow."""
        coef = np.where(estimate.aliased, 0.0, estimate.coef).reshape(-1, len(self.lower))
        is_allowed = ((coef >= self.lower) | (self.lower == -np.inf)) & ((coef <= self.upper) | (self.upper == np.inf))
        return np.asarray(~is_allowed.all(axis=0))

    def only(self, columns: Mask) -> Bounds:
        return Bounds(np.where(columns, self.lower, -np.inf), np.where(columns, self.upper, np.inf))


@dataclass(slots=True, eq=False)
class Task:
    """A model's rows, and how to iterate."""

    source: Source
    family: Family
    control: Control
    predictors: int
    explain: Callable[[], None]

    def open(self, penalty: Penalty | None, bounds: Bounds | None) -> Descent:
        """A descent that stands at the start."""
        basis = Basis(None, self.predictors, not (isinstance(penalty, Quadratic) and penalty.P.ndim == 2))
        design = self.source.sample(basis).rows.design
        if bounds is None:
            bounds = Bounds(np.full(design.width, -np.inf), np.full(design.width, np.inf))
        elif design.intercept and np.isfinite([bounds.lower[0], bounds.upper[0]]).any():
            basis = replace(basis, centre=np.zeros(design.width))  # or the working intercept is not the caller's
        problem = open_problem(self.source, self.family, self.control, basis, self.explain)
        l1, l2, quadratic = _strengths(problem, basis, penalty)
        vectors = (np.tile(vector, self.predictors) for vector in (l1, l2, *bounds))
        terms = Terms(*vectors)
        terms.quadratic = None if quadratic is None else np.asarray(np.kron(np.eye(self.predictors), quadratic), float)
        return Descent(problem, basis, terms)


def _strengths(problem: Problem, basis: Basis, penalty: Penalty | None) -> tuple[Floats, Floats, Floats | None]:
    """For one predictor: the l1 and l2 terms of each column, and any matrix."""
    design, weight = problem.source.sample(basis).rows.design, float(problem.survey[kernel.TOTAL_WEIGHT])
    first, nothing = int(design.intercept), np.zeros(design.width)

    def scaled(values: Floats, by: float) -> Floats:
        if not float(values.max(initial=0)) * by < 1e300:
            raise InputError("The penalty, times the sum of the weights, is too large to compute with. Reduce it.")
        return np.pad(values * by, (first, 0))

    if isinstance(penalty, Quadratic):
        matrix = scaled(penalty.P, weight)
        return (nothing, matrix, None) if matrix.ndim == 1 else (nothing, nothing, matrix)
    if not isinstance(penalty, ElasticNet):
        return nothing, nothing, None
    factors = np.ones(design.width - first) if penalty.factors is None else penalty.factors
    each = scaled(factors, weight * penalty.alpha)
    scale = standard_deviations(problem.source, basis, problem.survey) if penalty.standardize else 1.0
    return each * penalty.l1_ratio * scale, each * (1 - penalty.l1_ratio) * scale**2, None


def _label(penalty: Penalty | None) -> str:
    if not isinstance(penalty, ElasticNet):
        return "quadratic" if penalty else "none"
    name = {0.0: "ridge", 1.0: "lasso"}.get(penalty.l1_ratio, f"elastic net, l1_ratio {penalty.l1_ratio:g}")
    return f"{name}, alpha {penalty.alpha:.6g}{', on standardised columns' * penalty.standardize}"


def without_covariance(descent: Descent, run: Run, penalty: Penalty | None) -> Estimate:
    problem = descent.problem
    nobs, label = float(problem.survey[kernel.OBSERVATIONS]), _label(penalty)
    if held := int(descent.terms.at_bound(descent.working).sum()):
        label += f"; {held:,} coefficient{'s' * (held > 1)} at a bound"
    withheld = _SHRUNK if isinstance(penalty, ElasticNet) else _AT_BOUND if held else _ON_EDGE
    return Estimate(
        problem.family,
        descent.basis,
        descent.working,
        descent.free,
        descent.basis.to_caller(descent.working),
        np.full(len(descent.working), np.nan),
        no_inverse(),
        float(run.sums[kernel.DEVIANCE]),
        float(run.sums[kernel.PEARSON]),
        int(nobs) if nobs.is_integer() else nobs,
        descent.iterations,
        (int(descent.fingerprint or 0), int(problem.survey[kernel.RESPONSE_FINGERPRINT])),
        descent.aliasing,
        descent.separation,
        bool(descent.barrier),
        penalised=Penalised(label, descent.degrees_of_freedom(run), withheld),
    )


def _unbounded(task: Task, penalty: Quadratic | None) -> Estimate:
    if penalty is None:
        return solve(task.source, task.family, task.control, predictors=task.predictors, explain=task.explain)
    descent = task.open(penalty, None)
    if (estimate := solve_smooth(descent)) is None:
        run = descent.minimise()
        estimate = (None if descent.barrier else solve_smooth(descent)) or without_covariance(descent, run, penalty)
    return estimate


def _is_held(descent: Descent, run: Run | None) -> Mask:
    """The coefficients at a bound, except those that a converged run shows could leave it at no cost."""
    terms, narrow = descent.terms, descent.narrow
    if run is None or descent.matrix_free is not None:
        return terms.at_bound(descent.working)
    piece = narrow.source.sample(narrow.basis)
    noise = 1e-16 * piece.matrix_of(run.sums).diagonal() * run.sums[kernel.DEVIANCE]
    is_idle = narrow.spread(piece.score_of(run.sums) ** 2 <= noise) & (terms.lower < terms.upper)
    return np.asarray(terms.at_bound(descent.working) & ~is_idle)


def _is_determined(descent: Descent, held: Mask) -> bool:
    """Whether the columns that are neither penalised nor held are independent."""
    loose = ~descent.by_column(held | descent.terms.is_shrunk) & descent.estimated
    if not (loose & ~descent.unpenalised).any():
        return True
    narrow = Narrow(descent.problem.source, descent.basis, loose | descent.unpenalised)
    return find_relations(narrow.source, narrow.basis, loose[narrow.chosen]) is None


def _bounded(task: Task, penalty: Penalty | None, bounds: Bounds) -> Estimate:
    """A column that is only bounded may still be aliased or diverge. Once its bounds are lifted, it gets the usual
    outcome; and a minimum under fewer bounds that keeps them all is the one that was asked for."""
    enforced = bounds
    for _ in range(4):
        descent, run, failure = task.open(penalty, enforced), None, None
        loose = descent.by_column(descent.terms.is_bounded & ~descent.terms.is_shrunk)
        descent.may_diverge = bool(loose.any())
        if descent.terms.quadratic is not None and not descent.terms.is_bounded[descent.terms.is_shrunk].any():
            drop_shared_aliases(descent)
        try:
            run = descent.minimise()
            if _is_determined(descent, _is_held(descent, run)):
                estimate = without_covariance(descent, run, penalty)
                if not bounds.broken(estimate).any():
                    return estimate
                break
        except ConvergenceError as error:
            failure = error
        lifted = loose & ~descent.by_column(_is_held(descent, run))
        if not lifted.any():
            break
        enforced = enforced.only(~lifted)
    if failure is not None:
        raise failure
    raise InputError(
        "Within these bounds the coefficients are not determined: some bounded columns depend on others, or separate "
        "the data. Remove such columns, or add a small ridge penalty, ElasticNet(alpha, l1_ratio=0)."
    )


def solve_penalised(task: Task, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """For an elastic net, a quadratic penalty or none, and a family whose parameters are given."""
    with serial_blas, np.errstate(all="ignore"):
        if isinstance(penalty, ElasticNet):
            if bounds is not None:
                return _bounded(task, penalty, bounds)
            descent = task.open(penalty, None)
            return without_covariance(descent, descent.minimise(), penalty)
        assert penalty is None or isinstance(penalty, Quadratic)
        if bounds is None:
            return _unbounded(task, penalty)
        with suppress(ConvergenceError):  # Bounds that are not reached leave the usual inference valid.
            if not bounds.broken(estimate := _unbounded(task, penalty)).any():
                return estimate
        return _bounded(task, penalty, bounds)
