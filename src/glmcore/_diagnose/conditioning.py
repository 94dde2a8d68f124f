"""Changes of basis that make X'WX safe to invert: nearly dependent columns orthogonalised, extreme ones rescaled."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import row_chunks
from .._linalg.schur import Elimination
from .._linalg.symmetric import Symmetric
from .._types import Floats, Indices, Mask

RESOLVED = 1e-10  # the least squared residual, beside the terms that cancel in it, that X'WX measures
WELL_CONDITIONED = 1e-3
BLOCK = 48
EXTREME_EXPONENT = 100  # of two. Within it, sums of fourth powers of a column neither overflow nor underflow.
LARGEST_EXPONENT = 1000  # of a scale that is itself a normal number


@dataclass(slots=True, eq=False)
class Residuals:
    """Each of some `columns` less its regression on the independent ones before it."""

    columns: Indices
    combinations: Floats  # working coefficients, a row for each
    quality: Floats  # the squared residual over the squared terms in it
    square: Floats  # the squared residual, or a bound on it

    def __getitem__(self, chosen: Mask) -> Residuals:
        return Residuals(self.columns[chosen], self.combinations[chosen], self.quality[chosen], self.square[chosen])


def eliminate(schur: Floats, floors: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's residual as a combination, its quality (0 if it is dependent), and a bound on its square."""
    count = len(schur)
    terms = np.eye(count)
    reciprocals = np.zeros(count)
    quality = np.zeros(count)
    squares = np.zeros(count)
    for first in range(0, count, BLOCK):  # matrix products against the earlier blocks, and a loop within each
        block = slice(first, min(first + BLOCK, count))
        shares = schur[block, :first] @ terms[:first, :first].T
        terms[block, :first] = -(shares * reciprocals[:first]) @ terms[:first, :first]
        rest = schur[block, block] - (shares * reciprocals[:first]) @ shares.T
        for k, j in enumerate(range(first, block.stop)):
            pivot = max(rest[k, k], 0.0)
            size = terms[j] @ terms[j]
            squares[j] = pivot + 1e-14 * size
            if pivot > RESOLVED * size and squares[j] > floors[j]:
                quality[j] = pivot / size
                reciprocals[j] = 1 / pivot
                ratios = rest[k + 1 :, k, None] / pivot
                terms[j + 1 : block.stop, : j + 1] -= ratios * terms[j, : j + 1]
                rest[k + 1 :, k + 1 :] -= ratios * rest[k + 1 :, k]
    return terms, quality, squares


def gram_schmidt(matrix: Symmetric, free: Mask, floors: Floats) -> Residuals:
    """Orthogonalise the free columns, after the eliminated factor. A squared residual under its floor is none."""
    parts = Elimination(matrix, free)
    squares = matrix.diagonal()[parts.head]
    scale = 1 / np.sqrt(squares)
    terms, quality, pivots = eliminate(parts.complement * scale * scale[:, None], floors[parts.head] / squares)
    combinations = parts.completed(terms * scale / scale[:, None], 0.0, len(free))
    return Residuals(parts.head, combinations, quality, pivots * squares)


def orthogonalise(basis: Basis, matrix: Symmetric, free: Mask) -> Basis | None:
    """A basis in which the matrix is better conditioned, if there is one."""
    diagonal = matrix.diagonal()
    if not ((diagonal > 0) & (diagonal < np.inf))[free].all():
        return None
    residuals = gram_schmidt(matrix, free, np.zeros(len(free)))
    may_be_replaced = (residuals.columns > 0) | (basis.layout.intercepts == 0)  # They need their column of ones.
    poor = residuals[(residuals.quality < WELL_CONDITIONED) & may_be_replaced]
    return basis.with_derived(poor.columns, poor.combinations) if len(poor.columns) else None


def _largest(columns: Indices, piece: Piece) -> Floats:
    design = piece.rows.design.select(columns)
    live = piece.rows.total_weights() > 0
    largest = np.zeros(len(columns))
    for part in row_chunks(design.n, sum(block.width if block.is_dense else 1 for block in design.blocks)):
        if live[part].any():
            top = abs(design.take(part).matrix()[live[part]]).max(axis=0)
            largest = np.maximum(largest, top if isinstance(top, np.ndarray) else top.toarray().ravel())
    return largest


def _larger(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.maximum(first, second))


def rescale(source: Source, basis: Basis, doubtful: Mask) -> Basis | None:
    """A basis in which the columns too large or small to square are scaled by a power of two, if there are any."""
    if basis.derived is not None or not doubtful.any():
        return None
    exponents = np.zeros(len(doubtful), int)
    largest = source.reduce(basis, partial(_largest, np.flatnonzero(doubtful)), _larger)
    exponents[doubtful] = np.frexp(largest)[1]
    extreme = np.flatnonzero(np.abs(exponents) > EXTREME_EXPONENT)
    combinations = np.zeros((len(extreme), len(doubtful)))
    combinations[np.arange(len(extreme)), extreme] = np.ldexp(
        1.0, -exponents[extreme].clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    )
    return basis.with_derived(extreme, combinations) if len(extreme) else None
