"""Families for measurements and amounts."""

from __future__ import annotations

from math import inf
from numbers import Real

from ..errors import InputError
from ..links import Link
from .base import Interval
from .power_variance import PowerVariance


class Gaussian(PowerVariance):
    """Normal errors. V = 1."""

    label = "gaussian"
    power = 0.0
    default_link = "identity"
    support = Interval(-inf, inf)
    mean_range = (-inf, inf)


class Gamma(PowerVariance):
    """Positive amounts with a constant coefficient of variation. V = mu^2."""

    label = "gamma"
    power = 2.0
    default_link = "inverse"


class Exponential(Gamma):
    """The gamma family with dispersion 1."""

    label = "exponential"
    default_link = "negative_inverse"
    fixed_dispersion = True


class InverseGaussian(PowerVariance):
    """Positive amounts with a long right tail. V = mu^3."""

    label = "inverse_gaussian"
    power = 3.0
    default_link = "inverse_squared"


class Tweedie(PowerVariance):
    """V = mu^power. Between 1 and 2 the response is positive or exactly 0. With `power=None` a fit estimates it."""

    label = "tweedie"
    parameters = ("power",)
    _parameter_name = "power"
    _first_value = 1.5  # the middle of the powers that allow zeros

    def __init__(self, power: float | None = 1.5, link: str | Link | None = None) -> None:
        if power is not None and not (isinstance(power, Real) and (power == 0 or 1 <= float(power) < inf)):
            raise InputError(f"The Tweedie power must be 0, at least 1, or None to estimate it, not {power!r}.")
        vars(self)["power"] = None if power is None else float(power)
        if power == 0:
            vars(self).update(support=Gaussian.support, mean_range=Gaussian.mean_range)
        elif power is None or power < 2:
            vars(self)["support"] = Interval(0.0, inf)
        super().__init__(link)

    def _with_parameter(self, value: float | None) -> Tweedie:
        return Tweedie(value, self._link)
