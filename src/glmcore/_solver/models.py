"""Choosing the solver for a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isclose

import numpy as np

from .._design.blocks import Design, Rows
from .._sources.piece import Piece
from .._sources.source import Source
from ..errors import ConvergenceError, InputError
from ..families import Family, NegativeBinomial, Tweedie
from ..penalties import ElasticNet, Firth, Penalty, Quadratic
from .control import DEFAULT, Control, progress_bar
from .estimate import Estimate
from .penalised import Bounds, Task, solve_firth, solve_penalised
from .pilot import from_pilot
from .solve import no_bad_values, solve

MOST_TURNS = 100


def open_parameter(family: Family) -> str | None:
    """The name of the family's parameter, if it is left to be estimated."""
    if isinstance(family, NegativeBinomial) and family.theta is None:
        return "theta"
    return "power" if isinstance(family, Tweedie) and family.power is None else None


def solve_model(
    source: Source,
    family: Family,
    control: Control = DEFAULT,
    *,
    predictors: int = 1,
    explain: Callable[[], None] = no_bad_values,
    penalty: Penalty | None = None,
    bounds: Bounds | None = None,
) -> Estimate:
    """As `solve`, with any penalty and bounds, and it estimates the family's parameter too if that is None."""
    if bounds is not None or not _is_nothing(penalty):
        task = Task(source, family, control, predictors, explain)
        return _constrained(task, None if _is_nothing(penalty) else penalty, bounds)
    if isinstance(family, NegativeBinomial) and family.theta is None:
        from .parameters.theta import solve_with_theta

        return solve_with_theta(source, family, control, explain)
    if isinstance(family, Tweedie) and family.power is None:
        from .parameters.power import solve_with_power

        return solve_with_power(source, family, control, explain)
    return solve(source, family, control, predictors=predictors, explain=explain)


def _is_nothing(penalty: Penalty | None) -> bool:
    return penalty is None or (isinstance(penalty, ElasticNet) and penalty.alpha == 0)


def _constrained(task: Task, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    def on(source: Source, family: Family, control: Control, explain: Callable[[], None] = no_bad_values) -> Estimate:
        if isinstance(penalty, Firth):
            return solve_firth(source, family, control, explain)
        return solve_penalised(Task(source, family, control, task.predictors, explain), penalty, bounds)

    if task.control.progress is True:
        with progress_bar() as show:
            return _constrained(replace(task, control=replace(task.control, progress=show)), penalty, bounds)
    if open_parameter(task.family):
        return in_turns(task, penalty, bounds)
    if task.source.rereads and task.control.subsample:
        return from_pilot(on, task.source, task.family, task.control, task.explain)
    return on(task.source, task.family, task.control, task.explain)


def first_guess(family: Family) -> Family:
    """The family with a value for any open parameter."""
    if not open_parameter(family):
        return family
    return family._with_power(1.5) if isinstance(family, Tweedie) else NegativeBinomial(1.0, family.link)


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
        estimate = _constrained(replace(task, family=family, control=control), penalty, bounds)
        if estimate.separation is not None and estimate.deviance == 0:  # no row is left to estimate it from
            if name == "power":
                raise InputError("The model fits every response exactly, so the Tweedie power cannot be estimated.")
            return replace(estimate, family=NegativeBinomial(np.inf, family.link), family_parameters=1)
        best = solve_model(task.source.transform(estimate.basis, partial(_at_means, estimate)), task.family, quiet)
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
