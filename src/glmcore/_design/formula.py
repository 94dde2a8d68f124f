"""The arguments of `glm` as rows for the kernel."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from .blocks import Rows
from .checks import check_weights
from .expressions import Lookup, lookups
from .formula_binding import Binder
from .formula_text import Expression, expand_terms, reveal, split_formula
from .learning import learn_offsets, learn_parts, read_inputs, text_levels, variables_of
from .missing import Gaps
from .parts import Request, learn_levels
from .response import ResponseRules, read_response, set_response, wants_labels
from .sample import Sample
from .schema import Labels, Prepared
from .table_schema import TableSchema, total_offset
from .tables import require_table
from .values import Column, Factor
from .vectors import check_not_empty, read_vector


def prepare_formula(
    formula: str,
    data: Any,
    family: ResponseRules,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    all_levels: bool = False,
) -> Prepared:
    """`context` is the caller's namespace. With `all_levels`, factors have no baseline."""
    if not isinstance(formula, str):
        raise InputError(f"formula must be text such as 'y ~ x', not a {type(formula).__name__}. For arrays, use fit.")
    gaps, source = Gaps(missing), require_table(data, "data")
    check_not_empty(source.n)
    binder, sides = Binder(source, {} if context is None else context), split_formula(formula)
    response = binder.request(sides.response)
    on_the_left = {lookup.name for lookup in lookups(response.node)}
    model = expand_terms(formula, tuple(name for name in source.names if name not in on_the_left) * sides.has_dot)
    factors = [binder.request(expression) for expression in model.factors]
    offsets = [binder.request(expression) for expression in model.offsets]
    for name in model.removed:
        if name not in source:  # Or a misspelling in `. - id` would leave the column in the model.
            raise source.unknown(name)
    if any(factor.name == response.name for factor in factors):
        raise InputError(f"The response {response.name} is also a term of {formula!r}. Remove it from the right side.")
    if isinstance(response.node, Lookup) and wants_labels(family):
        response = response._replace(node=Lookup(response.node.name, True))
    if isinstance(offset, str):
        offsets.append(Request(f"offset {offset!r}", Lookup(offset)))
        offset = None

    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset}
    labels = Labels(response.name, offset=" + ".join([o.name for o in offsets] + ["offset"] * (offset is not None)))
    columns = read_inputs(source, [response, *factors, *offsets], gaps, in_formula=True)
    named = [values for values in given.values() if isinstance(values, str)]
    source.check_indexes([*(lookup.name for lookup in columns), *named], given)
    for argument, values in given.items():
        if values is not None:
            if isinstance(values, str):
                setattr(labels, argument, f"{argument} {values!r}")
                values = source.read(values)
            title = "offset" if argument == "offset" else getattr(labels, argument)
            given[argument] = read_vector(values, title, source.n)
            gaps.look(given[argument], title)
    gaps.check_some_left()

    check_weights(given["freq_weights"], labels.freq_weights, gaps.skip)
    sample = Sample(columns, source.n, gaps.skip, given["freq_weights"])
    y = read_response(_response_column(response, sample), labels.y, family)
    parts, values = learn_parts(factors, sample)
    offset_parts, vectors = learn_offsets(offsets, sample)
    inputs = variables_of([*factors, *offsets], sample)
    texts = text_levels(inputs, sample)
    schema = TableSchema(model.intercept, parts, model.terms, offset_parts, texts, offset is None, all_levels, formula)
    whole_offset = total_offset(vectors if offset is None else [*vectors, given["offset"]])
    rows = Rows(schema.design(values, source.n), None, given["weights"], given["freq_weights"], whole_offset, gaps.skip)
    classes = set_response(rows, y, family, labels, _headings(sides.response))
    return Prepared(rows, schema, labels, classes, gaps.report(), inputs)


def _response_column(request: Request, sample: Sample) -> Column:
    """Inside C() or relevel(), the response is labels, with the chosen baseline first."""
    column: Column = sample.learn(request.node, request.name).value
    if request.coding is None:
        return column
    part, codes = learn_levels(request, column, sample)
    base = part.levels[request.coding.base_position(part.levels, request.name)]
    order = (base, *(level for level in part.levels if level is not base))
    return Factor(codes, part.levels, None, True).with_levels(order)


def _headings(response: Expression) -> list[str]:
    """The names of the columns in cbind(...)."""
    syntax = response.syntax
    is_cbind = isinstance(syntax, ast.Call) and getattr(syntax.func, "id", "") == "cbind"
    return [reveal(ast.unparse(arg)) for arg in getattr(syntax, "args", ())] if is_cbind else []
