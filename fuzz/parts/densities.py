"""Each row's log-likelihood from its linear predictors. They keep their digits as a dispersion vanishes."""

import numpy as np
from scipy import special

THETA = 1.7  # where it is given
POWER = 1.4  # of the Tweedie
COUNTS = ("poisson", "negative_binomial", "known_theta")
_LOG_TAU = np.log(2 * np.pi)
_MOST_AMOUNTS = 1e6  # in a Tweedie response; beyond it the series has too few digits


def _log_gumbel_tail(eta):
    return np.where(eta < -40, eta, np.log(-np.expm1(-np.exp(eta))))


LOG_TAILS = {  # log F and log (1 - F)
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cloglog": lambda eta: (_log_gumbel_tail(eta), -np.exp(eta)),
    "loglog": lambda eta: (-np.exp(-eta), _log_gumbel_tail(-eta)),
    "cauchit": lambda eta: (np.log(np.arctan2(1, -eta) / np.pi), np.log(np.arctan2(1, eta) / np.pi)),
}


def mean(link, eta):
    if link in LOG_TAILS:
        return np.exp(LOG_TAILS[link](eta)[0])
    if link == "inverse":
        return np.where(eta > 0, 1 / eta, np.nan)
    return np.exp(eta) if link == "log" else eta


def _stirling(x):
    """What Stirling's formula leaves of log Gamma(x)."""
    u = 1 / (x * x)
    series = (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u * (1 / 1680 - u / 1188)))) / x
    return np.where(x > 15, series, special.gammaln(x) - (x - 0.5) * np.log(x) + x - _LOG_TAU / 2)


def _poisson(y, mu, phi):
    return special.xlogy(y, mu) - mu - special.gammaln(y + 1)


def _negative_binomial(y, mu, phi):
    theta = 1 / phi
    rising = (y + theta - 0.5) * np.log1p(y * phi) - y + (_stirling(y + theta) - _stirling(theta))
    return rising + special.xlogy(y, mu) - special.gammaln(y + 1) - (y + theta) * np.log1p(mu * phi)


def _gaussian(y, mu, phi):
    return -((y - mu) ** 2 / phi + np.log(phi) + _LOG_TAU) / 2


def _gamma(y, mu, phi):
    return (np.log(y / mu) - (y / mu - 1)) / phi - (np.log(phi) + _LOG_TAU) / 2 - _stirling(1 / phi) - np.log(y)


def _inverse_gaussian(y, mu, phi):
    return -((y / mu - 1) ** 2 / (phi * y) + np.log(phi * y**3) + _LOG_TAU) / 2


def _tweedie(y, mu, phi):
    """A Poisson number of gamma amounts. A wide peak in that number is summed in strides."""
    rate = mu ** (2 - POWER) / (phi * (2 - POWER))
    shape = (2 - POWER) / (POWER - 1)
    amounts = y / (phi * (POWER - 1) * mu ** (POWER - 1))
    peak = y ** (2 - POWER) / (phi * (2 - POWER))
    stride = np.maximum(np.floor(np.sqrt(peak) / 2), 1)
    counts = np.maximum(np.round(peak) - 22 * stride, 1) + np.multiply.outer(np.arange(45), stride)
    terms = counts * np.log(rate * amounts**shape) - special.gammaln(counts + 1) - special.gammaln(counts * shape)
    positive = np.logaddexp.reduce(terms) + np.log(stride / y) - amounts
    return np.where(y == 0, 0, np.where(peak < _MOST_AMOUNTS, positive, np.nan)) - rate


def _beta(y, tails, phi):
    a, b = np.exp(tails) / phi
    near = a * (np.log(y) - tails[0]) + b * (np.log1p(-y) - tails[1]) + (np.log(a * b * phi) - _LOG_TAU) / 2
    return near + _stirling(1 / phi) - _stirling(a) - _stirling(b) - np.log(y) - np.log1p(-y)


_BASES = {
    "poisson": _poisson,
    "negative_binomial": _negative_binomial,
    "known_theta": _negative_binomial,
    "gaussian": _gaussian,
    "gamma": _gamma,
    "inverse_gaussian": _inverse_gaussian,
    "tweedie": _tweedie,
}


def ordinal(link, upper, lower):
    """The predictors are those of the thresholds on either side of the row's class."""
    (below_upper, above_upper), (below_lower, above_lower) = LOG_TAILS[link](upper), LOG_TAILS[link](lower)
    low = below_upper + np.log(-np.expm1(below_lower - below_upper))
    high = above_lower + np.log(-np.expm1(above_upper - above_lower))
    return np.where(below_upper < above_lower, low, high)


def in_parts(family, link, y, weights, eta):
    """`eta` maps each part to its predictor. Weights are precisions, but for the beta and where zeros have a part."""
    phi = np.exp(eta["dispersion"]) if "dispersion" in eta else 1 / THETA
    if family == "beta":
        return weights * _beta(y, LOG_TAILS[link](eta["mean"]), phi)
    base = _BASES[family]
    mu = mean(link, eta["mean"])
    if "zero" in eta:
        own = base(y, mu, phi) + special.log_expit(-eta["zero"])
        return weights * np.where(y == 0, np.logaddexp(special.log_expit(eta["zero"]), own), own)
    if "hurdle" in eta:
        kept = np.log(-np.expm1(base(0, mu, phi))) if family in COUNTS else 0
        own = base(y, mu, phi) - kept + special.log_expit(eta["hurdle"])
        return weights * np.where(y == 0, special.log_expit(-eta["hurdle"]), own)
    return base(weights * y, weights * mu, phi / weights) if family in COUNTS else base(y, mu, phi / weights)
