"""From a first run to the highest maximum that can be found."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._kernel import kernel
from .._sources.threads import serial_blas
from ..errors import ConvergenceError, InputError
from .boundary import follow_barrier, relative_gap
from .run import Run
from .search import Search
from .shape import is_concave
from .starts import Target

SUSPICIOUS_GAP = 1e-7  # beside the size of eta
MOST_CELLS_FOR_RIVALS = 50_000  # rows times coefficients: few rows for each are what makes several peaks likely

Peak = tuple[Search, Run, bool]


def find_maximum(search: Search, run: Run) -> Peak:
    """After the search's first run: the search that ended highest, its last run, and whether that is on an edge."""
    if not _may_have_rivals(search):
        return _climb(search, run)
    try:
        first = _climb(search, run)
    except ConvergenceError:  # perhaps on a plateau, with a peak elsewhere
        if (rival := _better_rival(search, search.deviance_sums()[kernel.DEVIANCE])) is None:
            raise
        return rival
    search.limit_is_settled = True
    return _better_rival(search, first[1].sums[kernel.DEVIANCE]) or first


def _is_inside(run: Run) -> bool:
    return run.status == kernel.CONVERGED and relative_gap(run.sums) > SUSPICIOUS_GAP


def _climb(search: Search, run: Run, local: bool = False) -> Peak:
    if _is_inside(run):
        return search, run, False
    with np.errstate(all="ignore"), serial_blas:
        run = search.converge(run)
        if _is_inside(run) or (run.status == kernel.CONVERGED and not search.has_edge):
            return search, run, False
        return search, *follow_barrier(search, local)


def _may_have_rivals(search: Search) -> bool:
    """A start that the caller gave chooses the peak."""
    problem = search.problem
    model, support = problem.family._model, problem.family.support
    return (
        not model.canonical
        and problem.control.start is None
        and 0 < problem.source.n * len(search.working) <= MOST_CELLS_FOR_RIVALS
        and not is_concave(model, support.low, support.high)
    )


def _better_rival(search: Search, deviance: float) -> Peak | None:
    """Climb again from starts near each row's own response, which weigh outlying rows differently."""
    best, problem = None, search.problem
    for target in (Target.WEIGHTED_RESPONSE, Target.RESPONSE):
        rival = search.fork(replace(problem, control=replace(problem.control, progress=False)))
        rival.starts = ()
        with suppress(ConvergenceError, InputError), np.errstate(all="ignore"):
            if rival.start_towards(target):
                peak = _climb(rival, rival.run(), local=True)
                if peak[1].sums[kernel.DEVIANCE] < deviance * (1 - 1e-9):
                    best, deviance = peak, peak[1].sums[kernel.DEVIANCE]
    return best
