"""Solving with information and covariance matrices, which may be singular."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._sources.symmetric import Symmetric
from .._types import Floats, Indices, Mask

LEAST_PIVOT = 1e-12  # of a matrix with a unit diagonal
MOST_PRODUCTS = 1500

Times = Callable[[Floats], Floats]  # vectors @ a symmetric matrix


def semidefinite_solver(matrix: Floats) -> tuple[Times, int]:
    """What gives the solutions that are zero on the dependent columns; and the matrix's rank."""
    from scipy.linalg import cho_solve
    from scipy.linalg.lapack import dpstrf

    live = np.flatnonzero(matrix.diagonal() > 0)
    if not len(live):
        return np.zeros_like, 0
    size = np.sqrt(matrix.diagonal()[live])
    factor, order, rank, _ = dpstrf(matrix[np.ix_(live, live)] / size / size[:, None], tol=LEAST_PIVOT)
    chosen, size, root = live[order[:rank] - 1], size[order[:rank] - 1], np.asfortranarray(factor[:rank, :rank])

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
    head: Indices = np.flatnonzero(usable & ~matrix.in_tail)
    tail: Indices = np.flatnonzero(usable & matrix.in_tail & (diagonal > 0))
    cross = matrix.block(tail, head)
    shares = cross / diagonal[tail, None]
    schur = matrix.block(head, head) - cross.T @ shares
    left = schur.diagonal() > LEAST_PIVOT * diagonal[head]
    solve_head, head, shares = semidefinite_solver(schur[np.ix_(left, left)])[0], head[left], shares[:, left]

    def solve(vectors: Floats) -> Floats:
        solutions, own = np.zeros(vectors.shape), vectors[..., tail]
        solutions[..., head] = solve_head(vectors[..., head] - own @ shares)
        solutions[..., tail] = own / diagonal[tail] - solutions[..., head] @ shares.T
        return solutions

    return solve


@np.errstate(all="ignore")
def iterated_inverse_form(times: Times, vector: Floats, diagonal: Floats) -> float:
    """v' M^-1 v by conjugate gradients, where M is roughly a multiple of `diagonal`. NaN if M is singular."""
    rest, form, steepest = vector.copy(), 0.0, 0.0
    move = rest / diagonal
    first = size = rest @ move
    for _ in range(MOST_PRODUCTS):
        if size <= 1e-16 * first:
            return form
        pull = times(move)
        curvature = float((move @ pull) / (move @ (diagonal * move)))
        steepest = max(steepest, curvature)
        if not curvature > 1e3 * LEAST_PIVOT * steepest:
            break
        length = size / (move @ pull)
        form += float(length * size)
        rest -= length * pull
        size, before = rest @ (rest / diagonal), size
        move = rest / diagonal + size / before * move
    return np.nan
