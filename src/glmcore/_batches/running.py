"""Running a batch: the kernel takes chunks of fits in threads, and the solver takes what the kernel leaves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._diagnose.shape import has_one_peak, limits_of
from .._host.pool import share
from .._host.threads import serial_blas
from .._kernel import kernel
from .._types import Array, Floats, Indices, Mask
from ..errors import ConvergenceError, InputError
from ..families import Family
from ..penalties import Firth
from .batch import Batch, FitChunk
from .limits import Diagnosis, constant_response, diagnosis_of, observations
from .progress import Progress
from .results import PENDING, Results

Work = Callable[[Any, Progress], Results]  # what is done with a batch, or with each part of one that is spread out

# Costs are in nanoseconds.
CHUNKS = 32  # enough to keep the threads evenly loaded
SHORTEST_CHUNK = 5e5  # Python's share of a shorter one would show.
LONGEST_CHUNK = 5e7  # A longer one would delay progress and Ctrl-C.
LONGEST_FIT = 3e8  # Beyond this, one fit's rows are shared among the threads instead.
COEFFICIENT_COST = 100  # of each coefficient in a step, whatever the rows
CHOLESKY_COST = 1 / 30  # for each coefficient and entry of the dense matrix
PRODUCT_COST = 0.5  # for each row and pair of columns, in NumPy
OUTER_STEPS = 3  # A search for theta, or Firth's penalty, costs about as much as this many plain fits.

VALUES_IN_A_REVIEW = 2**16  # Each new diagnosis is compared with all of them, so they must be few.
LEAST_VALUES = 256  # that a fit counts for, which limits a review of tiny fits too
MOST_DIAGNOSES = 64  # that are kept, since each is tried in every later review


def kernel_family(batch: Batch) -> Family | None:
    """The family whose model the kernel's batch takes, if it can make such fits."""
    request = batch.request
    family = request.family
    if not isinstance(request.penalty, Firth | None) or request.bounds is not None:
        return None
    if family._is_open or batch.parameters is not None:  # The kernel sets or estimates an ancillary one fit by fit.
        if not family._is_ancillary:
            return None
        family = family._with_parameter(family._first_value)
    return family if family._model.is_built_in else None


def split(which: Indices, costs: Array, each: float) -> list[Indices]:
    """Runs that cost about `each`. Threads have no say in them, so none in the results."""
    totals = (np.cumsum(costs) - costs) // each
    return np.split(which, np.flatnonzero(np.diff(totals)) + 1) if len(which) else []


def in_threads(
    task: Callable[[Indices], None], chunks: list[Indices], results: Results, threads: int | None, progress: Progress
) -> None:
    def counted(position: int) -> None:
        which = chunks[position]
        task(which)
        progress.add(len(which) - len(results.pending(which)))

    if chunks:
        with serial_blas as allowed:
            share(counted, len(chunks), threads or allowed, lambda first, second: None)
        progress.add(0)


class _Run:
    """`first_try` runs in several threads, which write to different rows of the results. `review` runs in one."""

    def __init__(self, batch: Batch, results: Results, progress: Progress) -> None:
        self.batch = batch
        self.results = results
        self.progress = progress
        self.family = kernel_family(batch)
        self.is_firth = isinstance(batch.request.penalty, Firth)
        self.limits = (np.nan, np.nan) if self.family is None or self.is_firth else limits_of(self.family)
        self.suits_kernel = np.zeros(len(batch.labels), bool)
        self.diagnoses: list[Diagnosis] = []

    def kernel_chunks(self) -> list[Indices]:
        batch = self.batch
        counts = self.batch.row_counts()
        if self.family is None:
            return []
        data = kernel.Data(batch.prepared.rows, eliminate=self.results.functions is None)
        size, head = data.shape
        passes = batch.passes * (OUTER_STEPS if batch.is_open or self.is_firth else 1)
        solve_cost = size * (COEFFICIENT_COST + head * head * CHOLESKY_COST)
        costs = passes * (counts * data.matrix_cost + solve_cost)
        if self.is_firth:  # the look for far rows, which writes out every column
            costs = costs + counts * size * size * PRODUCT_COST
        self.suits_kernel = costs < LONGEST_FIT
        has_rivals = batch.starts is None and not self.is_firth and not has_one_peak(self.family)
        self.suits_kernel &= not has_rivals  # `fit` climbs from other starts too
        which = np.flatnonzero(self.suits_kernel)
        return split(which, costs[which], float(np.clip(costs[which].sum() / CHUNKS, SHORTEST_CHUNK, LONGEST_CHUNK)))

    def call_kernel(self, chunk: FitChunk, free: Indices, covariances: Floats) -> tuple[Floats, Floats, Floats]:
        """The chunk's rows have only the `free` columns."""
        assert self.family is not None
        batch = self.batch
        control = self.batch.request.control
        functions = self.results.functions
        starts = chunk.starts if batch.starts is None else batch.starts[chunk.which]
        return kernel.fit_batch(
            kernel.Data(chunk.rows, eliminate=functions is None, with_theta=batch.is_open),
            self.family._model,
            len(chunk.which),
            tol=control.tol,
            max_iter=control.max_iter,
            firth=self.is_firth,
            subsample=control.subsample and not chunk.is_close,
            y=chunk.each.get("y"),
            weights=chunk.each.get("weights"),
            offset=chunk.each.get("offset"),
            skip=chunk.each.get("skip"),
            column=chunk.each.get("column"),
            bounds=chunk.bounds,
            thetas=None if batch.parameters is None else batch.parameters[chunk.which],
            starts=None if starts is None else starts.take(free, axis=1),
            is_free=batch.is_free,
            functions=None if functions is None else functions.take(free, axis=1),
            covariances=None if functions is None else covariances,
        )

    def are_settled(self, chunk: FitChunk, coef: Floats, scalars: Floats, rank: int) -> Mask:
        """Which of the kernel's fits need nothing from the solver."""
        settled: Mask = scalars[:, kernel.FIT_STATUS] == kernel.CONVERGED
        # Frequency weights that add up to less than the rank are left for the solver to refuse.
        settled &= scalars[:, kernel.FIT_OBSERVATIONS] >= rank
        if self.is_firth and self.batch.is_free is None:  # A refit for a test does not look for other peaks.
            from .firth import have_far_rows  # which loads the penalised solver

            settled &= ~have_far_rows(chunk, self.batch.request.family, coef, settled)
        return settled

    def in_kernel(self, chunk: FitChunk, diagnosis: Diagnosis | None = None) -> None:
        """Fit the chunk, or what the diagnosis leaves of it, and keep the fits that this settles."""
        results = self.results
        width = len(self.batch.names)
        free = np.arange(width) if diagnosis is None else np.flatnonzero(diagnosis.free)
        rank = width if diagnosis is None else diagnosis.rank
        remainder = chunk if diagnosis is None else diagnosis.remainder(chunk)

        covariances = np.empty((len(chunk.which), *results.covariances.shape[1:]))
        free_coef, free_se, scalars = self.call_kernel(remainder, free, covariances)
        live_nobs = scalars[:, kernel.FIT_OBSERVATIONS].copy()
        if diagnosis is not None:  # The rows that the limit fits exactly are observations too.
            scalars[:, kernel.FIT_OBSERVATIONS] = observations(chunk)[0].sum(axis=0)

        settled = self.are_settled(remainder, free_coef, scalars, rank)
        which = chunk.which[settled]
        coef, unit_se = np.zeros((2, len(which), width))
        coef[:, free] = free_coef[settled]
        unit_se[:, free] = free_se[settled]
        results.set_live(which, live_nobs[settled], len(free))
        results.set_from_kernel(which, self.batch.request.family, rank, coef, unit_se, scalars[settled])
        if results.functions is not None:
            known = None if diagnosis is None else diagnosis.known
            results.set_functions(which, coef @ results.functions.T, covariances[settled], known)
        if diagnosis is not None:
            results.set_outcome(which, diagnosis.aliased, diagnosis.signs)

        invalid = scalars[:, kernel.FIT_STATUS] == kernel.INVALID_START
        if chunk.starts is not None and invalid.any():  # Our own guess gives way to the usual start.
            self.in_kernel(replace(chunk.part(invalid), starts=None), diagnosis)

    def first_try(self, which: Indices) -> None:
        chunk = self.batch.chunk(which)
        self.results.dropped[which] = chunk.dropped()
        if self.diagnoses:  # the null fit's, without which every fit would fail
            self.reuse(chunk, self.diagnoses)
        else:
            self.in_kernel(chunk)

    def set_exact(self, which: Indices, nobs: Floats, aliased: Mask, signs: Floats) -> None:
        """For fits whose limit reproduces every response."""
        results = self.results
        results.set_sizes(which, self.batch.request.family, nobs, len(signs) - int(aliased.sum()), 0.0)
        results.set_live(which, 0.0, 0)
        results.deviance[which] = 0.0
        results.parameter[which] = np.inf  # which makes every response certain
        results.set_outcome(which, aliased, signs)

    def reuse(self, chunk: FitChunk, diagnoses: list[Diagnosis]) -> None:
        counts, usable = observations(chunk)
        live = counts > 0
        for diagnosis in diagnoses:
            chosen = usable & diagnosis.matches(chunk, live) & (self.results.status[chunk.which] == PENDING)
            if diagnosis.free.any():
                chosen &= self.suits_kernel[chunk.which]
            if not chosen.any():
                continue
            diagnosis.uses += 1
            if diagnosis.free.any():
                self.in_kernel(chunk.part(chosen), diagnosis)
            else:
                self.set_exact(chunk.which[chosen], counts.sum(axis=0)[chosen], diagnosis.aliased, diagnosis.signs)

    def in_solver(self, k: int) -> Diagnosis | None:
        """One fit by the solver, and what others may learn from it."""
        batch = self.batch
        results = self.results
        try:
            prepared = batch.one(k)
            results.dropped[k] = (prepared.n_dropped - batch.prepared.n_dropped) * batch.shares_rows
            # Where the design is shared, one diagnosis by the solver serves every such response at once.
            is_single = not batch.shares_design or results.dropped[k]
            limit = constant_response(prepared.rows, self.limits) if is_single else None
            if limit is not None:
                signs, nobs = limit
                self.set_exact(np.array([k]), np.array([nobs]), np.zeros(len(signs), bool), signs)
                return None
            fit = batch.solve(k, prepared)
        except (ConvergenceError, InputError) as error:
            results.set_failure(k, error)
            return None
        results.set_from_fit(k, fit)
        if self.family is not None and batch.shares_design:
            return diagnosis_of(fit._estimate, prepared.rows, results.functions)
        return None

    def review(self, which: Indices) -> None:
        """Settle fits that the kernel left, learning from each for the rest."""
        results = self.results
        chunk = None
        left = len(which)
        fresh = sorted(self.diagnoses, key=lambda each: -each.exact.sum()) if self.batch.shares_design else []
        while len(which):
            if fresh:
                chunk = chunk or self.batch.chunk(which)
                results.dropped[chunk.which] = chunk.dropped()
                self.reuse(chunk, fresh)
            which = results.pending(which)
            if len(which):
                learned = self.in_solver(int(which[0]))
                which = which[1:]
                fresh = [] if learned is None else [learned]
                self.diagnoses += fresh
            self.progress.add(left - len(which))
            left = len(which)
        self.diagnoses = sorted(self.diagnoses, key=lambda each: -each.uses)[:MOST_DIAGNOSES]


def run_here(work: Work, batch: Batch, progress: Progress) -> Results:
    return work(batch, progress)


def run_in_kernel(batch: Batch) -> Results:
    """The fits that the kernel settles. The others stay pending."""
    results = Results(len(batch.labels), len(batch.names))
    progress = Progress(len(batch.labels))
    run = _Run(batch, results, progress)
    in_threads(run.first_try, run.kernel_chunks(), results, batch.request.control.threads, progress)
    return results


def run_batch(batch: Batch, progress: Progress, functions: Floats | None = None) -> Results:
    results = Results(len(batch.labels), len(batch.names), functions)
    run = _Run(batch, results, progress)
    if batch.null_estimate is not None and run.family is not None:
        inherited = diagnosis_of(batch.null_estimate, batch.prepared.rows, functions)
        run.diagnoses = [] if inherited is None else [inherited.with_free_column()]
    in_threads(run.first_try, run.kernel_chunks(), results, batch.request.control.threads, progress)
    left = results.pending(np.arange(len(batch.labels)))
    for which in split(left, batch.row_counts()[left] + LEAST_VALUES, VALUES_IN_A_REVIEW):
        run.review(which)
    if not batch.is_open:
        given = batch.request.family._parameter if batch.parameters is None else batch.parameters
        results.parameter[:] = np.where(np.isnan(results.deviance), np.nan, given)
    return results
