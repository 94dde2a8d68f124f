"""The arguments of `fit` as rows for the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._messages import check_indexes
from ..errors import InputError
from ..families import Family
from .arrays import ArraySchema, matrix_design, read_matrix
from .blocks import Design, Rows
from .columns.from_libraries import open_frame
from .columns.tables import NamedColumns, open_table
from .columns.values import Column
from .columns.vectors import check_length, check_not_empty, read_vector
from .missing import Gaps
from .response import read_response, set_response
from .schema import Labels, Prepared, Schema

_LABELS = Labels()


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
    gaps = Gaps(missing)
    if intercept not in (True, False):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    source = None if type(X) is np.ndarray and X.dtype.names is None else open_table(X, "X")
    vectors = {"weights": weights, "freq_weights": freq_weights, "offset": offset}
    if source is not None:
        source.check_indexes(source.names, {"y": y, **vectors})
    elif type(X) is not np.ndarray or type(y) is not np.ndarray or not (weights is freq_weights is offset is None):
        check_indexes({"X": X, "y": y, **vectors})
    response = read_response(y, "y", family)
    if source is None:
        matrix = np.empty((len(response), 0)) if X is None else read_matrix(X)
    n = matrix.shape[0] if source is None else source.n
    check_not_empty(n)
    check_length(response, "y", n)
    gaps.look(response, "y")
    for name, values in vectors.items():
        if values is not None:
            vectors[name] = read_vector(values, name, n)
            gaps.look(vectors[name], name)

    schema: Schema
    if source is None:
        schema = ArraySchema(matrix.shape[1], bool(intercept), type(matrix) is not np.ndarray)
        design, inputs = matrix_design(matrix, schema.intercept), None
        if gaps.drop:
            gaps.look_at_design(design, schema.names)
        gaps.check_some_left()
    else:
        schema, design, inputs = _table_design(source, bool(intercept), all_levels, gaps)
    rows = Rows(design, None, vectors["weights"], vectors["freq_weights"], vectors["offset"], gaps.skip)
    counts = open_frame(y, "y") if family.response == "multinomial" else None
    classes = set_response(rows, response, family, _LABELS, () if counts is None else tuple(counts.keys))
    return Prepared(rows, schema, _LABELS, classes, gaps.report(), inputs, None if source is None else X)


def _table_design(
    source: NamedColumns, intercept: bool, all_levels: bool, gaps: Gaps
) -> tuple[Schema, Design, dict[str, Column]]:
    # Imported here, to keep them out of `import glmcore`.
    from .expressions.sample import Sample
    from .expressions.trees import Lookup
    from .terms.learning import learn_table, read_inputs
    from .terms.parts import Request

    requests = [Request(name, Lookup(name)) for name in source.names]
    columns = read_inputs(source, requests, gaps, in_formula=False)
    gaps.check_some_left()
    return learn_table(Sample(columns, source.n, gaps.skip), intercept, all_levels)
