"""Which of the kernel's fits under Firth's penalty may have a higher peak, for which only the solver looks.

The solver tries another start only for a far row. This finds the reach of every row, for a stack of fits at a time.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._design.blocks import dense_matrix
from .._kernel import kernel
from .._kernel.elementwise import elementwise
from .._optimise.penalised.far_rows import ALONE, FAR
from .._types import Floats, Indices, Mask
from ..families import Family
from .batch import FitChunk

VALUES_IN_A_STACK = 2**17  # so that it stays in the cache


def _stacks(chunk: FitChunk, fits: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Positions of fits that have as many rows as each other, and those rows: a line for each fit, or one for all."""
    design = chunk.rows.design
    sizes = np.full(len(fits), design.n) if chunk.bounds is None else np.diff(chunk.bounds)[fits]
    for size in np.unique(sizes).tolist():
        alike = fits[sizes == size]
        step = max(VALUES_IN_A_STACK // (size * design.width), 1)
        for first in range(0, len(alike), step):
            stack = alike[first : first + step]
            first_rows = np.zeros((1, 1), int) if chunk.bounds is None else chunk.bounds[stack, None]
            yield stack, first_rows + np.arange(size)


def _values(chunk: FitChunk, name: str, stack: Indices, rows: Indices, default: float) -> Floats:
    """A line for each fit."""
    if name in chunk.each:
        return chunk.each[name].T[stack].astype(float)
    shared = getattr(chunk.rows, name)
    return np.broadcast_to(default if shared is None else shared[rows].astype(float), (len(stack), rows.shape[1]))


def _variances(columns: Floats, information: Floats, intercept: bool) -> Floats:
    """Of each row's eta, from each row's information. `columns` has the shape (fits, columns, rows), and is changed."""
    if intercept:
        columns[:, 1:] -= columns[:, 1:] @ (information / information.sum(axis=1, keepdims=True))[..., None]
    inverse = np.linalg.inv((columns * information[:, None]) @ columns.transpose(0, 2, 1))
    return np.asarray(np.einsum("kjn,kjn->kn", inverse @ columns, columns))


@np.errstate(all="ignore")
def have_far_rows(chunk: FitChunk, family: Family, coef: Floats, converged: Mask) -> Mask:
    """For each fit that has converged at `coef`."""
    design = chunk.rows.design
    matrix = np.ascontiguousarray(dense_matrix(design).T)
    found = np.zeros(len(coef), bool)
    for stack, rows in _stacks(chunk, np.flatnonzero(converged)):
        y, offset, skip = (_values(chunk, name, stack, rows, 0.0) for name in ("y", "offset", "skip"))
        weights = _values(chunk, "weights", stack, rows, 1.0) * _values(chunk, "freq_weights", stack, rows, 1.0)
        is_idle = (skip != 0) | (weights == 0)
        columns = np.empty((len(stack), design.width, rows.shape[1]))
        columns[:] = matrix.take(rows, axis=1).transpose(1, 0, 2)
        if "column" in chunk.each:
            columns[:, -1] = _values(chunk, "column", stack, rows, 0.0)
        columns.transpose(0, 2, 1)[is_idle] = 0  # Such rows may hold anything.
        eta = (coef[stack, None] @ columns)[:, 0] + offset
        information = np.where(is_idle, 0.0, weights * elementwise(family._model, kernel.ROW_EXPECTED, eta, y))
        variances = _variances(columns, information, design.intercept)
        leverages = information * variances
        moderate = family.link((weights * y + 0.5) / (weights + (family.response == "binomial")))
        reach = weights * elementwise(family._model, kernel.ROW_EXPECTED, moderate, y) * variances / (1 - leverages)
        found[stack] = ((reach > FAR) & (leverages < ALONE) & ~is_idle).any(axis=1)
    return found
