"""Estimating a family's open parameter beside the coefficients."""

from __future__ import annotations

from ..estimate import Estimate
from ..problem import Problem


def solve_with_parameter(problem: Problem) -> Estimate:
    """The loop takes an ancillary parameter along. Any other is profiled, which loads more of SciPy."""
    if problem.family._is_ancillary:
        from .theta import solve_with_theta

        return solve_with_theta(problem)
    from .power import solve_with_power

    return solve_with_power(problem)
