"""Results for each row of data that come in chunks. Each chunk's are the ordinary Fit's, worked out when wanted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._design.arrays import ArraySchema
from .._design.columns.vectors import read_numbers
from .._design.schema import Schema
from .._reading.chunk import Chunk, located
from .._reading.inputs import Inputs
from .._sources.chunks import Parts
from .._sources.dask import Partitions
from .._table import Table
from .._types import Array
from ..errors import import_extra
from .new_rows import exposure_for, schema_for

if TYPE_CHECKING:
    from .fit import Fit
    from .training import Training


class RowChunks:
    """A result for each row, computed as it is used. Iterate for its chunks, in order, or `compute` it whole."""

    def __init__(self, parts: Parts[Any]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def compute(self) -> Any:
        """All rows in memory, as one array or Table."""
        chunks = list(self)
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
    da, blocks = import_extra("dask.array", "dask"), parts.delayed()
    shapes = [(n, *row_shape) for n in lengths or [np.nan] * len(blocks)]
    return da.concatenate([da.from_delayed(block, shape, float) for block, shape in zip(blocks, shapes, strict=True)])


@dataclass(frozen=True)
class Detached:
    """A Fit without its rows, which can travel without the passes that pickling a Fit takes."""

    kind: type[Fit]
    attributes: Mapping[str, Any]

    @staticmethod
    def of(fit: Fit, kind: type[Fit] | None = None) -> Detached:
        return Detached(kind or type(fit), fit._attributes() | {"_training": None})

    def on(self, training: Training | None) -> Fit:
        return self.kind._from_attributes(self.attributes, _training=training)


def _on_chunk(model: Detached, method: Callable[..., Any], chunk: Chunk) -> Any:
    with located([chunk.place]):
        fit, arguments = model.on(None), dict(chunk.arguments)
        if isinstance(fit._schema, ArraySchema) and isinstance(table := arguments["X"], dict):  # of a file's columns
            arguments["X"] = np.column_stack([read_numbers(values, name) for name, values in table.items()])
        return method(fit, **arguments)


def _columns_used(schema: Schema, inputs: Inputs) -> Sequence[str] | None:
    """A model of an array takes every column, by position."""
    if (names := inputs.names()) is None or isinstance(schema, ArraySchema):
        return names
    written = [name for name in map(inputs.arguments.get, ("offset", "exposure")) if isinstance(name, str)]
    used = list(dict.fromkeys([*(each.name for each in schema.variables), *written]))
    inputs.require(used)
    return used or names[:1]


def predict_lazily(
    fit: Fit, method: Callable[..., Any], row_shape: tuple[int, ...] | None, arguments: Mapping[str, Any]
) -> Any:
    """method(fit, **arguments) for each chunk of the argument X, with its rows of the others."""
    inputs = Inputs({**arguments, "exposure": exposure_for(fit, arguments["exposure"])}, "X")
    chunks = inputs.chunks(_columns_used(schema_for(fit, arguments["offset"]), inputs))
    return lazily(chunks.map(partial(_on_chunk, Detached.of(fit), method)), row_shape, inputs.lengths())
