"""The built-in families as distributions: tail probabilities and prediction limits.

`precision` is weight / dispersion. In the discrete families, y * precision is the count, as in `Family.sample`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._types import Floats, Indices
from ..errors import InputError
from .base import Family
from .discrete import Binomial, NegativeBinomial
from .exponential_family import log_poisson_peak
from .power_variance import variance_power

MOST_TERMS = 1 << 16  # of a series, held at once
SMALL_TAIL = 1e-2  # a larger lower tail is accurate as 1 minus the upper, which is much the cheaper
POISSON_SIZE = 1e12  # times the mean: a negative binomial of this size is the Poisson to rounding


def is_discrete(family: Family) -> bool:
    return isinstance(family, Binomial | NegativeBinomial) or variance_power(family) == 1


def require_distribution(family: Family, wanted: str, remedy: str) -> None:
    power = variance_power(family)
    if not getattr(family, "has_likelihood", False) or not (is_discrete(family) or power is not None):
        raise InputError(f"{wanted} needs a distribution, and the {family.name} family gives none. {remedy}")
    if power is not None and power > 2 and power != 3:
        raise InputError(f"{wanted} needs a distribution function, which a Tweedie power above 2 lacks. {remedy}")


def _binomial_tail(count: Floats, trials: Floats, mu: Floats, upper: bool) -> Floats:
    """P(count or fewer), or with `upper` P(more). Neither number need be whole."""
    tail = (special.betainc if upper else special.betaincc)(count + 1, trials - count, mu)
    return np.where(count <= -1, float(upper), np.where(count >= trials, float(not upper), tail))


def count_tail(count: Floats, mean: Floats, excess: Any, upper: bool) -> Floats:
    """The same for a negative binomial whose variance is mean + excess * mean^2."""
    if np.any(excess):
        size = np.minimum(1 / excess, POISSON_SIZE * (1 + mean))
        tail = (special.betainc if upper else special.betaincc)(count + 1, size, mean / (size + mean))
    else:
        tail = (special.gammainc if upper else special.gammaincc)(count + 1, mean)
    return np.where(count < 0, float(upper), tail)


def _excess(family: Family, precision: Floats) -> Any:
    return 1 / (family.theta * precision) if isinstance(family, NegativeBinomial) else 0.0


def _compound_tails(power: float, y: Floats, mu: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """P(Y <= y) and P(Y > y) for a Poisson number k of gamma amounts.

    The tail away from the mean is summed. Its terms peak where k would have its mean if mu were y, and are so smooth
    that where the peak is wide, every few terms give the whole sum (the trapezoid rule).
    """
    shape, rate, peak = (2 - power) / (power - 1), *(precision * v ** (2 - power) / (2 - power) for v in (mu, y))
    amount = y * precision / ((power - 1) * mu ** (power - 1))
    is_upper = y > mu
    stride = np.maximum(np.floor(np.sqrt(peak / (1 + shape)) / 1.5), 1)
    reach = 8 * np.sqrt(peak) + 10
    first = np.maximum(np.floor(peak - reach), 1)
    tail = np.where(is_upper, 0.0, np.exp(-rate))
    for side, gamma_tail in ((is_upper, special.gammaincc), (~is_upper, special.gammainc)):
        rows = np.flatnonzero(side & (y > 0) & np.isfinite(peak))
        terms = ((peak + reach - first)[rows] / stride[rows]).astype(np.intp) + 1
        step = MOST_TERMS // terms.max(initial=1) + 1
        for some, counts in ((rows[i : i + step], terms[i : i + step]) for i in range(0, len(rows), step)):
            starts = counts.cumsum() - counts
            row = some.repeat(counts)
            k = first[row] + stride[row] * (np.arange(len(row)) - starts.repeat(counts))
            chance = np.exp(log_poisson_peak(k) - special.kl_div(k, rate[row]))
            tail[some] += stride[some] * np.add.reduceat(chance * gamma_tail(k * shape, amount[row]), starts)
    return np.where(is_upper, 1 - tail, tail), np.where(is_upper, tail, 1 - tail)


def both_tails(tail: Callable[[Any, bool], Floats]) -> tuple[Floats, Floats]:
    """The lower and the upper, from tail(rows, upper)."""
    above = tail(slice(None), True)
    below = 1 - above
    small = below < SMALL_TAIL
    below[small] = tail(small, False)
    return below, above


def continuous_tails(power: float, y: Floats, mu: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """P(Y <= y) and P(Y > y)."""
    if power == 2:
        amount = precision * y / mu
        return both_tails(
            lambda at, upper: (special.gammaincc if upper else special.gammainc)(precision[at], amount[at])
        )
    if power == 3:
        root = np.sqrt(precision / y)
        z = root * (y / mu - 1)
        # exp(2 precision / mu) Phi(-root (y / mu + 1)), whose factors overflow and underflow
        reflected = special.erfcx(root * (y / mu + 1) / 2**0.5) * np.exp(-z * z / 2) / 2
        return special.ndtr(z) + reflected, special.ndtr(-z) - reflected
    return _compound_tails(power, y, mu, precision)


def normal_quantile(below: Floats, above: Floats) -> Floats:
    """From the nearer tail, which is the accurate one."""
    return np.asarray(np.copysign(special.ndtri(np.maximum(np.minimum(below, above), 0)), below - above))


@np.errstate(all="ignore")
def normal_scores(family: Family, y: Floats, mu: Floats, precision: Floats, uniform: Floats) -> Floats:
    """The normal quantile of P(Y < y) + uniform * P(Y = y). It is infinite on underflow."""
    if is_discrete(family):
        count = np.round(y * precision)

        def tail(rows: Any, upper: bool) -> Floats:
            counts = count[rows] - np.array([[0], [1]])
            scale = precision[rows]
            if isinstance(family, Binomial):
                at, before = _binomial_tail(counts, np.round(scale), mu[rows], upper)
            else:
                at, before = count_tail(counts, mu[rows] * scale, _excess(family, scale), upper)
            return np.asarray(uniform[rows] * at + (1 - uniform[rows]) * before)

        return normal_quantile(*both_tails(tail))
    if not (power := variance_power(family)):
        return (y - mu) * np.sqrt(precision)
    below, above = continuous_tails(power, y, mu, precision)
    if power < 2:
        below, above = np.where(y == 0, uniform * below, below), np.where(y == 0, 1 - uniform * below, above)
    return normal_quantile(below, above)


@np.errstate(all="ignore")
def ordinal_scores(shares: Floats, probabilities: Floats, uniform: Floats) -> Floats:
    """`normal_scores` for ordered classes, which are on the first axis. Each row's `shares` mark its own."""
    reached = shares.cumsum(axis=0)
    below = probabilities * (1 - reached + uniform * shares)
    above = probabilities * (reached - shares + (1 - uniform) * shares)
    return normal_quantile(below.sum(axis=0), above.sum(axis=0))


def least_count(reaches: Callable[[Floats, Indices], Any], high: Floats) -> Floats:
    """For each row, the least count up to `high` that `reaches(counts, rows)`, by bisection."""
    rows = np.arange(len(high))
    low = np.full(len(high), -1.0)
    while True:
        middle = np.floor((low[rows] + high[rows]) / 2)
        is_open = (middle > low[rows]) & (middle < high[rows])
        rows = rows[is_open]
        middle = middle[is_open]
        if not len(rows):
            return high
        reached = reaches(middle, rows)
        high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]


def _continuous_quantile(power: float, mu: Floats, precision: Floats, z: Floats, high: Floats) -> Floats:
    """The amount up to `high` whose normal score is z, by the Illinois method on a power that straightens it."""
    exponent = max(1 - power / 3, 0.1)

    def miss(values: Floats, rows: Indices) -> Floats:
        return normal_quantile(*continuous_tails(power, values ** (1 / exponent), mu[rows], precision[rows])) - z[rows]

    rows = np.arange(len(mu))
    old = np.zeros(len(mu))
    new = high**exponent
    old_miss = miss(old, rows)
    new_miss = miss(new, rows)
    new[old_miss >= 0], rows = 0, np.flatnonzero(old_miss < 0)  # the mass at 0 may hold the quantile
    while len(rows):
        a = old[rows]
        b = new[rows]
        fa = old_miss[rows]
        fb = new_miss[rows]
        guess = (a * fb - b * fa) / (fb - fa)
        new[rows] = guess = np.where((guess - a) * (guess - b) < 0, guess, (a + b) / 2)
        new_miss[rows] = found = miss(guess, rows)
        crossed = (found > 0) != (fb > 0)
        old[rows] = np.where(crossed, b, a)
        old_miss[rows] = np.where(crossed, fb, fa / 2)
        rows = rows[(np.abs(found) > 1e-9) & (np.abs(guess - old[rows]) > 1e-13 * guess + 1e-100)]
    return np.asarray(new ** (1 / exponent))


@np.errstate(all="ignore")
def prediction_limit(family: Family, mu: Floats, se: Floats, precision: Floats, tail: Any, upper: bool) -> Floats:
    """The value that a new response falls below, or with `upper` exceeds, with probability `tail` at most.

    The mean's standard error widens the distribution. A count is mixed over a gamma mean and stays negative binomial;
    a gamma amount over the estimated mean is F; the other families lose the precision that matches the variance.
    Only amounts can have a `tail` for each row.
    """
    power = variance_power(family)
    variance = family.variance(mu)
    spread = np.sqrt(variance / precision + se * se)
    if power == 0:
        return np.asarray(mu + special.ndtri(tail) * spread * (-1 if upper else 1))
    relative = np.maximum((se / mu) ** 2, 1 / POISSON_SIZE)
    if power == 2:
        degrees = (2 * precision, 2 / relative)
        return np.asarray(mu / special.fdtri(*degrees[::-1], tail) if upper else mu * special.fdtri(*degrees, tail))
    high = mu + 2 * spread / np.sqrt(tail if upper else 1 - tail)  # well beyond Chebyshev's bound
    if power is not None and power > 1:
        z = np.broadcast_to(special.ndtri(tail) * (-1 if upper else 1), len(mu))
        return _continuous_quantile(power, mu, variance / spread**2, z, high)
    excess = (own := _excess(family, precision)) + relative * (1 + own)
    # The trials that a beta-binomial is worth. A single trial has no room for more variance.
    trials = precision / (1 + (precision - 1) * se * se / (variance + se * se + 1e-300))

    def reaches(counts: Floats, rows: Indices) -> Any:
        if isinstance(family, Binomial):
            worth = trials[rows]
            chance = _binomial_tail((counts + 0.5) * worth / precision[rows] - 0.5, worth, mu[rows], upper)
        else:
            chance = count_tail(counts, mu[rows] * precision[rows], excess[rows], upper)
        return chance <= tail if upper else chance >= tail

    most = precision.copy() if isinstance(family, Binomial) else np.ceil(high * precision)
    return least_count(reaches, most) / precision
