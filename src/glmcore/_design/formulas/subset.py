"""The rows that an expression such as "age >= 18" chooses."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ...errors import InputError
from ..columns.tables import NamedColumns
from ..columns.values import Column, Factor, either, missing_rows
from ..expressions.comparisons import check_compared_text, compared_labels
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, has_to_learn, lookups
from ..terms.parts import Request


class _Unchosen(Sample):
    """Rows before a subset is taken, which may be meant to leave out the infinite ones."""

    allows_infinity = True


def chosen_rows(request: Request, table: NamedColumns) -> Column:
    """True or False for each row, and missing where a column that the expression reads is."""
    if isinstance(request.node, Lookup):
        return table.read(request.node.name, True)
    columns = {lookup: table.read(*lookup) for lookup in lookups(request.node)}
    gaps = reduce(either, map(missing_rows, columns.values()), None)
    sample = _Unchosen(columns, table.n, gaps)
    if not sample.n_kept:
        return Factor(np.zeros(table.n, np.int8), (), gaps)
    check_compared_text(compared_labels([request.node], columns), columns, gaps)
    node = sample.learn(request.node, request.name).node if has_to_learn(request.node) else request.node
    flags = sample.value(node, request.name)
    if isinstance(flags, Factor) or flags.dtype.kind != "b" or flags.ndim != 1:
        raise InputError(f"{request.name} must be True or False for each row. Write a comparison, such as x > 0.")
    return flags if gaps is None else Factor(flags.view(np.int8), (False, True), gaps)
