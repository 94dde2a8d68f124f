"""Few passes over rows that are dear to reach: start from the maximum of the sample that the source keeps at hand.

This only ever gives a better start. Where the sample misleads, the fit begins again without it.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import inf, isclose, isfinite

import numpy as np

from .._data.passes import sums_at
from .._data.source import InMemory
from .._kernel import kernel
from .._linalg.semidefinite import block_solver
from .._linalg.symmetric import Symmetric
from .._types import Floats
from ..errors import ConvergenceError, InputError
from .control import Control, Iteration
from .estimate import Estimate
from .problem import Problem, pose
from .run import Shrinkage, run_loop

MOST_SURPRISE = 4.0  # the deviance a row that all rows may have, beside the sample's
MOST_GUIDED_STEPS = 4  # each costs a read, and two are usual
SAMPLE_TOL = 1e-9  # in the sample's standard errors, which may be a hundred times those of all rows


class Misled(Exception):
    """Rows that the sample missed carry most of the deviance. Newton's method would need many passes to undo that."""


class Passes:
    """The progress of one fit, whose iterations are shared among several runs."""

    def __init__(self, control: Control) -> None:
        self.show = control.progress
        self.count = 0
        self.most_deviance = inf  # when it is next known for all rows

    def __call__(self, record: Iteration) -> None:
        self.count += record.fraction == 1
        if record.deviance > self.most_deviance:
            raise Misled
        if record.fraction == 1 and isfinite(record.deviance):
            self.most_deviance = inf
        if callable(self.show):
            self.show(record._replace(iteration=self.count))


def _can_guide(pilot: Estimate) -> bool:
    """One Newton step ends a Gaussian fit from anywhere. A user's model may have no observed information."""
    model = pilot.family._model
    is_quadratic = model.canonical and pilot.family.link.name == "identity"
    is_inside = pilot.separation is None and not pilot.boundary
    return is_inside and not is_quadratic and (model.canonical or model.is_built_in)


def _quadratic_model(problem: Problem, pilot: Estimate, working: Floats) -> tuple[Floats, Symmetric, float]:
    """The score, the curvature and the deviance there. The deviance is infinite if some mean is invalid."""
    curvature = kernel.WITH_EXPECTED if problem.family._model.canonical else kernel.WITH_OBSERVED
    sums = sums_at(problem.source, problem.family, pilot.basis, working, kernel.WITH_DEVIANCE | curvature)
    piece = problem.source.sample(pilot.basis)
    deviance = float(sums[kernel.DEVIANCE]) if np.isfinite(sums).all() else inf
    return piece.score_of(sums), piece.matrix_of(sums), deviance


def _bent(sample: Problem, pilot: Estimate, working: Floats, step: Floats) -> Floats | None:
    """Where Newton's step leads once the sample has corrected it, if it can.

    The step d leaves an error of the order of d^2, from the third derivatives, and the sample has nearly the same ones.
    So go to where the sample's own score has fallen by H d, with H its information. That saves a pass.
    """
    score, matrix, _ = _quadratic_model(sample, pilot, working)
    tilt = Shrinkage(linear=score - matrix.times(step))
    run = run_loop(sample, pilot.basis, working, free=pilot.free, shrinkage=tilt)
    return run.working if run.has_converged else None


def _guided_start(problem: Problem, sample: Problem, pilot: Estimate, passes: Passes) -> Floats:
    """Take bent steps over all rows, until the loop's first pass may well be its last.

    Under a canonical link the loop's passes do as well as any after the first. Under another its last has only the
    expected information, and must find nothing left to do.
    """
    working = pilot.working
    piece = sample.source.sample(pilot.basis)
    for _ in range(1 if pilot.family._model.canonical else MOST_GUIDED_STEPS):
        score, matrix, deviance = _quadratic_model(problem, pilot, working)
        step = block_solver(matrix, pilot.is_free)(score) if isfinite(deviance) else score * np.nan
        length = float(np.sqrt(abs(score @ step) / np.float64(pilot.dispersion)))
        passes(Iteration(passes.count + 1, 1.0, deviance, length))
        if not isfinite(length) or (bent := _bent(sample, pilot, working, step)) is None:
            break
        working = bent
        largest_move = np.nanmax(np.abs(piece.predictors(step)), initial=0)
        if length * largest_move < problem.control.tol:
            break
    return pilot.basis.to_caller(working)


def from_pilot(problem: Problem, solve: Callable[[Problem], Estimate], is_plain: bool) -> Estimate:
    """`solve` the problem from where its sample points. `is_plain` says that this maximises the likelihood itself."""
    control = problem.control
    rereads = problem.source.rereads
    passes = Passes(control)
    # Where each pass is a read, one over a subsample or without the matrix would cost as much as an exact one.
    problem = problem.with_control(progress=passes, subsample=not rereads)
    if control.start is not None:
        return solve(problem)
    try:
        rows = InMemory(problem.source.sample(problem.basis).rows, control.threads)
        sample = pose(rows, problem.family, Control(threads=control.threads), problem.basis.layout)
        pilot = solve(sample)
    except (InputError, ConvergenceError):  # All the rows decide whether these are real.
        return solve(problem)
    start = pilot.finite
    is_part = not isclose(sample.observations, problem.observations)
    most_deviance = MOST_SURPRISE * pilot.deviance * problem.observations / sample.observations if is_part else inf
    with suppress(Misled), np.errstate(all="ignore"):
        if is_plain and is_part and rereads and _can_guide(pilot):
            passes.most_deviance = most_deviance
            start = _guided_start(problem, sample.with_control(tol=SAMPLE_TOL, subsample=False), pilot, passes)
        passes.most_deviance = most_deviance
        estimate = solve(problem.starting_at(start).with_control(start_is_a_guess=True, subsample=not rereads))
        return replace(estimate, n_iter=passes.count)
    passes.most_deviance = inf
    return solve(problem)
