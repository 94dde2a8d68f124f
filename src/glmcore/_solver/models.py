"""Choosing the solver for a model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ..penalties import ElasticNet, Penalty
from .control import progress_bar
from .estimate import Estimate
from .parameters.choice import open_parameter, solve_unpenalised
from .task import Task

if TYPE_CHECKING:
    from .penalised import Bounds


def solve_model(task: Task, penalty: Penalty | None = None, bounds: Bounds | None = None) -> Estimate:
    """The estimate under any penalty and bounds, with the family's parameter too if that is None."""
    if isinstance(penalty, ElasticNet) and penalty.alpha == 0:
        penalty = None
    if penalty is None and bounds is None:
        return solve_unpenalised(task)
    from .penalised import in_turns, solve_penalised

    if task.control.progress is True:
        with progress_bar() as show:
            return solve_model(replace(task, control=replace(task.control, progress=show)), penalty, bounds)
    return (in_turns if open_parameter(task.family) else solve_penalised)(task, penalty, bounds)
