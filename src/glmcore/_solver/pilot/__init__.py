"""Few passes over rows that are dear to read: start from the sample's maximum, and take only exact Newton steps.

A subsample would cost a whole read, and so would each of the many passes that go without the matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf, isfinite

from ..._kernel import kernel
from ..._sources.basis import Basis
from ..._sources.piece import Piece
from ..._sources.source import InMemory, Source
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ...families import Family
from ..control import Control, Iteration, progress_bar
from ..estimate import Estimate
from .steps import guided_steps

Solver = Callable[..., Estimate]  # of a source, a family and a control, and `explain` as a keyword
MOST_SURPRISE = 4.0  # of the deviance a row, beside the sample's
MOST_GUIDED = 4  # steps before the loop takes over
STRIDE, ROWS_A_COLUMN, LONGEST_MOVE = 12, 50, 0.5  # of a guided step on a subsample: in the sample, and in eta


class Misled(Exception):
    """Rows that the sample missed carry most of the deviance. Newton's method would need many passes to undo that."""


class Passes:
    """The progress of one fit, whose iterations are shared among several runs."""

    def __init__(self, control: Control) -> None:
        self.control, self.count = control, 0
        self._most = inf

    def __call__(self, record: Iteration) -> None:
        self.count += record.fraction == 1
        if record.deviance > self._most:
            raise Misled
        if record.fraction == 1 and isfinite(record.deviance):
            self._most = inf
        if callable(self.control.progress):
            self.control.progress(record._replace(iteration=self.count))

    def expect(self, deviance: float) -> None:
        """Raise `Misled` if the deviance is far above this when it is next known for all rows."""
        self._most = MOST_SURPRISE * deviance

    def starting(self, start: Floats | None = None, predictors: int = 1) -> Control:
        """For exact passes from the caller's coefficients, one predictor after another, or from the usual start."""
        given = self.control.start if start is None else start.reshape(predictors, -1).T
        is_guess = not self.control.chooses_peak
        return replace(self.control, start=given, start_is_a_guess=is_guess, subsample=False, progress=self)


@contextmanager
def counting(control: Control) -> Iterator[Passes]:
    if control.progress is not True:
        yield Passes(control)
        return
    with progress_bar() as show:
        yield Passes(replace(control, progress=show))


def fit_sample(solve: Solver, source: Source, family: Family, control: Control) -> tuple[Estimate | None, float]:
    """The sample's estimate, unless it has none or the control has a start, and how many rows each stands for."""
    if control.start is None:
        sample = InMemory(source.sample(Basis()).rows, control.threads)
        with suppress(InputError, ConvergenceError):  # All the rows decide whether these are real.
            pilot = solve(sample, family, Control(threads=control.threads), explain=lambda: None)
            survey = source.reduce(pilot.basis, Piece.survey, kernel.add_surveys)
            return pilot, round(survey[kernel.OBSERVATIONS] / pilot.nobs, 12)
    return None, 1.0


def _nearer(source: Source, pilot: Estimate, passes: Passes) -> Floats:
    """Step until the loop's first pass may well be its last.

    Under a canonical link the loop's passes do as well as any after the first. Under another its last has only the
    expected information, and must find nothing left to do.
    """
    model, coef = pilot.family._model, pilot.working
    for step in guided_steps(source, pilot, passes, MOST_GUIDED):
        coef = step.coef
        if model.canonical or step.remainder < passes.control.tol:
            break
    return pilot.basis.to_caller(coef)


def _can_guide(pilot: Estimate) -> bool:
    """One Newton step ends a Gaussian fit from anywhere. A user's model may have no observed information."""
    family, model = pilot.family, pilot.family._model
    is_quadratic = model.canonical and family.link.name == "identity"
    is_inside = pilot.separation is None and not pilot.boundary
    return is_inside and not is_quadratic and (model.canonical or model.is_built_in)


def from_kept_pilot(
    solve: Solver, source: Source, family: Family, control: Control, explain: Callable[[], None]
) -> Estimate:
    """For rows that are kept on a cluster, where even the smallest subsample costs a turn of the scheduler.

    One guided step on a large subsample replaces the loop's ladder of them. Its passes for the score follow as usual.
    """
    sample = source.sample(Basis()).data
    is_enough = family._model.canonical and sample.n >= ROWS_A_COLUMN * sample.width
    pilot, scale = fit_sample(solve, source, family, control) if is_enough else (None, 1.0)
    if pilot is not None and scale > 2 * STRIDE and _can_guide(pilot):
        with counting(control) as passes, suppress(Misled):
            passes.expect(pilot.deviance * scale)
            for step in guided_steps(source, pilot, passes, 1, stride=STRIDE):
                if step.move < LONGEST_MOVE:
                    near = passes.starting(pilot.basis.to_caller(step.coef), pilot.basis.predictors)
                    return solve(source, family, replace(near, subsample=True), explain=explain)
    return solve(source, family, control, explain=explain)


def from_pilot(
    solve: Solver, source: Source, family: Family, control: Control, explain: Callable[[], None], *, plain: bool = False
) -> Estimate:
    """`solve` the source from where its sample points. `plain` says that this maximises the likelihood itself."""
    pilot, scale = fit_sample(solve, source, family, control)
    with counting(control) as passes:
        if pilot is not None:
            with suppress(Misled):
                start, expected = pilot.finite, pilot.deviance * scale if scale > 1 else inf
                if plain and expected < inf and _can_guide(pilot):
                    passes.expect(expected)
                    start = _nearer(source, pilot, passes)
                passes.expect(expected)
                estimate = solve(source, family, passes.starting(start, pilot.basis.predictors), explain=explain)
                return replace(estimate, n_iter=passes.count)
        passes.expect(inf)
        return solve(source, family, passes.starting(), explain=explain)
