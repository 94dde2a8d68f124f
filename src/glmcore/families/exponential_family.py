"""The built-in families' common form: log f(y) = w (y theta - b(theta)) / phi + c(y, phi / w)."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import as_floats, elementwise
from .._types import Array, Floats
from ..errors import InputError
from ..links import LINKS, KernelLink, Link
from .base import Family, read_rng


def by_table(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """A dear function of many values. If they are small counts, it is worked out once for each count."""
    if values.size and values.min() >= 0 and (most := values.max()) < values.size / 4:
        counts = values.astype(np.intp)
        if (counts == values).all():
            return function(np.arange(most + 1)).take(counts)
    return function(values)


def log_poisson_peak(k: Any) -> Floats:
    """log(k^k e^-k / k!), the Poisson density at its own mean, without the cancellation of that formula."""
    from scipy.special import gammaln

    shape = np.shape(k)
    k = np.asarray(k, dtype=float).ravel()
    peak = np.zeros(len(k))
    is_large = k > 15
    small = k[at := (~is_large & (k != 0)).nonzero()]  # positions index faster than masks do
    peak[at] = small * np.log(small) - small - gammaln(small + 1)
    s = 1 / k[at := is_large.nonzero()]
    t = s * s  # Stirling's series
    peak[at] = 0.5 * np.log(s / (2 * np.pi)) - s * (1 / 12 - t * (1 / 360 - t * (1 / 1260 - t * (1 / 1680 - t / 1188))))
    return peak.reshape(shape)


class ExponentialFamily(Family):
    """An immutable family whose variance and deviance the kernel defines."""

    label: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ()  # the constructor's arguments, other than the link
    has_likelihood: ClassVar[bool] = True

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A family is immutable. Make a new {type(self).__name__} to change its {name}.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _values(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.parameters}
        return {name: tuple(v.tolist()) if isinstance(v, np.ndarray) else v for name, v in values.items()}

    def _identity(self) -> tuple[Any, ...]:
        return type(self), self.link, *self._values().values()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExponentialFamily) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        link = self.link.name if type(self.link) is KernelLink else self.link
        given = [f"{name}={value!r}" for name, value in self._values().items() if (name, value) != ("success", None)]
        return f"{type(self).__name__}({', '.join([*given, f'link={link!r}'])})"

    @property
    def name(self) -> str:
        return self.label

    @abstractmethod
    def _kernel_family(self) -> tuple[int, float]: ...

    def _is_canonical(self, link: Link) -> bool:
        canonical = self.canonical_link
        return link == canonical or {link, canonical} == {LINKS["inverse"], LINKS["negative_inverse"]}

    @property
    @abstractmethod
    def canonical_link(self) -> Link:
        """The link whose eta is theta, or R's multiple of it."""

    def canonical_parameter(self, mu: Any) -> Floats:
        """theta, for which b'(theta) = mu."""
        return self.canonical_link(mu)

    @abstractmethod
    def _cumulant(self, theta: Floats) -> Floats: ...

    def cumulant(self, theta: Any) -> Floats:
        """b(theta)."""
        with np.errstate(all="ignore"):
            return self._cumulant(*as_floats(theta=theta))[()]

    def variance(self, mu: Any) -> Floats:
        return elementwise(self._at_means, kernel.ROW_VARIANCE, *as_floats(mu=mu))

    @abstractmethod
    def variance_derivative(self, mu: Any) -> Floats: ...

    def _tilted(self, mu: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """The means and their V after a shift of theta. Both are infinite where it goes too far."""
        raise NotImplementedError

    def unit_deviance(self, y: Any, mu: Any) -> Floats:
        return elementwise(self._at_means, kernel.ROW_DEVIANCE, *self._read_rows(y, mu, None))

    @abstractmethod
    def _saturated(self, y: Floats, weights: Floats, dispersion: float, trials: Array | None) -> Floats:
        """Each row's log-likelihood at mu = y, so that loglik = sum(saturated) - deviance / (2 dispersion).

        One weight may stand for all.
        """

    def _read_dispersion(self, dispersion: float) -> float:
        if not (isinstance(dispersion, Real) and 0 < dispersion < inf) or (self.fixed_dispersion and dispersion != 1):
            allowed = "1" if self.fixed_dispersion else "a positive number"
            raise InputError(f"dispersion is {dispersion}, but the {self.name} family's must be {allowed}.")
        return float(dispersion)

    def loglik(self, y: Any, mu: Any, weights: Any = None, dispersion: float = 1.0) -> float:
        """The log-likelihood of all rows, where a row has dispersion `dispersion / weight`."""
        dispersion = self._read_dispersion(dispersion)
        mu, y, weights = self._read_rows(y, mu, weights)
        if not self.has_likelihood:
            return np.nan
        live = weights != 0
        with np.errstate(all="ignore"):
            saturated = self._saturated(y[live], weights[live], dispersion, None).sum()
        return float(saturated - self.deviance(y, mu, weights) / (2 * dispersion))

    def _whole_trials(self, weights: Floats) -> Array:
        if (weights != np.round(weights)).any():
            raise InputError(f"To sample the {self.name} family, weights must be whole numbers of trials.")
        return weights.astype(np.int64)

    @abstractmethod
    def _draw(self, mu: Floats, precision: Floats, rng: np.random.Generator) -> Any:
        """`precision` is weight / dispersion."""

    def sample(self, mu: Any, weights: Any = None, dispersion: float = 1.0, rng: Any = None) -> Floats:
        """A response for each mean, with variance dispersion * V(mu) / weight. `rng` is a Generator or a seed."""
        if not self.has_likelihood:
            raise InputError(f"The {self.name} family gives only a mean and a variance, so it cannot be sampled.")
        mu, _, weights = self._read_rows(np.nan, mu, weights)
        if not (np.isfinite(mu).all() and ((weights > 0) & (weights < inf)).all()):
            raise InputError("To sample, every mu must be finite and every weight positive and finite.")
        precision = weights / self._read_dispersion(dispersion)
        generator = read_rng(rng)
        try:
            return np.asarray(self._draw(mu, precision, generator), dtype=float)[()]
        except InputError:
            raise
        except ValueError as error:  # NumPy's own limits
            raise InputError(f"The {self.name} family cannot be sampled at these means and weights: {error}") from error
