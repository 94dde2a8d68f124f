"""A fit's results for each row: residuals, predictions and their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._design.blocks import LOG_OF_ZERO
from .._design.checks import check_design, refuse_non_finite, refuse_where
from .._design.columns.vectors import read_vector
from .._design.schema import Term
from .._host.memory import usable_memory
from .._inference import intervals
from .._inference.prediction import linear_predictor, not_estimable
from .._messages import at_row
from .._optimise.estimate import Estimate
from .._table import Table
from .._types import Array, Floats
from ..errors import AliasingWarning, InputError, SeparationWarning, warn
from ..families.base import RESIDUALS
from .fitted_model import FittedModel

RESIDUAL_KINDS = (*RESIDUALS, "anscombe", "quantile", "partial")


def check_result_size(what: str, rows: int, columns: int) -> None:
    if 8 * rows * columns > usable_memory() / 2:
        raise InputError(
            f"{what} would be {rows:,} by {columns:,}, which is {8e-9 * rows * columns:,.1f} GB: over half of the "
            "memory that this process may use. Fit fewer rows or columns."
        )


def residuals(estimate: Estimate, piece: Piece, eta: Floats, kind: str, terms: Sequence[Term], rng: Any) -> Floats:
    if kind in RESIDUALS:
        return piece.row_values(estimate.family._model, RESIDUALS[kind], eta, piece.rows.weights, out=eta)
    from .._inference.residuals import anscombe_residuals, partial_residuals, quantile_residuals  # loads scipy.special

    if kind == "partial":
        check_result_size("The partial residuals", len(eta), len(terms))
        return partial_residuals(estimate, piece, eta, terms)
    if kind == "anscombe":
        return anscombe_residuals(estimate, piece, eta)
    # A sampling weight has no part in its row's distribution.
    return quantile_residuals(estimate, Piece(piece.rows.as_repeats(), estimate.basis, piece.threads), eta, rng)


def checked_predictions(estimate: Estimate, piece: Piece, names: Sequence[str], mean: bool) -> Floats:
    """The predictions of rows that no fit has checked, with NaN in those that the data cannot predict."""
    rows, values = piece.rows, linear_predictor(estimate, piece, mean=mean)[0]
    if np.isnan(values).any():
        check_design(rows.design, names, rows.skip, allow_nan=True)
        refuse_non_finite(rows.offset, "offset", rows.skip, allow_nan=True)
    broken = not_estimable(estimate, piece)
    if broken is not None and broken.any():
        values[broken] = np.nan
        warn(
            f"{broken.sum():,} of the rows, the first {at_row(int(broken.argmax()))}, break a relation that held "
            "among the training columns. The data cannot predict them, so they are NaN.",
            AliasingWarning,
        )
    if estimate.separation is not None:
        _warn_of_limits(linear_predictor(estimate, piece)[0] if mean else values, values)
    return values


def _warn_of_limits(eta: Floats, values: Floats) -> None:
    """Warn of the rows whose linear predictor is infinite, unless their prediction is NaN."""
    at_limit = np.isinf(eta if eta.ndim == 2 else eta[:, None]).any(axis=1)
    at_limit &= ~np.isnan(values if values.ndim == 1 else values[:, 0])
    if at_limit.any():
        warn(
            f"{at_limit.sum():,} of the rows, the first {at_row(int(at_limit.argmax()))}, are predicted at a limit, "
            "such as a mean of exactly 0, because coefficients of the fit diverge: see `separated`. For finite "
            "predictions, merge or drop those columns, or fit with a penalty.",
            SeparationWarning,
        )


def with_log_of_zero(eta: Floats) -> Floats:
    """The linear predictor, with minus infinity in place of its finite stand-in for rows of no exposure."""
    eta[eta <= LOG_OF_ZERO] = -np.inf
    return eta


def _observation_weights(piece: Piece, weights: Any) -> Array:
    rows = piece.rows
    if weights is None:
        return np.ones(rows.design.n) if rows.weights is None else rows.weights
    given = read_vector(weights, "weights", rows.design.n)
    refuse_non_finite(given, "weights", rows.skip, allow_nan=True)
    refuse_where(given, lambda part: part < 0, "weights", rows.skip, "Weights cannot be negative.")
    return given


def interval_table(fit: FittedModel, piece: Piece, eta: Floats, target: str, level: float, weights: Any) -> Table:
    """`target` is "link", "mean" or "observation"."""
    estimate, robust = fit._estimate, fit._robust
    if target == "observation":
        se, weights = intervals.predictor_se(estimate, robust, piece, eta), _observation_weights(piece, weights)
        columns = intervals.observation_interval(estimate, piece, eta, se, level, weights)
    else:
        columns = intervals.confidence_interval(estimate, robust, piece, eta, level, mean=target == "mean")
    if target == "link" and fit._has_exposure:
        columns |= {name: with_log_of_zero(columns[name]) for name in ("estimate", "lower", "upper")}
    subject = {"link": "the linear predictor", "mean": "the mean", "observation": "a new observation"}[target]
    classes = fit.classes[target == "link" :] if fit.classes and eta.ndim == 2 else ()
    return Table(columns, f"{100 * level:.10g}% intervals for {subject}", classes, fit._wald_notes())
