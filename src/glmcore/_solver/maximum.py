"""From a run of the loop to the local maximum that it leads to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernel import kernel
from .._sources.threads import serial_blas
from .edge import follow_barrier, is_inside, step_along_edge
from .run import Run
from .search import Search


class Peak(NamedTuple):
    search: Search  # which stands there
    run: Run
    boundary: bool

    @property
    def deviance(self) -> float:
        return float(self.run.sums[kernel.DEVIANCE])


def climb(search: Search, run: Run, local: bool = False) -> Peak:
    """A `local` climb keeps to the peak that the search is near, even if it needs the barrier."""
    if is_inside(run):
        return Peak(search, run, False)
    with np.errstate(all="ignore"), serial_blas:
        run = search.converge(run)
        if is_inside(run) or (run.status == kernel.CONVERGED and not search.has_edge):
            return Peak(search, run, False)
        return Peak(*(step_along_edge(search) or (search, *follow_barrier(search, local))))
