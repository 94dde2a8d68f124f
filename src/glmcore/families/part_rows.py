"""Some rows of a likelihood in parts, at their linear predictors. The rows are on the last axis."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import elementwise
from .._types import Floats
from ..links import LINKS
from .discrete import inverse_theta
from .distributional import Distributional
from .part_terms import PartTerms, row_terms


class PartRows:
    """`eta` has a row for each part, and is infinite at a limit. `precision` divides the dispersion."""

    def __init__(self, family: Distributional, eta: Floats, precision: Floats | float = 1.0) -> None:
        self.family = family
        self.eta = eta
        self.precision = precision

    @cached_property
    def _finite(self) -> Floats:
        return np.where(np.isinf(self.eta), np.copysign(kernel.LIMIT_ETA, self.eta), self.eta)

    @cached_property
    def mu(self) -> Floats:
        """The mean of the base family."""
        return self.family.link.inverse(self.eta[0])

    @cached_property
    def chance(self) -> Floats:
        """Of an extra zero, or of passing the hurdle."""
        return LINKS["logit"].inverse(self.eta[1])

    @cached_property
    def dispersion(self) -> Floats:
        """For counts it is 1 / theta."""
        if self.family.models_dispersion:
            return np.asarray(np.exp(self.eta[-1]))
        return np.full(self.eta.shape[1], inverse_theta(self.family.base))

    @cached_property
    def _at_zero(self) -> PartTerms:
        """Of the base family alone. Its scores are the mean's, and then any dispersion's."""
        family = self.family
        alone = family._model.in_parts(kernel.AS_IN_FAMILY, family.models_dispersion, False)
        eta = self._finite[[0, -1][: 1 + family.models_dispersion]]
        return row_terms(alone, eta, np.zeros(eta.shape[1]), None)

    @property
    def log_zero(self) -> Floats:
        """The log probability of a count of 0 under the base family."""
        return self._at_zero.loglik

    @cached_property
    def _share(self) -> Floats | float:
        """What multiplies each moment of the base family."""
        if self.family.zeros is None:
            return 1.0
        if self.family.zeros == "zero":
            return LINKS["logit"].inverse(-self.eta[1])
        return self.chance / -np.expm1(self.log_zero) if self.family._is_truncated else self.chance

    @cached_property
    def _shared_mu(self) -> Floats:
        """A truncated count tends to 1 as mu vanishes, which only a finite stand-in shows."""
        return np.exp(self._finite[0]) if self.family._is_truncated else self.mu

    @cached_property
    def mean(self) -> Floats:
        """Of the response. It is 0 where zeros are certain, whatever is known of the other parts."""
        mean = self._share * self._shared_mu
        if self.family.zeros is not None:
            mean[self.eta[1] == (np.inf if self.family.zeros == "zero" else -np.inf)] = 0
        return mean

    @property
    def variance(self) -> Floats:
        mu = self._shared_mu
        own = self.family._base_variance(mu, self.dispersion) / self.precision
        if self.family.zeros is None:
            return own
        return np.where(self.mean == 0, 0.0, (self._share * own + self.mean * (mu - self.mean)).clip(0))

    def slopes(self) -> Floats:
        """The mean's derivative in each predictor. It is 0 at a limit."""
        family = self.family
        slopes = np.zeros(self.eta.shape)
        slopes[0] = self._share * elementwise(family.base._first_guess._model, kernel.ROW_SLOPE, self._finite[0])
        if family.zeros == "zero":
            slopes[1] = -self.mean * self.chance
        elif family.zeros == "hurdle":
            slopes[1] = self.mean * LINKS["logit"].inverse(-self.eta[1])
        if self.family._is_truncated:
            slopes[[0, -1][: 1 + family.models_dispersion]] += (
                self.mean / np.expm1(-self.log_zero) * self._at_zero.scores
            )
        slopes[np.isinf(self.eta) | (self.mean == 0) & (family.zeros is not None)] = 0
        return slopes
