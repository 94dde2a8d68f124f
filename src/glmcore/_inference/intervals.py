"""Standard errors of predictions, and intervals for a mean or a new response."""

from __future__ import annotations

from math import sqrt
from numbers import Real

import numpy as np

from .._kernel import kernel
from .._solver.estimate import Estimate
from .._sources.piece import Piece
from .._types import Array, Floats
from ..errors import InputError
from ..families import Binomial
from .sandwich import Robust

UNDETERMINED = 1e-6  # in standard errors: far above the rounding in a function that the data do determine


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")


def critical_value(estimate: Estimate, level: float) -> float:
    """How many standard errors a two-sided interval reaches: by the normal, or t where the dispersion is estimated."""
    from scipy.special import ndtri, stdtrit

    check_level(level)
    tail = (1 - float(level)) / 2
    return -float(ndtri(tail) if estimate.family.fixed_dispersion else stdtrit(estimate.df_resid, tail))


def two_sided_pvalues(estimate: Estimate, statistics: Floats) -> Floats:
    from scipy.special import ndtr, stdtr

    lower = -np.abs(statistics)
    tails = ndtr(lower) if estimate.family.fixed_dispersion else stdtr(estimate.df_resid, lower)
    return np.asarray(2 * tails, dtype=float)


def separation_probe(estimate: Estimate) -> Floats:
    """Working coefficients that leave the rows which are not separated where they are, in no special direction.

    The limit determines a linear function a of the coefficients only if |a . probe| <= sqrt(a'Ca).
    """
    held = np.zeros(len(estimate.working), bool) if estimate.free is None else ~estimate.free & ~estimate.aliased
    information, sizes = estimate.inverse.of, estimate.inverse.of.diagonal()
    move = held * np.random.default_rng(0).uniform(1, 2, len(held)) / np.sqrt(np.where(sizes > 0, sizes, 1))
    pull = information.times(move)
    return (move - estimate.inverse.times(pull)) / (UNDETERMINED * sqrt(max(float(move @ pull), 1)))


def predictor_se(estimate: Estimate, robust: Robust | None, piece: Piece, eta: Floats) -> Floats:
    """The standard error of each row's eta. There is none where eta is not finite or rests on separated columns."""
    unit = piece.quadratic_form(estimate.inverse) if robust is None or estimate.separation else np.zeros(0)
    variance = unit * estimate.dispersion if robust is None else piece.quadratic_form(robust.stored)
    variance[~np.isfinite(eta)] = np.nan
    if robust is not None and robust.is_difference:
        variance[variance == 0] = np.nan  # the kernel's floor under a negative variance
    if estimate.separation is not None:
        variance[np.abs(piece.predict(separation_probe(estimate))) > np.sqrt(unit)] = np.nan
    return np.sqrt(variance, out=variance)


def link_interval(estimate: Estimate, eta: Floats, se: Floats, level: float) -> dict[str, Floats]:
    reach = critical_value(estimate, level) * se
    return {"estimate": eta, "se": se, "lower": eta - reach, "upper": eta + reach}


def _mean_and_se(estimate: Estimate, piece: Piece, eta: Floats, se: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean; its standard error by the delta method, or NaN if the family does not allow the mean; and mu'."""
    model = estimate.family._model
    mu, slope = (piece.row_values(model, what, eta) for what in (kernel.ROW_MEAN, kernel.ROW_SLOPE))
    return mu, np.where((eta > model.etas[0]) & (eta < model.etas[1]), np.abs(slope) * se, np.nan), slope


@np.errstate(all="ignore")
def mean_interval(estimate: Estimate, piece: Piece, eta: Floats, se: Floats, level: float) -> dict[str, Floats]:
    """The means of the valid part of eta's interval."""
    model, reach = estimate.family._model, critical_value(estimate, level) * se
    mu, mean_se, slope = _mean_and_se(estimate, piece, eta, se)
    reach = np.where(np.isnan(mean_se), np.nan, np.copysign(reach, slope))
    limits = []
    for end, edge in zip((eta - reach, eta + reach), model.means, strict=True):
        limit = piece.row_values(model, kernel.ROW_MEAN, end)
        limit[(end <= model.etas[0]) | (end >= model.etas[1])] = edge
        limits.append(limit)
    if getattr(estimate.family.link, "code", None) in (kernel.INVERSE, kernel.NEGATIVE_INVERSE) and model.means[0] < 0:
        across_pole = np.abs(reach) >= np.abs(eta)
        limits[0][across_pole], limits[1][across_pole] = model.means
    return {"estimate": mu, "se": mean_se, "lower": limits[0], "upper": limits[1]}


@np.errstate(all="ignore")
def observation_interval(
    estimate: Estimate, piece: Piece, eta: Floats, se: Floats, level: float, weights: Array
) -> dict[str, Floats]:
    """For a new response of each prior weight. `se` becomes that of the response minus its prediction."""
    from scipy.special import ndtr

    from ..families.distributions import prediction_limit, require_distribution
    from .residuals import require_whole

    family = estimate.family
    require_distribution(family, "An interval for an observation", "Ask for kind='mean', or fit a full family.")
    mu, mean_se, _ = _mean_and_se(estimate, piece, eta, se)
    rows = np.flatnonzero(np.isfinite(mean_se) & (weights > 0))
    precision = weights[rows].astype(float) / estimate.dispersion
    if isinstance(family, Binomial):
        require_whole(precision, rows, "The number of trials", "Give whole numbers as weights=.")
        precision = np.round(precision)
    # The normal tail beyond t's critical value allows for an estimated dispersion, exactly so for the Gaussian.
    tail = max(float(ndtr(-critical_value(estimate, level))), 1e-300)
    total_se, lower, upper = np.full((3, len(mu)), np.nan)
    total_se[rows] = np.sqrt(family.variance(mu[rows]) / precision + mean_se[rows] ** 2)
    for limits, is_upper in ((lower, False), (upper, True)):
        limits[rows] = prediction_limit(family, mu[rows], mean_se[rows], precision, tail, is_upper)
    if family.support.low == -np.inf:  # t itself, whose tail may be too far out for the normal's
        lower, upper = (mu + side * critical_value(estimate, level) * total_se for side in (-1, 1))
    return {"estimate": mu, "se": total_se, "lower": lower, "upper": upper}
