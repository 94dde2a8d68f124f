"""Finding z with rows . z >= 1, or proving that there is none: by least squares in few dimensions, by HiGHS in many.

`rows` is a CSR array. Both ways give the z that moves the rows least, in a sense that the order of rows cannot change.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from .._types import Floats, Indices, Mask
from .rank import generic_vector

EXACT = 1e-11  # a sum this small beside its terms is 0


def row_peaks(matrix: Any) -> Floats:
    return np.asarray(abs(matrix).max(axis=1).toarray().ravel())


def _nearest_in_cone(rows: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The u >= 0 that brings u @ rows nearest to the target, and what it leaves."""
    from scipy.optimize import nnls

    shares = nnls(rows.T, target, maxiter=20 * sum(rows.shape))[0] if len(rows) else np.zeros(0)
    return shares, target - shares @ rows


def _ray(rows: Floats, target: Floats) -> Floats | None:
    """An r with rows . r >= 0 > target . r. By Farkas's lemma there is none if the rows add up to the target."""
    size = np.abs(target).max()
    shares, left = _nearest_in_cone(rows / np.abs(rows).max(axis=1, keepdims=True), target / size)
    if np.abs(left).max() <= EXACT * (1 + shares.sum()):
        return None
    # What is left is a small difference. Take out its rounding along the rows that it should not move.
    used = rows[shares > 0].T
    return np.asarray(used @ np.linalg.lstsq(used, left)[0] - left)


class Squares:
    """The least sum of squared moves, |R z|^2. It works with R z, which undoes the scales and near dependence."""

    def __init__(self, triangle: Floats) -> None:
        self.whitener = np.linalg.pinv(triangle / (sizes := _column_sizes(triangle)), 1e-14) / sizes[:, None]
        self.probe: Floats = self.whitener @ generic_vector(len(triangle))

    def least(self, rows: Any) -> tuple[Floats | None, Mask]:
        """The z, or else some rows that no z with rows . z >= 0 can move (Lawson and Hanson's least distance)."""
        white = rows @ self.whitener
        lengths = np.linalg.norm(white, axis=1)
        limits = lengths.min(initial=1) / lengths
        system = np.column_stack([white / lengths[:, None], limits])
        shares = _nearest_in_cone(system, np.eye(system.shape[1])[-1])[0]
        binding = shares > 0
        if np.abs(shares @ system[:, :-1]).max() > EXACT * shares.sum() or not binding.any():
            found = np.linalg.lstsq(system[binding, :-1], 1 / lengths[binding])[0]
            if (white @ found > 1 - 1e-3).all():
                return self.whitener @ found, binding
        return None, shares > 1e-7 * shares.max()

    def opposing(self, rows: Any, functions: Any, z: Floats) -> Floats | None:
        """A separating z that makes the one function negative, or None if there is none."""
        ray = _ray(rows @ self.whitener, (functions @ self.whitener)[0])
        if ray is None:
            return None
        ray = self.whitener @ ray
        return np.asarray(z - ray * 2 * (functions @ z) / (functions @ ray))

    def groups(self, rows: Any, functions: Any, z: Floats) -> list[Indices]:
        """The functions that may not be positive at every separating z, as `opposing` should be given them."""
        return list(np.arange(functions.shape[0])[:, None])


def _column_sizes(matrix: Floats) -> Floats:
    sizes = np.abs(matrix).max(axis=0)
    return np.asarray(np.where(sizes > 0, sizes, 1.0))


def _programme(cost: Floats, rows: Any, limits: Floats, slacks: int = 0, most: float | None = None) -> Floats | None:
    """The least cost with rows . x <= limits, where the last few x lie between 0 and `most`."""
    from scipy.optimize import linprog

    bounds: list[tuple[float | None, float | None]] = [(None, None)] * (len(cost) - slacks)
    result = linprog(cost, A_ub=rows, b_ub=limits, bounds=bounds + [(0, most)] * slacks)
    return np.asarray(result.x) if result.status == 0 else None


class Sums:
    """The least sum of moves, total . z. It keeps the rows sparse, as thousands of levels need."""

    def __init__(self, total: Floats) -> None:
        self.total, self.probe = total, generic_vector(len(total))

    def least(self, rows: Any) -> tuple[Floats | None, Mask]:
        count, width = rows.shape
        if rows.nnz == count:  # the coordinates are independent, as the levels of a factor are
            low, high = np.full(width, np.inf), np.full(width, -np.inf)
            np.minimum.at(low, rows.indices, rows.data)
            np.maximum.at(high, rows.indices, rows.data)
            stuck = ((low < 0) & (high > 0))[rows.indices]
            return None if stuck.any() else 1 / np.where(low > 0, low, high), stuck
        peaks = row_peaks(rows.T)
        cost = self.total + 1e-3 * peaks * self.probe / self.probe.max()  # the second term breaks ties
        cost /= peaks.max()
        # The full problem's cost is positive. Saying so keeps the working set's bounded.
        z = _programme(cost, sparse.vstack([-rows, sparse.csr_array(-cost[None])]), np.r_[-np.ones(count), 0])
        if z is not None:
            return z, np.zeros(count, bool)
        system = sparse.hstack([-sparse.diags_array(1 / row_peaks(rows)) @ rows, sparse.eye_array(count)])
        moves = _programme(np.r_[np.zeros(width), -np.ones(count)], system, np.zeros(count), count, 1)
        return None, np.zeros(count, bool) if moves is None else moves[width:] < 0.5

    def opposing(self, rows: Any, functions: Any, z: Floats) -> Floats | None:
        """A separating z that takes some of the functions to 0 or beyond. For one, None proves there is none."""
        count, width = functions.shape
        pushed = sparse.diags_array(1 / row_peaks(functions)) @ functions
        system = sparse.block_array([[-rows, None], [pushed, -sparse.eye_array(count)]])
        limits = np.r_[-np.ones(rows.shape[0]), np.zeros(count)]
        found = _programme(np.r_[np.zeros(width), np.ones(count)], system, limits, count)
        return None if found is None or found[width:].min() > 0 else found[:width]

    def groups(self, rows: Any, functions: Any, z: Floats) -> list[Indices]:
        """Leave out each function that is a sum of rows in its own coordinate and the few that most rows share."""
        shared = np.zeros(rows.shape[1], bool)
        shared[np.argsort(-np.bincount(rows.indices, minlength=len(shared)), kind="stable")[:20]] = True
        rows = rows[np.argsort(rows @ z, kind="stable")]
        (row_owners, row_values), (owners, values) = _by_owner(rows, shared), _by_owner(functions, shared)
        order = np.argsort(row_owners, kind="stable")
        ends = np.searchsorted(row_owners[order], np.arange(-1, len(shared) + 1))
        common, doubtful = order[ends[0] : ends[1]][:200], []
        for j, owner in enumerate(owners):
            near = common if owner < 0 else np.r_[common, order[ends[owner + 1] : ends[owner + 2]][:200]]
            if owner < -1 or _ray(row_values[near], values[j]) is not None:
                doubtful.append(j)
        return [np.array(doubtful, np.intp)]


def _by_owner(matrix: Any, shared: Mask) -> tuple[Indices, Floats]:
    """Each row's one unshared coordinate (-1 for none, -2 for several), and its shared values followed by that one's."""
    own = sparse.csr_array(matrix.multiply(~shared))
    own.eliminate_zeros()
    counts = np.diff(own.indptr)
    owners = np.where(counts == 0, -1, -2)
    owners[counts == 1] = own[counts == 1].indices
    return owners, np.column_stack([matrix[:, shared].toarray(), own.sum(axis=1)])
