"""One design and one response, with each of many further columns in turn."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .._api.conclude import Request
from .._design.arrays import ArraySchema, matrix_design
from .._design.blocks import Design, Numeric, Rows, Sparse, row_chunks
from .._design.schema import Prepared, Schema
from .._messages import at_row
from .._types import Array, Indices, Mask
from ..errors import InputError
from .batch import Batch, FitChunk
from .columns import take_columns
from .limits import shared_observations
from .null_fit import NullFit, NullStarts

LEAST_SEEN = 1e-9  # of the observations: a smaller share is what rounding leaves of a column that is all gaps


@dataclass(slots=True, eq=False)
class Candidates:
    """G, and what to do about its gaps."""

    matrix: Any
    policy: str
    code: float | None

    def __post_init__(self) -> None:
        if not (self.code is None or isinstance(self.code, Real)):
            raise InputError(f"missing_code must be a number, such as -1, not {self.code!r}.")

    def gaps(self, values: Array, ignored: Mask | None = None) -> Mask | None:
        """The gaps outside `ignored`, or None if there are none."""
        found = np.isnan(values) if values.dtype.kind == "f" else None
        if self.code is not None:
            found = values == self.code if found is None else found | (values == self.code)
        if found is not None and ignored is not None:
            found &= ~ignored
        return found if found is not None and found.any() else None

    def _first_sparse_gap(self, left_out: Mask | None) -> tuple[int, int] | None:
        matrix = self.matrix
        if self.code == 0:
            raise InputError("missing_code=0 marks every absent entry of a sparse G. Set missing= too.")
        gaps = self.gaps(matrix.data, None if left_out is None else left_out[matrix.indices])
        if gaps is None:
            return None
        entry = gaps.argmax()
        return matrix.indices[entry], matrix.indptr.searchsorted(entry, "right") - 1

    def _first_dense_gap(self, left_out: Mask | None) -> tuple[int, int] | None:
        """The matrix is read in the order in which it is stored."""
        by_column = self.matrix.flags.f_contiguous
        lines = self.matrix.T if by_column else self.matrix
        for part in row_chunks(*lines.shape):
            gaps = self.gaps(lines[part], left_out if left_out is None or by_column else left_out[part, None])
            if gaps is not None:
                line, place = divmod(int(gaps.argmax()), lines.shape[1])
                return (place, part.start + line) if by_column else (part.start + line, place)
        return None

    def refuse_gaps(self, labels: Array, left_out: Mask | None) -> None:
        """Raise for a gap in a row that is not left out, unless the policy allows gaps."""
        if self.policy != "raise":
            return
        first_gap = self._first_dense_gap if isinstance(self.matrix, np.ndarray) else self._first_sparse_gap
        if (gap := first_gap(left_out)) is not None:
            row, column = gap
            raise InputError(
                f"Column {str(labels[column])!r} of G is missing {at_row(row)}. Leave such rows out of its "
                'fit with missing="drop", or fill in its mean with missing="mean".'
            )


def _with_one_more(schema: Schema) -> Schema:
    from .._design.expressions.trees import Lookup
    from .._design.terms.parts import NumberPart
    from .._design.terms.table_schema import TableSchema

    if isinstance(schema, ArraySchema):
        return ArraySchema(schema.width + 1, schema.intercept, schema.sparse)
    assert isinstance(schema, TableSchema)
    name = "G"
    while any(part.name == name for part in schema.parts):
        name += "_"
    parts = (*schema.parts, NumberPart(name, Lookup(name)))
    return replace(schema, parts=parts, products=(*schema.products, (len(schema.parts),)))


class Scan(Batch):
    """The fit without any column of G serves as `null` for score tests, and gives `null_starts` for whole fits."""

    def __init__(self, request: Request, prepared: Prepared, labels: Array, candidates: Candidates) -> None:
        super().__init__(request, prepared, labels, _with_one_more(prepared.schema))
        self.candidates = candidates
        self.null: NullFit | None = None
        self.null_starts: NullStarts | None = None
        self.counts = shared_observations(prepared.rows)

    @np.errstate(all="ignore")
    def _filled(self, values: Array, gaps: Mask) -> Array:
        """Each gap gets its column's mean over the observations."""
        filled = gaps.astype(float)
        seen = self.counts.sum() - self.counts @ filled
        np.copyto(filled, values)
        np.copyto(filled, 0.0, where=gaps)
        means = self.counts @ filled / np.where(seen > LEAST_SEEN * self.counts.sum(), seen, np.nan)
        np.copyto(filled, means, where=gaps)
        return filled

    def read(self, which: Indices) -> tuple[Array, Mask | None]:
        """The columns with their gaps filled, and the gaps if their rows are to be dropped."""
        values = take_columns(self.candidates.matrix, which)
        policy = self.candidates.policy
        left_out = self.prepared.rows.left_out
        if left_out is not None:  # Such rows may hold anything.
            values = values.copy(order="F")
            values[left_out] = 0
        ignored = None if left_out is None else left_out[:, None]
        gaps = None if policy == "raise" else self.candidates.gaps(values, ignored)
        return (values, None) if gaps is None else (self._filled(values, gaps), gaps if policy == "drop" else None)

    def _with_column(self, column: Array) -> Rows:
        rows = self.prepared.rows
        return replace(rows, design=replace(rows.design, blocks=(*rows.design.blocks, Numeric(column))))

    def chunk(self, which: Indices) -> FitChunk:
        values, gaps = self.read(which)
        chunk = FitChunk(which, self._with_column(values[:, :1]), {"column": values})
        if gaps is not None:
            chunk.drop(gaps)
        if self.null_starts is not None:
            chunk.starts = self.null_starts(values)
            chunk.is_close = self.null_starts.are_close and gaps is None
        return chunk

    def without(self, gaps: Mask | None) -> Prepared:
        """The shared data without these rows."""
        rows = self.prepared.rows
        if gaps is None:
            return self.prepared
        skip = gaps if rows.skip is None else gaps | rows.skip
        if skip.all():
            raise InputError("No row is complete for this column of G. Leave it out.")
        rows = replace(rows, skip=skip)
        return replace(self.prepared, rows=rows, n_dropped=rows.n_dropped)

    def one(self, k: int) -> Prepared:
        column, gaps = self.read(np.array([k]))
        shared = self.without(None if gaps is None else gaps[:, 0])
        design = self._with_column(column).design
        inputs = None if shared.inputs is None else {**shared.inputs, self.names[-1]: column[:, 0]}
        rows = replace(shared.rows, design=_as_one_matrix(design) if inputs is None else design)
        rows.weightless = None  # Their values of G were not read.
        return replace(shared, rows=rows, schema=self.schema, inputs=inputs)


def _as_one_matrix(design: Design) -> Design:
    """A model of an array expects one block."""
    parts = [block.matrix() for block in design.blocks]
    if not isinstance(design.blocks[0], Sparse):
        return matrix_design(np.hstack(parts), design.intercept)
    from scipy.sparse import csr_array, hstack

    return matrix_design(hstack([csr_array(part) for part in parts], format="csr").sorted_indices(), design.intercept)
