"""How skewed a coefficient's estimate is, as far as the shape of its column tells."""

from __future__ import annotations

import numpy as np

from .._design.blocks import Design, dense_matrix, row_chunks
from .._host.pool import share
from .._host.threads import serial_blas
from .._types import Floats

VALUES_IN_A_BLOCK = 2**18  # A block and its powers stay in the cache, and the threads seldom wait for each other.
TWO_VALUES = 1e-9  # the share by which rounding may leave a variance short of the largest that its range allows


def _joined(first: Floats, second: Floats) -> Floats:
    return np.vstack([np.minimum(first[0], second[0]), np.maximum(first[1], second[1]), first[2:] + second[2:]])


@np.errstate(all="ignore")
def column_shapes(design: Design, counts: Floats, threads: int | None) -> tuple[Floats, Floats, Floats]:
    """Each column's mean, standard deviation and skew, where each row stands for `counts` observations.

    The skew is the third moment over the second: about the skewness of a coefficient's estimate, divided by its
    standard error. A column of two values compares two groups, of which either may be short of events however balanced
    they look, so it has the whole gap. Only such a column has the variance (high - mean) (mean - low).
    """
    origin = dense_matrix(design.take(np.array([counts.argmax()])))[0]
    parts = list(row_chunks(design.n, design.width, VALUES_IN_A_BLOCK))

    @np.errstate(all="ignore")
    def summarise(index: int) -> Floats:
        own = counts[parts[index]]
        moved = np.subtract(dense_matrix(design.take(parts[index])), origin, order="F")
        moved[own == 0] = 0  # Such rows may hold anything.
        powers = moved * moved
        squares = own @ powers
        powers *= moved
        return np.array([moved.min(axis=0), moved.max(axis=0), own @ moved, squares, own @ powers])

    with serial_blas as allowed:
        low, high, *sums = share(summarise, len(parts), threads or allowed, _joined)
    mean, second, third = sums / counts.sum()
    variance = second - mean * mean
    has_two_values = variance >= (1 - TWO_VALUES) * (high - mean) * (mean - low)
    skew = np.where(has_two_values, high - low, np.abs(third - 3 * mean * variance - mean**3) / variance)
    return origin + mean, np.sqrt(variance), np.where(high > low, skew, np.inf)
