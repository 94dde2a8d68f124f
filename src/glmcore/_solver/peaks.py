"""Looking for other peaks of a likelihood that is not concave.

Peaks differ in which rows they fit and which they give up. So the search starts again with the rows that bend the
likelihood most made much lighter or heavier, and from each row's own response.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from .._design.blocks import Rows
from .._kernel import kernel
from .._sources.piece import Piece
from .._sources.symmetric import Symmetric
from .._types import Floats
from ..errors import ConvergenceError, InputError
from .edge import become_valid, leave_edge
from .maximum import Peak, climb
from .run import Run
from .search import Search
from .shape import has_one_peak
from .starts import Target

MOST_CELLS_FOR_RIVALS = 50_000  # rows times coefficients: few rows for each are what makes several peaks likely
LONG_CLIMB = 12  # a larger fit that took more passes than this met rows that bend it too
HARMLESS_BEND = 0.1
SUSPECTS = 3
ROUGH_STEPS = 12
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


def _mark_bends(model: kernel.Model, working: Floats, inverse: Symmetric | None, piece: Piece) -> Rows:
    """How far each row takes the curvature from its expectation, as a share of all the information on its own eta.

    Without an inverse, as on an edge, each row's deviance stands in.
    """
    eta = piece.predict(working, offset=True)
    if inverse is None:
        bends = piece.row_values(model, kernel.ROW_DEVIANCE, eta)
    else:
        expected, observed = (piece.row_values(model, what, eta) for what in (kernel.ROW_EXPECTED, kernel.ROW_OBSERVED))
        bends = np.abs(observed - expected) * piece.quadratic_form(inverse)
    bends *= piece.rows.total_weights()
    return replace(piece.rows, marks=np.where(np.isfinite(bends), bends, 0.0))


def _largest(piece: Piece) -> list[float]:
    assert piece.rows.marks is not None
    return list(np.unique(piece.rows.marks)[-SUSPECTS:])


def _reweighted(low: float, high: float, factor: float, piece: Piece) -> Rows:
    rows, bends = piece.rows, piece.rows.marks
    assert bends is not None
    factors = np.where((bends >= low * (1 - 1e-6)) & (bends <= high * (1 + 1e-6)), factor, 1.0)
    return replace(rows, weights=factors if rows.weights is None else factors * rows.weights)


def _starts(search: Search, peak: Peak | None) -> Iterator[Search]:
    """Searches that stand at other starts. There are none if no row bends the likelihood much."""
    problem, basis, inverse = search.problem, search.basis, None
    if peak is not None and not peak.boundary:
        inverse = problem.source.sample(basis).matrix_of(peak.run.sums).like(peak.run.inverse)
    marked = problem.source.transform(basis, partial(_mark_bends, problem.family._model, search.working, inverse))
    suspects = sorted(marked.reduce(basis, _largest), reverse=True)[:SUSPECTS]
    if inverse is not None and suspects[0] < HARMLESS_BEND:
        return
    quiet = replace(problem, control=replace(problem.control, progress=False))
    here = search.fork(quiet)
    here.starts, here.iterations, here.may_stop_at_edge = (), 0, True
    for target in (Target.WEIGHTED_RESPONSE, Target.RESPONSE):
        rival = here.fork(quiet)
        if rival.start_at(target) and (rival.is_valid() or become_valid(rival, 1 - 0.7 ** np.arange(1, 15))):
            yield rival
    leave_edge(here)
    rough = replace(quiet.control, tol=0.1, max_iter=ROUGH_STEPS)
    alone = [] if inverse is None else [(bend, bend) for bend in suspects]  # climbs along an edge are dear
    for (low, high), factor in product([*alone, (suspects[-1], np.inf)], (LIGHTER, HEAVIER)):
        source = marked.transform(basis, partial(_reweighted, low, high, factor))
        rival = here.fork(replace(quiet, source=source, control=rough))
        rival.patience = ROUGH_STEPS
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
