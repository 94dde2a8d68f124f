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

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Rows
from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._types import Floats, Indices, Mask
from .conditioning import WELL_CONDITIONED, Residuals, gram_schmidt

RANK_TOLERANCE = 1e-11  # a residual this small beside its centred column is dependence,
ROUNDING_TOLERANCE = 1e-14  # and so is one this small beside the uncentred terms that cancel in it
TRACE = 1e-13  # a term this small beside the largest of its relation is rounding
ROUNDS = 8
ALIASING_MARGIN = 1e3  # how much further than the training rows a new row may be from a relation
LARGE_TRACE = 1e-4  # a term up to this size may still be rounding, from columns that are nearly dependent
LEAST_PIVOT = 1e-10  # of a relation's last term, beside its largest
MANY_ROWS = 10_000  # from so many, picking out a relation's few columns saves more than it costs
TINY = 1e-300  # stands for 0 in a divisor
ZERO_TOLERANCE = 1e-100  # stands for 0 in a column of zeros, and its reciprocal can still be squared


@dataclass(slots=True, eq=False)
class Relations:
    """A basis of the null space in echelon form: relation k has 1 at pivots[k], and 0 at other pivots and later."""

    pivots: Indices
    vectors: Any  # a CSR array of plain coefficients
    tolerances: Floats  # the root mean square that each may leave
    sizes: Floats  # the root mean square of each centred column
    variation: Floats | float = 1.0  # the share of that which an intercept does not account for

    def remove_from(self, plain: Floats) -> Floats:
        """Coefficients with the same linear predictor that are 0 at the pivots."""
        moved: Floats = plain - plain[..., self.pivots] @ self.vectors
        moved[..., self.pivots] = 0
        return moved

    def probe(self) -> Floats:
        """Coefficients that give a row about 1 at most, unless it breaks a relation."""
        return np.asarray((generic_vector(len(self.pivots)) / self.tolerances) @ self.vectors)

    @property
    def _is_trace(self) -> Mask:
        """For each stored term, whether it is within its relation's tolerance, and so only rounding."""
        terms = self.vectors.tocoo()
        is_small = np.abs(terms.data) * _weights(self.sizes)[terms.col] < self.tolerances[terms.row]
        return np.asarray(is_small & (terms.col != self.pivots[terms.row]))

    @property
    def has_large_traces(self) -> bool:
        """Such a column has tiny units or, if the sizes are weighted, only light rows and a true term."""
        return bool((np.abs(self.vectors.data[self._is_trace]) > RANK_TOLERANCE).any())

    def probe_of_new_rows(self) -> Floats:
        """The same with a margin, and without the traces of unrelated columns, which a far value would magnify."""
        terms = self.vectors.copy()
        terms.data[self._is_trace] = 0
        return replace(self, vectors=terms).probe() / ALIASING_MARGIN


def generic_vector(size: int) -> Floats:
    """Fixed numbers of unit norm, among which no relation with small integers holds."""
    values = 1 + np.random.default_rng(0).random(size)
    return values / np.sqrt(values @ values)


def leaving_out(rows: Rows, chosen: Mask) -> Rows:
    return replace(rows, skip=chosen if rows.skip is None else chosen | rows.skip)


def plain_rows(piece: Piece, chosen: Indices) -> Any:
    """Some rows of the centred design, as CSR."""
    from scipy.sparse import csr_array

    centres = csr_array(np.ones((len(chosen), 1))) @ csr_array(piece.data.centre[None])
    return csr_array(piece.rows.design.take(chosen).matrix()) - centres


def _unit_sums(piece: Piece) -> Floats:
    live = piece.rows.total_weights() > 0
    sums = piece.products(v=live)
    sums[kernel.WEIGHT] = np.count_nonzero(live)
    return sums


def unit_gram(source: Source, basis: Basis) -> tuple[Symmetric, float]:
    """X'X over the rows of positive weight, and their number. It is 0 between the columns of different parts."""
    sums = source.reduce(basis, _unit_sums, kernel.add_sums)
    piece = source.sample(basis)
    gram = piece.matrix_of(sums)
    if piece.rows.design.n_parts > 1:
        owners = piece.in_slots(piece.rows.design.column_owners.astype(float))
        gram.rows[owners[:, None] != owners[: gram.head]] = 0
    return gram, float(sums[kernel.WEIGHT])


def _square_and_count(coef: Floats, piece: Piece) -> Floats:
    used = np.flatnonzero(coef)
    if piece.data.n > MANY_ROWS and 4 * len(used) < len(coef) and not piece.data.centre[used].any():
        piece = Piece(piece.rows.select(used), Basis(np.zeros(len(used))), piece.threads)
        coef = coef[used]
    values = piece.predict(coef)
    live = piece.rows.total_weights() > 0
    values[~live] = 0
    return np.array([values @ values, np.count_nonzero(live)])


def _holds(source: Source, basis: Basis, relations: Relations) -> bool:
    square, count = source.reduce(basis.plain(), partial(_square_and_count, relations.probe()))
    return bool(square <= count)


def _spreads(matrix: Symmetric, total: float, scale: Floats, has_intercept: bool) -> Floats:
    """Each column's standard deviation if there is an intercept, whatever its centre or storage."""
    squares = matrix.diagonal() / total
    if has_intercept and squares[0] > 0:
        means = matrix.block(np.arange(len(squares)), np.zeros(1, np.intp))[:, 0] / total
        squares -= means**2 / squares[0]
    return np.asarray(np.sqrt(np.maximum(squares, 0)) / scale)


def find_relations(
    source: Source, basis: Basis, free: Mask, known: tuple[Symmetric, float] | None = None
) -> Relations | None:
    """The dependence among the free columns in the rows of positive weight, whatever those weights are.

    `known` is X'WX in this basis with the sum of W. It saves a pass when it leaves no doubt.
    """
    basis = replace(basis.of_columns(), direction=None)
    found = _null_space(source, basis, free, known)
    if found is None:
        return None
    # Rounding leaves traces of unrelated columns, large ones if those are nearly dependent. Try without them.
    shares = abs(found.vectors).multiply(_weights(found.sizes)).tocsr()
    shares = shares.multiply(1 / shares.max(axis=1).toarray().reshape(-1, 1)).max(axis=0).toarray().ravel()
    if ((shares > TRACE) & (shares < LARGE_TRACE)).any():
        fewer = _null_space(source, basis, shares >= LARGE_TRACE, known)
        if fewer is not None and np.array_equal(np.sort(fewer.pivots), np.sort(found.pivots)):
            found = replace(fewer, sizes=found.sizes, variation=found.variation)
    size, head = source.sample(basis).data.shape
    if basis.derived is None and size == head:
        return found
    return replace(in_echelon_form(found.vectors, found.sizes, found.tolerances), variation=found.variation)


def plain_scales(basis: Basis, width: int) -> Floats:
    """The scale of each working column, in plain units."""
    scale = np.ones(width)
    if basis.derived is not None and basis.combinations is not None:
        scale[basis.derived] = np.abs(basis.combinations[np.arange(len(basis.derived)), basis.derived])
    return scale


def _judged_residuals(
    matrix: Symmetric, total: float, basis: Basis, free: Mask, scale: Floats, least: Floats, whole: Floats
) -> tuple[Residuals, Floats, Floats, Mask]:
    """The columns' residuals, their plain coefficients, their tolerances, and which are certainly within those.

    How much rounding a residual may hold is known only once its terms are. So a column that was taken for independent
    and proves not to be is marked as dependent, and the elimination is repeated.
    """
    floors = (least * scale) ** 2 * total
    while True:
        residuals = gram_schmidt(matrix, free, floors)
        plain = basis.to_plain(residuals.combinations) / scale[residuals.columns, None]
        tolerances = np.maximum(least[residuals.columns], ROUNDING_TOLERANCE * (np.abs(plain) @ whole))
        certain = residuals.square <= (tolerances * scale[residuals.columns]) ** 2 * total
        mistaken = certain & (residuals.quality > 0)
        if not mistaken.any():
            return residuals, plain, tolerances, certain
        floors[residuals.columns[mistaken.argmax()]] = np.inf


def _null_space(source: Source, basis: Basis, free: Mask, known: tuple[Symmetric, float] | None) -> Relations | None:
    """Its pivots are the later columns in the order of elimination, which begins with the largest factor."""
    centre = basis.centre
    assert centre is not None
    scale = plain_scales(basis, len(free))
    has_intercept = source.sample(basis).rows.design.intercept
    relations = None
    for round_ in range(ROUNDS):
        weighted = known is not None and round_ == 0
        matrix, total = known if known is not None and weighted else unit_gram(source, basis)
        total = max(total, TINY)
        diagonal = matrix.diagonal()
        if round_ <= (known is not None):  # No column has been replaced yet.
            sizes = np.sqrt(np.where(free, diagonal, 0) / total) / scale
            whole = np.hypot(sizes, centre)
            spreads = _spreads(matrix, total, scale, has_intercept)
            least = np.maximum(RANK_TOLERANCE * spreads, ROUNDING_TOLERANCE * whole)
        empty = free & ~(diagonal > 0)
        residuals, plain, tolerances, certain = _judged_residuals(
            matrix, total, basis, free & ~empty, scale, least, whole
        )
        doubtful = certain | (residuals.quality == 0)
        if not (doubtful.any() or empty.any()):
            return None
        # An empty derived column is its combination; any other is itself.
        empties = np.flatnonzero(empty)
        pivots = np.r_[empties, residuals.columns[doubtful]]
        limits = np.r_[least[empties], tolerances[doubtful]]
        limits[limits == 0] = ZERO_TOLERANCE
        variation = np.divide(spreads, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        relations = Relations(pivots, _stack(basis, empties, scale, plain[doubtful]), limits, sizes, variation)
        if (not weighted and certain[doubtful].all()) or _holds(source, basis, relations):
            break
        if not weighted:
            poor = residuals[doubtful | (residuals.quality < WELL_CONDITIONED)]
            basis = basis.with_derived(poor.columns, poor.combinations)
    return relations


def _weights(sizes: Floats) -> Floats:
    return np.where(sizes > 0, sizes, 1.0)


def _stack(basis: Basis, empties: Indices, scale: Floats, plain: Floats) -> Any:
    from scipy.sparse import csr_array, vstack

    lone = np.ones(len(empties), bool) if basis.derived is None else ~np.isin(empties, basis.derived)
    columns = csr_array((lone * 1.0, empties, np.arange(len(empties) + 1)), shape=(len(empties), len(scale)))
    if basis.derived is not None and basis.combinations is not None:
        chosen = csr_array(empties[:, None] == basis.derived)
        columns = columns + chosen @ csr_array(basis.combinations / scale[basis.derived, None])
    return vstack([columns, csr_array(plain)], format="csr")


def _are_lone(vectors: Any) -> Mask:
    """The vectors that need no elimination: single columns, and sums of columns that no other such vector has.

    A large factor can give thousands, which must stay sparse.
    """
    counts = np.diff(vectors.indptr)
    owners = np.repeat(np.arange(len(counts)), counts)
    is_unlike_first = vectors.data != vectors.data[vectors.indptr[owners]]
    is_sum = (counts > 0) & (np.bincount(owners, is_unlike_first, len(counts)) == 0)
    uses = np.bincount(vectors.indices, is_sum[owners], vectors.shape[1])
    return np.asarray((counts == 1) | is_sum & (np.bincount(owners, uses[vectors.indices] > 1, len(counts)) == 0))


def in_echelon_form(vectors: Any, sizes: Floats, tolerances: Floats) -> Relations:
    """The same null space, with each relation's last column as its pivot: the later column is the dependent one."""
    from scipy.sparse import csr_array, vstack

    lone = _are_lone(vectors)
    units = vectors[lone].sorted_indices()
    units.data[:] = 1
    pivots = list(units.indices[units.indptr[1:] - 1])
    rest = (vectors[~lone] - vectors[~lone][:, pivots] @ units).toarray()
    limits = tolerances[~lone]
    weights = _weights(sizes)

    def last_terms(rows: Floats) -> tuple[Indices, Floats]:
        """Each row's last column that is more than rounding, and its share of the row."""
        shares = np.abs(rows) * weights
        shares /= shares.max(axis=1, keepdims=True, initial=TINY)
        last = len(weights) - 1 - (shares[:, ::-1] > LEAST_PIVOT).argmax(axis=1)
        return last, shares[np.arange(len(rows)), last]

    (last, share), waiting, order = last_terms(rest), np.ones(len(rest), bool), []
    for _ in range(len(rest)):
        pivot = last[waiting].max()
        k = int(np.where(waiting & (last == pivot), share, -1).argmax())
        limits[k] /= abs(rest[k, pivot])
        rest[k] /= rest[k, pivot]
        waiting[k] = False
        entries = rest[:, pivot].copy()
        entries[k], rest[np.arange(len(rest)) != k, pivot] = 0, 0
        # Most entries are only rounding, and following them up would cost a factor of the number of relations.
        leads = np.abs(rest[np.arange(len(rest)), last]) * weights[last]
        others = np.flatnonzero(np.abs(entries) * weights[pivot] > TRACE * leads)
        limits[others] += np.abs(entries[others]) * limits[k]
        rest[others] -= np.outer(entries[others], rest[k])
        rest[others, pivot] = 0
        changed = others[waiting[others]]
        last[changed], share[changed] = last_terms(rest[changed])
        pivots.append(pivot)
        order.append(k)
    stacked = vstack([units, csr_array(rest[order])], format="csr")
    return Relations(np.array(pivots, np.intp), stacked, np.r_[tolerances[lone], limits[order]], sizes)
