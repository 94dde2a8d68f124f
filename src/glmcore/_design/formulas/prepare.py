"""The arguments of `glm` as rows for the kernel."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...errors import InputError
from ...families import Family
from ..blocks import Rows
from ..checks import check_weights
from ..columns.tables import NamedColumns, require_table
from ..columns.values import Column
from ..columns.vectors import check_not_empty
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, lookups
from ..missing import Gaps
from ..response import read_response, set_response, wants_labels
from ..schema import Labels, Prepared
from ..terms.learning import columns_used, learn_requests, read_inputs
from ..terms.parts import Request, learn_levels
from ..terms.table_schema import TableSchema, total_offset
from .binding import Binder
from .text import Expression, expand_terms, reveal, split_formula


@dataclass(frozen=True, slots=True)
class BoundFormula:
    """A formula whose names have been looked up, and which has not yet seen a row."""

    text: str
    response: Request
    factors: list[Request]
    offsets: list[Request]
    intercept: bool
    terms: tuple[tuple[int, ...], ...]
    headings: list[str]
    labels: Labels

    @property
    def requests(self) -> list[Request]:
        return [self.response, *self.factors, *self.offsets]

    def learn(self, sample: Sample, vectors: Mapping[str, Any], family: Family, all_levels: bool) -> Prepared:
        """`vectors` has the rows' `weights`, `freq_weights` and `offset`, or None for any that was not given."""
        offset = vectors["offset"]
        y = read_response(_response_column(self.response, sample), self.labels.y, family)
        parts, values, offsets, shares, inputs, texts = learn_requests(self.factors, self.offsets, sample)
        schema = TableSchema(self.intercept, parts, self.terms, offsets, texts, offset is None, all_levels, self.text)
        design, whole = schema.design(values, sample.n), total_offset(shares if offset is None else [*shares, offset])
        rows = Rows(design, None, vectors["weights"], vectors["freq_weights"], whole, sample.skip)
        classes = set_response(rows, y, family, self.labels, self.headings)
        return Prepared(rows, schema, self.labels, classes, 0, inputs)


def check_is_text(formula: object) -> None:
    if not isinstance(formula, str):
        raise InputError(f"formula must be text such as 'y ~ x', not a {type(formula).__name__}. For arrays, use fit.")


def bind_formula(
    formula: str, table: NamedColumns, family: Family, vectors: Mapping[str, Any], context: Mapping[str, Any]
) -> tuple[BoundFormula, dict[str, Any]]:
    """The formula, and the vectors that are still to be read: an offset that names a column joins the formula."""
    binder, sides = Binder(table, context), split_formula(formula)
    response = binder.request(sides.response)
    on_the_left = {lookup.name for lookup in lookups(response.node)}
    model = expand_terms(formula, tuple(n for n in table.names if n not in on_the_left) if sides.has_dot else ())
    factors = [binder.request(expression) for expression in model.factors]
    offsets = [binder.request(expression) for expression in model.offsets]
    for name in model.removed:
        if name not in table:  # Or a misspelling in `. - id` would leave the column in the model.
            raise table.unknown(name)
    if any(factor.name == response.name for factor in factors):
        raise InputError(f"The response {response.name} is also a term of {formula!r}. Remove it from the right side.")
    if isinstance(response.node, Lookup) and wants_labels(family):
        response = response._replace(node=Lookup(response.node.name, True))
    given, labels = dict(vectors), Labels(response.name)
    for argument, name in vectors.items():
        if isinstance(name, str):
            if name not in table and "(" in name:
                raise InputError(
                    f"{argument}={name!r} is not a column of the data. Add it as one or give its values; "
                    "an offset can also be a term, as in y ~ x + offset(log(t))."
                )
            setattr(labels, argument, f"{argument} {name!r}")
    if isinstance(given["offset"], str):
        offsets.append(Request(labels.offset, Lookup(given["offset"])))
        given["offset"] = None
    labels.offset = " + ".join([offset.name for offset in offsets] + ["offset"] * (given["offset"] is not None))
    headings = _headings(sides.response)
    return BoundFormula(formula, response, factors, offsets, model.intercept, model.terms, headings, labels), given


def prepare_formula(
    formula: str,
    data: Any,
    family: Family,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    all_levels: bool = False,
) -> Prepared:
    """`context` is the caller's namespace. With `all_levels`, factors have no baseline."""
    gaps, vectors = Gaps(missing), {"weights": weights, "freq_weights": freq_weights, "offset": offset}
    check_is_text(formula)
    table = require_table(data, "data")
    check_not_empty(table.n)
    bound, given = bind_formula(formula, table, family, vectors, {} if context is None else context)
    columns = read_inputs(table, columns_used(bound.requests), gaps, in_formula=True)
    named = [values for values in given.values() if isinstance(values, str)]
    table.check_indexes([*(lookup.name for lookup in columns), *named], given)
    for argument, values in given.items():
        title = "offset" if argument == "offset" else getattr(bound.labels, argument)
        given[argument] = gaps.read_vector(table.read(values) if isinstance(values, str) else values, title, table.n)
    gaps.check_some_left()
    check_weights(given["freq_weights"], bound.labels.freq_weights, gaps.skip)
    prepared = bound.learn(Sample(columns, table.n, gaps.skip, given["freq_weights"]), given, family, all_levels)
    prepared.n_dropped, prepared.data = gaps.report(), data
    return prepared


def _response_column(request: Request, sample: Sample) -> Column:
    """Inside C() or relevel(), the response is labels, with the chosen baseline first."""
    column: Column = sample.learn(request.node, request.name).value
    if request.coding is None:
        return column
    factor = learn_levels(request, request.node, column, sample)
    base = factor.levels[request.coding.base_position(factor.levels, request.name)]
    return replace(factor.with_levels((base, *(level for level in factor.levels if level is not base))), declared=True)


def _headings(response: Expression) -> list[str]:
    """The names of the columns in cbind(...)."""
    syntax = response.syntax
    is_cbind = isinstance(syntax, ast.Call) and getattr(syntax.func, "id", "") == "cbind"
    return [reveal(ast.unparse(arg)) for arg in getattr(syntax, "args", ())] if is_cbind else []
