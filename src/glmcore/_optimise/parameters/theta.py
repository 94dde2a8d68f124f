"""The negative binomial with theta estimated by maximum likelihood.

The kernel takes log(theta) as one more coefficient. When that stops short, the Poisson fit, which has the same
aliased and separated columns, supplies the basis. On a boundary, or among several peaks, theta and the coefficients
are fitted alternately.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from math import inf, log

import numpy as np

from ..._data.passes import take_pass
from ..._kernel import kernel
from ...errors import ConvergenceError
from ..edge import move_inside
from ..estimate import Estimate
from ..maximum import Peak, climb, first_run
from ..peaks import highest_from
from ..plain import begin_search, estimate_of, solve_plain
from ..problem import Problem
from ..search import Search
from .alternation import alternate

GRID = (0.01, 0.1, 1.0, 10.0, 300.0, inf)  # the thetas that an alternation may begin from, beside one count
HIGHER = 1e-9  # a relative fall in the deviance that is more than a boundary's rounding


@np.errstate(all="ignore")
def solve_with_theta(problem: Problem) -> Estimate:
    search = begin_search(replace(problem, family=problem.family._first_guess))
    found = _jointly(search, problem.control.subsample)
    if found is None:
        with suppress(ConvergenceError):
            fixed = _at(search, inf)
            poisson = climb(fixed, first_run(fixed))
            if poisson.deviance == 0:  # every row is at its own response, which no finite theta can better
                return replace(estimate_of(*poisson), family_parameters=1)
            search = poisson.search
            found = None if poisson.boundary else _jointly(search, subsample=False)
    if found is None:
        return _best_alternation(problem, _from_grid(search))
    peak, theta_se = found
    estimate = estimate_of(*highest_from(peak))
    if estimate.boundary or estimate.peaks > 1:
        return _best_alternation(problem, [estimate, *_from_grid(search)])
    return replace(estimate, family_parameters=1, theta_se=theta_se)


def _at(search: Search, theta: float) -> Search:
    """A search at that theta that begins where this one is."""
    other = search.fork(replace(search.problem, family=search.problem.family._with_parameter(theta)))
    other.iterations = 0
    other.peaks = 1
    other.may_stop_at_edge = True
    return other


def _jointly(search: Search, subsample: bool) -> tuple[Peak, float] | None:
    """The kernel's peak, and theta's standard error."""
    joint = _at(search, 1.0)
    joint.basis = replace(search.basis, with_theta=True)
    run = joint.run(subsample)
    if not run.has_converged:
        return None
    last = _at(joint, run.theta)
    last.basis = search.basis
    peak = climb(last, last.run(is_close=True), local=True)
    peak.search.iterations += run.iterations
    return peak, run.theta_se


def comparable_loss(problem: Problem, estimate: Estimate) -> float:
    """Minus twice the log-likelihood, up to a constant that is the same at every theta."""
    basis = replace(estimate.basis, with_theta=True)
    piece = problem.source.sample(basis)
    coef = piece.in_slots(estimate.working)
    theta = estimate.family._parameter
    coef[piece.data.theta_slot] = log(theta) if theta < inf else 0.0
    request = kernel.WITH_DEVIANCE | (0 if theta < inf else kernel.POISSON_LIMIT)
    family = problem.family._with_parameter(1.0)  # whose theta the slot overrides
    return float(take_pass(problem.source, family, basis, coef, request)[kernel.DEVIANCE])


def _from_grid(search: Search) -> list[Estimate]:
    """The fits at those thetas of a grid that are better than their neighbours."""
    problem = search.problem
    fits = []
    for theta in GRID:
        fresh = _at(search, theta * problem.observations / problem.total_weight)
        move_inside(fresh)
        with suppress(ConvergenceError):
            fits.append(estimate_of(*climb(fresh, first_run(fresh))))
    losses = [inf, *(comparable_loss(problem, fit) for fit in fits), inf]
    return [fit for k, fit in enumerate(fits) if not losses[k + 1] > min(losses[k], losses[k + 2])]


def _nearest_peak(problem: Problem) -> Estimate:
    """From the start or, if that lies too close to a boundary to climb from, afresh."""
    search = begin_search(problem)
    try:
        return estimate_of(*climb(search, first_run(search), local=True))
    except ConvergenceError:
        return solve_plain(problem.with_control(start=None))


def _settled(problem: Problem, start: Estimate) -> Estimate:
    """Alternate, and again from any higher peak at the theta that this ends on."""
    end = alternate(problem, _nearest_peak, start)
    peaks = start.peaks
    with suppress(ConvergenceError):
        while not problem.control.chooses_peak:
            afresh = solve_plain(replace(problem, family=end.family))
            peaks = max(peaks, afresh.peaks)
            if not afresh.deviance < end.deviance * (1 - HIGHER):
                break
            other = alternate(problem, _nearest_peak, afresh)
            if not comparable_loss(problem, other) < comparable_loss(problem, end):
                break
            end = other
    return replace(end, peaks=peaks)


def _best_alternation(problem: Problem, starts: list[Estimate]) -> Estimate:
    """If no theta of the grid gave a fit, one more attempt raises the error that says why."""
    starts = starts or [solve_plain(replace(problem, family=problem.family._first_guess))]
    ends = [_settled(problem, start) for start in starts]
    best = min(ends, key=lambda end: comparable_loss(problem, end))
    return replace(best, peaks=max(end.peaks for end in ends))
