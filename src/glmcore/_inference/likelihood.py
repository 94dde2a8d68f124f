"""The null model and the log-likelihood. For built-in families, neither reads the design."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Rows
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import live_rows, weights_at
from .._optimise.estimate import Estimate
from .._optimise.parameters.saturated import has_density, saturated_loglik
from .._optimise.problem import pose
from .._optimise.solve import solve
from ..errors import InputError, NoPeakError
from ..families import Family, Tweedie
from ..families.base import overrides
from ..families.exponential_family import ExponentialFamily


def _without_columns(piece: Piece) -> Rows:
    return replace(piece.rows, design=piece.rows.design.without_terms())


def null_deviance(estimate: Estimate, source: Source) -> float:
    """Of the intercept, if there is one, and the offset. NaN if the offset alone gives no valid means."""
    rows = source.sample(estimate.basis).rows
    null = source.transform(estimate.basis, _without_columns)
    has_one_mean = rows.design.has_constant and rows.offset is None
    if has_one_mean and (deviance := likelihood_of(estimate).pooled_deviance(null)) is not None:
        return deviance
    try:
        return solve(pose(null, estimate.family, layout=estimate.layout)).deviance
    except (InputError, NoPeakError):
        return np.nan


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


def marginal_loglik(estimate: Estimate, source: Source) -> float:
    """By Laplace's approximation. Without a likelihood, only its differences at one dispersion mean anything."""
    strengths = estimate.strengths
    assert strengths is not None
    if not has_density(estimate.family):
        return -strengths.loss
    return saturated_loglik(source, estimate.basis, estimate.family)(strengths.dispersion) - strengths.loss


def loglik(estimate: Estimate, source: Source) -> float:
    """As in R, a free dispersion is taken at deviance / nobs. The Tweedie's is taken at its maximum.

    Random effects are integrated out, unless there are smooths or shapes beside them.
    """
    if estimate.is_sampled:
        return np.nan
    if estimate.strengths is not None and estimate.strengths.is_loglik_marginal:
        return marginal_loglik(estimate, source) if has_density(estimate.family) else np.nan
    return conditional_loglik(estimate, source)


def conditional_loglik(estimate: Estimate, source: Source) -> float:
    """At the fitted means."""
    family = estimate.family
    if not family._has_deviance:
        return -estimate.deviance / 2
    dispersion = 1.0 if family.fixed_dispersion else estimate.deviance / estimate.nobs
    if reads_design(family):
        return source.reduce(estimate.basis, partial(_users_loglik, estimate, dispersion))
    assert isinstance(family, ExponentialFamily)
    if isinstance(family, Tweedie) and family.power > 1:
        from .._optimise.parameters.dispersion import best_loglik  # which loads scipy.optimize

        return best_loglik(source, estimate)
    if not family.has_likelihood or dispersion == 0:
        return np.inf if family.has_likelihood else np.nan
    return saturated_loglik(source, estimate.basis, family)(dispersion) - estimate.deviance / (2 * dispersion)
