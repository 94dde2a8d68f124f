"""Families for counts and proportions."""

from __future__ import annotations

from math import inf
from numbers import Real
from typing import Any

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import as_floats
from .._messages import labels_in
from .._types import Array, Floats
from ..errors import InputError
from ..links import LINKS, Link, get_link, negative_binomial_link
from .base import Family, Interval
from .exponential_family import ExponentialFamily, by_table, log_poisson_peak
from .power_variance import PowerVariance

LARGEST_SHIFT = 300  # of the log odds, so that the odds and their square stay finite


class Binomial(ExponentialFamily):
    """Proportions of successes, with the trials as weights. V = mu (1 - mu).

    `success` chooses which of two labels is modelled; otherwise it is the second in level order.
    """

    label = "binomial"
    default_link = "logit"
    response = "binomial"
    support = Interval(0.0, 1.0)
    mean_range = (0.0, 1.0)
    fixed_dispersion = True
    parameters = ("success",)

    def __init__(self, link: str | Link | None = None, *, success: Any = None) -> None:
        vars(self)["success"] = success
        super().__init__(link)

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.BINOMIAL, 0.0

    @property
    def canonical_link(self) -> Link:
        return LINKS["logit"]

    def _cumulant(self, theta: Floats) -> Floats:
        return np.logaddexp(0.0, theta)

    def variance_derivative(self, mu: Any) -> Floats:
        return 1 - 2 * as_floats(mu=mu)[0]

    def _tilted(self, mu: Floats, shift: Floats) -> tuple[Floats, Floats]:
        odds = mu / (1 - mu) * np.exp(np.minimum(shift, LARGEST_SHIFT))
        rest = 1 / (1 + odds)
        return odds * rest, odds * rest * rest

    def _saturated(self, y: Floats, weights: Floats, dispersion: float, trials: Array | None) -> Floats:
        saturated = np.zeros(len(y))
        if len(mixed := np.flatnonzero((y != 0) & (y != 1))):
            # As in R, weights beside two columns of counts multiply the log-density; alone they are the trials.
            weights = np.broadcast_to(weights, y.shape)[mixed]
            y = y[mixed]
            m = weights if trials is None else trials[mixed]
            peaks = log_poisson_peak(m * y) + log_poisson_peak(m * (1 - y)) - by_table(log_poisson_peak, m)
            saturated[mixed] = weights / m * peaks
        return saturated

    def _draw(self, mu: Floats, precision: Floats, rng: np.random.Generator) -> Any:
        return rng.binomial(self._whole_trials(precision), mu) / precision


class QuasiBinomial(Binomial):
    """The binomial's mean and variance, with a dispersion to estimate and no likelihood."""

    label = "quasibinomial"
    fixed_dispersion = False
    has_likelihood = False


class Poisson(PowerVariance):
    """Counts, or rates with the exposure as weights. V = mu."""

    label = "poisson"
    power = 1.0
    support = Interval(0.0, inf)
    fixed_dispersion = True


class QuasiPoisson(Poisson):
    """The Poisson's mean and variance, with a dispersion to estimate and no likelihood."""

    label = "quasipoisson"
    fixed_dispersion = False
    has_likelihood = False


class NegativeBinomial(ExponentialFamily):
    """Overdispersed counts. V = mu + mu^2 / theta.

    With `theta=None` a fit estimates theta. Infinite theta is the Poisson. `fit_many` takes one theta a response.
    """

    label = "negative_binomial"
    support = Interval(0.0, inf)
    mean_range = (0.0, inf)
    fixed_dispersion = True
    parameters = ("theta",)
    _parameter_name = "theta"
    _first_value = 1.0
    _is_ancillary = True
    theta: Any
    _labels: list[tuple[str, ...]]  # of a pandas series of thetas

    def __init__(self, theta: Any = None, link: str | Link | None = None) -> None:
        vars(self)["_labels"] = labels_in(theta)
        if theta is not None:
            values = np.array(theta)
            if values.dtype.kind not in "iuf" or values.ndim > 1 or not (values > 0).all():
                raise InputError(f"theta must be positive, or None to estimate it, not {theta!r}.")
            values = values.astype(float)
            values.setflags(write=False)
            theta = values if values.ndim else float(values)
        vars(self)["theta"] = theta
        super().__init__(link)

    def _read_link(self, link: str | Link) -> Link:
        return get_link(link, self.theta if isinstance(self.theta, float) else None)

    def _with_parameter(self, value: Any) -> NegativeBinomial:
        return NegativeBinomial(value, self.link)

    def _known_theta(self) -> float:
        if not isinstance(self.theta, Real):
            raise InputError("This needs one value of theta: give NegativeBinomial(theta=...), or use fit.family.")
        return float(self.theta)

    def _kernel_family(self) -> tuple[int, float]:
        theta = self._known_theta()
        return (kernel.POISSON, 0.0) if theta == inf else (kernel.NEGATIVE_BINOMIAL, theta)

    @property
    def canonical_link(self) -> Link:
        theta = self._known_theta()
        return LINKS["log"] if theta == inf else negative_binomial_link(theta)

    def _cumulant(self, theta: Floats) -> Floats:
        size = self._known_theta()
        return np.exp(theta) if size == inf else -size * np.log(-np.expm1(theta))

    def variance_derivative(self, mu: Any) -> Floats:
        return 1 + 2 * as_floats(mu=mu)[0] / self._known_theta()

    def _tilted(self, mu: Floats, shift: Floats) -> tuple[Floats, Floats]:
        if self.theta == inf:
            return Poisson()._tilted(mu, shift)
        means = mu * np.exp(shift) / np.maximum(1 - mu / self.theta * np.expm1(shift), 0)
        return means, means + means * means / self.theta

    def _saturated(self, y: Floats, weights: Floats, dispersion: float, trials: Array | None) -> Floats:
        """A response of precision w is the mean of w counts, whose total has w times the theta."""
        size = self._known_theta() * weights

        def peak(k: Floats) -> Floats:
            if self.theta == inf:
                return log_poisson_peak(k)
            return log_poisson_peak(k) + log_poisson_peak(size) - log_poisson_peak(k + size) - np.log1p(k / size)

        return by_table(peak, weights * y) if len(weights) == 1 else peak(weights * y)

    def _draw(self, mu: Floats, precision: Floats, rng: np.random.Generator) -> Any:
        theta = self._known_theta()
        return rng.poisson(precision * mu if theta == inf else rng.gamma(precision * theta, mu / theta)) / precision


def is_count(family: Family) -> bool:
    return isinstance(family, Poisson | NegativeBinomial) and family.has_likelihood


def inverse_theta(family: Family) -> float:
    """It is 0 for a Poisson."""
    return 1 / (getattr(family, "theta", None) or inf)
