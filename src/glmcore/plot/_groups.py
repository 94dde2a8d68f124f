"""Which random effects an effects plot holds at 0."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._design.blocks import Design
from .._design.schema import Schema
from .._design.terms.table_schema import TableSchema
from .._design.variation import variables_of
from .._messages import listed, nearest
from ..errors import InputError


def with_named_groups(schema: Schema, named: set[str]) -> Schema:
    """The schema with only the random terms whose group the caller named, in full or beside fixed variables."""
    if not (isinstance(schema, TableSchema) and schema.random):
        return schema
    known = named | {variable.name for variable in schema.without_random.variables}
    groups: set[int] = set()
    for term in schema.random:
        read = {name for position in term.group.parts for name in variables_of(schema.parts[position])}
        if read & named and read <= known:
            groups.update(term.group.parts)
    kept = {position for term in schema.random if groups.issuperset(term.group.parts) for position in term.reads}
    return replace(schema, unread=schema.without_random.unread - kept)


def check_groups(schema: Schema, at: Mapping[str, Sequence[Any]]) -> None:
    """A prediction gives a new level an effect of 0, so a misspelt one would be drawn without a word."""
    random = {each.term for each in schema.shrunk if each.is_random}
    for variable in schema.variables:
        if variable.levels is not None and not random.isdisjoint(variable.terms):
            for value in at.get(variable.name, ()):
                if value not in variable.levels:
                    hint = nearest(value, variable.levels) if isinstance(value, str) else ""
                    raise InputError(
                        f"at gives {variable.name!r} the level {value!r}, which is not among the model's: "
                        f"{listed(variable.levels)}.{hint}"
                    )


def held_at_zero(schema: Schema) -> dict[str, bool]:
    """For each random term, whether the schema leaves it out."""
    if not isinstance(schema, TableSchema):
        return {}
    return {term.name(schema.parts): not schema.unread.isdisjoint(term.group.parts) for term in schema.random}


def with_zeros(design: Design, schema: Schema) -> Design:
    """The design with those terms at exactly 0. A new level has that estimate too, but the whole variance."""
    is_held = list(held_at_zero(schema).values())
    is_held = [False] * (len(design.blocks) - len(is_held)) + is_held  # Each random term is one of the last blocks.
    choices = zip(is_held, design.without_random().blocks, design.blocks, strict=True)
    return replace(design, blocks=tuple(zero if held else own for held, zero, own in choices))
