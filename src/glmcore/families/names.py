"""From the `family` and `link` arguments to a family."""

from __future__ import annotations

from functools import lru_cache

from .._messages import choose
from ..errors import InputError
from ..links import Link, plain_name
from .base import Family
from .continuous import Exponential, Gamma, Gaussian, InverseGaussian, Tweedie
from .discrete import Binomial, NegativeBinomial, Poisson, QuasiBinomial, QuasiPoisson
from .distributional import Beta
from .exponential_family import ExponentialFamily
from .multinomial import Multinomial
from .ordinal import Ordinal

FAMILIES: dict[str, type[ExponentialFamily | Beta]] = {
    family.label: family
    for family in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        Exponential,
        InverseGaussian,
        NegativeBinomial,
        Tweedie,
        QuasiPoisson,
        QuasiBinomial,
        Multinomial,
        Ordinal,
        Beta,
    )
}
# Class names count too, so the gaps between words are ignored.
_SPELLINGS = {label.replace("_", ""): label for label in FAMILIES} | {"normal": "gaussian"}


@lru_cache(maxsize=256)
def _named(family: str, link: str | None) -> Family:
    name = _SPELLINGS.get(plain_name(family).lower().replace("_", ""), family)
    return FAMILIES[choose("family", name, FAMILIES)](link=link)


def get_family(family: str | Family | type[Family], link: str | Link | None = None) -> Family:
    """The family of that name, class or object, with the link if one is given."""
    if isinstance(family, str):
        return _named(family, link) if link is None or isinstance(link, str) else _named(family, None).with_link(link)
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        raise InputError(f"family must be a name such as 'poisson' or a glmcore.Family, not {type(family).__name__}.")
    family._check_description()
    if link is None:
        return family
    linked = family.with_link(link)
    if family._link is not None and family.link != linked.link:
        raise InputError(f"The family has the link {family.link.name}, but link={link!r}. Give the link only once.")
    return linked
