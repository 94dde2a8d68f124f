"""Exact means, ranges and quantiles of an expression over all rows, for transforms that learn from them.

Each question is a pass over the expression's own columns. The answers do not depend on the sample.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Any, TypeVar

import numpy as np

from ..._design.checks import refuse_non_finite
from ..._design.expressions.functions import as_floats
from ..._design.expressions.summaries import MOST_DISTINCT, Observed, TooManyValues, quantile_ranks
from ..._design.expressions.trees import Node, lookups
from ..._types import Floats
from ..chunks import Parts
from ..reading.chunk import located
from .batch import ColumnBatch, Key
from .first_pass import Findings

T = TypeVar("T")
MOST_EDGES = 2**14  # of a histogram: more make each batch's counts longer, and leave fewer values to fetch


def _ask(node: Node, weighted: bool, question: Callable[[Observed], T], batch: ColumnBatch) -> T:
    if not batch.n_kept:
        return question(Observed(np.empty(0)))
    with located(batch.places), np.errstate(all="ignore"):
        values = as_floats(batch.table().value(node, "the argument"))
        refuse_non_finite(values, "The argument of a transform", batch.skip)
        kept = slice(None) if batch.skip is None else ~batch.skip
        counts = batch.columns.get("freq_weights")
        return question(Observed(values[kept], as_floats(counts[kept]) if weighted and counts is not None else None))


def _bins(edges: Floats, values: Floats) -> Any:
    """2k + 1 for a value at edge k, and 2k for one between it and the edge before."""
    return edges.searchsorted(values, "left") + edges.searchsorted(values, "right")


def _histogram(edges: Floats, x: Observed) -> Any:
    tally = _tally(x.values, x.counts)  # Sorted values are found several times faster.
    return np.bincount(_bins(edges, tally.values), tally.counts, 2 * len(edges) + 1)


def _tally(values: Floats, counts: Floats | None) -> Observed:
    if counts is None:
        distinct, times = np.unique(values, return_counts=True)
        return Observed(distinct, times.astype(float))
    distinct, which = np.unique(values, return_inverse=True)
    return Observed(distinct, np.bincount(which, counts, len(distinct)).astype(float))


def _join_tallies(first: Any, second: Any) -> Observed:
    return _tally(np.r_[first.values, second.values], np.r_[first.counts, second.counts])


def _between(bounds: Floats, x: Observed) -> Observed:
    inside = np.zeros(len(x.values), bool)
    for low, high in bounds:
        inside |= (low < x.values) & (x.values < high)
    return _tally(x.values[inside], None if x.counts is None else x.counts[inside])


def _union(first: Floats, second: Floats) -> Floats:
    both = np.union1d(first, second)
    if len(both) > MOST_DISTINCT:
        raise TooManyValues(
            f"it has over {MOST_DISTINCT:,} distinct values to place knots among. Give knots, or use ns()."
        )
    return both


def _widest(first: Floats, second: Floats) -> Floats:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


class Everywhere(Observed):
    """`values` are only the sample's. `fold(question, combine)` puts a question to every batch."""

    def __init__(self, sample: Observed, size: float, fold: Callable[[Callable[[Observed], Any], Any], Any]) -> None:
        super().__init__(sample.values, sample.counts)
        self.size = size
        self._fold = fold

    def total(self, terms: Callable[[Floats], Any]) -> Any:
        return self._fold(partial(Observed.total, terms=terms), add)

    def summed(self, question: Callable[[Observed], Any]) -> Any:
        return self._fold(question, add)

    @cached_property
    def range(self) -> Floats:
        return self._fold(lambda x: x.range, _widest)  # type: ignore[no-any-return]

    def distinct(self, enough: int | None = None) -> Floats:
        if enough is not None:
            found = super().distinct(enough)
            if len(found) >= enough:
                return found
        return self._fold(Observed.distinct, _union)  # type: ignore[no-any-return]

    def quantiles(self, shares: Any, lower: float, upper: float) -> Any:
        """Count the values between the sample's, and then fetch those in the few intervals that hold a quantile."""
        known = np.sort(self.values[(lower < self.values) & (self.values < upper)])
        edges = np.unique(np.r_[lower, known[:: len(known) // MOST_EDGES + 1], upper])
        counts = self._fold(partial(_histogram, edges), add)[1:-1]
        ranks = np.ravel(quantile_ranks(counts, shares)[0])
        wanted = np.unique(counts.cumsum().searchsorted(ranks, "right"))
        wanted = wanted[(wanted % 2 == 1) & (wanted < len(counts))]
        counts[wanted] = 0
        outline = Observed(edges[np.arange(len(counts)) // 2], counts)  # Any other interval lies at its lower edge.
        if len(wanted):
            bounds = np.column_stack([edges[wanted // 2], edges[wanted // 2 + 1]])
            outline = _join_tallies(outline, self._fold(partial(_between, bounds), _join_tallies))
        return outline.quantiles(shares, lower, upper)


@dataclass(frozen=True)
class AllRows:
    """The `Population` of a sample. `batches` gives every batch with only some columns."""

    found: Findings
    batches: Callable[[Collection[Key]], Parts[ColumnBatch]]

    @property
    def n(self) -> int:
        return self.found.n_kept

    def observe(self, node: Node, sample: Observed) -> Observed:
        weighted = sample.counts is not None
        batches = self.batches({*lookups(node), *["freq_weights"] * weighted})

        def fold(question: Callable[[Observed], T], combine: Callable[[T, T], T]) -> T:
            return batches.map(partial(_ask, node, weighted, question)).fold(combine)

        return Everywhere(sample, self.found.repeats if weighted else self.n, fold)
