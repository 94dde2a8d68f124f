"""The three public functions: their arguments, checked and made into a batch."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from .._api.conclude import Request, fit_in_memory
from .._data.reading import is_lazy
from .._design.checks import explain_bad_values
from .._design.columns.tables import check_row_labels, open_table
from .._design.columns.values import Factor, as_factor, either
from .._design.columns.vectors import check_length, read_column
from .._design.counts import warn_of_fractions
from .._design.missing import Gaps
from .._design.per_row import gather, read_per_row, refuse_unexposed_events
from .._design.prepare import prepare
from .._design.schema import Prepared
from .._diagnose.shape import has_one_peak
from .._messages import choose
from .._optimise.control import Options, read_options
from ..errors import ConvergenceError, InputError
from ..families import Family, get_family
from ..links import Link
from .batch import Batch
from .columns import column_labels, is_dask_array, read_columns
from .doubts import run_with_tests
from .fits import Fits, Runner
from .groups import Groups
from .null_fit import NullStarts
from .progress import Progress, reporting
from .reduced import has_likelihood_ratios
from .responses import Responses
from .results import Results
from .running import Work, kernel_family, run_here
from .scans import Candidates, Scan
from .score_tests import null_for_scores, score_tests
from .status import warn_once

CANONICAL_PASSES, OTHER_PASSES = 2, 3  # of a typical fit in a scan from the null fit's start, which size its chunks


def _request(family: str | Family, link: str | Link | None, options: Options, penalty: Any, bounds: Any) -> Request:
    request = Request(get_family(family, link), read_options(options), penalty, bounds)
    request.family._require_one_mean("A batch", "Call fit for each model.")
    return request


def _per_row(*arguments: Any) -> dict[str, Any]:
    given = gather(*arguments)
    if "sampling_weights" in given:
        raise InputError("sampling_weights need robust errors, which a batch does not give. Call fit for each model.")
    return given


def _in_memory(**arguments: Any) -> None:
    for name, value in arguments.items():
        if is_lazy(value):
            raise InputError(f"In a batch, {name} must be in memory. Compute or collect it first.")


def _check_labels(X: Any, **others: Any) -> None:
    check_row_labels(X, open_table(X, "X"), others)


def _noting_fractions(work: Work, batch: Batch, progress: Progress) -> Results:
    """The work's results. The counts are looked at where the work is done, so that no response has to travel."""
    results = work(batch, progress)
    results.has_fractions = batch.has_fractions()
    return results


def _finish(batch: Batch, request: Request, work: Work = run_with_tests, runner: Runner = run_here) -> Fits:
    with reporting(request.control.progress, len(batch.labels)) as progress:
        results = runner(partial(_noting_fractions, work), batch, progress)
    if results.has_fractions:
        warn_of_fractions(request.family)
    warn_once(results.status, batch.labels, results.errors, results.dropped, results.has_peaks)
    return Fits(batch, results, None if work is score_tests else runner)


def _read_each(values: Any, name: str) -> tuple[Any, Any]:
    """A matrix with a column for each fit, and the fits' labels."""
    if not is_dask_array(values):
        _in_memory(**{name: values})
    matrix = read_columns(values, name)
    if not matrix.shape[1]:
        raise InputError(f"{name} has no columns, so there is nothing to fit. Check any filter applied to it.")
    return matrix, column_labels(values, name, matrix.shape[1])


def _check_rows(matrix: Any, name: str, n: int) -> None:
    if matrix.shape[0] != n:
        hint = " Transpose it." if matrix.shape[1] == n else ""
        raise InputError(f"{name} has {matrix.shape[0]:,} rows, but X has {n:,}. Give it a column for each fit.{hint}")


def _each_response(Y: Any, labels: Any, vectors: dict[str, Any]) -> dict[str, Any]:
    """Take the weights and offsets that have a column for each response out of `vectors`."""
    matrices = {"y": Y}
    for name in ("weights", "offset"):
        if name not in vectors or np.isscalar(vectors[name]) or getattr(vectors[name], "ndim", 2) < 2:
            continue
        matrix, headings = _read_each(vectors[name], name)
        if matrix.shape[1] == 1:
            continue
        if matrix.shape != Y.shape:
            raise InputError(f"{name} has shape {matrix.shape}. Give one value a row, or Y's shape, {Y.shape}.")
        if not np.array_equal(headings, labels) and sorted(map(str, headings)) == sorted(map(str, labels)):
            raise InputError(f"{name} has the columns of Y in another order. Put them in the same order.")
        matrices[name] = matrix
        del vectors[name]
    return matrices


def fit_many(
    X: Any,
    Y: Any,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    penalty: Any = None,
    bounds: Any = None,
    **options: Unpack[Options],
) -> Fits:
    """Fit each column of Y, which is dense, sparse, a table or a Dask array, on X. The keywords are those of `fit`.

    `weights` and `offset` have one value a row, or Y's shape. A fit that fails sets its `status`, and the others go on.
    """
    request = _request(family, link, options, penalty, bounds)
    if request.family.success is not None:
        raise InputError("fit_many reads numbers, not labels. Give Y == success, and leave success= out.")
    _in_memory(X=X)
    vectors = _per_row(weights, freq_weights, sampling_weights, offset, exposure, subset)
    _check_labels(X, Y=Y, **vectors)
    matrix, labels = _read_each(Y, "Y")
    if len(getattr(X, "shape", ())):
        _check_rows(matrix, "Y", X.shape[0])
    matrices = _each_response(matrix, labels, vectors)
    blank = np.broadcast_to(0.0, matrix.shape[0])
    prepared = prepare(
        X, blank, request.family, intercept=intercept, missing=missing, coverage=request.coverage, **vectors
    )
    explain_bad_values(replace(prepared, rows=replace(prepared.rows, y=None)), request.family)
    if "exposure" in vectors:
        read = {name: read_per_row(name, values, name, len(blank)) for name, values in vectors.items()}
        refuse_unexposed_events(matrix, read, "Y", prepared.labels)
    batch = Responses(request, prepared, labels, matrices, choose("missing", missing, ("raise", "drop")) == "drop")
    if is_dask_array(matrix):
        from .spreading import run_on_dask

        return _finish(batch, request, runner=run_on_dask)
    return _finish(batch, request)


def _read_groups(groups: Any, prepared: Prepared, drop: bool) -> Factor:
    column = read_column(groups, "groups", as_labels=True)
    if not isinstance(column, Factor):
        if column.ndim == 0 or column.shape[1:] not in ((), (1,)):
            raise InputError(f"groups has shape {column.shape}. Give one label a row.")
        column = column.reshape(-1)
    check_length(column, "groups", prepared.rows.design.n)
    factor = as_factor(column)
    rows = prepared.rows
    gaps = Gaps("drop" if drop else "raise", rows.left_out)
    gaps.look(factor, "groups")
    gaps.check_some_left()
    gaps.report()
    if rows.left_out is None:
        return factor
    # A group that has only rows which are left out is no group.
    incomplete = rows.left_out if factor.missing is None else rows.left_out | factor.missing
    used = np.bincount(factor.codes[~incomplete].astype(np.intp), minlength=len(factor.levels)) > 0
    return replace(factor, missing=either(factor.missing, ~used.take(factor.codes, mode="clip")))


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    penalty: Any = None,
    bounds: Any = None,
    **options: Unpack[Options],
) -> Fits:
    """Fit y on X within each group. `groups` labels each row, in any order. The keywords are those of `fit`."""
    request = _request(family, link, options, penalty, bounds)
    _in_memory(X=X, y=y, groups=groups)
    vectors = _per_row(weights, freq_weights, sampling_weights, offset, exposure, subset)
    _check_labels(X, y=y, groups=groups, **vectors)
    prepared = prepare(X, y, request.family, intercept=intercept, missing=missing, coverage=request.coverage, **vectors)
    factor = _read_groups(groups, prepared, choose("missing", missing, ("raise", "drop")) == "drop")
    return _finish(Groups(request, prepared, factor), request)


def _start_from_null(scan: Scan) -> None:
    """Without a null fit, each column is fitted from the usual start."""
    family = kernel_family(scan)
    if family is None or scan.parameters is not None:
        return
    with suppress(ConvergenceError, InputError):
        null = fit_in_memory(scan.request, scan.prepared, quiet=True)
        scan.null_estimate = null._estimate
        # The start must be that of `fit` where there may be several peaks, as under Firth's penalty, or a flat top.
        model = family._model
        is_unique = model.canonical or (has_one_peak(family) and np.isinf(model.etas).all())
        if is_unique and scan.request.penalty is None and scan.starts is None and not null.boundary:
            scan.null_starts = NullStarts(null)
            scan.passes = CANONICAL_PASSES if model.canonical else OTHER_PASSES


def scan(
    X: Any,
    y: Any,
    G: Any,
    family: str | Family = "gaussian",
    *,
    test: str = "wald",
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    missing_code: float | None = None,
    penalty: Any = None,
    bounds: Any = None,
    **options: Unpack[Options],
) -> Fits:
    """Fit y on X and one column of G at a time, which is each fit's last coefficient. The keywords are those of `fit`.

    `test` is for that coefficient. "wald" gives way to the likelihood ratio where it cannot be trusted, and "lrt" is
    that ratio throughout. "score" fits only the model without G, so it gives tests and no estimates.
    NaN or `missing_code` marks a gap in G, and `missing` may also be "mean", which fills in the column's mean.
    """
    request = _request(family, link, options, penalty, bounds)
    test = choose("test", test, ("wald", "lrt", "score"))
    policy = choose("missing", missing, ("raise", "drop", "mean"))
    _in_memory(X=X, y=y, G=G)
    vectors = _per_row(weights, freq_weights, sampling_weights, offset, exposure, subset)
    _check_labels(X, y=y, G=G, **vectors)
    matrix, labels = _read_each(G, "G")
    candidates = Candidates(matrix, policy, missing_code)
    shared = "drop" if policy == "drop" else "raise"
    prepared = prepare(X, y, request.family, intercept=intercept, missing=shared, coverage=request.coverage, **vectors)
    _check_rows(matrix, "G", prepared.rows.design.n)
    explain_bad_values(prepared, request.family)
    candidates.refuse_gaps(labels, prepared.rows.left_out)
    batch = Scan(request, prepared, labels, candidates)
    if test == "lrt" and not has_likelihood_ratios(batch):
        raise InputError("A likelihood ratio needs fits without bounds, and no penalty but Firth's. Use test='wald'.")
    if test != "score":
        _start_from_null(batch)
        return _finish(batch, request, partial(run_with_tests, always=test == "lrt"))
    if penalty is not None or bounds is not None or batch.parameters is not None:
        raise InputError("A score test needs one null fit, without a penalty or bounds. Use test='wald'.")
    batch.null = null_for_scores(batch)
    return _finish(batch, request, score_tests)
