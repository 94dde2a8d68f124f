"""From the arguments of `Fit.robust` to a sandwich."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._inference.classes import class_meat
from .._inference.sandwich import KINDS, Robust, row_meat
from .._messages import choose
from .._optimise.estimate import Estimate
from ..errors import GLMWarning, InputError, warn
from .training import Training


def read_kind(estimate: Estimate, kind: str | None, cluster: Any) -> str:
    """In lower case."""
    default = "hc3" if cluster is None else "hc0"
    kind = choose("kind of covariance", default if kind is None else kind, KINDS)
    if estimate.df_resid <= 0:
        raise InputError("A robust covariance is estimated from the residuals, and a saturated model leaves none.")
    if cluster is not None and kind not in ("hc0", "hc1"):
        raise InputError(f"{kind.upper()} corrects single rows for their leverage. With clusters, choose HC0 or HC1.")
    return kind


def clustered_sandwich(training: Training, kind: str, cluster: Any) -> Robust:
    from .._inference.blind_spots import blind_probes, may_be_blind, split_information  # these load scipy.sparse
    from .._inference.cluster_shares import pooled_shares, rests_on_few
    from .._inference.clusters import clustered_class_meat, clustered_meat
    from .cluster_ids import read_clusters

    estimate, (ways, description) = training.estimate, read_clusters(cluster, training.prepared)
    meat_of = clustered_class_meat if estimate.family.response == "multinomial" else clustered_meat
    piece, eta = training.predictor()
    meat = meat_of(estimate, piece, eta, ways, kind)
    counts = [int(codes.max()) + 1 for codes in ways]
    robust = Robust(f"{kind.upper()}, {description}", estimate.inverse, meat, len(ways) > 1, min(counts))
    shares = map(partial(pooled_shares, estimate, piece), ways, counts)
    robust.on_few_clusters = np.any(list(map(rests_on_few, shares, counts)), axis=0)
    if may_be_blind(estimate, meat, len(ways)):
        sums = map(partial(split_information, estimate, piece, eta), ways, counts)
        robust.probes = blind_probes(estimate, piece, sums)
    return robust


def row_sandwich(training: Training, kind: str) -> Robust:
    estimate, label = training.estimate, kind.upper()
    if estimate.family.response == "multinomial":
        full = training.reduce(partial(class_meat, estimate, kind))
        return Robust(label, estimate.inverse, estimate.inverse.stored(full))
    sums = training.reduce(partial(row_meat, estimate, kind))
    if pinned := int(sums[-1]):
        label += f", with the model's variance in {pinned:,} row{'s' * (pinned > 1)} of leverage 1"
        warn(
            f"{pinned:,} of the rows have leverage 1, so they leave no residual and keep the model's variance. The "
            "standard errors of coefficients that rest on them, such as a level with one row, are not robust.",
            GLMWarning,
        )
    return Robust(label, estimate.inverse, estimate.inverse.like(sums[:-1]))
