"""When one fit's family is a special case of another's: without extra zeros, or with a constant dispersion or none."""

from __future__ import annotations

from math import exp, log
from typing import NamedTuple

from .._design.blocks import Design
from .._optimise.parameters.saturated import saturated_loglik
from .._results.fit import Fit
from ..errors import InputError
from ..families import Distributional, Family, Gamma, NegativeBinomial, Poisson
from .likelihoods import family_settings


class Extension(NamedTuple):
    """What the larger family adds."""

    on_boundary: str | None  # the name of any parameter that is at the end of its range in the smaller family


def _base(fit: Fit) -> Family:
    """The family without its parts. The beta has none such."""
    return fit.family.base if type(fit.family) is Distributional else fit.family


def _zeros(fit: Fit) -> str | None:
    return getattr(fit.family, "zeros", None)


def _estimates_theta(fit: Fit) -> bool:
    is_estimated = bool(fit._estimate.family_parameters) or "dispersion" in fit.family.parts
    return isinstance(_base(fit), NegativeBinomial) and is_estimated


def _have_one_base(small: Fit, big: Fit) -> bool:
    first, second = (family_settings(_base(fit), _estimates_theta(fit)) for fit in (small, big))
    return first == second and (_estimates_theta(small) or not small._estimate.family_parameters)


def _design(fit: Fit) -> Design:
    return fit._rows("anova").prepared.rows.design


def _refuse(small: Fit, big: Fit, reason: str) -> InputError:
    return InputError(
        f"No likelihood ratio tests this {small.family.name} fit against this {big.family.name} one: {reason}. "
        "Compare them by AIC."
    )


def _check_boundary(small: Fit, big: Fit, part: str) -> None:
    """The mixture of two chi-squares holds for one parameter, beside which all others stay identified."""
    if part not in big.family.parts:
        return
    k = big.family.parts.index(part)
    if k not in _design(big).column_owners or any(term.part == k for term in big._schema.terms):
        raise _refuse(small, big, f"the terms of {part}= mean nothing in the smaller. Only {part}='~ 1' can be tested")


def _check_zeros(small: Fit, big: Fit, gains_theta: bool) -> None:
    if (_zeros(small), _zeros(big)) != (None, "zero"):
        raise _refuse(small, big, "neither way to model the zeros is a special case of the other")
    if gains_theta:
        raise _refuse(small, big, "two parameters would be at the ends of their ranges, unless a fit lies between")
    if small._rows("anova").prepared.rows.weights is not None:
        raise _refuse(small, big, "weights are precisions in one, and repeats in the other. Give them as freq_weights")


def _check_holds_constant(small: Fit, big: Fit) -> None:
    part = big.family.parts.index("dispersion")
    has_intercept = (_design(big).column_owners[list(big._schema.intercepts)] == part).any()
    if not has_intercept or _design(big).offsets[-1] is not None:
        raise _refuse(small, big, "dispersion= needs an intercept and no offset, to hold the constant dispersion")


def find_extension(small: Fit, big: Fit) -> Extension | None:
    """None if the families are the same or unrelated. Related ones that have no valid test are refused."""
    gains_theta = type(_base(small)) is Poisson and _estimates_theta(big) and small.family.link == big.family.link
    if not gains_theta and (small.family.parts == big.family.parts or not _have_one_base(small, big)):
        return None
    if gains_zeros := _zeros(small) != _zeros(big):
        _check_zeros(small, big, gains_theta)
    gained = set(big.family.parts) - set(small.family.parts)
    if not set(small.family.parts) <= set(big.family.parts):
        raise _refuse(small, big, "only the one with fewer parameters has dispersion=")
    if gains_theta:
        _check_boundary(small, big, "dispersion")
        return Extension("theta")
    if gains_zeros:
        _check_boundary(small, big, "zero")
    if "dispersion" in gained:
        _check_holds_constant(small, big)
    return Extension("zero.Intercept" if gains_zeros else None)


def highest_loglik(fit: Fit) -> float:
    """A gamma fit's `loglik` follows R, and takes a dispersion that is not quite the best."""
    estimate = fit._estimate
    if not (type(fit.family) is Gamma and estimate.deviance > 0):
        return fit.loglik
    from scipy.optimize import minimize_scalar

    saturated = saturated_loglik(fit._rows("anova").source(design=False), estimate.basis, fit.family)
    start = log(estimate.deviance / estimate.nobs)

    def loss(log_dispersion: float) -> float:
        return estimate.deviance / (2 * exp(log_dispersion)) - saturated(exp(log_dispersion))

    # The best dispersion lies between a half and the whole of the mean deviance.
    return -float(minimize_scalar(loss, bounds=(start - log(2), start), options={"xatol": 1e-8}).fun)
