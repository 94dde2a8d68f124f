"""The Tweedie power, by profile likelihood: at each power the coefficients and the dispersion are at their best."""

from __future__ import annotations

from dataclasses import replace
from math import inf, prod

import numpy as np
from scipy.optimize import minimize_scalar

from ..._kernel import kernel
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ...families import Tweedie
from ..estimate import Estimate
from ..plain import solve_plain
from ..problem import Problem
from .dispersion import best_loglik

FIRST_POWER = Tweedie._first_value
# The search climbs these until the likelihood falls. Below the first, the density is a comb of spikes.
_LOW = (1.01, 1.02, 1.05, 1.1, 1.2, 1.35, FIRST_POWER)
WITH_ZEROS = (*_LOW, 1.65, 1.8, 1.9, 1.97, 1.99, 1.999, 1.99999)
WITHOUT_ZEROS = (*_LOW, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0, 20.0)
FINEST_TOL = 1e-8  # a search by values alone finds a minimum only to the square root of their rounding


class _PowerProfile:
    """Minus the log-likelihood as a function of the power. It keeps the best fit that it has made."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.best = solve_plain(self._at(FIRST_POWER))
        self.coefs = {FIRST_POWER: self.best.finite}
        self.losses = {FIRST_POWER: self._loss(self.best)}
        self.iterations = self.best.n_iter

    def _at(self, power: float) -> Problem:
        return replace(self.problem, family=self.problem.family._with_parameter(power))

    def _loss(self, estimate: Estimate) -> float:
        loglik = best_loglik(self.problem.source, estimate)
        if loglik == inf or estimate.deviance == 0 or estimate.df_resid <= 0:
            raise InputError(
                "The model fits every response exactly, so the Tweedie power cannot be estimated. Give a power."
            )
        return -loglik

    def _start(self, power: float) -> Floats:
        """Interpolated from the fits at the three nearest powers, or the nearest alone if none lies beyond this one."""
        if not self.best.is_regular:
            return self.best.finite
        is_between = min(self.coefs) < power < max(self.coefs)
        near = sorted(self.coefs, key=lambda each: abs(each - power))[: 3 if is_between else 1]
        shares = [prod((power - other) / (each - other) for other in near if other != each) for each in near]
        return np.asarray(np.dot(shares, [self.coefs[each] for each in near]))

    def __call__(self, power: float) -> float:
        if power not in self.losses:
            problem = self._at(power)
            estimate = solve_plain(problem if self.best.boundary else problem.starting_at(self._start(power)))
            self.coefs[power] = estimate.finite
            self.losses[power] = self._loss(estimate)
            self.iterations += estimate.n_iter
            if self.losses[power] == min(self.losses.values()):
                self.best = estimate
        return self.losses[power]


def solve_with_power(problem: Problem) -> Estimate:
    """The fit at the first maximum of the profile likelihood that is met on the way uphill from a power of 1.5."""
    loss = _PowerProfile(problem)
    tol = max(problem.control.tol, FINEST_TOL)
    powers = WITH_ZEROS if problem.survey[kernel.Y_LOW] == 0 else WITHOUT_ZEROS
    at = powers.index(FIRST_POWER)
    step = 1 if loss(powers[at + 1]) < loss(powers[at]) else -1
    while 0 <= at + step < len(powers) and loss(powers[at + step]) < loss(powers[at]):
        at += step
    below = powers[max(at - 1, 0)]
    above = powers[min(at + 1, len(powers) - 1)]
    if below < powers[at] < above:
        minimize_scalar(loss, bracket=(below, powers[at], above), tol=tol)
    elif minimize_scalar(loss, bounds=(below, above), options={"xatol": tol}).fun >= loss(powers[at]):
        hint = "Counts, rounded amounts and a constant variance do this: try quasipoisson or gaussian, or give a power."
        raise ConvergenceError(
            f"The likelihood is still rising at a Tweedie power of {powers[at]:g}, where the search ends. "
            + (hint if step < 0 else "Give a power."),
            loss.best.finite,
            loss.iterations,
        )
    return replace(loss.best, family_parameters=1, n_iter=loss.iterations)
