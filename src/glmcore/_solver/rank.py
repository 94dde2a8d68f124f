"""Dependence among the columns, exact and near.

X'WX cannot tell a residual of 1e-8 from none. So a doubtful column is replaced, in every tile, by its residual
on the earlier ones, and the matrix is summed again: Gram-Schmidt repeated, which is as accurate as QR,
adds over rows, and serves every kind of block.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._design.checks import row_chunks
from .._kernel import kernel
from .._sources.basis import Basis
from .._sources.piece import Piece
from .._sources.source import Source
from .._sources.symmetric import Symmetric
from .._types import Floats, Indices, Mask

RANK_TOLERANCE = 1e-11  # a residual this small beside its centred column is dependence,
ROUNDING_TOLERANCE = 1e-14  # and so is one this small beside the uncentred terms that cancel in it
RESOLVED = 1e-10  # the least squared residual, beside those terms, that X'WX measures
WELL_CONDITIONED = 1e-3
ROUNDS = 6


@dataclass(slots=True, eq=False)
class Residuals:
    """Each of some `columns` less its regression on the independent ones before it."""

    columns: Indices
    combinations: Floats  # working coefficients, a row for each
    quality: Floats  # the squared residual over the squared terms in it
    square: Floats  # the squared residual, or a bound on it

    def __getitem__(self, chosen: Mask) -> Residuals:
        return Residuals(self.columns[chosen], self.combinations[chosen], self.quality[chosen], self.square[chosen])


@dataclass(slots=True, eq=False)
class Relations:
    """A basis of the null space in echelon form: relation k has 1 at pivots[k], and 0 at other pivots and later."""

    pivots: Indices
    vectors: Any  # a CSR array of plain coefficients
    tolerances: Floats  # the root mean square that each may leave
    sizes: Floats  # the root mean square of each centred column

    def remove_from(self, plain: Floats) -> Floats:
        """Coefficients with the same linear predictor that are 0 at the pivots."""
        moved: Floats = plain - plain[..., self.pivots] @ self.vectors
        moved[..., self.pivots] = 0
        return moved

    def probe(self) -> Floats:
        """Coefficients that give a row about 1 at most, unless it breaks a relation."""
        return np.asarray((generic_vector(len(self.pivots)) / self.tolerances) @ self.vectors)


def generic_vector(size: int) -> Floats:
    """Fixed numbers of unit norm, among which no relation with small integers holds."""
    values = 1 + np.random.default_rng(0).random(size)
    return values / np.sqrt(values @ values)


def gram_schmidt(matrix: Symmetric, free: Mask, floors: Floats) -> Residuals:
    """Orthogonalise the free columns, after the eliminated factor. A squared residual under its floor counts as none."""
    diagonal = matrix.diagonal()
    head, tail = np.flatnonzero(free & ~matrix.in_tail), np.flatnonzero(free & matrix.in_tail)
    scale = 1 / np.sqrt(diagonal[head])
    cross = matrix.block(tail, head) * scale / np.sqrt(diagonal[tail])[:, None]
    schur = matrix.block(head, head) * scale * scale[:, None] - cross.T @ cross
    terms, orthonormal = np.eye(len(head)), np.zeros((len(head), len(head)))
    quality, square, count = np.empty(len(head)), np.empty(len(head)), 0
    for j, column in enumerate(head):
        shares = orthonormal[:count, :j] @ schur[j, :j]
        terms[j, :j] = -shares @ orthonormal[:count, :j]
        pivot, size = max(schur[j, j] - shares @ shares, 0.0), terms[j] @ terms[j]
        quality[j], square[j] = pivot / size, (pivot + 1e-14 * size) * diagonal[column]
        if quality[j] > RESOLVED and square[j] > floors[column]:
            orthonormal[count] = terms[j] / np.sqrt(pivot)
            count += 1
        else:
            quality[j] = 0
    combinations = np.zeros((len(head), len(free)))
    combinations[:, head] = terms * scale
    combinations[:, tail] = -(terms @ cross.T) / np.sqrt(diagonal[tail])
    return Residuals(head, combinations / scale[:, None], quality, square)


def orthogonalise(basis: Basis, matrix: Symmetric, free: Mask) -> Basis | None:
    """A basis in which the matrix is better conditioned, if there is one."""
    diagonal = matrix.diagonal()
    if not ((diagonal > 0) & (diagonal < np.inf))[free].all():
        return None
    residuals = gram_schmidt(matrix, free, np.zeros(len(free)))
    poor = residuals[residuals.quality < WELL_CONDITIONED]
    return basis.with_derived(poor.columns, poor.combinations) if len(poor.columns) else None


def _unit_sums(piece: Piece) -> Floats:
    live = piece.rows.total_weights() > 0
    sums = piece.products(v=live)
    sums[kernel.WEIGHT] = np.count_nonzero(live)
    return sums


def unit_gram(source: Source, basis: Basis) -> tuple[Symmetric, float]:
    """X'X over the rows of positive weight, and their number."""
    sums = source.reduce(basis, _unit_sums, kernel.add_sums)
    return source.sample(basis).matrix_of(sums), float(sums[kernel.WEIGHT])


def _square_and_count(coef: Floats, piece: Piece) -> Floats:
    values, live = piece.predict(coef), piece.rows.total_weights() > 0
    values[~live] = 0
    return np.array([values @ values, np.count_nonzero(live)])


def _holds(source: Source, basis: Basis, relations: Relations) -> bool:
    square, count = source.reduce(basis.plain(), partial(_square_and_count, relations.probe()))
    return bool(square <= count)


def find_relations(
    source: Source, basis: Basis, free: Mask, known: tuple[Symmetric, float] | None = None
) -> Relations | None:
    """The dependence among the free columns in the rows of positive weight, whatever those weights are.

    `known` is X'WX in this basis with the sum of W. It saves a pass when it leaves no doubt.
    """
    basis = replace(basis, predictors=1, direction=None)
    assert basis.centre is not None
    scale = np.ones(len(free))  # of each working column, in plain units
    if basis.derived is not None and basis.combinations is not None:
        scale[basis.derived] = np.abs(basis.combinations[np.arange(len(basis.derived)), basis.derived])
    relations, sizes = None, None
    for round_ in range(ROUNDS):
        weighted = known is not None and round_ == 0
        matrix, total = known if known is not None and weighted else unit_gram(source, basis)
        total, diagonal = max(total, 1e-300), matrix.diagonal()
        if sizes is None or (known is not None and round_ == 1):
            sizes = np.sqrt(np.where(free, diagonal, 0) / total) / scale
        whole = np.hypot(sizes, basis.centre)
        least = np.maximum(RANK_TOLERANCE * sizes, ROUNDING_TOLERANCE * whole)
        empty = free & ~(diagonal > 0)
        residuals = gram_schmidt(matrix, free & ~empty, (least * scale) ** 2 * total)
        plain = basis.to_plain(residuals.combinations) / scale[residuals.columns, None]
        tolerances = np.maximum(least[residuals.columns], ROUNDING_TOLERANCE * (np.abs(plain) @ whole))
        certain = residuals.square <= (tolerances * scale[residuals.columns]) ** 2 * total
        doubtful = certain | (residuals.quality == 0)
        if not (doubtful.any() or empty.any()):
            return None
        # An empty derived column is its combination; any other is itself.
        empties = np.flatnonzero(empty)
        pivots = np.r_[empties, residuals.columns[doubtful]]
        limits = np.maximum(np.r_[least[empties], tolerances[doubtful]], 1e-100)
        relations = Relations(pivots, _stack(basis, empties, scale, plain[doubtful]), limits, sizes)
        if (not weighted and certain[doubtful].all()) or _holds(source, basis, relations):
            break
        if not weighted:
            poor = residuals[doubtful | (residuals.quality < WELL_CONDITIONED)]
            basis = basis.with_derived(poor.columns, poor.combinations)
    if relations is not None and (matrix.in_tail.any() or basis.derived is not None):
        return in_echelon_form(relations.vectors, relations.sizes, relations.tolerances)
    return relations


def _stack(basis: Basis, empties: Indices, scale: Floats, plain: Floats) -> Any:
    from scipy.sparse import csr_array, eye_array, vstack

    columns = eye_array(len(scale), format="lil")
    if basis.derived is not None and basis.combinations is not None:
        columns[basis.derived] = basis.combinations / scale[basis.derived, None]
    return vstack([columns.tocsr()[empties], csr_array(plain)], format="csr")


def in_echelon_form(vectors: Any, sizes: Floats, tolerances: Floats) -> Relations:
    """The same null space, with each relation's last column as its pivot: the later column is the dependent one."""
    from scipy.sparse import csr_array, vstack

    lone = np.diff(vectors.indptr) == 1
    pivots = list(vectors[lone].indices)
    rest, limits, weights = vectors[~lone].toarray(), tolerances[~lone], np.where(sizes > 0, sizes, 1.0)
    rest[:, pivots] = 0
    for k in range(len(rest)):
        shares = np.abs(rest[k:]) * weights
        shares /= shares.max(axis=1, keepdims=True)
        pivot = np.flatnonzero((shares > 1e-7).any(axis=0))[-1]
        best = k + int(shares[:, pivot].argmax())
        rest[[k, best]], limits[[k, best]] = rest[[best, k]], limits[[best, k]]
        limits[k] /= abs(rest[k, pivot])
        rest[k] /= rest[k, pivot]
        others = np.flatnonzero(rest[:, pivot] * (np.arange(len(rest)) != k))
        limits[others] += np.abs(rest[others, pivot]) * limits[k]
        rest[others] -= np.outer(rest[others, pivot], rest[k])
        pivots.append(pivot)
    units = vectors[lone]
    units.data[:] = 1
    stacked = vstack([units, csr_array(rest)], format="csr")
    return Relations(np.array(pivots, np.intp), stacked, np.r_[tolerances[lone], limits], sizes)


def _largest(columns: Indices, piece: Piece) -> Floats:
    design, live, largest = piece.rows.design.select(columns), piece.rows.total_weights() > 0, np.zeros(len(columns))
    for part in row_chunks(design.n, sum(block.width if block.is_dense else 1 for block in design.blocks)):
        if live[part].any():
            top = abs(design.take(part).matrix()[live[part]]).max(axis=0)
            largest = np.maximum(largest, top if isinstance(top, np.ndarray) else top.toarray().ravel())
    return largest


def rescale(source: Source, basis: Basis, doubtful: Mask) -> Basis | None:
    """A basis in which the columns too large or small to square are scaled by a power of two, if there are any."""
    if basis.derived is not None or not doubtful.any():
        return None
    exponents = np.zeros(len(doubtful), int)
    exponents[doubtful] = np.frexp(source.reduce(basis, partial(_largest, np.flatnonzero(doubtful)), np.maximum))[1]
    extreme = np.flatnonzero(np.abs(exponents) > 100)
    combinations = np.zeros((len(extreme), len(doubtful)))
    combinations[np.arange(len(extreme)), extreme] = np.ldexp(1.0, -exponents[extreme].clip(-1000, 1000))
    return basis.with_derived(extreme, combinations) if len(extreme) else None
