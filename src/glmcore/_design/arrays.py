"""A dense or sparse matrix of numbers as a design."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._kernel import kernel
from .._sparse import check_sparse
from ..errors import InputError
from .blocks import Design, Numeric, Rows, Sparse, ones
from .columns.from_numpy import is_readable
from .columns.tables import require_table
from .columns.vectors import read_numbers
from .schema import ONLY_INTERCEPT, Schema, Term, Variable


def read_matrix(X: Any, name: str = "X") -> Any:
    """X as a two-dimensional array, or as a CSR array if it is sparse. A vector is one column."""
    if is_readable(X) and X.ndim == 2:
        return X
    if hasattr(type(X), "tocsr"):
        return _read_sparse(X, name)
    if isinstance(X, str):
        raise InputError(f"X is the text {X!r:.60}, but must be a matrix or a table. Only glm takes a formula.")
    matrix = read_numbers(X, name)
    if matrix.ndim == 2:
        return matrix
    if matrix.ndim == 1:
        return matrix[:, None]
    raise _wrong_shape(matrix, name)


def _wrong_shape(X: Any, name: str) -> InputError:
    return InputError(f"{name} has shape {X.shape}. Give it one row for each observation and one column a variable.")


def _read_sparse(X: Any, name: str) -> Any:
    from scipy.sparse import csc_array, csr_array

    if X.ndim > 2:
        raise _wrong_shape(X, name)
    check_sparse(X, name)
    X = X.reshape(-1, 1) if X.ndim == 1 else X
    matrix = csc_array(X) if X.format == "csc" else csr_array(X)  # a new object over the same arrays
    matrix.data = np.ascontiguousarray(read_numbers(matrix.data, name))
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return csr_array(kernel.by_rows(matrix), shape=X.shape) if X.format == "csc" else matrix


def matrix_design(matrix: Any, intercept: bool) -> Design:
    n, width = matrix.shape
    if not width:
        return Design(n, intercept, ())
    return Design(n, intercept, (Numeric(matrix) if type(matrix) is np.ndarray else Sparse(matrix, np.arange(width)),))


def check_width(matrix: Any, width: int) -> None:
    if matrix.shape[1] != width:
        hint = " A vector is one column: write one row as [[...]]." if matrix.shape == (width, 1) else ""
        raise InputError(f"X has {matrix.shape[1]} columns, but the model was fitted to {width}.{hint}")


class ArraySchema(Schema):
    """Columns known only by position. Each is a term. The `later` parts of the likelihood have only an intercept."""

    later: tuple[str, ...] = ()

    def __init__(self, width: int, intercept: bool, sparse: bool = False, later: tuple[str, ...] = ()) -> None:
        self.width = width
        self.intercept = intercept
        self.sparse = sparse
        self.later = later

    @cached_property
    def names(self) -> tuple[str, ...]:
        own = ("Intercept",) * self.intercept + tuple(f"x{j}" for j in range(self.width))
        return own + tuple(f"{part}.Intercept" for part in self.later)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        columns = range(self.intercept, self.intercept + self.width)
        return tuple(Term(self.names[j], (j,), frozenset([self.names[j]])) for j in columns)

    @property
    def intercepts(self) -> tuple[int, ...]:
        first = self.intercept + self.width
        return (0,) * self.intercept + tuple(range(first, first + len(self.later)))

    @property
    def part_formulas(self) -> dict[str, str]:
        return dict.fromkeys(self.later, ONLY_INTERCEPT)

    def design(self, matrix: Any) -> Design:
        design = matrix_design(matrix, self.intercept)
        if count := len(self.later):
            design.owners = (0,) * len(design.blocks) + tuple(range(1, count + 1))
            design.blocks += (ones(design.n),) * count
            design.offsets = (None,) * count
        return design

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(Variable(term.name, None, (term.name,)) for term in self.terms)

    def encode(self, data: Any, *, unseen: str = "raise") -> Rows:
        matrix = read_matrix(data)
        check_width(matrix, self.width)
        if self.sparse and type(matrix) is np.ndarray:
            from scipy.sparse import csr_array

            matrix = csr_array(matrix)
        elif not self.sparse and type(matrix) is not np.ndarray:
            matrix = matrix.toarray()
        return Rows(self.design(matrix))

    def encode_inputs(self, inputs: Mapping[str, Any]) -> Rows:
        table = require_table(inputs, "inputs")
        columns = [read_numbers(table.read(term.name), term.name) for term in self.terms]
        return self.encode(np.column_stack([np.empty((table.n, 0)), *columns]))
