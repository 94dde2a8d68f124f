"""A matrix of numbers as a design."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from .._types import Array
from ..errors import InputError
from .blocks import Design, Numeric, Rows
from .schema import Schema, Term
from .vectors import read_numbers


def read_matrix(X: Any) -> Array:
    """X in two dimensions. A vector is one column."""
    matrix = read_numbers(X, "X")
    if matrix.ndim == 2:
        return matrix
    if matrix.ndim == 1:
        return matrix[:, None]
    raise InputError(f"X has shape {matrix.shape}. Give it one row for each observation and one column a variable.")


def matrix_design(matrix: Array, intercept: bool) -> Design:
    n, width = matrix.shape
    return Design(n, intercept, (Numeric(matrix),) if width else ())


class ArraySchema(Schema):
    """Columns known only by position. Each is a term."""

    def __init__(self, width: int, intercept: bool) -> None:
        self.width = width
        self.intercept = intercept

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ("Intercept",) * self.intercept + tuple(f"x{j}" for j in range(self.width))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(Term(name, (j,), frozenset([name])) for j, name in enumerate(self.names) if j >= self.intercept)

    def encode(self, data: Any, *, with_offset: bool = True) -> Rows:
        matrix = read_matrix(data)
        if matrix.shape[1] != self.width:
            hint = " A vector is one column: write one row as [[...]]." if matrix.shape == (self.width, 1) else ""
            raise InputError(f"X has {matrix.shape[1]} columns, but the model was fitted to {self.width}.{hint}")
        return Rows(matrix_design(matrix, self.intercept))
