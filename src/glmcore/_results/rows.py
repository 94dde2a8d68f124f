"""A fit's results for each row: residuals, predictions and their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._data.training_table import training_table
from .._design.blocks import LOG_OF_ZERO
from .._design.checks import check_design, refuse_non_finite, refuse_where
from .._design.columns.tables import require_table
from .._design.columns.vectors import read_vector
from .._host.memory import usable_memory
from .._inference import intervals
from .._likelihoods import PartLikelihood, likelihood_of
from .._messages import at_row
from .._optimise.estimate import Estimate
from .._table import Table
from .._types import Array, Floats, Mask
from ..errors import AliasingWarning, InputError, SeparationWarning, warn
from ..families.base import RESIDUALS
from .fitted_model import FittedModel
from .new_rows import check_labels, new_piece
from .training import Training

RESIDUAL_KINDS = (*RESIDUALS, "anscombe", "quantile", "partial")


def check_result_size(what: str, rows: int, columns: int) -> None:
    if 8 * rows * columns > usable_memory() / 2:
        raise InputError(
            f"{what} would be {rows:,} by {columns:,}, which is {8e-9 * rows * columns:,.1f} GB: over half of the "
            "memory that this process may use. Fit fewer rows or columns."
        )


def residuals(fit: FittedModel, kind: str) -> Floats:
    return fit._likelihood.residuals(*fit._rows("residuals").each_row(), kind)


def quantile_residuals(fit: FittedModel, uniforms: Any) -> Floats:
    from .._inference import residuals  # which loads scipy.special

    piece, eta = fit._rows("residuals").each_row()
    piece = Piece(piece.rows.as_repeats(), piece.basis, piece.threads)  # A sampling weight shapes no distribution.
    return residuals.quantile_residuals(fit._estimate, piece, eta, np.asarray(uniforms))


def term_centres(training: Training) -> Floats:
    from .._inference import residuals

    return residuals.term_centres(training.estimate, training.source(design=False), training.prepared.schema.terms)


def partial_residuals(fit: FittedModel, centres: Floats) -> Floats:
    from .._inference import residuals

    piece, eta = fit._rows("residuals").each_row()
    check_result_size("The partial residuals", len(eta), len(centres))
    return residuals.partial_residuals(fit._estimate, piece, eta, fit._schema.terms, centres)


def _predicted_rows(
    fit: FittedModel, X: Any, offset: Any, exposure: Any, unseen: str, mean: bool, random: bool
) -> tuple[Piece, Floats]:
    if X is None and offset is None and exposure is None and random:
        return fit._rows("predict without X").each_row(mean=mean)
    piece = new_piece(fit, X, offset, exposure, unseen)
    if not random:
        piece = Piece(replace(piece.rows, design=piece.rows.design.without_random()), piece.basis, piece.threads)
    return piece, _checked_predictions(fit._estimate, piece, fit._schema.names, mean)


def predictions(
    fit: FittedModel,
    X: Any,
    offset: Any = None,
    exposure: Any = None,
    *,
    mean: bool,
    unseen: str = "raise",
    random: bool = True,
    part: str | None = None,
) -> Floats:
    check_labels(fit, X, offset=offset, exposure=exposure)
    values = _predicted_rows(fit, X, offset, exposure, unseen, mean and part is None, random)[1]
    if part is not None:
        values = PartLikelihood(fit._estimate).part(values, part, mean=mean)
    return with_log_of_zero(values) if fit._has_exposure and not mean else values


def _checked_predictions(estimate: Estimate, piece: Piece, names: Sequence[str], mean: bool) -> Floats:
    """The predictions of rows that no fit has checked, with NaN in those that the data cannot predict."""
    rows = piece.rows
    values = likelihood_of(estimate).predictor(piece, mean=mean)[0]
    if np.isnan(values).any():
        check_design(rows.design, names, rows.skip, allow_nan=True)
        refuse_non_finite(rows.offset, "offset", rows.skip, allow_nan=True)
    broken = likelihood_of(estimate).not_estimable(piece)
    if broken is not None and broken.any():
        values[broken] = np.nan
        warn(
            f"{broken.sum():,} of the rows, the first {at_row(int(broken.argmax()))}, break a relation that held "
            "among the training columns. The data cannot predict them, so they are NaN.",
            AliasingWarning,
        )
    if estimate.separation is not None:
        _warn_of_limits(likelihood_of(estimate).at_limit(piece), values)
    return values


def _warn_of_limits(at_limit: Mask, values: Floats) -> None:
    """Warn of those rows, unless their prediction is NaN."""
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


def interval_table(
    fit: FittedModel,
    X: Any,
    offset: Any,
    exposure: Any,
    weights: Any,
    *,
    target: str,
    level: float,
    unseen: str,
    random: bool,
    part: str | None,
) -> Table:
    """`target` is "link", "mean" or "observation"."""
    check_labels(fit, X, offset=offset, exposure=exposure, weights=weights)
    piece, eta = _predicted_rows(fit, X, offset, exposure, unseen, False, random)
    estimate = fit._estimate
    robust = fit._robust
    if isinstance(weights, str):
        table = training_table(fit._rows("weights").prepared, "weights") if X is None else require_table(X, "X")
        weights = table.read(weights)
    reach = fit._prediction_reach(piece, level)
    if target == "observation":
        weights = _observation_weights(piece, weights)
        columns = intervals.observation_interval(estimate, robust, piece, eta, level, weights, reach)
    elif part is not None:
        errors = intervals.PredictorErrors(estimate, robust, piece)
        columns = PartLikelihood(estimate).part_interval(piece, eta, part, errors, reach, mean=target == "mean")
    else:
        columns = intervals.confidence_interval(estimate, robust, piece, eta, reach, mean=target == "mean")
    if target == "link" and fit._has_exposure:
        columns |= {name: with_log_of_zero(columns[name]) for name in ("estimate", "lower", "upper")}
    subject = {"link": "the linear predictor", "mean": "the mean", "observation": "a new observation"}[target]
    subject += f" of the {part} part" * (part is not None)
    classes = fit._likelihood.headings(fit.classes, mean=target != "link") if part is None else ()
    return Table(columns, f"{100 * level:.10g}% intervals for {subject}", classes, fit._wald_notes())
