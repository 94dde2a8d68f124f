"""From the arguments of `Fit.robust` to a sandwich."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.piece import Piece
from .._data.source import Source
from .._inference.sandwich import KINDS, LEVERAGE_POWERS, Robust, row_meat
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import live_rows
from .._linalg.symmetric import Symmetric
from .._messages import choose
from .._optimise.estimate import Estimate
from .._types import Floats, Indices
from ..errors import GLMWarning, InputError, warn
from .training import Training

if TYPE_CHECKING:
    from .._data.cluster_ids import Clusters, Membership
    from .._inference.clusters import Meat

FIXEST = "fixest"


def read_kind(training: Training, kind: str | None, cluster: Any, small_sample: str | None = None) -> str:
    """In lower case. fixest's correction counts as a kind of its own."""
    if training.estimate.df_resid <= 0:
        raise InputError("A robust covariance is estimated from the residuals, and a saturated model leaves none.")
    if small_sample is not None:
        choose("small_sample", small_sample, [FIXEST])
        if kind is not None and choose("kind of covariance", kind, KINDS) not in ("hc0", "hc1"):
            raise InputError(f"small_sample='fixest' is a correction of its own, so it cannot go with {kind.upper()}.")
        return FIXEST
    if kind is None:
        return "hc0" if cluster is not None else "hc3" if training.has_leverages else "hc1"
    kind = choose("kind of covariance", kind, KINDS)
    if cluster is not None and kind not in ("hc0", "hc1"):
        raise InputError(f"{kind.upper()} corrects single rows for their leverage. With clusters, choose HC0 or HC1.")
    return kind


def _label(kind: str) -> str:
    return "HC1 as in fixest" if kind == FIXEST else kind.upper()


def _each_way(
    task: Callable[[Piece, Indices, int], Floats], counts: Sequence[int], piece: Piece, groups: Sequence[Membership]
) -> Floats:
    """The task's sums for each single way of clustering."""
    ways = zip(groups, counts, strict=False)
    return np.array([task(piece, group.numbers[group.codes], count) for group, count in ways])


class _ClusterSums(NamedTuple):
    """Over the clusters of some rows. The last two have an entry for each single way of clustering."""

    meat: Meat
    shares: Floats
    leverages: list[Floats]  # of each cluster, if there are absorbed factors

    def absorb(self, other: _ClusterSums) -> _ClusterSums:
        leverages = list(map(add, self.leverages, other.leverages))
        return _ClusterSums(self.meat.absorb(other.meat), self.shares + other.shares, leverages)


def _sum_clusters(
    whole: Estimate, scales: Sequence[float], counts: Sequence[int], given: Piece, groups: Sequence[Membership]
) -> _ClusterSums:
    from .._inference.cluster_shares import pooled_shares  # these load scipy.sparse
    from .._inference.clusters import piece_meat

    estimate, piece = likelihood_of(whole).within(given)
    leverages = []
    if whole.absorbed is not None:
        from .._inference.absorbed import cluster_leverages

        if whole.separation is not None:
            is_kept = piece.rows.total_weights()[live_rows(given.rows)] > 0
            groups = [group.among(is_kept) for group in groups]
        leverages = [cluster_leverages(estimate, piece, *way) for way in zip(groups, counts, strict=False)]
    shares = _each_way(partial(pooled_shares, estimate), counts, piece, groups)
    return _ClusterSums(piece_meat(estimate, scales, piece, groups), shares, leverages)


def _probes(
    estimate: Estimate, source: Source, clusters: Clusters, ways: int, sums: _ClusterSums, meat: Symmetric
) -> Floats | None:
    from .._inference.blind_spots import blind_probes, may_be_blind, split_information

    if estimate.absorbed is not None:
        from .._inference.absorbed import absorbed_probes

        return absorbed_probes(estimate, source, clusters, sums.leverages)
    if not may_be_blind(estimate, meat, ways):
        return None
    split = partial(_each_way, partial(split_information, estimate), clusters.counts[:ways])
    return blind_probes(estimate, source.sample(estimate.basis), clusters.reduce(estimate.basis, split, add))


def clustered_sandwich(training: Training, kind: str, cluster: Any) -> Robust:
    """Ways combine by inclusion and exclusion (Cameron, Gelbach and Miller 2011), each term times G / (G - 1)."""
    from .._data.cluster_ids import describe_clusters, groupings, read_ways
    from .._inference.cluster_shares import rests_on_few

    estimate = training.estimate
    ways = read_ways(cluster, training.dataset.source.n)
    clusters = training.dataset.clusters(ways)
    source = training.source()
    counts = clusters.counts[: len(ways)]
    fewest = min(counts)
    factor = (estimate.nobs * estimate.layout.predictors - 1) / estimate.df_resid if kind == "hc1" else 1.0
    sizes = [factor * count / (count - 1) for count in clusters.counts]
    if kind == FIXEST:
        from .._inference.fixest import fixest_counts

        left = fixest_counts(estimate, source, clusters, len(ways))
        sizes = [left.factor] * len(sizes)
        fewest = left.clusters or fewest
    scales = [(-1) ** (len(chosen) + 1) * size for chosen, size in zip(groupings(len(ways)), sizes, strict=True)]
    sums = clusters.reduce(estimate.basis, partial(_sum_clusters, estimate, scales, counts), _ClusterSums.absorb)
    meat = sums.meat.result()
    robust = Robust(f"{_label(kind)}, {describe_clusters(ways, counts)}", estimate.inverse, meat, len(ways) > 1, fewest)
    robust.on_few_clusters = np.any(list(map(rests_on_few, sums.shares, counts)), axis=0)
    robust.probes = _probes(estimate, source, clusters, len(ways), sums, meat)
    return robust


def row_sandwich(training: Training, kind: str) -> Robust:
    estimate = training.estimate
    label = _label(kind)
    if kind in LEVERAGE_POWERS:
        training.find_level_covariance(label, "Choose HC1, or clusters.")
    sums = training.reduce(partial(row_meat, estimate, kind))
    if kind == FIXEST:
        from .._inference.fixest import fixest_counts

        sums[:-1] *= fixest_counts(estimate, training.source()).factor
    if pinned := int(sums[-1]):
        label += f", with the model's variance in {pinned:,} row{'s' * (pinned > 1)} of leverage 1"
        warn(
            f"{pinned:,} of the rows have leverage 1, so they leave no residual and keep the model's variance. The "
            "standard errors of coefficients that rest on them, such as a level with one row, are not robust.",
            GLMWarning,
        )
    return Robust(label, estimate.inverse, estimate.inverse.like(sums[:-1]))
