"""An inverse of G = D'WD, by way of the dense Schur complement S over the levels of all factors but the largest."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotri, dpstrf

from ..._graph import sparse_forms
from ..._types import Array, Floats, Indices
from .information import LevelInformation

LEAST_PIVOT = 1e-10  # beside a level's own diagonal entry. A smaller one is the rounding of a dependent level.
DENSE_SHARE = 0.05  # of the entries, from which a dense product is faster than a sparse one


def _indicators(levels: Array, count: int) -> Any:
    """A row of ones at each row's levels."""
    n, each = levels.shape
    return sparse.csr_array((np.ones(levels.size), levels.ravel(), np.arange(n + 1) * each), shape=(n, count))


def _with_wide_indices(matrix: Any) -> Any:
    matrix.indptr = matrix.indptr.astype(np.intp)
    matrix.indices = matrix.indices.astype(np.intp)
    return matrix


class Complement:
    """S, factored with pivoting, so that its rank shows."""

    def __init__(self, information: LevelInformation) -> None:
        cells = information.cells
        rest = _indicators(cells.levels[:, :-1], cells.n_rest)
        entries = information.weights, np.arange(len(cells)), cells.starts
        between = sparse.csr_array(entries, shape=(len(information.totals), len(cells))) @ rest
        self.means = sparse.csr_array(between.multiply(information.reciprocals[:, None]))
        matrix = (rest.T @ rest.multiply(information.weights[:, None])).toarray()
        if between.nnz > DENSE_SHARE * np.prod(between.shape):
            matrix -= between.toarray().T @ self.means.toarray()
        else:
            matrix -= (between.T @ self.means).toarray()
        np.fill_diagonal(matrix, information.diagonal)  # which was summed without cancellation
        is_live = information.diagonal > 0
        self.scales = np.where(is_live, information.diagonal, np.inf) ** -0.5
        matrix *= self.scales
        matrix *= self.scales[:, None]
        self.root, order, self.rank, _ = dpstrf(matrix.T, tol=LEAST_PIVOT, overwrite_a=True)
        self.independent: Indices = order[: self.rank] - 1

    def inverse(self) -> Floats:
        """The one that is zero at the dependent levels."""
        inverse = np.zeros(self.root.shape)
        if self.rank:
            upper = np.triu(dpotri(self.root[: self.rank, : self.rank])[0])
            inverse[np.ix_(self.independent, self.independent)] = upper + np.triu(upper, 1).T
        inverse *= self.scales
        inverse *= self.scales[:, None]
        return inverse


class LevelCovariance:
    """A row's d'G⁻d is 1 / w + (e - t)'S⁻(e - t).

    Here w is the weight of its level of the largest factor, e has ones at its other levels, and t is the mean of e
    over the rows of that level.
    """

    def __init__(self, information: LevelInformation) -> None:
        self.n_rest = information.cells.n_rest
        self.own = information.reciprocals
        if self.n_rest:
            complement = Complement(information)
            self.inverse = complement.inverse()
            self.means = _with_wide_indices(complement.means)
            groups = np.arange(len(self.own))
            self.own = self.own + sparse_forms(self.means, groups, self.means, groups, self.inverse)

    def variances(self, levels: Array) -> Floats:
        """Of the sum of each row's levels, which are a column for each factor."""
        groups = (levels[:, -1] - self.n_rest).astype(np.intp)
        variances: Floats = self.own[groups]
        if self.n_rest:
            rows = np.arange(len(levels))
            ones = _with_wide_indices(_indicators(levels[:, :-1], self.n_rest))
            variances += sparse_forms(ones, rows, ones, rows, self.inverse)
            variances -= 2 * sparse_forms(ones, rows, self.means, groups, self.inverse)
        return variances.clip(0)
