"""The check of a caller's sparse matrix. SciPy trusts its indices, and crashes if it converts one with bad ones."""

from __future__ import annotations

from copy import copy
from typing import Any

from .errors import InputError


def _check_indices(matrix: Any) -> None:
    """Raise ValueError, without following any index."""
    if matrix.format == "lil":
        if list(map(len, matrix.rows)) != list(map(len, matrix.data)) or len(matrix.rows) != matrix.shape[0]:
            raise ValueError("its rows and data differ in length")
        _check_indices(matrix.tocsr())
    elif matrix.format == "dok":
        matrix.tocoo()
    elif matrix.format == "coo":
        type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format == "dia":
        type(matrix)((matrix.data, matrix.offsets), shape=matrix.shape)
    else:
        copy(matrix).check_format(full_check=True)  # which writes to the object, though not to its arrays
        if matrix.indptr[-1] <= 0 and matrix.indptr.any():  # SciPy looks no further into a matrix that seems empty
            raise ValueError("indptr must be a non-decreasing sequence")


def check_sparse(values: Any, name: str) -> None:
    """Refuse a sparse matrix, of any format, whose indices do not fit its shape. Anything else passes."""
    if hasattr(type(values), "tocsr"):
        try:
            _check_indices(values)
        except ValueError as error:
            raise InputError(f"{name} is not a valid sparse matrix: {error}. Build it again.") from error
