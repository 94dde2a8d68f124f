"""The estimate from rows with sampling weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.piece import Piece
from .._design.blocks import Rows
from .._kernel import kernel
from .._optimise.estimate import Estimate
from .._optimise.parameters import open_parameter
from .._optimise.problem import Problem

PENALISED = "With sampling weights the errors are a sandwich, which a penalised fit does not have."


def _as_repeats(piece: Piece) -> Rows:
    return piece.rows.as_repeats()


def solve_sampled(problem: Problem, solve: Callable[[Problem], Estimate]) -> Estimate:
    """The maximum of the weighted sum of the rows' log-likelihoods.

    Precisions give it for the coefficients, and are what a sandwich needs. They would also narrow each row's
    distribution, so theta or a power is estimated with the weights as frequencies.
    """
    if open_parameter(problem.family):
        estimate = solve(problem.on(problem.source.transform(problem.basis, _as_repeats)))
        estimate.nobs = problem.observations
        estimate.fingerprints = estimate.fingerprints[0], int(problem.survey[kernel.RESPONSE_FINGERPRINT])
        estimate.theta_se = np.nan
    else:
        estimate = solve(problem)
    if estimate.penalised is not None:
        estimate.penalised = replace(estimate.penalised, withheld=estimate.penalised.withheld or PENALISED)
    estimate.is_sampled = True
    return estimate
