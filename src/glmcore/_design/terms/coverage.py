"""The columns that a penalty adds to the terms it covers: the baselines, and declared levels that have no rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._types import Array
from ..columns.values import Factor
from ..schema import Coverage, Term
from .codings import Coding
from .parts import FactorPart, Part
from .table_schema import TableSchema


def _with_levels(part: Part, declared: tuple[Any, ...]) -> Part:
    """The part with an indicator for each empty level too. Its baseline stays, and so do its other coefficients."""
    if not isinstance(part, FactorPart) or len(declared) <= len(part.levels):
        return part
    if part.coding.kind not in ("treatment", "SAS"):  # One more level would change every contrast.
        return part
    base = part.levels[part.coding.base_position(part.levels, part.name)]
    return replace(part, levels=tuple(dict.fromkeys(declared)), coding=Coding(part.coding.kind, {"base": base}))


def _free_terms(schema: TableSchema, coverage: Coverage) -> list[Term]:
    strengths = coverage.strengths(schema)
    return [term for term in schema.terms if not strengths[list(term.columns)].any()]


def _with_empty_levels(schema: TableSchema, declared: Sequence[tuple[Any, ...]], coverage: Coverage) -> TableSchema:
    parts = tuple(map(_with_levels, schema.parts, declared))
    if all(part is old for part, old in zip(parts, schema.parts, strict=True)):
        return schema
    full = replace(schema, parts=parts)
    if coverage.width is not None:
        return full if coverage.suits(full) else schema
    terms = {term.name for term in _free_terms(full, coverage)}
    free = {k for owner, product in full.owned_products if full.term_name(owner, product) in terms for k in product}
    return replace(schema, parts=tuple(schema.parts[k] if k in free else part for k, part in enumerate(parts)))


def under_penalty(
    schema: TableSchema, values: Sequence[Array], declared: Sequence[tuple[Any, ...]], coverage: Coverage | None
) -> tuple[TableSchema, list[Array]]:
    """Return the schema with the columns that the penalty adds, and its parts' values.

    `declared` has, for each part, the levels that the caller listed, whether or not they have rows.
    """
    if coverage is None:
        return schema, list(values)
    covered = _with_empty_levels(replace(schema, all_levels=coverage.all_levels), declared, coverage)
    if coverage.all_levels and coverage.suits(covered):
        covered = replace(covered, free_terms=tuple(term.name for term in _free_terms(covered, coverage)))
    recoded = list(values)
    for position, (old, part) in enumerate(zip(schema.parts, covered.parts, strict=True)):
        if isinstance(old, FactorPart) and isinstance(part, FactorPart):
            recoded[position] = Factor(values[position], old.levels).with_levels(part.levels).codes
    return covered, recoded
