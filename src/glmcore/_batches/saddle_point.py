"""The tails of a score by the saddle point, which stay right where the score rests on few rows (Dey and others 2017).

The score is S = sum(w c (y - mu)). Tilting its distribution by exp(t S) adds t c to each row's canonical parameter, and
so gives other means m. The saddle point is the t at which S has the observed value for its mean. The root r of the
deviance between m and mu, and v = t sd(S), then give the tail as that of the normal at r + log(v / r) / r.
"""

from __future__ import annotations

from math import exp, inf, log1p, sqrt

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import elementwise
from .._types import Floats
from ..families import Family
from ..families.exponential_family import ExponentialFamily
from ..families.power_variance import variance_power

ACCURACY = 1e-3  # of the tilted mean, in the tilted standard deviation. The error that is left is about its square.
MOST_STEPS = 60  # of Newton's method with bisection
UNDERFLOW = 750  # exp(-this) is 0, as is the tail beyond the possible scores
BELOW_ONE = 1 - 1e-15  # stands for a probability that has rounded to 1
LONGEST_STEP = 4.0  # in any row's canonical parameter, as a multiple of 1 + the tilt so far


def has_skewed_tails(family: Family) -> bool:
    """Whether the family is one with known tails that are not the normal's."""
    is_known = isinstance(family, ExponentialFamily) and family._model.is_built_in
    return is_known and variance_power(family) != 0


def _upper_tail(
    family: ExponentialFamily, mu: Floats, weights: Floats, slopes: Floats, score: float, variance: float
) -> float:
    from scipy.special import ndtr

    pulls = weights * slopes
    squares = pulls * slopes
    # A unit of tilt changes some row's mean by about its own size. The first guess is exact for a count.
    power = variance_power(family)
    unit = 1 / np.abs(slopes if power is None else slopes * mu ** (power - 1)).max()
    tilt = unit * log1p(score / variance / unit)
    low = 0.0
    high = inf
    for _ in range(MOST_STEPS):
        means, variances = family._tilted(mu, tilt * slopes)
        gap = score - pulls @ (means - mu)
        variance = float(squares @ variances)
        is_found = gap * gap < ACCURACY**2 * variance < inf
        if is_found:
            break
        if tilt * gap > UNDERFLOW:
            return 0.0
        if gap > 0:
            low = tilt
        else:
            high = tilt
        tilt = min(tilt + gap / variance, tilt + LONGEST_STEP * (unit + tilt))
        if not low < tilt < high:
            tilt = (low + high) / 2 if high < inf else 2 * low
    else:
        tilt = low
        means = family._tilted(mu, tilt * slopes)[0]
        gap = score - pulls @ (means - mu)
    # Chernoff's bound holds at any tilt. It is exact at the largest possible score, which has no saddle point.
    root = np.sqrt(elementwise(family._at_means, kernel.ROW_DEVIANCE, mu, means, weights).sum() + 2 * tilt * gap)
    bound = exp(-root * root / 2)
    return min(float(ndtr(-root - np.log(tilt * sqrt(variance) / root) / root)), bound) if is_found else bound


@np.errstate(all="ignore")
def two_sided_pvalue(
    family: Family, mu: Floats, weights: Floats, slopes: Floats, score: float, variance: float
) -> float:
    """The chance of a score at least this far from 0. `slopes` are c, and `weights` are divided by the dispersion."""
    assert isinstance(family, ExponentialFamily)
    mu = np.minimum(mu, family.mean_range[1] * BELOW_ONE)
    assert isinstance(family, ExponentialFamily)
    return sum(_upper_tail(family, mu, weights, side * slopes, abs(score), variance) for side in (1, -1))
