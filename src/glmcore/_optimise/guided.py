"""Other peaks of a model with absorbed factors, smooths or random effects, whose likelihood is not concave.

The search in `peaks` would be too dear among so many coefficients. It is made on a guide: the plain model without the
levels and the bends. The whole model then climbs from the guide's highest peak too, and the better fit stands.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import log
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._data.piece import Piece
from .._design.blocks import Rows
from .._diagnose.shape import has_one_peak
from .._types import Floats, Indices
from ..errors import ConvergenceError, InputError
from ..penalties import Penalty
from .estimate import Estimate
from .peaks import ROWS_FOR_RIVALS, SAME_PEAK
from .plain import solve_plain
from .problem import Problem
from .smoothing import Smoothing

if TYPE_CHECKING:
    from .penalised import Bounds

Solver = Callable[[Problem, "Penalty | None", "Bounds | None"], Estimate]
SAME_CRITERION = 0.5  # a difference in the marginal log-likelihood: one standard error of one strength


def _guide_rows(columns: Indices, piece: Piece) -> Rows:
    """An intercept stands for any absorbed factors."""
    design = piece.rows.design
    return replace(piece.rows, design=replace(design.select(columns), intercept=design.has_constant, absorbed=None))


class Guide(NamedTuple):
    start: Floats  # its coefficients, with 0 for the columns that it lacks
    peaks: int


def _fit_guide(problem: Problem, penalty: Penalty | None, width: int) -> Guide | None:
    """None if it has no columns, or too few rows for them."""
    is_shrunk = penalty.penalties(width).any(axis=0) if isinstance(penalty, Smoothing) else np.zeros(width, bool)
    columns = np.flatnonzero(~is_shrunk)
    if not 0 < ROWS_FOR_RIVALS * len(columns) <= problem.observations:
        return None
    found = solve_plain(problem.on(problem.source.transform(problem.basis, partial(_guide_rows, columns))))
    start = np.zeros(width)
    start[columns] = found.finite[-len(columns) :]
    return Guide(start, found.peaks)


def _criterion(estimate: Estimate) -> float:
    """Up to a constant. The saturated log-likelihood is the saddle point's, which the quasi families have too."""
    assert estimate.strengths is not None
    return estimate.strengths.loss + estimate.nobs * log(estimate.strengths.dispersion) / 2


def _is_better(
    rival: Estimate, first: Estimate, problem: Problem, penalty: Penalty | None, bounds: Bounds | None
) -> bool:
    from .penalised.terms import terms_of

    if isinstance(penalty, Smoothing):
        return _criterion(rival) < _criterion(first) - SAME_CRITERION
    terms = terms_of(problem, problem.basis, penalty, bounds)
    rival_loss, first_loss = (each.deviance + terms.twice_penalty(each.finite) for each in (rival, first))
    return bool(rival_loss < first_loss * (1 - SAME_PEAK))


def solve_guided(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, solve: Solver) -> Estimate:
    """The two fits are compared at the first one's theta or power. The guide's peaks count as the model's."""
    best = solve(problem, penalty, bounds)
    if problem.control.chooses_peak or has_one_peak(best.family):
        return best
    quiet = problem.with_control(start=None, progress=False)
    fixed = replace(quiet, family=best.family)
    with suppress(ConvergenceError, InputError), np.errstate(all="ignore"):
        if (guide := _fit_guide(fixed, penalty, best.width)) is None:
            return best
        best = replace(best, peaks=guide.peaks)
        rival = solve(fixed.starting_at(guide.start), penalty, bounds)
        if _is_better(rival, best, fixed, penalty, bounds):
            if problem.family._is_open:
                rival = solve(quiet.starting_at(guide.start), penalty, bounds)
            return replace(rival, peaks=max(guide.peaks, 2))
    return best
