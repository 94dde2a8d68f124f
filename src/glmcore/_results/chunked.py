"""Results for each row of data that come in chunks. Each chunk's are the ordinary Fit's, worked out when wanted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import iadd
from typing import Any, Generic, TypeVar

import numpy as np

from .._data.chunks import Parts
from .._data.dask import Partitions
from .._data.reading.chunk import Chunk, located
from .._data.reading.inputs import Inputs
from .._design.arrays import ArraySchema
from .._design.columns.tables import require_table
from .._design.columns.vectors import read_numbers
from .._design.schema import Schema
from .._table import Table
from .._types import Array
from ..errors import import_extra
from .fitted_model import FittedModel
from .keep import read_keep, with_kept
from .new_rows import exposure_for, schema_for
from .training import Training

F = TypeVar("F", bound=FittedModel)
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
    da, blocks = import_extra("dask.array", "dask"), parts.delayed()
    shapes = [(n, *row_shape) for n in lengths or [np.nan] * len(blocks)]
    return da.concatenate([da.from_delayed(block, shape, float) for block, shape in zip(blocks, shapes, strict=True)])


@dataclass(frozen=True)
class Detached(Generic[F]):
    """A Fit without its rows, which can travel without the passes that pickling a Fit takes."""

    kind: type[F]
    attributes: Mapping[str, Any]

    def on(self, training: Training | None) -> F:
        return self.kind._from_attributes(self.attributes, _training=training)


def detach(fit: FittedModel, kind: type[F]) -> Detached[F]:
    return Detached(kind, fit._attributes() | {"_training": None})


def _on_chunk(model: Detached[Any], method: Callable[..., Any], keep: Sequence[str] | None, chunk: Chunk) -> Any:
    with located([chunk.place]):
        fit, arguments = model.on(None), dict(chunk.arguments)
        if isinstance(fit._schema, ArraySchema) and isinstance(table := arguments["X"], dict):  # of a file's columns
            arguments["X"] = np.column_stack([read_numbers(values, name) for name, values in table.items()])
        result = method(fit, **arguments)
        if keep is None:
            return result
        columns = {name: require_table(chunk.arguments["X"], "X").series(name) for name in keep}
        return with_kept(result, columns, fit.classes)


def _columns_used(schema: Schema, inputs: Inputs, keep: Sequence[str]) -> Sequence[str] | None:
    """A model of an array takes every column, by position."""
    if keep:
        inputs.require(keep)
    if (names := inputs.names()) is None or isinstance(schema, ArraySchema):
        return names
    written = [name for name in inputs.arguments.values() if isinstance(name, str)]
    used = list(dict.fromkeys([*(each.name for each in schema.variables), *written, *keep]))
    inputs.require(used)
    return used or names[:1]


def predict_lazily(
    fit: FittedModel,
    method: Callable[..., Any],
    row_shape: tuple[int, ...] | None,
    keep: Any,
    arguments: Mapping[str, Any],
) -> Any:
    """method(fit, **arguments) for each chunk of the argument X, with its rows of the others and of `keep`."""
    keep = None if keep is None else read_keep(keep)
    inputs = Inputs({**arguments, "exposure": exposure_for(fit, arguments["exposure"])}, "X")
    chunks = inputs.chunks(_columns_used(schema_for(fit, arguments["offset"]), inputs, keep or ()))
    if keep is None:
        inputs.require_order(chunks, "A prediction", KEEP_REMEDY)
    parts = chunks.map(partial(_on_chunk, detach(fit, type(fit)), method, keep))
    return lazily(parts, row_shape if keep is None else None, inputs.lengths())
