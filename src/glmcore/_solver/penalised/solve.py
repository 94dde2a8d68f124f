"""From a penalty and bounds to an estimate."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..._sources.threads import serial_blas
from ...errors import ConvergenceError
from ...penalties import ElasticNet, Penalty
from ..estimate import Estimate
from ..solve import solve
from .bounded import solve_bounded
from .descent import Descent
from .estimates import without_covariance
from .screening import minimise
from .smoothing import solve_smooth
from .task import Bounds, Task


def _unbounded(task: Task, penalty: Penalty | None) -> Estimate:
    if penalty is None:
        return solve(task.source, task.family, task.control, predictors=task.predictors, explain=task.explain)
    descent, is_smooth = Descent(task, penalty, None), not isinstance(penalty, ElasticNet)
    if is_smooth and (estimate := solve_smooth(descent)):
        return estimate
    run = minimise(descent)
    estimate = solve_smooth(descent) if is_smooth and not descent.barrier else None
    return estimate or without_covariance(descent, run.sums, penalty)


def solve_penalised(task: Task, penalty: Penalty | None, bounds: Bounds | None) -> Estimate:
    """For an elastic net, a quadratic penalty or none, and a family whose parameters are given."""
    with serial_blas, np.errstate(all="ignore"):
        if bounds is None:
            return _unbounded(task, penalty)
        if not isinstance(penalty, ElasticNet):
            with suppress(ConvergenceError):  # Bounds that are not reached leave the usual inference valid.
                if not bounds.broken(estimate := _unbounded(task, penalty)).any():
                    return estimate
        return solve_bounded(task, penalty, bounds)
