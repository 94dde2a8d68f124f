"""The table that a model was fitted to in memory, for columns that the model itself did not read."""

from __future__ import annotations

import numpy as np

from .._design.columns.tables import NamedColumns, require_table
from .._design.columns.values import Column, Factor, as_factor, positions
from .._design.schema import Prepared
from ..errors import InputError, RowsUnavailableError

COLUMNS_COMPARED = 3  # with the fit's own, before another is trusted


def _is_same(now: Column, before: Column) -> bool:
    if not isinstance(before, Factor):
        return not isinstance(now, Factor) and np.array_equal(now, before, equal_nan=True)
    present = slice(None) if before.missing is None else ~before.missing
    return np.array_equal(as_factor(now).recode(positions(before.levels))[present], before.codes[present])


def training_table(prepared: Prepared, wanted: str) -> NamedColumns:
    """The table, if its rows are still in order. One that was sorted in place has new arrays, so the fit's own are
    intact and no fingerprint shows it."""
    if prepared.inputs is None:
        raise InputError(f"{wanted} names a column, but the model was fitted to an array. Give a value for each row.")
    table = require_table(prepared.inputs if prepared.data is None else prepared.data, "data")
    shared = [(name, column) for name, column in prepared.inputs.items() if name in table]
    for name, column in sorted(shared, key=lambda pair: isinstance(pair[1], Factor))[:COLUMNS_COMPARED]:
        if table.n != len(column) or not _is_same(table.read(name, isinstance(column, Factor)), column):
            raise RowsUnavailableError(
                f"Column {name!r} has changed since the fit, so the rows may no longer match those of {wanted}. "
                "Fit again, or put the rows back in the order that they had."
            )
    return table
