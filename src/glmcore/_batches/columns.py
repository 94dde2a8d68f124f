"""Matrices with a column for each fit, read a few columns at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._design.columns.from_dask import is_dask, refuse_shuffled
from .._design.columns.from_libraries import open_frame
from .._design.columns.vectors import read_numbers
from .._sparse import check_sparse
from .._types import Array, Indices
from ..errors import InputError


def is_dask_array(values: Any) -> bool:
    return is_dask(values) and hasattr(values, "rechunk")


def read_columns(values: Any, name: str) -> Any:
    """As a two-dimensional NumPy, CSC or Dask array. A vector is one column."""
    if values is None:
        raise InputError(f"{name} is None. Give it a row for each observation and a column for each fit.")
    matrix: Any
    if hasattr(values, "tocsc"):
        from scipy.sparse import csc_array

        check_sparse(values, name)
        if values.ndim > 2:
            raise _wrong_shape(values, name)
        matrix = csc_array(values.reshape(-1, 1) if values.ndim == 1 else values)
        matrix.data = read_numbers(matrix.data, name)
        return matrix
    if is_dask_array(values):
        refuse_shuffled(values, name)
        matrix = values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
    else:
        matrix = read_numbers(values.to_numpy() if _is_one_pandas_block(values) else values, name)
    if matrix.ndim not in (1, 2):
        raise _wrong_shape(matrix, name)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _wrong_shape(matrix: Any, name: str) -> InputError:
    return InputError(f"{name} has shape {matrix.shape}. Give it a row an observation and a column for each fit.")


def _is_one_pandas_block(values: Any) -> bool:
    """Such a frame gives its numbers without a copy."""
    if not (hasattr(type(values), "iloc") and values.ndim == 2):
        return False
    kinds = set(values.dtypes)
    return len(kinds) == 1 and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds)


def column_labels(values: Any, name: str, count: int) -> Array:
    """A table's headings, or positions."""
    frame = open_frame(values, name)
    return np.arange(count) if frame is None else as_labels(list(frame.keys.values()))


def as_labels(items: list[Any]) -> Array:
    kinds = set(map(type, items))
    if len(kinds) == 1 and kinds <= {str, int, float, bool}:
        return np.array(items)
    return np.fromiter(items, object, len(items))


def take_columns(matrix: Any, which: Indices) -> Array:
    """Some columns, in increasing order, each contiguous and in the matrix's own dtype. They may be a view."""
    first = int(which[0])
    last = int(which[-1])
    part = matrix[:, first : last + 1] if last - first < len(which) else matrix[:, which]
    if hasattr(part, "toarray"):
        return np.asarray(part.toarray(order="F"))
    if is_dask_array(part):
        return take_columns(read_columns(part.compute(), "A Dask array"), np.arange(len(which)))
    # Gathering the rows first fetches each cache line once, and not once for each column.
    return np.asfortranarray(part if part.flags.f_contiguous else part.copy(order="K"))
