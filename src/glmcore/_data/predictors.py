"""The kernel's products, which know only the columns, for rows that have several linear predictors.

Predictor k of a row is x . b_k, where the layout takes b_k from the coefficients. Rows are on the last axis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np

from .._design.blocks import CHUNK, Rows, row_chunks
from .._linalg.symmetric import Symmetric
from .._types import Floats
from .piece import Piece

FEW_PREDICTORS = 6  # With more, a call of BLAS for each row is faster than sums along the rows.
FEWEST_ROWS = 500  # in a chunk, since each pair of predictors costs a call for every chunk
MOST_VALUES = 1 << 23  # in one matrix for each of those rows


def predictor_chunks(n: int, values_a_row: int) -> Iterator[slice]:
    """Ranges of rows that each have a matrix of so many values."""
    return row_chunks(n, values_a_row, min(max(CHUNK, FEWEST_ROWS * values_a_row), MOST_VALUES))


def row_products(first: Floats, second: Floats) -> Floats:
    """The product of two matrices for each row. One that is the same for all rows may have a last axis of 1."""
    if len(second) <= FEW_PREDICTORS:
        return np.asarray(np.einsum("kjn,jmn->kmn", first, second))
    left, right = (np.ascontiguousarray(np.moveaxis(each, -1, 0)) for each in (first, second))
    return np.moveaxis(left @ right, 0, -1)


def class_shares(rows: Rows, classes: int) -> Floats:
    """Each class's proportion of each row."""
    assert rows.y is not None
    return np.asarray(rows.y.T if rows.y.ndim == 2 else np.arange(classes)[:, None] == rows.y, float, order="C")


def class_weights(classes: int, piece: Piece) -> Floats:
    """Each class's total weight."""
    assert piece.rows.y is not None
    weights = piece.rows.total_weights()
    live = slice(None) if weights.all() else weights > 0
    y = piece.rows.y[live]
    totals = weights[live] @ y if y.ndim == 2 else np.bincount(y.astype(np.intp), weights[live], classes)
    return np.asarray(totals, float)


def total_scores(piece: Piece, scores: Floats) -> Floats:
    """The gradient in the coefficients, from each row's in its predictors. Any axes before those are kept."""
    columns = piece.of_columns()
    totals = np.zeros((*scores.shape[:-1], columns.data.width))
    for index in np.ndindex(scores.shape[:-1]):
        if scores[index].any():
            totals[index] = columns.score_of(columns.products(u=scores[index]))
    return piece.layout.total(totals)


def part_grams(piece: Piece, weights: Floats) -> Floats:
    """The kernel's sums for X'WX. If the weights have a row for each part, it is 0 between different parts."""
    if weights.ndim == 1:
        return piece.products(v=weights)
    owners = piece.rows.design.column_owners
    each = [piece.products(v=own) for own in weights]
    for part, sums in enumerate(each):
        gram = piece.matrix_of(sums)
        gram.values[:] = gram.without(owners != part).values
    return np.asarray(np.sum(each, axis=0))


def total_matrix(piece: Piece, between: Callable[[int, int], Floats]) -> Symmetric:
    """The matrix over the coefficients, from each row's entry between two predictors."""
    layout = piece.layout
    if layout.is_plain:
        return piece.matrix_of(piece.products(v=between(0, 0)))
    columns = piece.of_columns()
    positions, signs = layout.positions(columns.data.width)
    i, j = columns.zero_matrix().pattern()
    places = columns.zero_matrix().places(i, j)
    total = piece.zero_matrix()
    for k, m in combinations_with_replacement(range(layout.predictors), 2):
        if (weights := between(k, m)).any():
            entries = columns.matrix_of(columns.products(v=weights)).values[places]
            for a, b in {(k, m), (m, k)}:
                total.add_entries(positions[a, i], positions[b, j], entries * signs[a, i] * signs[b, j])
    return total


class PredictorCovariance:
    """The covariance of each row's predictors, from the stored entries of the coefficients' covariance.

    The kernel gives only variances, and raises a negative one to 0. That is right for rounding, but where the
    covariance `is_difference` of several, such a row gets NaN.
    """

    def __init__(self, piece: Piece, covariance: Symmetric, is_difference: bool = False) -> None:
        self.is_difference = is_difference
        self.covariance = covariance
        self.layout = piece.layout
        self.matrices = {(0, 0): covariance} if self.layout.is_plain else {}
        if not self.layout.is_plain:
            self.template = piece.of_columns().zero_matrix()
            self.pattern = self.template.pattern()
            self.places = self.template.places(*self.pattern)
            self.positions, self.signs = self.layout.positions(piece.data.width)

    def _matrix(self, k: int, m: int) -> Symmetric:
        """The covariance of the coefficients of predictor k or, if m is another, of their difference from its."""
        if (k, m) not in self.matrices:
            matrix = self.template.like()
            if k == m:
                matrix.values[self.places] = self._between(k, k)
            else:
                own = self._matrix(k, k).values[self.places] + self._matrix(m, m).values[self.places]
                matrix.values[self.places] = own - self._between(k, m) - self._between(m, k)
            self.matrices[k, m] = matrix
        return self.matrices[k, m]

    def _between(self, k: int, m: int) -> Floats:
        """The covariances of predictor k's coefficients with predictor m's, for each stored pair of columns."""
        i, j = self.pattern
        entries = self.covariance.values[self.covariance.places(self.positions[k, i], self.positions[m, j])]
        return np.asarray(entries * self.signs[k, i] * self.signs[m, j])

    def _variances(self, columns: Piece, k: int, m: int) -> Floats:
        variances = columns.quadratic_form(self._matrix(k, m))
        if self.is_difference:
            variances[variances == 0] = np.nan
        return variances

    def __call__(self, piece: Piece, predictors: Sequence[int] | None = None) -> Floats:
        """Among these predictors, or all."""
        columns = piece.of_columns()
        used = range(self.layout.predictors) if predictors is None else predictors
        if len(used) == 1:
            return self._variances(columns, used[0], used[0])[None, None]
        result = np.empty((len(used), len(used), piece.data.n))
        for a, k in enumerate(used):
            result[a, a] = self._variances(columns, k, k)
        for (a, k), (b, m) in combinations(enumerate(used), 2):
            result[a, b] = result[b, a] = (result[a, a] + result[b, b] - self._variances(columns, k, m)) / 2
        return result
