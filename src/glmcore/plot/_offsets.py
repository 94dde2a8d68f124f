"""What an effects plot does with a model's offsets, so that it does not matter how they were written."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._design.blocks import RowIndex
from .._design.expressions.trees import Call
from .._design.inputs import per_unit_exposure, training_inputs
from .._design.schema import Prepared, Schema
from .._design.selection import SelectedSchema
from .._design.terms.parts import Part
from .._design.terms.table_schema import TableSchema
from .._design.variation import variables_of
from ..links import Link

PER_UNIT_LINKS = ("log", "cloglog")  # under these an offset is the log of an exposure, and 0 is one unit of it


class HeldOffset(NamedTuple):
    schema: Schema  # it has only the offsets that follow the variables
    value: float  # the sum of the others
    is_rate: bool


def _is_exposure(part: Part) -> bool:
    """Whether an offset is a plain column or a logarithm, and not an effect such as 0.5 * x."""
    return not isinstance(part.node, Call) or part.node.name in ("log", "np.log")


def _following(schema: Schema, named: Collection[str], per_unit: bool) -> Schema:
    """The schema with the offsets that are part of a variable's effect, or whose own variable the caller named."""
    if isinstance(schema, SelectedSchema):
        return SelectedSchema(_following(schema.whole, named, per_unit), schema.kept)
    if not isinstance(schema, TableSchema):
        return schema
    in_terms = {variable.name for variable in schema.variables if variable.terms}

    def follows(part: Part) -> bool:
        read = variables_of(part)
        is_effect = bool(read & in_terms) and not (per_unit and _is_exposure(part))
        return is_effect or not (read - in_terms).isdisjoint(named)

    return replace(schema, offsets=tuple(filter(follows, schema.offsets)))


def hold_offset(prepared: Prepared, live: RowIndex, link: Link, named: Collection[str]) -> HeldOffset:
    """Hold an exposure at 1, and other offsets at their mean. `named` are the variables that were asked for."""
    has_exposure = prepared.rows.offsets.exposure is not None
    rows = per_unit_exposure(prepared.rows)
    if rows.offset is None:
        return HeldOffset(prepared.schema, 0.0, has_exposure)
    per_unit = link.name in PER_UNIT_LINKS
    schema = _following(prepared.schema, named, per_unit)
    following = None if prepared.inputs is None else schema.encode_inputs(training_inputs(prepared, live)).offset
    rest = rows.offset[live] if following is None else rows.offset[live] - following
    if per_unit:
        return HeldOffset(schema, 0.0, has_exposure or following is None or not np.allclose(rest, 0))
    repeats = None if rows.freq_weights is None else rows.freq_weights[live]
    return HeldOffset(schema, float(np.average(rest, weights=repeats)), has_exposure)
