"""The training rows of a table: which are complete, what they teach each part, and the design that results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..._types import Array
from ...errors import InputError
from ..blocks import Design
from ..columns.tables import NamedColumns
from ..columns.values import Column, Factor
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, lookups
from ..missing import Gaps
from .parts import FactorPart, NumberPart, Part, Request, learn_part
from .table_schema import TableSchema


def read_inputs(
    source: NamedColumns, requests: Iterable[Request], gaps: Gaps, *, in_formula: bool
) -> dict[Lookup, Column]:
    """Read each column that the requests use, once, and note its gaps, which a formula's terms could hide."""
    columns: dict[Lookup, Column] = {}
    for lookup in dict.fromkeys(lookup for request in requests for lookup in lookups(request.node)):
        columns[lookup] = source.read(*lookup)
        gaps.look(columns[lookup], lookup.name, always=in_formula)
    return columns


def learn_parts(requests: Sequence[Request], sample: Sample) -> tuple[tuple[Part, ...], list[Array]]:
    if any(request.name == "Intercept" for request in requests):
        raise InputError("A column is called 'Intercept', the name of the model's own constant. Drop or rename it.")
    learned = [learn_part(request, sample) for request in requests]
    return tuple(part for part, _ in learned), [values for _, values in learned]


def learn_table(sample: Sample, intercept: bool, all_levels: bool) -> tuple[TableSchema, Design, dict[str, Column]]:
    """Each column is a term, as in the formula `y ~ .`. Gives the schema, the rows' design and their variables."""
    requests = [Request(lookup.name, lookup) for lookup in sample.columns]
    parts, values = learn_parts(requests, sample)
    inputs = variables_of(requests, sample)
    products = tuple((position,) for position in range(len(parts)))
    schema = TableSchema(intercept, parts, products, (), text_levels(inputs, parts, sample), all_levels=all_levels)
    return schema, schema.design(values, sample.n), inputs


def learn_offsets(requests: Sequence[Request], sample: Sample) -> tuple[tuple[NumberPart, ...], list[Array]]:
    parts, vectors = [], []
    for request in requests:
        node, column, _ = sample.learn(request.node, request.name)
        if isinstance(column, Factor) or column.ndim != 1:
            raise InputError(f"{request.name} must be one number a row. Convert it to a numeric type.")
        parts.append(NumberPart(request.name, node if sample.is_row_wise(node, column) else None))
        vectors.append(column)
    return tuple(parts), vectors


def variables_of(requests: Iterable[Request], sample: Sample) -> dict[str, Column]:
    """The columns that the requests use. One that serves both as numbers and as labels is given as numbers."""
    used = sorted({lookup: None for request in requests for lookup in lookups(request.node)}, key=lambda k: -k[1])
    return {lookup.name: sample.columns[lookup] for lookup in used}


def text_levels(inputs: dict[str, Column], parts: Iterable[Part], sample: Sample) -> dict[str, tuple[object, ...]]:
    """The labels in use in each column that is not numbers."""
    known = {p.node.name: p.levels for p in parts if isinstance(p, FactorPart) and isinstance(p.node, Lookup)}
    factors = ((name, column) for name, column in inputs.items() if isinstance(column, Factor))
    return {name: known.get(name) or column.used_levels(sample.skip) for name, column in factors}
