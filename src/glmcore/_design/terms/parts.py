"""The things that terms multiply: an expression's numbers, or its levels. Each is learned once and then reapplied."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._messages import at_row, listed, nearest
from ..._types import Array, Mask
from ...errors import InputError
from ..checks import refuse_non_finite
from ..columns.text_checks import check_spelling, check_text
from ..columns.values import Column, Factor, as_factor, either, first, positions
from ..columns.vectors import read_numbers
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, Node, lookups
from .codings import Coding

_TREATMENT = Coding()


class Request(NamedTuple):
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

    @property
    def is_boolean(self) -> bool:
        return self.labels is None and self.spans_intercept

    def encode(self, column: Column, skip: Mask | None) -> Array:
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
    def position(self) -> dict[Any, int]:
        return positions(self.levels)

    def encode(self, column: Column, skip: Mask | None) -> Array:
        factor = labels_of(column, self.name, skip)
        codes = factor.recode(self.position)
        if any(level not in self.position for level in factor.levels):
            ignored = either(skip, factor.missing)
            unseen = codes < 0 if ignored is None else (codes < 0) & ~ignored
            if unseen.any():
                raise self._unseen(factor.levels[factor.codes[first(unseen)]], first(unseen))
        return codes

    def _unseen(self, label: Any, row: int) -> InputError:
        if isinstance(label, str) != isinstance(self.levels[0], str):
            hint = f" Its type has changed: the levels are like {self.levels[0]!r}."
        else:
            hint = nearest(label, self.levels) if isinstance(label, str) else ""
        return InputError(
            f"{self.name} has the level {label!r} {at_row(row)}, which is not among the model's: "
            f"{listed(self.levels)}.{hint} Correct it, or leave such rows out."
        )


Part: TypeAlias = NumberPart | FactorPart


def labels_of(column: Column, name: str, skip: Mask | None) -> Factor:
    """The column as a factor, with a level for each number if it is numbers."""
    if isinstance(column, Factor):
        return column
    if column.ndim != 1:
        raise InputError(f"{name} has shape {column.shape}, but a factor has one value a row.")
    refuse_non_finite(column, name, skip, allow_nan=True)
    return as_factor(column)


def learn_levels(request: Request, node: Node, column: Column, sample: Sample) -> Factor:
    """The value of a learned expression as a factor with just the levels in use, in their order."""
    factor = labels_of(column, request.name, sample.skip)
    levels = factor.used_levels(sample.skip)
    if request.coding is None and not factor.declared:
        check_text(levels, factor, f"Column {request.name!r}", sample.n_all)
    elif not (factor.declared or request.as_spelt):
        check_spelling(levels, factor, request.name)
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


def learn_part(request: Request, sample: Sample) -> tuple[Part, Array, tuple[Any, ...]]:
    """The part, its codes or numbers on the training rows, and any levels that the caller declared, used or not."""
    node, column, transform = sample.learn(request.node, request.name)
    kept = node if sample.is_row_wise(node, column) else None
    if request.coding is not None or isinstance(column, Factor):
        factor = learn_levels(request, node, column, sample)
        declared = request.levels or (column.levels if isinstance(column, Factor) and column.declared else ())
        return FactorPart(request.name, kept, factor.levels, request.coding or _TREATMENT), factor.codes, declared
    if column.ndim == 1:
        return NumberPart(request.name, kept, None, column.dtype.kind == "b"), column, ()
    start = 0 if transform is None else transform.first_label
    labels = tuple(map(str, np.arange(column.shape[1]) + start))
    return NumberPart(request.name, kept, labels, transform is not None and transform.spans_intercept), column, ()
