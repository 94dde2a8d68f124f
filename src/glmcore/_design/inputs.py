"""The training values of a model's variables, for effect plots and marginal effects.

Change one entry of `training_inputs` or `typical_inputs`, and `schema.encode_inputs` gives the design for it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .blocks import Numeric, RowIndex, Rows, Sparse
from .columns.values import GLANCE, Column, Factor, as_factor, take
from .schema import Prepared


def training_input(prepared: Prepared, name: str, rows: RowIndex = slice(None)) -> Column:
    """One variable at some training rows, skipped ones included."""
    if prepared.inputs is not None:
        return take(prepared.inputs[name], rows)
    block: Any = prepared.rows.design.blocks[0]
    j = int(name.removeprefix("x"))
    return block.values[rows, j] if isinstance(block, Numeric) else block.csr[rows][:, [j]].toarray()[:, 0]


def training_inputs(prepared: Prepared, rows: RowIndex = slice(None)) -> dict[str, Column]:
    return {variable.name: training_input(prepared, variable.name, rows) for variable in prepared.schema.variables}


class Extent(NamedTuple):
    """What some rows hold of a number. Extents combine, so that rows may come in chunks."""

    low: float
    high: float
    are_bits: bool  # whether each is 0 or 1

    def merged(self, other: Extent) -> Extent:
        return Extent(min(self.low, other.low), max(self.high, other.high), self.are_bits and other.are_bits)

    @property
    def is_indicator(self) -> bool:
        return self.are_bits and self.low < self.high


UNBOUNDED = Extent(-np.inf, np.inf, False)


def _are_bits(values: Array) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def extent_of(column: Column, *, only_bits: bool = False) -> Extent:
    """With `only_bits`, the range of other numbers is not looked for."""
    if isinstance(column, Factor) or column.ndim != 1:
        return UNBOUNDED
    are_bits = _are_bits(column[:GLANCE]) and _are_bits(column)
    return Extent(float(column.min()), float(column.max()), are_bits) if are_bits or not only_bits else UNBOUNDED


def bit_extents(prepared: Prepared, names: Iterable[str], rows: RowIndex) -> dict[str, Extent]:
    """As much of the extents of these variables in some training rows as tells which are indicators."""
    block = next(iter(prepared.rows.design.blocks), None)
    if not isinstance(block, Sparse):
        return {name: extent_of(training_input(prepared, name, rows), only_bits=True) for name in names}
    matrix = block.csr[rows]  # Taking out one column costs as much as this count of them all.
    ones = np.bincount(matrix.indices, matrix.data == 1, matrix.shape[1])
    nonzero = np.bincount(matrix.indices, matrix.data != 0, matrix.shape[1])
    columns = {name: int(name.removeprefix("x")) for name in names}
    return {
        name: Extent(ones[j] == matrix.shape[0], ones[j] > 0, True) if ones[j] == nonzero[j] else UNBOUNDED
        for name, j in columns.items()
    }


def per_unit_exposure(rows: Rows) -> Rows:
    """The rows with any exposure moved from their offset to their weight. Their response stays a count."""
    offsets = rows.offsets
    moved = replace(rows)
    if offsets.exposure is not None:
        moved.weights = np.multiply(offsets.exposure, 1 if rows.weights is None else rows.weights, dtype=np.float64)
        moved.set_offsets(offsets._replace(exposure=None))
    return moved


def _in_use(prepared: Prepared) -> tuple[RowIndex, Any]:
    """The rows with any weight, and how many members of the population each stands for."""
    rows = np.flatnonzero(prepared.rows.total_weights() > 0)
    counts = None
    for weights in (prepared.rows.freq_weights, prepared.rows.sampling_weights):
        if weights is not None:
            counts = weights[rows] if counts is None else counts * weights[rows]
    return slice(None) if len(rows) == prepared.rows.design.n else rows, counts


def input_range(prepared: Prepared, name: str) -> tuple[float, float]:
    """The least and greatest value of a numeric variable."""
    column = training_input(prepared, name, _in_use(prepared)[0])
    if isinstance(column, Factor):
        raise TypeError(f"{name} is a factor, which has levels and no range.")
    return float(column.min()), float(column.max())


def typical_inputs(prepared: Prepared) -> dict[str, Any]:
    """The mean of each number and the commonest level of each factor."""
    rows, counts = _in_use(prepared)
    typical = {}
    for variable in prepared.schema.variables:
        column = training_input(prepared, variable.name, rows)
        if variable.levels is None and not isinstance(column, Factor):
            typical[variable.name] = np.average(column.astype(np.float64, copy=False), 0, counts).tolist()
        else:
            factor = as_factor(column)
            typical[variable.name] = factor.levels[np.bincount(factor.codes.astype(np.intp), counts).argmax()]
    return typical
