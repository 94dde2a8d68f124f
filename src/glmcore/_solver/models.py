"""Choosing the solver for a model."""

from __future__ import annotations

from collections.abc import Callable

from .._sources.source import Source
from ..families import Family, NegativeBinomial, Tweedie
from .control import DEFAULT, Control
from .estimate import Estimate
from .solve import no_bad_values, solve


def solve_model(
    source: Source,
    family: Family,
    control: Control = DEFAULT,
    *,
    predictors: int = 1,
    explain: Callable[[], None] = no_bad_values,
) -> Estimate:
    """As `solve`, and it estimates the family's parameter too if that is None."""
    if isinstance(family, NegativeBinomial) and family.theta is None:
        from .theta import solve_with_theta

        return solve_with_theta(source, family, control, explain)
    if isinstance(family, Tweedie) and family.power is None:
        from .power import solve_with_power

        return solve_with_power(source, family, control, explain)
    return solve(source, family, control, predictors=predictors, explain=explain)
