"""Estimating theta or the Tweedie power under a penalty or bounds."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import isclose

import numpy as np

from ..._design.blocks import Design, Rows
from ..._sources.piece import Piece
from ...errors import ConvergenceError, InputError
from ...families import Family, NegativeBinomial
from ...penalties import ElasticNet, Penalty, Quadratic
from ..estimate import Estimate
from ..parameters.choice import first_guess, open_parameter, solve_unpenalised
from ..task import Task
from .solve import solve_penalised
from .terms import Bounds

MOST_TURNS = 100


def _at_means(estimate: Estimate, piece: Piece) -> Rows:
    """No columns, and the estimate's linear predictor as the offset. Separated rows say nothing more."""
    rows, basis = piece.rows, estimate.basis
    skip = rows.skip
    if basis.direction is not None:
        skip = ~(np.abs(piece.predict(basis.from_plain(basis.direction))) < 0.5)
    offset = piece.predict(estimate.working, offset=True)
    return replace(rows, design=Design(rows.design.n, False, ()), offset=offset, skip=skip)


def in_turns(task: Task, penalty: Penalty | None, bounds: Bounds | None, guess: Family | None = None) -> Estimate:
    """Fit the coefficients at the family's parameter, and that by maximum likelihood at their means, in turn."""
    name, family, control, steps = open_parameter(task.family), guess or first_guess(task.family), task.control, 0
    assert name is not None and (penalty is None or isinstance(penalty, ElasticNet | Quadratic))
    quiet = replace(control, start=None, progress=False)
    for _ in range(MOST_TURNS):
        estimate = solve_penalised(replace(task, family=family, control=control), penalty, bounds)
        if estimate.separation is not None and estimate.deviance == 0:  # no row is left to estimate it from
            if name == "power":
                raise InputError("The model fits every response exactly, so the Tweedie power cannot be estimated.")
            return replace(estimate, family=NegativeBinomial(np.inf, family.link), family_parameters=1)
        means = task.source.transform(estimate.basis, partial(_at_means, estimate))
        best = solve_unpenalised(Task(means, task.family, quiet))
        steps += estimate.n_iter
        old, new = getattr(family, name), getattr(best.family, name)
        if isclose(old, new, rel_tol=control.tol / 10) or abs(old - new) < control.tol * best.theta_se / 10:
            has_errors = estimate.penalised is None or not estimate.penalised.withheld
            return replace(
                estimate, n_iter=steps, family_parameters=1, theta_se=best.theta_se if has_errors else np.nan
            )
        family = best.family
        control = replace(control, start=estimate.finite, subsample=False) if estimate.is_regular else task.control
    raise ConvergenceError(
        f"The estimate of {name} did not settle under this penalty. Give it a value.", estimate.finite
    )
