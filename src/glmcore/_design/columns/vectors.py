"""One argument of a call, from any library, as numbers or as a factor."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._sparse import check_sparse
from ..._types import Array
from ...errors import InputError
from .from_libraries import Frame, from_series, open_frame
from .from_numpy import from_array, is_readable
from .text_checks import least_numeric
from .values import Column, Factor


def read_column(values: Any, name: str, as_labels: bool = False) -> Column:
    """Numbers of any shape, with NaN for missing values, or a factor.

    `as_labels` says that the values will become levels. Dates, and whole numbers with gaps, then come as factors.
    """
    if is_readable(values) or isinstance(values, Factor):
        return values  # type: ignore[no-any-return]
    if isinstance(values, (np.ndarray, np.generic, list, tuple, int, float)):
        return from_array(values, name, as_labels)
    if hasattr(type(values), "tocsr"):
        check_sparse(values, name)
        return from_array(values.toarray(), name, as_labels)
    if (frame := open_frame(values, name)) is None:
        return from_series(values, name, as_labels)
    return _from_frame(frame, name)


def _from_frame(frame: Frame, name: str) -> Column:
    """A frame's only column, or its columns of numbers as a matrix."""
    titles = [f"Column {heading!r} of {name}" for heading in frame.keys]
    if frame.library is None:
        series = [frame.native[key] for key in frame.keys.values()]
    else:
        series = [frame.library.series_at(frame.native, position) for position in range(len(titles))]
    columns = list(map(read_column, series, titles))
    if len(columns) == 1:
        return columns[0]
    numbers = [read_numbers(column, title) for title, column in zip(titles, columns, strict=True)]
    return np.column_stack(numbers) if numbers else np.empty((frame.n, 0))


def read_numbers(values: Any, name: str, remedy: str = "Convert it to a numeric type.") -> Array:
    """Numbers of any shape, with NaN for missing values."""
    column = read_column(values, name)
    if not isinstance(column, Factor):
        return column
    if not (levels := column.used_levels(column.missing)):
        return np.full(len(column), np.nan)
    raise InputError(f"{name} holds labels, but must be numbers: see {least_numeric(levels, column)}. {remedy}")


def read_vector(values: Any, name: str, n: int) -> Array:
    """A number for each of n rows. A scalar stands for every row."""
    vector = read_numbers(values, name)
    if vector.shape == (n,):
        return vector
    if vector.ndim == 0:
        return np.broadcast_to(vector, n)
    if vector.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {vector.shape}. Give it one number for each of the {n:,} rows.")
    check_length(vector, name, n)
    return vector[:, 0]


def check_length(column: Column, name: str, n: int) -> None:
    if len(column) != n:
        raise InputError(f"{name} has length {len(column):,}, but the data have {n:,} rows. Give it one value a row.")


def check_not_empty(n: int) -> None:
    if not n:
        raise InputError("The data have no rows, so there is nothing to fit. Check any filter applied to them.")
