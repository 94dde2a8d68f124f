"""How a model's terms use the caller's variables."""

from __future__ import annotations

from typing import Any

from .._design.expressions.trees import Lookup, lookups
from .._design.schema import Schema, Term, Variable
from .._design.terms.parts import FactorPart
from .._design.terms.table_schema import TableSchema


def indirect_uses(schema: Schema) -> tuple[set[str], set[str]]:
    """The variables that some expression or offset reads, and those among them that an expression cuts into levels."""
    parts = getattr(schema, "parts", ())
    offsets = [*getattr(schema, "offsets", ())]
    offsets += [parts[k] for each in schema.later for k in each.offsets] if isinstance(schema, TableSchema) else []
    read = set()
    cut = set()
    for part in (*parts, *offsets):
        if part.node is not None and (part in offsets or not isinstance(part.node, Lookup)):
            names = {lookup.name for lookup in lookups(part.node)}
            read |= names
            cut |= names if isinstance(part, FactorPart) else set()
    return read, cut


def baseline(schema: Schema, variable: Variable, term: Term) -> list[Any]:
    """The one level of a factor that has no column in this term, if the term has treatment coding; else nothing."""
    names = {schema.names[j] for j in term.columns}
    absent = [level for level in variable.levels or () if f"{term.name}[T.{level}]" not in names]
    return absent if len(absent) == 1 else []
