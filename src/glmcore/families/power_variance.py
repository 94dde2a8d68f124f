"""What the Gaussian, Poisson, gamma, inverse Gaussian and Tweedie families share."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import as_floats
from .._types import Array, Floats
from ..errors import InputError
from ..links import LINKS, Link, Power
from .base import Family, Interval
from .exponential_family import ExponentialFamily, by_table, log_poisson_peak

_CODES = {0.0: kernel.GAUSSIAN, 1.0: kernel.POISSON, 2.0: kernel.GAMMA, 3.0: kernel.INVERSE_GAUSSIAN}


class PowerVariance(ExponentialFamily):
    """V = mu^power, so that theta = mu^(1 - power) / (1 - power) and b = mu^(2 - power) / (2 - power)."""

    support = Interval(0.0, inf, open_low=True)
    mean_range = (0.0, inf)
    fixed_dispersion = False
    power: Any

    def _known_power(self) -> float:
        if self.power is None:
            raise InputError("This needs a value of the power: give Tweedie(power=...), or use fit.family.")
        return float(self.power)

    def _kernel_family(self) -> tuple[int, float]:
        power = self._known_power()
        return _CODES.get(power, kernel.TWEEDIE), power

    @property
    def canonical_link(self) -> Link:
        power = self._known_power()
        name = {0.0: "identity", 1.0: "log", 2.0: "negative_inverse", 3.0: "inverse_squared"}.get(power)
        return LINKS[name] if name else Power(1 - power)

    def canonical_parameter(self, mu: Any) -> Floats:
        power = self._known_power()
        return self.canonical_link(mu) / (1 if power in (1, 2) else 1 - power)

    def _cumulant(self, theta: Floats) -> Floats:
        power = self._known_power()
        if power in (1, 2):
            return np.exp(theta) if power == 1 else -np.log(-theta)
        return ((1 - power) * theta) ** ((2 - power) / (1 - power)) / (2 - power)

    def variance_derivative(self, mu: Any) -> Floats:
        power = self._known_power()
        return power * as_floats(mu=mu)[0] ** max(power - 1, 0)

    def _tilted(self, mu: Floats, shift: Floats) -> tuple[Floats, Floats]:
        power = self._known_power()
        if power == 1:
            means = mu * np.exp(shift)
            return means, means
        means = np.maximum(mu ** (1 - power) + (1 - power) * shift, 0) ** (1 / (1 - power))
        return means, means**power

    def _saturated(self, y: Floats, weights: Floats, dispersion: float, trials: Array | None) -> Floats:
        power = self._known_power()
        precision = weights / dispersion
        if power == 1:
            return by_table(log_poisson_peak, precision * y)
        if power == 2:
            return np.asarray(log_poisson_peak(precision) + np.log(precision / y))
        if power in (0, 3):
            return np.asarray(0.5 * (np.log(precision / (2 * np.pi)) - (3 * np.log(y) if power else np.zeros(len(y)))))
        saturated, positive = np.zeros(len(y)), np.flatnonzero(y)  # a zero is certain at a mean of zero
        log_y = np.log(y[positive])
        log_precision = np.broadcast_to(np.log(precision), y.shape)[positive]
        saturated[positive] = self._log_unit_density((power - 2) * log_y - log_precision) - log_y
        return saturated

    def _log_unit_density(self, log_dispersion: Floats) -> Floats:
        """The log-density of y = 1 at mu = 1, for a power above 1."""
        from .tweedie import log_unit_density

        if self.power in (2, 3):
            return self._saturated(np.ones(len(log_dispersion)), np.exp(-log_dispersion), 1.0, None)
        return log_unit_density(log_dispersion, self.power)

    def _draw(self, mu: Floats, precision: Floats, rng: np.random.Generator) -> Any:
        power = self._known_power()
        if power == 0:
            return rng.normal(mu, precision**-0.5)
        if power == 1:
            return rng.poisson(precision * mu) / precision
        if power == 2:
            return rng.gamma(precision, mu / precision)
        if power == 3:
            return rng.wald(mu, precision)
        if power > 2:
            from .tweedie import draw_tilted_stable

            with np.errstate(divide="ignore"):
                log_xi = (power - 2) * np.log(mu) - np.log(precision)
            return mu * draw_tilted_stable(np.ravel(log_xi), power, rng).reshape(mu.shape)
        # A Poisson number of gamma amounts.
        claims = rng.poisson(precision * mu ** (2 - power) / (2 - power))
        return rng.gamma(claims * (2 - power) / (power - 1), (power - 1) * mu ** (power - 1) / precision)


def variance_power(family: Family) -> float | None:
    """p, if V = mu^p, as it is for a negative binomial of infinite theta."""
    if isinstance(family, PowerVariance):
        return family._known_power()
    return 1.0 if getattr(family, "theta", None) == inf else None
