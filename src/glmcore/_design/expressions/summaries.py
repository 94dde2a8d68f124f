"""The training values of an expression, and all that a formula can learn about them as a whole."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..._types import Floats

TIED = 1e-9  # relatively: sums of fractional counts that differ by less are equal but for rounding
_FIRST_VALUES = 1000  # These mostly show enough different values, which saves sorting them all.
MOST_DISTINCT = 2**22  # values in pieces, which are all held at once and sorted again for each batch


class TooManyValues(ValueError):
    """There are more than MOST_DISTINCT."""


def quantile_ranks(counts: Floats | int, shares: Any) -> tuple[Any, Any]:
    """A quantile lies some fraction of the way between the values of two ranks, from 0: those, and the fraction.

    `counts` has each value's, or is how many values there are. Whole counts give R's default quantile. Fractions do
    not stand for rows that have ranks, so they give the value at that share of their total, whatever the total is.
    """
    size = np.sum(counts)
    if np.any(counts % 1):
        return np.multiply.outer([1 - TIED, 1 + TIED], size * shares), 0.5
    below, fraction = np.divmod(max(size - 1, 0) * shares, 1)
    return np.array([below, below + 1]), fraction


class Observed:
    """Training values, each as many times as `counts` says, so that frequency weights equal repeated rows.

    Transforms use only `size` and the methods, which a subclass can answer for rows that are not at hand.
    """

    def __init__(self, values: Floats, counts: Floats | None = None) -> None:
        self.values = values
        self.counts = counts
        self.size = len(values) if counts is None else float(counts.sum())

    def total(self, terms: Callable[[Floats], Any]) -> Any:
        """The sum of a function that gives a value, or a row of them, for each value."""
        return terms(self.values).sum(axis=0) if self.counts is None else self.counts @ terms(self.values)

    def summed(self, question: Callable[[Observed], Any]) -> Any:
        """The sum of the question's answers for parts that make up the values."""
        return question(self)

    @cached_property
    def range(self) -> Floats:
        """The least value and the greatest."""
        return np.array([self.values.min(initial=np.inf), self.values.max(initial=-np.inf)])

    def distinct(self, enough: int | None = None) -> Floats:
        """The different values in order, or at least `enough` of them."""
        if enough is not None:
            some = np.unique(self.values[:_FIRST_VALUES])
            if len(some) >= enough:
                return some
        return np.unique(self.values)

    def quantiles(self, shares: Any, lower: float, upper: float) -> Any:
        """R's default quantiles of the values between two bounds."""
        if self.counts is None:
            values = np.sort(self.values)
            values = values[values.searchsorted(lower) : values.searchsorted(upper, "right")]
        else:
            within = np.flatnonzero((lower <= self.values) & (self.values <= upper) & (self.counts > 0))
            order = within[self.values[within].argsort()]
            values = self.values[order]
            counts = self.counts[order]
        if not len(values):
            raise ValueError(f"no value lies between the bounds {lower:g} and {upper:g}.")
        ranks, fraction = quantile_ranks(len(values) if self.counts is None else counts, shares)
        places = ranks.astype(np.intp) if self.counts is None else counts.cumsum().searchsorted(ranks, "right")
        low, high = values.take(places, mode="clip")
        return np.where(fraction > 0, low + fraction * (high - low), low)[()]

    def even_knots(self, count: int, lower: float, upper: float) -> Floats:
        """Quantiles of the distinct values and the bounds. Beyond MOST_DISTINCT, ties are left in."""
        shares = np.linspace(0, 1, count)
        with suppress(TooManyValues):
            if len(distinct := self.distinct()) <= MOST_DISTINCT:
                inner = distinct[distinct.searchsorted(lower, "right") : distinct.searchsorted(upper)]
                values = np.r_[lower, inner, upper]
                ranks, fraction = quantile_ranks(len(values), shares)
                low, high = values.take(ranks.astype(np.intp), mode="clip")
                return np.asarray(low + fraction * (high - low))
        return np.unique(np.r_[lower, self.quantiles(shares[1:-1], lower, upper), upper])

    def mean(self) -> Any:
        return self.total(np.positive) / self.size

    def variance(self, ddof: float = 1, about: Any = None) -> Any:
        """The variance about the mean, or about another centre."""
        if self.counts is not None and self.size <= ddof + TIED:
            raise ValueError(f"freq_weights add up to {self.size:.6g} observations, which have no variance.")
        centre = self.mean() if about is None else about
        return self.total(lambda values: (values - centre) ** 2) / (self.size - ddof)


def _quantile(x: Observed, q: Any) -> Any:
    shares = np.asarray(q, dtype=float)
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("quantiles lie between 0 and 1.")
    if np.isnan(x.range).any():
        return shares * np.nan
    return x.quantiles(shares, *x.range)


# They become constants when a model is fitted, so a saved formula never holds one.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": lambda x: x.mean(),
    "median": lambda x: _quantile(x, 0.5),
    "quantile": _quantile,
    "sum": lambda x: x.total(np.positive),
    "sd": lambda x, ddof=1: np.sqrt(x.variance(ddof)),
    "var": lambda x, ddof=1: x.variance(ddof),
    "min": lambda x: x.range[0],
    "max": lambda x: x.range[1],
}
