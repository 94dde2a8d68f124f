"""Estimating theta or the Tweedie power where the loop cannot take it along: under a penalty, or on a boundary.

The coefficients are fitted at the parameter, and the parameter at their means, alternately. Each round raises the
likelihood, and few are needed, since the two are nearly orthogonal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import exp, inf, log, nan

import numpy as np

from ..._data.basis import HALF_MOVE
from ..._data.piece import Piece
from ..._design.blocks import Design, Rows
from ...errors import ConvergenceError, InputError
from ..estimate import Estimate
from ..problem import Problem, pose
from ..run import run_loop

MOST_ROUNDS = 100  # Each costs a fit, so this only ends an alternation that does not settle.
LEAST_MEAN = 1e-300  # so that one which has underflowed still has a logarithm
TOL_SHARE = 0.1  # of the tolerance that the last move may be, since more moves would have followed it
ROUNDING_MOVE = 1e-4  # a relative move, below which one that fails to shrink is the rounding of a boundary
STEADY_MOVE = 0.1  # a relative move, below which the moves shrink at a steady rate
SLOWEST_RATE = 0.9  # of those moves, whose sum is then too doubtful to jump to


def _at_means(estimate: Estimate, piece: Piece) -> Rows:
    """No columns, and the log of the estimate's means as the offset. Separated rows say nothing more."""
    rows = piece.rows
    basis = estimate.basis
    skip = rows.skip
    if basis.direction is not None:
        skip = ~(np.abs(piece.predict(basis.from_plain(basis.direction))) < HALF_MOVE)
    offset = np.log(piece.predict(estimate.working, offset=True, mean=estimate.family._model).clip(LEAST_MEAN))
    return replace(rows, design=Design(rows.design.n, False, ()), offset=offset, skip=skip)


def best_at_means(problem: Problem, estimate: Estimate) -> tuple[float, float]:
    """The parameter that maximises the likelihood at the estimate's means, and theta's standard error."""
    if estimate.separation is not None and estimate.deviance == 0:  # no row is left to estimate it from
        if not problem.family._is_ancillary:
            raise InputError("The model fits every response exactly, so the Tweedie power cannot be estimated.")
        return inf, nan
    rows = problem.source.transform(estimate.basis, partial(_at_means, estimate))
    # Under its own link the means might lie at a boundary, which the loop would take care not to cross.
    means = pose(rows, problem.family.with_link("log"), replace(problem.control, start=None, progress=False))
    if not problem.family._is_ancillary:
        from .power import solve_with_power

        return solve_with_power(means).family._parameter, nan
    means = replace(means, family=means.family._first_guess)
    run = run_loop(means, replace(means.basis, with_theta=True), np.zeros(0))
    if not run.has_converged:
        raise ConvergenceError("The estimate of theta did not converge. Give it a value.", estimate.finite)
    return run.theta, run.theta_se


def alternate(problem: Problem, solve: Callable[[Problem], Estimate], estimate: Estimate) -> Estimate:
    """The joint maximum that is reached from an estimate. `solve` fits the coefficients at a given parameter."""
    name = problem.family._parameter_name
    allowed = TOL_SHARE * problem.control.tol
    iterations = estimate.n_iter
    last_move = inf
    for _ in range(MOST_ROUNDS):
        old = estimate.family._parameter
        new, error = best_at_means(problem, estimate)
        move = 0.0 if new == old else log(new) - log(old)
        is_rounding = abs(last_move) <= abs(move) < ROUNDING_MOVE
        if abs(move) < allowed or abs(new - old) < allowed * error or is_rounding:
            return replace(estimate, n_iter=iterations, family_parameters=1, theta_se=error)
        if abs(move) < STEADY_MOVE and 0 < (rate := move / last_move) < SLOWEST_RATE:  # Aitken's sum of those to come
            new = old * exp(move / (1 - rate))
            move = inf
        last_move = move
        at_parameter = replace(problem, family=problem.family._with_parameter(new))
        estimate = solve(at_parameter if estimate.separation else at_parameter.starting_at(estimate.finite))
        iterations += estimate.n_iter
    raise ConvergenceError(f"The estimate of {name} did not settle. Give it a value.", estimate.finite, iterations)
