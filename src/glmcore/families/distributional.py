"""Likelihoods in several parts. Beside the mean, the zeros or the dispersion have a linear predictor of their own."""

from __future__ import annotations

from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np

from .._kernel import kernel
from .._types import Floats
from ..errors import InputError
from ..links import LINKS, KernelLink, Link, get_link
from .base import Family, Interval, build_model
from .continuous import Gamma, Gaussian, InverseGaussian, Tweedie
from .discrete import NegativeBinomial, Poisson, QuasiBinomial, is_count
from .exponential_family import ExponentialFamily
from .layout import ByPart, Layout
from .power_variance import variance_power

PARTS = ("mean", "zero", "hurdle", "dispersion")  # in the order of their coefficients
BETA_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
_TAKES: dict[str, tuple[type[ExponentialFamily], ...]] = {  # the families that each keyword goes with
    "zero": (Poisson, NegativeBinomial),
    "hurdle": (Poisson, NegativeBinomial, Gamma),
    "dispersion": (Gaussian, Gamma, InverseGaussian, Tweedie, NegativeBinomial),
}
_ZEROS = {"zero": kernel.INFLATED, "hurdle": kernel.HURDLE}
_PREFIXES = {"zero": "zero_inflated_", "hurdle": "hurdle_"}


class Distributional(Family):
    """The family of a fit with `zero=`, `hurdle=` or `dispersion=`. `base` gives the mean's link and distribution.

    `parts` names the linear predictors. The deviance is -2 loglik, and the dispersion scales no standard error.
    """

    fixed_dispersion = True
    _has_deviance = False
    base: ExponentialFamily

    def __init__(self, base: ExponentialFamily, parts: tuple[str, ...]) -> None:
        asked = [part for part in PARTS[1:] if part in parts]
        unfitted = base._with_parameter(None) if isinstance(base, NegativeBinomial) and "dispersion" in parts else base
        if not asked or parts != _parts_of(unfitted, asked):
            raise InputError(
                f"The {base.name} family cannot have the parts {parts!r:.60}. Give a fit's keywords instead."
            )
        self._describe(base, parts, Interval(0.0, inf) if "hurdle" in parts else base.support)

    def _describe(self, base: ExponentialFamily, parts: tuple[str, ...], support: Interval) -> None:
        vars(self).update(base=base, parts=parts, support=support, mean_range=base.mean_range, _link=base.link)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A family is immutable, so its {name} cannot be changed.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Distributional) and (self.base, self.parts) == (other.base, other.parts)

    def __hash__(self) -> int:
        return hash((self.base, self.parts))

    def __repr__(self) -> str:
        return f"Distributional({self.base!r}, {self.parts!r})"

    @property
    def zeros(self) -> str | None:
        """The part that models them: "zero" or "hurdle"."""
        return self.parts[1] if self.parts[1] in _ZEROS else None

    @property
    def models_dispersion(self) -> bool:
        return self.parts[-1] == "dispersion"

    @property
    def _has_counts(self) -> bool:
        return is_count(self.base)

    @property
    def _is_truncated(self) -> bool:
        """Whether the base family's own zeros are cut off."""
        return self.zeros == "hurdle" and self._has_counts

    @property
    def _peaks_at_response(self) -> bool:
        """Whether a row's likelihood is highest where the base family's mean is its response."""
        return not self._is_truncated

    def _base_variance(self, mu: Floats, dispersion: Floats) -> Floats:
        if self._has_counts:
            return mu + dispersion * mu * mu
        return dispersion * mu ** (variance_power(self.base) or 0)

    @property
    def name(self) -> str:
        return _PREFIXES.get(self.parts[1], "") + self.base.name

    @property
    def theta(self) -> float | None:
        """The negative binomial's, or None if it differs from row to row."""
        if not isinstance(self.base, NegativeBinomial):
            raise AttributeError(f"The {self.name} family has no theta.")
        return None if self.base.theta is None else float(self.base.theta)

    def link_of(self, part: str) -> Link:
        return self.link if part == "mean" else LINKS["log" if part == "dispersion" else "logit"]

    def _with_base(self, base: ExponentialFamily) -> Self:
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__(), base=base, _link=base.link)
        return other

    def with_link(self, link: str | Link) -> Self:
        return self._with_base(self.base.with_link(self._read_link(link)))

    def variance(self, mu: Any) -> Floats:
        """The base family's."""
        return self.base.variance(mu)

    def unit_deviance(self, y: Any, mu: Any) -> Floats:
        raise InputError(f"The deviance of the {self.name} family needs all of its parts. Use a fit's residuals.")

    def loglik(
        self, y: Any, mu: Any, weights: Any = None, dispersion: Any = None, *, zero: Any = None, hurdle: Any = None
    ) -> float:
        """The log-likelihood of all rows. `mu` and the other parts are as `predict(part=...)` gives them."""
        from .given_parts import GivenParts

        return GivenParts(self, self.base, y, mu, weights, dispersion=dispersion, zero=zero, hurdle=hurdle).loglik()

    def sample(
        self,
        mu: Any,
        weights: Any = None,
        dispersion: Any = None,
        rng: Any = None,
        *,
        zero: Any = None,
        hurdle: Any = None,
    ) -> Floats:
        """A response for each row of the parts, which are as in `loglik`. `rng` is a Generator or a seed."""
        from .given_parts import GivenParts

        given = GivenParts(self, self.base, np.nan, mu, weights, dispersion=dispersion, zero=zero, hurdle=hurdle)
        return given.sample(rng)

    @property
    def _at_means(self) -> kernel.Model:
        raise InputError(f"The {self.name} family needs all of its parts for this, and not only a mean. Use the fit.")

    def _require_one_mean(self, wanted: str, remedy: str = "") -> None:
        raise InputError(
            f"{wanted} needs one linear predictor, and this {self.name} model has {' and '.join(self.parts)}. "
            f"{remedy}".rstrip()
        )

    def _layout(self, classes: int) -> Layout:
        return ByPart()

    @property
    def _weights_are_precisions(self) -> bool:
        """A mean of several responses with extra zeros has no such family."""
        return self.zeros is None

    def _kernel_family(self) -> tuple[int, float]:
        """A theta that has a predictor is read from there."""
        is_modelled = self.models_dispersion and isinstance(self.base, NegativeBinomial)
        return (kernel.NEGATIVE_BINOMIAL, 0.0) if is_modelled else self.base._kernel_family()

    @cached_property
    def _model(self) -> kernel.Model:
        zeros = _ZEROS.get(self.parts[1], kernel.AS_IN_FAMILY)
        return build_model(self, self.link).in_parts(zeros, self.models_dispersion, self._weights_are_precisions)


class Beta(Distributional):
    """Proportions strictly between 0 and 1. The variance is mu (1 - mu) / (1 + 1 / dispersion)."""

    label = "beta"
    parameters = ()

    def __init__(self, link: str | Link | None = None) -> None:
        base = QuasiBinomial(self._read_link(link or "logit"))
        self._describe(base, ("mean", "dispersion"), Interval(0.0, 1.0, open_low=True, open_high=True))
        if link is None:
            vars(self)["_link"] = None

    def __repr__(self) -> str:
        return f"Beta(link={self.link.name!r})"

    @property
    def name(self) -> str:
        return self.label

    @property
    def link(self) -> Link:
        return self.base.link

    def _read_link(self, link: str | Link) -> Link:
        if (found := get_link(link)) not in [LINKS[name] for name in BETA_LINKS]:
            raise InputError(f"The beta family has the links {', '.join(BETA_LINKS)}, and not {found.name}.")
        return found

    @property
    def _weights_are_precisions(self) -> bool:
        return False

    @property
    def _peaks_at_response(self) -> bool:
        return False

    def _base_variance(self, mu: Floats, dispersion: Floats) -> Floats:
        return mu * (1 - mu) / (1 + 1 / dispersion)

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.BETA, 0.0


def _check_base(base: Family, part: str) -> None:
    if type(base) not in _TAKES[part]:
        names = [kind.label for kind in _TAKES[part]] + ["beta"] * (part == "dispersion")
        raise InputError(f"{part}= goes with the families {', '.join(names)}, and not with {base.name}.")
    if not isinstance(base.link, KernelLink):
        raise InputError(f"{part}= needs a built-in link, and {base.link.name} is not one.")
    if base.support.contains(0.0) and base.mean_range[0] == 0 and base.link != LINKS["log"]:
        raise InputError(f"With {part}=, the {base.name} family takes only the log link, and not {base.link.name}.")
    if isinstance(base, Tweedie) and not 1 < (base.power or 0) < 2:
        raise InputError(
            "dispersion= needs a Tweedie power between 1 and 2, such as the estimate from a fit without it: "
            "Tweedie(power=1.6)."
        )


def _parts_of(base: Family, asked: list[str]) -> tuple[str, ...]:
    """Where zeros have a part, a theta or a dispersion that is not given gets one too, which is only an intercept."""
    if "zero" in asked and "hurdle" in asked:
        raise InputError("zero= and hurdle= are two ways to model the zeros. Give one of them.")
    for part in asked:
        _check_base(base, part)
    is_free = base._is_open or not base.fixed_dispersion
    if "dispersion" in asked and not is_free:
        raise InputError("dispersion= models 1 / theta, so theta cannot be given too. Leave out one of them.")
    return ("mean", *(part for part in asked if part in _ZEROS), *("dispersion",) * is_free)


def with_parts(family: Family, **given: Any) -> Family:
    """The family for a fit with these values of `zero`, `hurdle` and `dispersion`, of which any may be None."""
    asked = [part for part in PARTS if given.get(part) is not None]
    if isinstance(family, Beta) and asked in ([], ["dispersion"]):
        return family
    if isinstance(family, Distributional) and not isinstance(family, Beta):
        raise InputError(
            f"Give the family {family.base.name!r}, and its parts as keywords, such as {family.parts[1]}=."
        )
    if not asked:
        return family
    parts = _parts_of(family, asked)
    assert isinstance(family, ExponentialFamily)
    return Distributional(family, parts)
