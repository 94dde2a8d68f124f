"""A maximum on the edge of the valid means, reached from inside along the path of a vanishing barrier."""

from __future__ import annotations

import numpy as np

from .._kernel import kernel
from .._types import Floats
from .run import Run, sums_at
from .search import Search

SHRINK = 0.03
TOUCHING = 1e-11  # a gap to the edge, beside the size of eta


def relative_gap(sums: Floats) -> float:
    return float(1 / (sums[kernel.CLOSENESS] * sums[kernel.ETA_SIZE]))


def follow_barrier(search: Search) -> tuple[Run, bool]:
    """The last run, and whether it ends on the edge. If not, it is an ordinary run from near the maximum."""
    problem = search.problem
    search.may_stop_at_edge = False
    search.drop_aliases(None)
    search.take_limit(None)

    def deviance_sums(working: Floats) -> Floats:
        return sums_at(problem.source, problem.family, search.basis, working, kernel.WITH_DEVIANCE)

    # The path has to begin well inside, and the loop may have been stopped by the edge itself.
    search.restarts, search.patience = 0, 20
    while search.restart() and not np.isfinite(deviance_sums(search.working)[: kernel.CLOSENESS + 1]).all():
        pass
    typical = deviance_sums(search.working)[kernel.DEVIANCE] / problem.survey[kernel.TOTAL_WEIGHT]
    search.barrier = 0.01 * (typical or 1.0)
    earlier, gaps, steps = None, [np.inf], search.iterations
    while True:
        search.rebases, search.patience = 0, 20
        run = search.converge(search.run())
        gaps.append(relative_gap(deviance_sums(search.working)))
        inside = len(gaps) > 6 and gaps[-1] > 0.9 * gaps[-2]
        if inside or gaps[-1] < TOUCHING or len(gaps) > 24:
            break
        # Near its end the path is straight in the barrier's weight.
        plain = search.basis.to_plain(search.working)
        if earlier is not None:
            guess = search.basis.from_plain(plain + SHRINK * (plain - earlier))
            if deviance_sums(guess)[kernel.CLOSENESS] < np.inf:
                search.working = guess
        earlier, search.barrier = plain, search.barrier * SHRINK
    search.barrier = 0.0
    if inside:
        taken, search.iterations, search.rebases = search.iterations - steps, steps, 0
        run = search.converge(search.run())
        search.iterations += taken
        return run, False
    run.sums[: kernel.HEADER] = deviance_sums(search.working)[: kernel.HEADER]
    run.inverse[:] = np.nan
    return run, True
