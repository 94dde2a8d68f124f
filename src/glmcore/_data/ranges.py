"""Sums that NumPy takes over the rows of a piece."""

from __future__ import annotations

from collections.abc import Callable
from operator import add

import numpy as np

from .._design.blocks import RowIndex
from .._types import Array
from .piece import Piece


def in_ranges(piece: Piece, task: Callable[[RowIndex], float | None], cost: float, chosen: Array | None) -> float:
    """The sum of task(rows), over ranges of the rows where `chosen` is true, at `cost` nanoseconds a row.

    This is for NumPy's arithmetic what the kernel's passes are for its own: threads share the ranges, and the
    temporary arrays stay small.
    """

    @np.errstate(all="ignore")  # which each thread must say for itself
    def run(start: int, stop: int) -> float:
        part = slice(start, stop)
        return task(part if chosen is None or chosen[part].all() else start + np.flatnonzero(chosen[part])) or 0.0

    return float(piece.reduce_ranges(run, add, cost))
