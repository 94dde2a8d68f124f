"""Bases and symmetric matrices in a saved model.

A file orders matrices by the design's columns. The kernel's slots are worked out afresh, and never taken from a file.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._design.arrays import matrix_design
from ..._design.blocks import Design, Rows
from ..._design.schema import Schema
from ..._design.selection import SelectedSchema
from ..._design.terms.parts import FactorPart
from ..._design.terms.table_schema import TableSchema
from ..._linalg.symmetric import Inverse, Symmetric
from .codecs import Codec, Reader, array, group, optional


def _empty_design(schema: Schema) -> Design:
    """With the blocks that the model's matrices are for."""
    if schema.absorbed_names:  # The within columns are all dense.
        return matrix_design(np.empty((0, sum(len(term.columns) for term in schema.terms))), intercept=False)
    if isinstance(schema, SelectedSchema):
        return _empty_design(schema.whole).select(schema.columns)
    if not isinstance(schema, TableSchema):
        return schema.encode(np.empty((0, len(schema.names) - len(schema.intercepts)))).design
    values = [
        np.empty(0, np.intp) if isinstance(part, FactorPart) else np.empty((0, len(part.labels)) if part.labels else 0)
        for part in schema.parts
    ]
    return schema.design(values, 0)


def check_basis(basis: Basis, reader: Reader) -> Basis:
    """The kernel trusts these sizes and positions."""
    width = reader.sizes["columns"]
    count = reader.sizes["coefficients"]
    derived = basis.derived
    if basis.centre is None or len(basis.layout.columns(min(width, count + 1))) != count:
        raise ValueError("its basis does not suit its columns")
    if (derived is None) != (basis.combinations is None):
        raise ValueError("its basis has only half of a change of columns")
    if derived is not None and (len(np.unique(derived)) < len(derived) or not np.isin(derived, range(width)).all()):
        raise ValueError("its basis replaces columns that are not there")
    with np.errstate(all="ignore"):
        again = basis.from_caller(basis.to_caller(reader.found["estimate.working"]))
    if not np.isfinite(again).all():
        raise ValueError("its change of columns cannot be undone")
    return basis


# The entries between all coefficients and those outside the tail, an eliminated factor; and each level's block.
_ENTRIES = {
    "in_tail": array(np.bool_, "coefficients"),
    "block": array(np.float64, "coefficients", "head"),
    "diagonal": array(np.float64, "tail"),
}
_SPANNING = group(  # Only format 1 has these totals of clusters, which give away residuals.
    scales=array(np.float64, "clusters"),
    data=array(np.float64, "totals"),
    indices=array(np.int64, "totals"),
    indptr=array(np.int64, "clusters + 1"),
)
_MATRIX = group(**_ENTRIES, clusters=optional(_SPANNING))


def _write_matrix(matrix: Symmetric) -> Any:
    tail = matrix.in_tail
    everything = np.arange(len(matrix.slots))
    block = matrix.block(everything, everything[~tail])
    assert type(matrix) in (Symmetric, Inverse), "A clustered meat must be folded first."
    return _MATRIX.write({"in_tail": tail, "block": block, "diagonal": matrix.level_blocks().ravel()})


def _read_matrix(state: Any, path: str, reader: Reader) -> Symmetric:
    entries = _MATRIX.read(state, path, reader)
    tail = entries["in_tail"]
    block = entries["block"]
    basis = reader.found["estimate.basis"]
    rows = Rows(_empty_design(reader.found["schema"]))
    if basis.layout.copies > 1 and not tail.any() and np.ptp(Piece(rows, basis).data.shape):
        basis.eliminate = False  # Format 1 eliminates no factor beside several predictors, whatever it says.
    data = Piece(rows, basis).data
    size, head = data.shape
    sizes = (~tail).sum(), tail.sum() * data.band
    if (tail != (data.slots >= head)).any() or (block.shape[1], len(entries["diagonal"])) != sizes:
        raise ValueError(f"{path} does not suit the model's columns")
    matrix = Symmetric.zeros(size, head, data.slots, data.band).with_entries(block, entries["diagonal"])
    if (clusters := entries.get("clusters")) is None:
        return matrix
    from scipy.sparse import csr_array

    from ..._inference.clusters import ClusteredMeat

    shape = len(clusters["scales"]), int(tail.sum())
    totals = csr_array((clusters["data"], clusters["indices"], clusters["indptr"]), shape=shape)
    totals.check_format(full_check=True)
    return ClusteredMeat(matrix.values, size, head, data.slots, totals, clusters["scales"], band=data.band)


MATRIX = Codec(_write_matrix, _read_matrix)
_PAIR = group(matrix=MATRIX, of=MATRIX)


def _read_inverse(state: Any, path: str, reader: Reader) -> Inverse:
    pair = _PAIR.read(state, path, reader)
    matrix = pair["matrix"]
    is_covariance = np.isfinite(matrix.values).all() and (matrix.diagonal() >= 0).all()
    if not (is_covariance or reader.found.get("estimate.boundary")):  # where it is never used
        raise ValueError(f"{path} is not a covariance")
    return Symmetric.with_inverse(pair["of"], matrix.values)


INVERSE = Codec(lambda inverse: _PAIR.write({"matrix": inverse, "of": inverse.of}), _read_inverse)
