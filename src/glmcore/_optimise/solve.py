"""The solver's front door, which chooses how a model is fitted."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from .._host.threads import serial_blas
from ..penalties import ElasticNet, Penalty
from .control import progress_bar
from .estimate import Estimate
from .guided import solve_guided
from .large_factors import large_factors
from .parameters import solve_with_parameter
from .pilot import from_pilot
from .problem import Problem
from .smoothing import Smoothing
from .unpenalised import solve_unpenalised

if TYPE_CHECKING:
    from .penalised import Bounds


def solve(problem: Problem, penalty: Penalty | None = None, bounds: Bounds | None = None) -> Estimate:
    """The estimate under any penalty and bounds, with the family's parameter if that is None. This never warns."""
    if problem.control.progress is True:
        with progress_bar() as show:
            return solve(problem.with_control(progress=show), penalty, bounds)
    if isinstance(penalty, ElasticNet) and penalty.alpha == 0:
        penalty = None
    source = problem.source
    if source.sample(problem.basis).rows.design.absorbed is not None:
        from .absorbed import solve_absorbed

        with serial_blas:
            return solve_guided(problem, penalty, bounds, partial(solve_absorbed, solve=_solve))
    if isinstance(penalty, Smoothing):
        with serial_blas:
            return solve_guided(problem, penalty, bounds, _solve)
    if penalty is None and bounds is None and (factors := large_factors(problem)) is not None:
        from .absorbed.dummies import solve_with_large_factors

        with serial_blas:
            return solve_with_large_factors(problem, factors, _solve)
    if source.is_at_hand and source.sample(problem.basis).is_brief:  # BLAS would stay in one thread anyway
        return _solve(problem, penalty, bounds)
    with serial_blas:
        if source.is_at_hand or not problem.control.subsample:
            return _solve(problem, penalty, bounds)
        is_plain = penalty is None and bounds is None and not problem.family._is_open
        return from_pilot(problem, partial(_solve, penalty=penalty, bounds=bounds), is_plain)


def _solve(problem: Problem, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """The penalised solver is imported when it is needed, since it loads more of SciPy."""
    if isinstance(penalty, Smoothing):
        from .strengths import solve_strengths

        return solve_strengths(problem, penalty)
    if penalty is not None or bounds is not None:
        from .penalised import solve_penalised

        estimate = solve_penalised(problem, penalty, bounds)
    else:
        estimate = solve_with_parameter(problem) if problem.family._is_open else solve_unpenalised(problem)
    if len(problem.family.parts) == 1:
        return estimate
    from .parts import conclude_parts

    return conclude_parts(estimate, problem)
