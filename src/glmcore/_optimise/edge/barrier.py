"""A maximum on the edge of the valid means, reached from inside along the path of a vanishing barrier.

A row that comes within rounding of the edge before the barrier has vanished is pinned there, and the path goes on
among the coefficients that leave it where it is.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.piece import Piece
from ..._design.blocks import Rows
from ..._diagnose.rank import find_relations, leaving_out
from ..._kernel import kernel
from ..._types import Floats
from ...errors import ConvergenceError
from ...families import Family
from ..run import Run
from ..search import TOUCHING, Search
from ..starts import Target
from .inside import become_valid, leave_edge, move_inside
from .touching import GAP_MARGIN, on_edge, touches

FIRST = 1e-2  # the first barrier, beside a typical row's deviance
FIRST_LOCAL = 1e-4  # one that is too weak to push a search off its peak
SHRINK = 0.03  # of the barrier at each stage. A smaller share takes fewer stages, and more steps in each.
OFFSET_ROUNDING = 1e-14  # a gap to the edge, beside the mean offset, which the columns may all but cancel
VANISHED = 1e-10  # a barrier, beside the first
UNFELT = 1e-16  # one that the rounding of the score would soon hide
UNPINNED = 1e-7  # one below which a search that cannot pin rows ends, since its matrix would lose too many digits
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
    problem = search.problem
    basis = search.simplest_basis
    pinned, others = (
        problem.source.transform(path.basis, partial(_pinned, problem.family, path.working, gap, wanted))
        for wanted in (True, False)
    )
    relations = find_relations(pinned, basis, search.estimated)
    if relations is None:
        return None
    rest = path.fork(replace(problem, source=others))
    mixed = np.diff(relations.vectors.indptr) > 1
    if mixed.any():
        columns = relations.pivots[mixed]
        working = basis.from_plain(relations.vectors[mixed].toarray())
        basis = basis.with_derived(columns, working / working[np.arange(len(columns)), columns, None])
    rest.change_basis(basis)
    rest.free = np.isin(np.arange(len(path.working)), relations.pivots)
    return rest


class Stage(NamedTuple):
    """A maximum on the path."""

    search: Search
    run: Run
    earlier: Floats | None = None  # the plain coefficients of the stage before, if it had the same pins

    def ahead(self, share: float) -> Floats:
        """Working coefficients that share of the way to no barrier, if they are valid. There the path is straight."""
        search = self.search
        if self.earlier is None:
            return search.working.copy()
        plain = search.basis.to_plain(search.working)
        guess = search.confined(search.basis.from_plain(plain + share * SHRINK / (1 - SHRINK) * (plain - self.earlier)))
        return guess if search.deviance_sums(guess)[kernel.CLOSENESS] < np.inf else search.working.copy()

    def next(self) -> Stage:
        search = self.search.fork(self.search.problem)
        search.barrier *= SHRINK
        search.working = self.ahead(1 - SHRINK)
        return Stage(search, _advance(search), self.search.basis.to_plain(self.search.working))


def _advance(search: Search) -> Run:
    search.rebases = 0
    search.patience = PATIENCE
    return search.converge(search.run())


def _first_stage(search: Search, strength: float) -> Stage:
    typical = search.deviance_sums()[kernel.DEVIANCE] / search.problem.source.n
    first = search.fork(search.problem)
    first.barrier = strength * (typical or 1.0)
    first.starts = ()
    first.may_stop_at_edge = False
    return Stage(first, _advance(first))


def follow_path(search: Search, strength: float = FIRST) -> tuple[Stage, float]:
    """The last stage, and the gap within which rows are on the edge, or 0 if none is. The search itself stays."""
    stage = _first_stage(search, strength)
    first = stage.search.barrier
    weakest = UNFELT if search.may_mix_columns else UNPINNED
    rounding = OFFSET_ROUNDING * abs(search.problem.survey[kernel.TOTAL_OFFSET]) / search.problem.total_weight
    last_gap = np.inf
    touching = 0.0
    size = 0.0
    pins = 0  # since the last stage
    while True:
        sums = stage.search.deviance_sums()
        gap = 1 / sums[kernel.CLOSENESS]
        size = max(size, sums[kernel.ETA_SIZE])
        left = stage.search.barrier / first
        has_settled = gap > SETTLED * last_gap
        if has_settled and left < max(VANISHED, weakest):
            return stage, touching
        if left < weakest:
            return stage, max(touching, GAP_MARGIN * gap)
        if gap > max(TOUCHING * size, rounding):
            try:
                stage = stage.next()
            except ConvergenceError:  # The rounding of eta may be far larger than its size suggests.
                if has_settled and left < FAINT:
                    return stage, touching
                if gap > NEAR * size:
                    raise
            else:
                last_gap = gap
                pins = 0
                continue
        # A change of basis can round other rows onto the edge, so each further pin reaches twice as far.
        touching = max(2 * touching if pins else touching, GAP_MARGIN * gap)
        rest = _pin(search, stage.search, touching) if search.may_mix_columns and left >= VANISHED else None
        if rest is None:
            return stage, touching
        pins += 1
        if pins > MOST_PINS:
            stage.search.fail(stage.run)
        stage = Stage(rest, stage.run)
        last_gap = np.inf


def follow_barrier(search: Search, local: bool = False) -> tuple[Run, bool]:
    """The last run, and whether it ends on the edge. If not, it is an ordinary run from near the maximum.

    The path begins well inside, since the edge itself may have stopped the loop. A `local` one keeps to its peak.
    """
    search.may_stop_at_edge = False
    search.drop_aliases(None)
    search.take_limit(None)
    if local:
        leave_edge(search)
    else:
        move_inside(search)
    stage, touching = follow_path(search, FIRST_LOCAL if local else FIRST)
    steps = stage.search.iterations - search.iterations
    search.basis = stage.search.basis
    search.working = stage.search.working
    if touching:
        if not search.is_valid():  # Rounding has carried a pinned row across.
            if not become_valid(search, RETREATS):
                search.fail(search.run())
            touching = max(touching, GAP_MARGIN / search.deviance_sums()[kernel.CLOSENESS])
        run = on_edge(search, touching)
    else:
        search.starts = (Target.RESPONSE,)
        run = _advance(search)
    search.iterations += steps
    return run, bool(touching)
