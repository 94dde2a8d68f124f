"""One run of the kernel's loop over a source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import nan
from typing import NamedTuple

from .._data.basis import Basis
from .._data.passes import NO_BARRIER, Barrier, take_pass
from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._types import Floats, Mask
from .control import Iteration
from .problem import Problem


@dataclass(slots=True, eq=False)
class Shrinkage:
    """A penalty as the loop takes it, on the working coefficients b.

    The loop minimises deviance / 2 + linear . b + l1 . |b| + l2 . b^2 / 2 + b' quadratic b / 2 within the bounds; or,
    with `firth`, deviance / 2 - log det(X'WX) / 2 over the columns that it marks.
    """

    l1: Floats | None = None
    l2: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    quadratic: Symmetric | None = None
    linear: Floats | None = None
    firth: Mask | None = None

    def trace_with(self, inverse: Symmetric) -> float:
        """The degrees of freedom that the quadratic terms take away, given the inverse of the penalised information."""
        lost = 0.0 if self.l2 is None else float(inverse.diagonal() @ self.l2)
        if self.quadratic is not None:
            places = inverse.places(*inverse.pattern())
            lost += float(inverse.values[places] @ self.quadratic.values[places])
        return lost


class Step(NamedTuple):
    direction: Floats
    decrement: float  # the fall in the deviance plus twice the penalty, as its model foretells
    weight_change: float | None  # how much it would change that model. None leaves the kernel to measure it.
    error: float  # relative, as a solution of the model
    uncut_decrement: float = 0.0  # of the solution, if the step was cut short of it


class LinearSystem(ABC):
    """One that Python holds, in place of the kernel's own. It takes the loop's passes, and keeps what it needs."""

    change_tol: float | None = None  # the weight change that the last step may cause, if more than the kernel allows

    def __init__(self, problem: Problem, basis: Basis, request: int) -> None:
        self.problem = problem
        self.basis = basis
        self.piece = problem.source.sample(basis)
        self.request = request

    @abstractmethod
    def step(self, working: Floats, score: Floats) -> Step:
        """From the latest pass, whose `score` includes the smooth terms of any penalty."""

    def evaluate(self, slot_coef: Floats, request: int, stride: int) -> Floats:
        request = self.request | request & kernel.WITH_AUDIT
        self.sums = take_pass(self.problem.source, self.problem.family, self.basis, slot_coef, request, stride)
        return self.sums

    def solve(self, slot_coef: Floats, slot_score: Floats) -> Step:
        slots = self.piece.data.slots
        step = self.step(slot_coef[slots], slot_score[slots])
        return step._replace(direction=self.piece.in_slots(step.direction))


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
    def has_converged(self) -> bool:
        return self.status == kernel.CONVERGED

    @property
    def has_begun(self) -> bool:
        """Whether the start and the columns allowed a first step."""
        return self.status not in (kernel.INVALID_START, kernel.NOT_FINITE)

    @property
    def is_stuck(self) -> bool:
        """Whether the maximum may lie at infinity or on a boundary."""
        return self.status in (kernel.DIVERGING, kernel.BLOCKED, kernel.AT_BOUNDARY)

    @property
    def is_inside(self) -> bool:
        """Whether it converged, and with no row so near a boundary that it may belong on it."""
        return self.has_converged and not self.is_near_boundary

    @property
    def loss(self) -> float:
        return float(self.sums[kernel.DEVIANCE] + self.sums[kernel.PENALTY])


def run_loop(
    problem: Problem,
    basis: Basis,
    working: Floats,
    *,
    free: Mask | None = None,
    shrinkage: Shrinkage | None = None,
    barrier: Barrier = NO_BARRIER,
    done: int = 0,
    subsample: bool = False,
    patience: int = 0,
    stop_at_boundary: bool = False,
    check_rank: bool = False,
    has_maximum: bool = False,
    system: LinearSystem | None = None,
    path: kernel.LoopState | None = None,
) -> Run:
    """Iterate from `working`, after `done` iterations of earlier runs.

    `has_maximum` says that nothing can diverge, so that steps which are only rounding end the run, however flat it is.
    With an l1 term or bounds there is no inverse, and the sums are left without the penalty. Their matrix is
    then final only if the penalty has a quadratic part, since the degrees of freedom need it only then.
    With a `system` they have no matrix at all. A `path` lets this run resume the last one that was given it,
    whose sums it overwrites; its matrix is only as recent as its looser tolerance needs.
    """
    source = problem.source
    control = problem.control
    model = problem.family._model
    piece = source.sample(basis)

    def maximise(evaluate: Callable[[Floats, int, int], Floats] | kernel.SpinPool | None) -> Run:
        outcome = kernel.maximise(
            piece.data,
            model,
            working,
            problem.survey,
            rows=source.n,
            tol=control.tol,
            max_iter=control.max_iter - (0 if barrier.strength else done),
            is_free=free,
            penalty=shrinkage,
            barrier=barrier,
            subsample=subsample and not source.rereads and system is None,
            start_is_close=control.start is not None,
            patience=patience,
            stop_at_boundary=stop_at_boundary,
            check_rank=check_rank,
            has_maximum=has_maximum,
            change_tol=None if system is None else system.change_tol,
            evaluate=evaluate,
            report=partial(_report, control.progress, done) if callable(control.progress) else None,
            solve=None if system is None else system.solve,
            path=path,
        )
        return Run(**outcome)

    if system is not None:
        return maximise(system.evaluate)
    if source.is_at_hand and piece.is_brief:
        return maximise(None)
    if source.is_at_hand and piece.suits_spin_pool and model.is_built_in:
        with piece.spin_pool() as spin_pool:
            return maximise(spin_pool)
    return maximise(partial(take_pass, source, problem.family, basis, barrier=barrier))


def _report(
    show: Callable[[Iteration], object], done: int, count: int, stride: int, deviance: float, step: float
) -> None:
    show(Iteration(done + count, 1 / stride, deviance, step))
