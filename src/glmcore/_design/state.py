"""A schema as strict JSON values, and back. This is part of the saved format, and nothing in it is run as code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import pairwise
from math import prod
from operator import index
from typing import Any

import numpy as np

from ..errors import InputError
from .arrays import ArraySchema
from .expressions.state import node_from_state, node_state, value_from_state, value_state
from .expressions.transforms import Roughness
from .schema import Schema
from .selection import SelectedSchema
from .terms.absorbed import MOST_KEYS, AbsorbedTerm
from .terms.codings import Coding
from .terms.later import LaterPart
from .terms.parts import FactorPart, NumberPart, Part
from .terms.shrunk import RandomTerm, SmoothTerm, random_term, smooth_term
from .terms.table_schema import TableSchema


def schema_state(schema: Schema) -> dict[str, Any]:
    if isinstance(schema, ArraySchema):
        state = {"kind": "array", "width": schema.width, "intercept": schema.intercept, "sparse": schema.sparse}
        return state | {"later": list(schema.later)}
    if isinstance(schema, SelectedSchema):
        return {"kind": "selection", "whole": schema_state(schema.whole), "terms": [t.name for t in schema.terms]}
    assert isinstance(schema, TableSchema)
    return {
        "kind": "table",
        "formula": schema.formula,
        "intercept": schema.intercept,
        "parts": [_part_state(part) for part in schema.parts],
        "products": [list(product) for product in schema.products],
        "offsets": [_part_state(part) for part in schema.offsets],
        "text_levels": {name: value_state(levels) for name, levels in schema.levels_to_keep().items()},
        "compared": {name: list(labels) for name, labels in schema.compared.items()},
        "whole_offset": schema.whole_offset,
        "all_levels": schema.all_levels,
        "free_terms": list(schema.free_terms),
        "absorbed": [_group_state(term) for term in schema.absorbed],
        "smooths": [asdict(term) for term in schema.smooths],
        "random": [{"group": _group_state(term.group), "slope": term.slope} for term in schema.random],
        "later": [_later_state(part) for part in schema.later],
    }


def _later_state(part: LaterPart) -> dict[str, Any]:
    return asdict(part) | {"products": [list(product) for product in part.products], "offsets": list(part.offsets)}


def _group_state(group: AbsorbedTerm) -> dict[str, Any]:
    return {"parts": list(group.parts), "keys": None if group.keys is None else group.keys.tolist()}


def _part_state(part: Part) -> dict[str, Any]:
    state = {"name": part.name, "expression": None if part.node is None else node_state(part.node)}
    if isinstance(part, FactorPart):
        coding = {"kind": part.coding.kind, "options": value_state(part.coding.options)}
        return state | {"levels": value_state(part.levels), "coding": coding}
    if part.roughness is not None:
        state["roughness"] = {key: value_state(value) for key, value in vars(part.roughness).items()}
    return state | {"labels": value_state(part.labels), "spans_intercept": part.spans_intercept}


def schema_from_state(state: Mapping[str, Any], functions: Mapping[str, Any] | None = None) -> Schema:
    """`functions` supplies the caller's own functions, under the names that the formula used."""
    try:
        if state["kind"] == "array":
            later = tuple(map(str, state.get("later", ())))
            return ArraySchema(int(state["width"]), bool(state["intercept"]), bool(state["sparse"]), later)
        if state["kind"] == "selection":
            return SelectedSchema(schema_from_state(state["whole"], functions), [str(t) for t in state["terms"]])
        if state["kind"] != "table":
            raise ValueError(f"its kind {state['kind']!r:.60} is unknown")
        return _table_schema(state, functions or {})
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"The saved recipe for the columns is damaged: {error!r}. Save the model again.") from error


def _table_schema(state: Mapping[str, Any], functions: Mapping[str, Any]) -> TableSchema:
    schema = TableSchema(
        bool(state["intercept"]),
        tuple(_part(part, functions) for part in state["parts"]),
        tuple(tuple(product) for product in state["products"]),
        tuple(_number_part(part, functions) for part in state["offsets"]),
        {name: tuple(value_from_state(levels)) for name, levels in state["text_levels"].items()},
        bool(state["whole_offset"]),
        bool(state["all_levels"]),
        state["formula"],
        {name: tuple(map(str, labels)) for name, labels in state.get("compared", {}).items()},
        tuple(map(str, state.get("free_terms", ()))),
    )
    schema.absorbed = tuple(_absorbed_term(term, schema.parts) for term in state.get("absorbed", ()))
    schema.smooths = tuple(_smooth_term(term, schema.parts) for term in state.get("smooths", ()))
    schema.random = tuple(_random_term(term, schema.parts) for term in state.get("random", ()))
    schema.later = tuple(_later_part(part, schema.parts) for part in state.get("later", ()))
    if schema.later and (schema.absorbed or schema.shrunk_terms):
        raise ValueError("a likelihood in parts has absorbed factors, smooths or random effects")
    _ = schema.terms  # Lays the columns out, so that damage shows now.
    return schema


def _later_part(state: Mapping[str, Any], parts: tuple[Part, ...]) -> LaterPart:
    places = range(len(parts))
    products = tuple(tuple(places[position] for position in product) for product in state["products"])
    offsets = tuple(places[position] for position in state["offsets"])
    part = LaterPart(state["name"], state["formula"], state["intercept"], products, offsets)
    if (type(part.name), type(part.formula), type(part.intercept)) != (str, str, bool) or not all(products):
        raise ValueError("a part of the likelihood is not described")
    try:
        part.check_offsets(parts)
    except InputError as error:
        raise ValueError(error) from error
    return part


def _absorbed_term(state: Mapping[str, Any], parts: tuple[Part, ...]) -> AbsorbedTerm:
    positions = tuple(range(len(parts))[position] for position in state["parts"])
    sizes = [len(part.levels) for position in positions if isinstance(part := parts[position], FactorPart)]
    if len(sizes) != len(positions) or not sizes or (state["keys"] is None) != (len(sizes) == 1):
        raise ValueError("an absorbed term is not a product of factors")
    if state["keys"] is None:
        return AbsorbedTerm(positions)
    keys = [index(key) for key in state["keys"]]
    if not (0 <= keys[0] <= keys[-1] < prod(sizes) <= MOST_KEYS and all(a < b for a, b in pairwise(keys))):
        raise ValueError("the combinations of an absorbed term are not among its factors' levels")
    return AbsorbedTerm(positions, np.array(keys, np.int64))


def _position(state: Any, parts: tuple[Part, ...]) -> int | None:
    return None if state is None else range(len(parts))[state]


def _smooth_term(state: Mapping[str, Any], parts: tuple[Part, ...]) -> SmoothTerm:
    position = range(len(parts))[state["part"]]
    if getattr(parts[position], "roughness", None) is None:
        raise ValueError("a smooth has no penalty")
    term = smooth_term(position, _position(state["by"], parts), parts, ())
    return replace(term, has_constant=term.has_constant and bool(state["has_constant"]))


def _random_term(state: Mapping[str, Any], parts: tuple[Part, ...]) -> RandomTerm:
    return random_term(_absorbed_term(state["group"], parts), _position(state["slope"], parts), parts)


def _roughness(state: Mapping[str, Any], width: int) -> Roughness:
    given = (value_from_state(state[key]) for key in ("penalties", "root", "signs"))
    penalties, root, signs = (None if each is None else np.asarray(each, float) for each in given)
    shapes = [None if each is None else each.shape for each in (root, signs)]
    if penalties is None or penalties.shape[1:] != (width,) or shapes not in ([None, None], [(width, width), (width,)]):
        raise ValueError("the penalty of a smooth does not suit its columns")
    if (penalties < 0).any() or not all(np.isfinite(each).all() for each in (penalties, root) if each is not None):
        raise ValueError("the penalty of a smooth is negative or not finite")
    return Roughness(penalties, root, signs)


def _number_part(state: Mapping[str, Any], functions: Mapping[str, Any]) -> NumberPart:
    node = None if state["expression"] is None else node_from_state(state["expression"], functions)
    labels = None if state.get("labels") is None else tuple(state["labels"])
    roughness = _roughness(state["roughness"], len(labels or ())) if "roughness" in state else None
    return NumberPart(state["name"], node, labels, bool(state.get("spans_intercept")), roughness)


def _part(state: Mapping[str, Any], functions: Mapping[str, Any]) -> Part:
    part = _number_part(state, functions)
    if "levels" not in state:
        return part
    levels = tuple(value_from_state(state["levels"]))
    if not levels or len(set(levels)) < len(levels):
        raise ValueError(f"the levels of {part.name} are not distinct")
    coding = Coding(state["coding"]["kind"], value_from_state(state["coding"]["options"]))
    return FactorPart(part.name, part.node, levels, coding)
