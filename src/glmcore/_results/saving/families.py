"""Families and links in a saved model. Built-in ones go by name. Users' own must be handed back to `load`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._design.expressions.state import value_from_state, value_state
from ..._types import Floats
from ...errors import InputError
from ...families import Family
from ...families.distributional import Distributional
from ...families.exponential_family import ExponentialFamily
from ...families.multinomial import BaselineLogit
from ...families.names import FAMILIES
from ...links import LINKS, KernelLink, Link, Power, negative_binomial_link


@np.errstate(all="ignore")
def _signature(own: Family | Link, means: Floats) -> Floats:
    return np.asarray(own.variance(means) if isinstance(own, Family) else own(means), dtype=float)


def _own_state(own: Family | Link) -> dict[str, Any]:
    """The class's name, and a few values by which to tell an instance with other parameters."""
    low, high = own.mean_range
    start = low if np.isfinite(low) else min(high - 5, 0.0)
    means = start + (min(high, start + 5) - start) * np.array([0.15, 0.4, 0.85])
    return {"own": type(own).__name__, "means": means.tolist(), "values": value_state(_signature(own, means).tolist())}


def _supplied(state: Any, kind: type, functions: Mapping[str, Any]) -> Any:
    name = str(state["own"])
    word = kind.__name__.lower()
    if not isinstance(own := functions.get(name), kind) or not isinstance(own, Family | Link):
        raise InputError(
            f"The saved model has its own {word}, and loading runs no code. "
            f"Pass an instance of it: functions={{{name!r}: {name}(...)}}."
        )
    found = _signature(own, np.array(state["means"], dtype=float))
    if not np.allclose(found, value_from_state(state["values"]), rtol=1e-10, atol=1e-300, equal_nan=True):
        raise InputError(f"functions[{name!r}] is not the {word} that was fitted. Give it the parameters it had then.")
    return own


def _link_state(link: Link) -> dict[str, Any]:
    if type(link) is Power:
        return {"power": link.k}
    if type(link) is KernelLink and link.name == "negative_binomial":
        return {"theta": link.parameter}
    if type(link) in (KernelLink, BaselineLogit):
        return {"name": "logit" if isinstance(link, BaselineLogit) else link.name}
    return _own_state(link)


def _link_from_state(state: Any, functions: Mapping[str, Any]) -> Link:
    match state:
        case {"name": str(name)} if name in LINKS:
            return LINKS[name]
        case {"power": float(k)}:
            return Power(k)
        case {"theta": float(theta)} if 0 < theta < np.inf:
            return negative_binomial_link(theta)
        case {"own": _}:
            link: Link = _supplied(state, Link, functions)
            return link
    raise ValueError(f"the link {state!r:.60} is unknown")


def family_state(family: Family) -> dict[str, Any]:
    if type(family) is Distributional:
        return {"base": family_state(family.base), "parts": list(family.parts)}
    built_in = FAMILIES.get(family.name)
    if built_in is None or type(family) is not built_in:
        return _own_state(family) | {"link": _link_state(family.link)}
    parameters = {name: value_state(getattr(family, name)) for name in built_in.parameters}
    return {"name": family.name, "parameters": parameters, "link": _link_state(family.link)}


@contextmanager
def _as_damage() -> Iterator[None]:
    """What a family refuses came from the file, and not from the caller."""
    try:
        yield
    except InputError as error:
        raise ValueError(error) from error


def _built_in(state: Any, functions: Mapping[str, Any]) -> Family:
    if state["name"] not in FAMILIES:
        raise ValueError(f"the family {state['name']!r:.60} is unknown")
    build: Callable[..., Family] = FAMILIES[state["name"]]
    parameters = {name: value_from_state(value) for name, value in state["parameters"].items()}
    link = _link_from_state(state["link"], functions)
    with _as_damage():
        return build(link=link, **parameters)


def _in_parts(base: Family, parts: tuple[str, ...]) -> Family:
    """It is checked as a fit's is, so that a file cannot describe a likelihood that the kernel lacks."""
    if not isinstance(base, ExponentialFamily):
        raise ValueError(f"its {base.name} family cannot have parts")
    with _as_damage():
        return Distributional(base, parts)


def family_from_state(state: Any, functions: Mapping[str, Any]) -> Family:
    if "own" in state:
        own: Family = _supplied(state, Family, functions)
        return own.with_link(_link_from_state(state["link"], {type(own.link).__name__: own.link, **functions}))
    if "base" in state:
        family = _in_parts(_built_in(state["base"], functions), tuple(state["parts"]))
    else:
        family = _built_in(state, functions)
    with _as_damage():
        _ = family._model
    return family
