"""Which panels an effects plot has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .._design.expressions.trees import lookups
from .._design.formulas.spelling import find_name
from .._design.schema import Schema, Variable
from .._design.terms.parts import Part
from .._design.terms.table_schema import TableSchema
from .._messages import listed, nearest
from ..errors import InputError
from ._spelling import full_name

MOST_PANELS = 12


@dataclass(frozen=True, slots=True)
class Curves:
    """The prediction along a variable. `by` gives several curves, and `is_own_by` if the smooth itself has those."""

    variable: Variable
    by: Variable | None = None
    is_own_by: bool = False

    @property
    def varied(self) -> set[str]:
        return {each.name for each in (self.variable, self.by) if each is not None}


@dataclass(frozen=True, slots=True)
class Surface:
    """The prediction over two numbers, at one `level` of `by` if there is one."""

    across: Variable
    up: Variable
    by: Variable | None = None
    level: Any = None

    @property
    def varied(self) -> set[str]:
        return {each.name for each in (self.across, self.up, self.by) if each is not None}


@dataclass(frozen=True, slots=True)
class RandomLevels:
    term: str


Request: TypeAlias = Curves | Surface | RandomLevels


class _Smooth(NamedTuple):
    variables: list[Variable]
    by: Variable | None
    is_surface: bool


def variable_named(schema: Schema, name: Any, argument: str) -> Variable:
    known = {variable.name: variable for variable in schema.variables}
    if not isinstance(name, str) or name not in known:
        raise InputError(
            f"{argument} names {name!r}, which the model does not read.{nearest(name, known)} It has {listed(known)}."
        )
    return known[name]


def _read_by(part: Part, schema: Schema) -> list[Variable]:
    """In the order in which the expression has them."""
    names = dict.fromkeys(lookup.name for lookup in ([] if part.node is None else lookups(part.node)))
    return [variable_named(schema, name, "term") for name in names]


def _smooths(schema: Schema) -> dict[str, _Smooth]:
    if not isinstance(schema, TableSchema):
        return {}
    margins = {each.term: each.n_strengths for each in schema.shrunk}
    smooths = {}
    for term in schema.smooths:
        name = term.name(schema.parts)
        own = _read_by(schema.parts[term.part], schema)
        by = [] if term.by is None else [v for v in _read_by(schema.parts[term.by], schema) if v not in own]
        is_surface = margins[name] == len(own) == 2 and all(variable.levels is None for variable in own)
        smooths[name] = _Smooth(own, by[0] if len(by) == 1 else None, is_surface)
    return smooths


class Planner:
    """`schema` is `whole` without the random terms that are held at 0."""

    def __init__(self, whole: Schema, schema: Schema, by: str | None, at: Mapping[str, Sequence[Any]]) -> None:
        self.whole = whole
        self.schema = schema
        self.at = at
        self.by = None if by is None else self._variable(by, "by")
        self.smooths = _smooths(schema)
        self.random = [each.term for each in whole.shrunk if each.is_random]

    def requests(self, term: Any) -> list[Request]:
        names = term if isinstance(term, list | tuple) else [term]
        found = self._everything() if term is None else [each for name in names for each in self._named(name)]
        if not 1 <= len(found) <= MOST_PANELS:
            raise InputError(
                f"There are {len(found):,} effects to plot. Name from 1 to {MOST_PANELS} variables or terms."
            )
        return found

    def _variable(self, name: Any, argument: str) -> Variable:
        """A column that is both a number and a group is a number while that group is not read."""
        variable = variable_named(self.whole, name, argument)
        return next((each for each in self.schema.variables if each.name == name), variable)

    def _everything(self) -> list[Request]:
        fixed = [self._variable(v.name, "term") for v in self.whole.without_random.variables if v.terms]
        if self.by is not None:
            return [Curves(variable, self.by) for variable in fixed if variable != self.by]
        found: list[Request] = []
        for variable in fixed:
            tensors = [name for name, each in self.smooths.items() if each.is_surface and variable in each.variables]
            if not set(variable.terms) <= {*tensors, *self.random} or not tensors:
                found += self._along(variable)
            found += [each for name in tensors for each in self._surfaces(self.smooths[name])]
        return [*dict.fromkeys(found), *map(RandomLevels, self.random)]

    def _named(self, name: Any) -> Sequence[Request]:
        terms = [term.name for term in self.whole.terms]
        known = list(dict.fromkeys([*(v.name for v in self.whole.variables), *terms]))
        found = find_name(full_name(self.whole, name), known)
        if found is None:
            raise InputError(
                f"term names {name!r}, which the model does not read.{nearest(name, known)} It has {listed(known)}."
            )
        if found in self.random:
            return self._random_levels([found])
        if smooth := self.smooths.get(found):
            if smooth.is_surface and self.by not in smooth.variables:
                return self._surfaces(smooth)
            if len(smooth.variables) == 1 and self.by != smooth.variables[0]:
                return [self._curves_of(smooth)]
        return self._of_variables(found, name)

    def _of_variables(self, found: str, name: Any) -> Sequence[Request]:
        """The panels for a variable, or for those that a term reads. `name` is how the caller spelt it."""
        read = [v for v in self.schema.variables if v.name == found]
        read = read or [v for v in self.schema.variables if found in v.terms]
        if not read:
            return self._random_levels(variable_named(self.whole, found, "term").terms)
        # Numbers come first, since the first goes on the axis.
        read = sorted((v for v in read if v != self.by), key=lambda v: v.levels is not None)
        if len(read) == 1:
            return self._along(read[0])
        if len(read) == 2 and self.by is None:
            return [Curves(read[0], read[1])]
        raise InputError(
            f"A panel shows one variable, or one by another, and {name!r} does not fit. Use at= to hold more."
        )

    def _curves_of(self, smooth: _Smooth) -> Curves:
        by = self.by or smooth.by
        return Curves(smooth.variables[0], by, is_own_by=by is not None and by == smooth.by)

    def _along(self, variable: Variable) -> list[Curves]:
        """A panel for each `by` that the variable's smooths have, or else one."""
        own = [self._curves_of(each) for each in self.smooths.values() if each.variables == [variable]]
        return list(dict.fromkeys(each for each in own if each.is_own_by)) or [Curves(variable, self.by)]

    def _surfaces(self, smooth: _Smooth) -> list[Surface]:
        across, up = smooth.variables
        by = self.by or (smooth.by if smooth.by and smooth.by.levels else None)
        if by is None:
            return [Surface(across, up)]
        levels = self.at.get(by.name) or by.levels
        if not levels or len(levels) > MOST_PANELS:
            raise InputError(f"Each value of {by.name!r} gets a surface. Choose up to {MOST_PANELS} with at=.")
        return [Surface(across, up, by, level) for level in levels]

    def _random_levels(self, terms: Sequence[str]) -> list[RandomLevels]:
        if self.by is not None:
            raise InputError(f"The levels of {listed(terms)} are the same at every {self.by.name!r}. Leave out by=.")
        return [RandomLevels(term) for term in terms if term in self.random]
