"""The Tweedie power, by profile likelihood: at each power the coefficients and the dispersion are at their best."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import exp, log, prod

import numpy as np
from scipy.optimize import minimize_scalar

from ..._design.blocks import Design, row_chunks
from ..._kernel import kernel
from ..._sources.piece import Piece
from ..._sources.source import Source
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ...families import Tweedie
from ..control import Control, progress_bar
from ..estimate import Estimate
from ..solve import solve

# The search climbs these until the likelihood falls. Below the first, the density is a comb of spikes.
FIRST_POWER = 1.5
_LOW = (1.01, 1.02, 1.05, 1.1, 1.2, 1.35, FIRST_POWER)
WITH_ZEROS = (*_LOW, 1.65, 1.8, 1.9, 1.97, 1.99, 1.999, 1.99999)
WITHOUT_ZEROS = (*_LOW, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0, 20.0)
BINS_PER_UNIT = 1024
ROUNDING_ONLY = 1e-24  # a squared coefficient of variation that leaves no variance to model

# Each bin's number, and its sums of 1, e, e^2 and log y, where e is how far into the bin a row lies.
Bins = tuple[Floats, Floats]


def _add_bins(first: Bins, second: Bins) -> Bins:
    numbers, places = np.unique(np.r_[first[0], second[0]], return_inverse=True)
    return numbers, np.array([np.bincount(places, sums, len(numbers)) for sums in np.hstack([first[1], second[1]])])


def _bin_scales(power: float, piece: Piece) -> Bins:
    """The positive responses' log(y^(power - 2) / weight), in bins so narrow that two moments describe each."""
    vectors = replace(piece.rows, design=Design(piece.data.n, False, ()))
    bins: Bins = np.empty(0), np.empty((4, 0))
    for part in row_chunks(piece.data.n, 2):
        rows = vectors.take(part)
        assert rows.y is not None
        rows = rows.take(np.flatnonzero((rows.total_weights() > 0) & (rows.y > 0)))
        log_y = np.log(np.asarray(rows.y, dtype=float))
        scales = BINS_PER_UNIT * (
            (power - 2) * log_y - (0 if rows.weights is None else np.log(rows.weights, dtype=float))
        )
        numbers, count = np.floor(scales), 1.0 if rows.freq_weights is None else rows.freq_weights.astype(float)
        if len(numbers):
            places, excess = (numbers - numbers.min()).astype(np.intp), scales - numbers
            sums = np.array([np.bincount(places, count * x) for x in (np.ones(len(places)), excess, excess**2, log_y)])
            bins = _add_bins(bins, (numbers.min() + np.flatnonzero(sums[0]), sums[:, sums[0] > 0].astype(float)))
    return bins


def best_loglik(source: Source, estimate: Estimate, tol: float) -> float:
    """The log-likelihood at the best dispersion. One walk over the responses serves the whole search for it."""
    family = estimate.family
    assert isinstance(family, Tweedie)
    numbers, (count, first, second, log_y) = source.reduce(
        estimate.basis, partial(_bin_scales, family.power), _add_bins
    )
    start = log(max(estimate.deviance / estimate.nobs, 1e-300))
    if not (len(numbers) and start + numbers[-1] / BINS_PER_UNIT > log(ROUNDING_ONLY) and estimate.df_resid > 0):
        raise InputError(
            "The model fits every response exactly, so the Tweedie power cannot be estimated. Give a power."
        )
    mean = first / count
    spread = np.sqrt(np.maximum(second / count - mean**2, 0))
    scales = (numbers + mean + np.array([spread, -spread])) / BINS_PER_UNIT

    def loss(shift: float) -> float:
        densities = family._log_unit_density(scales.ravel() + start + shift).reshape(scales.shape)
        return float(estimate.nobs * exp(-shift) - densities.sum(axis=0) @ count) / 2

    # The tolerance is relative to the argument, which is why that is kept near 1.
    return -float(minimize_scalar(lambda x: loss(x - 1), bracket=(1, 1.1), tol=tol).fun + log_y.sum())


def _interpolate(coefs: dict[float, Floats], power: float) -> Floats:
    """From the fits at the three nearest powers, or the nearest alone if none lies beyond this one."""
    near = sorted(coefs, key=lambda each: abs(each - power))[: 3 if min(coefs) < power < max(coefs) else 1]
    shares = [prod((power - other) / (each - other) for other in near if other != each) for each in near]
    return np.asarray(np.dot(shares, [coefs[each] for each in near]))


def solve_with_power(source: Source, family: Tweedie, control: Control, explain: Callable[[], None]) -> Estimate:
    """The fit at the first maximum of the profile likelihood that is met on the way uphill from a power of 1.5."""
    if control.progress is True:
        with progress_bar() as show:
            return solve_with_power(source, family, replace(control, progress=show), explain)
    best = solve(source, family._with_power(FIRST_POWER), control, explain=explain)
    tol, coefs = max(control.tol, 1e-8), {FIRST_POWER: best.finite}
    losses, iterations = {FIRST_POWER: -best_loglik(source, best, tol)}, best.n_iter

    def loss(power: float) -> float:
        nonlocal best, iterations
        if power not in losses:
            start = _interpolate(coefs, power) if best.is_regular else best.finite
            warm = control if best.boundary else replace(control, start=start, subsample=False)
            estimate = solve(source, family._with_power(power), warm, explain=explain)
            coefs[power] = estimate.finite
            losses[power], iterations = -best_loglik(source, estimate, tol), iterations + estimate.n_iter
            best = estimate if losses[power] == min(losses.values()) else best
        return losses[power]

    has_zeros = source.reduce(best.basis, Piece.survey, kernel.add_surveys)[kernel.Y_LOW] == 0
    powers, at = WITH_ZEROS if has_zeros else WITHOUT_ZEROS, len(_LOW) - 1
    step = 1 if loss(powers[at + 1]) < loss(powers[at]) else -1
    while 0 <= at + step < len(powers) and loss(powers[at + step]) < loss(powers[at]):
        at += step
    inside = powers[max(at - 1, 0)], powers[min(at + 1, len(powers) - 1)]
    if 0 < at < len(powers) - 1:
        minimize_scalar(loss, bracket=(inside[0], powers[at], inside[1]), tol=tol)
    elif minimize_scalar(loss, bounds=inside, options={"xatol": tol}).fun >= loss(powers[at]):
        hint = "Counts, rounded amounts and a constant variance do this: try quasipoisson or gaussian, or give a power."
        raise ConvergenceError(
            f"The likelihood is still rising at a Tweedie power of {powers[at]:g}, where the search ends. "
            + (hint if step < 0 else "Give a power."),
            best.finite,
            iterations,
        )
    return replace(best, family_parameters=1, n_iter=iterations)
