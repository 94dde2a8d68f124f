"""Comparisons, whose answer a rounding error or a stray space would change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from ..._types import Mask
from ..columns.text_checks import check_compared, stray_labels
from ..columns.values import Column, Factor, either, positions
from .trees import Call, Constant, Lookup, Node, lookups, walk

_MATCHES = frozenset({"np.equal", "np.not_equal", "np.isin"})


def in_precision_of(columns: Mapping[Lookup, Column], node: Node) -> Node:
    """The expression, with each comparison made in float32 if one of its sides comes from float32 numbers alone.

    A float32 0.3 is 0.30000001, so `dose <= 0.3` holds there only if the limit is rounded too. A comparison from a
    format 1 file has no keyword `single`, and stays in float64, as it was fitted.
    """
    if not isinstance(node, Call):
        return node
    call = node.with_each(partial(in_precision_of, columns))
    if call.function is None and "single" in call.keywords and any(_is_single(columns, side) for side in call.args):
        call.keywords["single"] = Constant(True)
    return call


def _is_single(columns: Mapping[Lookup, Column], side: Node) -> bool:
    read = (columns[lookup] for lookup in lookups(side))
    return {column.dtype.type for column in read if not isinstance(column, Factor)} - {np.bool_} == {np.float32}


def compared_labels(nodes: Iterable[Node], columns: Mapping[Lookup, Column]) -> dict[str, tuple[str, ...]]:
    """Each column of plain text that `==`, `!=` or `in` tests, with all the labels that the expressions name for it."""
    named: dict[str, set[str]] = {}
    for call in _matches(nodes):
        for side in call.args:
            if isinstance(side, Lookup) and _is_plain_text(columns[side]):
                named.setdefault(side.name, set()).update(_labels_in(call))
    return {name: tuple(sorted(labels)) for name, labels in named.items()}


def _matches(nodes: Iterable[Node]) -> list[Call]:
    parts = (part for node in nodes if isinstance(node, Call) for part in walk(node))
    return [part for part in parts if isinstance(part, Call) and part.name in _MATCHES]


def _is_plain_text(column: Column) -> bool:
    return isinstance(column, Factor) and not column.declared


def _labels_in(call: Call) -> Iterator[str]:
    constants = [np.array(side.value, object) for side in call.args if isinstance(side, Constant)]
    return (str(label) for values in constants for label in values.flat if isinstance(label, str))


def check_compared_text(
    named: Mapping[str, tuple[str, ...]], columns: Mapping[Lookup, Column], skip: Mask | None
) -> None:
    """Refuse text in these columns that would be unequal to their `named` labels only by accident."""
    for name, labels in named.items():
        column = columns.get(Lookup(name))
        if isinstance(column, Factor):
            check_compared(column.used_levels(either(skip, column.missing)), column, f"Column {name!r}", labels)


def stray_rows(named: Mapping[str, tuple[str, ...]], columns: Mapping[Lookup, Column]) -> Mask | None:
    """The rows that `check_compared_text` would refuse."""
    rows = None
    for name, labels in named.items():
        column = columns.get(Lookup(name))
        if not isinstance(column, Factor):
            continue
        if strays := stray_labels(column.levels, labels):
            rows = either(rows, column.recode(positions(tuple(strays))) >= 0)
    return rows
