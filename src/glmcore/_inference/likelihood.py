"""The null model and the log-likelihood. For built-in families, neither reads the design."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._design.blocks import Design, Rows
from .._design.checks import row_chunks
from .._solver.estimate import Estimate
from .._solver.solve import solve
from .._sources.piece import Piece
from .._sources.source import Source
from ..errors import InputError
from ..families import Family
from ..families.base import overrides
from ..families.exponential_family import ExponentialFamily
from .prediction import linear_predictor


def _without_columns(piece: Piece) -> Rows:
    design = piece.rows.design
    return replace(piece.rows, design=Design(design.n, design.intercept, ()))


def null_deviance(estimate: Estimate, source: Source) -> float:
    """Of the intercept, if there is one, and the offset. NaN if the offset alone gives no valid means."""
    try:
        null = source.transform(estimate.basis, _without_columns)
        return solve(null, estimate.family, predictors=estimate.basis.predictors).deviance
    except InputError:
        return np.nan


def _saturated(family: ExponentialFamily, dispersion: float, piece: Piece) -> float:
    total, vectors = 0.0, _without_columns(piece)
    for part in row_chunks(piece.data.n, 8):
        rows = vectors.take(part)
        if rows.weights is not None or rows.freq_weights is not None or rows.skip is not None:
            rows = rows.take(np.flatnonzero(rows.total_weights() > 0))
        assert rows.y is not None
        weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights.astype(float)
        each = family._saturated(rows.y.astype(float), weights, dispersion, rows.trials)
        total += float(each.sum() if rows.freq_weights is None else each @ rows.freq_weights)
    return total


def _users_loglik(estimate: Estimate, dispersion: float, piece: Piece) -> float:
    rows, mu = piece.rows, linear_predictor(estimate, piece, mean=True)[0]
    assert rows.y is not None
    weights = np.ones(len(mu)) if rows.weights is None else rows.weights.astype(float)
    repeats = (rows.total_weights() > 0) * (1.0 if rows.freq_weights is None else rows.freq_weights)
    total = 0.0
    for count in np.unique(repeats[repeats > 0]):
        same = repeats == count
        total += count * np.sum(estimate.family.loglik(rows.y[same].astype(float), mu[same], weights[same], dispersion))
    return float(total)


def reads_design(family: Family) -> bool:
    return not isinstance(family, ExponentialFamily) or overrides(family, ExponentialFamily, "loglik")


def loglik(estimate: Estimate, source: Source) -> float:
    """As in R, a free dispersion is taken at deviance / nobs."""
    family = estimate.family
    dispersion = 1.0 if family.fixed_dispersion else estimate.deviance / estimate.nobs
    if reads_design(family):
        return source.reduce(estimate.basis, partial(_users_loglik, estimate, dispersion))
    assert isinstance(family, ExponentialFamily)
    if not family.has_likelihood or dispersion == 0:
        return np.inf if family.has_likelihood else np.nan
    with np.errstate(all="ignore"):
        saturated = source.reduce(estimate.basis, partial(_saturated, family, dispersion))
    return saturated - estimate.deviance / (2 * dispersion)
