"""From the arguments of `Fit.robust` to a sandwich."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._inference.sandwich import KINDS, Robust, row_meat
from .._messages import choose
from ..errors import GLMWarning, InputError, warn
from .training import Training


def robust_covariance(training: Training, kind: str | None, cluster: Any) -> Robust:
    estimate, default = training.estimate, "hc3" if cluster is None else "hc0"
    kind = choose("kind of covariance", default if kind is None else kind, KINDS)
    if estimate.df_resid <= 0:
        raise InputError("A robust covariance is estimated from the residuals, and a saturated model leaves none.")
    if cluster is not None:
        return _clustered(training, kind, cluster)
    sums, label = training.reduce(partial(row_meat, estimate, kind)), kind.upper()
    if pinned := int(sums[-1]):
        label += f", with the model's variance in {pinned:,} row{'s' * (pinned > 1)} of leverage 1"
        warn(
            f"{pinned:,} of the rows have leverage 1, so they leave no residual and keep the model's variance. The "
            "standard errors of coefficients that rest on them, such as a level with one row, are not robust.",
            GLMWarning,
        )
    return Robust(label, estimate.inverse, estimate.inverse.like(sums[:-1]))


def _clustered(training: Training, kind: str, cluster: Any) -> Robust:
    from .._inference.clusters import clustered_meat  # which loads scipy.sparse
    from .cluster_ids import read_clusters

    if kind not in ("hc0", "hc1"):
        raise InputError(f"{kind.upper()} corrects single rows for their leverage. With clusters, choose HC0 or HC1.")
    ways, description = read_clusters(cluster, training.whole("A clustered covariance").prepared)
    meat = clustered_meat(training.estimate, *training.predictor(), ways, kind)
    return Robust(f"{kind.upper()}, {description}", training.estimate.inverse, meat, len(ways) > 1)
