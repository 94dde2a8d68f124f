"""Few passes over rows that are dear to read: start from the sample's maximum, and take only exact Newton steps.

A subsample would cost a whole read, and so would each of the many passes that go without the matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from .._sources.basis import Basis
from .._sources.source import InMemory, Source
from ..errors import ConvergenceError, InputError
from ..families import Family
from .control import Control, Iteration, progress_bar
from .estimate import Estimate

Solver = Callable[[Source, Family, Control], Estimate]
MOST_SURPRISE = 4.0  # of the deviance a row, beside the sample's


class _Misled(Exception):
    """Rows that the sample missed carry most of the deviance. Newton's method would need many passes to undo that."""


def _watch(most: float, show: object) -> Callable[[Iteration], None]:
    def report(record: Iteration) -> None:
        if record.iteration == 1 and record.deviance > most:
            raise _Misled
        if callable(show):
            show(record)

    return report


def from_pilot(solve: Solver, solve_sample: Solver, source: Source, family: Family, control: Control) -> Estimate:
    """`solve` the source from the start that `solve_sample` finds, unless the control has one."""
    if control.progress is True:
        with progress_bar() as show:
            return from_pilot(solve, solve_sample, source, family, replace(control, progress=show))
    exact, pilot = replace(control, subsample=False), None
    sample = InMemory(source.sample(Basis()).rows, control.threads)
    if control.start is None:
        with suppress(InputError, ConvergenceError):  # All the rows decide whether these are real.
            pilot = solve_sample(sample, family, Control(threads=control.threads))
    if pilot is not None:
        start = pilot.finite.reshape(pilot.basis.predictors, -1).T
        most = MOST_SURPRISE * pilot.deviance * source.n / sample.n if sample.n < source.n else float("inf")
        with suppress(_Misled):
            return solve(source, family, replace(exact, start=start, progress=_watch(most, control.progress)))
    return solve(source, family, exact)
