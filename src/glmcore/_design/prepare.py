"""The arguments of `fit` as rows for the kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._messages import first_index
from ..errors import InputError
from ..families import Family
from .absorb import check_absorb, with_absorbed
from .arrays import ArraySchema, matrix_design, read_matrix
from .blocks import Rows
from .columns.from_libraries import open_frame
from .columns.from_numpy import is_readable
from .columns.tables import check_row_labels, open_table
from .columns.vectors import check_length, check_not_empty
from .missing import Gaps
from .part_columns import with_part_columns
from .per_row import Vectors, complete_rows, has_zero, normalised, only_given, read_per_row, trials_of, weightless
from .response import read_response, wants_labels, warn_of_lost_order
from .schema import Coverage, Labels, Prepared, Schema

_LABELS = Labels()
_READ_BY_KERNEL = ("weights", "freq_weights", "offset")


def prepare(
    X: Any,
    y: Any,
    family: Family,
    *,
    intercept: bool = True,
    missing: str = "raise",
    coverage: Coverage | None = None,
    absorb: Any = None,
    parts: Mapping[str, Any] | None = None,
    **per_row: Any,
) -> Prepared:
    """Check types and shapes. Values are left to the kernel, and to `explain_bad_values` if it objects.

    `coverage` is that of any penalty. `per_row` has any of the arguments in `PER_ROW`.
    `parts` has what was given for later parts of the likelihood.
    """
    given = per_row and only_given(per_row)
    if later := family.parts[1:]:
        check_absorb(absorb, family)
        X = with_part_columns(X, parts or {}, later)
    elif missing == "raise" and type(intercept) is bool and absorb is None and _are_ready(X, y, given, family):
        rows = Rows(matrix_design(X, intercept), y, **given)
        return Prepared(rows, ArraySchema(X.shape[1], intercept), _LABELS)
    return _converted(*with_absorbed(X, absorb), y, given, family, intercept, Gaps(missing), coverage)


def _converted(
    X: Any,
    absorbed: tuple[str, ...],
    y: Any,
    given: Mapping[str, Any],
    family: Family,
    intercept: bool,
    gaps: Gaps,
    coverage: Coverage | None,
) -> Prepared:
    """`prepare` for arguments that need converting, or that may have rows to leave out."""
    if intercept not in (True, False):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    table = open_table(X, "X")
    check_row_labels(X, table, {"y": y, **given})
    response = read_response(y, "y", family)
    warn_of_lost_order(getattr(y, "dtype", None), "y", family)
    if table is None:
        matrix = np.empty((len(response), 0)) if X is None else read_matrix(X)
    n = matrix.shape[0] if table is None else table.n
    check_not_empty(n)
    check_length(response, "y", n)
    vectors = {argument: read_per_row(argument, values, argument, n) for argument, values in given.items()}
    vectors |= trials_of(response)
    gaps.leave_out(vectors)
    gaps.look(response, "y")
    for argument, vector in vectors.items():
        gaps.look_at_vector(argument, vector, argument)
    if table is None:
        schema, rows = _matrix_rows(matrix, bool(intercept), gaps, vectors, family.parts[1:])
        inputs = None
    else:
        from .terms.learning import table_rows  # Imported here, to keep it out of `import glmcore`.

        schema, rows, inputs = table_rows(table, absorbed, bool(intercept), coverage, gaps, vectors, family.parts[1:])
    counts = open_frame(y, "y") if family.response == "multinomial" else None
    headings = () if counts is None else tuple(counts.keys)
    scaled = normalised(vectors, _LABELS, gaps.skip, n)
    classes = complete_rows(rows, response, scaled, family, _LABELS, headings)
    prepared = Prepared(rows, schema, _LABELS, classes, gaps.report(), inputs, None if table is None else X)
    prepared.index = first_index(X, y, given)
    return prepared


def _are_ready(X: Any, y: Any, given: Mapping[str, Any], family: Family) -> bool:
    """Whether the arguments are already what the kernel reads, so that there is nothing to convert or leave out."""
    if not (is_readable(X) and X.ndim == 2 and len(X) and is_readable(y)) or wants_labels(family):
        return False
    shape = (len(X),)
    for argument, vector in given.items():
        if not (argument in _READ_BY_KERNEL and is_readable(vector) and vector.shape == shape):
            return False
        if argument != "offset" and has_zero(vector):
            return False
    return bool(y.shape == shape)


def _matrix_rows(
    matrix: Any, intercept: bool, gaps: Gaps, vectors: Vectors, later: tuple[str, ...]
) -> tuple[Schema, Rows]:
    schema = ArraySchema(matrix.shape[1], intercept, type(matrix) is not np.ndarray, later)
    design = schema.design(matrix)
    if gaps.drop:
        gaps.look_at_design(design, schema.names)
    gaps.check_some_left(vectors)
    return schema, Rows(design, skip=gaps.skip, weightless=weightless(vectors))
