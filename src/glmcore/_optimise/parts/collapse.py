"""Ends at which no limit is taken.

A dispersion may go to 0 in rows which the mean fits exactly, and the likelihood then rises without bound. Under a
penalty, which does not hold intercepts, a whole part may vanish.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._data.piece import Piece
from ..._data.ranges import in_ranges
from ..._design.blocks import RowIndex
from ..._kernel import kernel
from ..._types import Floats
from ...errors import NoPeakError
from ...families import Distributional
from ...families.part_rows import PartRows
from ..estimate import Estimate
from ..problem import Problem
from ..search import Search

ONLY_ROUNDING = 1e-12  # a standard deviation beside the response
NEARLY_EXACT = 1e-6  # the same, or a residual, after a search that has failed on its way there
ROW_COST = 20  # nanoseconds
VANISHED = -20.0  # a logit or a log(1 / theta) that a billion rows could not tell from minus infinity


def _count_exact(family: Distributional, working: Floats, has_failed: bool, size: float, piece: Piece) -> float:
    """The rows whose standard deviation is all but 0 or, after a failure, whose residual is."""
    y = piece.rows.y
    assert y is not None
    eta = piece.with_offsets(piece.predictors(working))

    def count(some: RowIndex) -> float:
        rows = PartRows(family, eta[:, some])
        allowed = (NEARLY_EXACT if has_failed else ONLY_ROUNDING) * np.maximum(np.abs(y[some]), size)
        is_exact = rows.dispersion * family.base.variance(rows.mu) <= allowed**2
        if has_failed:
            is_exact |= np.abs(y[some] - rows.mu) <= allowed
        return float(np.count_nonzero(is_exact & (allowed > 0)))

    return in_ranges(piece, count, ROW_COST, piece.rows.total_weights() > 0)


@np.errstate(all="ignore")
def refuse_collapse(search: Search, has_failed: bool) -> None:
    problem = search.problem
    family = problem.family
    assert isinstance(family, Distributional)
    if family._has_counts:
        return
    size = np.abs(problem.survey[[kernel.Y_LOW, kernel.Y_HIGH]]).max() if family.support.low < 0 else 0.0
    task = partial(_count_exact, family, search.working, has_failed, size)
    if count := int(problem.source.reduce(search.basis, task)):
        raise NoPeakError(
            f"The likelihood has no maximum: the mean fits {count:,} of the rows exactly, and their dispersion can go "
            "to 0. A level with one row, or with equal responses, does this. Merge it with another, or give the "
            "dispersion fewer terms. The error's `coef` is the last iterate.",
            search.basis.to_caller(search.working),
            search.iterations,
        )


def _count_present(working: Floats, piece: Piece) -> Floats:
    """For each part, the rows in which it has not vanished."""
    is_present = piece.with_offsets(piece.predictors(working)) > VANISHED
    return np.asarray((is_present & (piece.rows.total_weights() > 0)).sum(axis=1))


def refuse_vanished(estimate: Estimate, problem: Problem) -> None:
    family = problem.family
    assert isinstance(family, Distributional)
    if estimate.penalised is None or not family._has_counts:
        return
    counts = problem.source.reduce(estimate.basis, partial(_count_present, estimate.working))
    for part, count in zip(family.parts[1:], counts[1:], strict=True):
        if not count:
            remedy = "Use the Poisson family" if part == "dispersion" else f"Leave out {part}="
            raise NoPeakError(
                f"The penalised likelihood has no maximum, since {part}.Intercept goes to minus infinity. {remedy}: "
                "that model fits as well. The error's `coef` is the last iterate.",
                estimate.finite,
                estimate.n_iter,
            )
