"""From a run of the loop to the local maximum that it leads to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._host.threads import serial_blas
from .._kernel import kernel
from .edge import can_step_along, follow_barrier, step_along_edge
from .run import Run
from .search import Search

DEAR_PASS = 20_000  # rows times coefficients


class Peak(NamedTuple):
    search: Search  # which stands there
    run: Run
    boundary: bool

    @property
    def deviance(self) -> float:
        return float(self.run.sums[kernel.DEVIANCE])

    @property
    def size(self) -> float:
        """What a difference in deviance is measured against. Where that is -2 loglik, it may be near 0 by chance."""
        problem = self.search.problem
        return self.deviance if problem.family._has_deviance else max(abs(self.deviance), problem.total_weight)


def first_run(search: Search, subsample: bool = True) -> Run:
    """Where passes are dear and an edge may hold the maximum, the loop is told to stop on meeting one."""
    problem = search.problem
    subsample = subsample and problem.control.subsample
    is_dear = problem.source.n * len(search.working) >= DEAR_PASS
    return search.run(subsample, stop_at_boundary=is_dear and can_step_along(search))


def climb(search: Search, run: Run, local: bool = False) -> Peak:
    """A `local` climb keeps to the peak that the search is near, even if it needs the barrier."""
    if run.is_inside:
        return Peak(search, run, False)
    with np.errstate(all="ignore"), serial_blas:
        if run.status == kernel.AT_BOUNDARY:
            search.drop_aliases(None)
            if (found := step_along_edge(search)) is not None:
                return Peak(*found)
            run = search.run()
        run = search.converge(run)
        if run.is_inside or (run.status == kernel.CONVERGED and not search.has_edge):
            return Peak(search, run, False)
        return Peak(*(step_along_edge(search) or (search, *follow_barrier(search, local))))
