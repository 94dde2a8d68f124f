"""One fit for each group of rows."""

from __future__ import annotations

from contextvars import copy_context

import numpy as np

from .._api.conclude import Request
from .._design.blocks import RowIndex
from .._design.columns.values import Factor, take
from .._design.schema import Prepared
from .._messages import at_row, naming_rows
from .._results.fit import Fit
from .._types import Indices
from ..errors import InputError
from .batch import Batch, FitChunk
from .columns import as_labels


class Groups(Batch):
    """Group k has the rows order[bounds[k] : bounds[k + 1]]. Rows that are already sorted need no `order`."""

    shares_rows = False

    def __init__(self, request: Request, prepared: Prepared, groups: Factor) -> None:
        codes = groups.codes
        n = len(groups)
        self.order: Indices | None = None
        if groups.missing is not None or (codes[1:] < codes[:-1]).any():
            # Sorting code and row as one key keeps the rows' order, and is far quicker than a stable argsort.
            bits = n.bit_length()
            keys = codes.astype(np.int64)
            keys <<= bits
            keys |= np.arange(n)
            keys = keys if groups.missing is None else keys[~groups.missing]
            keys.sort()
            codes = keys >> bits
            self.order = np.bitwise_and(keys, (1 << bits) - 1, out=keys)
        firsts = np.r_[0, np.flatnonzero(codes[1:] != codes[:-1]) + 1]
        self.bounds: Indices = np.r_[firsts, len(codes)]
        super().__init__(request, prepared, as_labels(list(groups.levels))[codes[firsts]], prepared.schema)

    def row_counts(self) -> Indices:
        return np.diff(self.bounds)

    def _rows_of(self, which: Indices) -> tuple[RowIndex, Indices]:
        """The rows of these groups, one group after another, and the bounds among them."""
        firsts = self.bounds[which]
        sizes = self.bounds[which + 1] - firsts
        bounds = np.r_[0, sizes.cumsum()]
        rows: RowIndex = slice(firsts[0], firsts[0] + bounds[-1])
        if which[-1] - which[0] >= len(which):
            rows = np.repeat(firsts - bounds[:-1], sizes) + np.arange(bounds[-1])
        return rows if self.order is None else self.order[rows], bounds

    def chunk(self, which: Indices) -> FitChunk:
        rows, bounds = self._rows_of(which)
        return FitChunk(which, self.prepared.rows.take(rows), bounds=bounds)

    def one(self, k: int) -> Prepared:
        chosen = self._rows_of(np.array([k]))[0]
        whole = self.prepared
        rows = whole.rows.take(chosen)
        if rows.n_dropped == rows.design.n:
            raise InputError("No row of this group is complete. Fill in its values, or leave it out.")
        inputs = None if whole.inputs is None else {name: take(column, chosen) for name, column in whole.inputs.items()}
        index = None if whole.index is None else whole.index[chosen]
        return Prepared(rows, whole.schema, whole.labels, whole.classes, rows.n_dropped, inputs, index=index)

    def solve(self, k: int, prepared: Prepared) -> Fit:
        """An error names the caller's row, not its place in the group."""
        rows = range(self.bounds[k], self.bounds[k + 1])
        outside = copy_context()  # where rows have their usual wording
        with naming_rows(lambda row: outside.run(at_row, rows[row] if self.order is None else self.order[rows[row]])):
            return super().solve(k, prepared)
