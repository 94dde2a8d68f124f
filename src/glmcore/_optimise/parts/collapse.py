"""A dispersion that goes to 0 in rows which the mean fits exactly. The likelihood then rises without bound."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._data.piece import Piece
from ..._kernel import kernel
from ..._types import Floats
from ...errors import NoPeakError
from ...families import Distributional
from ...families.part_rows import PartRows
from ..search import Search

ONLY_ROUNDING = 1e-12  # a standard deviation beside the response
NEARLY_EXACT = 1e-6  # the same, or a residual, after a search that has failed on its way there


def _count_exact(family: Distributional, working: Floats, least: float, size: float, piece: Piece) -> Floats:
    """The rows whose standard deviation is at most that share of the response, and those whose residual is."""
    y = piece.rows.y
    assert y is not None
    rows = PartRows(family, piece.with_offsets(piece.predictors(working)))
    is_live = (piece.rows.total_weights() > 0) & ((y != 0) | (size > 0))
    allowed = least * np.maximum(np.abs(y), size)
    variances = rows.dispersion * family.base.variance(rows.mu)
    return np.array(
        [np.count_nonzero(is_live & each) for each in (variances <= allowed**2, abs(y - rows.mu) <= allowed)]
    )


@np.errstate(all="ignore")
def refuse_collapse(search: Search, has_failed: bool) -> None:
    problem = search.problem
    family = problem.family
    assert isinstance(family, Distributional)
    if family._has_counts:
        return
    size = np.abs(problem.survey[[kernel.Y_LOW, kernel.Y_HIGH]]).max() if family.support.low < 0 else 0.0
    task = partial(_count_exact, family, search.working, NEARLY_EXACT if has_failed else ONLY_ROUNDING, size)
    narrow, exact = problem.source.reduce(search.basis, task).tolist()
    if count := narrow or has_failed * exact:
        raise NoPeakError(
            f"The likelihood has no maximum: the mean fits {count:,} of the rows exactly, and their dispersion can go "
            "to 0. A level with one row, or with equal responses, does this. Merge it with another, or give the "
            "dispersion fewer terms. The error's `coef` is the last iterate.",
            search.basis.to_caller(search.working),
            search.iterations,
        )
