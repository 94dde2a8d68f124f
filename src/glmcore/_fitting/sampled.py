"""The estimate from rows with sampling weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._design.blocks import Rows
from .._kernel import kernel
from .._solver.estimate import Estimate
from .._solver.parameters.choice import open_parameter
from .._solver.task import Task
from .._sources.basis import Basis
from .._sources.piece import Piece

PENALISED = "With sampling weights the errors are a sandwich, which a penalised fit does not have."


def _as_repeats(piece: Piece) -> Rows:
    return piece.rows.as_repeats()


def solve_sampled(task: Task, solve: Callable[[Task], Estimate]) -> Estimate:
    """The maximum of the weighted sum of the rows' log-likelihoods.

    Precisions give it for the coefficients, and are what a sandwich needs. They would also narrow each row's
    distribution, so theta or a power is estimated with the weights as frequencies.
    """
    if open_parameter(task.family):
        estimate = solve(replace(task, source=task.source.transform(Basis(), _as_repeats)))
        survey = task.source.reduce(Basis(), Piece.survey, kernel.add_surveys)
        estimate.nobs = float(survey[kernel.OBSERVATIONS])
        estimate.fingerprints = estimate.fingerprints[0], int(survey[kernel.RESPONSE_FINGERPRINT])
        estimate.theta_se = np.nan
    else:
        estimate = solve(task)
    if estimate.penalised is not None:
        estimate.penalised = replace(estimate.penalised, withheld=estimate.penalised.withheld or PENALISED)
    estimate.is_sampled = True
    return estimate
