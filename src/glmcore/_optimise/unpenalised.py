"""The maximum of any likelihood that has no penalty and no open parameter, or its limit."""

from __future__ import annotations

from .estimate import Estimate
from .plain import solve_plain
from .problem import Problem


def solve_unpenalised(problem: Problem) -> Estimate:
    """The search of a likelihood in parts is imported when it is needed, since it loads more of SciPy."""
    if len(problem.family.parts) == 1:
        return solve_plain(problem)
    from .parts import solve_parts

    return solve_parts(problem)
