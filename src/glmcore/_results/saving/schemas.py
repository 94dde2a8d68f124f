"""Schemas in a saved model. A few bytes can describe an enormous design, so it is sized before it is laid out."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ..._design.expressions.trees import Call, Constant, Node, walk
from ..._design.schema import Schema
from ..._design.selection import SelectedSchema
from ..._design.state import schema_from_state, schema_state
from ..._design.terms.parts import FactorPart, Part
from ..._design.terms.table_schema import TableSchema
from .codecs import COUNT, FLAG, TEXT, Codec, Reader, optional

SPARE_COLUMNS = 1 << 16  # that a selection of terms may have left out, beyond one for each level in the file
SPARE_CELLS = 1 << 22  # of one interaction, which custom contrasts can reduce to a few columns
SPARE_SUBSETS = 1 << 13  # of the factors of each term, which a layout visits
PER_COLUMN = 256  # cells or subsets. The terms of a * b * ... have 1.5^k for each column, and k is at most 12.

_SCALARS = {
    "width": COUNT,
    "intercept": FLAG,
    "sparse": FLAG,
    "whole_offset": FLAG,
    "all_levels": FLAG,
    "formula": optional(TEXT),
}


def _cells(part: Any) -> int:
    return len(part.get("levels") or part.get("labels") or [0])


def _spans_intercept(part: Any) -> bool:
    return "levels" in part or bool(part.get("spans_intercept"))


def _fewest_columns(part: Any) -> int:
    if "levels" in part and part["coding"]["kind"] == "custom":
        return 1
    return max(_cells(part) - _spans_intercept(part), 1)


def _fewest_shrunk_columns(state: Any, parts: Any) -> int:
    fewest = 0
    for term in state.get("smooths", ()):
        by = {} if term["by"] is None else parts[term["by"]]
        fewest += _cells(parts[term["part"]]) * _cells(by)
    for term in state.get("random", ()):
        fewest += len(term["group"]["keys"] or ()) or _cells(parts[term["group"]["parts"][0]])
    return fewest


def _check_size(state: Any, columns: int) -> None:
    """Each distinct term adds at least the product of its parts' contrasts to those of the others."""
    parts = state.get("parts", ())
    later = state.get("later", ()) if state["kind"] == "table" else ()
    by_owner = [state.get("products", ()), *(part["products"] for part in later)]
    products = [product for own in by_owner for product in own]
    if any(len(set(product)) < len(product) or min(product) < 0 for product in products):
        raise ValueError("a term is not a product of distinct parts")
    subsets = sum(2 ** sum(_spans_intercept(parts[i]) for i in product) for product in products)
    cells = sum(prod(_cells(parts[i]) for i in product) for product in products)
    fewest = state.get("width", 0) + _fewest_shrunk_columns(state, parts)
    for own in by_owner:
        varying = {frozenset(i for i in product if _cells(parts[i]) > 1) for product in own} - {frozenset()}
        fewest += sum(prod(_fewest_columns(parts[i]) for i in term) for term in varying)
    if fewest > columns or max(cells - SPARE_CELLS, subsets - SPARE_SUBSETS) > PER_COLUMN * columns:
        raise ValueError("it describes more columns than it has coefficients")


@np.errstate(all="ignore")
def _on_no_rows(call: Call) -> Any:
    """Give a function its stored constants, and an empty column for each other argument."""

    def stand_in(node: Node) -> Any:
        return node.value if isinstance(node, Constant) else np.empty(0)

    return call.apply(list(map(stand_in, call.args)), {key: stand_in(node) for key, node in call.keywords.items()})


def _try_calls(node: Node) -> None:
    """The caller's functions are not tried. Nor are lists of columns, or arrays that may go with a matrix's columns."""
    for call in walk(node):
        if not isinstance(call, Call) or call.function is not None:
            continue
        inputs = (*call.args, *call.keywords.values())
        has_list = any(isinstance(each, Call) and each.name in ("[]", "c") for each in inputs)
        has_array = any(isinstance(each, Constant) and not np.isscalar(each.value) for each in inputs)
        if not has_list and (not has_array or call.name.startswith(("learned.", "cut"))):
            _on_no_rows(call)


def _check_part(part: Part) -> None:
    labels = () if isinstance(part, FactorPart) else part.labels or ()
    if not all(isinstance(text, str) for text in (part.name, *labels)):
        raise ValueError("the name of a column is not text")
    if part.node is None:
        return
    _try_calls(part.node)
    shape = (0, len(labels)) if labels else (0,)
    if isinstance(part.node, Call) and part.node.name.startswith("learned.") and _on_no_rows(part.node).shape != shape:
        raise ValueError(f"{part.name:.60} does not give the columns that it names")


def _read_schema(state: Any, path: str, reader: Reader) -> Schema:
    columns = max(len(values) for values in reader.arrays.values() if values.ndim == 1 and values.dtype == float)
    whole = state["whole"] if state["kind"] == "selection" else state
    if whole["kind"] == "selection":
        raise ValueError("it selects terms from a selection")
    for key in _SCALARS.keys() & whole.keys():
        _SCALARS[key].read(whole[key], f"{path}.{key}", reader)
    left_out = 0 if whole is state else SPARE_COLUMNS + sum(map(_cells, whole.get("parts", ())))
    _check_size(whole, columns + left_out)
    schema = schema_from_state(state, reader.functions)
    table = schema.whole if isinstance(schema, SelectedSchema) else schema
    if isinstance(table, TableSchema):
        if any(offset.labels is not None for offset in table.offsets):
            raise ValueError("an offset has several columns")
        for part in (*table.parts, *table.offsets):
            _check_part(part)
        reader.sizes["strengths"] = sum(group.n_strengths for group in table.shrunk)
        reader.sizes["strengths + 1"] = reader.sizes["strengths"] + 1
        reader.sizes["levels"] = sum(term.size(table.parts) for term in table.absorbed)
    # The names are not built, since each repeats its factor's name and together they can take gigabytes.
    reader.sizes["columns"] = len(schema.intercepts) + sum(len(term.columns) for term in schema.terms)
    return schema


SCHEMA = Codec(schema_state, _read_schema)
