"""Data that are read a chunk at a time: what counts as such, and each library's chunks.

`Inputs` cuts the arguments of a call into `Chunk`s. It knows nothing of models, so fits and predictions share it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._design.columns.from_dask import is_dask
from ..._design.columns.from_numpy import is_readable
from ...errors import InputError

MOST_CONVERTED = 2**24  # values of a memory map that are converted at once


def is_lazy(data: Any) -> bool:
    """Whether this is Dask's, a Polars lazy frame or a PyArrow dataset."""
    kind = type(data)
    is_query = kind.__name__ == "LazyFrame" and kind.__module__.startswith("polars")
    return kind is not np.ndarray and (is_query or is_dask(data) or hasattr(kind, "scanner"))


def is_in_pieces(data: Any) -> bool:
    """Whether this is lazy, or a large map that needs converting."""
    if type(data) is np.memmap:
        return bool(data.size > MOST_CONVERTED) and not is_readable(np.asarray(data))
    return is_lazy(data)


def check_persist(persist: object) -> None:
    if not (persist is None or isinstance(persist, bool | np.bool_)):
        raise InputError(f"persist must be True, False or None, not {persist!r}.")
