"""The marginal effects of variables that are columns of the design, all from the same few passes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations_with_replacement, permutations

import numpy as np

from .._inference.classes import one_predictor
from .._inference.positions import flat_positions, unit_rows
from .._inference.row_values import informative_values
from .._kernel import kernel
from .._results.fit import Fit
from .._types import Floats, Indices
from ..families.base import overrides
from ..links import Link
from .counterfactuals import Counterfactuals, Effect


def mean_slopes(fit: Fit, rows: Counterfactuals, columns: Indices) -> Iterator[tuple[Floats, Floats]]:
    """Each effect and its standard error: b_j m, where m is the average mu'. The gradient is b_j q + m e_j."""
    estimate, piece = fit._estimate, rows.piece
    slopes = rows.weighted(piece, kernel.ROW_SLOPE, rows.eta, rows.shares)
    if overrides(estimate.family.link, Link, "inverse_second_derivative"):
        bends = rows.weighted(piece, kernel.ROW_SECOND_DERIVATIVE, rows.eta, rows.shares)
    else:
        step = 1e-5 * np.maximum(np.abs(np.nan_to_num(rows.eta, posinf=1, neginf=1)), 1e-2)
        high, low = (rows.weighted(piece, kernel.ROW_SLOPE, rows.eta + side * step, rows.shares) for side in (1, -1))
        bends = (high - low) / (2 * step)
    m, q = slopes.sum(), piece.score_of(piece.products(u=bends))
    vq, b, se = fit._raw_covariance_times(q), estimate.coef[columns], fit._flat_se[columns]
    unit = np.where(estimate.is_fixed, 1.0, estimate.unit_se)[columns]  # in which squares cannot overflow
    shared, size = estimate.basis.to_caller(vq)[columns] / unit, b / unit
    errors = unit * np.sqrt(size * size * (q @ vq) + 2 * size * m * shared + (m * se / unit) ** 2)
    known = np.isfinite(b)
    if estimate.aliasing is not None:  # a column in a relation cannot move by its own spread while the others stay
        total = informative_values(estimate, piece, kernel.ROW_EXPECTED, rows.eta, piece.rows.total_weights()).sum()
        spread = 1 / (unit * np.sqrt(total))
        known &= np.abs(estimate.aliasing.probe[columns]) * spread <= 1
    return zip(*np.where(known, [b * m, errors], np.nan)[..., None], strict=True)


def class_slopes(fit: Fit, rows: Counterfactuals, columns: Indices) -> Iterator[Effect]:
    """M b_j, where M is the average derivative of the probabilities in the predictors, and b_j has one a class."""
    estimate, mu = fit._estimate, np.exp(rows.eta.T)
    single, count, width = one_predictor(estimate, rows.piece), len(mu), len(fit.names)
    mu[:, rows.shares == 0] = 0
    weighted = mu * rows.shares
    slopes = (np.diag(weighted.sum(axis=1)) - weighted @ mu.T)[:, 1:]
    bends = np.empty((count, count, count, width))  # the gradient of M, which is symmetric in its three classes
    for k, m, r in combinations_with_replacement(range(count), 3):
        second = weighted[k] * (((k == m) - mu[m]) * ((k == r) - mu[r]) - mu[m] * ((m == r) - mu[r]))
        bends[tuple(zip(*permutations((k, m, r)), strict=True))] = single.score_of(single.products(u=second))
    for j, b in zip(columns, fit.coef[columns], strict=True):
        picks = estimate.basis.row_from_caller(unit_rows(len(estimate.finite), flat_positions(estimate, j[None])))
        yield Effect(slopes @ b, np.tensordot(b, bends[1:, :, 1:], 1).reshape(count, -1) + slopes @ picks)
