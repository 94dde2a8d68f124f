"""Looking for other peaks of a likelihood that is not concave.

Peaks differ in which rows they fit and which they give up. So the search starts again with the rows that bend the
likelihood most made much lighter or heavier, and from each row's own response. On many rows it does so on a sketch of
them, and all rows then climb from what it found.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from .._data.basis import HALF_MOVE, Basis
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Rows
from .._diagnose.rank import unit_gram
from .._diagnose.shape import has_one_peak
from .._kernel import kernel
from .._linalg.symmetric import Inverse, Symmetric
from .._types import Array, Floats
from ..errors import ConvergenceError, InputError
from ..families import Family
from .edge import become_valid, leave_edge
from .maximum import Peak, climb
from .run import Run
from .search import Search
from .sketch import draw_sketch
from .starts import Target

SUSPECTS = 3  # rows that are always reweighted one at a time
MOST_SUSPECTS = 30  # since each costs two climbs
LARGE_BEND = 0.1  # of the curvature in a row's own eta. A row that bends it less is no further suspect.
SUSPECT_SHARES = (0.01, 0.1)  # of the observations, that are reweighted together
LIGHTER = 1e-3  # the factor that makes a row let go of the fit
HEAVIER = 30.0  # and one that draws the fit to it
LEFT_OUT = 1e-9  # not 0, so that those rows keep valid means
ROUGH_STEPS = 12  # under those weights, which only have to leave the old peak
SKETCH_ROWS = 1000  # a group of a few in a thousand is then still seen
SKETCH_ROWS_A_COEFFICIENT = 15  # With fewer, its peaks would be those of its own noise.
WORTH_SKETCHING = 4  # times the sketch's rows
ROWS_FOR_RIVALS = 5  # a column. With fewer, a plain fit's peaks are no guide to those of a penalised or larger model.
MOST_CANDIDATES = 3  # that all rows climb from
SKETCH_TOL = 1e-2  # standard errors
SAME_ON_SKETCH = 1e-4  # a relative difference of deviance, which that tolerance can leave
SKETCH_NOISE = 0.25  # a relative error that the sketch's deviance may have
COMPARABLE = 30.0  # a difference of deviance, in rows' worth
SAME_PEAK = 1e-7  # a relative difference of deviance
TIED = 1e-9  # one that is only rounding
ETA_ERROR = 1e-10  # relative, in a fit that is nearly perfect
ROUGH_TOL = 0.1  # standard errors
SAME_MARK = 1e-6  # a relative difference, since rows that are read again are marked again
WAY_INSIDE = 1 - 0.7 ** np.arange(1, 15)  # the shares of it that an invalid start tries


def find_maximum(search: Search, run: Run) -> Peak:
    """After the search's first run: the highest peak that can be found. Its search counts those that were met."""
    if not _may_have_rivals(search):
        return climb(search, run)
    try:
        first = climb(search, run)
    except ConvergenceError as error:
        return _after_failure(search, error)
    return highest_from(first)


def highest_from(first: Peak) -> Peak:
    """This peak, or a higher one."""
    search = first.search
    if not (_may_have_rivals(search) and first.size > 0 and len(search.working)):
        return first
    return _above_first(first)


def lower_peaks(best: Peak) -> list[Peak]:
    """The highest few that differ from it and from each other."""
    found = [best]
    for peak in sorted(_climb_rivals(best.search, best)[0], key=lambda each: each.deviance):
        if peak.deviance > found[-1].deviance + SAME_ON_SKETCH * best.size:
            found.append(peak)
    return found[1 : 1 + MOST_CANDIDATES]


def _may_have_rivals(search: Search) -> bool:
    return not (search.problem.control.chooses_peak or has_one_peak(search.problem.family))


def _inverse_at(peak: Peak | None) -> Inverse | None:
    if peak is None or peak.boundary or peak.run.inverse is None:
        return None
    return peak.search.problem.source.sample(peak.search.basis).matrix_of(peak.run.sums).with_inverse(peak.run.inverse)


def _bends(model: kernel.Model, eta: Floats, variances: Floats | None, piece: Piece) -> Floats:
    """How far a unit of each row's weight takes the curvature from its expectation, beside what is known of its eta.

    Without the variances of eta, as on an edge, each row's deviance stands in.
    """
    if variances is None:
        return piece.row_values(model, kernel.ROW_DEVIANCE, eta)
    expected, observed = (piece.row_values(model, what, eta) for what in (kernel.ROW_EXPECTED, kernel.ROW_OBSERVED))
    return np.abs(observed - expected) * variances


def _weighted(values: Floats | float, weights: Array) -> Floats:
    product = values * weights
    return np.where(np.isfinite(product), product, 0.0).clip(0)


def _mark_bends(family: Family, working: Floats, inverse: Inverse | None, piece: Piece) -> Rows:
    """Mark each row with the bend of one of its repeats."""
    variances = None if inverse is None else piece.quadratic_form(inverse)
    bends = _bends(family._model, piece.predict(working, offset=True), variances, piece)
    return replace(piece.rows, marks=_weighted(bends, replace(piece.rows, freq_weights=None).total_weights()))


def _mark_distances(metric: Symmetric, piece: Piece) -> Rows:
    """Mark each row with its distance from the centre. A cluster of far rows can hide its own bends."""
    return replace(piece.rows, marks=_weighted(piece.quadratic_form(metric), piece.rows.total_weights() > 0))


def _standardising(search: Search) -> Symmetric:
    """The metric in which every column has the same size."""
    gram = unit_gram(search.problem.source, search.basis)[0]
    squares = gram.diagonal()
    scales = np.divide(1.0, squares, out=np.zeros(len(squares)), where=squares > 0)
    head = np.flatnonzero(~gram.in_tail)
    block = np.zeros((len(scales), len(head)))
    block[head, np.arange(len(head))] = scales[head]
    return gram.with_entries(block, scales[gram.in_tail])


def _importance(family: Family, basis: Basis, working: Floats, inverse: Inverse | None, piece: Piece) -> list[Floats]:
    """A row can make a peak by its weight, its misfit, its bend, or its distance from the others."""
    if not basis.layout.is_plain:  # Its peaks differ in what they make of the zeros.
        return [_weighted(measure, piece.rows.total_weights()) for measure in (1.0, 1.0 * (piece.rows.y == 0))]
    model = family._model
    eta = piece.predict(working, offset=True)
    measures: list[Floats | float] = [1.0, piece.row_values(model, kernel.ROW_DEVIANCE, eta)]
    if inverse is not None:
        variances = piece.quadratic_form(inverse)
        measures += [variances, _bends(model, eta, variances, piece)]
    weights = piece.rows.total_weights()
    if basis.direction is not None:  # Separated rows take no part, and would only fill the sketch.
        weights = weights * (np.abs(piece.predict(basis.from_plain(basis.direction))) < HALF_MOVE)
    return [_weighted(measure, weights) for measure in measures]


def _marks_and_repeats(piece: Piece) -> list[Floats]:
    rows = piece.rows
    assert rows.marks is not None
    repeats = np.ones(len(rows.marks)) if rows.freq_weights is None else rows.freq_weights
    return [np.array([rows.marks, repeats])[:, rows.marks > 0]]


def _suspects(marked: Source, basis: Basis, one_by_one: bool) -> list[tuple[float, float]]:
    """Ranges of the marks, for the rows to reweight: each of the highest few, those together, and larger groups."""
    marks, repeats = np.hstack(marked.reduce(basis, _marks_and_repeats))
    if not len(marks):
        return []
    distinct = np.unique(marks)
    highest = distinct[-SUSPECTS:].tolist()
    singles = [mark for mark in distinct[-MOST_SUSPECTS:].tolist() if mark > LARGE_BEND or mark in highest]
    shares = np.quantile(marks, 1 - np.array(SUSPECT_SHARES), weights=repeats, method="inverted_cdf").tolist()
    groups = [(low, np.inf) for low in {highest[0], *shares} if low <= highest[0]]
    return [(mark, mark) for mark in reversed(singles) if one_by_one] + sorted(groups, reverse=True)


def _reweighted(low: float, high: float, factor: float, piece: Piece) -> Rows:
    rows = piece.rows
    marks = piece.rows.marks
    assert marks is not None
    factors = np.where((marks >= low * (1 - SAME_MARK)) & (marks <= high * (1 + SAME_MARK)), factor, 1.0)
    return replace(rows, freq_weights=factors if rows.freq_weights is None else factors * rows.freq_weights)


def _with_bends_reweighted(search: Search, inverse: Inverse | None) -> Iterator[Source]:
    """The rows, with some that may hold the fit on its peak made much lighter or heavier."""
    basis = search.basis
    bent = search.problem.source.transform(basis, partial(_mark_bends, search.problem.family, search.working, inverse))
    suspects = _suspects(bent, basis, one_by_one=inverse is not None)  # climbs along an edge are dear
    for (low, high), factor in product(suspects, (LIGHTER, HEAVIER)):
        yield bent.transform(basis, partial(_reweighted, low, high, factor))


def _without_far_rows(search: Search, inverse: Inverse | None) -> Iterator[Source]:
    basis = search.basis
    for metric in filter(None, (_standardising(search), inverse)):
        far = search.problem.source.transform(basis, partial(_mark_distances, metric))
        for low, high in _suspects(far, basis, one_by_one=False)[-1:]:
            yield far.transform(basis, partial(_reweighted, low, high, LEFT_OUT))


def _quiet_fork(search: Search) -> Search:
    """A search from the same place that reports no progress and has no other start to fall back on."""
    problem = search.problem
    fork = search.fork(replace(problem, control=replace(problem.control, progress=False)))
    fork.starts = ()
    fork.iterations = 0
    fork.may_stop_at_edge = True
    return fork


def _at_responses(here: Search) -> Iterator[Search]:
    for target in (Target.WEIGHTED_RESPONSE, Target.RESPONSE):
        rival = here.fork(here.problem)
        if rival.start_at(target) and (rival.is_valid() or become_valid(rival, WAY_INSIDE)):
            yield rival


def _starts(search: Search, peak: Peak | None) -> Iterator[Search]:
    """Searches that stand at other starts."""
    here = _quiet_fork(search)
    problem = here.problem
    inverse = _inverse_at(peak)
    if (own := here.own_starts()) is not None:
        yield from own
        reweighted = _without_far_rows(search, None)
    else:
        yield from _at_responses(here)
        reweighted = chain(_with_bends_reweighted(search, inverse), _without_far_rows(search, inverse))
    leave_edge(here)
    rough = replace(problem.control, tol=ROUGH_TOL, max_iter=ROUGH_STEPS)
    for source in reweighted:
        rival = here.fork(replace(problem, source=source, control=rough))
        rival.patience = ROUGH_STEPS
        rival.run(subsample=True)
        rival.problem = problem
        rival.iterations = 0
        yield rival


def _peaks_from(starts: Iterable[Search]) -> Iterator[Peak]:
    for start in starts:
        with suppress(InputError, ConvergenceError):
            yield climb(start, start.run(subsample=True), local=True)


def _candidates(search: Search, peak: Peak | None, size: int) -> Iterator[Search]:
    """Searches of all rows that stand at the sketch's other peaks, the highest first."""
    here = _quiet_fork(search)
    problem = here.problem
    importance = partial(_importance, problem.family, search.basis, search.working, _inverse_at(peak))
    rows = draw_sketch(problem.source, search.basis, importance, size)
    sketch = here.fork(replace(problem, source=rows, control=replace(problem.control, tol=SKETCH_TOL)))
    sketch.limit_is_settled = True
    own = next(_peaks_from([sketch.fork(sketch.problem)]), None)
    found = sorted(_peaks_from(_starts(own.search if own else sketch, own)), key=lambda each: each.deviance)
    seen = [own.deviance] if own and peak else []
    highest_useful = own.deviance + SKETCH_NOISE * own.size if own and peak else np.inf
    for candidate in found:
        is_new = not np.isclose(candidate.deviance, seen, 0, SAME_ON_SKETCH * candidate.size).any()
        if is_new and candidate.deviance < highest_useful and len(seen) <= MOST_CANDIDATES:
            seen.append(candidate.deviance)
            rival = here.fork(problem)
            rival.stand_with(candidate.search)
            if rival.is_valid() or become_valid(rival, WAY_INSIDE):
                yield rival


def _rivals(search: Search, peak: Peak | None) -> Iterator[Search]:
    source = search.problem.source
    size = max(SKETCH_ROWS, SKETCH_ROWS_A_COEFFICIENT * len(search.working))
    is_small = source.n <= WORTH_SKETCHING * size and source.is_at_hand
    return _starts(search, peak) if is_small else _candidates(search, peak, size)


class _Failure(NamedTuple):
    """A climb that found no peak, and the deviance that it had reached."""

    error: ConvergenceError
    deviance: float


@np.errstate(all="ignore")
def _climb_rivals(search: Search, first: Peak | None) -> tuple[list[Peak], list[_Failure]]:
    peaks = []
    failures = []
    for rival in _rivals(search, first):
        try:
            peaks.append(climb(rival, rival.run(), local=True))
        except InputError:
            continue
        except ConvergenceError as error:
            if rival.is_valid():
                failures.append(_Failure(error, rival.deviance_sums()[kernel.DEVIANCE]))
    return peaks, failures


def _best(peaks: list[Peak]) -> Peak:
    """The earliest of the highest, so that a tie goes to the usual start."""
    least = min(peak.deviance for peak in peaks)
    return next(peak for peak in peaks if not least < peak.deviance - TIED * peak.size)


def _count(peaks: list[Peak], best: Peak, most_deviance: float) -> int:
    """How many different peaks there are, down to that deviance."""
    heights = np.sort([peak.deviance for peak in peaks if peak.deviance <= most_deviance])
    return 1 + int((np.diff(heights) > SAME_PEAK * np.maximum(heights[1:], best.size) + _rounding(best)).sum())


def _above_first(first: Peak) -> Peak:
    """A climb that fails above every peak shows that none is the maximum, and its error is raised.

    Where there are edges it has met a corner that float64 cannot resolve, which counts as one more peak.
    """
    search = first.search
    search.limit_is_settled = True
    rivals, failures = _climb_rivals(search, first)
    peaks = [first, *rivals]
    best = _best(peaks)
    higher = [failure for failure in failures if failure.deviance < best.deviance - SAME_PEAK * best.size]
    if higher and not search.has_corners:
        raise min(higher, key=lambda failure: failure.deviance).error
    # Peaks far below the usual start's cast no doubt on it.
    most_deviance = best.deviance + COMPARABLE * best.size / search.problem.observations if best is first else np.inf
    best.search.peaks = _count(peaks, best, most_deviance) + bool(higher)
    return best


@np.errstate(all="ignore")
def _after_failure(search: Search, error: ConvergenceError) -> Peak:
    """The usual start may have led to a plateau. A peak elsewhere stands only if it is above every failed climb."""
    own = _Failure(error, search.deviance_sums()[kernel.DEVIANCE])
    peaks, failures = _climb_rivals(search, None)
    highest = min([own, *failures], key=lambda failure: failure.deviance)
    if not peaks or highest.deviance < (best := _best(peaks)).deviance + TIED * best.size:
        raise highest.error
    best.search.peaks = _count(peaks, best, np.inf)
    return best


def _rounding(peak: Peak) -> float:
    """The rounding error of a deviance near 0."""
    sums = peak.run.sums
    return 0.0 if peak.boundary else float(sums[kernel.WEIGHT] * (ETA_ERROR * sums[kernel.ETA_SIZE]) ** 2)
