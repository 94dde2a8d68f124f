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
SAMPLE_TOL = 1e-9  # in the sample's standard errors, which may be a hundred times those of all rows


class Misled(Exception):
    """Rows that the sample missed carry most of the deviance. Newton's method would need many passes to undo that."""


class Tally:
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
    """One Newton step ends a Gaussian fit from anywhere. Under a link that is not canonical, no pass is saved."""
    is_inside = pilot.separation is None and not pilot.boundary
    return is_inside and pilot.family._model.canonical and pilot.family.link.name != "identity"


def _quadratic_model(problem: Problem, pilot: Estimate) -> tuple[Floats, Symmetric, float]:
    """The score, the information and the deviance at the pilot. The deviance is infinite if some mean is invalid."""
    request = kernel.WITH_DEVIANCE | kernel.WITH_EXPECTED
    sums = sums_at(problem.source, problem.family, pilot.basis, pilot.working, request)
    piece = problem.source.sample(pilot.basis)
    deviance = float(sums[kernel.DEVIANCE]) if np.isfinite(sums).all() else inf
    return piece.score_of(sums), piece.matrix_of(sums), deviance


def _guided_start(problem: Problem, sample: Problem, pilot: Estimate, tally: Tally) -> Floats:
    """Where Newton's first step over all rows leads, once the sample has corrected it. That saves a read.

    The step d leaves an error of the order of d^2, from the third derivatives, and the sample has nearly the same ones.
    So go to where the sample's own score has fallen by H d, with H its information.
    """
    score, matrix, deviance = _quadratic_model(problem, pilot)
    step = block_solver(matrix, pilot.is_free)(score) if isfinite(deviance) else score * np.nan
    length = float(np.sqrt(abs(score @ step) / np.float64(pilot.dispersion)))
    tally(Iteration(tally.count + 1, 1.0, deviance, length))
    if not isfinite(length):
        return pilot.finite
    score, matrix, _ = _quadratic_model(sample, pilot)
    tilt = Shrinkage(linear=score - matrix.times(step))
    run = run_loop(sample, pilot.basis, pilot.working, free=pilot.free, shrinkage=tilt)
    return pilot.basis.to_caller(run.working) if run.has_converged else pilot.finite


def from_pilot(problem: Problem, solve: Callable[[Problem], Estimate], is_plain: bool) -> Estimate:
    """`solve` the problem from where its sample points. `is_plain` says that this maximises the likelihood itself."""
    control = problem.control
    rereads = problem.source.rereads
    tally = Tally(control)
    # Where each pass is a read, one over a subsample or without the matrix would cost as much as an exact one.
    problem = problem.with_control(progress=tally, subsample=not rereads)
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
    can_surprise = is_part and pilot.deviance >= 0  # A log-likelihood in its place may have either sign.
    most_deviance = MOST_SURPRISE * pilot.deviance * problem.observations / sample.observations if can_surprise else inf
    with suppress(Misled), np.errstate(all="ignore"):
        if is_plain and is_part and rereads and _can_guide(pilot):
            tally.most_deviance = most_deviance
            start = _guided_start(problem, sample.with_control(tol=SAMPLE_TOL, subsample=False), pilot, tally)
        tally.most_deviance = most_deviance
        estimate = solve(problem.starting_at(start).with_control(start_is_a_guess=True, subsample=not rereads))
        return replace(estimate, n_iter=tally.count)
    tally.most_deviance = inf
    return solve(problem)
