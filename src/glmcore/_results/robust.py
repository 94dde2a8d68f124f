"""From the arguments of `Fit.robust` to a sandwich."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.piece import Piece
from .._inference.sandwich import KINDS, Robust, row_meat
from .._messages import choose
from .._optimise.estimate import Estimate
from .._types import Floats, Indices
from ..errors import GLMWarning, InputError, warn
from .training import Training

if TYPE_CHECKING:
    from .._data.cluster_ids import Membership


def read_kind(estimate: Estimate, kind: str | None, cluster: Any) -> str:
    """In lower case."""
    default = "hc3" if cluster is None else "hc0"
    kind = choose("kind of covariance", default if kind is None else kind, KINDS)
    if estimate.df_resid <= 0:
        raise InputError("A robust covariance is estimated from the residuals, and a saturated model leaves none.")
    if cluster is not None and kind not in ("hc0", "hc1"):
        raise InputError(f"{kind.upper()} corrects single rows for their leverage. With clusters, choose HC0 or HC1.")
    return kind


def _each_way(
    task: Callable[[Piece, Indices, int], Floats], counts: Sequence[int], piece: Piece, groups: Sequence[Membership]
) -> Floats:
    """The task's sums for each single way of clustering."""
    ways = zip(groups, counts, strict=False)
    return np.array([task(piece, group.numbers[group.codes], count) for group, count in ways])


def _both(first: Callable[..., Any], second: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    return first(*arguments), second(*arguments)


def _absorb(first: tuple[Any, Floats], second: tuple[Any, Floats]) -> tuple[Any, Floats]:
    return first[0].absorb(second[0]), first[1] + second[1]


def clustered_sandwich(training: Training, kind: str, cluster: Any) -> Robust:
    """Ways combine by inclusion and exclusion (Cameron, Gelbach and Miller 2011), each term times G / (G - 1)."""
    from .._data.cluster_ids import describe_clusters, groupings, read_ways
    from .._inference.blind_spots import blind_probes, may_be_blind, split_information  # these load scipy.sparse
    from .._inference.cluster_shares import pooled_shares, rests_on_few
    from .._inference.clusters import piece_meat

    estimate = training.estimate
    ways = read_ways(cluster, training.dataset.source.n)
    clusters = training.dataset.clusters(ways)
    source = training.source()
    counts = clusters.counts[: len(ways)]
    factor = (estimate.nobs * estimate.layout.predictors - 1) / estimate.df_resid if kind == "hc1" else 1.0
    terms = zip(groupings(len(ways)), clusters.counts, strict=True)
    scales = [(-1) ** (len(chosen) + 1) * factor * count / (count - 1) for chosen, count in terms]
    shares_of = partial(_each_way, partial(pooled_shares, estimate), counts)
    meat_of = partial(piece_meat, estimate, scales)
    sums, shares = clusters.reduce(estimate.basis, partial(_both, meat_of, shares_of), _absorb)
    meat = sums.result()
    label = f"{kind.upper()}, {describe_clusters(ways, counts)}"
    robust = Robust(label, estimate.inverse, meat, len(ways) > 1, min(counts))
    robust.on_few_clusters = np.any(list(map(rests_on_few, shares, counts)), axis=0)
    if may_be_blind(estimate, meat, len(ways)):
        split = clusters.reduce(estimate.basis, partial(_each_way, partial(split_information, estimate), counts), add)
        robust.probes = blind_probes(estimate, source.sample(estimate.basis), split)
    return robust


def row_sandwich(training: Training, kind: str) -> Robust:
    estimate = training.estimate
    label = kind.upper()
    sums = training.reduce(partial(row_meat, estimate, kind))
    if pinned := int(sums[-1]):
        label += f", with the model's variance in {pinned:,} row{'s' * (pinned > 1)} of leverage 1"
        warn(
            f"{pinned:,} of the rows have leverage 1, so they leave no residual and keep the model's variance. The "
            "standard errors of coefficients that rest on them, such as a level with one row, are not robust.",
            GLMWarning,
        )
    return Robust(label, estimate.inverse, estimate.inverse.like(sums[:-1]))
