"""One design, and many responses."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from .._api.conclude import Request
from .._design.blocks import row_chunks
from .._design.columns.values import either
from .._design.counts import are_fractions, may_be_fractions, takes_counts
from .._design.schema import Prepared
from .._types import Array, Indices
from ..errors import InputError
from .batch import Batch, FitChunk
from .columns import take_columns
from .count_starts import CountStarts

FEWEST_FOR_STARTS = 32  # Fewer responses do not repay the making of their shared operator.


class Responses(Batch):
    """`matrices` holds y, and the weights or offsets if they differ among the responses."""

    shares_design = True

    def __init__(
        self, request: Request, prepared: Prepared, labels: Array, matrices: dict[str, Any], drop: bool
    ) -> None:
        super().__init__(request, prepared, labels, prepared.schema)
        self.matrices = matrices
        self.drop = drop
        is_plain = request.penalty is None and request.bounds is None and self.starts is None and len(matrices) == 1
        suit = is_plain and len(labels) >= FEWEST_FOR_STARTS and CountStarts.suit(request.family, prepared.rows)
        self.count_starts = CountStarts(prepared.rows) if suit else None

    def _tidied(self, each: dict[str, Array]) -> dict[str, Array]:
        """`each`, with a valid value in place of any that a fit would refuse in a row that it leaves out."""
        left_out = self.prepared.rows.left_out
        idle = None if left_out is None else left_out[:, None]
        if "weights" in each and not each["weights"].all():
            idle = either(idle, each["weights"] == 0)
        if idle is not None:
            for name, values in each.items():
                is_valid = self.request.family.support.contains(values) if name == "y" else np.isfinite(values)
                bad = idle & ~is_valid
                if bad.any():
                    each[name] = np.asfortranarray(np.where(bad, 1, values))
        return each

    @property
    def has_weights(self) -> bool:
        return "weights" in self.matrices or super().has_weights

    @np.errstate(all="ignore")  # The responses have not been checked.
    def has_fractions(self) -> bool:
        rows = self.prepared.rows
        weights = self.matrices.get("weights", rows.weights)
        if not (takes_counts(self.request.family) and may_be_fractions(self.matrices["y"], weights)):
            return False
        every = np.arange(len(self.labels))
        for part in row_chunks(len(every), rows.design.n):
            y = take_columns(self.matrices["y"], every[part]).T
            own = take_columns(weights, every[part]).T if "weights" in self.matrices else weights
            if are_fractions(
                y, *(None if each is None else np.broadcast_to(each, y.shape) for each in (own, rows.skip))
            ):
                return True
        return False

    def chunk(self, which: Indices) -> FitChunk:
        each = {name: take_columns(matrix, which) for name, matrix in self.matrices.items()}
        rows = self.prepared.rows
        if "offset" in each and rows.offset is not None:  # which is then the exposure's
            each["offset"] = np.asfortranarray(each["offset"] + rows.offset[:, None])
        chunk = FitChunk(which, rows, self._tidied(each))
        floats = [values for values in each.values() if values.dtype.kind == "f"]
        if self.drop and floats:
            chunk.drop(reduce(np.logical_or, map(np.isnan, floats)))
        if self.count_starts is not None and "skip" not in each:
            chunk.starts = self.count_starts(each["y"])
        return chunk

    def one(self, k: int) -> Prepared:
        own = {name: values[:, 0] for name, values in self.chunk(np.array([k])).each.items()}
        rows = replace(self.prepared.rows, **own)  # type: ignore[arg-type]
        if "offset" in own and rows.shares is not None:
            rows.shares = rows.shares._replace(given=take_columns(self.matrices["offset"], np.array([k]))[:, 0])
        if "skip" in own and own["skip"].all():
            raise InputError("No row is complete for this response. Fill it in or leave it out.")
        return replace(self.prepared, rows=rows, n_dropped=rows.n_dropped)

    def part(self, span: slice, matrices: dict[str, Any]) -> Responses:
        """The responses in that span, whose columns are these."""
        other = copy(self)
        other.labels = self.labels[span]
        other.matrices = matrices
        other.starts = None if self.starts is None else self.starts[span]
        other.parameters = None if self.parameters is None else self.parameters[span]
        return other
