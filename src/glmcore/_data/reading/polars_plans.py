"""What the plan of a Polars query proves about the order of its rows.

A step that is not known here proves nothing. The plan is read through the visitor that Polars gives to other engines,
since its text does not show whether a join keeps its order.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

_COLUMN_STEPS = frozenset({"Select", "HStack"})
_PLAIN_STEPS = _COLUMN_STEPS | {"SimpleProjection", "Filter", "Slice", "Cache", "HConcat"}
_PLAIN_FUNCTIONS = frozenset({"explode", "unnest", "row_index", "rechunk", "hint_sorted"})
_ORDERS_OF_BOTH = frozenset({"left_right", "right_left"})
# A column that is the distinct values of another, as the plan's text shows it.
_DISTINCT_COLUMN = re.compile(r"\.(unique|value_counts)\(\)(?:\.alias|\.struct|[,\]])")


class Rearrangement(NamedTuple):
    """A step that may rearrange rows."""

    name: str
    keeps_order: bool


def _node(plan: Any) -> Any:
    """None for a step that Polars does not describe, such as a Python function."""
    try:
        return plan.view_current_node()
    except NotImplementedError:
        return None


def _step(plan: Any) -> Rearrangement | None:
    """The step at which the visitor stands, or None for a scan or a step that leaves rows in their order."""
    if not plan.get_inputs():
        return None
    node = _node(plan)
    match type(node).__name__:
        case "Join":
            how, *_, order = node.options
            # The order of one side leaves open that of a row's several matches on the other.
            keeps_rows = how[0] == "AsOf" or (how in ("Semi", "Anti") and order == "left")
            return Rearrangement('a join without maintain_order="left_right"', keeps_rows or order in _ORDERS_OF_BOTH)
        case "GroupBy":
            return Rearrangement("a group_by", node.maintain_order)
        case "Distinct":
            return Rearrangement("a unique", node.options[2])
        case "Sort":
            return Rearrangement("a sort that may have ties", node.sort_options[0])
        case "Union":
            return None if getattr(node, "maintain_order", True) else Rearrangement("a union", False)
        case "MapFunction":
            function = node.function[0]
            return None if function in _PLAIN_FUNCTIONS else Rearrangement(f"the step {function}", False)
        case kind:
            return None if kind in _PLAIN_STEPS else Rearrangement("a step such as map_batches", False)


def rearranging_steps(query: pl.LazyFrame) -> Iterator[Rearrangement]:
    """From the last step backwards."""
    plan = query._ldf.visit()
    waiting = [plan.get_node()]
    while waiting:
        plan.set_node(waiting.pop())
        waiting += plan.get_inputs()
        if (step := _step(plan)) is not None:
            yield step
    if found := _DISTINCT_COLUMN.search(query.explain(optimized=False)):
        yield Rearrangement(f"a column's {found[1]}()", False)


def _is_copy(plan: Any, expression: Any) -> bool:
    """Whether the expression is just the column of its own name."""
    try:
        viewed = plan.view_expression(expression.node)
    except NotImplementedError:
        return False
    return type(viewed).__name__ == "Column" and bool(viewed.name == expression.output_name)


def _rewind_plain_steps(plan: Any) -> set[str]:
    """Move the visitor back over the steps that keep the rows as they are. Return the columns that those compute."""
    computed: set[str] = set()
    while _step(plan) is None and len(plan.get_inputs()) == 1:
        node = _node(plan)
        if type(node).__name__ == "MapFunction" and node.function[0] != "row_index":
            break
        if type(node).__name__ in _COLUMN_STEPS:
            computed |= {each.output_name for each in plan.get_exprs() if not _is_copy(plan, each)}
        plan.set_node(plan.get_inputs()[0])
    return computed


def _final_sort_keys(query: pl.LazyFrame) -> list[str]:
    """The columns by which the last rearranging step sorts, if they reach the result unchanged. Otherwise none."""
    plan = query._ldf.visit()
    intact = set(query.collect_schema()) - _rewind_plain_steps(plan)
    node = _node(plan)
    keys = node.by_column if type(node).__name__ == "Sort" else []
    are_intact = all(key.output_name in intact and _is_copy(plan, key) for key in keys)
    return [key.output_name for key in keys] if are_intact else []


def unordered_step(query: pl.LazyFrame) -> str | None:
    """The step that leaves the order of the rows open, if any does. A final sort costs a read, to look for ties."""
    step = next((step.name for step in rearranging_steps(query) if not step.keeps_order), None)
    keys = [] if step is None else _final_sort_keys(query)
    if not keys:
        return step
    has_ties = query.select(pl.struct(pl.selectors.by_name(keys)).is_duplicated().any()).collect().item()
    return "a sort with ties" if has_ties else None
