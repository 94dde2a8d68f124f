"""The arguments of `fit` as rows for the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import InputError
from .arrays import ArraySchema, matrix_design, read_matrix
from .blocks import Rows
from .missing import Gaps
from .response import ResponseRules, read_response, set_response
from .schema import Labels, Prepared
from .vectors import check_indexes, check_length, read_vector

_LABELS = Labels()


def prepare(
    X: Any,
    y: Any,
    family: ResponseRules,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "raise",
) -> Prepared:
    """Check types and shapes. Values are left to the kernel, and to `explain_bad_values` if it objects."""
    gaps = Gaps(missing)
    if intercept not in (True, False):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    if type(X) is not np.ndarray or type(y) is not np.ndarray or not (weights is freq_weights is offset is None):
        check_indexes({"X": X, "y": y, "weights": weights, "freq_weights": freq_weights, "offset": offset})
    response = read_response(y, "y", family)
    matrix = np.empty((len(response), 0)) if X is None else read_matrix(X)
    n, width = matrix.shape
    if not n:
        raise InputError("The data have no rows, so there is nothing to fit. Check any filter applied to them.")
    check_length(response, "y", n)
    schema = ArraySchema(width, bool(intercept))
    rows = Rows(matrix_design(matrix, schema.intercept))
    gaps.look(response, "y")
    if gaps.drop:
        gaps.look_at_design(rows.design, schema.names)
    for name, values in (("weights", weights), ("freq_weights", freq_weights), ("offset", offset)):
        if values is not None:
            setattr(rows, name, vector := read_vector(values, name, n))
            gaps.look(vector, name)
    gaps.check_some_left()
    rows.skip = gaps.skip
    classes = set_response(rows, response, family, _LABELS)
    return Prepared(rows, schema, _LABELS, classes, gaps.report())
