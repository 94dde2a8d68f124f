"""Linear hypotheses: which of them the data can answer, and their Wald and score statistics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from .._data.passes import sums_at
from .._data.source import Source
from .._diagnose.rank import generic_vector
from .._host.memory import usable_memory
from .._kernel import kernel
from .._linalg.conjugate import Times
from .._linalg.schur import Elimination
from .._linalg.semidefinite import block_solver, iterated_inverse_form, solve_semidefinite
from .._linalg.symmetric import Symmetric
from .._linalg.unit_rows import unit_rows
from .._optimise.estimate import Estimate
from .._types import Floats, Indices, Mask
from ..errors import InputError

ESTIMABLE = 1e-7  # the share of a linear function that may lie outside the information's range
DEPENDENT = 1e-11  # the residual of a hypothesis on the others, beside its length
MANY_LEVELS = 200  # of the eliminated factor: with more, tests of whole terms do not write out its block


def _check_size(hypotheses: int, count: int) -> None:
    """Written out, hypotheses take some eight matrices of their own size."""
    if 64 * hypotheses * count > usable_memory():
        raise InputError(
            f"A Wald test of {hypotheses:,} among {count:,} coefficients needs more memory than this process has. "
            "Name only the small terms in drop1(fit, terms), or use test='lrt'."
        )


def undetermined(estimate: Estimate, rows: Floats) -> Floats:
    """How far each linear function of the caller's coefficients depends on each coefficient that was held at zero.

    A function a'b is the same at every maximum if a is in the range of the information H, so that a = H C a.
    Where it is, to rounding, the entry is 0. The others are a - H C a, in units that the functions share.
    """
    if estimate.free is None:
        return np.zeros(rows.shape)
    basis = estimate.basis
    information = estimate.inverse.of
    working = basis.row_from_caller(rows)
    spread = estimate.inverse.times(working)
    rest = working - information.times(spread)
    # Cauchy-Schwarz bounds what was subtracted. Centring subtracts too.
    errors = np.sqrt(np.abs((spread * working).sum(axis=1, keepdims=True)))
    noise = ESTIMABLE * errors * np.sqrt(information.diagonal()) + 1e-12 * np.abs(working - rows)
    return np.where(~estimate.free & ~estimate.is_fixed & (np.abs(rest) > noise), rest, 0.0)


def _leaks(estimate: Estimate, rows: Floats) -> Floats:
    """`undetermined`, or for very many rows that of a generic combination, which leaks wherever any of them does."""
    return undetermined(estimate, rows if len(rows) <= MANY_LEVELS else (generic_vector(len(rows)) @ rows)[None])


def estimable_part(estimate: Estimate, rows: Floats) -> Floats:
    """A basis for those combinations of the independent rows that aliasing leaves determined."""
    from scipy.linalg import null_space

    if estimate.aliasing is None or not _leaks(estimate, rows)[:, estimate.aliased].any():
        return rows
    _check_size(*rows.shape)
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
    rank = int((np.abs(r.diagonal()) > DEPENDENT).sum())
    values = (values / sizes)[order]
    reduced = solve_triangular(r[:rank, :rank], values[:rank], trans="T") if rank else values[:0]
    if np.abs(reduced @ r[:rank] - values).max() > 1e-7 * np.abs(values).max():
        raise InputError("The hypotheses contradict each other, so they cannot be tested together. Remove one.")
    return q[:, :rank].T / np.where(scale > 0, scale, np.inf), reduced


def wald_statistic(estimate: Estimate, covariance_times: Times, rows: Floats, values: Floats) -> tuple[float, int]:
    """The chi-square for rows b = values, and its degrees of freedom. Rows that follow from others add nothing.

    It is NaN if a row is not determined by the data, or if the covariance is singular, as with too few clusters.
    """
    if not len(rows) or _leaks(estimate, rows).any():
        return (np.nan if len(rows) else 0.0), len(rows)
    if len(rows) > MANY_LEVELS and _by_blocks(estimate) and not values.any() and np.count_nonzero(rows) == len(rows):
        picked = np.asarray(rows.any(axis=0))
        if picked.sum() == len(rows) and not (estimate.layout.in_any(picked)[0] and np.any(estimate.basis.centre)):
            return _added_chi_square(estimate, covariance_times, ~picked, np.flatnonzero(picked)), len(rows)
    _check_size(*rows.shape)
    working = estimate.basis.row_from_caller(rows)
    values = values - working @ (estimate.working * estimate.is_fixed)
    working[:, estimate.is_fixed] = 0
    picks_coefficients = (np.count_nonzero(working, axis=1) == 1).all() and np.count_nonzero(working, axis=0).max() == 1
    if not picks_coefficients:
        working, values = independent_equations(working, values, np.sqrt(estimate.inverse.diagonal()))
    return _chi_square(working, working @ estimate.working - values, covariance_times), len(working)


def _chi_square(working: Floats, gaps: Floats, covariance_times: Times) -> float:
    return _full_rank_form(covariance_times(working) @ working.T, gaps)


def _full_rank_form(covariance: Floats, gaps: Floats) -> float:
    solution, rank = solve_semidefinite(covariance, gaps)
    return float(solution @ gaps) if rank == len(gaps) else np.nan


def _by_blocks(estimate: Estimate) -> bool:
    """Derived columns mix the terms, so that a term's coefficients are not a block of the working ones."""
    return bool(estimate.inverse.in_tail.sum() > MANY_LEVELS) and estimate.basis.derived is None


def _added_chi_square(estimate: Estimate, covariance_times: Times, before: Mask, group: Indices) -> float:
    """Of a group adjusted for the columns `before`, in time that is linear in the levels of the eliminated factor.

    The hypothesis is L H b = 0, where H is the information and L takes from the group its regression on those columns.
    """
    information = estimate.inverse.of
    free = estimate.is_free
    regress = block_solver(information, before & free)

    def functions(coef: Floats) -> Floats:  # L H coef
        pull = information.times(coef * free)
        return (pull - information.times(regress(pull)))[..., group]

    def their_covariance_times(vectors: Floats) -> Floats:
        columns = np.zeros((*vectors.shape[:-1], len(free)))
        columns[..., group] = vectors
        return functions(covariance_times(information.times(columns - regress(information.times(columns)))))

    gaps = functions(estimate.working)
    if information.in_tail[group].any():
        return iterated_inverse_form(their_covariance_times, gaps, information.diagonal()[group])
    return _full_rank_form(their_covariance_times(np.eye(len(group))), gaps)


def sequential_wald(estimate: Estimate, covariance_times: Times, groups: Sequence[Indices]) -> list[tuple[float, int]]:
    """The Wald test of each group of coefficients, adjusted for those before it and ignoring those after it.

    These are the type I hypotheses: each group is made uncorrelated with the later ones, by the inverse information.
    """
    groups = [group[estimate.is_counted[group]] for group in groups]
    finite = list(takewhile(lambda group: not estimate.separated[group].any(), reversed(groups)))
    if _by_blocks(estimate):
        before = np.ones(len(estimate.finite), bool)
        statistics = []
        for group in finite:
            before[group] = False
            statistics.append(_added_chi_square(estimate, covariance_times, before, group) if len(group) else 0.0)
    else:
        parts = _type_i(estimate, finite)
        statistics = [_chi_square(part, part @ estimate.working, covariance_times) for part in parts]
    return list(zip([np.nan] * (len(groups) - len(finite)) + statistics[::-1], map(len, groups), strict=True))


def _type_i(estimate: Estimate, groups: Sequence[Indices]) -> list[Floats]:
    """For groups given from the last term back, each one's hypotheses in working columns."""
    from scipy.linalg import cholesky, qr, solve_triangular

    count = len(estimate.finite)
    free = estimate.is_free
    positions = np.concatenate([np.empty(0, np.intp), *groups])
    rows = np.zeros((len(positions), count))
    if len(positions):
        _check_size(count, count)
        root = cholesky(estimate.inverse.dense()[np.ix_(free, free)], lower=True)
        whitened = estimate.basis.row_from_caller(unit_rows(count, positions))[:, free] @ root
        rows[:, free] = solve_triangular(root, qr(whitened.T, mode="economic")[0], lower=True, trans="T").T
    return np.split(rows, np.cumsum([len(group) for group in groups], dtype=np.intp))[:-1]


def _is_indefinite(information: Symmetric, usable: Mask) -> bool:
    """As the observed information can be, away from the maximum."""
    diagonal = information.diagonal()
    if (diagonal[usable] < 0).any():
        return True
    parts = Elimination(information, usable & (diagonal > 0))
    sizes = np.sqrt(diagonal[parts.head])
    return bool(np.linalg.eigvalsh(parts.complement / sizes / sizes[:, None]).min(initial=0) < -ESTIMABLE)


def score_statistic(small: Estimate, big: Estimate, source: Source, embed: Callable[[Floats], Floats]) -> float:
    """Rao's U' I^-1 U for the big model at the small one's estimate, at dispersion 1.

    A likelihood in parts has the observed information, and no statistic where that is indefinite.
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
    score = piece.score_of(sums)
    information = piece.matrix_of(sums)
    if len(small.family.parts) > 1 and _is_indefinite(information, big.is_counted):
        return np.nan
    return float(block_solver(information, big.is_counted)(score) @ score)
