"""The first fit, at a guess at the strengths, and better strengths from it."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..._data.piece import Piece
from ..._kernel import kernel
from ..._types import Floats
from ...errors import InputError
from ...penalties import Quadratic
from ..problem import Problem
from ..run import Run, Shrinkage, run_loop
from ..search import Search
from ..smoothing import Smoothing, with_positions
from .expansion import Point
from .matrices import diagonal_places

ROUGH_TOL = 0.02  # standard errors. A diverging fit still never meets it.
GUESSING_ROWS = 20_000
OVERSHRUNK = 4  # A strength that is so many times too large would cost Newton's method a step for each factor of e.
MOST_RESCALINGS = 4
SCAN_STEP = 2.0  # in log(strength). A valley of the criterion is wider than this.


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
    strengths = _guess(problem, penalties) if smoothing.start is None else smoothing.start.strengths.values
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


def unpenalised_sums(piece: Piece, first: FirstFit, smoothing: Smoothing) -> Floats:
    """The run's, changed in place. It leaves the penalty in its matrix, and ends where that balances the score."""
    run = first.run
    l2 = piece.in_slots(first.strengths @ smoothing.penalties(len(run.working)))
    matrix = piece.matrix_of(run.sums)
    matrix.values[diagonal_places(matrix)] -= l2
    run.sums[kernel.HEADER : kernel.HEADER + len(l2)] = l2 * piece.in_slots(run.working)
    return run.sums


def _best_multiple(point: Point, own: slice) -> float:
    """Of one curve's strengths, on a grid over all that are allowed, with the others held.

    The curve's block of the inverse gives its information and its score, once all else is partialled out.
    """
    parameters = point.parameters
    columns = np.flatnonzero(parameters.penalties[own, point.inverse.slots].any(axis=0))
    slots = point.inverse.slots[columns]
    l2 = point.l2[slots]
    penalised = np.linalg.inv(point.inverse.block(columns, columns))
    score = penalised @ point.coef[slots]
    grid = np.arange(SCAN_STEP / 2, parameters.upper[own.start], SCAN_STEP)
    multiples = np.append(1.0, np.expm1(point.x[own.start]) / np.expm1(grid))
    matrices = penalised + np.multiply.outer(multiples - 1, np.diag(l2))
    signs, determinants = np.linalg.slogdet(matrices)
    matrices[signs <= 0] = penalised
    gains = np.linalg.solve(matrices, score) @ score / 2
    losses = point.loss + gains[0] - gains
    # Where the dispersion is free, it follows the loss.
    is_profiled = len(point.x[parameters.of_dispersion]) > 0
    misfits = (point.loss * np.log(losses) if is_profiled else losses) / point.dispersion
    values = misfits + (determinants - len(slots) * np.log(multiples)) / 2
    return float(multiples[np.where((signs > 0) & (losses > 0), values, np.inf).argmin()])


def _moved(point: Point, multiples: Floats) -> Point:
    """To so many times its strengths, if that is lower."""
    parameters = point.parameters
    own = parameters.of_strengths
    x = point.x.copy()
    x[own] = np.log1p(np.expm1(x[own]) / multiples).clip(parameters.lower[own], parameters.upper[own])
    better = point.expansion.at(x)
    return better if better is not None and better.value < point.value else point


def scanned(point: Point, smoothing: Smoothing) -> Point:
    """With each smooth in its lowest valley. There are several if its knots are very uneven, as in a skewed column."""
    multiples = np.ones(len(point.penalties))
    for group, own in with_positions(smoothing.groups):
        if not group.is_random:
            with suppress(np.linalg.LinAlgError):
                multiples[own] = _best_multiple(point, own)
    return point if (multiples == 1).all() else _moved(point, multiples)


def rescaled(point: Point) -> Point:
    """With any strength that is far too large brought down, by the update of Fellner (1986) and Schall (1991)."""
    for _ in range(MOST_RESCALINGS):
        if not (is_large := point.roughness > OVERSHRUNK * point.df).any():
            break
        if (better := _moved(point, np.where(is_large, point.df.clip(0) / point.roughness, 1))) is point:
            break
        point = better
    return point
