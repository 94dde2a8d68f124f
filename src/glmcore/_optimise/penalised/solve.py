"""From a penalty and bounds to an estimate."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..._diagnose.shape import has_one_peak
from ...errors import ConvergenceError, InputError
from ...families import Family
from ...penalties import ElasticNet, Firth, Penalty
from ..estimate import Estimate
from ..parameters.alternation import alternate
from ..peaks import ROWS_FOR_RIVALS
from ..problem import Problem
from ..unpenalised import solve_unpenalised
from .bounded import solve_bounded
from .descent import Descent
from .estimates import without_covariance
from .firth import solve_firth
from .screening import minimise
from .smoothing import solve_smooth
from .terms import Bounds, terms_of

LOWER = 1e-9  # a relative fall in the loss that is more than rounding


@np.errstate(all="ignore")
def solve_penalised(problem: Problem, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """A parameter that the family leaves open maximises the likelihood at the penalised means."""
    if isinstance(penalty, Firth):
        return solve_firth(problem)
    if not problem.family._is_open:
        return _lowest(problem, penalty, bounds)
    return solve_alternating(problem, penalty, bounds, problem.family._first_guess)


def solve_alternating(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, guess: Family) -> Estimate:
    """The same from a guess at the parameter."""
    solve = partial(_lowest, penalty=penalty, bounds=bounds)
    estimate = alternate(problem, solve, solve(replace(problem, family=guess)))
    has_errors = estimate.penalised is None or not estimate.penalised.withheld
    return estimate if has_errors else replace(estimate, theta_se=np.nan)


def _unbounded(problem: Problem, penalty: Penalty | None) -> Estimate:
    if penalty is None:
        return solve_unpenalised(problem)
    descent = Descent(problem, penalty, None)
    is_smooth = not isinstance(penalty, ElasticNet)
    if is_smooth and (estimate := solve_smooth(descent)):
        return estimate
    run = minimise(descent)
    estimate = solve_smooth(descent) if is_smooth and not descent.barrier else None
    return estimate or without_covariance(descent, run.sums, penalty)


def _minimum(problem: Problem, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """The one that the start leads to."""
    if bounds is None:
        return _unbounded(problem, penalty)
    if not (isinstance(penalty, ElasticNet) or bounds.fixes_any):
        with suppress(ConvergenceError):  # Bounds that are not reached leave the usual inference valid.
            if not bounds.broken(estimate := _unbounded(problem, penalty)).any():
                return estimate
    return solve_bounded(problem, penalty, bounds)


def _lowest(problem: Problem, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """If the likelihood itself has several peaks, this also descends from the highest, and keeps the lower minimum."""
    first = _minimum(problem, penalty, bounds)
    is_tall = problem.observations >= ROWS_FOR_RIVALS * len(first.finite)
    if has_one_peak(problem.family) or problem.control.chooses_peak or not is_tall or first.peaks > 1:
        return first
    with suppress(ConvergenceError, InputError):
        highest = solve_unpenalised(problem.with_control(progress=False))
        if highest.peaks > 1:
            second = _minimum(problem.starting_at(highest.finite), penalty, bounds)
            terms = terms_of(problem, problem.basis, penalty, bounds)
            losses = [each.deviance + terms.twice_penalty(each.finite) for each in (first, second)]
            if losses[1] < losses[0] * (1 - LOWER):
                return replace(second, peaks=2)
    return first
