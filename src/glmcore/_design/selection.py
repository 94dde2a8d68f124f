"""A model with only some of another's terms."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Indices
from .blocks import Design, Rows
from .expressions.sample import Sample
from .expressions.trees import lookups
from .schema import Prepared, Schema, Term, Variable
from .terms.later import LaterPart, formula_of
from .terms.parts import FactorPart
from .terms.table_schema import TableSchema

WORTH_ABSORBING = 200  # levels


def columns_of(schema: Schema, terms: Collection[str]) -> Indices:
    """The columns of the intercepts and of these terms."""
    chosen = [column for term in schema.terms if term.name in terms for column in term.columns]
    return np.sort(np.array([*schema.intercepts, *chosen], dtype=np.intp))


class SelectedSchema(Schema):
    """Reads what the `whole` schema reads, and keeps the columns of some terms, under the names they had."""

    def __init__(self, whole: Schema, kept: Collection[str]) -> None:
        self.whole: Schema = whole.whole if isinstance(whole, SelectedSchema) else whole
        self.kept = frozenset(kept)
        self.intercept = whole.intercept
        self.columns = columns_of(self.whole, self.kept)

    def __reduce__(self) -> tuple[Any, ...]:
        """The cached `variables` stay behind, since they hold labels that the whole schema does not keep."""
        return SelectedSchema, (self.whole, self.kept)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.whole.names[j] for j in self.columns)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        kept = (term for term in self.whole.terms if term.name in self.kept)
        return tuple(replace(term, columns=tuple(self.columns.searchsorted(term.columns).tolist())) for term in kept)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        # A column of an array that no term uses can hold anything. A table's has to be there.
        every = (replace(v, terms=tuple(name for name in v.terms if name in self.kept)) for v in self.whole.variables)
        return tuple(variable for variable in every if variable.terms or isinstance(self.whole, TableSchema))

    @property
    def intercepts(self) -> tuple[int, ...]:
        return tuple(self.columns.searchsorted(self.whole.intercepts).tolist())

    @property
    def part_formulas(self) -> dict[str, str]:
        if not isinstance(self.whole, TableSchema):
            return self.whole.part_formulas
        return {part.name: part.formula for part in _smaller_later(self.whole, self.kept)}

    @property
    def has_formula(self) -> bool:
        return self.whole.has_formula

    @property
    def absorbed_names(self) -> tuple[str, ...]:
        return self.whole.absorbed_names

    @property
    def has_offset(self) -> bool:
        return self.whole.has_offset

    @cached_property
    def beside_offset(self) -> Schema:
        return SelectedSchema(self.whole.beside_offset, self.kept)

    def encode(self, data: Any, *, unseen: str = "raise") -> Rows:
        return self.whole.encode(data, unseen=unseen).select(self.columns)

    def encode_inputs(self, inputs: Mapping[str, Any]) -> Rows:
        unused = {variable.name: 0.0 for variable in self.whole.variables}
        return self.whole.encode_inputs({**unused, **inputs}).select(self.columns)


def table_of(schema: Schema) -> TableSchema | None:
    """The schema of the table that this one reads, if it reads one."""
    whole = schema.whole if isinstance(schema, SelectedSchema) else schema
    return whole if isinstance(whole, TableSchema) else None


def _smaller_later(schema: TableSchema, terms: Collection[str]) -> list[LaterPart]:
    """The later parts of the likelihood with only these terms. One that loses none keeps its formula as written."""
    smaller = []
    for owner, part in enumerate(schema.later, 1):
        products = tuple(product for product in part.products if schema.term_name(owner, product) in terms)
        words = [schema.term_name(owner, product).removeprefix(f"{part.name}.") for product in products]
        words += [schema.parts[i].name for i in part.offsets]
        formula = part.formula if products == part.products else formula_of(part.intercept, words)
        smaller.append(replace(part, formula=formula, products=products))
    return smaller


def _renumbered(products: Iterable[tuple[int, ...]], used: list[int]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(map(used.index, product)) for product in products)


def without_terms(schema: TableSchema) -> TableSchema:
    """The null model's, whose designs are those of `Design.without_terms`."""
    intercept = schema.intercept or bool(schema.absorbed)
    later = tuple(replace(part, intercept=True) for part in schema.later)
    return _smaller_table(replace(schema, intercept=intercept, absorbed=(), smooths=(), random=(), later=later), ())


def _smaller_table(schema: TableSchema, terms: Collection[str]) -> TableSchema:
    """The schema that the smaller formula would have had. It does not read the columns that it has no use for."""
    products = [product for product in schema.products if schema.term_name(0, product) in terms]
    later = _smaller_later(schema, terms)
    groups = *products, *(term.parts for term in schema.absorbed), *(part.reads for part in later)
    used = sorted({i for group in groups for i in group})
    parts = tuple(schema.parts[i] for i in used)
    read = {lookup.name for part in (*parts, *schema.offsets) if part.node is not None for lookup in lookups(part.node)}
    return replace(
        schema,
        parts=parts,
        products=_renumbered(products, used),
        later=tuple(
            replace(part, products=_renumbered(part.products, used), offsets=tuple(map(used.index, part.offsets)))
            for part in later
        ),
        absorbed=tuple(replace(term, parts=tuple(map(used.index, term.parts))) for term in schema.absorbed),
        text_levels={name: levels for name, levels in schema.text_levels.items() if name in read},
        compared={name: labels for name, labels in schema.compared.items() if name in read},
        formula=None if schema.formula is None else _smaller_formula(schema, terms),
    )


def _smaller_formula(schema: TableSchema, terms: Collection[str]) -> str:
    words = [term.name for term in schema.terms if term.name in terms and not term.part]
    words += [part.name for part in schema.formula_offsets]
    right = formula_of(schema.intercept or bool(schema.absorbed), words)
    if schema.absorbed:
        right += f" | {' + '.join(schema.absorbed_names)}"
    return f"{str(schema.formula).partition('~')[0].strip()} {right}"


def absorbing_advice(schema: Schema) -> str:
    """A sentence that shows the model with its large factors absorbed, if it has any."""
    if not isinstance(schema, TableSchema) or schema.later:
        return ""
    factors = {part.name for part in schema.parts if isinstance(part, FactorPart)}
    large = [term.name for term in schema.terms if len(term.columns) >= WORTH_ABSORBING and term.factors <= factors]
    if not large:
        return ""
    if schema.formula is None:
        return f" If the levels need no standard errors, give absorb={large!r}."
    others = [term.name for term in schema.terms if term.name not in large]
    formula = f"{_smaller_formula(replace(schema, intercept=True), others)} | {' + '.join(large)}"
    return f" If the levels need no standard errors, absorb them: {formula!r}."


def _recoded(schema: TableSchema, prepared: Prepared) -> Design | None:
    """The training rows' design under the schema, if their variables are at hand."""
    nodes = [part.node for part in schema.parts if part.node is not None]
    if prepared.inputs is None or len(nodes) < len(schema.parts):
        return None
    n = prepared.rows.design.n
    skip = prepared.rows.skip
    sample = Sample({lookup: prepared.inputs[lookup.name] for node in nodes for lookup in lookups(node)}, n, skip)
    pairs = zip(schema.parts, nodes, strict=True)
    return schema.design([part.encode(sample.compact_value(node, part.name), skip) for part, node in pairs], n)


def select_terms(prepared: Prepared, terms: Collection[str], *, whole: bool) -> tuple[Prepared, Indices | None]:
    """The same rows with only these terms, and which of the old columns they have, unless a factor was coded anew.

    That happens when a term leaves that had spanned another's baseline, as `a` does in `0 + a + b`.
    `whole` says that `prepared` holds all of the rows, without which they cannot be recoded.
    """
    selected = SelectedSchema(prepared.schema, terms)
    columns = columns_of(prepared.schema, terms)
    rows = prepared.rows.select(columns)
    if isinstance(prepared.schema, TableSchema):
        schema = _smaller_table(prepared.schema, terms)
        if schema.names == selected.names:
            may_be_matrices = bool(schema.later) and not schema.has_formula  # whose columns go by position
            return replace(prepared, rows=rows, schema=selected if may_be_matrices else schema), columns
        if whole and (design := _recoded(schema, prepared)) is not None:
            return replace(prepared, rows=replace(rows, design=design), schema=schema), None
    return replace(prepared, rows=rows, schema=selected), columns
