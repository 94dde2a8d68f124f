"""The Tweedie likelihood at the dispersion that maximises it.

Deviance / nobs is the best dispersion only where the saddlepoint approximation is exact. With many zeros it is far off.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf, log, sqrt

import numpy as np
from scipy.optimize import minimize_scalar

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._data.source import Source
from ..._design.blocks import Design, row_chunks
from ..._diagnose.rank import TINY
from ..._types import Floats
from ...families import Tweedie
from ..estimate import Estimate

BINS_PER_UNIT = 1024  # of a logarithm; two moments then give a bin's density to rounding
ROUNDING_ONLY = 1e-24  # a squared coefficient of variation that leaves no variance to model
DISPERSION_TOL = 1e-7  # relative; the likelihood's own error is its square
FIRST_STEP = 0.2  # in the log of the dispersion, times power - 1, so that the search keeps to one peak
# Near a power of 1 the density is a comb, whose teeth are about sqrt(power - 1) wide. Rounded responses can sit on them
# at several dispersions, so those within a factor of e^2 are tried first.
COMB_BELOW = 1.2
COMB_SPACING = 0.4
COMB_REACH = 2.0


@dataclass(frozen=True, slots=True)
class Bins:
    """The positive responses, grouped by log(y^(power - 2) / weight), which is all that their density depends on."""

    numbers: Floats
    sums: Floats  # four rows: of 1, e, e^2 and log y, where e is how far into its bin a response lies

    def __add__(self, other: Bins) -> Bins:
        numbers, places = np.unique(np.r_[self.numbers, other.numbers], return_inverse=True)
        sums = [np.bincount(places, each, len(numbers)) for each in np.hstack([self.sums, other.sums])]
        return Bins(numbers, np.array(sums))

    def saturated(self, family: Tweedie, log_dispersion: float) -> float:
        """The log-likelihood of giving each row its own response. Two points stand for each bin."""
        count, first, second, log_y = self.sums
        mean = first / count
        spread = np.sqrt(np.maximum(second / count - mean**2, 0))
        scales = (self.numbers + mean + np.array([spread, -spread])) / BINS_PER_UNIT
        densities = family._log_unit_density(scales.ravel() + log_dispersion).reshape(scales.shape)
        return float(densities.sum(axis=0) @ count / 2 - log_y.sum())


def _bin_responses(power: float, piece: Piece) -> Bins:
    vectors = replace(piece.rows, design=Design(piece.data.n, False, ()))
    bins = Bins(np.empty(0), np.empty((4, 0)))
    for part in row_chunks(piece.data.n, 2):
        rows = vectors.take(part)
        assert rows.y is not None
        rows = rows.take(np.flatnonzero((rows.total_weights() > 0) & (rows.y > 0)))
        if not rows.design.n:
            continue
        log_y = np.log(np.asarray(rows.y, dtype=float))
        log_weights = 0 if rows.weights is None else np.log(rows.weights, dtype=float)
        count = 1.0 if rows.freq_weights is None else rows.freq_weights.astype(float)
        scales = BINS_PER_UNIT * ((power - 2) * log_y - log_weights)
        numbers = np.floor(scales)
        places = (numbers - numbers.min()).astype(np.intp)
        excess = scales - numbers
        sums = np.array([np.bincount(places, count * x) for x in (np.ones(len(places)), excess, excess**2, log_y)])
        bins += Bins(numbers.min() + np.flatnonzero(sums[0]), sums[:, sums[0] > 0].astype(float))
    return bins


def bin_responses(source: Source, basis: Basis, family: Tweedie) -> Bins:
    return source.reduce(basis, partial(_bin_responses, family.power))


def best_loglik(source: Source, estimate: Estimate) -> float:
    """The log-likelihood at the best dispersion, from one pass over the responses. It is infinite for an exact fit."""
    family = estimate.family
    assert isinstance(family, Tweedie)
    bins = bin_responses(source, estimate.basis, family)
    count = bins.sums[0]
    if not len(count):  # zeros grow ever more certain as the dispersion grows
        return 0.0
    # In the saddlepoint approximation, only the positive responses pay for a larger dispersion.
    positives = float(count.sum())
    start = log(max(estimate.deviance / positives, TINY))
    if start + bins.numbers[-1] / BINS_PER_UNIT <= log(ROUNDING_ONLY):
        return inf

    def loss(shift: float) -> float:
        return positives * exp(-shift) / 2 - bins.saturated(family, start + shift)

    best = 0.0
    if family.power < COMB_BELOW:
        spacing = COMB_SPACING * sqrt(family.power - 1)
        best = min(np.arange(-COMB_REACH, COMB_REACH, spacing).tolist(), key=loss)
    # The tolerance is relative to the argument, which is why that is kept near 1.
    bracket = (1, 1 + FIRST_STEP * min(family.power - 1, 1))
    least = minimize_scalar(lambda x: loss(best + x - 1), bracket=bracket, tol=DISPERSION_TOL).fun
    return -float(least)
