"""The arguments of `fit` as rows for the kernel."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from .._messages import check_indexes
from ..errors import InputError
from ..families import Family
from .arrays import ArraySchema, matrix_design, read_matrix
from .blocks import Design, Rows
from .columns.from_libraries import open_frame
from .columns.from_numpy import is_readable
from .columns.tables import NamedColumns, open_table
from .columns.values import Column
from .columns.vectors import check_length, check_not_empty
from .missing import Gaps
from .response import read_response, set_response, wants_labels
from .schema import Labels, Prepared, Schema

_LABELS = Labels()
_Columns: TypeAlias = "tuple[Schema, Design, dict[str, Column] | None]"  # the last is a table's variables


def prepare(
    X: Any,
    y: Any,
    family: Family,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    all_levels: bool = False,
) -> Prepared:
    """Check types and shapes. Values are left to the kernel, and to `explain_bad_values` if it objects.

    With `all_levels`, a table's factors have no baseline.
    """
    if missing == "raise" and type(intercept) is bool and _are_ready(X, y, weights, freq_weights, offset, family):
        rows = Rows(matrix_design(X, intercept), y, weights, freq_weights, offset)
        return Prepared(rows, ArraySchema(X.shape[1], intercept), _LABELS)

    gaps, given = Gaps(missing), {"weights": weights, "freq_weights": freq_weights, "offset": offset}
    if intercept not in (True, False):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    if (table := open_table(X, "X")) is None:
        check_indexes({"X": X, "y": y, **given})
    else:
        table.check_indexes(table.names, {"y": y, **given})
    response = read_response(y, "y", family)
    if table is None:
        matrix = np.empty((len(response), 0)) if X is None else read_matrix(X)
    n = matrix.shape[0] if table is None else table.n
    check_not_empty(n)
    check_length(response, "y", n)
    gaps.look(response, "y")
    vectors = [gaps.read_vector(values, name, n) for name, values in given.items()]
    if table is None:
        schema, design, inputs = _matrix_design(matrix, bool(intercept), gaps)
    else:
        schema, design, inputs = _table_design(table, bool(intercept), all_levels, gaps)
    rows = Rows(design, None, vectors[0], vectors[1], vectors[2], gaps.skip)
    counts = open_frame(y, "y") if family.response == "multinomial" else None
    classes = set_response(rows, response, family, _LABELS, () if counts is None else tuple(counts.keys))
    return Prepared(rows, schema, _LABELS, classes, gaps.report(), inputs, None if table is None else X)


def _are_ready(X: Any, y: Any, weights: Any, freq_weights: Any, offset: Any, family: Family) -> bool:
    """Whether the arguments are already what the kernel reads, so that there is nothing to convert or refuse."""
    if y is None or not (is_readable(X) and X.ndim == 2 and len(X)) or wants_labels(family):
        return False
    shape = (len(X),)
    for vector in (y, weights, freq_weights, offset):
        if vector is not None and not (is_readable(vector) and vector.shape == shape):
            return False
    return True


def _matrix_design(matrix: Any, intercept: bool, gaps: Gaps) -> _Columns:
    schema = ArraySchema(matrix.shape[1], intercept, type(matrix) is not np.ndarray)
    design = matrix_design(matrix, intercept)
    if gaps.drop:
        gaps.look_at_design(design, schema.names)
    gaps.check_some_left()
    return schema, design, None


def _table_design(table: NamedColumns, intercept: bool, all_levels: bool, gaps: Gaps) -> _Columns:
    # Imported here, to keep them out of `import glmcore`.
    from .expressions.sample import Sample
    from .expressions.trees import Lookup
    from .terms.learning import learn_table, read_inputs

    columns = read_inputs(table, map(Lookup, table.names), gaps, in_formula=False)
    gaps.check_some_left()
    return learn_table(Sample(columns, table.n, gaps.skip), intercept, all_levels)
