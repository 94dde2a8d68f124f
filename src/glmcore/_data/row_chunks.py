"""Results for each row of data that come in chunks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import iadd
from typing import Any

import numpy as np

from .._table import Table
from .._types import Array
from ..errors import import_extra
from .chunks import Parts
from .dask import Partitions

KEEP_REMEDY = "Ask predict for each row's key too, as in keep=['id']"


def _in_a_list(chunk: Any) -> list[Any]:
    return [chunk]


class RowChunks:
    """A result for each row, computed as it is used. Iterate for its chunks, in order, or `compute` it whole."""

    def __init__(self, parts: Parts[Any]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def compute(self) -> Any:
        """All rows in memory, as one array or Table."""
        chunks = self._parts.map(_in_a_list).fold(iadd)
        if isinstance(head := chunks[0], Table):
            return head._like({name: np.concatenate([chunk[name] for chunk in chunks]) for name in head})
        return np.concatenate(chunks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.compute(), dtype=dtype)

    def __repr__(self) -> str:
        return "<RowChunks: iterate for the chunks, or call compute() for all rows>"


def lazily(parts: Parts[Any], row_shape: tuple[int, ...] | None, lengths: Sequence[float] | None) -> Any:
    """A Dask array if the parts are Dask's, and otherwise RowChunks. Tables have no `row_shape`."""
    if not isinstance(parts, Partitions) or row_shape is None:
        return RowChunks(parts)
    da = import_extra("dask.array", "dask")
    blocks = parts.delayed()
    shapes = [(n, *row_shape) for n in lengths or [np.nan] * len(blocks)]
    return da.concatenate([da.from_delayed(block, shape, float) for block, shape in zip(blocks, shapes, strict=True)])
