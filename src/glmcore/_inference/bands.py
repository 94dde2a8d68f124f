"""Predictions with intervals at a few chosen rows, for every kind of response."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._design.blocks import Rows
from .._design.checks import row_chunks
from .._solver.estimate import Estimate
from .._types import Floats
from .hypotheses import undetermined


def bands(
    estimate: Estimate, covariance_times: Callable[[Floats], Floats], rows: Rows, reach: float, *, mean: bool
) -> Floats:
    """The estimate, lower and upper limit: shape (rows, series, 3). NaN where the data do not determine them.

    The limits lie `reach` standard errors away on the link's scale. For a class's probability, that is its log odds.
    """
    count = len(estimate.finite) * (estimate.basis.predictors + 1)
    with np.errstate(all="ignore"):
        return np.concatenate(
            [
                _bands(estimate, covariance_times, rows.take(part), reach, mean)
                for part in row_chunks(rows.design.n, count)
            ]
        )


def _bands(
    estimate: Estimate, covariance_times: Callable[[Floats], Floats], rows: Rows, reach: float, mean: bool
) -> Floats:
    from scipy.special import expit, logsumexp

    n, predictors, matrix = rows.design.n, estimate.basis.predictors, rows.design.matrix()
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    callers = np.einsum("kl,ij->iklj", np.eye(predictors), matrix).reshape(n * predictors, -1)
    gradients = estimate.basis.row_from_caller(callers).reshape(n, predictors, -1)
    eta = gradients @ estimate.working + (0 if rows.offset is None else rows.offset[:, None])
    eta[undetermined(estimate, callers).any(axis=1).reshape(n, predictors)] = np.nan
    if rows.skip is not None:
        eta[rows.skip] = np.nan
    has_classes = mean and estimate.family.response == "multinomial"
    if has_classes:  # the log odds of class k are eta_k less the log of the sum of the others' exp(eta)
        every = np.column_stack([np.zeros(n), eta])
        others = np.where(np.eye(predictors + 1, dtype=bool), -np.inf, every[:, None, :])
        rest = logsumexp(others, axis=2)
        eta, gradients = every - rest, (np.eye(predictors + 1) - np.exp(others - rest[..., None]))[..., 1:] @ gradients
    flat = gradients.reshape(eta.size, -1)
    errors = np.sqrt((covariance_times(flat) * flat).sum(axis=1)).reshape(eta.shape)
    values = np.stack([eta, eta - reach * errors, eta + reach * errors], axis=-1)
    if has_classes or not mean:
        return np.asarray(expit(values) if mean else values)
    low, high = estimate.family._model.etas
    values[(eta < low) | (eta > high)] = np.nan
    means = np.asarray(estimate.family.link.inverse(values.clip(low, high).ravel()), dtype=float).reshape(values.shape)
    means[..., 1:].sort(axis=-1)
    means[(means[..., 0] < means[..., 1]) | (means[..., 0] > means[..., 2]), 1:] = np.nan  # across a pole
    return means
