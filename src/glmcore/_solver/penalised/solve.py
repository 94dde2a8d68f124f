"""From a penalty and bounds to an estimate."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..._sources.source import Source
from ..._sources.threads import serial_blas
from ...errors import ConvergenceError
from ...families import Family
from ...penalties import ElasticNet, Firth, Penalty
from ..control import Control
from ..estimate import Estimate
from ..pilot import from_pilot
from ..solve import no_bad_values, solve
from ..task import Task
from .bounded import solve_bounded
from .descent import Descent
from .estimates import without_covariance
from .firth import solve_firth
from .screening import minimise
from .smoothing import solve_smooth
from .terms import Bounds


def _unbounded(task: Task, penalty: Penalty | None) -> Estimate:
    if penalty is None:
        return solve(task.source, task.family, task.control, predictors=task.predictors, explain=task.explain)
    descent, is_smooth = Descent(task, penalty, None), not isinstance(penalty, ElasticNet)
    if is_smooth and (estimate := solve_smooth(descent)):
        return estimate
    run = minimise(descent)
    estimate = solve_smooth(descent) if is_smooth and not descent.barrier else None
    return estimate or without_covariance(descent, run.sums, penalty)


def _solve(task: Task, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    if isinstance(penalty, Firth):
        return solve_firth(task)
    with serial_blas, np.errstate(all="ignore"):
        if bounds is None:
            return _unbounded(task, penalty)
        if not (isinstance(penalty, ElasticNet) or bounds.fixes_any):
            with suppress(ConvergenceError):  # Bounds that are not reached leave the usual inference valid.
                if not bounds.broken(estimate := _unbounded(task, penalty)).any():
                    return estimate
        return solve_bounded(task, penalty, bounds)


def solve_penalised(task: Task, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """For a family whose parameters are given."""
    if not (task.source.rereads and task.control.subsample):
        return _solve(task, penalty, bounds)

    def again(
        source: Source, family: Family, control: Control, explain: Callable[[], None] = no_bad_values
    ) -> Estimate:
        return _solve(Task(source, family, control, task.predictors, explain), penalty, bounds)

    return from_pilot(again, task.source, task.family, task.control, task.explain)
