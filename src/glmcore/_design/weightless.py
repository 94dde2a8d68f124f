"""Rows of weight 0. They teach a model nothing and may hold anything, but those that it can predict have fitted values.

So expressions are learned and checked without them, and then tried on them.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._types import Mask
from ..errors import InputError
from .blocks import Rows
from .columns.values import Column, Factor, either, take
from .expressions.sample import Sample
from .expressions.trees import Lookup, Node, lookups
from .terms.table_schema import TableSchema


def _usable(rows: Mask, columns: Iterable[Column]) -> Mask:
    """Those of the rows in which every column has a label or finite numbers."""
    usable = rows.copy()
    for column in columns:
        if not isinstance(column, Factor):
            usable &= np.isfinite(column).reshape(len(column), -1).all(axis=1)
        elif column.missing is not None:
            usable &= ~column.missing
    return usable


def with_weightless(encoded: Rows, schema: TableSchema, sample: Sample, weightless: Mask | None) -> Rows:
    """The sample's encoded rows, with the columns and offsets of those `weightless` ones that the schema can encode."""
    if weightless is None or sample.skip is None:
        return encoded
    names = {variable.name for variable in schema.variables}
    usable = _usable(weightless, (column for lookup, column in sample.columns.items() if lookup.name in names))
    with suppress(InputError):
        wider = schema.encode_sample(Sample(sample.columns, sample.n, sample.skip & ~usable), unseen="nan")
        return replace(wider, skip=sample.skip, weightless=usable if wider.skip is None else usable & ~wider.skip)
    return encoded


def response_with_weightless(y: Column, node: Node, name: str, sample: Sample, weightless: Mask | None) -> Column:
    """The sample's response, which `node` gave, with its values in the `weightless` rows that have any."""
    if weightless is None or isinstance(node, Lookup):
        return y
    if isinstance(y, Factor):
        return replace(y, missing=either(y.missing, weightless))
    columns = {lookup: sample.columns[lookup] for lookup in lookups(node)}
    rows = np.flatnonzero(_usable(weightless, columns.values()))
    values = y.copy()
    if values.dtype.kind == "f":
        values[weightless] = np.nan
    with suppress(InputError):
        own = Sample({lookup: take(column, rows) for lookup, column in columns.items()}, len(rows), None)
        values[rows] = own.value(node, name)
    return values
