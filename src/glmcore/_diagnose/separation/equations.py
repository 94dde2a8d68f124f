"""The solutions of sparse homogeneous equations, most of which say only that an unknown is 0 or equals another."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._data.basis import Basis
from ..._data.source import InMemory
from ..._design.blocks import Design, Rows, Sparse
from ..._types import Floats, Indices, Mask
from ..rank import RANK_TOLERANCE, Relations, find_relations
from .cone import product


def _merged(equations: Any) -> Any:
    """A column for each group of unknowns that the simple equations make equal and not 0, by its last member."""
    count = equations.shape[1]
    zeros = equations[np.diff(equations.indptr) == 1].indices
    pairs = equations[np.diff(equations.indptr) == 2]
    first, second = pairs.indices.reshape(-1, 2)[pairs.data[::2] == -pairs.data[1::2]].T
    ends = np.r_[first, zeros], np.r_[second, np.full(len(zeros), count)]  # One more unknown stands for 0.
    groups = connected_components(sparse.coo_array((np.ones(len(ends[0])), ends), shape=(count + 1,) * 2), False)[1]
    last = np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(last, groups, np.arange(count + 1))
    members = np.flatnonzero(groups != groups[count])
    kept, columns = np.unique(last[groups[members]], return_inverse=True)
    return sparse.csr_array((np.ones(len(members)), (members, columns)), shape=(count, len(kept)))


def _last_members(groups: Any) -> Indices:
    by_group = groups.T.tocsr().sorted_indices()
    return np.asarray(by_group.indices[by_group.indptr[1:] - 1], np.intp)


def solutions_of(equations: Any, free: Mask, sizes: Floats) -> Relations | None:
    """Those that are 0 outside `free`. Only the unknowns that the other equations still involve cost a dense matrix."""
    groups = sparse.eye_array(len(free), format="csr")[:, free]
    while (merged := _merged(left := product(equations, groups))).shape[1] < groups.shape[1]:
        groups = groups @ merged
    left = left[np.diff(left.indptr) > 0]
    involved = np.unique(left.indices)
    pivots = np.setdiff1d(np.arange(groups.shape[1]), involved)
    vectors = groups.T.tocsr()[pivots]
    if len(involved):
        block = Sparse(left[:, involved].sorted_indices(), np.arange(len(involved)))
        rows = InMemory(Rows(Design(left.shape[0], False, (block,))))
        if found := find_relations(rows, Basis(np.zeros(len(involved))), np.ones(len(involved), bool)):
            pivots = np.r_[pivots, involved[found.pivots]]
            vectors = sparse.vstack([vectors, found.vectors @ groups.T.tocsr()[involved]], format="csr")
    pivots = _last_members(groups)[pivots]
    return Relations(pivots, vectors, RANK_TOLERANCE * sizes[pivots], sizes) if len(pivots) else None
