"""Whether a family has a parameter to estimate, and the solver that does so."""

from __future__ import annotations

from ...families import Family, NegativeBinomial, Tweedie
from ..estimate import Estimate
from ..solve import solve
from ..task import Task


def open_parameter(family: Family) -> str | None:
    """The name of the family's parameter, if it is left to be estimated."""
    if isinstance(family, NegativeBinomial) and family.theta is None:
        return "theta"
    return "power" if isinstance(family, Tweedie) and family.power is None else None


def first_guess(family: Family) -> Family:
    """The family with a value for any open parameter."""
    if not open_parameter(family):
        return family
    return family._with_power(1.5) if isinstance(family, Tweedie) else NegativeBinomial(1.0, family.link)


def solve_unpenalised(task: Task) -> Estimate:
    """As `solve`, and it estimates the family's parameter too if that is None."""
    source, family, control, explain = task.source, task.family, task.control, task.explain
    if isinstance(family, NegativeBinomial) and family.theta is None:
        from .theta import solve_with_theta

        return solve_with_theta(source, family, control, explain)
    if isinstance(family, Tweedie) and family.power is None:
        from .power import solve_with_power

        return solve_with_power(source, family, control, explain)
    return solve(source, family, control, predictors=task.predictors, explain=explain)
