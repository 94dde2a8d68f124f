"""The outcome of each fit, and the one warning that sums them up."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from .._messages import listed
from .._types import Array
from ..errors import (
    AliasingWarning,
    BoundaryWarning,
    GLMWarning,
    MissingDataWarning,
    PeaksWarning,
    SeparationWarning,
    warn,
)


class Status(IntEnum):
    """How one of many fits ended. A fit to which several apply has the last of them."""

    OK = 0
    ALIASED = 1
    SEPARATED = 2
    BOUNDARY = 3
    NOT_CONVERGED = 4  # `fit` would raise ConvergenceError
    BAD_INPUT = 5  # `fit` would raise InputError


_WORDING: dict[Status, tuple[str, type[GLMWarning]]] = {
    Status.ALIASED: ("with aliased columns", AliasingWarning),
    Status.SEPARATED: ("with no finite maximum, for which the limit is given", SeparationWarning),
    Status.BOUNDARY: ("with the maximum on the edge of the valid means, and no standard errors", BoundaryWarning),
    Status.NOT_CONVERGED: ("without convergence, and so without results", GLMWarning),
    Status.BAD_INPUT: ("with bad input, and so without results", GLMWarning),
}


def warn_once(status: Array, labels: Array, errors: Mapping[int, str], dropped: Array, has_peaks: Array) -> None:
    """`dropped` counts the rows that each fit lost to its own gaps. One kind of outcome keeps its own category."""
    kinds = [(status == code, *wording) for code, wording in _WORDING.items()]
    kinds.append((has_peaks, "with several local maxima, of which the highest found is given", PeaksWarning))
    kinds.append((dropped > 0, "with rows dropped for missing values", MissingDataWarning))
    found = [(np.flatnonzero(mask), words, category) for mask, words, category in kinds if mask.any()]
    if not found:
        return
    parts = [f"{len(which):,} {words} ({listed(labels[which], 3)})" for which, words, _ in found]
    message = f"Of {len(status):,} fits: {'; '.join(parts)}. See `status`."
    if errors:
        message += f" The first failure is {str(labels[min(errors)])!r}: {errors[min(errors)]}"
    warn(message, found[0][2] if len(found) == 1 else GLMWarning)
