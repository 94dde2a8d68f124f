"""Each row's log-likelihood in parts, with its derivatives. The rows are on the last axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernel import kernel
from .._types import Array, Floats


class PartTerms(NamedTuple):
    loglik: Floats
    scores: Floats
    pairs: Floats  # the observed information, in the order of a lower triangle

    @property
    def information(self) -> Floats:
        """Between each two predictors."""
        parts = np.arange(len(self.scores))
        later = np.maximum.outer(parts, parts)
        return np.asarray(self.pairs[later * (later + 1) // 2 + np.minimum.outer(parts, parts)])


def row_terms(model: kernel.Model, eta: Floats, y: Array, weights: Array | None) -> PartTerms:
    """The kernel's. An infinite predictor is at its limit, and has no derivatives."""
    parts, n = eta.shape
    out = np.empty((1 + parts + parts * (parts + 1) // 2, n))
    model.part_rows(np.ascontiguousarray(eta), y, weights, out, 0, n)
    return PartTerms(out[0], out[1 : 1 + parts], out[1 + parts :])
