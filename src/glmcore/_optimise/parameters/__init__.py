"""The parameters of a family that are estimated beside the coefficients."""

from __future__ import annotations

from ...families import Family, NegativeBinomial, Tweedie

FIRST_POWER = 1.5  # the middle of the powers that allow zeros


def open_parameter(family: Family) -> str | None:
    """The name of the family's parameter, if it is left to be estimated."""
    if isinstance(family, NegativeBinomial) and family.theta is None:
        return "theta"
    return "power" if isinstance(family, Tweedie) and family.power is None else None


def with_parameter(family: Family, value: float) -> Family:
    """The Tweedie family with that power, or the negative binomial with that theta."""
    return family._with_power(value) if isinstance(family, Tweedie) else NegativeBinomial(value, family.link)


def first_guess(family: Family) -> Family:
    """The family with a value for any open parameter."""
    name = open_parameter(family)
    return family if name is None else with_parameter(family, FIRST_POWER if name == "power" else 1.0)
