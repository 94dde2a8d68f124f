"""Standard errors of predictions, and intervals for a mean or a new response."""

from __future__ import annotations

from math import sqrt

import numpy as np

from .._data.piece import Piece
from .._design.blocks import row_chunks
from .._kernel import kernel
from .._optimise.estimate import Estimate
from .._types import Array, Floats
from ..families import Binomial
from .classes import pair_variances
from .prediction import class_log_probabilities
from .sandwich import Robust, is_blind
from .wald import reference_df, t_reach

UNDETERMINED = 1e-6  # in standard errors: far above the rounding in a function that the data do determine


def separation_probe(estimate: Estimate) -> Floats:
    """Working coefficients that leave the rows which are not separated where they are, in no special direction.

    The limit determines a linear function a of the coefficients only if |a . probe| <= sqrt(a'Ca).
    """
    held = ~estimate.is_free & estimate.is_counted
    information, sizes = estimate.inverse.of, estimate.inverse.of.diagonal()
    move = held * np.random.default_rng(0).uniform(1, 2, len(held)) / np.sqrt(np.where(sizes > 0, sizes, 1))
    pull = information.times(move)
    return (move - estimate.inverse.times(pull)) / (UNDETERMINED * sqrt(max(float(move @ pull), 1)))


def _unfloored(variances: Floats, robust: Robust | None) -> Floats:
    """The kernel raises a negative quadratic form to 0. That is right only for rounding."""
    if robust is not None and robust.is_difference:
        variances[variances == 0] = np.nan
    return variances


def predictor_se(estimate: Estimate, robust: Robust | None, piece: Piece, eta: Floats) -> Floats:
    """The standard error of each row's eta: none if it is not finite, rests on separated columns, or is blind."""
    probes = None if robust is None else robust.probes
    needs_model = robust is None or estimate.separation or probes is not None
    unit = piece.quadratic_form(estimate.inverse) if needs_model else np.zeros(0)
    variance = unit * estimate.dispersion if robust is None else _unfloored(piece.quadratic_form(robust.stored), robust)
    variance[~np.isfinite(eta)] = np.nan
    if estimate.separation is not None:
        variance[np.abs(piece.predict(separation_probe(estimate))) > np.sqrt(unit)] = np.nan
    if probes is not None:
        variance[is_blind(piece.predict(probes), np.sqrt(unit))] = np.nan
    return np.sqrt(variance, out=variance)


def _mean_and_se(estimate: Estimate, piece: Piece, eta: Floats, se: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean; its standard error by the delta method, or NaN if the family does not allow the mean; and mu'."""
    model = estimate.family._model
    mu, slope = (piece.row_values(model, what, eta) for what in (kernel.ROW_MEAN, kernel.ROW_SLOPE))
    return mu, np.where((eta > model.etas[0]) & (eta < model.etas[1]), np.abs(slope) * se, np.nan), slope


def _mean_interval(estimate: Estimate, piece: Piece, eta: Floats, se: Floats, reach: Floats) -> dict[str, Floats]:
    """The means of the valid part of eta's interval."""
    model = estimate.family._model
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


def _class_errors(estimate: Estimate, robust: Robust | None, piece: Piece, contrasts: Floats) -> Floats:
    """The standard errors of contrasts among the classes' predictors. The axes are contrast, class and row.

    If g adds up to 0, var(g . eta) is minus the sum of g_k g_m var(eta_k - eta_m) over the pairs of classes.
    """
    variance = np.zeros((len(contrasts), piece.data.n))
    for k, m, pair in pair_variances(estimate, estimate.inverse.dense() if robust is None else robust.working, piece):
        variance -= contrasts[:, k] * contrasts[:, m] * _unfloored(pair, robust)
    se = np.sqrt(variance)
    if estimate.separation is not None:
        moves = piece.predict(separation_probe(estimate).reshape(estimate.basis.predictors, -1))
        se[np.abs((contrasts[:, 1:] * moves).sum(axis=1)) > se] = np.nan
    if robust is not None and robust.probes is not None:
        moves = piece.predict(robust.probes.reshape(len(robust.probes), 1, estimate.basis.predictors, -1))
        se[is_blind((contrasts[:, 1:] * moves).sum(axis=2), _class_errors(estimate, None, piece, contrasts).T)] = np.nan
    return se.T


def _class_log_odds(estimate: Estimate, robust: Robust | None, piece: Piece, log_mu: Floats) -> tuple[Floats, Floats]:
    """Of each class against all the others, and their standard errors."""
    own, log_odds, se = np.eye(log_mu.shape[1])[..., None], np.empty_like(log_mu), np.empty_like(log_mu)
    for part in row_chunks(len(log_mu), own.size):
        others = np.where(own, -np.inf, log_mu[part].T)
        top = others.max(axis=1, keepdims=True)
        shares = np.exp(others - top)
        rest = shares.sum(axis=1, keepdims=True)
        log_odds[part] = log_mu[part] - (top + np.log(rest))[:, 0].T
        some = Piece(piece.rows.take(part), estimate.basis, piece.threads)
        se[part] = _class_errors(estimate, robust, some, own - shares / rest)
    return log_odds, se


@np.errstate(all="ignore")
def confidence_interval(
    estimate: Estimate, robust: Robust | None, piece: Piece, eta: Floats, level: float, *, mean: bool
) -> dict[str, Floats]:
    """For eta or the mean. It is symmetric on the link's scale, which for a class's probability is its log odds."""
    if estimate.family.response != "multinomial":
        se = predictor_se(estimate, robust, piece, eta)
    elif mean:
        log_mu = class_log_probabilities(estimate, piece, eta)
        eta, se = _class_log_odds(estimate, robust, piece, log_mu)
    else:
        own = np.eye(estimate.basis.predictors + 1)[..., None]
        se = _class_errors(estimate, robust, piece, own[1:] - own[0])
    se[~np.isfinite(eta)] = np.nan
    reach = t_reach(reference_df(estimate, robust), level) * se
    if not mean:
        return {"estimate": eta, "se": se, "lower": eta - reach, "upper": eta + reach}
    if eta.ndim == 1:
        return _mean_interval(estimate, piece, eta, se, reach)
    mu, (lower, upper) = np.exp(log_mu), (1 / (1 + np.exp(side * reach - eta)) for side in (1, -1))
    return {"estimate": mu, "se": se * mu * -np.expm1(log_mu), "lower": lower, "upper": upper}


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
    reach = t_reach(reference_df(estimate), level)
    tail = max(float(ndtr(-reach)), 1e-300)
    total_se, lower, upper = np.full((3, len(mu)), np.nan)
    total_se[rows] = np.sqrt(family.variance(mu[rows]) / precision + mean_se[rows] ** 2)
    for limits, is_upper in ((lower, False), (upper, True)):
        limits[rows] = prediction_limit(family, mu[rows], mean_se[rows], precision, tail, is_upper)
    if family.support.low == -np.inf:  # t itself, whose tail may be too far out for the normal's
        lower, upper = (mu + side * reach * total_se for side in (-1, 1))
    return {"estimate": mu, "se": total_se, "lower": lower, "upper": upper}
