"""One run of the kernel's loop over a source."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import nan

from .._kernel import kernel
from .._sources.basis import Basis
from .._sources.piece import Piece
from .._sources.source import InMemory, Source
from .._sources.symmetric import Symmetric
from .._types import Floats, Mask
from ..families import Family
from .control import Control, Iteration


@dataclass(slots=True, eq=False)
class Shrinkage:
    """The loop minimises deviance / 2 + l1 . |b| + l2 . b^2 / 2 + b' quadratic b / 2 over the working coefficients,
    within the bounds; or, with `firth`, deviance / 2 - log det(X'WX) / 2 over the columns that it marks.
    """

    l1: Floats | None = None
    l2: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    quadratic: Floats | None = None  # needs a basis that eliminates no factor
    firth: Mask | None = None


@dataclass(slots=True, eq=False)
class Problem:
    """What stays the same from one run to the next."""

    source: Source
    family: Family
    control: Control
    survey: Floats
    explain: Callable[[], None]  # raises the InputError for bad values, if there are any
    shrinkage: Shrinkage | None = None


@dataclass(slots=True, eq=False)
class Run:
    """Where the loop stopped, and why. The sums are the last pass's."""

    status: int
    iterations: int
    working: Floats
    sums: Floats
    fingerprint: float
    is_near_boundary: bool = False
    step: Floats | None = None  # the last that was proposed, unless it converged
    inverse: Floats | None = None  # these three hold only if it converged, and the last two if no column is derived
    coef: Floats | None = None  # the caller's
    unit_se: Floats | None = None
    theta: float = nan  # if the basis has a slot for it
    theta_se: float = nan

    @property
    def is_stuck(self) -> bool:
        """Whether the maximum may lie at infinity or on a boundary."""
        return self.status in (kernel.DIVERGING, kernel.BLOCKED, kernel.AT_BOUNDARY)

    @property
    def is_inside(self) -> bool:
        """Whether it converged, and with no row so near a boundary that it may belong on it."""
        return self.status == kernel.CONVERGED and not self.is_near_boundary

    @property
    def loss(self) -> float:
        return float(self.sums[kernel.DEVIANCE] + self.sums[kernel.PENALTY])


def _sum_piece(family: Family, coef: Floats, request: int, stride: int, barrier: float, piece: Piece) -> Floats:
    return piece.sums(family._model, coef, request, stride, barrier)


def take_pass(
    source: Source, family: Family, basis: Basis, barrier: float, slot_coef: Floats, request: int, stride: int = 1
) -> Floats:
    return source.reduce(basis, partial(_sum_piece, family, slot_coef, request, stride, barrier), kernel.add_sums)


def sums_at(source: Source, family: Family, basis: Basis, working: Floats, request: int) -> Floats:
    """The pass at working coefficients."""
    return take_pass(source, family, basis, 0.0, source.sample(basis).in_slots(working), request)


def information_at(source: Source, family: Family, basis: Basis, working: Floats) -> Symmetric:
    return source.sample(basis).matrix_of(sums_at(source, family, basis, working, kernel.WITH_EXPECTED))


def run_loop(
    problem: Problem,
    basis: Basis,
    working: Floats,
    free: Mask | None,
    *,
    done: int = 0,
    subsample: bool = False,
    patience: int = 0,
    barrier: float = 0.0,
    stop_at_boundary: bool = False,
    check_rank: bool = False,
) -> Run:
    """Iterate from `working`, after `done` iterations of earlier runs.

    With an l1 term or bounds there is no inverse, and the sums are left without the penalty. Their matrix is
    then final only if the penalty has a quadratic part, since the degrees of freedom need it only then.
    """
    source, control, model = problem.source, problem.control, problem.family._model
    piece = source.sample(basis)

    def maximise(evaluate: Callable[[Floats, int, int], Floats] | kernel.Crew | None) -> Run:
        outcome = kernel.maximise(
            piece.data,
            model,
            working,
            problem.survey,
            rows=source.n,
            tol=control.tol,
            max_iter=control.max_iter - (0 if barrier else done),
            is_free=free,
            penalty=problem.shrinkage,
            barrier=barrier,
            subsample=subsample and not source.rereads,
            start_is_close=control.start is not None,
            patience=patience,
            stop_at_boundary=stop_at_boundary,
            check_rank=check_rank,
            evaluate=evaluate,
            report=partial(_report, control.progress, done) if callable(control.progress) else None,
        )
        return Run(**outcome)

    if type(source) is InMemory and piece.is_brief:
        return maximise(None)
    if type(source) is InMemory and piece.suits_crew and model.is_built_in:
        with piece.crew() as crew:
            return maximise(crew)
    return maximise(partial(take_pass, source, problem.family, basis, barrier))


def _report(
    show: Callable[[Iteration], object], done: int, count: int, stride: int, deviance: float, step: float
) -> None:
    show(Iteration(done + count, 1 / stride, deviance, step))
