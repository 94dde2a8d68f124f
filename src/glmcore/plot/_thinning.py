"""Summaries of millions of points that look like the points themselves."""

from __future__ import annotations

import numpy as np

from .._types import Array, Floats, Indices

MOST_POINTS = 4000  # up to so many, each is drawn
GRID = 150, 110  # cells across and up: about a marker's width each
SMOOTHING_BINS = 1000


def _bins(values: Floats, count: int) -> Indices:
    """Which of `count` equal parts of their range the values lie in."""
    low, high = values.min(), values.max()
    scaled: Floats = values - low
    scaled *= count * (1 - 1e-12) / (high - low) if high > low else 0.0
    return scaled.astype(np.intp)


def thin(x: Floats, y: Floats) -> tuple[Indices, Indices]:
    """One point from each occupied cell of a grid, and how many share that cell. So every outlier is kept."""
    cells = _bins(x, GRID[0])
    cells *= GRID[1]
    cells += _bins(y, GRID[1])
    counts = np.bincount(cells)
    member = np.zeros(len(counts), np.intp)
    member[cells] = np.arange(len(x))
    for extreme in (x.argmin(), x.argmax(), y.argmin(), y.argmax()):
        member[cells[extreme]] = extreme
    order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    return member[order], counts[order]


def smooth(x: Floats, y: Floats, repeats: Array | None) -> tuple[Floats, Floats]:
    """Local lines with tricube weights, through the means of narrow bins.

    Unlike lowess it does not discount outliers: the residuals of a right model have mean 0, but not median 0.
    """
    bins = _bins(x, SMOOTHING_BINS)
    counts = np.bincount(bins, repeats)
    used = counts > 0
    counts = counts[used]
    xs, ys = (np.bincount(bins, values if repeats is None else values * repeats)[used] / counts for values in (x, y))
    if len(xs) < 8:
        return xs, ys
    total = counts.sum()
    span = total * (2 / 3) * min(1.0, (total / 500) ** -0.4)
    inner = xs[np.searchsorted(counts.cumsum(), [total * 1e-3, total * (1 - 1e-3)])]
    grid = np.linspace(inner[0], inner[1], 80)
    gaps = (xs - grid[:, None]) / (xs[-1] - xs[0])
    order = np.argsort(np.abs(gaps), axis=1)
    last = (counts[order].cumsum(axis=1) >= span).argmax(axis=1).clip(3, None)
    reach = np.abs(np.take_along_axis(gaps, np.take_along_axis(order, last[:, None], 1), 1)).clip(0.08, None)
    weights = counts * (1 - np.minimum(np.abs(gaps) / (1.05 * reach), 1) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    middle = (weights * gaps).sum(axis=1)
    centred = gaps - middle[:, None]
    slopes = (weights * centred) @ ys / ((weights * centred**2).sum(axis=1) + 1e-3 * reach[:, 0] ** 2)
    return grid, weights @ ys - slopes * middle


def normal_quantiles(values: Floats, repeats: Array | None) -> tuple[Floats, Floats]:
    """Normal scores against the sorted values. Of many, the ends are kept whole and the rest at even spacing."""
    from scipy.special import ndtr, ndtri

    n = len(values)
    ranks = np.arange(n)
    if n > MOST_POINTS:
        reach = -ndtri(0.5 / n)
        ends = np.arange(300)
        ranks = np.unique(np.r_[ends, n - 1 - ends, (n * ndtr(np.linspace(-reach, reach, 1500))).astype(np.intp)])
    if repeats is None:
        shift = 0.375 if n <= 10 else 0.5  # as R's ppoints
        return ndtri((ranks + 1 - shift) / (n + 1 - 2 * shift)), np.sort(values)[ranks]
    order = np.argsort(values)
    counts = repeats[order].astype(float)
    return ndtri((counts.cumsum() - counts / 2)[ranks] / counts.sum()), values[order[ranks]]


def evenly(values: Array, count: int) -> Array:
    """At most so many of the values, evenly spaced by position, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(np.intp)]


def largest(values: Floats, count: int) -> Indices:
    """The positions of the largest values, the very largest first."""
    top = np.argpartition(values, -count)[-count:] if len(values) > count else np.arange(len(values))
    return top[np.argsort(-values[top], kind="stable")]
