"""Families and links written out from the textbook, sharing nothing with glmcore.

The formulas take `m`, a namespace of functions, so that they run in long double and in mpmath alike.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import mpmath
import numpy as np
from scipy import special

LONG = np.longdouble
ARRAYS = SimpleNamespace(
    exp=np.exp,
    expm1=np.expm1,
    atan2=np.arctan2,
    pi=np.pi,
    ncdf=lambda x: np.exp(special.log_ndtr(x.astype(float)).astype(x.dtype)),
)
POWERS = {"identity": 1, "sqrt": 0.5, "inverse": -1, "inverse_squared": -2, "cube_root": 1 / 3, "square": 2}
UNIT_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
VARIANCE_POWERS = {"gaussian": 0, "poisson": 1, "quasipoisson": 1, "gamma": 2, "exponential": 2, "inverse_gaussian": 3}


def _times_log(y, top, bottom):
    """y log(top / bottom), and 0 where y is."""
    return np.where(y == 0, 0, y * np.log(top / bottom))


@dataclass(frozen=True)
class Model:
    family: str
    link: str
    parameter: float = 0.0  # theta, or the Tweedie power

    @property
    def is_binomial(self):
        return self.family.endswith("binomial") and self.family != "negative_binomial"

    @property
    def fixed_dispersion(self):
        return self.family in ("binomial", "poisson", "exponential", "negative_binomial")

    @property
    def power(self):
        return self.parameter if self.family == "tweedie" else VARIANCE_POWERS.get(self.family)

    @property
    def edges(self):
        """The valid linear predictors."""
        if self.link in POWERS and not (self.family == "gaussian" and self.link in ("identity", "inverse")):
            if self.is_binomial:
                return (0, 1) if POWERS[self.link] > 0 else (1, np.inf)
            return 0, np.inf
        if self.link in ("negative_inverse", "negative_binomial") or (self.link == "log" and self.is_binomial):
            return -np.inf, 0
        return -np.inf, np.inf

    @property
    def is_concave(self):
        """Whether the likelihood is known to have one peak."""
        if self.is_binomial:
            return self.link in ("logit", "probit", "cloglog", "loglog", "log", "identity", "sqrt")
        if self.power == 1:
            return self.link in ("log", "identity", "sqrt", "cube_root")
        return self.link == {0: "identity", 2.5: "", 3: "inverse_squared"}.get(self.power, "log")

    def sides(self, y):
        """The infinity at which each row's fit is best, or 0."""
        if self.link in UNIT_LINKS:
            return (y == 1).astype(int) - (y == 0)
        if self.link in ("log", "negative_inverse", "negative_binomial"):
            return -(y == 0).astype(int)
        return (y == 0).astype(int) * (POWERS[self.link] < 0 and self.edges[0] >= 0)

    def eta(self, mu):
        if self.link in POWERS:
            return mu ** POWERS[self.link]
        return {
            "log": np.log,
            "logit": special.logit,
            "probit": special.ndtri,
            "cloglog": lambda mu: np.log(-np.log1p(-mu)),
            "loglog": lambda mu: -np.log(-np.log(mu)),
            "cauchit": lambda mu: np.tan(np.pi * (mu - 0.5)),
            "negative_inverse": lambda mu: -1 / mu,
            "negative_binomial": lambda mu: -np.log1p(self.parameter / mu),
        }[self.link](mu)

    def means(self, eta, m=ARRAYS):
        """mu, 1 - mu and d mu / d eta."""
        link = self.link
        if link == "identity":
            return eta, 1 - eta, 1 + 0 * eta
        if link in POWERS:
            mu = eta ** (1 / POWERS[link])
            return mu, 1 - mu, mu / eta / POWERS[link]
        if link == "log":
            return m.exp(eta), -m.expm1(eta), m.exp(eta)
        if link == "logit":
            mu, rest = 1 / (1 + m.exp(-eta)), 1 / (1 + m.exp(eta))
            return mu, rest, mu * rest
        if link == "probit":
            return m.ncdf(eta), m.ncdf(-eta), m.exp(-eta * eta / 2) / (2 * m.pi) ** 0.5
        if link == "cloglog":
            return -m.expm1(-m.exp(eta)), m.exp(-m.exp(eta)), m.exp(eta - m.exp(eta))
        if link == "loglog":
            return m.exp(-m.exp(-eta)), -m.expm1(-m.exp(-eta)), m.exp(-eta - m.exp(-eta))
        if link == "cauchit":
            pi = m.atan2(0 * eta * eta, -1)  # in eta's own precision
            return m.atan2(1, -eta) / pi, m.atan2(1, eta) / pi, 1 / (pi * (1 + eta * eta))
        if link == "negative_inverse":
            return -1 / eta, 1 + 1 / eta, 1 / (eta * eta)
        mu = self.parameter / m.expm1(-eta)
        return mu, 1 - mu, mu + mu * mu / self.parameter

    def moments(self, eta, y, m=ARRAYS):
        """The residual, the variance and d mu / d eta."""
        mu, rest, slope = self.means(eta, m)
        if self.is_binomial:
            return y * rest - (1 - y) * mu, mu * rest, slope
        return y - mu, mu + mu * mu / self.parameter if self.power is None else mu**self.power, slope

    def terms(self, eta, y):
        """Each row's score, expected information and squared Pearson residual."""
        residual, variance, slope = self.moments(eta, y)
        gone = (variance == 0) & (residual == 0)
        return tuple(
            np.where(gone, 0, a / variance * b) for a, b in ((residual, slope), (slope, slope), (residual,) * 2)
        )

    def exact_score(self, eta, y):
        residual, variance, slope = self.moments(eta, y, mpmath)
        return residual * slope / variance

    def deviances(self, eta, y):
        (mu, rest, _), k = self.means(eta), self.power
        if self.is_binomial:
            exact = (np.minimum(mu, rest) < 0.5) & (y == (mu > rest))  # where log(1 / mu) would lose 1 - mu
            general = _times_log(y, y, mu) + _times_log(1 - y, 1 - y, rest)
            return 2 * np.where(exact, -np.log1p(-np.minimum(mu, rest)), general)
        if k is None:
            theta = self.parameter
            first = np.where(y == 0, 0, y * np.log1p(theta * (y - mu) / (mu * (y + theta))))
            return 2 * (first - theta * np.log((y + theta) / (mu + theta)))
        if k == 0:
            return (y - mu) ** 2
        if k == 1:
            return 2 * (_times_log(y, y, mu) - (y - mu))
        if k == 2:
            return 2 * ((y - mu) / mu - np.log(y / mu))
        if k == 3:
            return (y / mu - 1) ** 2 / y
        a, b = 1 - y.dtype.type(k), 2 - y.dtype.type(k)
        return 2 * (y**b / (a * b) - np.where(y == 0, 0, y * mu**a / a) + mu**b / b)
