"""What every family has, and how a family with its link is handed to the kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite
from typing import Any, ClassVar, Self

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import as_floats, elementwise
from .._messages import check_indexes, choose
from .._types import Floats
from ..errors import InputError
from ..links import LINKS, KernelLink, Link, get_link
from .layout import ONE_PREDICTOR, Layout

RESIDUALS = {
    "deviance": kernel.ROW_DEVIANCE_RESIDUAL,
    "pearson": kernel.ROW_PEARSON_RESIDUAL,
    "working": kernel.ROW_WORKING_RESIDUAL,
    "response": kernel.ROW_RESPONSE_RESIDUAL,
}


@dataclass(frozen=True)
class Interval:
    """The values that a response may take. Finite ends belong to it unless marked open."""

    low: float
    high: float
    open_low: bool = False
    open_high: bool = False

    def contains(self, values: Any) -> Any:
        above = values > self.low if self.open_low else values >= self.low
        return above & (values < self.high if self.open_high else values <= self.high)

    def __str__(self) -> str:
        left = "(" if self.open_low or self.low == -inf else "["
        return f"{left}{self.low:g}, {self.high:g}{')' if self.open_high or self.high == inf else ']'}"


def overrides(instance: object, base: type, method: str) -> bool:
    return getattr(type(instance), method) is not getattr(base, method)


def read_rng(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a NumPy Generator or a seed such as 1, not {rng!r}.") from error


def _unmasked(values: Any) -> Any:
    """NumPy's conversions expose what lies under a mask."""
    return np.where(values.mask, np.nan, values.data) if isinstance(values, np.ma.MaskedArray) else values


class Family(ABC):
    """A distribution for the response, with a link.

    To add a family, subclass this with array functions for `variance` and `unit_deviance`, and set `support`
    (an Interval, or a pair of closed ends), `mean_range` (a pair of open ends) and `fixed_dispersion`.
    `variance_derivative` lets the fit take Newton steps, and `loglik` gives it an AIC.
    """

    support: Interval
    mean_range: tuple[float, float]
    fixed_dispersion: bool
    default_link: ClassVar[str | Link] = "log"
    response: ClassVar[str] = "number"  # how y is read: "number", "binomial", "multinomial" or "ordinal"
    parts: tuple[str, ...] = ("mean",)  # that each have their own columns and linear predictor
    has_classes: ClassVar[bool] = False  # whether a mean is the probabilities of several classes
    _has_deviance: ClassVar[bool] = True  # Otherwise -2 loglik stands for it, and may be of any sign.
    _parameter_name: ClassVar[str | None] = None  # of the attribute that a fit estimates if it is None
    _first_value: ClassVar[float]  # that such a fit tries
    _is_ancillary: ClassVar[bool] = False  # whether the kernel can take its log as one more coefficient
    success: Any = None
    _link: Link | None = None

    def __init_subclass__(cls) -> None:
        if isinstance(ends := cls.__dict__.get("support"), tuple):
            cls.support = Interval(*ends)

    def __init__(self, link: str | Link | None = None) -> None:
        vars(self)["_link"] = None if link is None else self._read_link(link)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, Interval(*value) if name == "support" and isinstance(value, tuple) else value)

    def _check_description(self) -> None:
        for needed in ("support", "mean_range", "fixed_dispersion"):
            if not hasattr(self, needed):
                raise InputError(f"The family {self.name} must set {needed}.")

    def _read_link(self, link: str | Link) -> Link:
        return get_link(link)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def link(self) -> Link:
        return self._link or self._read_link(self.default_link)

    def with_link(self, link: str | Link) -> Self:
        """This family with another link."""
        other = copy(self)
        vars(other)["_link"] = self._read_link(link)
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_model", "_at_means")}

    @abstractmethod
    def variance(self, mu: Any) -> Floats:
        """V(mu): the response's variance is dispersion * V(mu) / weight."""

    @abstractmethod
    def unit_deviance(self, y: Any, mu: Any) -> Floats:
        """Twice the log-likelihood that a row of unit weight and dispersion loses by having mean mu and not y."""

    def variance_derivative(self, mu: Any) -> Floats:
        """V'(mu)."""
        raise NotImplementedError(f"The {self.name} family does not give the derivative of its variance.")

    def loglik(self, y: Any, mu: Any, weights: Any = None, dispersion: float = 1.0) -> float:
        """The log-likelihood of all rows, or NaN if the family has none."""
        return np.nan

    def deviance(self, y: Any, mu: Any, weights: Any = None) -> float:
        """The weighted sum of the unit deviances."""
        return float(elementwise(self._at_means, kernel.ROW_DEVIANCE, *self._read_rows(y, mu, weights)).sum())

    def residuals(self, y: Any, mu: Any, kind: str = "deviance", weights: Any = None) -> Floats:
        """Deviance, Pearson, working or response residuals."""
        kind = choose("kind of residual", kind, RESIDUALS)
        mu, y, weights = self._read_rows(y, mu, weights)
        if kind == "working":
            return elementwise(self._model, RESIDUALS[kind], np.asarray(self.link(mu), dtype=float), y)
        return elementwise(self._at_means, RESIDUALS[kind], mu, y, weights)

    def _read_rows(self, y: Any, mu: Any, weights: Any) -> tuple[Floats, Floats, Floats]:
        check_indexes({"y": y, "mu": mu, "weights": weights})
        given = {"mu": _unmasked(mu), "y": _unmasked(y), "weights": 1.0 if weights is None else _unmasked(weights)}
        mu, y, weights = as_floats(**given)
        shapes = {name: np.shape(values) for name, values in given.items()}
        if len(mu.shape) == 2 and len(mu) > 1 and {(len(mu), 1), (len(mu),)} <= set(shapes.values()):
            raise InputError(f"The shapes {shapes} would pair every row with every other. Make the column a vector.")
        for name, values, allowed in (
            ("y", y, self.support),
            ("mu", mu, Interval(*self.mean_range)),
            ("weights", weights, Interval(0.0, inf)),
        ):
            bad = np.flatnonzero(~allowed.contains(values) & ~np.isnan(values))
            if len(bad):
                raise InputError(
                    f"{name} is {values.flat[bad[0]]} at position {bad[0]}. "
                    f"The {self.name} family needs it in {allowed}."
                )
        return mu, y, weights

    @property
    def _parameter(self) -> Any:
        """Its value, which is NaN if the family has none."""
        return np.nan if self._parameter_name is None else getattr(self, self._parameter_name)

    @property
    def _is_open(self) -> bool:
        """Whether the parameter is left to be estimated."""
        return self._parameter is None

    def _with_parameter(self, value: Any) -> Family:
        return self

    @property
    def _first_guess(self) -> Family:
        """The family with a value for any open parameter."""
        return self._with_parameter(self._first_value) if self._is_open else self

    def _require_one_mean(self, wanted: str, remedy: str = "") -> None:  # noqa: B027
        """Refuse what is `wanted` unless each row's mean is one number."""

    @property
    def _weights_are_precisions(self) -> bool:
        """Otherwise they multiply each row's log-likelihood."""
        return True

    def _precisions(self, weights: Any) -> Any:
        """What divides the dispersion of rows that have these prior weights, or none."""
        return np.asarray(weights, float) if weights is not None and self._weights_are_precisions else 1.0

    def _layout(self, classes: int) -> Layout:
        return ONE_PREDICTOR

    def _with_offset(self, eta: Floats, offset: Any) -> Floats:
        """The linear predictors with any offset in them."""
        return eta if offset is None else np.asarray(eta + offset)

    def _modelled(self, classes: Any) -> str | None:
        """For a summary, what the mean is the probability of."""
        return None if classes is None else f"{classes[1]!r} against {classes[0]!r}"

    def _check_model(self, has_intercept: bool, offset: Any) -> None:  # noqa: B027
        """Refuse a design that the likelihood cannot take."""

    # The rest is how the kernel sees the family.

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.USER_FAMILY, 0.0

    def _is_canonical(self, link: Link) -> bool:
        return False

    @cached_property
    def _model(self) -> kernel.Model:
        return build_model(self, self.link)

    @cached_property
    def _at_means(self) -> kernel.Model:
        """The family under the identity link, whose linear predictors are means."""
        return build_model(self, LINKS["identity"])


def build_model(family: Family, link: Link) -> kernel.Model:
    family._check_description()
    low, high = max(family.mean_range[0], link.mean_range[0]), min(family.mean_range[1], link.mean_range[1])
    if not low < high:
        raise InputError(
            f"The link {link.name} gives means in {link.mean_range}, but the {family.name} family needs them in "
            f"{family.mean_range}. Choose another link."
        )
    code, parameter = family._kernel_family()
    link_code, link_parameter = (link.code, link.parameter) if isinstance(link, KernelLink) else (kernel.USER_LINK, 0.0)
    pole = link_code in (kernel.INVERSE, kernel.NEGATIVE_INVERSE) and low < 0 < high
    curved_link = overrides(link, Link, "inverse_second_derivative")
    curved_family = code != kernel.USER_FAMILY or overrides(family, Family, "variance_derivative")

    @np.errstate(all="ignore")
    def link_values(eta: Floats) -> tuple[Any, ...]:
        second = link.inverse_second_derivative(eta) if curved_link else 0.0
        complement = link.complement(eta) if code == kernel.BINOMIAL else 0.0
        return link.inverse(eta), complement, link.inverse_derivative(eta), second

    @np.errstate(all="ignore")
    def eta_of(mu: float) -> float:
        return float(np.ravel(link(np.array([mu])))[0])

    @np.errstate(all="ignore")
    def variances(mu: Floats) -> tuple[Any, ...]:
        return family.variance(mu), family.variance_derivative(mu) if curved_family else 0.0

    return kernel.Model(
        code,
        parameter,
        link_code,
        link_parameter,
        means=(low, high),
        etas=(-inf, inf) if pole else _eta_range(eta_of, low, high),
        pole=pole,
        canonical=family._is_canonical(link),
        has_observed=curved_link and curved_family,
        free_dispersion=not family.fixed_dispersion,
        link_callbacks=(link_values, eta_of),
        family_callbacks=(variances, np.errstate(all="ignore")(family.unit_deviance)),
    )


def _eta_range(eta_of: Any, low: float, high: float) -> tuple[float, float]:
    """The link's values at the ends of the means. A formula that gives NaN at an end is taken to be unbounded there."""
    first = (low + min(high, low + 2)) / 2 if isfinite(low) else min(high - 1, 0.0)
    sign = 1 if eta_of((first + min(high, first + 2)) / 2) > eta_of(first) else -1
    ends = [
        np.nan_to_num(eta_of(mu), nan=side * inf, posinf=inf, neginf=-inf) for mu, side in ((low, -sign), (high, sign))
    ]
    return float(min(ends)), float(max(ends))
