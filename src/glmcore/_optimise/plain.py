"""The maximum of a likelihood with no penalty and no parameter to estimate, or its limit."""

from __future__ import annotations

import numpy as np

from .._data.basis import Basis
from .._host.memory import usable_memory
from .._kernel import kernel
from .._linalg.symmetric import Inverse
from .._linalg.unit_rows import unit_rows
from .._types import Floats
from ..errors import InputError
from ..families import Family
from .estimate import Estimate
from .maximum import first_run
from .peaks import find_maximum
from .problem import Problem
from .run import Run
from .search import Search

MATRIX_COPIES = 6  # the sums, their factor and inverse, and the threads' own
ALWAYS_FITS = 1000  # entries of a matrix, for which asking the system how much memory there is would be the main cost


class MatrixTooLarge(InputError):
    """Whoever knows the model's terms may add a remedy."""


def solve_plain(problem: Problem) -> Estimate:
    search = begin_search(problem)
    return estimate_of(*find_maximum(search, first_run(search)))


def check_memory(size: int, head: int, copies: int = MATRIX_COPIES) -> None:
    needed = 8 * size * head
    if size * head > ALWAYS_FITS and copies * needed > (memory := usable_memory()):
        raise MatrixTooLarge(
            f"X'WX would be {size:,} by {head:,}, which is {needed / 1e9:,.1f} GB. A fit holds {copies} such "
            f"matrices, and this process may use {memory / 1e9:,.1f} GB. "
            "Use fewer columns, or give dummies as one factor."
        )


def begin_search(problem: Problem, kind: type[Search] = Search) -> Search:
    """A search that stands at the start, unless its matrices would not fit in memory."""
    piece = problem.source.sample(problem.basis)
    check_memory(*piece.data.shape)
    search = kind(problem, problem.basis, problem.start_in(problem.basis))
    has_start = problem.control.start is not None or piece.rows.design.intercept
    if not has_start and len(search.working) and not _starts_from_zero(problem.family):
        with np.errstate(all="ignore"):
            search.restart()
    return search


def _starts_from_zero(family: Family) -> bool:
    """Whether eta = 0 is a good start whatever the scale of the response."""
    return family._model.etas == (-np.inf, np.inf) and (family.response != "number" or family.link.name == "identity")


def estimate_of(search: Search, run: Run, boundary: bool) -> Estimate:
    """What a search has found, after a run that converged."""
    problem = search.problem
    basis = search.basis
    information = problem.source.sample(basis).matrix_of(run.sums)
    assert run.inverse is not None
    inverse = information.with_inverse(run.inverse)
    finite = run.coef
    unit_se = run.unit_se
    if finite is None or unit_se is None or basis.derived is not None or basis.layout.intercepts:
        with np.errstate(all="ignore"):
            finite = basis.to_caller(search.working)
            unit_se = standard_errors(basis, inverse)
    return estimate_at(search, run.sums, run.fingerprint, finite, unit_se, inverse, boundary)


def estimate_at(
    search: Search, sums: Floats, fingerprint: float, finite: Floats, unit_se: Floats, inverse: Inverse, boundary: bool
) -> Estimate:
    """The estimate at the search's coefficients, with this covariance."""
    problem = search.problem
    nobs = problem.observations
    return Estimate(
        family=problem.family,
        basis=search.basis,
        working=search.working,
        free=search.free,
        finite=finite,
        unit_se=unit_se,
        inverse=inverse,
        deviance=float(sums[kernel.DEVIANCE]),
        pearson=float(sums[kernel.PEARSON]),
        nobs=int(nobs) if nobs.is_integer() else nobs,
        n_iter=search.iterations,
        fingerprints=(int(fingerprint), int(problem.survey[kernel.RESPONSE_FINGERPRINT])),
        aliasing=search.aliasing,
        separation=search.separation,
        boundary=boundary,
        peaks=search.peaks,
    )


def standard_errors(basis: Basis, inverse: Inverse) -> Floats:
    """Of the caller's coefficients, in time that is linear in the levels of the eliminated factor.

    A change of basis mixes in only the head, so the caller's are E b + U' b[head], where E keeps the tail.
    """
    head = inverse.parts[0]
    count = len(inverse.slots)
    mixing = basis.to_caller(unit_rows(count, head))
    size = np.maximum(np.abs(mixing).max(axis=0), inverse.in_tail)  # its square might overflow
    mixing /= size
    kept = inverse.in_tail / size
    with_head = inverse.block(np.arange(count), head).T
    mixed = ((2 * kept * with_head + with_head[:, head] @ mixing) * mixing).sum(axis=0)
    return np.asarray(size * np.sqrt(kept**2 * inverse.diagonal() + mixed))
