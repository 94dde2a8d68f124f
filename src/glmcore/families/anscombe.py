"""Anscombe's transformation A, with A' = V^(-1/3), which makes a response as nearly normal as any can."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from .._types import Floats
from .base import Family
from .discrete import Binomial, NegativeBinomial
from .exponential_family import by_table
from .power_variance import variance_power


def anscombe_scores(family: Family, y: Floats, mu: Floats) -> Floats:
    """(A(y) - A(mu)) / V(mu)^(1/6)."""
    if (power := variance_power(family)) is None:
        return _gap(family, y, mu) / family.variance(mu) ** (1 / 6)
    if power == 0:
        return y - mu
    exponent = 1 - power / 3
    logs = np.log(y / mu)
    return np.asarray(mu ** (1 - power / 2) * (np.expm1(exponent * logs) / exponent if exponent else logs))


def _series(z: Floats) -> Floats:
    """Where V = mu (1 - c mu), A(mu) is 1.5 mu^(2/3) times this function of c mu."""
    return np.asarray(special.hyp2f1(1 / 3, 2 / 3, 5 / 3, z))


@cache
def _short_series() -> Any:
    """The same to rounding between 0 and 1/2, at a tenth of the cost."""
    return np.polynomial.Chebyshev.interpolate(_series, 18, (0, 0.5)).convert(
        kind=np.polynomial.Polynomial, domain=(0, 0.5)
    )


def _gap(family: Family, y: Floats, mu: Floats) -> Floats:
    def integral(v: Floats) -> Floats:
        if isinstance(family, NegativeBinomial):
            return np.asarray(1.5 * v ** (2 / 3) * _series(-v / family.theta))
        nearer = np.minimum(v, 1 - v)
        part = 1.5 * nearer ** (2 / 3) * _short_series()(nearer)
        return np.asarray(np.where(v > 0.5, special.beta(2 / 3, 2 / 3) - part, part))

    if isinstance(family, Binomial | NegativeBinomial):
        return by_table(integral, y) - integral(mu)
    # The tanh-sinh rule, which does not mind that V may vanish at y.
    total = np.zeros(len(y))
    step = 1 / 8
    for t in np.arange(-3, 3 + step, step):
        share, rest = special.expit(np.pi * np.sinh([t, -t]))
        heights = family.variance(share * y + rest * mu) ** (-1 / 3)
        total += np.where(np.isinf(heights), 0, heights) * share * rest * np.pi * np.cosh(t) * step
    return total * (y - mu)
