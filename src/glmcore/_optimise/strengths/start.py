"""The first fit, at a guess at the strengths, and better strengths from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._kernel import kernel
from ..._types import Floats
from ...errors import InputError
from ...penalties import Quadratic
from ..problem import Problem
from ..run import Run, Shrinkage, run_loop
from ..search import Search
from ..smoothing import Smoothing
from .expansion import Point

ROUGH_TOL = 0.02  # standard errors. A diverging fit still never meets it.
GUESSING_ROWS = 20_000
OVERSHRUNK = 4  # A strength that is so many times too large would cost Newton's method a step for each factor of e.
MOST_RESCALINGS = 4


class FirstFit(NamedTuple):
    search: Search  # which has any faults of the unpenalised columns
    run: Run
    strengths: Floats


def _guess(problem: Problem, penalties: Floats) -> Floats:
    """Strengths that about halve a typical coefficient, from the information of a few rows at the start."""
    piece = problem.source.sample(problem.basis)
    stride = max(piece.data.n // GUESSING_ROWS, 1)
    start = piece.in_slots(problem.start_in(problem.basis))
    sums = piece.sums(problem.family._model, start, kernel.WITH_EXPECTED, stride)
    diagonal = piece.matrix_of(sums).diagonal() * problem.source.n / max(sums[kernel.COUNT], 1)
    strengths = np.array([diagonal[own > 0].mean() / np.exp(np.log(own[own > 0]).mean()) for own in penalties])
    return np.where((strengths > 0) & (strengths < np.inf), strengths, 1.0)


def _run(search: Search, l2: Floats) -> Run:
    problem = search.problem
    return run_loop(
        problem.with_control(tol=ROUGH_TOL, progress=False),
        search.basis,
        search.working,
        free=search.free,
        shrinkage=Shrinkage(l2=l2),
        subsample=problem.control.subsample,
        patience=search.patience,
        check_rank=not search.rank_is_settled,
    )


def first_fit(problem: Problem, smoothing: Smoothing) -> FirstFit:
    """The faults of the data are looked for only if a run stops short. They can lie only in the unpenalised columns."""
    search = Search(problem, problem.basis, problem.start_in(problem.basis))
    penalties = smoothing.penalties(len(search.working))
    strengths = _guess(problem, penalties) if smoothing.latest is None else smoothing.latest[0].values
    l2 = strengths @ penalties
    if (run := _run(search, l2)).is_inside:
        return FirstFit(search, run, strengths)
    from ..penalised.descent import Descent
    from ..penalised.screening import minimise

    intercept = problem.source.sample(problem.basis).rows.design.intercept
    descent = Descent(problem.with_control(progress=False), Quadratic(l2[intercept:] / problem.total_weight), None)
    minimise(descent)
    descent.patience = problem.control.max_iter
    if descent.barrier or (run := _run(descent, l2)).status not in (kernel.CONVERGED, kernel.SINGULAR):
        raise InputError(
            f"The fit lies on the edge of the means that the link {problem.family.link.name} may give, where no "
            "strength can be chosen. Use a link that cannot leave them, such as the canonical one."
        )
    return FirstFit(descent, run, strengths)


def rescaled(point: Point) -> Point:
    """With any strength that is far too large brought down, by the update of Fellner (1986) and Schall (1991)."""
    parameters = point.parameters
    own = parameters.of_strengths
    for _ in range(MOST_RESCALINGS):
        if not (is_large := point.roughness > OVERSHRUNK * point.df).any():
            break
        strengths = parameters.strengths(point.x) * np.where(is_large, point.df.clip(0) / point.roughness, 1)
        x = point.x.copy()
        x[own] = np.log1p(parameters.scales / strengths).clip(parameters.lower[own], parameters.upper[own])
        if (better := point.expansion.at(x)) is None or not better.value < point.value:
            break
        point = better
    return point
