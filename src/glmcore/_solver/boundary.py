"""A maximum on the edge of the valid means, reached from inside along the path of a vanishing barrier.

A row that comes within rounding of the edge before the barrier has vanished is pinned there, and the path goes on
among the coefficients that leave it where it is.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from .._design.blocks import Rows
from .._kernel import kernel
from .._sources.piece import Piece
from .._types import Floats, Mask
from ..errors import ConvergenceError
from ..families import Family
from .rank import find_relations
from .run import Run, sums_at
from .search import Search
from .shape import means_at_ends
from .starts import Target

SHRINK = 0.03
TOUCHING = 1e-11  # a gap to the edge, beside the size of eta
VANISHED = 1e-10  # a barrier, beside the first
MOST_STAGES = 60


def relative_gap(sums: Floats) -> float:
    nearness = float(sums[kernel.CLOSENESS]) * float(sums[kernel.ETA_SIZE])
    return 1 / nearness if nearness else np.inf


def _touches(family: Family, working: Floats, gap: float, piece: Piece) -> tuple[Mask, Mask]:
    """The rows within that gap of the lower and of the upper edge."""
    eta, (low, high) = piece.predict(working, offset=True), family._model.etas
    return eta - low < gap, high - eta < gap


def _leaving_out(rows: Rows, chosen: Mask) -> Rows:
    return replace(rows, skip=chosen if rows.skip is None else chosen | rows.skip)


def _pinned(family: Family, working: Floats, gap: float, wanted: bool, piece: Piece) -> Rows:
    return _leaving_out(piece.rows, np.logical_or(*_touches(family, working, gap, piece)) != wanted)


def _imperfectly_fitted(family: Family, working: Floats, gap: float, piece: Piece) -> Rows:
    """A row on the edge at its own response has no deviance, though under some links any gap would give it much."""
    (lower, upper), (low, high), y = _touches(family, working, gap, piece), means_at_ends(family), piece.rows.y
    return _leaving_out(piece.rows, lower & (y == low) | upper & (y == high))


def _pin(path: Search, gap: float) -> Search | None:
    """The search over the other rows, with the coefficients that are still free as its only free columns."""
    problem, basis = path.problem, path.basis
    pinned, others = (
        problem.source.transform(basis, partial(_pinned, problem.family, path.working, gap, wanted))
        for wanted in (True, False)
    )
    relations = find_relations(pinned, basis, path.estimated)
    if relations is None:
        return None
    rest = path.fork(replace(problem, source=others))
    mixed = np.diff(relations.vectors.indptr) > 1
    if mixed.any():
        working = basis.from_plain(relations.vectors[mixed].toarray())
        rest.change_basis(basis.with_derived(relations.pivots[mixed], working))
    rest.free = np.isin(np.arange(len(path.working)), relations.pivots)
    return rest


def _set_out(search: Search) -> Search:
    """The first point of the path. It begins well inside, since the edge itself may have stopped the loop."""
    search.move_inside()
    typical = search.deviance_sums()[kernel.DEVIANCE] / search.problem.survey[kernel.TOTAL_WEIGHT]
    barrier, tries = 0.01 * (typical or 1.0), 3
    while True:
        path = search.fork(search.problem)
        path.barrier, path.starts = barrier, ()
        try:
            _advance(path)
            return path
        except ConvergenceError:  # a loss that grows like log(eta) cannot hold a strong barrier
            if not (tries := tries - 1):
                raise
            barrier *= 1e-3


def _advance(path: Search) -> Run:
    path.rebases, path.patience = 0, 20
    return path.converge(path.run())


def follow_barrier(search: Search) -> tuple[Run, bool]:
    """The last run, and whether it ends on the edge. If not, it is an ordinary run from near the maximum."""
    search.may_stop_at_edge = False
    search.drop_aliases(None)
    search.take_limit(None)
    path = _set_out(search)
    earlier, gaps, vanished, touching = None, [np.inf], path.barrier * VANISHED, 0.0
    for _ in range(MOST_STAGES):
        sums, plain = path.deviance_sums(), path.basis.to_plain(path.working)
        gaps.append(relative_gap(sums))
        if gaps[-1] < TOUCHING:
            touching = max(touching, 100 * TOUCHING * sums[kernel.ETA_SIZE])
            if path.barrier < vanished or (rest := _pin(path, touching)) is None:
                break
            path, earlier = rest, None
        elif gaps[-1] > 0.9 * gaps[-2] and path.barrier < vanished * (1 if touching else 1e4):
            break
        if earlier is not None:  # near its end the path is straight in the barrier's weight
            guess = path.basis.from_plain(plain + SHRINK * (plain - earlier))
            if path.deviance_sums(guess)[kernel.CLOSENESS] < np.inf:
                path.working = guess
        earlier, path.barrier = plain, path.barrier * SHRINK
        _advance(path)
    steps = path.iterations - search.iterations
    if not touching:
        search.basis, search.working, search.starts = path.basis, path.working, (Target.RESPONSE,)
        run = _advance(search)
    else:
        search.working = search.basis.from_plain(path.basis.to_plain(path.working))
        run = _on_edge(search, touching)
    search.iterations += steps
    return run, bool(touching)


def _on_edge(search: Search, touching: float) -> Run:
    """A run that holds the deviance, and has no inverse."""
    source, family, basis = search.problem.source, search.problem.family, search.basis
    sums = sums_at(source, family, basis, search.working, kernel.WITH_AUDIT | kernel.WITH_EXPECTED)
    imperfect = source.transform(basis, partial(_imperfectly_fitted, family, search.working, touching))
    losses = [kernel.DEVIANCE, kernel.PEARSON]
    sums[losses] = sums_at(imperfect, family, basis, search.working, kernel.WITH_DEVIANCE)[losses]
    inverse = np.full(len(source.sample(basis).matrix_of(sums).values), np.nan)
    return Run(kernel.CONVERGED, 0, sums, inverse, np.full((3, len(search.working)), np.nan), sums[kernel.FINGERPRINT])
