"""Columns that have been read, and the values of expressions on their complete rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._messages import at_row
from ..._types import Array, Mask
from ...errors import InputError
from ..checks import refuse_non_finite
from ..columns.values import Column, Factor, either, first, missing_rows, take
from ..columns.vectors import read_column
from .trees import Call, Constant, Lesson, Lookup, Node, Population, evaluate, learn, walk

_PROBE_ROWS = 4


@contextmanager
def evaluating(name: str) -> Iterator[None]:
    """Silence NumPy, whose NaN and infinity are reported by row later, and name the expression in any error."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        hint = ". Columns reach a function as NumPy arrays." if isinstance(error, AttributeError) else ""
        raise InputError(f"Cannot evaluate {name}: {error}{hint}") from error


def _decoded(column: Column) -> Array:
    if not isinstance(column, Factor):
        return column
    labels = np.array(column.levels or ("",), dtype=object if _has_text(column) else None)
    return labels.take(column.codes, mode="clip")


def _has_text(factor: Factor) -> bool:
    return not factor.levels or any(isinstance(level, str) for level in factor.levels)


class Sample:
    """Expressions see only the rows outside `skip`, so a dropped row is as good as deleted.

    `counts` are frequency weights, which transforms learn from as if the rows were repeated.
    If the rows were drawn from a `population`, transforms learn from that.
    """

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

    def _operand(self, lookup: Lookup) -> Array:
        """A column as functions get it: read-only, and float64, Boolean or text."""
        values = _decoded(self.columns[lookup])
        refuse_non_finite(values, f"Column {lookup.name!r}", self.skip)
        values = values if self._kept is None else values[self._kept]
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
        return Factor(self._padded(column.codes), column.levels, missing, column.declared)

    def _padded(self, values: Array) -> Array:
        if self._kept is None:
            return values
        padded = np.zeros((self.n, *values.shape[1:]), values.dtype)
        padded[self._kept] = values
        return padded

    def value(self, node: Node, name: str) -> Column:
        """The value of an expression that has been learned."""
        if isinstance(node, Lookup):
            return self.columns[node]
        with evaluating(name):
            return self._spread(evaluate(node, self._operand), name)

    def learn(self, node: Node, name: str) -> Lesson:
        """Learn an expression. Its value is a column, with no gap outside `skip`."""
        if isinstance(node, Lookup):
            return Lesson(node, self.columns[node])
        counts = self._counts
        if counts is not None:
            counts = np.asarray(counts if self._kept is None else counts[self._kept], dtype=np.float64)
        with evaluating(name):
            lesson = learn(node, self._operand, self.n_kept, counts, self._population)
        column = self._spread(lesson.value, name)
        if (undefined := missing_rows(column)) is not None:
            raise InputError(
                f"{name} is undefined (NaN) {at_row(first(undefined))}, where no value is missing: perhaps the log or "
                "root of a negative number, or 0/0. Change the expression, or correct or remove such rows."
            )
        return lesson._replace(value=column)

    def is_row_wise(self, node: Node, column: Column) -> bool:
        """Whether a learned expression gives a few rows the same values when it sees only them.

        A caller's function that standardises, ranks or bins by quantiles does not, and would predict wrongly.
        """
        if not any(self._is_foreign(part) for part in walk(node)):
            return True
        rows = np.arange(min(self.n, 1024)) if self._kept is None else np.flatnonzero(self._kept)[:1024]
        key = column.codes if isinstance(column, Factor) else column.reshape(self.n, -1)[:, 0]
        rows = rows[key[rows].argsort(kind="stable")]
        size = max(1, min(_PROBE_ROWS, len(rows) // 2))
        return all(self._agrees(node, column, probe) for probe in (rows[:size], rows[-size:]))

    def _is_foreign(self, node: Node) -> bool:
        if isinstance(node, Constant):
            return bool(node.text) and getattr(node.value, "shape", ())[:1] == (self.n_kept,)
        return isinstance(node, Call) and node.function is not None

    def _agrees(self, node: Node, column: Column, rows: Array) -> bool:
        leaves = {leaf: take(self.columns[leaf], rows) for leaf in walk(node) if isinstance(leaf, Lookup)}
        try:
            again = _decoded(Sample(leaves, len(rows), None).value(node, "a probe"))
        except InputError:
            return False
        before = _decoded(take(column, rows))
        if again.shape != before.shape or "O" in (before.dtype.kind, again.dtype.kind):
            return np.array_equal(again, before)
        tolerance = 1e-4 if before.dtype == np.float32 else 1e-9
        return np.allclose(again, before, rtol=tolerance, atol=1e-300)


def gaps_of(columns: Mapping[Lookup, Column]) -> Mask | None:
    """The rows where any of the columns is missing."""
    skip = None
    for column in columns.values():
        skip = either(skip, missing_rows(column))
    return skip
