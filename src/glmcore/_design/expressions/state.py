"""Expressions as strict JSON values, and back. A restored call reaches only `FUNCTIONS` and what the caller passes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from .functions import FUNCTIONS
from .trees import Call, Constant, Lookup, Node


def value_state(value: Any) -> Any:
    """Raises TypeError for anything but numbers and text, and lists, dicts and arrays of them."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return {"array": value_state(value.tolist())}
    if isinstance(value, list | tuple | range):
        return [value_state(item) for item in value]
    if isinstance(value, dict):
        return {"dict": value_state(list(value.items()))}
    raise TypeError(f"A {type(value).__name__} is not a plain value.")


def value_from_state(state: Any) -> Any:
    match state:
        case {"float": text}:
            return float(text)
        case {"array": items}:
            values = np.array(value_from_state(items), dtype=object)
            # An array of text would give every item the room of the longest.
            return values if any(isinstance(item, str) for item in values.flat) else np.array(values.tolist())
        case {"dict": items}:
            return dict(value_from_state(items))
        case list():
            return [value_from_state(item) for item in state]
        case None | str() | int() | float():
            return state
    raise ValueError(f"{state!r:.60} is not a value")


def node_state(node: Node) -> dict[str, Any]:
    if isinstance(node, Lookup):
        return {"column": node.name, "as_labels": node.as_labels}
    if isinstance(node, Constant):
        try:
            return {"value": value_state(node.value)}
        except TypeError:
            return {"object": node.text}
    return {
        "call" if node.function is None else "function": node.name,
        "args": [node_state(arg) for arg in node.args],
        "keywords": {key: node_state(value) for key, value in node.keywords.items()},
    }


def node_from_state(state: Any, functions: Mapping[str, Any]) -> Node:
    match state:
        case {"column": str(name), "as_labels": bool(as_labels)}:
            return Lookup(name, as_labels)
        case {"value": value}:
            return Constant(value_from_state(value))
        case {"object": str(name)}:
            return Constant(_supplied(name, functions), name)
        case {"args": list(args), "keywords": dict(keywords)}:
            if "call" in state and state["call"] not in FUNCTIONS:
                raise ValueError(f"it calls {state['call']!r:.60}, which is not one of glmcore's functions")
            return Call(
                state["call"] if "call" in state else state["function"],
                tuple(node_from_state(arg, functions) for arg in args),
                {key: node_from_state(value, functions) for key, value in keywords.items()},
                None if "call" in state else _supplied(state["function"], functions),
            )
    raise ValueError(f"{state!r:.60} is not an expression")


def _supplied(name: str, functions: Mapping[str, Any]) -> Any:
    # The whole dotted name is the key. Following attributes would let a file choose what to call.
    if functions.get(name) is None:
        raise InputError(
            f"The saved formula uses {name!r}, which is not one of glmcore's functions, and loading runs no code. "
            f"Pass it yourself: functions={{{name!r}: ...}}."
        )
    return functions[name]
