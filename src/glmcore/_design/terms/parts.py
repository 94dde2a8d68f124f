"""The things that terms multiply: an expression's numbers, or its levels. Each is learned once and then reapplied."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._messages import at_row, listed, nearest
from ..._types import Array, Mask
from ...errors import InputError
from ..blocks import Spline
from ..checks import refuse_non_finite
from ..columns.text_checks import check_spelling, check_text
from ..columns.values import Column, Factor, as_factor, either, first, positions
from ..columns.vectors import read_numbers
from ..expressions.sample import Sample
from ..expressions.smooths import SMOOTHS
from ..expressions.transforms import SPLINES, Learned, Roughness
from ..expressions.trees import Call, Lookup, Node, is_own_call, lookups
from .codings import Coding

MOST_LISTED = 20  # new levels of one factor in a message
NEW_LEVEL = -1  # the code
_TREATMENT = Coding()


class PartRequest(NamedTuple):
    """An expression to be learned. With a `coding` it is a factor whatever its type, with `levels` in that order.

    `as_spelt` if the caller vouches for its labels, by a plain C() or by listing them.
    """

    name: str
    node: Node
    coding: Coding | None = None
    levels: tuple[Any, ...] | None = None
    as_spelt: bool = False


@dataclass(frozen=True)
class NumberPart:
    """A vector, or with `labels` a matrix. `node` is None if the expression cannot be applied to new rows.

    A vector that `spans_intercept` is a formula's Boolean: a factor whose one contrast is the vector itself.
    """

    name: str
    node: Node | None
    labels: tuple[str, ...] | None = None
    spans_intercept: bool = False
    roughness: Roughness | None = None  # if it is a smooth

    @property
    def is_boolean(self) -> bool:
        return self.labels is None and self.spans_intercept

    def encode(self, column: Column | Spline, skip: Mask | None) -> Any:
        if isinstance(column, Spline):
            return column
        values = read_numbers(column, self.name) if isinstance(column, Factor) else column
        if values.shape[1:] != (() if self.labels is None else (len(self.labels),)):
            raise InputError(f"{self.name} has shape {values.shape}, with other columns than it had in the fit.")
        return values


@dataclass(frozen=True)
class FactorPart:
    """Codes for `levels`. `node` is None if the expression cannot be applied to new rows."""

    name: str
    node: Node | None
    levels: tuple[Any, ...]
    coding: Coding
    spans_intercept = True
    is_boolean = False

    @cached_property
    def _position(self) -> dict[Any, int]:
        return positions(self.levels)

    def encode(self, column: Column | Spline, skip: Mask | None) -> Array:
        factor = labels_of(column, self.name, skip)
        codes, new = self.recode(factor, skip)
        if new is not None:
            raise InputError(f"{self.describe_new(factor, new)} Correct such rows, or leave them out.")
        return codes

    def recode(self, factor: Factor, skip: Mask | None) -> tuple[Array, Mask | None]:
        """Return each row's code among these levels, and the rows in use that have a new level, if any do."""
        table = factor.table(self._position)
        codes = factor.through(table)
        if (table >= 0).all():
            return codes, None
        ignored = either(skip, factor.missing)
        new = codes < 0 if ignored is None else (codes < 0) & ~ignored
        return codes, new if new.any() else None

    def codes_or_new(self, factor: Factor) -> Array:
        """Each row's code, or NEW_LEVEL. Labels of another type would all be new, which can only be a mistake."""
        if factor.levels and isinstance(factor.levels[0], str) != isinstance(self.levels[0], str):
            raise InputError(f"{self.name} has changed its type: the model's levels are like {self.levels[0]!r}.")
        return factor.through(factor.table(self._position))

    def describe_new(self, factor: Factor, new: Mask) -> str:
        """Return a sentence on the first of the `new` rows, and one that counts the rows of each new level."""
        row = first(new)
        label = factor.levels[factor.codes[row]]
        if isinstance(label, str) != isinstance(self.levels[0], str):
            hint = f" Its type has changed: the levels are like {self.levels[0]!r}."
        else:
            hint = nearest(label, self.levels) if isinstance(label, str) else ""
        distinct, counts = np.unique(factor.codes[new], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_LISTED]
        each = ", ".join(f"{factor.levels[distinct[k]]!r} in {counted_rows(counts[k])}" for k in commonest)
        rest = f", and {len(distinct) - MOST_LISTED:,} more" if len(distinct) > MOST_LISTED else ""
        return (
            f"{self.name} has the level {label!r} {at_row(row)}, which is not among the model's: {listed(self.levels)}."
            f"{hint} All of its new levels: {each}{rest}."
        )


Part: TypeAlias = NumberPart | FactorPart


def counted_rows(count: int) -> str:
    return f"{count:,} row{'s' if count > 1 else ''}"


def labels_of(column: Column | Spline, name: str, skip: Mask | None) -> Factor:
    """The column as a factor, with a level for each number if it is numbers."""
    column = column.matrix() if isinstance(column, Spline) else column
    if isinstance(column, Factor):
        return column
    if column.ndim != 1:
        raise InputError(f"{name} has shape {column.shape}, but a factor has one value a row.")
    refuse_non_finite(column, name, skip, allow_nan=True)
    return as_factor(column)


def learn_levels(request: PartRequest, node: Node, column: Column, sample: Sample) -> Factor:
    """The value of a learned expression as a factor with just the levels in use, in their order."""
    factor = labels_of(column, request.name, sample.skip)
    levels = factor.used_levels(sample.skip)
    if request.coding is None and not factor.declared:
        check_text(levels, factor, f"Column {request.name!r}", sample.n_all)
    elif isinstance(column, Factor) and not (factor.declared or request.as_spelt):
        check_spelling(levels, factor, request.name)
    if request.coding and request.coding.sign and not (request.levels or factor.ranks(levels)):
        raise InputError(f"{request.name} is text, which has no order. Give it levels=[...], or an ordered type.")
    if _are_widened_integers(levels, node, sample):
        levels = tuple(map(int, levels))
    if request.levels is not None:
        FactorPart(request.name, None, request.levels, _TREATMENT).encode(factor, sample.skip)  # Refuses the unlisted.
        levels = tuple(sorted(levels, key=positions(request.levels).__getitem__))
    return factor.with_levels(levels)


def _are_widened_integers(levels: tuple[Any, ...], node: Node, sample: Sample) -> bool:
    """Whether levels such as those of C(age // 10) are floats only because expressions work in float64."""
    if isinstance(node, Lookup) or not all(type(level) is float and level.is_integer() for level in levels):
        return False
    columns = [sample.columns[lookup] for lookup in lookups(node)]
    return all(isinstance(column, Factor) or column.dtype.kind != "f" for column in columns)


def _matrix_part(name: str, node: Node | None, width: int, transform: Learned | None) -> NumberPart:
    if transform is None:
        return NumberPart(name, node, tuple(map(str, range(width))))
    labels = tuple(map(str, np.arange(width) + transform.first_label))
    return NumberPart(name, node, labels, transform.spans_intercept, transform.roughness)


def _learn_spline(request: PartRequest, sample: Sample) -> tuple[NumberPart, Any]:
    node, _, transform = sample.learn_spline(request.node, request.name)
    assert isinstance(node, Call)
    value: Any = sample.compact_value(node, request.name)
    arguments = (arg for arg in node.args if isinstance(arg, Call) and sample.is_foreign(arg))
    is_row_wise = all(sample.is_row_wise(arg, sample.value(arg, request.name)) for arg in arguments)
    width = value.width if isinstance(value, Spline) else value.shape[1]
    return _matrix_part(request.name, node if is_row_wise else None, width, transform), value


def learn_part(request: PartRequest, sample: Sample) -> tuple[Part, Any, tuple[Any, ...]]:
    """The part, its codes or numbers on the training rows, and any levels that the caller declared, used or not."""
    if request.coding is None and is_own_call(request.node, (*SPLINES, *SMOOTHS)):
        return *_learn_spline(request, sample), ()
    node, column, transform = sample.learn(request.node, request.name)
    kept = node if sample.is_row_wise(node, column) else None
    if request.coding is not None or isinstance(column, Factor):
        factor = learn_levels(request, node, column, sample)
        declared = request.levels or (column.levels if isinstance(column, Factor) and column.declared else ())
        return FactorPart(request.name, kept, factor.levels, request.coding or _TREATMENT), factor.codes, declared
    if column.ndim == 1:
        return NumberPart(request.name, kept, None, column.dtype.kind == "b"), column, ()
    return _matrix_part(request.name, kept, column.shape[1], transform), column, ()
