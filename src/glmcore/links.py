"""Links: the functions that join the mean to the linear predictor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import inf, isfinite
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ._kernel import kernel
from ._kernel.elementwise import as_floats, elementwise
from ._messages import choose
from ._types import Floats
from .errors import InputError


class Link(ABC):
    """A monotone function from the mean mu to the linear predictor eta.

    To add a link, subclass this with array functions and set `mean_range`, the open interval of its means.
    `inverse_second_derivative` lets the fit take Newton steps, and `complement` keeps probabilities near 1 accurate.
    """

    mean_range: tuple[float, float]
    _joins_classes: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def __call__(self, mu: Any) -> Floats:
        """eta."""

    @abstractmethod
    def inverse(self, eta: Any) -> Floats:
        """mu."""

    @abstractmethod
    def inverse_derivative(self, eta: Any) -> Floats:
        """d mu / d eta."""

    def inverse_second_derivative(self, eta: Any) -> Floats:
        """d^2 mu / d eta^2."""
        raise NotImplementedError(f"The link {self.name} does not give its second derivative.")

    def complement(self, eta: Any) -> Floats:
        """1 - mu."""
        return 1 - self.inverse(eta)


@dataclass(frozen=True, repr=False)
class KernelLink(Link):
    """A link that the kernel defines."""

    label: str = field(compare=False)
    code: int
    mean_range: tuple[float, float] = field(compare=False)
    parameter: float = 0.0

    @property
    def name(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"<link {self.label}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KernelLink) and (self.code, self.parameter) == (other.code, other.parameter)

    def __hash__(self) -> int:
        return hash((self.code, self.parameter))

    def _apply(self, what: int, values: Any) -> Floats:
        model = kernel.Model(kernel.BINOMIAL, 0.0, self.code, self.parameter)
        return elementwise(model, what, *as_floats(values=values))

    def __call__(self, mu: Any) -> Floats:
        return self._apply(kernel.ROW_ETA, mu)

    def inverse(self, eta: Any) -> Floats:
        return self._apply(kernel.ROW_MEAN, eta)

    def inverse_derivative(self, eta: Any) -> Floats:
        return self._apply(kernel.ROW_SLOPE, eta)

    def inverse_second_derivative(self, eta: Any) -> Floats:
        return self._apply(kernel.ROW_SECOND_DERIVATIVE, eta)

    def complement(self, eta: Any) -> Floats:
        return self._apply(kernel.ROW_COMPLEMENT, eta)


class Power(KernelLink):
    """eta = mu^k. As in R, k = 0 is the log link and k = 1 the identity."""

    def __init__(self, k: float) -> None:
        if not isinstance(k, Real) or not isfinite(k):
            raise InputError(f"The power k of a link must be a finite number, not {k!r}.")
        same = {0.0: "log", 1.0: "identity", -1.0: "inverse"}.get(float(k))
        link = LINKS[same] if same else KernelLink("", kernel.POWER, (0.0, inf), float(k))
        super().__init__(f"mu^{k:g}", link.code, link.mean_range, link.parameter)
        object.__setattr__(self, "k", float(k))

    k: float

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A link is immutable. Make a new Power to change its {name}.")

    def __repr__(self) -> str:
        return f"Power({self.k!r})"


LINKS = {
    link.label: link
    for link in (
        KernelLink("identity", kernel.IDENTITY, (-inf, inf)),
        KernelLink("log", kernel.LOG, (0.0, inf)),
        KernelLink("logit", kernel.LOGIT, (0.0, 1.0)),
        KernelLink("probit", kernel.PROBIT, (0.0, 1.0)),
        KernelLink("cloglog", kernel.CLOGLOG, (0.0, 1.0)),
        KernelLink("loglog", kernel.LOGLOG, (0.0, 1.0)),
        KernelLink("cauchit", kernel.CAUCHIT, (0.0, 1.0)),
        KernelLink("inverse", kernel.INVERSE, (-inf, inf)),
        KernelLink("negative_inverse", kernel.NEGATIVE_INVERSE, (-inf, inf)),
        KernelLink("inverse_squared", kernel.POWER, (0.0, inf), -2.0),
        KernelLink("sqrt", kernel.POWER, (0.0, inf), 0.5),
    )
}


def negative_binomial_link(theta: float) -> KernelLink:
    """eta = log(mu / (mu + theta))."""
    return KernelLink("negative_binomial", kernel.NEGATIVE_BINOMIAL_LINK, (0.0, inf), theta)


def plain_name(name: Any) -> Any:
    """A name with R's dots, or spaces or hyphens, as underscores."""
    return name.strip().translate({ord(mark): "_" for mark in ". -"}) if isinstance(name, str) else name


def get_link(link: str | Link, theta: float | None = None) -> Link:
    """The link of that name. `theta` is the negative binomial family's, which its canonical link needs."""
    if isinstance(link, type) and issubclass(link, Link):
        raise InputError(f"link is the class {link.__name__}. Give an instance of it, as in {link.__name__}(...).")
    if isinstance(link, Link):
        if link._joins_classes:
            raise InputError("The baseline-category logit serves only the multinomial family. Give link='logit'.")
        if np.shape(getattr(link, "mean_range", ())) != (2,):
            raise InputError(f"The link {link.name} must set mean_range, the interval of its means, such as (0, 1).")
        return link
    spelt = "inverse_squared" if isinstance(link, str) and link.replace(" ", "").lower() == "1/mu^2" else link
    name = choose("link", plain_name(spelt), [*LINKS, "negative_binomial"])
    if name in LINKS:
        return LINKS[name]
    if theta is None or not isfinite(theta):
        raise InputError(
            "The link 'negative_binomial' needs that family with a given, finite theta: "
            "NegativeBinomial(theta=2.0, link='negative_binomial'). Otherwise use link='log'."
        )
    return negative_binomial_link(theta)
