"""The negative binomial's theta, in few passes. The kernel's search takes one for each point that it scans."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import exp, inf, isfinite, log, nan, sqrt

import numpy as np

from ..._kernel import kernel
from ..._sources.piece import Piece
from ..._sources.source import InMemory, Source
from ..._types import Floats
from ...families import Family, NegativeBinomial
from ..control import Control
from ..estimate import Estimate
from ..solve import solve
from . import Misled, Passes, Solver, counting, fit_sample
from .steps import guided_steps

MOST_STEPS = 8
MOST_NOISE = 0.25  # in log(theta), for the sample's peak to be taken for that of all rows


def _scores(family: Family, working: Floats, grid: Floats, piece: Piece) -> Floats:
    coef, slot, scores = piece.in_slots(working), piece.data.theta_slot, []
    for coef[slot] in grid:
        scores.append(piece.sums(family._model, coef, kernel.SCORE)[kernel.HEADER + slot])
    return np.array(scores)


def _peaks(source: Source, at: Estimate) -> list[float]:
    """Roughly where the likelihood at the estimate's means has its peaks in log(theta), infinity included."""
    basis = replace(at.basis, with_theta=True)
    top = 20 + log(max(source.reduce(basis, Piece.survey, kernel.add_surveys)[kernel.Y_HIGH], 1))
    grid = np.r_[-4 : top - 15.6 : 1.4, top]  # Far above the counts, the score changes sign at most once.
    scores = source.reduce(basis, partial(_scores, NegativeBinomial(1.0, at.family.link), at.working, grid))
    peaks = [-4.0] * bool(not scores[0] > 0) + [inf] * bool(scores[-1] > 0)
    for k in np.flatnonzero((scores[:-1] > 0) & (scores[1:] <= 0)):
        # Up there the score is a / theta + b / theta^2, and so theta times the score is linear in 1 / theta.
        inverse, scaled = np.exp(-grid[k : k + 2]), scores[k : k + 2] * np.exp(grid[k : k + 2])
        peaks.append(-log(np.interp(0, scaled[::-1], inverse[::-1])))
    return peaks


def _climb(source: Source, at: Estimate, log_theta: float, passes: Passes) -> tuple[Floats, float, float]:
    """The caller's coefficients, theta and its standard error at the joint maximum near there."""
    for step in guided_steps(source, at, passes, MOST_STEPS, log_theta):
        if max(step.move, step.remainder) < passes.control.tol:
            theta = exp(step.coef[-1])
            return at.basis.to_caller(step.coef[:-1]), theta, theta / sqrt(step.sums[kernel.THETA_INFORMATION])
    raise Misled


def _guided(source: Source, pilot: Estimate, is_all: bool, passes: Passes, explain: Callable[[], None]) -> Estimate:
    def at(theta: float, start: Floats) -> Estimate:
        family = NegativeBinomial(theta, pilot.family.link)
        return solve(source, family, passes.starting(start), explain=explain)

    assert isinstance(pilot.family, NegativeBinomial)
    theta = float(pilot.family.theta or nan)
    if is_all:
        return replace(at(theta, pilot.finite), theta_se=pilot.theta_se)
    sample = InMemory(source.sample(pilot.basis).rows, passes.control.threads)
    if isfinite(theta) and pilot.theta_se < MOST_NOISE * theta and len(_peaks(sample, pilot)) == 1:
        near, peaks = pilot if pilot.is_regular else at(theta, pilot.finite), [log(theta)]
    else:
        near = at(inf, pilot.finite)
        peaks = _peaks(source, near)
    # A peak that the sample found may be hidden at the Poisson's means.
    if near.boundary or len(peaks) != 1 or (peaks == [inf] and pilot.theta_se < MOST_NOISE * theta):
        raise Misled
    if peaks == [inf]:
        return near
    start, theta, theta_se = _climb(source, near, peaks[0], passes)
    if (estimate := at(theta, start)).boundary or estimate.rank != near.rank:
        raise Misled
    return replace(estimate, theta_se=theta_se)


def theta_from_pilot(
    search: Solver, source: Source, family: Family, control: Control, explain: Callable[[], None]
) -> Estimate:
    """The whole `search` is made on the sample, and on all rows only if they have several peaks or an edge."""
    pilot, scale = fit_sample(search, source, family, control)
    with counting(control) as passes:
        if pilot is not None:
            with suppress(Misled):
                estimate = _guided(source, pilot, scale == 1, passes, explain)
                return replace(estimate, family_parameters=1, n_iter=passes.count)
        return search(source, family, passes.starting(), explain=explain)
