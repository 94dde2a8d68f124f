"""Counts that are not whole. The binomial and Poisson take weight times response for a number of events."""

from __future__ import annotations

import numpy as np

from .._types import Array, Mask
from ..errors import FractionalCountWarning, warn
from ..families import Binomial, Family, Poisson
from .blocks import Rows, row_chunks, some

# How far from a whole number a count may lie: R's allowance for a proportion that was rounded, which shrinks with a
# count below 1 so that a small rate does not pass for 0, and an allowance for the rounding of a large float32.
ROUNDED = 1e-3
SINGLE_PRECISION = 1e-6
IN_CACHE = 1 << 15  # values that are looked at together, so that the temporary arrays stay in the cache


def takes_counts(family: Family) -> bool:
    """Whether the standard errors rest on whole counts. A quasi family's do not."""
    return family.fixed_dispersion and isinstance(family, (Binomial, Poisson))


def may_be_fractions(y: Array, weights: Array | None) -> bool:
    return y.dtype.kind == "f" or (weights is not None and weights.dtype.kind == "f")


@np.errstate(invalid="ignore")
def fractions(counts: Array) -> Mask:
    """Which counts are not whole. One that is negative or not finite is bad input, which is reported elsewhere."""
    allowed = np.minimum(counts, 1) * ROUNDED + counts * SINGLE_PRECISION
    return np.asarray((counts > 0) & (np.abs(counts - np.rint(counts)) > allowed))


def are_fractions(y: Array, weights: Array | None, skip: Array | None) -> bool:
    """Whether weight times response is not whole in some row outside `skip`. The three have one shape."""
    if y.size > IN_CACHE and len(y) > 1:
        parts = row_chunks(len(y), y.size // len(y), IN_CACHE)
        return any(are_fractions(y[part], some(weights, part), some(skip, part)) for part in parts)
    if skip is not None:  # A skipped row may hold anything.
        y = y[~skip]
        weights = some(weights, ~skip)
    counts = y if weights is None else y * weights
    return bool(np.count_nonzero(np.rint(counts) != counts) and fractions(counts).any())


def has_fractions(rows: Rows, family: Family) -> bool:
    """Whether the rows have a count that is not whole. With sampling weights the errors are robust, so none matters."""
    if not takes_counts(family) or rows.y is None or rows.sampling_weights is not None:
        return False
    return may_be_fractions(rows.y, rows.weights) and are_fractions(rows.y, rows.weights, rows.skip)


def warn_of_fractions(family: Family) -> None:
    warn(
        f"Some counts (weight times response) are not whole, but the {family.name} family's standard errors take them "
        "for numbers of events. For proportions, give the trials as weights; for rates, the counts with exposure=; "
        f"for a survey, sampling_weights=. Otherwise use the quasi{family.name} family, or robust().",
        FractionalCountWarning,
    )
