"""The engine for other packages: the C function table, and its two smaller pieces in Python."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from ._data.basis import Basis
from ._data.piece import Piece
from ._design.arrays import matrix_design
from ._design.blocks import Rows
from ._design.checks import explain_bad_values, refuse_non_finite
from ._design.columns.values import first
from ._design.columns.vectors import check_length, read_numbers
from ._design.prepare import prepare
from ._design.schema import Prepared
from ._kernel import kernel
from ._messages import at_row, check_indexes, check_order, labels_in
from ._types import Floats
from .errors import InputError
from .families import Family, get_family
from .links import Link

__all__ = ["Pass", "RowTerms", "get_include", "one_pass", "rows"]


class Pass(NamedTuple):
    """Sums over the rows, at dispersion 1. They add over any split of the rows."""

    deviance: float
    score: Floats
    information: Floats | None  # the expected one, X'WX


class RowTerms(NamedTuple):
    """For each row, at dispersion 1. The working response is eta + score / weight."""

    mean: Floats
    weight: Floats  # the working weight
    score: Floats  # d loglik / d eta


def get_include() -> str:
    """The folder that holds glmcore.h."""
    return os.path.join(os.path.dirname(__file__), "include")


def _read_family(family: str | Family, link: str | Link | None) -> Family:
    found = get_family(family, link)
    found._require_one_mean("This")
    return found


def _check_response(prepared: Prepared, family: Family, piece: Piece) -> None:
    """One quick pass clears ordinary values."""
    survey = piece.survey()
    ends = survey[[kernel.Y_LOW, kernel.Y_HIGH]]
    if survey[kernel.SPOILT] or not (survey[kernel.TOTAL_WEIGHT] > 0 and family.support.contains(ends).all()):
        explain_bad_values(prepared, family)


def one_pass(
    X: Any,
    y: Any,
    coef: Any,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    information: bool = True,
) -> Pass:
    """The deviance, score and X'WX at `coef`, from one reading of X. The arguments are those of `glmcore.fit`."""
    family = _read_family(family, link)
    prepared = prepare(X, y, family, weights=weights, offset=offset, intercept=intercept)
    check_order("coef", labels_in(coef), prepared.schema.names)
    coef = read_numbers(coef, "coef")
    width = prepared.rows.design.width
    if coef.shape != (width,):
        raise InputError(f"coef has shape {coef.shape}, but the model has {width} coefficients, any intercept first.")
    refuse_non_finite(coef, "coef", None)
    piece = Piece(prepared.rows, Basis(np.zeros(width)))
    _check_response(prepared, family, piece)
    request = kernel.WITH_DEVIANCE | (kernel.WITH_EXPECTED if information else 0)
    sums = piece.sums(family._model, piece.in_slots(coef), request)
    score = piece.score_of(sums)
    matrix = piece.matrix_of(sums).dense() if information else None
    totals = (sums[[kernel.DEVIANCE, kernel.CLOSENESS]], score, 0.0 if matrix is None else matrix)
    if not all(np.isfinite(total).all() for total in totals):
        explain_bad_values(prepared, family)
        raise InputError(f"coef gives some row a mean that {family!r} does not allow, or too large. Shorten the step.")
    return Pass(float(sums[kernel.DEVIANCE]), score, matrix)


def rows(
    eta: Any, y: Any, family: str | Family = "gaussian", *, link: str | Link | None = None, weights: Any = None
) -> RowTerms:
    """Each row's mean, working weight and score at `eta`, which includes any offset."""
    family = _read_family(family, link)
    prepared = prepare(None, y, family, weights=weights, intercept=False)
    model = family._model
    check_indexes({"eta": eta}, prepared.index)
    eta = read_numbers(eta, "eta")
    if eta.ndim != 1:
        raise InputError(f"eta has shape {eta.shape}. Give it one number a row.")
    check_length(eta, "eta", prepared.rows.design.n)
    piece = Piece(prepared.rows, Basis())
    _check_response(prepared, family, piece)
    if (outside := ~((eta > model.etas[0]) & (eta < model.etas[1]))).any():
        row = first(outside)
        raise InputError(f"eta is {eta[row]} {at_row(row)}, and {family!r} needs it in {model.etas}. Shorten the step.")
    prior = prepared.rows.weights
    weight, score = (piece.row_values(model, what, eta, prior) for what in (kernel.ROW_EXPECTED, kernel.ROW_SCORE))
    return RowTerms(piece.row_values(model, kernel.ROW_MEAN, eta), weight, score)


def _describe(
    name: str | None, link: str | None, parameter: float, columns: int, intercept: bool
) -> tuple[kernel.Data, kernel.Model]:
    """What a C workspace is made from: rows of the right shape, which each call points at its own arrays."""
    if name is None or columns < 0:
        raise InputError("A workspace needs the name of a family, and 0 or more columns.")
    family = _read_family(name, None)
    with_theta = family._is_ancillary and parameter == 0
    family = family._with_parameter(family._first_value if with_theta else parameter)
    blank = Rows(matrix_design(np.broadcast_to(0.0, (256, columns)), intercept))
    return kernel.Data(blank, with_theta=with_theta), get_family(family, link)._model


_TABLE = kernel.function_table(_describe)
