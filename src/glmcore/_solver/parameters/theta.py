"""The negative binomial with theta estimated by maximum likelihood.

The kernel takes log(theta) as one more coefficient. When that stops short, the Poisson fit, which has the same
aliased and separated columns, supplies the basis. On an edge, or among several peaks, theta and the coefficients
take turns.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import copysign, exp, inf, log, nan
from typing import NoReturn

import numpy as np

from ..._kernel import kernel
from ..._sources.basis import Basis
from ..._sources.source import Source
from ..._types import Floats
from ...errors import ConvergenceError
from ...families import NegativeBinomial
from ..control import Control
from ..edge import move_inside
from ..estimate import Estimate
from ..maximum import Peak, climb, first_run
from ..peaks import highest_from
from ..pilot import from_pilot
from ..run import take_pass
from ..search import Search
from ..solve import estimate_of, with_search

GRID = (0.01, 0.1, 1.0, 10.0, 300.0, inf)
MOST_TURNS = 100
POISSON_FROM = 20  # the log of a theta, beside the largest count, at which the data cannot be told from Poisson


def solve_with_theta(
    source: Source, family: NegativeBinomial, control: Control, explain: Callable[[], None]
) -> Estimate:
    if source.rereads and control.subsample:
        return from_pilot(solve_with_theta, source, family, control, explain)
    return with_search(source, NegativeBinomial(1.0, family.link), control, Basis(), explain, _estimate)


def _estimate(search: Search) -> Estimate:
    with np.errstate(all="ignore"):
        found = _jointly(search, search.problem.control.subsample)
        if found is None:
            with suppress(ConvergenceError):
                poisson = climb(fixed := _at(search, inf), first_run(fixed))
                if poisson.deviance == 0:  # every row is at its own response, which no finite theta can better
                    return _with_theta(poisson, nan)
                search = poisson.search
                found = None if poisson.boundary else _jointly(search, False)
        best = None if found is None else highest_from(found[0])
        if found is None or best is None or best.boundary or best.search.peaks > 1:
            found = _on_profile(search, best)
    return _with_theta(*found)


def _with_theta(peak: Peak, theta_se: float) -> Estimate:
    return replace(estimate_of(*peak), family_parameters=1, theta_se=theta_se)


def _at(search: Search, theta: float, is_close: bool = False) -> Search:
    """A search at that theta that begins where this one is."""
    problem = search.problem
    control = replace(problem.control, start=search.working) if is_close else problem.control
    other = search.fork(replace(problem, family=NegativeBinomial(theta, problem.family.link), control=control))
    other.iterations, other.peaks, other.may_stop_at_edge = 0, 1, True
    return other


def _jointly(search: Search, subsample: bool) -> tuple[Peak, float] | None:
    """The kernel's peak, and theta's standard error."""
    joint = _at(search, 1.0)
    joint.basis = replace(search.basis, with_theta=True)
    run = joint.run(subsample)
    if run.status != kernel.CONVERGED:
        return None
    last = _at(joint, run.theta, is_close=True)
    last.basis = search.basis
    peak = climb(last, last.run(), local=True)
    peak.search.problem = replace(peak.search.problem, control=search.problem.control)
    peak.search.iterations += run.iterations
    return peak, run.theta_se


def _one_count(search: Search) -> float:
    """As a response of average precision. Theta has the same unit."""
    survey = search.problem.survey
    return float(survey[kernel.OBSERVATIONS] / survey[kernel.TOTAL_WEIGHT])


def _theta_of(peak: Peak) -> float:
    family = peak.search.problem.family
    assert isinstance(family, NegativeBinomial) and family.theta is not None
    return float(family.theta)


def _sums(peak: Peak, log_theta: float, request: int) -> tuple[Floats, float]:
    """The pass at the peak's means and that theta, and the score for log(theta)."""
    search, source = peak.search, peak.search.problem.source
    piece = source.sample(basis := replace(search.basis, with_theta=True))
    coef = piece.in_slots(search.working)
    coef[piece.data.theta_slot] = log_theta
    sums = take_pass(source, NegativeBinomial(1.0, search.problem.family.link), basis, 0.0, coef, request)
    return sums, float(sums[kernel.HEADER + piece.data.theta_slot])


def _loss(peak: Peak) -> float:
    """Minus twice the log-likelihood, up to a constant that is the same at every theta."""
    return float(_sums(peak, log(min(_theta_of(peak), 1e30)), kernel.WITH_DEVIANCE)[0][kernel.DEVIANCE])


def _best_theta(peak: Peak) -> tuple[float, float]:
    """The first maximum uphill from the peak's theta, at its means, with the standard error."""
    from scipy.optimize import brentq

    @cache
    def score(log_theta: float) -> float:
        return _sums(peak, log_theta, kernel.SCORE)[1]

    top = POISSON_FROM + log(max(peak.search.problem.survey[kernel.Y_HIGH], _one_count(peak.search)))
    here = min(log(_theta_of(peak)), top)
    step = copysign(0.05, score(here))
    while score(there := min(here + step, top)) * step > 0:
        if there == top:
            return inf, nan
        here, step = there, copysign(min(3 * abs(step), 1.5), step)
    if not score(here) * score(there) <= 0:
        _fail(peak)
    root = brentq(score, here, there, xtol=1e-12)
    information = _sums(peak, root, kernel.WITH_EXPECTED)[0][kernel.THETA_INFORMATION]
    return exp(root), exp(root) / max(float(information), 1e-300) ** 0.5


def _fail(peak: Peak) -> NoReturn:
    coef = peak.search.basis.to_caller(peak.search.working)
    raise ConvergenceError("The estimate of theta did not converge. Give it a value.", coef, peak.search.iterations)


def _in_turns(peak: Peak) -> tuple[Peak, float]:
    """Each turn, of theta or of the coefficients, raises the likelihood. The two are nearly orthogonal."""
    tol, steps, last = peak.search.problem.control.tol, 0, nan
    for _ in range(MOST_TURNS):
        old, (new, error) = _theta_of(peak), _best_theta(peak)
        steps += peak.search.iterations
        if new == old or abs(new - old) < max(0.2 * tol * error, 1e-11 * old):
            peak.search.iterations = steps
            return peak, error
        move = log(new / old) if max(old, new) < inf else nan
        if 0 < (rate := move / last) < 0.9 and abs(move) < 0.1:  # Aitken's sum of the moves to come
            new, move = old * exp(move / (1 - rate)), nan
        search = _at(peak.search, new)
        ahead = climb(search, first_run(search, subsample=False), local=True)
        if abs(new / old - 1) < 1e-3 and _loss(ahead) > _loss(peak) * (1 + 1e-10):  # only rounding is left
            return peak, error
        peak, last = ahead, move
    _fail(peak)


def _settle(peak: Peak) -> tuple[Peak, float]:
    """Take turns, and again from any higher peak at the theta that they end on."""
    peaks, end = peak.search.peaks, _in_turns(peak)
    while (better := highest_from(end[0])).deviance < end[0].deviance:
        peaks, end = better.search.peaks, _in_turns(better)
    end[0].search.peaks = max(peaks, end[0].search.peaks)
    return end


def _on_profile(search: Search, known: Peak | None) -> tuple[Peak, float]:
    """Climb from the known peak, and from each theta of a grid that is better than its neighbours."""
    fits, error = [], None
    for theta in GRID:
        move_inside(fresh := _at(search, theta * _one_count(search)))
        try:
            fits.append(climb(fresh, first_run(fresh)))
        except ConvergenceError as failure:
            error = failure
    losses = [inf, *map(_loss, fits), inf]
    starts = [peak for k, peak in enumerate(fits) if not losses[k + 1] > min(losses[k], losses[k + 2])]
    ends = [_settle(peak) for peak in ([] if known is None else [known]) + starts]
    if error is not None and not ends:
        raise error
    best = min(ends, key=lambda end: _loss(end[0]))
    best[0].search.peaks = max(end[0].search.peaks for end in ends)
    return best
