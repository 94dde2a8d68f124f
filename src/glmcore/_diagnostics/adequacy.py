"""Whether the responses vary about their means as much as the family says."""

from __future__ import annotations

from functools import partial
from numbers import Real

import numpy as np

from .._data.piece import Piece
from .._kernel import kernel
from .._likelihoods import likelihood_of
from .._likelihoods.one_mean import MeanLikelihood
from .._likelihoods.row_values import informative_values, weights_at
from .._optimise.estimate import Estimate
from .._results.fit import Fit, require_fit
from .._table import Table
from .._types import Floats
from ..errors import GLMWarning, InputError, warn
from ..families import Binomial, Poisson

# These are the deviance's bias, in standard deviations of its chi-square.
NOTED_BIAS = 0.1  # at which its test rejects about 7% at the 5% level
TOLERABLE_BIAS = 0.5  # at which it rejects about 13%, and a note gives way to a warning


def _require_residuals(fit: Fit) -> None:
    if fit._estimate.is_sampled:
        raise InputError("This test does not allow for sampling weights. Test the same model without them.")
    if fit.df_resid <= 0:
        raise InputError("A saturated model leaves no residuals to test. Drop a term.")


def goodness_of_fit(fit: Fit, dispersion: float | None = None) -> Table:
    """The deviance and Pearson's statistic against the chi-square on the residual degrees of freedom.

    A family whose dispersion is estimated needs a known `dispersion`. Binary responses have no such test: their
    p-values are NaN. Counts too small for the chi-square give a warning.
    """
    from scipy.special import chdtrc

    require_fit(fit, "goodness_of_fit")._allow_inference("Goodness of fit")
    training = fit._rows("Goodness of fit")
    estimate = fit._estimate
    _require_residuals(fit)
    if dispersion is None and not fit.family.fixed_dispersion:
        raise InputError(
            f"The {fit.family.name} family estimates its dispersion from the residuals, so they cannot also test the "
            "fit. Give a known dispersion=, or look at the residuals."
        )
    if dispersion is not None and not (isinstance(dispersion, Real) and 0 < dispersion < np.inf):
        raise InputError(f"dispersion must be a positive number, not {dispersion!r}.")
    scale = 1.0 if dispersion is None else float(dispersion)
    bias, grouped, least = training.reduce(partial(fit._likelihood.sparseness, scale))
    statistics = np.array([fit.deviance - least, estimate.pearson * estimate.layout.predictors]) / scale
    pvalues = chdtrc(fit.df_resid, statistics)
    caution = ""
    if not grouped:
        pvalues[:] = np.nan
        remedy = " Group the rows into counts." * (fit.family.response != "ordinal")  # It takes none.
        caution = f"With one trial a row, neither statistic is chi-square.{remedy}"
    elif bias > TOLERABLE_BIAS * np.sqrt(2 * fit.df_resid):
        caution = "The responses are too sparse or skewed to trust the chi-square. Look at quantile residuals."
    if caution:
        warn(caution, GLMWarning)
    columns = {"test": ["deviance", "pearson"], "statistic": statistics, "df": [fit.df_resid] * 2, "pvalue": pvalues}
    notes = []
    if not caution and (bias > NOTED_BIAS * np.sqrt(2 * fit.df_resid) or estimate.family_parameters):
        notes.append("For such responses the deviance's test can reject too often. Prefer Pearson's.")
    return Table(columns, f"Goodness of fit\n{caution}".strip(), notes=notes)


@np.errstate(all="ignore")
def _excess_score(estimate: Estimate, piece: Piece, eta: Floats) -> Floats:
    """The score for extra variance at zero, and its variance.

    A row adds m (r^2 - 1 - V' (y - mu) / V) + k h, for the Pearson residual r. For counts, m = k is the expected count
    and the variance is 2 m^2. For m trials, k = m - 1 and it is 2 m k. The leverage h restores what fitting took.
    """
    model = estimate.family._model
    given = piece.rows
    information = informative_values(estimate, piece, kernel.ROW_EXPECTED, eta)
    rows = np.flatnonzero(information > 0)
    likelihood = likelihood_of(estimate)
    assert isinstance(likelihood, MeanLikelihood)
    leverage = likelihood.leverages(piece, eta, information)[rows]
    repeats = weights_at(given.freq_weights, rows)
    quantities = (kernel.ROW_MEAN, kernel.ROW_VARIANCE, kernel.ROW_RESPONSE_RESIDUAL)
    mu, variance, residual = (piece.row_values(model, what, eta)[rows] for what in quantities)
    weights = weights_at(given.weights, rows)
    if given.trials is not None:  # weights beside counts repeat the row
        repeats = repeats * weights / given.trials[rows]
        weights = given.trials[rows]
    binomial = isinstance(estimate.family, Binomial)
    m, k = (weights, np.maximum(weights - 1, 0)) if binomial else (weights * mu,) * 2
    excess = m * (residual * (weights * residual - estimate.family.variance_derivative(mu)) / variance - 1)
    return np.array([repeats @ np.where(k > 0, excess + k * leverage, 0), 2 * repeats @ (m * k)])


def overdispersion(fit: Fit) -> Table:
    """Dean's (1992) score test that Poisson or binomial counts vary more than the family allows.

    The alternative is negative binomial or beta-binomial. The statistic is standard normal, and the test one-sided.
    """
    from scipy.special import ndtr

    require_fit(fit, "overdispersion")._allow_inference("The test of overdispersion")
    training = fit._rows("The test of overdispersion")
    if not isinstance(fit.family, Poisson | Binomial):
        raise InputError(f"Overdispersion is tested on a Poisson or binomial fit, and this one is {fit.family.name}.")
    _require_residuals(fit)
    training.find_level_covariance("The test of overdispersion")
    score, variance = training.reduce(partial(_excess_score, training.estimate))
    if not variance > 0:
        raise InputError("Single trials, or counts that are all 0, cannot show overdispersion. Group the rows.")
    z = score / np.sqrt(variance)
    dispersion = training.estimate.pearson / fit.df_resid
    columns = {"dispersion": [dispersion], "statistic": [z], "pvalue": [ndtr(-z)]}
    return Table(columns, "Score test of overdispersion (one-sided)")
