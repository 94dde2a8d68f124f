"""Predictions for new data that come in chunks. Each chunk's are worked out when they are wanted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._data.reading.chunk import Chunk, located
from .._data.reading.inputs import Inputs
from .._data.row_chunks import KEEP_REMEDY, lazily
from .._design.arrays import ArraySchema
from .._design.columns.tables import require_table
from .._design.columns.vectors import read_numbers
from .._design.part_columns import check_can_be_cut
from .._design.schema import Schema
from .fitted_model import Detached, FittedModel
from .keep import read_keep, with_kept
from .new_rows import exposure_for, schema_for


def _on_chunk(model: Detached, method: Callable[..., Any], keep: Sequence[str] | None, chunk: Chunk) -> Any:
    with located([chunk.place]):
        fit = model.on(None)
        arguments = dict(chunk.arguments)
        if isinstance(fit._schema, ArraySchema) and isinstance(table := arguments["X"], dict):  # of a file's columns
            arguments["X"] = np.column_stack([read_numbers(values, name) for name, values in table.items()])
        result = method(fit, **arguments)
        if keep is None:
            return result
        columns = {name: require_table(chunk.arguments["X"], "X").series(name) for name in keep}
        return with_kept(result, columns, fit)


def _columns_used(schema: Schema, inputs: Inputs, keep: Sequence[str]) -> Sequence[str] | None:
    """A model of an array takes every column, by position."""
    if keep:
        inputs.require(keep)
    if (names := inputs.names()) is None or isinstance(schema, ArraySchema):
        return names
    written = [name for name in inputs.arguments.values() if isinstance(name, str)]
    apart = tuple(f"{part}." for part in schema.part_formulas if part in inputs.arguments)
    own = [each.name for each in schema.variables if not each.name.startswith(apart)]
    used = list(dict.fromkeys([*own, *written, *keep]))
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
    check_can_be_cut({part: arguments[part] for part in fit._schema.part_formulas if part in arguments})
    inputs = Inputs({**arguments, "exposure": exposure_for(fit, arguments["exposure"])}, "X")
    chunks = inputs.chunks(_columns_used(schema_for(fit, arguments["offset"]), inputs, keep or ()))
    if keep is None:
        inputs.require_order(chunks, "A prediction", KEEP_REMEDY)
    parts = chunks.map(partial(_on_chunk, Detached.of(fit), method, keep))
    return lazily(parts, row_shape if keep is None else None, inputs.lengths())
