"""The `keep` argument of predictions: columns of the data that are returned beside the result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._design.columns.values import Factor, decoded
from .._design.columns.vectors import read_column
from .._table import Table
from .._types import Array
from ..errors import InputError
from .fitted_model import FittedModel


def read_keep(keep: Any) -> tuple[str, ...]:
    names = tuple(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else (keep,)
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"keep must be the names of columns, such as ['id'], but it holds {name!r:.40}.")
    return tuple(map(str, dict.fromkeys(names)))


def _as_array(values: Any, name: str) -> Array:
    """A copy in NumPy's nearest type. Whole numbers with gaps become objects, since as floats long ids would change."""
    if hasattr(getattr(values, "type", None), "index_type"):  # NumPy would get a label for an Arrow dictionary's null.
        values = values.cast(values.type.value_type)
    array = None if isinstance(values, Factor | np.ma.MaskedArray) else np.array(values)
    if array is not None and array.dtype.kind != "f":
        return array
    column = read_column(values, f"Column {name!r}", as_labels=True)
    if not isinstance(column, Factor):
        return np.array(column)
    return decoded(column) if column.missing is None else np.where(column.missing, np.array(None), decoded(column))


def with_kept(result: Array | Table, columns: Mapping[str, Any], fit: FittedModel) -> Table:
    """These columns, as their library holds them, and then the result for the same rows."""
    if not isinstance(result, Table):
        is_mean = result.shape[1:] != (len(fit._likelihood.headings(fit.classes, mean=False)),)
        shown = fit._likelihood.headings(fit.classes, mean=is_mean) if result.ndim > 1 else ()
        result = Table({"prediction": result}, classes=shown)
    for name in columns.keys() & result.keys():
        raise InputError(f"keep names the column {name!r}, and so does the result. Rename the data's.")
    kept = {name: _as_array(values, name) for name, values in columns.items()}
    repeated = {name: np.full(result.n_rows, values) for name, values in kept.items() if not values.ndim}
    return result._like({**kept, **repeated, **result})
