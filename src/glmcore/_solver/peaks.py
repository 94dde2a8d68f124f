"""Looking for other peaks of a likelihood that is not concave.

Peaks differ in which rows they fit and which they give up. So the search starts again with the rows that bend the
likelihood most made much lighter or heavier, and from each row's own response.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._design.blocks import Rows
from .._kernel import kernel
from .._sources.piece import Piece
from .._sources.symmetric import Symmetric
from .._types import Floats
from ..errors import ConvergenceError, InputError
from .maximum import Peak, climb
from .run import Run
from .search import Search
from .shape import has_one_peak
from .starts import Target

MOST_CELLS_FOR_RIVALS = 50_000  # rows times coefficients: few rows for each are what makes several peaks likely
LONG_CLIMB = 12  # a larger fit that took more passes than this met rows that bend it too
HARMLESS_BEND = 0.1
SUSPECTS = 3
LIGHTER, HEAVIER = 1e-3, 30.0
COMPARABLE = 30.0  # a difference of deviance, in rows' worth
SAME_PEAK = 1e-7  # a relative difference of deviance


def find_maximum(search: Search, run: Run) -> Peak:
    """After the search's first run: the highest peak that can be found. Its search counts those that were met."""
    if not _may_have_rivals(search):
        return climb(search, run)
    try:
        first = climb(search, run)
    except ConvergenceError as error:  # perhaps on a plateau, with a peak elsewhere
        if not _is_small(search):
            raise
        return _highest(search, None, error)
    return highest_from(first)


def highest_from(first: Peak) -> Peak:
    """This peak, or a higher one."""
    search = first.search
    if not (_may_have_rivals(search) and first.deviance > 0):
        return first
    if _is_small(search) or (search.iterations > LONG_CLIMB and not first.boundary):
        return _highest(search, first, None)
    return first


def _may_have_rivals(search: Search) -> bool:
    """A start that the caller gave chooses the peak."""
    return search.problem.control.start is None and not has_one_peak(search.problem.family)


def _is_small(search: Search) -> bool:
    return 0 < search.problem.source.n * len(search.working) <= MOST_CELLS_FOR_RIVALS


def _bends(model: kernel.Model, working: Floats, inverse: Symmetric | None, piece: Piece) -> Floats:
    """How far each row takes the curvature from its expectation, as a share of all the information on its own eta.

    Without an inverse, as on an edge, each row's deviance stands in.
    """
    eta, weights = piece.predict(working, offset=True), piece.rows.total_weights()
    if inverse is None:
        bends = piece.row_values(model, kernel.ROW_DEVIANCE, eta)
    else:
        expected, observed = (piece.row_values(model, what, eta) for what in (kernel.ROW_EXPECTED, kernel.ROW_OBSERVED))
        bends = np.abs(observed - expected) * piece.quadratic_form(inverse)
    bends *= weights
    return np.where(np.isfinite(bends), bends, 0.0)


def _largest(bends: partial[Floats], piece: Piece) -> list[float]:
    return list(np.unique(bends(piece))[-SUSPECTS:])


def _reweighted(bends: partial[Floats], low: float, high: float, factor: float, piece: Piece) -> Rows:
    values, rows = bends(piece), piece.rows
    factors = np.where((values >= low * (1 - 1e-6)) & (values <= high * (1 + 1e-6)), factor, 1.0)
    return replace(rows, weights=factors if rows.weights is None else factors * rows.weights)


def _quiet_fork(search: Search) -> Search:
    problem = search.problem
    rival = search.fork(replace(problem, control=replace(problem.control, progress=False)))
    rival.starts, rival.iterations, rival.may_stop_at_edge = (), 0, True
    return rival


def _starts(search: Search, peak: Peak | None) -> Iterator[Search]:
    """Searches that stand at other starts. There are none if no row bends the likelihood much."""
    problem, basis = search.problem, search.basis
    inverse = None
    if peak is not None and not peak.boundary:
        inverse = problem.source.sample(basis).matrix_of(peak.run.sums).like(peak.run.inverse)
    bends = partial(_bends, problem.family._model, search.working, inverse)
    suspects = sorted(problem.source.reduce(basis, partial(_largest, bends)), reverse=True)[:SUSPECTS]
    if inverse is not None and suspects[0] < HARMLESS_BEND:
        return
    for target in (Target.WEIGHTED_RESPONSE, Target.RESPONSE):
        if (rival := _quiet_fork(search)).start_towards(target):
            yield rival
    rough = replace(problem.control, tol=0.01, max_iter=12, progress=False)
    alone = [] if inverse is None else [(bend, bend) for bend in suspects]  # climbs along an edge are dear
    for low, high in [*alone, (suspects[-1], np.inf)]:
        for factor in (LIGHTER, HEAVIER):
            source = problem.source.transform(basis, partial(_reweighted, bends, low, high, factor))
            (rival := _quiet_fork(search)).leave_edge()
            quiet, rival.problem, rival.patience = rival.problem, replace(problem, source=source, control=rough), 12
            rival.run()
            rival.problem, rival.iterations = quiet, 0
            yield rival


def _highest(search: Search, first: Peak | None, error: ConvergenceError | None) -> Peak:
    """A climb that fails above every peak shows that none is the maximum, and its error is raised.

    Where there are edges it has met a corner that float64 cannot resolve, which counts as one more peak.
    """
    with np.errstate(all="ignore"):
        search.limit_is_settled |= first is not None
        peaks = [] if first is None else [first]
        beyond = np.inf if error is None else search.deviance_sums()[kernel.DEVIANCE]
        for rival in _starts(search, first):
            try:
                peaks.append(climb(rival, rival.run(), local=True))
            except InputError:
                continue
            except ConvergenceError as failure:
                if rival.is_valid() and (reached := rival.deviance_sums()[kernel.DEVIANCE]) < beyond:
                    error, beyond = failure, reached
    best = None
    for peak in peaks:
        best = peak if best is None or peak.deviance < best.deviance * (1 - 1e-9) else best
    is_passed = best is None or beyond < best.deviance * (1 + (-SAME_PEAK if first else 1e-9))
    if error is not None and is_passed and (first is None or not search.has_edge):
        raise error
    assert best is not None
    heights = np.sort([peak.deviance for peak in peaks])
    if best is first:  # peaks far below it cast no doubt on it
        heights = heights[heights <= best.deviance * (1 + COMPARABLE / search.problem.survey[kernel.OBSERVATIONS])]
    best.search.peaks = 1 + int(is_passed) + int((np.diff(heights) > SAME_PEAK * heights[1:] + _rounding(best)).sum())
    return best


def _rounding(peak: Peak) -> float:
    """Of a deviance near 0, where eta is known to about 1e-10 of its size."""
    sums = peak.run.sums
    return 0.0 if peak.boundary else float(sums[kernel.WEIGHT] * (1e-10 * sums[kernel.ETA_SIZE]) ** 2)
