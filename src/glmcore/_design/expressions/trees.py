"""Expressions as trees of columns, constants and calls, which are walked and never run as Python.

Learning replaces whatever depends on the training rows as a whole (a mean, a spline's knots) with constants. What is
left treats each row by itself, and is what a schema keeps.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from ..._types import Array, Floats
from ..columns.values import decoded
from .functions import FUNCTIONS, as_floats, call_as
from .smooths import SMOOTHS, s, te
from .summaries import SUMMARIES, Observed
from .transforms import LEARNERS, Learned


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

    @property
    def learns(self) -> bool:
        """Whether it is one of glmcore's functions that look at the rows as a whole."""
        return self.function is None and (self.name in LEARNERS or self.name in SUMMARIES or self.name in SMOOTHS)

    def with_each(self, change: Callable[[Node], Node]) -> Call:
        """The same call with each of its arguments changed."""
        args = tuple(map(change, self.args))
        return Call(self.name, args, {key: change(node) for key, node in self.keywords.items()}, self.function)

    def apply(self, args: list[Any], keywords: dict[str, Any]) -> Any:
        if self.learns:  # A summary of constants.
            if not args:
                raise TypeError(f"{self.name} takes one column, and then its options.")
            return call_as(self.name, SUMMARIES[self.name], Observed(as_floats(args[0]).ravel()), *args[1:], **keywords)
        function = partial(call_as, self.name, FUNCTIONS[self.name]) if self.function is None else self.function
        return function(*map(decoded, args), **{key: decoded(value) for key, value in keywords.items()})


Node: TypeAlias = Lookup | Constant | Call
Reader: TypeAlias = Callable[[Lookup], Array]


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for child in (*node.args, *node.keywords.values()):
            yield from walk(child)


def lookups(node: Node) -> list[Lookup]:
    if not isinstance(node, Call):
        return [node] if isinstance(node, Lookup) else []
    found = []
    for child in (*node.args, *node.keywords.values()):
        found += lookups(child)
    return found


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


def is_own_call(node: Node, names: Container[str]) -> bool:
    """Whether it is a call of one of these functions of glmcore's."""
    return isinstance(node, Call) and node.function is None and node.name in names


def has_to_learn(node: Node) -> bool:
    return any(isinstance(call, Call) and call.learns for call in walk(node))


def calls_own(node: Node) -> bool:
    """Whether it calls a function of the caller's."""
    return any(isinstance(call, Call) and call.function is not None for call in walk(node))


def learn(
    node: Node,
    read: Reader,
    n: int,
    counts: Floats | None,
    population: Population | None = None,
    *,
    lazily: bool = False,
) -> Lesson:
    """`counts` are the frequency weights of the n rows, if they have any. `lazily` leaves a transform's value out."""
    if not isinstance(node, Call):
        return Lesson(node, evaluate(node, read))
    args = [learn(arg, read, n, counts, population) for arg in node.args]
    keywords = {key: learn(value, read, n, counts, population) for key, value in node.keywords.items()}
    values = [arg.value for arg in args]
    options = {key: lesson.value for key, lesson in keywords.items()}
    call = Call(node.name, tuple(arg.node for arg in args), {k: v.node for k, v in keywords.items()}, node.function)
    if not (call.learns and (lookups(call) or call.name in LEARNERS)):
        return _learn_from_value(call, call.apply(values, options), n, population)
    columns = _columns_of(call, values)
    each = [_observed(arg, x, counts, population) for arg, x in zip(call.args, columns, strict=False)]
    if call.name in SUMMARIES:
        summary = call_as(call.name, SUMMARIES[call.name], each[0], *values[1:], **options)
        return Lesson(Constant(summary, f"{call.name}(...)"), summary)
    if call.name == "te":
        together = _observed(Call("cbind", call.args, {}), np.array(columns).T, counts, population)
        transform = call_as(call.name, te, each, together, **options)
    else:
        transform = call_as(call.name, LEARNERS.get(call.name, s), each[0], *values[1:], **options)
    arguments = (*call.args[: len(columns)], *map(Constant, transform.constants))
    learned = Call(f"learned.{transform.function}", arguments, {})
    return Lesson(learned, None if lazily else learned.apply([*columns, *transform.constants], {}), transform)


def _learn_from_value(call: Call, value: Any, n: int, population: Population | None) -> Lesson:
    """A call stays if it gives a value for each of the n rows. Otherwise it becomes a constant."""
    is_callers_summary = call.function is not None and n not in np.shape(value)
    if lookups(call):
        if not is_callers_summary:
            return Lesson(call, value)
        if population is not None:
            raise TypeError(f"{call.name} needs all rows at once. On data read in pieces use {', '.join(SUMMARIES)}.")
    return Lesson(Constant(value, f"{call.name}(...)"), value)


def _columns_of(call: Call, values: list[Any]) -> list[Floats]:
    """The values that a summary or a transform learns from."""
    count = len(values) if call.name == "te" else 1
    columns = [as_floats(decoded(value)) for value in values[:count]]
    if not columns or any(x.ndim != 1 for x in columns) or lookups(replace(call, args=call.args[count:])):
        raise TypeError(f"{call.name} takes {'one column' if count == 1 else 'columns'}, and then its options.")
    for x in () if call.name in SUMMARIES else columns:
        if not np.isfinite(x).all():
            raise ValueError(f"the argument of {call.name} is {x[~np.isfinite(x)][0]} in some rows.")
    return columns


def _observed(node: Node, x: Floats, counts: Floats | None, population: Population | None) -> Observed:
    return Observed(x, counts) if population is None else population.observe(node, Observed(x, counts))
