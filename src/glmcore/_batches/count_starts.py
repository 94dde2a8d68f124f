"""Starts for many counts under the log link, from one matrix product. They save about two passes of six."""

from __future__ import annotations

import numpy as np

from .._design.blocks import Rows, dense_matrix
from .._types import Array, Floats
from ..families import Family, NegativeBinomial, Poisson

MOST_ROWS = 8000  # With more, the kernel's own subsamples give a better start.
MOST_COLUMNS = 64  # The operator is dense, so this bounds its memory.
LEAST_EIGENVALUE = 1e-10  # of the correlations, beside the largest: a direction with less is aliased and takes no step
LONGEST_STEP = 8.0  # in eta: beyond this, the intercept alone is the safer start


class CountStarts:
    """The Poisson's first Newton step from the model with only the intercept and the offset.

    That model's weights differ among the responses only by a factor, so all share one least-squares operator. The
    intercept then falls by half the variance that the slopes give eta, which keeps the total of the means.
    """

    @staticmethod
    def suit(family: Family, rows: Rows) -> bool:
        design = rows.design
        is_count = isinstance(family, Poisson | NegativeBinomial) and family.link.name == "log"
        is_small = design.n <= MOST_ROWS and 1 < design.width <= MOST_COLUMNS
        return is_count and is_small and design.intercept and rows.skip is None

    @np.errstate(all="ignore")
    def __init__(self, rows: Rows) -> None:
        prior = rows.total_weights()
        matrix = dense_matrix(rows.design)[:, 1:]
        weights = prior if rows.offset is None else prior * np.exp(rows.offset, dtype=float)
        self.total = weights.sum()
        self.centre = weights @ matrix / self.total
        centred = matrix - self.centre
        self.covariance = centred.T * weights @ centred / self.total
        deviations = np.sqrt(self.covariance.diagonal())
        sizes = np.outer(deviations, deviations)
        correlation = np.nan_to_num(self.covariance / sizes, posinf=0, neginf=0)
        solved = centred @ (np.linalg.pinv(correlation, LEAST_EIGENVALUE, hermitian=True) / sizes)
        self.operator = np.column_stack([prior, prior[:, None] * solved])
        self.farthest = (solved * centred).sum(axis=1).max()  # a squared Mahalanobis distance

    @np.errstate(all="ignore")
    def __call__(self, Y: Array) -> Floats:
        sums = Y.T.astype(float, copy=False) @ self.operator
        slopes = sums[:, 1:] / sums[:, :1]
        variance = (slopes @ self.covariance * slopes).sum(axis=1)
        is_short = variance * self.farthest < LONGEST_STEP**2
        slopes = np.where(is_short[:, None], slopes, 0.0)
        variance = np.where(is_short, variance, 0.0)
        intercepts = np.log(sums[:, 0] / self.total) - variance / 2 - slopes @ self.centre
        starts = np.column_stack([intercepts, slopes])
        return np.where(np.isfinite(starts), starts, 0.0)
