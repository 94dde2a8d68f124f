"""Linear hypotheses: which of them the data can answer, and their Wald and score statistics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from .._kernel import kernel
from .._solver.estimate import Estimate
from .._solver.run import sums_at
from .._sources.source import Source
from .._sources.symmetric import Symmetric
from .._types import Floats, Indices, Mask
from ..errors import InputError
from .refit import unit_rows

ESTIMABLE = 1e-7  # the share of a linear function that may lie outside the information's range
LEAST_PIVOT = 1e-12  # of a matrix with a unit diagonal
DEPENDENT = 1e-11  # the residual of a hypothesis on the others, beside its length


def solve_semidefinite(matrix: Floats, vector: Floats) -> tuple[Floats, int]:
    """A solution of matrix x = vector that is zero on the dependent columns, and the matrix's rank."""
    from scipy.linalg import cho_solve
    from scipy.linalg.lapack import dpstrf

    solution, live = np.zeros(len(vector)), np.flatnonzero(matrix.diagonal() > 0)
    if not len(live):
        return solution, 0
    size = np.sqrt(matrix.diagonal()[live])
    factor, order, rank, _ = dpstrf(matrix[np.ix_(live, live)] / size / size[:, None], tol=LEAST_PIVOT)
    chosen = order[:rank] - 1
    scaled = cho_solve((factor[:rank, :rank], False), (vector[live] / size)[chosen], check_finite=False)
    solution[live[chosen]] = scaled / size[chosen]
    return solution, int(rank)


def undetermined(estimate: Estimate, rows: Floats) -> Floats:
    """How far each linear function of the caller's coefficients depends on each coefficient that was held at zero.

    A function a'b is the same at every maximum if a is in the range of the information H, so that a = H C a.
    Where it is, to rounding, the entry is 0. The others are a - H C a, in units that the functions share.
    """
    if estimate.free is None:
        return np.zeros(rows.shape)
    basis, information = estimate.basis, estimate.inverse.of
    working = basis.row_from_caller(rows)
    spread = estimate.inverse.times(working)
    rest = working - information.times(spread)
    # Cauchy-Schwarz bounds what was subtracted. Centring subtracts too.
    errors = np.sqrt(np.abs((spread * working).sum(axis=1, keepdims=True)))
    noise = ESTIMABLE * errors * np.sqrt(information.diagonal()) + 1e-12 * np.abs(working - rows)
    return np.where(~estimate.free & (np.abs(rest) > noise), rest, 0.0)


def estimable_part(estimate: Estimate, rows: Floats) -> Floats:
    """A basis for those combinations of the independent rows that aliasing leaves determined."""
    from scipy.linalg import null_space

    if estimate.aliasing is None:
        return rows
    leaks = undetermined(estimate, rows)[:, estimate.aliased]
    leaks, involved = leaks[:, leaks.any(axis=0)], leaks.any(axis=1)
    if not involved.any():
        return rows
    leaks = leaks[involved] / np.abs(leaks).max(axis=0)
    sizes = np.abs(leaks).max(axis=1, keepdims=True)
    return np.vstack([rows[~involved], null_space((leaks / sizes).T, ESTIMABLE).T @ (rows[involved] / sizes)])


def independent_equations(rows: Floats, values: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Independent equations with the solutions of rows b = values, orthonormal when b is in units of `scale`."""
    from scipy.linalg import qr, solve_triangular

    sizes = np.linalg.norm(rows * scale, axis=1)
    sizes[sizes == 0] = 1
    q, r, order = qr((rows * scale / sizes[:, None]).T, mode="economic", pivoting=True)
    rank, values = int((np.abs(r.diagonal()) > DEPENDENT).sum()), (values / sizes)[order]
    reduced = solve_triangular(r[:rank, :rank], values[:rank], trans="T") if rank else values[:0]
    if np.abs(reduced @ r[:rank] - values).max() > 1e-7 * np.abs(values).max():
        raise InputError("The hypotheses contradict each other, so they cannot be tested together. Remove one.")
    return q[:, :rank].T / np.where(scale > 0, scale, np.inf), reduced


def wald_statistic(
    estimate: Estimate, covariance_times: Callable[[Floats], Floats], rows: Floats, values: Floats
) -> tuple[float, int]:
    """The chi-square for rows b = values, and its degrees of freedom. Rows that follow from others add nothing.

    It is NaN if a row is not determined by the data, or if the covariance is singular, as with too few clusters.
    """
    if not len(rows) or undetermined(estimate, rows).any():
        return (np.nan if len(rows) else 0.0), len(rows)
    working = estimate.basis.row_from_caller(rows)
    picks_coefficients = (np.count_nonzero(working, axis=1) == 1).all() and np.count_nonzero(working, axis=0).max() == 1
    if not picks_coefficients:
        working, values = independent_equations(working, values, np.sqrt(estimate.inverse.diagonal()))
    return _chi_square(working, working @ estimate.working - values, covariance_times), len(working)


def _chi_square(working: Floats, gaps: Floats, covariance_times: Callable[[Floats], Floats]) -> float:
    solution, rank = solve_semidefinite(covariance_times(working) @ working.T, gaps)
    return float(solution @ gaps) if rank == len(gaps) else np.nan


def sequential_wald(
    estimate: Estimate, covariance_times: Callable[[Floats], Floats], groups: Sequence[Indices]
) -> list[tuple[float, int]]:
    """The Wald test of each group of coefficients, adjusted for those before it and ignoring those after it.

    These are the type I hypotheses: each group is made uncorrelated with the later ones, by the inverse information.
    """
    from scipy.linalg import cholesky, qr, solve_triangular

    count = len(estimate.finite)
    groups = [group[~estimate.aliased[group]] for group in groups]
    finite = list(takewhile(lambda group: not estimate.separated[group].any(), reversed(groups)))
    free = np.ones(count, bool) if estimate.free is None else estimate.free
    positions = np.concatenate([np.empty(0, np.intp), *finite])
    rows = np.zeros((len(positions), count))
    if len(positions):
        root = cholesky(estimate.inverse.dense()[np.ix_(free, free)], lower=True)
        whitened = estimate.basis.row_from_caller(unit_rows(count, positions))[:, free] @ root
        rows[:, free] = solve_triangular(root, qr(whitened.T, mode="economic")[0], lower=True, trans="T").T
    parts = np.split(rows, np.cumsum([len(group) for group in finite], dtype=np.intp))[:-1]
    statistics = [_chi_square(part, part @ estimate.working, covariance_times) for part in reversed(parts)]
    return list(zip([np.nan] * (len(groups) - len(finite)) + statistics, map(len, groups), strict=True))


def _inverse_form(matrix: Symmetric, vector: Floats, usable: Mask) -> float:
    """v' M^- v over the usable columns, with the eliminated factor taken out first."""
    diagonal = matrix.diagonal()
    head: Indices = np.flatnonzero(usable & ~matrix.in_tail)
    tail: Indices = np.flatnonzero(usable & matrix.in_tail & (diagonal > 0))
    roots = np.sqrt(diagonal[tail])
    cross, own = matrix.block(tail, head) / roots[:, None], vector[tail] / roots
    schur, rest = matrix.block(head, head) - cross.T @ cross, vector[head] - own @ cross
    left = schur.diagonal() > LEAST_PIVOT * diagonal[head]
    return float(own @ own + solve_semidefinite(schur[np.ix_(left, left)], rest[left])[0] @ rest[left])


def score_statistic(small: Estimate, big: Estimate, source: Source, embed: Callable[[Floats], Floats]) -> float:
    """Rao's U' I^-1 U for the big model at the small one's estimate, at dispersion 1.

    `source` has the big model's columns, and `embed` writes the small model's coefficients in them.
    """
    if small.boundary:
        return np.nan
    direction = small.basis.direction
    if direction is not None:  # rows that are fitted exactly in the limit have no score and no information
        direction = big.basis.plain().from_caller(embed(small.basis.plain().to_caller(direction)))
    basis = replace(big.basis, direction=direction)
    sums = sums_at(source, small.family, basis, basis.from_caller(embed(small.finite)), kernel.WITH_EXPECTED)
    piece = source.sample(basis)
    return _inverse_form(piece.matrix_of(sums), piece.score_of(sums), ~big.aliased)
