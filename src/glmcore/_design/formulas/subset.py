"""The rows that an expression such as "age >= 18" chooses, and those in which cbind(...) has trials."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..._types import Array
from ...errors import InputError
from ..columns.tables import NamedColumns
from ..columns.values import Column, Factor, either, missing_rows
from ..expressions.comparisons import check_compared_text, compared_labels
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, has_to_learn, lookups
from ..per_row import trials_of
from ..terms.parts import PartRequest


class _Unchosen(Sample):
    """Rows before a subset is taken, which may be meant to leave out the infinite ones."""

    allows_infinity = True

    def __init__(self, request: PartRequest, table: NamedColumns) -> None:
        columns = {lookup: table.read(*lookup) for lookup in lookups(request.node)}
        super().__init__(columns, table.n, reduce(either, map(missing_rows, columns.values()), None))


def rows_with_trials(response: PartRequest, table: NamedColumns) -> Array:
    """False where all the counts are 0. A row with a gap has True, so that it counts as incomplete."""
    sample = _Unchosen(response, table)
    found = trials_of(sample.value(response.node, response.name)) if sample.n_kept else {}
    flags = found.get("trials", np.ones(table.n, bool))
    return flags if sample.skip is None else flags | sample.skip


def chosen_rows(request: PartRequest, table: NamedColumns) -> Column:
    """True or False for each row, and missing where a column that the expression reads is."""
    if isinstance(request.node, Lookup):
        return table.read(request.node.name, True)
    sample = _Unchosen(request, table)
    columns = sample.columns
    gaps = sample.skip
    if not sample.n_kept:
        return Factor(np.zeros(table.n, np.int8), (), gaps)
    check_compared_text(compared_labels([request.node], columns), columns, gaps)
    node = sample.learn(request.node, request.name).node if has_to_learn(request.node) else request.node
    flags = sample.value(node, request.name)
    if isinstance(flags, Factor) or flags.dtype.kind != "b" or flags.ndim != 1:
        raise InputError(f"{request.name} must be True or False for each row. Write a comparison, such as x > 0.")
    return flags if gaps is None else Factor(flags.view(np.int8), (False, True), gaps)
