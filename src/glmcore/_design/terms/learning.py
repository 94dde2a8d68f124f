"""The training rows of a table: which are complete, what they teach each part, and the design that results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._types import Array, Mask
from ...errors import InputError
from ..blocks import Rows
from ..columns.grouping import LONG
from ..columns.tables import NamedColumns
from ..columns.values import GLANCE, Column, Factor, missing_rows
from ..columns.vectors import read_numbers
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, lookups
from ..missing import Gaps
from ..per_row import Vectors, weightless
from ..schema import Coverage
from ..weightless import with_weightless
from .absorbed import learn_term
from .codings import Coding
from .coverage import under_penalty
from .later import LaterPart, formula_of
from .parts import FactorPart, NumberPart, Part, PartRequest, learn_part
from .table_schema import TableSchema

_STRIDE_COST = 8  # A value read with a stride brings in a cache line, which holds so many values of a sweep.


def read_inputs(table: NamedColumns, wanted: Iterable[Lookup], gaps: Gaps, *, in_formula: bool) -> dict[Lookup, Column]:
    """Read each column once, and note its gaps, which a formula's terms could hide."""
    columns = {lookup: table.read(*lookup) for lookup in dict.fromkeys(wanted)}
    complete = _complete_matrices(columns.values(), table.n) if table.n >= LONG and (gaps.drop or in_formula) else None
    for lookup, column in columns.items():
        if not (complete and id(getattr(column, "base", None)) in complete):
            gaps.look(column, lookup.name, always=in_formula or lookup.as_labels)
    if in_formula and gaps.skip is not None:
        return {lookup: with_booleans(table, lookup, column, gaps.skip) for lookup, column in columns.items()}
    return columns


def with_booleans(table: NamedColumns, lookup: Lookup, column: Column, skip: Mask) -> Column:
    """Booleans with gaps are read as numbers. Once `skip` covers the gaps they are Booleans again, to be factors."""
    if isinstance(column, Factor) or column.dtype != np.float64 or column.ndim != 1:
        return column
    if not {value for value in column[:GLANCE].tolist() if value == value} <= {0, 1}:
        return column
    labels = table.read(lookup.name, as_labels=True)
    if not (isinstance(labels, Factor) and set(map(type, labels.levels)) == {bool} and skip[labels.missing].all()):
        return column
    return np.equal(column, 1)


def _complete_matrices(columns: Iterable[Column], n: int) -> set[int]:
    """The ids of the row-major matrices behind these columns that have no gap. One sweep beats a stride for each."""
    strided = (c for c in columns if not isinstance(c, Factor) and c.strides[0] > c.itemsize)
    bases = [c.base for c in strided if isinstance(c.base, np.ndarray) and c.base.dtype == c.dtype]
    uses = Counter(map(id, bases))
    by_id = {id(base): base for base in bases}
    worth_a_sweep = (key for key, base in by_id.items() if _STRIDE_COST * n * uses[key] >= base.size)
    return {key for key in worth_a_sweep if missing_rows(by_id[key]) is None}


class Taught(NamedTuple):
    """What the training rows give for some requests."""

    parts: tuple[Part, ...]
    values: list[Array]  # of each part
    offsets: tuple[NumberPart, ...]
    shares: list[Array]  # of each offset
    inputs: dict[str, Column]  # A column that serves both as numbers and as labels is here as numbers.
    text_levels: dict[str, tuple[object, ...]]  # the labels in use in each of those that is not numbers
    declared: list[tuple[object, ...]]  # the levels that the caller listed for each part


def learn_requests(factors: Sequence[PartRequest], offsets: Sequence[PartRequest], sample: Sample) -> Taught:
    _check_names([request.name for request in factors])
    learned = [learn_part(request, sample) for request in factors]
    parts = tuple(part for part, _, _ in learned)
    values = [own for _, own, _ in learned]
    declared = [levels for _, _, levels in learned]
    used = sorted(columns_used([*factors, *offsets]), key=lambda lookup: not lookup.as_labels)
    inputs = {lookup.name: sample.columns[lookup] for lookup in used}
    texts = _text_levels(inputs, parts, sample.skip)
    return Taught(parts, values, *learn_offsets(offsets, sample), inputs, texts, declared)


def absorbing(schema: TableSchema, terms: Sequence[tuple[int, ...]], taught: Taught, skip: Mask | None) -> TableSchema:
    """The schema with these products of its parts absorbed. A level without rows is no use there, even if declared."""
    if not terms:
        return schema
    for position in {position for term in terms for position in term}:
        taught.declared[position] = ()
    absorbed = tuple(learn_term(term, schema.parts, taught.values, skip) for term in terms)
    return replace(schema, intercept=False, absorbed=absorbed)


def as_absorbed(request: PartRequest) -> PartRequest:
    """The request for a factor, whatever the type of its column."""
    node = Lookup(request.node.name, True) if isinstance(request.node, Lookup) else request.node
    return request._replace(node=node, coding=request.coding or Coding())


def _check_names(names: Sequence[str]) -> None:
    if "Intercept" in names:
        raise InputError("A column is called 'Intercept', the name of the model's own constant. Drop or rename it.")
    if not all(map(str.strip, names)):
        raise InputError("A column has no name, as the row numbers in a file often have none. Drop or rename it.")


def _text_levels(inputs: dict[str, Column], parts: Sequence[Part], skip: Mask | None) -> dict[str, tuple[object, ...]]:
    """The labels in use in each column that is not numbers. A column that is a part has had them found already."""
    known = {p.node.name: p.levels for p in parts if isinstance(p, FactorPart) and isinstance(p.node, Lookup)}
    return {
        name: known.get(name) or column.used_levels(skip)
        for name, column in inputs.items()
        if isinstance(column, Factor)
    }


def columns_used(requests: Iterable[PartRequest]) -> list[Lookup]:
    return [lookup for request in requests for lookup in lookups(request.node)]


def learn_offsets(requests: Sequence[PartRequest], sample: Sample) -> tuple[tuple[NumberPart, ...], list[Array]]:
    parts = []
    vectors = []
    for request in requests:
        node, column, _ = sample.learn(request.node, request.name)
        column = read_numbers(column, request.name, "An offset is one number a row.")
        if column.ndim != 1:
            raise InputError(f"{request.name} has shape {column.shape}, but an offset is one number a row.")
        parts.append(NumberPart(request.name, node if sample.is_row_wise(node, column) else None))
        vectors.append(column)
    return tuple(parts), vectors


def _later_part(name: str, intercept: bool, parts: Sequence[Part], owners: Sequence[str]) -> LaterPart:
    """One that has no columns has an intercept, whether or not the mean has."""
    own = [position for position, owner in enumerate(owners) if owner == name]
    intercept = intercept or not own
    words = [parts[position].name.removeprefix(f"{name}.") for position in own]
    _check_names(words)
    return LaterPart(name, formula_of(intercept, words), intercept, tuple((position,) for position in own))


def learn_table(
    sample: Sample, intercept: bool, coverage: Coverage | None, later: tuple[str, ...] = ()
) -> tuple[TableSchema, Rows, dict[str, Column]]:
    """Each column is a term, as in the formula `y ~ .`. Gives the schema, the rows and their variables.

    Columns that were read `as_labels` are absorbed. One such as `zero.z` belongs to that one of the `later` parts.
    """
    requests = [PartRequest(each.name, each, Coding() if each.as_labels else None) for each in sample.columns]
    taught = learn_requests(requests, (), sample)
    owners = [next((name for name in later if each.name.startswith(f"{name}.")), "") for each in sample.columns]
    products = tuple((k,) for k, each in enumerate(sample.columns) if not (each.as_labels or owners[k]))
    absorbed = [(position,) for position, each in enumerate(sample.columns) if each.as_labels]
    # Without an intercept, Booleans are likely to be indicators that the caller has made, so each stays one column.
    parts = tuple(NumberPart(part.name, part.node) if part.is_boolean else part for part in taught.parts)
    others = tuple(_later_part(name, intercept, parts, owners) for name in later)
    schema = TableSchema(intercept, parts, products, (), taught.text_levels, later=others)
    schema = absorbing(schema, absorbed, taught, sample.skip)
    schema, values = under_penalty(schema, taught.values, taught.declared, coverage)
    return schema, Rows(schema.design(values, sample.n), skip=sample.skip), taught.inputs


def table_rows(
    table: NamedColumns,
    absorbed: Collection[str],
    intercept: bool,
    coverage: Coverage | None,
    gaps: Gaps,
    vectors: Vectors,
    later: tuple[str, ...],
) -> tuple[TableSchema, Rows, dict[str, Column]]:
    """`learn_table` for a whole table in memory, with these per-row arguments."""
    columns = read_inputs(table, (Lookup(name, name in absorbed) for name in table.names), gaps, in_formula=False)
    gaps.check_some_left(vectors)
    sample = Sample(columns, table.n, gaps.skip)
    schema, rows, inputs = learn_table(sample, intercept, coverage, later)
    return schema, with_weightless(rows, schema, sample, weightless(vectors)), inputs
