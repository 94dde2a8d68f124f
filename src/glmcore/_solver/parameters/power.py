"""The Tweedie power, by profile likelihood: at each power the coefficients and the dispersion are at their best."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf, prod

import numpy as np
from scipy.optimize import minimize_scalar

from ..._kernel import kernel
from ..._sources.piece import Piece
from ..._sources.source import Source
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ...families import Tweedie
from ..control import Control, progress_bar
from ..estimate import Estimate
from ..solve import solve
from .dispersion import best_loglik

# The search climbs these until the likelihood falls. Below the first, the density is a comb of spikes.
FIRST_POWER = 1.5
_LOW = (1.01, 1.02, 1.05, 1.1, 1.2, 1.35, FIRST_POWER)
WITH_ZEROS = (*_LOW, 1.65, 1.8, 1.9, 1.97, 1.99, 1.999, 1.99999)
WITHOUT_ZEROS = (*_LOW, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0, 20.0)


def _loss(source: Source, estimate: Estimate) -> float:
    loglik = best_loglik(source, estimate)
    if loglik == inf or estimate.deviance == 0 or estimate.df_resid <= 0:
        raise InputError(
            "The model fits every response exactly, so the Tweedie power cannot be estimated. Give a power."
        )
    return -loglik


def _interpolate(coefs: dict[float, Floats], power: float) -> Floats:
    """From the fits at the three nearest powers, or the nearest alone if none lies beyond this one."""
    near = sorted(coefs, key=lambda each: abs(each - power))[: 3 if min(coefs) < power < max(coefs) else 1]
    shares = [prod((power - other) / (each - other) for other in near if other != each) for each in near]
    return np.asarray(np.dot(shares, [coefs[each] for each in near]))


def solve_with_power(source: Source, family: Tweedie, control: Control, explain: Callable[[], None]) -> Estimate:
    """The fit at the first maximum of the profile likelihood that is met on the way uphill from a power of 1.5."""
    if control.progress is True:
        with progress_bar() as show:
            return solve_with_power(source, family, replace(control, progress=show), explain)
    best = solve(source, family._with_power(FIRST_POWER), control, explain=explain)
    tol, coefs = max(control.tol, 1e-8), {FIRST_POWER: best.finite}
    losses, iterations = {FIRST_POWER: _loss(source, best)}, best.n_iter

    def loss(power: float) -> float:
        nonlocal best, iterations
        if power not in losses:
            start = _interpolate(coefs, power) if best.is_regular else best.finite
            warm = control if best.boundary else replace(control, start=start, subsample=False)
            estimate = solve(source, family._with_power(power), warm, explain=explain)
            coefs[power] = estimate.finite
            losses[power], iterations = _loss(source, estimate), iterations + estimate.n_iter
            best = estimate if losses[power] == min(losses.values()) else best
        return losses[power]

    has_zeros = source.reduce(best.basis, Piece.survey, kernel.add_surveys)[kernel.Y_LOW] == 0
    powers, at = WITH_ZEROS if has_zeros else WITHOUT_ZEROS, len(_LOW) - 1
    step = 1 if loss(powers[at + 1]) < loss(powers[at]) else -1
    while 0 <= at + step < len(powers) and loss(powers[at + step]) < loss(powers[at]):
        at += step
    inside = powers[max(at - 1, 0)], powers[min(at + 1, len(powers) - 1)]
    if 0 < at < len(powers) - 1:
        minimize_scalar(loss, bracket=(inside[0], powers[at], inside[1]), tol=tol)
    elif minimize_scalar(loss, bounds=inside, options={"xatol": tol}).fun >= loss(powers[at]):
        hint = "Counts, rounded amounts and a constant variance do this: try quasipoisson or gaussian, or give a power."
        raise ConvergenceError(
            f"The likelihood is still rising at a Tweedie power of {powers[at]:g}, where the search ends. "
            + (hint if step < 0 else "Give a power."),
            best.finite,
            iterations,
        )
    return replace(best, family_parameters=1, n_iter=iterations)
