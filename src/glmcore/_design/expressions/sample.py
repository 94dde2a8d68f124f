"""Columns that have been read, and the values of expressions on their complete rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from operator import length_hint
from typing import Any

import numpy as np

from ..._messages import at_row
from ..._types import Array, Floats, Mask
from ...errors import InputError
from ..blocks import Spline
from ..checks import refuse_non_finite
from ..columns.grouping import LONG
from ..columns.text_checks import misread_numbers
from ..columns.values import Column, Factor, decoded, first, missing_rows, positions, short_range, take
from ..columns.vectors import read_column, read_numbers
from ..pieces import CUBIC, Pieces
from .comparisons import in_precision_of
from .transforms import LEARNERS, accepted_range
from .trees import Call, Constant, Lesson, Lookup, Node, Population, evaluate, has_to_learn, learn, lookups, walk

_FEWEST_PROBED = 2  # rows, since some functions take a single one for a scalar
_NEAR_ZERO = 1e-3  # of a column's typical size: a smaller value is allowed the rounding of one this large
_ROWS_PER_LEVEL = 8  # With fewer, working an expression out for each level saves less than spreading it costs.
# Vectorised code may round a row differently in another place, and a sum that cancels magnifies that.
_SINGLE_ROUNDING = 1e-4
_DOUBLE_ROUNDING = 1e-9
_COSTLY = frozenset({*LEARNERS, "s", "learned.spline", "learned.orthogonal", "learned.powers", "cut"})


@contextmanager
def evaluating(name: str, explain: Callable[[], str] = str) -> Iterator[None]:
    """Silence NumPy, whose NaN and infinity are reported by row later. Name the expression in any error, and add
    whatever `explain` finds.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        hint = ". Columns reach a function as NumPy arrays." if isinstance(error, AttributeError) else ""
        raise InputError(f"Cannot evaluate {name}: {error}{hint}{explain()}") from error


class Sample:
    """Expressions see only the rows outside `skip`, so a dropped row is as good as deleted.

    `counts` are frequency weights, which transforms learn from as if the rows were repeated.
    If the rows were drawn from a `population`, transforms learn from that.
    """

    allows_infinity = False

    def __init__(
        self,
        columns: Mapping[Lookup, Column],
        n: int,
        skip: Mask | None,
        counts: Array | None = None,
        population: Population | None = None,
    ) -> None:
        self.columns = columns
        self.n = n
        self.skip = skip
        self._kept = None if skip is None else ~skip
        self._counts = counts
        self.n_kept = n if skip is None else n - int(np.count_nonzero(skip))
        self._population = population
        self.n_all = self.n_kept if population is None else population.n

    def in_precision(self, node: Node) -> Node:
        """The expression with its comparisons in the precision of these columns."""
        for lookup in lookups(node):
            column = self.columns[lookup]
            if not isinstance(column, Factor) and column.dtype.type is np.float32:
                return in_precision_of(self.columns, node)
        return node

    def _bad_cells(self, node: Node) -> str:
        """Where text has kept the expression's columns from being numbers."""
        read = {f"Column {lookup.name!r}": self.columns[lookup] for lookup in lookups(node)}
        texts = {name: column for name, column in read.items() if isinstance(column, Factor)}
        return "".join(misread_numbers(text.used_levels(self.skip), text, name) for name, text in texts.items())

    def _in_use(self, values: Array) -> Array:
        return values if self._kept is None else values[self._kept]

    def _operand(self, lookup: Lookup) -> Array:
        """A column as functions get it: read-only, and float64, Boolean or text."""
        values = decoded(self.columns[lookup])
        if not self.allows_infinity:
            refuse_non_finite(values, f"Column {lookup.name!r}", self.skip)
        values = self._in_use(values)
        values = values.astype(np.float64, copy=False).view() if values.dtype.kind in "iuf" else values.view()
        values.flags.writeable = False
        return values

    def _spread(self, value: Any, name: str) -> Column:
        """An expression's value as a column with a place for every row."""
        column = read_column(value, name)
        shape = (len(column),) if isinstance(column, Factor) else column.shape
        if shape[:1] != (self.n_kept,) or len(shape) > 2:
            raise InputError(f"{name} must give a value for each of {self.n_kept:,} rows, but has shape {shape}.")
        if not isinstance(column, Factor):
            return self._padded(column)
        missing = None if column.missing is None else self._padded(column.missing)
        return replace(column, codes=self._padded(column.codes), missing=missing)

    def _padded(self, values: Array) -> Array:
        if self._kept is None:
            return values
        padded = np.zeros((self.n, *values.shape[1:]), values.dtype)
        padded[self._kept] = values
        return padded

    def _as_few_values(self, node: Node) -> Factor | None:
        """The expression's only column as a factor, if it pays to work the expression out once for each level."""
        parts = list(walk(node))
        leaves = set(lookups(node))
        if len(leaves) != 1 or any(map(self._is_foreign, parts)):
            return None
        if self._population is not None and has_to_learn(node):
            return None
        column = self.columns[leaves.pop()]
        if isinstance(column, Factor):
            return column if _ROWS_PER_LEVEL * len(column.levels) <= self.n_kept else None
        is_costly = any(isinstance(part, Call) and part.name in _COSTLY for part in parts)
        return short_range(column) if is_costly and column.ndim == 1 and column.dtype.kind in "iu" else None

    def _distinct(self, node: Node) -> tuple[Sample, Array] | None:
        """A sample with a row for each value of the expression's column, and each of these rows' place in it."""
        factor = None if self.n_kept < LONG else self._as_few_values(node)
        if factor is None:
            return None
        levels = factor.used_levels(self.skip)
        constants = (part.value for part in walk(node) if isinstance(part, Constant))
        if any(length_hint(value) == len(levels) for value in constants if not isinstance(value, str)):
            return None  # It would pass for a column.
        lookup = lookups(node)[0]
        places = factor.recode(positions(levels))
        counts = None
        if has_to_learn(node):
            weights = None if self._counts is None else self._in_use(self._counts)
            counts = np.bincount(self._in_use(places).astype(np.intp), weights, len(levels))
        few = Factor(np.arange(len(levels)), levels) if factor is self.columns[lookup] else np.array(levels)
        return Sample({lookup: few}, len(levels), None, counts), places if self._kept is None else places * self._kept

    def value(self, node: Node, name: str) -> Column:
        """The value of an expression that has been learned."""
        if isinstance(node, Lookup):
            return self.columns[node]
        if (distinct := self._distinct(node)) is not None:
            with suppress(InputError):  # All rows are tried, to name the first bad one.
                return take(distinct[0].value(node, name), distinct[1])
        with evaluating(name, lambda: self._bad_cells(node)):
            return self._spread(evaluate(self.in_precision(node), self._operand), name)

    def learn(self, node: Node, name: str) -> Lesson:
        """Learn an expression. Its value is a column, with no gap outside `skip`."""
        if isinstance(node, Lookup):
            return Lesson(node, self.columns[node])
        if (distinct := self._distinct(node)) is not None:
            with suppress(InputError):
                lesson = distinct[0].learn(node, name)
                return lesson._replace(value=take(lesson.value, distinct[1]))
        counts = None if self._counts is None else self._in_use(self._counts).astype(np.float64, copy=False)
        with evaluating(name, lambda: self._bad_cells(node)):
            lesson = learn(self.in_precision(node), self._operand, self.n_kept, counts, self._population)
        column = self._spread(lesson.value, name)
        if (undefined := missing_rows(column)) is not None:
            raise InputError(
                f"{name} is undefined (NaN) {at_row(first(undefined))}, where no value is missing: perhaps the log or "
                "root of a negative number, or 0/0. Change the expression, or correct or remove such rows."
            )
        return lesson._replace(value=column)

    def learn_spline(self, node: Node, name: str) -> Lesson:
        """`learn`, without the value."""
        if (distinct := self._distinct(node)) is not None:
            with suppress(InputError):
                return distinct[0].learn_spline(node, name)
        counts = None if self._counts is None else self._in_use(self._counts).astype(np.float64, copy=False)
        with evaluating(name, lambda: self._bad_cells(node)):
            return learn(self.in_precision(node), self._operand, self.n_kept, counts, self._population, lazily=True)

    def compact_value(self, node: Node, name: str) -> Column | Spline:
        """`value`, but a spline comes as a block, which holds only its arguments."""
        if not (isinstance(node, Call) and node.function is None and node.name in ("learned.spline", "learned.tensor")):
            return self.value(node, name)
        constants = [arg.value for arg in node.args if isinstance(arg, Constant)]
        arguments = [self._argument(arg, name) for arg in node.args if not isinstance(arg, Constant)]
        if node.name == "learned.tensor":
            return Spline.tensor(arguments, *constants)
        knots, _, degree, outside = constants
        if degree > CUBIC or (outside == "raise" and self._is_beyond(arguments[0], knots, degree)):
            return self.value(node, name)
        return Spline.of(arguments, [Pieces.of(*constants)])

    def _argument(self, node: Node, name: str) -> Array:
        values = read_numbers(self.value(node, name), name)
        if values.ndim != 1:
            raise InputError(f"The argument of {name} has shape {values.shape}, but a spline takes one number a row.")
        if not self.allows_infinity:
            title = f"Column {node.name!r}" if isinstance(node, Lookup) else f"The argument of {name}"
            refuse_non_finite(values, title, self.skip, allow_nan=not isinstance(node, Lookup))
        return values

    def _is_beyond(self, values: Array, knots: Floats, degree: int) -> bool:
        low, high = accepted_range(knots, degree)
        return bool(self._in_use((values < np.float64(low)) | (values > np.float64(high))).any())

    def is_row_wise(self, node: Node, column: Column) -> bool:
        """Whether a learned expression gives every row the same value when it sees other company.

        A caller's function that standardises, ranks, lags or fills gaps does not, and would predict wrongly.
        """
        if isinstance(node, Lookup) or not self.is_foreign(node):
            return True
        return all(self._agrees(node, column, rows) for rows in self._probes(node, column))

    def _probes(self, node: Node, column: Column) -> Iterator[Array | slice]:
        """Every other row, and then the rest, which changes each row's neighbours and most summaries.

        A minimum or a median may be the same in both halves, so the extremes of the result and of each column follow,
        each alone but repeated.
        """
        rows = None if self._kept is None else np.flatnonzero(self._kept)
        if self.n_kept >= 2 * _FEWEST_PROBED:
            yield from (half if rows is None else rows[half] for half in (slice(0, None, 2), slice(1, None, 2)))
        extremes = set()
        for each in (column, *(self.columns[lookup] for lookup in lookups(node))):
            values = self._in_use(each.codes if isinstance(each, Factor) else each.reshape(self.n, -1)[:, 0])
            extremes |= {values.argmin(), values.argmax()}
        yield from (np.full(_FEWEST_PROBED, extreme if rows is None else rows[extreme]) for extreme in extremes)

    def is_foreign(self, node: Node) -> bool:
        """Whether it holds a function or a vector of the caller's."""
        return any(map(self._is_foreign, walk(node)))

    def _is_foreign(self, node: Node) -> bool:
        if isinstance(node, Constant):
            return bool(node.text) and getattr(node.value, "shape", ())[:1] == (self.n_kept,)
        return isinstance(node, Call) and node.function is not None

    def _agrees(self, node: Node, column: Column, rows: Array | slice) -> bool:
        before = decoded(take(column, rows))
        # They are copied, since a compiled function may insist on contiguous arrays.
        leaves = {leaf: copy(take(self.columns[leaf], rows)) for leaf in lookups(node)}
        try:
            again = decoded(Sample(leaves, len(before), None).value(node, "a probe"))
        except InputError:
            return False
        if np.array_equal(again, before):
            return True
        if again.shape != before.shape or "O" in (before.dtype.kind, again.dtype.kind):
            return False
        tolerance = _SINGLE_ROUNDING if before.dtype == np.float32 else _DOUBLE_ROUNDING
        typical = np.abs(self._in_use(decoded(column)), dtype=np.float64).mean()
        return np.allclose(again, before, rtol=tolerance, atol=_NEAR_ZERO * tolerance * typical)


def needs_all_rows(name: str) -> InputError:
    return InputError(
        f"{name} gives a row a value that depends on the other rows, which are never all in one place. "
        "Use center, scale, poly or a spline, or compute the column beforehand."
    )
