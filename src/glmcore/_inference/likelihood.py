"""The null model and the log-likelihood. For built-in families, neither reads the design."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Design, RowIndex, Rows
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import in_ranges, live_rows, weights_at
from .._optimise.estimate import Estimate
from .._optimise.problem import pose
from .._optimise.solve import solve
from ..errors import InputError
from ..families import Family, Tweedie
from ..families.base import overrides
from ..families.exponential_family import ExponentialFamily


def _without_columns(piece: Piece) -> Rows:
    design = piece.rows.design
    return replace(piece.rows, design=Design(design.n, design.has_constant, ()))


def null_deviance(estimate: Estimate, source: Source) -> float:
    """Of the intercept, if there is one, and the offset. NaN if the offset alone gives no valid means."""
    rows = source.sample(estimate.basis).rows
    null = source.transform(estimate.basis, _without_columns)
    has_one_mean = rows.design.has_constant and rows.offset is None
    if has_one_mean and (deviance := likelihood_of(estimate).pooled_deviance(null)) is not None:
        return deviance
    try:
        return solve(pose(null, estimate.family, layout=estimate.layout)).deviance
    except InputError:
        return np.nan


def _saturated(family: ExponentialFamily, dispersion: float, piece: Piece) -> float:
    rows = piece.rows
    y = piece.rows.y
    assert y is not None

    def total(part: RowIndex) -> float:
        weights = np.ones(1) if rows.weights is None else rows.weights[part].astype(float, copy=False)
        trials = None if rows.trials is None else rows.trials[part]
        each = family._saturated(y[part].astype(float, copy=False), weights, dispersion, trials)
        return float((each if rows.freq_weights is None else each * rows.freq_weights[part]).sum())

    is_plain = rows.weights is None and rows.freq_weights is None and rows.skip is None
    return in_ranges(piece, total, 20, None if is_plain else rows.total_weights() > 0)


def _users_loglik(estimate: Estimate, dispersion: float, piece: Piece) -> float:
    rows = piece.rows
    live = live_rows(piece.rows)
    mu = likelihood_of(estimate).predictor(piece, mean=True)[0]
    assert rows.y is not None
    repeats = weights_at(rows.freq_weights, live)
    total = 0.0
    for count in np.unique(repeats):
        same = live[repeats == count]
        each = estimate.family.loglik(rows.y[same].astype(float), mu[same], weights_at(rows.weights, same), dispersion)
        total += count * np.sum(each)
    return float(total)


def reads_design(family: Family) -> bool:
    return not isinstance(family, ExponentialFamily) or overrides(family, ExponentialFamily, "loglik")


def loglik(estimate: Estimate, source: Source) -> float:
    """As in R, a free dispersion is taken at deviance / nobs. The Tweedie's is taken at its maximum."""
    if estimate.is_sampled:
        return np.nan
    family = estimate.family
    dispersion = 1.0 if family.fixed_dispersion else estimate.deviance / estimate.nobs
    if reads_design(family):
        return source.reduce(estimate.basis, partial(_users_loglik, estimate, dispersion))
    assert isinstance(family, ExponentialFamily)
    if isinstance(family, Tweedie) and family.power > 1:
        from .._optimise.parameters.dispersion import best_loglik  # which loads scipy.optimize

        return best_loglik(source, estimate)
    if not family.has_likelihood or dispersion == 0:
        return np.inf if family.has_likelihood else np.nan
    return source.reduce(estimate.basis, partial(_saturated, family, dispersion)) - estimate.deviance / (2 * dispersion)
