"""The negative binomial with theta estimated by maximum likelihood.

The kernel takes log(theta) as one more coefficient. When that stops short, the Poisson fit, which has the same
aliased and separated columns, supplies the basis; and at an edge, theta is found on the profile likelihood.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import exp, inf, log, nan

import numpy as np

from .._kernel import kernel
from .._sources.basis import Basis
from .._sources.source import Source
from .._types import Floats
from ..families import NegativeBinomial
from .control import Control
from .estimate import Estimate
from .pilot.theta import theta_from_pilot
from .run import take_pass
from .search import Search
from .solve import solve, with_search


@dataclass(slots=True)
class _Peak:
    theta: float
    theta_se: float
    coef: Floats
    iterations: int


def solve_with_theta(
    source: Source, family: NegativeBinomial, control: Control, explain: Callable[[], None]
) -> Estimate:
    if source.rereads and control.subsample:
        return theta_from_pilot(solve_with_theta, source, family, control, explain)

    def at(theta: float, start: Floats | None, subsample: bool = True) -> Estimate:
        options = replace(control, start=start, subsample=subsample and control.subsample)
        return solve(source, NegativeBinomial(theta, family.link), options, explain=explain)

    def jointly(poisson: Estimate | None) -> _Peak | None:
        def climb(search: Search) -> _Peak | None:
            if poisson is not None:
                search.basis, search.working, search.free = poisson.basis, poisson.working.copy(), poisson.free
            search.basis = replace(search.basis, with_theta=True)
            run = search.run(control.subsample)
            if run.status != kernel.CONVERGED:
                return None
            return _Peak(run.theta, run.theta_se, search.basis.to_caller(search.working), run.iterations)

        return with_search(source, NegativeBinomial(1.0, family.link), control, Basis(), explain, climb)

    peak, poisson = jointly(None), None
    if peak is None:
        poisson = at(inf, control.start)
        if poisson.deviance == 0:  # every row is at its own response, which no finite theta can better
            return _with_theta(poisson, nan)
        peak = None if poisson.boundary else jointly(poisson)
    if peak is not None and not (estimate := at(peak.theta, peak.coef, subsample=False)).boundary:
        estimate.n_iter += peak.iterations
        return _with_theta(estimate, peak.theta_se)
    return _on_profile(source, poisson or at(inf, control.start), at)


def _with_theta(estimate: Estimate, theta_se: float) -> Estimate:
    estimate.family_parameters, estimate.theta_se = 1, theta_se
    return estimate


def _on_profile(source: Source, poisson: Estimate, at: Callable[[float, Floats | None], Estimate]) -> Estimate:
    from scipy.optimize import brentq

    model = NegativeBinomial(1.0, poisson.family.link)

    def sums(log_theta: float, estimate: Estimate | None = None) -> tuple[float, Floats, Estimate]:
        """The score for log(theta), the sums, and the fit at that theta."""
        estimate = estimate or at(exp(log_theta), None)
        basis = replace(estimate.basis, with_theta=True)
        piece = source.sample(basis)
        coef = piece.in_slots(estimate.working)
        coef[piece.data.theta_slot] = log_theta
        total = take_pass(source, model, basis, 0.0, coef, kernel.WITH_DEVIANCE | kernel.WITH_EXPECTED)
        return total[kernel.HEADER + piece.data.theta_slot], total, estimate

    grid = np.r_[-12:-4:4, -4:10:1.5, 10:23:4]
    scores = np.array([sums(point)[0] for point in grid])
    best, least = _with_theta(poisson, nan), sums(log(1e30), poisson)[1][kernel.DEVIANCE]
    for k in np.flatnonzero((scores[:-1] > 0) & (scores[1:] <= 0)):
        root = brentq(lambda point: sums(point)[0], grid[k], grid[k + 1], xtol=1e-9)
        _, total, estimate = sums(root)
        if total[kernel.DEVIANCE] < least:
            error = exp(root) / np.sqrt(max(total[kernel.THETA_INFORMATION], 1e-300))
            best, least = _with_theta(estimate, error), total[kernel.DEVIANCE]
    return best
