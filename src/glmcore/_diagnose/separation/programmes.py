"""Finding z with rows . z >= 1, or proving that there is none: by least squares in few dimensions, by HiGHS in many.

`rows` is a CSR array. Both ways give the z that moves the rows least, in a sense that the order of rows cannot change.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..._data.basis import HALF_MOVE
from ..._types import Floats, Indices, Mask
from ..rank import generic_vector

EXACT = 1e-11  # a sum this small beside its terms is 0
CANCELLED = 1e-5  # the same for a proof, which is checked in the rows' own coordinates
OPTIMAL = 1e-8  # the slope that a least-squares solution may leave, on rows and a target of about unit size
ROW_ROUNDING = 2e-15  # relative, in a row that is the sum of several products
MOST_SHARED = 100
MOST_OWNED = 12  # coordinates of one level, such as its slopes or its classes. Every row is stored that wide.
MOST_NEAR = 300  # rows of one owner. A proof from some rows holds for all, and more would seldom find one.
NO_OWNER = -1
SEVERAL_OWNERS = -2
MOST_ROWS_FOR_A_SIGN = 20_000
SHORT_MOVE = 1 - 1e-3  # the least that a solution may move a row, for its rounding
LONGEST_SOLUTION = 1e3  # after scaling. The square of a longer one costs too many digits.
LEAST_SHARE = 1e-7  # of a row in a proof, beside the largest; a smaller one is rounding
TIE_BREAK = 1e-3  # of the cost, so that one of several equal solutions is always chosen


class TooLarge(Exception):
    """Proving one coefficient's sign would take far longer than the fit."""


class Unresolved(Exception):
    """Least squares found neither a z nor a proof that there is none, as when one far value dwarfs all others."""


def row_peaks(matrix: Any) -> Floats:
    return np.asarray(abs(matrix).max(axis=1).toarray().ravel())


def _nearest_in_cone(rows: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The u >= 0 that brings u @ rows nearest to the target, and what it leaves.

    Among many tied rows `nnls` can stop at a point that is not the nearest. Its answer is therefore checked: what is
    left must be orthogonal to the rows that are used, and lean towards none.
    """
    from scipy.optimize import lsq_linear, nnls

    if not len(rows):
        return np.zeros(0), target
    shares = nnls(rows.T, target, maxiter=20 * sum(rows.shape))[0]
    leanings = rows @ (target - shares @ rows)
    if np.where(shares > 0, np.abs(leanings), leanings).max() > OPTIMAL * (1 + shares.sum()):
        shares = lsq_linear(rows.T, target, (0, np.inf), method="bvls", tol=np.finfo(float).eps).x
    return shares, target - shares @ rows


def _ray(rows: Floats, target: Floats, rounding: float = EXACT) -> Floats | None:
    """An r with rows . r >= 0 > target . r. By Farkas's lemma there is none if the rows add up to the target."""
    size = np.abs(target).max()
    shares, left = _nearest_in_cone(rows / np.abs(rows).max(axis=1, keepdims=True), target / size)
    if np.abs(left).max() <= rounding * (1 + shares.sum()):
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
        units = white / lengths[:, None]
        scale = lengths.min(initial=1)
        for _ in range(3):  # the method loses the square of the solution's length, so that is scaled to about 1
            shares = _nearest_in_cone(np.column_stack([units, scale / lengths]), np.eye(units.shape[1] + 1)[-1])[0]
            binding = shares > 0
            if binding.any() and np.abs(shares @ units).max() <= EXACT * shares.sum():
                break
            found = np.linalg.lstsq(units[binding], 1 / lengths[binding])[0]
            length = np.linalg.norm(found)
            if (white @ found > SHORT_MOVE).all() and scale * length < LONGEST_SOLUTION:
                return self.whitener @ found, binding
            scale = 1 / length
        stuck = shares > LEAST_SHARE * shares.max()
        proof = np.where(stuck, shares / lengths, 0.0)
        if (np.abs(proof @ rows) > CANCELLED * (proof @ abs(rows))).any():
            raise Unresolved
        return None, stuck

    def opposing(self, rows: Any, functions: Any, z: Floats) -> Floats | None:
        """A separating z that makes the one function negative, or None if there is none."""
        white = rows @ self.whitener  # which magnifies the rows' rounding as much as it undoes their dependence
        growth = ((abs(rows) @ np.abs(self.whitener)).max(axis=1) / np.abs(white).max(axis=1)).max(initial=1)
        ray = _ray(white, (functions @ self.whitener)[0], max(EXACT, ROW_ROUNDING * growth))
        if ray is None:
            return None
        ray = self.whitener @ ray
        return np.asarray(z - ray * 2 * (functions @ z) / (functions @ ray))

    def groups(self, rows: Any, functions: Any) -> list[Indices]:
        """The functions that may not be positive at every separating z, as `opposing` should be given them."""
        return list(np.arange(functions.shape[0])[:, None])


def _column_sizes(matrix: Floats) -> Floats:
    sizes = np.abs(matrix).max(axis=0)
    return np.asarray(np.where(sizes > 0, sizes, 1.0))


def _typical_entries(rows: Any) -> Floats:
    """For each column, the geometric mean of the sizes of its entries."""
    columns, sizes = sparse.find(rows)[1:]
    counts = np.bincount(columns, minlength=rows.shape[1]).clip(1)
    return np.asarray(np.exp(np.bincount(columns, np.log(np.abs(sizes)), rows.shape[1]) / counts))


def _programme(cost: Floats, rows: Any, limits: Floats, slacks: int = 0, most: float | None = None) -> Floats | None:
    """The least cost with rows . x <= limits, where the last few x lie between 0 and `most`."""
    from scipy.optimize import linprog

    bounds: list[tuple[float | None, float | None]] = [(None, None)] * (len(cost) - slacks)
    # HiGHS takes entries below 1e-9 for 0. A column that was scaled by one far value has little else.
    units = np.r_[1 / _typical_entries(rows)[: len(bounds)], np.ones(slacks)]
    result = linprog(cost * units, rows @ sparse.diags_array(units), limits, bounds=bounds + [(0, most)] * slacks)
    return np.asarray(result.x * units) if result.status == 0 else None


class Sums:
    """For thousands of levels. It keeps the rows sparse, and leaves to HiGHS only what simpler steps cannot settle."""

    def __init__(self, width: int) -> None:
        self.probe = generic_vector(width)
        self._arrow: _Arrow | None = None

    def least(self, rows: Any) -> tuple[Floats | None, Mask]:
        """A coordinate that moves all its rows one way is set aside with them, and at last given what they lack."""
        left = np.arange(rows.shape[0])
        aside = []
        while len(left) and (sides := _sides(rows[left])).any():
            served = abs(rows[left]) @ np.abs(sides) > 0
            aside.append((left[served], sides))
            left = left[~served]
        z = np.zeros(rows.shape[1])
        stuck = np.zeros(rows.shape[0], bool)
        if len(left):
            found, stuck[left] = self._least_sum(rows[left])
            if found is None:
                return None, stuck
            z = found
        for served, sides in reversed(aside):
            z += _make_up(rows[served], sides, z)
        return z, stuck

    def _least_sum(self, rows: Any) -> tuple[Floats | None, Mask]:
        count, width = rows.shape
        if rows.nnz == count:  # each coordinate has rows on both sides
            return None, np.ones(count, bool)
        shared = _most_used(rows)
        if np.diff((few := rows[:, shared]).indptr).all():  # a column or two may separate whatever the levels
            with suppress(Unresolved):
                z = Squares(np.asarray(np.linalg.qr(few.toarray(), mode="r"))).least(few)[0]
                if z is not None:
                    return np.bincount(np.flatnonzero(shared), z, width).astype(float), np.zeros(count, bool)
        peaks = row_peaks(rows.T)
        # Ties are broken by weighting the rows. A cost on a coordinate could fall for ever along one that moves no row.
        marks = rows @ (self.probe / self.probe.max() / np.where(peaks > 0, peaks, 1.0))
        cost = (1 + TIE_BREAK * np.sin(marks)) @ rows
        z = _programme(cost / peaks.max(), -rows, -np.ones(count))
        if z is not None:
            return z, np.zeros(count, bool)
        system = sparse.hstack([-sparse.diags_array(1 / row_peaks(rows)) @ rows, sparse.eye_array(count)])
        moves = _programme(np.r_[np.zeros(width), -np.ones(count)], system, np.zeros(count), count, 1)
        return None, np.zeros(count, bool) if moves is None else moves[width:] < HALF_MOVE

    def _arrow_of(self, rows: Any) -> _Arrow:
        if self._arrow is None or self._arrow.rows is not rows:
            self._arrow = _Arrow(rows)
        return self._arrow

    def opposing(self, rows: Any, functions: Any, z: Floats) -> Floats | None:
        """A separating z that takes some of the functions to 0 or beyond. For one, None proves there is none."""
        arrow, (count, width) = self._arrow_of(rows), functions.shape
        if (found := arrow.reversed_by_owners(functions, z)) is not None:
            return found
        (owner,), (values,) = arrow.split(functions[:1])
        if owner != SEVERAL_OWNERS:
            if (ray := arrow.ray(owner, values)) is None:
                return None
            far = z - ray * 1e3 * (functions[:1] @ z) / (functions[:1] @ ray)
            if (found := arrow.completed(far, owner)) is not None:
                return found
        if rows.shape[0] > MOST_ROWS_FOR_A_SIGN:
            raise TooLarge
        pushed = sparse.diags_array(1 / row_peaks(functions)) @ functions
        system = sparse.block_array([[-rows, None], [pushed, -sparse.eye_array(count)]])
        limits = np.r_[-np.ones(rows.shape[0]), np.zeros(count)]
        found = _programme(np.r_[np.zeros(width), np.ones(count)], system, limits, count)
        return None if found is None or found[width:].min() > 0 else found[:width]

    def groups(self, rows: Any, functions: Any) -> list[Indices]:
        arrow = self._arrow_of(rows)
        parts = zip(*arrow.split(functions), strict=True)
        return [np.flatnonzero([k == SEVERAL_OWNERS or arrow.ray(k, values) is not None for k, values in parts])]


class _Arrow:
    """Most rows have a few shared coordinates, and otherwise only those of one owner: a level, with any slopes."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.shared = _most_used(rows)
        self.owner_of = _owners_of_coordinates(rows, self.shared)
        self.members = _ByOwner(self.owner_of, len(self.shared))
        self.owners, self.values = self.split(rows)
        self.own_rows = _ByOwner(self.owners, len(self.shared))

    def split(self, matrix: Any) -> tuple[Indices, Floats]:
        """Each row's owner, and its values: at the shared coordinates, and then at the owner's."""
        count = matrix.shape[0]
        rows = np.repeat(np.arange(count), np.diff(matrix.indptr))
        is_own = ~self.shared[matrix.indices]
        places = self.members.places[matrix.indices] + is_own * self.shared.sum()
        values = np.zeros((count, self.shared.sum() + self.members.places[~self.shared].max(initial=0) + 1))
        values[rows, places] = matrix.data
        owners = np.full(count, NO_OWNER)
        each = self.owner_of[matrix.indices[is_own]]
        owners[rows[is_own]] = each
        owners[rows[is_own][each != owners[rows[is_own]]]] = SEVERAL_OWNERS
        return owners, values

    def ray(self, owner: int, function: Floats) -> Floats | None:
        """As `_ray`, among that owner's rows and those that have none. Only None holds for all rows."""
        near = np.concatenate([self.own_rows[k][-MOST_NEAR:] for k in {NO_OWNER, owner}])
        if (local := _ray(self.values[near], function)) is None:
            return None
        ray = np.zeros(len(self.shared))
        coordinates = np.concatenate([self.members[k] for k in dict.fromkeys([NO_OWNER, owner])])
        ray[coordinates] = local[: len(coordinates)]
        return ray

    def reversed_by_owners(self, functions: Any, z: Floats) -> Floats | None:
        """z, where each owner has reversed one of its functions without any other's help, if some can."""
        owners, values = self.split(functions)
        heights = functions @ z
        first = self.shared.sum()
        far = z.copy()
        done = {NO_OWNER, SEVERAL_OWNERS}
        for owner, own, height in zip(owners.tolist(), values[:, first:], heights, strict=True):
            if owner not in done and (ray := _ray(self.values[self.own_rows[owner], first:], own)) is not None:
                done.add(owner)
                far[self.members[owner]] -= (ray * 2 * height / (own @ ray))[: len(self.members[owner])]
        return far if (far != z).any() and self.separates(far) else None

    def separates(self, z: Floats) -> bool:
        return bool((self.rows @ z > 1 - 1e-6).all())

    def completed(self, z: Floats, owner: int) -> Floats | None:
        """z with every other owner of one coordinate as low as its rows allow, if that separates."""
        first = self.shared.sum()
        is_single = np.bincount(self.owner_of[~self.shared], minlength=len(z)) == 1
        owned = np.flatnonzero((self.owners >= 0) & (self.owners != owner) & is_single[self.owners.clip(0)])
        owners = self.owners[owned]
        own = self.values[owned, first]
        needs = (1 - self.values[owned, :first] @ z[self.shared]) / own
        z = z.copy()
        z[owners] = np.where(own > 0, -np.inf, np.inf)
        np.maximum.at(z, owners[own > 0], needs[own > 0])
        np.minimum.at(z, owners[own < 0], needs[own < 0])
        sides = _sides(self.rows) * ~self.shared * (self.owner_of != owner)
        z += _make_up(self.rows, sides, z)
        return z if self.separates(z) else None


def _most_used(rows: Any) -> Mask:
    uses = np.bincount(rows.indices, minlength=rows.shape[1])
    return np.asarray(uses > max(np.sort(uses)[-MOST_SHARED:][0], 3 * np.median(uses[uses > 0])))


def _sides(rows: Any) -> Floats:
    """1 for a coordinate whose entries are all positive, -1 if all are negative, else 0."""
    up, down = (np.bincount(rows.indices[side * rows.data > 0], minlength=rows.shape[1]) > 0 for side in (1, -1))
    return np.asarray(up.astype(float) - down)


def _make_up(rows: Any, sides: Floats, z: Floats) -> Floats:
    """For each coordinate with a side, the change by which it alone would bring all its rows up to 1."""
    lacks = np.repeat(1 - rows @ z, np.diff(rows.indptr))
    change = np.zeros(len(z))
    np.maximum.at(change, rows.indices, lacks / np.abs(rows.data))
    return change * sides


def _owners_of_coordinates(rows: Any, shared: Mask) -> Indices:
    """Unshared coordinates that rows link have one owner, if they are few. Its number is that of the last of them."""
    links = abs(rows) @ sparse.diags_array(1.0 * ~shared)
    links.eliminate_zeros()
    groups = connected_components(links.T @ links, directed=False)[1]
    own = np.arange(len(shared))
    last = np.zeros(len(shared), np.intp)
    np.maximum.at(last, groups, own)
    return np.where(shared, NO_OWNER, np.where(np.bincount(groups)[groups] <= MOST_OWNED, last[groups], own))


class _ByOwner:
    """The positions that each owner has in a vector of owners, and each position's place among its owner's."""

    def __init__(self, owners: Indices, count: int) -> None:
        self.order = np.argsort(owners, kind="stable")
        self.starts = np.searchsorted(owners[self.order], np.arange(SEVERAL_OWNERS, count + 1))
        self.places = np.argsort(self.order) - self.starts[owners - SEVERAL_OWNERS]

    def __getitem__(self, owner: int) -> Indices:
        k = owner - SEVERAL_OWNERS
        return self.order[self.starts[k] : self.starts[k + 1]]
