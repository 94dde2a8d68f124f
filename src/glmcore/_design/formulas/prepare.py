"""The arguments of `glm` as rows for the kernel."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._messages import first_index
from ..._types import Array
from ...errors import InputError
from ...families import Family
from ..checks import check_weights
from ..columns.tables import NamedColumns, require_table
from ..columns.values import Column, either
from ..columns.vectors import check_not_empty
from ..expressions.comparisons import check_compared_text, compared_labels
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, Node, has_to_learn, lookups
from ..missing import Gaps
from ..per_row import Vectors, complete_rows, normalised, only_given, read_per_row, weightless
from ..response import read_response, wants_labels, warn_of_lost_order
from ..schema import ONLY_INTERCEPT, Coverage, Labels, Prepared
from ..terms.absorbed import learn_term
from ..terms.coverage import under_penalty
from ..terms.later import LaterPart
from ..terms.learning import absorbing, as_absorbed, columns_used, learn_requests, read_inputs
from ..terms.parts import PartRequest, learn_levels
from ..terms.shrunk import check_distinct, random_term, smooth_terms
from ..terms.table_schema import TableSchema
from ..weightless import response_with_weightless, with_weightless
from .algebra import ExpandedFormula, expand_absorbed, expand_terms, has_dot
from .binding import Binder
from .later import refuse_bars, right_side
from .random import expand_random
from .subset import chosen_rows, rows_with_trials
from .text import Expression, read_expression, reveal, split_formula


@dataclass(frozen=True, slots=True)
class BoundFormula:
    """A formula whose names have been looked up, and which has not yet seen a row."""

    text: str
    response: PartRequest
    factors: list[PartRequest]
    offsets: list[PartRequest]
    intercept: bool
    terms: tuple[tuple[int, ...], ...]
    headings: list[str]
    labels: Labels
    written: dict[str, PartRequest]  # the per-row arguments that were given as text
    absorbed: tuple[tuple[int, ...], ...]  # as `terms`
    smooths: tuple[tuple[int, int | None], ...]  # each with its `by`
    random: tuple[tuple[tuple[int, ...], int | None], ...]  # each group with its slope
    later: tuple[LaterPart, ...]  # Their offsets are among the `factors`.

    @property
    def requests(self) -> list[PartRequest]:
        return [self.response, *self.factors, *self.offsets]

    @property
    def response_column(self) -> str | None:
        """The name of the column that is the response, if the formula takes one as it stands."""
        node = self.response.node
        return node.name if isinstance(node, Lookup) and self.response.coding is None else None

    def title(self, argument: str) -> str:
        """What the caller calls a per-row argument."""
        return self.written[argument].name if argument in self.written else argument

    def read_per_row(self, argument: str, table: NamedColumns, given: Mapping[str, Any]) -> Array:
        """A per-row argument, from the table if it was written as text and otherwise from those `given`."""
        if (request := self.written.get(argument)) is None:
            values = given[argument]
        elif argument == "subset":
            values = chosen_rows(request, table)
        elif argument == "trials":
            values = rows_with_trials(request, table)
        else:
            values = table.read(lookups(request.node)[0].name)
        return read_per_row(argument, values, self.title(argument), table.n)

    def learn(self, sample: Sample, vectors: Vectors, family: Family, coverage: Coverage | None) -> Prepared:
        """`vectors` has the sample's per-row arguments."""
        idle = weightless(vectors)
        named = compared_labels((request.node for request in self.requests), sample.columns)
        check_compared_text(named, sample.columns, sample.skip)
        node, y = _response_column(self.response, sample)
        y = read_response(response_with_weightless(y, node, self.labels.y, sample, idle), self.labels.y, family)
        taught = learn_requests(self.factors, self.offsets, sample)
        parts, values, offsets, shares, inputs, texts, declared = taught
        is_whole = "offset" not in vectors
        compared = {name: labels for name, labels in named.items() if name in inputs}
        schema = TableSchema(
            self.intercept, parts, self.terms, offsets, texts, is_whole, formula=self.text, compared=compared
        )
        if self.later:
            schema.later = self.later
            schema.check_later()
        schema = absorbing(schema, self.absorbed, taught, sample.skip)
        if self.smooths or self.random:
            schema.smooths = smooth_terms(self.smooths, parts, self.terms)
            groups = {group: learn_term(group, parts, values, sample.skip) for group, _ in self.random}
            schema.random = tuple(random_term(groups[group], slope, parts) for group, slope in self.random)
            check_distinct(schema.random, parts)
            coverage = None  # No other penalty goes with theirs.
        schema, values = under_penalty(schema, values, declared, coverage)
        rows = with_weightless(schema.rows(values, shares, sample.n, sample.skip), schema, sample, idle)
        classes = complete_rows(rows, y, vectors, family, self.labels, self.headings)
        column = lookups(self.written["exposure"].node)[0].name if "exposure" in self.written else None
        return Prepared(rows, schema, self.labels, classes, 0, inputs, exposure_column=column)


class _Factors:
    """The parts that a formula asks for. Adding one gives its position."""

    def __init__(self, binder: Binder) -> None:
        self.binder = binder
        self.requests: list[PartRequest] = []
        self._grouping: dict[str, int] = {}
        self._shared: dict[tuple[str, type], int] = {}

    def add(self, request: PartRequest) -> int:
        self.requests.append(request)
        return len(self.requests) - 1

    def share(self, factor: Expression) -> int:
        """One that several parts of the likelihood use is learned once. A column may have the name of a call."""
        if (key := (factor.name, type(factor.syntax))) not in self._shared:
            self._shared[key] = self.add(self.binder.request(factor))
        return self._shared[key]

    def add_later(self, part: str, right: str, dot: Callable[[], tuple[str, ...]], title: str) -> LaterPart:
        """A later part of the likelihood, from the right side of its formula."""
        formula = f"{part} ~ {right}"
        refuse_bars(formula, title)
        model = expand_terms(formula, dot() if has_dot(formula) else ())
        self.refuse_smooths(model, title)
        self.binder.table.require(model.removed)
        positions = [self.share(factor) for factor in model.factors]
        products = tuple(tuple(positions[k] for k in term) for term in model.terms)
        return LaterPart(part, f"~ {right}", model.intercept, products, tuple(map(self.share, model.offsets)))

    def refuse_smooths(self, model: ExpandedFormula, title: str) -> None:
        for factor in filter(self.binder.is_smooth, model.factors):
            raise InputError(f"The {title} takes no smooths, such as {factor.name}. Use bs() or ns().")

    def add_terms(
        self, model: ExpandedFormula
    ) -> tuple[tuple[tuple[int, ...], ...], tuple[tuple[int, int | None], ...]]:
        """The ordinary terms and the smooths. They come first, so that they keep their positions."""
        binder = self.binder
        smooths = {k: binder.smooth(factor) for k, factor in enumerate(model.factors) if binder.is_smooth(factor)}
        for k, factor in enumerate(model.factors):
            request = smooths[k][0] if k in smooths else binder.request(factor)
            self._shared[factor.name, type(factor.syntax)] = self.add(request)
        for k in smooths.keys() & {k for term in model.terms if len(term) > 1 for k in term}:
            raise InputError(f"{self.requests[k].name} is part of an interaction. Write s(x, by=g), or te(x, z).")
        terms = tuple(term for term in model.terms if term[0] not in smooths)
        return terms, tuple((k, by and self.add(by)) for k, (_, by) in smooths.items())

    def add_group(self, factors: Sequence[Expression]) -> tuple[int, ...]:
        """Factors whose combinations are absorbed or random. A column of any type is read as labels."""
        for factor in factors:
            if factor.name not in self._grouping:
                self._grouping[factor.name] = self.add(as_absorbed(self.binder.request(factor)))
        return tuple(self._grouping[factor.name] for factor in factors)


def check_is_text(formula: object) -> None:
    if not isinstance(formula, str):
        raise InputError(f"formula must be text such as 'y ~ x', not a {type(formula).__name__}. For arrays, use fit.")


def bind_formula(
    formula: str,
    table: NamedColumns,
    family: Family,
    vectors: Mapping[str, Any],
    context: Mapping[str, Any],
    parts: Mapping[str, Any],
) -> tuple[BoundFormula, dict[str, Any]]:
    """The formula, and the per-row arguments that are still to be read: an offset's column joins the formula.

    `parts` has the formulas that were given for later parts of the likelihood.
    """
    binder = Binder(table, context)
    sides = split_formula(formula)
    response = binder.request(sides.response)
    factors = _Factors(binder)
    after_bar = expand_absorbed(formula)
    effects = expand_random(formula)
    hidden = [*after_bar.factors, *(factor for effect in effects for factor in effect.group)]
    dot = _other_columns(table, [response, *map(binder.request, hidden)]) if has_dot(formula) else ()
    model = expand_terms(formula, dot)
    title = f"{family.name} model with parts {' and '.join(family.parts)}"
    if len(family.parts) > 1:
        refuse_bars(formula, title)
        factors.refuse_smooths(model, title)
    terms, smooths = factors.add_terms(model)
    absorbed = tuple(factors.add_group([after_bar.factors[k] for k in term]) for term in after_bar.terms)
    random = tuple((factors.add_group(group), slope and factors.add(binder.request(slope))) for group, slope in effects)
    offsets = [binder.request(expression) for expression in model.offsets]
    table.require(model.removed)  # Or a misspelling in `. - id` would leave the column in the model.
    if any(factor.name == response.name for factor in factors.requests):
        raise InputError(f"The response {response.name} is also a term of {formula!r}. Remove it from the right side.")
    later = []
    for part in family.parts[1:]:
        right = right_side(part, parts.get(part, ONLY_INTERCEPT))
        later.append(factors.add_later(part, right, lambda: _other_columns(table, [response]), title))
        if any(factor.name == response.name for factor in factors.requests):
            raise InputError(f"The response {response.name} is also a term of {part}=. Remove it from there.")
    if isinstance(response.node, Lookup) and wants_labels(family):
        response = response._replace(node=Lookup(response.node.name, True))
    written = {key: _written(key, text, binder) for key, text in vectors.items() if isinstance(text, str)}
    labels = Labels(response.name, **{argument: request.name for argument, request in written.items()})
    given = dict(vectors)
    if "offset" in written:
        offsets.append(written.pop("offset"))
        del given["offset"]
    labels.offset = _offset_label(offsets, given, labels)
    headings = _headings(sides.response)
    if len(headings) > 1 and not has_to_learn(response.node):
        written["trials"] = response
        given["trials"] = response.name
    arguments = formula, response, factors.requests, offsets, model.intercept, terms, headings, labels, written
    return BoundFormula(*arguments, absorbed, smooths, random, tuple(later)), given


def _other_columns(table: NamedColumns, others: list[PartRequest]) -> tuple[str, ...]:
    """What `.` stands for: the columns that neither the response nor a factor after a bar reads."""
    taken = {lookup.name for lookup in columns_used(others)}
    return tuple(name for name in table.names if name not in taken)


def _offset_label(offsets: list[PartRequest], given: Mapping[str, Any], labels: Labels) -> str:
    """What a message calls the sum of all the offsets."""
    names = [offset.name for offset in offsets]
    if "offset" in given:
        names.append("offset")
    if "exposure" in given:
        names.append(labels.exposure)
    return " + ".join(names)


def _written(argument: str, text: str, binder: Binder) -> PartRequest:
    """What a per-row argument that was given as text asks for."""
    title = f"{argument} {text!r}"
    if text not in binder.table and argument == "subset":
        return binder.request(read_expression(text)._replace(name=title))
    if text not in binder.table and "(" in text:
        raise InputError(
            f"{argument}={text!r} is not a column of the data. Add it as one or give its values; "
            "an offset can also be a term, as in y ~ x + offset(log(t))."
        )
    return PartRequest(title, Lookup(text))


def prepare_formula(
    formula: str,
    data: Any,
    family: Family,
    *,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    coverage: Coverage | None = None,
    parts: Mapping[str, Any] | None = None,
    **per_row: Any,
) -> Prepared:
    """`context` is the caller's namespace. `coverage` is that of any penalty. `parts` is `bind_formula`'s."""
    gaps = Gaps(missing)
    check_is_text(formula)
    table = require_table(data, "data")
    check_not_empty(table.n)
    bound, given = bind_formula(
        formula, table, family, only_given(per_row), {} if context is None else context, parts or {}
    )
    used = columns_used(bound.requests)
    table.check_indexes((lookup.name for lookup in used + columns_used(bound.written.values())), given)
    vectors = {argument: bound.read_per_row(argument, table, given) for argument in given}
    gaps.leave_out(vectors)
    columns = read_inputs(table, used, gaps, in_formula=True)
    for argument, vector in vectors.items():
        gaps.look_at_vector(argument, vector, bound.title(argument))
    gaps.check_some_left(vectors)
    check_weights(vectors.get("freq_weights"), bound.labels.freq_weights, gaps.skip)
    sample = Sample(columns, table.n, gaps.skip, vectors.get("freq_weights"))
    prepared = bound.learn(sample, normalised(vectors, bound.labels, gaps.skip, table.n), family, coverage)
    name = None if prepared.classes is None else bound.response_column
    if name is not None:
        warn_of_lost_order(getattr(table.series(name), "dtype", None), name, family)
    prepared.n_dropped = gaps.report()
    prepared.data = data
    prepared.index = first_index(data, given)
    return prepared


def _response_column(request: PartRequest, sample: Sample) -> tuple[Node, Column]:
    """The learned expression and its value. Inside C() or relevel() that is labels, with the chosen baseline first."""
    node, column, _ = sample.learn(request.node, request.name)
    if request.coding is None:
        return node, column
    factor = learn_levels(request, request.node, column, sample)
    base = factor.levels[request.coding.base_position(factor.levels, request.name)]
    others = (level for level in factor.levels if level is not base)
    coded = factor.with_levels((base, *others))
    # A row of no weight may have a label that no other has.
    strays = None if sample.skip is None else sample.skip & (factor.codes < 0)
    is_ordered = coded.is_ordered or request.levels is not None
    return node, replace(coded, missing=either(coded.missing, strays), declared=True, is_ordered=is_ordered)


def _headings(response: Expression) -> list[str]:
    """The names of the columns in cbind(...)."""
    columns = getattr(response.syntax, "args", ()) if response.calls("cbind") else ()
    return [reveal(ast.unparse(column)) for column in columns]
