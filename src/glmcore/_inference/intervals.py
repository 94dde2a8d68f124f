"""Standard errors of predictions, and intervals for a mean or a new response."""

from __future__ import annotations

from math import sqrt

import numpy as np

from .._data.piece import Piece
from .._data.predictors import PredictorCovariance, row_products
from .._likelihoods import likelihood_of
from .._linalg.symmetric import Symmetric
from .._optimise.estimate import Estimate
from .._types import Array, Floats
from ..families import Binomial, Distributional
from .sandwich import Robust, is_blind
from .wald import reference_df, t_reach

UNDETERMINED = 1e-6  # in standard errors: far above the rounding in a function that the data do determine
LEAST_TAIL = 1e-300  # which keeps a limit finite
MOST_DF = 1e12  # at which t is the normal


def separation_probe(estimate: Estimate) -> Floats:
    """Working coefficients that leave the rows which are not separated where they are, in no special direction.

    The limit determines a linear function a of the coefficients only if |a . probe| <= sqrt(a'Ca).
    """
    held = ~estimate.is_free & estimate.is_counted
    information = estimate.inverse.of
    sizes = estimate.inverse.of.diagonal()
    move = held * np.random.default_rng(0).uniform(1, 2, len(held)) / np.sqrt(np.where(sizes > 0, sizes, 1))
    pull = information.times(move)
    return (move - estimate.inverse.times(pull)) / (UNDETERMINED * sqrt(max(float(move @ pull), 1)))


class PredictorErrors:
    """Standard errors of functions of each row's predictors. None rests on separated columns, or is blind."""

    def __init__(
        self, estimate: Estimate, robust: Robust | None, piece: Piece, inverse: Symmetric | None = None
    ) -> None:
        """An `inverse` takes the place of the estimate's."""
        self.dispersion = estimate.dispersion
        self.likelihood = likelihood_of(estimate)
        piece = self.likelihood.within(piece.take(slice(0)))[1] if estimate.absorbed else piece  # for its layout
        self.probes = None if robust is None else robust.probes
        self.model = PredictorCovariance(piece, inverse or estimate.inverse)
        self.robust = None if robust is None else PredictorCovariance(piece, robust.stored, robust.is_difference)

    def __call__(self, piece: Piece, gradients: Floats | None) -> Floats:
        """The axes of `gradients` are function, predictor and row. None stands for the only predictor itself."""

        levels = self.likelihood.level_variances(piece)
        estimate, piece = self.likelihood.within(piece)

        def moves(coef: Floats) -> Floats:
            values = piece.predictors(coef)
            return values[..., 0, :] if gradients is None else np.einsum("gkn,...kn->...gn", gradients, values)

        def errors(covariance: PredictorCovariance) -> Floats:
            values = covariance(piece)
            forms = values[0, 0] if gradients is None else (row_products(gradients, values) * gradients).sum(axis=1)
            forms += levels
            return np.asarray(np.sqrt(forms, out=forms))

        needs_model = self.robust is None or estimate.separation or self.probes is not None
        unit = errors(self.model) if needs_model else np.zeros(0)
        se = unit * self.dispersion**0.5 if self.robust is None else errors(self.robust)
        if estimate.separation is not None:
            se[np.abs(moves(separation_probe(estimate))) > unit] = np.nan
        if self.probes is not None:
            se[is_blind(moves(self.probes), unit)] = np.nan
        return se


@np.errstate(all="ignore")
def widening(estimate: Estimate, cautious: Symmetric, piece: Piece) -> Floats:
    """How many times as large each row's error is under the `cautious` inverse."""
    usual, wider = (PredictorErrors(estimate, None, piece, inverse)(piece, None) for inverse in (None, cautious))
    return np.where(usual > 0, wider / usual, 1.0)


@np.errstate(all="ignore")
def confidence_interval(
    estimate: Estimate, robust: Robust | None, piece: Piece, eta: Floats, reach: Floats | float, *, mean: bool
) -> dict[str, Floats]:
    """For eta or the mean, to `reach` standard errors."""
    errors = PredictorErrors(estimate, robust, piece)
    if mean:
        return likelihood_of(estimate).mean_interval(piece, eta, errors, reach)
    se = errors(piece, None) if eta.ndim == 1 else errors(piece, np.eye(eta.shape[1])[..., None]).T
    se[~np.isfinite(eta)] = np.nan
    return {"estimate": eta, "se": se, "lower": eta - reach * se, "upper": eta + reach * se}


def _observation_in_parts(
    estimate: Estimate, robust: Robust | None, piece: Piece, eta: Floats, level: float, weights: Array
) -> dict[str, Floats]:
    """The error of the mean's part widens the distribution, and that of an amount's dispersion acts as in Student's t.

    A mixture over the chance of a zero, or over theta, is close to the distribution at its estimate.
    """
    from scipy.special import ndtr

    from ..families.part_rows import PartRows
    from .fitted_distributions import fitted_distributions

    family = estimate.family
    assert isinstance(family, Distributional)
    of_mean = confidence_interval(estimate, robust, piece, eta, 0.0, mean=True)
    precision = family._precisions(weights)
    is_known = np.isfinite(of_mean["se"]) & np.isfinite(precision) & (precision > 0)
    rows = np.flatnonzero(is_known)
    errors = np.nan_to_num(confidence_interval(estimate, robust, piece, eta, 0.0, mean=False)["se"][rows])
    mu_se = np.nan_to_num(errors[:, 0] * np.abs(family.link.inverse_derivative(eta[rows, 0])))
    # The log of a variance on so many degrees of freedom has that error.
    df = np.inf if family._has_counts else (2 / errors[:, -1] ** 2).clip(1, MOST_DF)
    tail = np.broadcast_to(np.maximum(ndtr(-t_reach(df, level)), LEAST_TAIL), len(rows))
    distributions = fitted_distributions(family, eta[rows], weights[rows])
    lower, upper = np.full((2, len(eta)), np.nan)
    lower[rows] = distributions.limit(mu_se, tail, False)
    upper[rows] = distributions.limit(mu_se, tail, True)
    se = np.sqrt(PartRows(family, eta.T, precision).variance + of_mean["se"] ** 2)
    return {"estimate": of_mean["estimate"], "se": np.where(is_known, se, np.nan), "lower": lower, "upper": upper}


@np.errstate(all="ignore")
def observation_interval(
    estimate: Estimate,
    robust: Robust | None,
    piece: Piece,
    eta: Floats,
    level: float,
    weights: Array,
    mean_reach: Floats | float,
) -> dict[str, Floats]:
    """For a new response of each prior weight. `se` becomes that of the response minus its prediction.

    `mean_reach` is that of the mean's own interval, which counts here where there are smooths or random effects.
    """
    from scipy.special import ndtr

    from ..families.distributions import prediction_limit, require_distribution
    from .residuals import require_whole

    family = estimate.family
    if isinstance(family, Distributional):
        return _observation_in_parts(estimate, robust, piece, eta, level, weights)
    require_distribution(family, "An interval for an observation", "Ask for kind='mean', or fit a full family.")
    reach = t_reach(reference_df(estimate), level)
    of_mean = confidence_interval(estimate, robust, piece, eta, reach, mean=True)
    mu = of_mean["estimate"]
    mean_se = of_mean["se"]
    rows = np.flatnonzero(np.isfinite(mean_se) & (weights > 0))
    precision = weights[rows].astype(float) / estimate.dispersion
    if isinstance(family, Binomial):
        require_whole(precision, rows, "The number of trials", "Give whole numbers as weights=.")
        precision = np.round(precision)
    # The normal tail beyond t's critical value allows for an estimated dispersion, exactly so for the Gaussian.
    tail = max(float(ndtr(-reach)), LEAST_TAIL)
    noise, lower, upper = np.full((3, len(mu)), np.nan)
    noise[rows] = family.variance(mu[rows]) / precision
    total_se = np.sqrt(noise + mean_se**2)
    if estimate.strengths is not None:
        mean_se = mean_se * mean_reach / reach
    for limits, is_upper in ((lower, False), (upper, True)):
        limits[rows] = prediction_limit(family, mu[rows], mean_se[rows], precision, tail, is_upper)
    if family.support.low == -np.inf:  # t itself, whose tail may be too far out for the normal's
        spread = np.sqrt(noise + mean_se**2)
        lower, upper = (mu + side * reach * spread for side in (-1, 1))
    return {"estimate": mu, "se": total_se, "lower": lower, "upper": upper}
