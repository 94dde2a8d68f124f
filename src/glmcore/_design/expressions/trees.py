"""Expressions as trees of columns, constants and calls, which are walked and never run as Python.

Learning replaces whatever depends on the training rows as a whole (a mean, a spline's knots) with constants. What is
left treats each row by itself, and is what a schema keeps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from ..._types import Array, Floats
from .functions import FUNCTIONS, OBSERVED_SUMMARIES, SUMMARIES, as_floats
from .transforms import LEARNERS, Learned, Observed


class Lookup(NamedTuple):
    """A column of the data. `as_labels` if its values are to be levels whatever their type."""

    name: str
    as_labels: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Constant:
    """A value, and how the formula wrote it."""

    value: Any
    text: str = ""


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """A call of the caller's `function`, or without one, of glmcore's own of that `name`."""

    name: str
    args: tuple[Node, ...]
    keywords: dict[str, Node]
    function: Callable[..., Any] | None = None

    def apply(self, args: list[Any], keywords: dict[str, Any]) -> Any:
        function = self.function if self.function is not None else FUNCTIONS.get(self.name) or SUMMARIES[self.name]
        return function(*args, **keywords)


Node: TypeAlias = Lookup | Constant | Call
Reader: TypeAlias = Callable[[Lookup], Array]


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for child in (*node.args, *node.keywords.values()):
            yield from walk(child)


def lookups(node: Node) -> list[Lookup]:
    return [leaf for leaf in walk(node) if isinstance(leaf, Lookup)]


def evaluate(node: Node, read: Reader) -> Any:
    if isinstance(node, Lookup):
        return read(node)
    if isinstance(node, Constant):
        return node.value
    args = [evaluate(arg, read) for arg in node.args]
    return node.apply(args, {key: evaluate(value, read) for key, value in node.keywords.items()})


class Lesson(NamedTuple):
    """An expression ready for new rows, its value on the training rows, and the transform it ends with, if any."""

    node: Node
    value: Any
    transform: Learned | None = None


class Population(Protocol):
    """All of the complete rows, when those at hand are a sample of them."""

    @property
    def n(self) -> int: ...

    def observe(self, node: Node, sample: Observed) -> Observed:
        """The values of a learned expression in all rows, from those in the sample."""


def has_to_learn(node: Node) -> bool:
    """Whether one of glmcore's functions in it looks at the rows as a whole."""
    calls = (call for call in walk(node) if isinstance(call, Call) and call.function is None)
    return any(call.name in LEARNERS or call.name in SUMMARIES for call in calls)


def _population_summary(node: Call, args: list[Lesson], options: dict[str, Any], population: Population) -> Any:
    if node.function is not None or np.ndim(args[0].value) != 1 or any(lookups(arg.node) for arg in args[1:]):
        raise TypeError(f"{node.name} needs all rows at once. On data read in pieces use {', '.join(SUMMARIES)}.")
    x = population.observe(args[0].node, Observed(as_floats(args[0].value)))
    return OBSERVED_SUMMARIES[node.name](x, *(arg.value for arg in args[1:]), **options)


def learn(node: Node, read: Reader, n: int, counts: Floats | None, population: Population | None = None) -> Lesson:
    """`counts` are the frequency weights of the n rows, if they have any."""
    if not isinstance(node, Call):
        return Lesson(node, evaluate(node, read))
    args = [learn(arg, read, n, counts, population) for arg in node.args]
    keywords = {key: learn(value, read, n, counts, population) for key, value in node.keywords.items()}
    values, options = [arg.value for arg in args], {key: lesson.value for key, lesson in keywords.items()}
    if node.function is None and node.name in LEARNERS:
        if not values or np.ndim(values[0]) != 1 or any(np.ndim(value) for value in values[1:2] if value is not None):
            raise TypeError(f"{node.name} takes one column, and then its options.")
        x = as_floats(values[0])
        if not np.isfinite(x).all():
            raise ValueError(f"the argument of {node.name} is {x[~np.isfinite(x)][0]} in some rows.")
        observed = Observed(x, counts) if population is None else population.observe(args[0].node, Observed(x, counts))
        transform = LEARNERS[node.name](observed, *values[1:], **options)
        call = Call(f"learned.{transform.function}", (args[0].node, *map(Constant, transform.constants)), {})
        return Lesson(call, call.apply([x, *transform.constants], {}), transform)
    value = node.apply(values, options)
    learned = {key: lesson.node for key, lesson in keywords.items()}
    call = replace(node, args=tuple(arg.node for arg in args), keywords=learned)
    is_summary = node.name in SUMMARIES if node.function is None else n not in np.shape(value)
    if is_summary and population is not None and lookups(call):
        value = _population_summary(node, args, options, population)
    return Lesson(Constant(value, f"{node.name}(...)") if is_summary or not lookups(call) else call, value)
