"""The small-sample correction of R's fixest: G / (G - 1) times (n - 1) / (n - K), for the fewest clusters G.

Singletons and separated levels are dropped first, again and again. K counts the coefficients, but not the levels of an
absorbed factor that is nested in the clusters, since each of those has a total score of 0 in its own cluster anyway.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.cluster_ids import Clusters, Membership
from .._data.piece import Piece
from .._data.source import Source
from .._diagnose.absorbed.census import take_census
from .._likelihoods.row_values import live_rows, weights_at
from .._optimise.estimate import Estimate
from .._types import Array, Mask
from ..errors import InputError
from .absorbed import unseparated

NO_CLUSTER = -1


class Counts(NamedTuple):
    rows: float
    coefficients: float
    clusters: int | None

    @property
    def factor(self) -> float:
        """What multiplies the sum of squared scores."""
        if not self.rows > self.coefficients or self.clusters == 1:
            raise InputError("Too few rows or clusters are left once singletons and separated levels are dropped.")
        if self.clusters is None:
            return self.rows / (self.rows - self.coefficients)
        return self.clusters / (self.clusters - 1) * (self.rows - 1) / (self.rows - self.coefficients)


class _Seen(NamedTuple):
    """Of the rows that are kept."""

    rows: float
    levels: Mask
    clusters: list[Mask]  # for each way
    homes: list[Array]  # for each way, some cluster of each level
    is_nested: Mask  # for each way and factor

    def merged(self, other: _Seen, firsts: Array) -> _Seen:
        is_nested = self.is_nested & other.is_nested
        for way, (one, two) in enumerate(zip(self.homes, other.homes, strict=True)):
            is_nested[way] &= ~np.logical_or.reduceat(self.levels & other.levels & (one != two), firsts[:-1])
        clusters = list(map(np.logical_or, self.clusters, other.clusters))
        homes = list(map(np.maximum, self.homes, other.homes))
        return _Seen(self.rows + other.rows, self.levels | other.levels, clusters, homes, is_nested)


def _look(estimate: Estimate, is_dropped: Mask, counts: list[int], piece: Piece, groups: list[Membership]) -> _Seen:
    absorbed = piece.rows.design.absorbed
    assert absorbed is not None
    live = live_rows(piece.rows)
    is_kept = (absorbed.total(is_dropped.astype(float)) == 0)[live]
    if estimate.separation is not None:
        is_kept &= unseparated(estimate, piece).total_weights()[live] > 0
    kept = live[is_kept]
    levels = [codes[kept] + first for codes, first in zip(absorbed.codes, absorbed.firsts, strict=False)]
    is_seen = np.zeros(len(is_dropped), bool)
    for own in levels:
        is_seen[own] = True
    is_nested = np.zeros((len(counts), len(levels)), bool)
    seen = _Seen(float(weights_at(piece.rows.freq_weights, kept).sum()), is_seen, [], [], is_nested)
    for way, (group, count) in enumerate(zip(groups, counts, strict=False)):
        numbers = group.numbers[group.codes[is_kept]]
        homes = np.full(len(is_dropped), NO_CLUSTER)
        for factor, own in enumerate(levels):
            homes[own] = numbers
            is_nested[way, factor] = np.array_equal(homes[own], numbers)
        seen.homes.append(homes)
        seen.clusters.append(np.bincount(numbers, minlength=count) > 0)
    return seen


def fixest_counts(estimate: Estimate, source: Source, clusters: Clusters | None = None, ways: int = 0) -> Counts:
    counts = [] if clusters is None else clusters.counts[:ways]
    absorbed = source.sample(estimate.basis).rows.design.absorbed
    if absorbed is None:
        return Counts(estimate.nobs * estimate.layout.predictors, estimate.rank, min(counts, default=None))
    remaining = source
    if estimate.separation is not None:
        remaining = source.transform(estimate.basis, partial(unseparated, estimate))
    is_dropped = take_census(remaining, estimate.basis, estimate.family).uninformative_levels()
    look = partial(_look, estimate, is_dropped, counts)
    merged = partial(_Seen.merged, firsts=absorbed.firsts)
    if clusters is None:
        seen = source.reduce(estimate.basis, partial(look, groups=[]), merged)
    else:
        seen = clusters.reduce(estimate.basis, look, merged)
    sizes = np.add.reduceat(seen.levels, absorbed.firsts[:-1])
    coefficients = estimate.is_free.sum() + 1 + (sizes - 1) @ ~seen.is_nested.any(axis=0)
    return Counts(seen.rows, int(coefficients), min((int(each.sum()) for each in seen.clusters), default=None))
