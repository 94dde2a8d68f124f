"""A maximum on the edge of the valid means, reached from inside along the path of a vanishing barrier.

A row that comes within rounding of the edge before the barrier has vanished is pinned there, and the path goes on
among the coefficients that leave it where it is.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.piece import Piece
from ..._design.blocks import Rows
from ..._diagnose.rank import find_relations, leaving_out
from ..._kernel import kernel
from ..._types import Floats
from ...errors import ConvergenceError
from ...families import Family
from ..run import Run
from ..search import Search
from ..starts import Target
from .inside import become_valid, leave_edge, move_inside
from .touching import GAP_MARGIN, on_edge, touches

FIRST = 1e-2  # the first barrier, beside a typical row's deviance
FIRST_LOCAL = 1e-4  # one that is too weak to push a search off its peak
SHRINK = 0.03  # of the barrier at each stage. A smaller share takes fewer stages, and more steps in each.
TOUCHING = 1e-11  # a gap to the edge, beside the size of eta
VANISHED = 1e-10  # a barrier, beside the first
UNFELT = 1e-16  # one that the rounding of the score would soon hide
FAINT = 1e-5  # one that is weak enough to stop at, if the next stage fails and the gap has settled
SETTLED = 0.9  # A gap that a stage leaves above this share of itself belongs to a row inside.
NEAR = 1e-5  # a gap, beside the size of eta, at which rounding can explain a stage's failure
MOST_PINS = 20  # in one stage
PATIENCE = 20  # iterations of a stage, before it looks for separation
RETREATS = 10.0 ** np.arange(-13, -3)  # shares of the way inside, of which the least that is valid is taken


def _pinned(family: Family, working: Floats, gap: float, wanted: bool, piece: Piece) -> Rows:
    return leaving_out(piece.rows, np.logical_or(*touches(family, working, gap, piece)) != wanted)


def _pin(search: Search, path: Search, gap: float) -> Search | None:
    """The search over the rows beyond that gap, in the directions that leave the others where they are."""
    problem, basis = search.problem, search.simplest_basis
    pinned, others = (
        problem.source.transform(path.basis, partial(_pinned, problem.family, path.working, gap, wanted))
        for wanted in (True, False)
    )
    relations = find_relations(pinned, basis, search.estimated)
    if relations is None:
        return None
    rest, mixed = path.fork(replace(problem, source=others)), np.diff(relations.vectors.indptr) > 1
    if mixed.any():
        columns, working = relations.pivots[mixed], basis.from_plain(relations.vectors[mixed].toarray())
        basis = basis.with_derived(columns, working / working[np.arange(len(columns)), columns, None])
    rest.change_basis(basis)
    rest.free = np.isin(np.arange(len(path.working)), relations.pivots)
    return rest


def _set_out(search: Search, local: bool) -> Search:
    """The first point of the path. It begins well inside, since the edge itself may have stopped the loop."""
    if local:
        leave_edge(search)
    else:
        move_inside(search)
    typical = search.deviance_sums()[kernel.DEVIANCE] / search.problem.source.n
    path = search.fork(search.problem)
    path.barrier = (FIRST_LOCAL if local else FIRST) * (typical or 1.0)
    path.starts = ()
    _advance(path)
    return path


def _advance(path: Search) -> Run:
    path.rebases = 0
    path.patience = PATIENCE
    return path.converge(path.run())


def follow_barrier(search: Search, local: bool = False) -> tuple[Run, bool]:
    """The last run, and whether it ends on the edge. If not, it is an ordinary run from near the maximum.

    A `local` path keeps to the peak that the search is near.
    """
    search.may_stop_at_edge = False
    search.drop_aliases(None)
    search.take_limit(None)
    path, touching = _follow(search, _set_out(search, local))
    steps = path.iterations - search.iterations
    search.basis, search.working = path.basis, path.working
    if touching:
        if not search.is_valid():  # rounding has carried a pinned row across
            if not become_valid(search, RETREATS):
                search.fail(search.run())
            touching = max(touching, GAP_MARGIN / search.deviance_sums()[kernel.CLOSENESS])
        run = on_edge(search, touching)
    else:
        search.starts = (Target.RESPONSE,)
        run = _advance(search)
    search.iterations += steps
    return run, bool(touching)


def _follow(search: Search, path: Search) -> tuple[Search, float]:
    """The end of the path, and the gap within which rows are on the edge, or 0 if none is."""
    first = path.barrier
    earlier = None  # the plain coefficients of the stage before
    last_gap = np.inf
    touching = 0.0
    size = 0.0
    pins = 0  # since the last stage
    while True:
        sums = path.deviance_sums()
        plain = path.basis.to_plain(path.working)
        gap = 1 / sums[kernel.CLOSENESS]
        size = max(size, sums[kernel.ETA_SIZE])
        left = path.barrier / first
        has_settled = gap > SETTLED * last_gap
        if has_settled and left < VANISHED:
            return path, touching
        if left < UNFELT:
            return path, max(touching, GAP_MARGIN * gap)
        if gap > TOUCHING * size:
            ahead = path.fork(path.problem)
            ahead.barrier *= SHRINK
            if earlier is not None:  # near its end the path is straight in the barrier's weight
                guess = path.basis.from_plain(plain + SHRINK * (plain - earlier))
                ahead.working = guess if path.deviance_sums(guess)[kernel.CLOSENESS] < np.inf else ahead.working
            try:
                _advance(ahead)
                path = ahead
                earlier = plain
                last_gap = gap
                pins = 0
                continue
            except ConvergenceError:  # the rounding of eta may be far larger than its size suggests
                if has_settled and left < FAINT:
                    return path, touching
                if gap > NEAR * size:
                    raise
        touching = max(touching, GAP_MARGIN * gap)
        if left < VANISHED or (rest := _pin(search, path, touching)) is None:
            return path, touching
        if (pins := pins + 1) > MOST_PINS:  # each change of basis rounds other rows onto the edge
            path.fail(path.run())
        path = rest
        earlier = None
        last_gap = np.inf
