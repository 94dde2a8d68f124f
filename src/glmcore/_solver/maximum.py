"""From a start to the highest maximum that can be found."""

from __future__ import annotations

import numpy as np

from .._kernel import kernel
from .._sources.threads import serial_blas
from .boundary import follow_barrier
from .run import Run
from .search import Search

SUSPICIOUS_GAP = 1e-7  # beside the size of eta


def _is_near_edge(run: Run) -> bool:
    return bool(run.sums[kernel.CLOSENESS] * run.sums[kernel.ETA_SIZE] * SUSPICIOUS_GAP > 1)


def find_maximum(search: Search, run: Run) -> tuple[Search, Run, bool]:
    """After the search's first run: the search that ended highest, its last run, and whether that is on an edge."""
    boundary = False
    if run.status != kernel.CONVERGED or _is_near_edge(run):
        with np.errstate(all="ignore"), serial_blas:
            run = search.converge(run)
            if search.has_edge and (run.status != kernel.CONVERGED or _is_near_edge(run)):
                run, boundary = follow_barrier(search)
    return search, run, boundary
