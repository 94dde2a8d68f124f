"""Solving with information and covariance matrices, which may be singular."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Mask
from .blocks import LEAST_PIVOT
from .conjugate import Times, solve_by_diagonal
from .schur import Elimination
from .symmetric import Symmetric

FORM_RESIDUAL = 1e-8  # relative; the form's own error is its square
MOST_PRODUCTS = 1500


def semidefinite_solver(matrix: Floats) -> tuple[Times, int]:
    """What gives the solutions that are zero on the dependent columns; and the matrix's rank."""
    from scipy.linalg import cho_solve
    from scipy.linalg.lapack import dpstrf

    live = np.flatnonzero(matrix.diagonal() > 0)
    if not len(live):
        return np.zeros_like, 0
    size = np.sqrt(matrix.diagonal()[live])
    factor, order, rank, _ = dpstrf(matrix[np.ix_(live, live)] / size / size[:, None], tol=LEAST_PIVOT)
    chosen = live[order[:rank] - 1]
    size = size[order[:rank] - 1]
    root = np.asfortranarray(factor[:rank, :rank])

    def solve(vectors: Floats) -> Floats:
        solutions = np.zeros(vectors.shape)
        solutions[..., chosen] = cho_solve((root, False), (vectors[..., chosen] / size).T, check_finite=False).T / size
        return solutions

    return solve, int(rank)


def solve_semidefinite(matrix: Floats, vector: Floats) -> tuple[Floats, int]:
    """A solution of matrix x = vector that is zero on the dependent columns, and the matrix's rank."""
    solve, rank = semidefinite_solver(matrix)
    return solve(vector), rank


def block_solver(matrix: Symmetric, usable: Mask) -> Times:
    """The same over the usable columns alone, with the eliminated factor taken out first."""
    diagonal = matrix.diagonal()
    parts = Elimination(matrix, usable & (diagonal > 0))
    # Where the factor explains a column, the complement holds only rounding, which has no scale to be judged by.
    is_left = parts.complement.diagonal() > LEAST_PIVOT * diagonal[parts.head]
    solve_head = semidefinite_solver(parts.complement * is_left * is_left[:, None])[0]
    return lambda vectors: parts.completed(solve_head(parts.reduced(vectors)), parts.white_tail(vectors), len(usable))


def iterated_inverse_form(times: Times, vector: Floats, diagonal: Floats) -> float:
    """v' M^-1 v, where M is roughly a multiple of `diagonal`. NaN if M is singular."""
    solution = solve_by_diagonal(times, vector, diagonal, FORM_RESIDUAL, MOST_PRODUCTS)
    return float(vector @ solution.vector) if solution.is_reached else np.nan
