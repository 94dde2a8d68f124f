"""One design, and many responses."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from .._design.schema import Prepared
from .._fitting.conclude import Request
from .._types import Array, Indices
from ..errors import InputError
from .batch import Batch, Chunk
from .columns import take_columns
from .count_starts import CountStarts

FEWEST_FOR_STARTS = 32


class Responses(Batch):
    """`matrices` holds y, and the weights or offsets if they differ among the responses."""

    shares_design = True

    def __init__(
        self, request: Request, prepared: Prepared, labels: Array, matrices: dict[str, Any], drop: bool
    ) -> None:
        super().__init__(request, prepared, labels, prepared.schema)
        self.matrices, self.drop = matrices, drop
        is_plain = request.penalty is request.bounds is self.starts is None and len(matrices) == 1
        suit = is_plain and len(labels) >= FEWEST_FOR_STARTS and CountStarts.suit(request.family, prepared.rows)
        self.count_starts = CountStarts(prepared.rows) if suit else None

    def chunk(self, which: Indices) -> Chunk:
        each = {name: take_columns(matrix, which) for name, matrix in self.matrices.items()}
        chunk = Chunk(which, self.prepared.rows, each)
        if self.drop and (gaps := [np.isnan(part) for part in each.values() if part.dtype.kind == "f"]):
            chunk.drop(reduce(np.logical_or, gaps))
        if self.count_starts is not None and "skip" not in each:
            chunk.starts = self.count_starts(each["y"])
        return chunk

    def one(self, k: int) -> Prepared:
        own = {name: values[:, 0] for name, values in self.chunk(np.array([k])).each.items()}
        rows = replace(self.prepared.rows, **own)  # type: ignore[arg-type]
        if "skip" in own and own["skip"].all():
            raise InputError("No row is complete for this response. Fill it in or leave it out.")
        return replace(self.prepared, rows=rows, n_dropped=rows.n_dropped)

    def part(self, span: slice, matrices: dict[str, Any]) -> Responses:
        """The responses in that span, whose columns are these."""
        other = copy(self)
        other.labels, other.matrices = self.labels[span], matrices
        other.starts, other.thetas = (None if each is None else each[span] for each in (self.starts, self.thetas))
        return other
