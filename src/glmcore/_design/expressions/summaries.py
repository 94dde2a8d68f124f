"""The training values of an expression, and all that a formula can learn about them as a whole."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..._types import Floats


def quantile_ranks(size: float, shares: Any) -> Any:
    """R's default quantile lies a fraction of the way from the value of some rank, from 0, to the next: these two."""
    return np.divmod(max(size - 1, 0) * shares, 1)


class Observed:
    """Training values, each as many times as `counts` says, so that frequency weights equal repeated rows.

    Transforms use only `size` and the methods, which a subclass can answer for rows that are not at hand.
    """

    def __init__(self, values: Floats, counts: Floats | None = None) -> None:
        self.values, self.counts = values, counts
        self.size = len(values) if counts is None else float(counts.sum())

    def total(self, terms: Callable[[Floats], Any]) -> Any:
        """The sum of a function that gives a value, or a row of them, for each value."""
        return terms(self.values).sum(axis=0) if self.counts is None else self.counts @ terms(self.values)

    def _present(self) -> Floats:
        return self.values if self.counts is None else self.values[self.counts > 0]

    @cached_property
    def ranges(self) -> Floats:
        """The least and the greatest of all values, and then of those whose count is not 0."""
        return np.array([[x.min(initial=np.inf), x.max(initial=-np.inf)] for x in (self.values, self._present())])

    def distinct(self, enough: int | None = None) -> Floats:
        """The different values in order, or at least `enough` of them."""
        if enough is not None and len(some := np.unique(self._present()[:1000])) >= enough:
            return some
        return np.unique(self._present())

    def quantiles(self, shares: Any, lower: float, upper: float) -> Any:
        """R's default quantiles of the values between two bounds."""
        if self.counts is None:
            values = np.sort(self.values)
            values = values[values.searchsorted(lower) : values.searchsorted(upper, "right")]
        else:
            within = np.flatnonzero((lower <= self.values) & (self.values <= upper) & (self.counts > 0))
            order = within[self.values[within].argsort()]
            values, ends = self.values[order], self.counts[order].cumsum()
        if not len(values):
            raise ValueError(f"no value lies between the bounds {lower:g} and {upper:g}.")
        below, fraction = quantile_ranks(len(values) if self.counts is None else ends[-1], shares)
        ranks = np.array([below, below + 1])
        places = ranks.astype(np.intp) if self.counts is None else ends.searchsorted(ranks, "right")
        low, high = values.take(places, mode="clip")
        return np.where(fraction > 0, low + fraction * (high - low), low)[()]

    def mean(self) -> Any:
        return self.total(np.positive) / self.size

    def variance(self, ddof: float = 1) -> Any:
        mean = self.mean()
        return self.total(lambda values: (values - mean) ** 2) / (self.size - ddof)


def _quantile(x: Observed, q: Any) -> Any:
    shares = np.asarray(q, dtype=float)
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("quantiles lie between 0 and 1.")
    if np.isnan(x.ranges[1]).any():
        return shares * np.nan
    return x.quantiles(shares, *x.ranges[1])


# They become constants when a model is fitted, so a saved formula never holds one.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": Observed.mean,
    "median": lambda x: _quantile(x, 0.5),
    "quantile": _quantile,
    "sum": lambda x: x.total(np.positive),
    "sd": lambda x, ddof=1: np.sqrt(x.variance(ddof)),
    "var": Observed.variance,
    "min": lambda x: x.ranges[1, 0],
    "max": lambda x: x.ranges[1, 1],
}
