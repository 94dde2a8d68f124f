"""The estimate from rows with sampling weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data.piece import Piece
from .._design.blocks import Rows
from .._kernel import kernel
from .._optimise.estimate import Estimate
from .._optimise.problem import Problem

PENALISED = "With sampling weights the errors are a sandwich, which a penalised fit does not have."


def _as_repeats(piece: Piece) -> Rows:
    return piece.rows.as_repeats()


def as_sampled(problem: Problem, rows: Rows) -> Problem:
    """The problem whose maximum is that of the rows' log-likelihoods, summed with any sampling weights.

    Precisions give it for the coefficients, and are what a sandwich needs. They would also narrow each row's
    distribution, so theta or a power is estimated with the weights as frequencies.
    """
    if rows.sampling_weights is None or not (problem.family._is_open or len(problem.family.parts) > 1):
        return problem
    return problem.on(problem.source.transform(problem.basis, _as_repeats))


def mark_sampled(estimate: Estimate, problem: Problem) -> None:
    """Make the estimate `as_sampled` one of the problem itself, without the errors that rest on a likelihood."""
    estimate.is_sampled = True
    estimate.nobs = problem.observations
    estimate.fingerprints = estimate.fingerprints[0], int(problem.survey[kernel.RESPONSE_FINGERPRINT])
    estimate.theta_se = np.nan
    if estimate.penalised is not None:
        estimate.penalised = replace(estimate.penalised, withheld=estimate.penalised.withheld or PENALISED)
