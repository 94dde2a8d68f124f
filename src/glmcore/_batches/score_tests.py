"""Rao's test for each column of a scan, from the null fit alone."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._api.conclude import fit_in_memory
from .._types import Array, Indices
from ..errors import ConvergenceError, InputError
from .null_fit import NullFit, Projection
from .progress import Progress
from .results import Results
from .running import in_threads, split
from .saddle_point import has_skewed_tails, two_sided_pvalue
from .scans import Scan
from .status import Status

VALUES_IN_A_CHUNK = 2**19  # enough for efficient matrix products, in a few megabytes a thread
NORMAL_UP_TO = 2.0  # in |z|: the normal serves in the middle, and a saddle point costs several passes


def null_for_scores(scan: Scan, gaps: Array | None = None) -> NullFit:
    fit = fit_in_memory(scan.request, scan.without(gaps), quiet=True)
    fit._allow_inference("A score test")
    return NullFit(fit)


def _saddle_point(null: NullFit, found: Projection, j: int) -> float:
    mu, weights, slopes = null.for_tilting
    residual = null.residuals(found, np.array([j]))[:, 0]
    dispersion = null.fit.dispersion
    score = found.score[j] / dispersion
    variance = found.information[j] / dispersion
    return two_sided_pvalue(null.fit.family, mu, weights, residual * slopes, score, variance)


@np.errstate(all="ignore")
def _test(null: NullFit, results: Results, which: Indices, columns: Array) -> None:
    found = null.project(columns)
    fit = null.fit
    information = np.where(found.information > 0, found.information, np.nan)
    results.roots[which, -1] = found.score / np.sqrt(information)
    if has_skewed_tails(fit.family):
        for j in np.flatnonzero(found.score**2 > NORMAL_UP_TO**2 * information * fit.dispersion).tolist():
            results.saddle_point[which[j]] = _saddle_point(null, found, j)
    results.set_scale(which, fit)
    results.aliased[which, :-1] = fit.aliased
    results.separated[which, :-1] = fit.separated
    results.aliased[which, -1] = np.isnan(information)
    aliased = np.where(results.aliased[which].any(axis=1), Status.ALIASED, Status.OK)
    results.status[which] = Status.SEPARATED if fit.separated.any() else aliased
    for k in which[~np.isfinite(found.information)].tolist():
        results.aliased[k, -1] = False
        results.set_failure(k, InputError("This column of G has no values, or some too large to square. Correct it."))


def _test_complete(scan: Scan, results: Results, which: Indices) -> None:
    assert scan.null is not None
    chunk = scan.chunk(which)
    results.dropped[which] = chunk.dropped()
    if "skip" in chunk.each:
        chunk = chunk.part(results.dropped[which] == 0)
    _test(scan.null, results, chunk.which, chunk.each["column"])


def score_alone(scan: Scan, k: int, results: Results, row: int) -> None:
    """Column k against a null fit of its own, into that row of the results."""
    column, gaps = scan.read(np.array([k]))
    try:
        _test(null_for_scores(scan, None if gaps is None else gaps[:, 0]), results, np.array([row]), column)
    except (ConvergenceError, InputError) as error:
        results.set_failure(row, error)


def score_tests(scan: Scan, progress: Progress) -> Results:
    """A column that drops rows of its own is tested against the null fit of the rows that are left."""
    results = Results(len(scan.labels), len(scan.names))
    everything = np.arange(len(scan.labels))
    chunks = split(everything, scan.row_counts(), VALUES_IN_A_CHUNK)
    in_threads(partial(_test_complete, scan, results), chunks, results, scan.request.control.threads, progress)
    for k in results.pending(everything).tolist():
        score_alone(scan, k, results, k)
        progress.add(1)
    return results
