"""Likelihood ratios in batches: the same fits again, without some of their columns."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._design.arrays import ArraySchema
from .._design.blocks import Numeric
from .._design.schema import Prepared
from .._inference.hypotheses import estimable_part
from .._linalg.unit_rows import unit_rows
from .._types import Floats, Indices, Mask
from ..errors import ConvergenceError, InputError
from ..penalties import Firth
from .batch import Batch, FitChunk
from .progress import Progress
from .results import Results
from .running import run_batch, run_in_kernel
from .status import Status


class Reduced(Batch):
    """The fits of a batch at the positions `which`, without the `dropped` columns. Their parameters are held."""

    def __init__(self, whole: Batch, results: Results, which: Indices, dropped: Sequence[int]) -> None:
        self.whole = whole
        self.kept = np.delete(np.arange(len(whole.names)), dropped)
        self.keeps_last = len(whole.names) - 1 not in dropped
        self.shares_rows = whole.shares_rows
        self.shares_design = whole.shares_design or (whole.shares_rows and not self.keeps_last)
        family = whole.request.family
        is_own = whole.is_open or whole.parameters is not None
        family = family._with_parameter(family._first_value) if is_own else family
        intercept = whole.schema.intercept and 0 not in dropped
        schema = ArraySchema(len(self.kept) - intercept, intercept)
        super().__init__(replace(whole.request, family=family), whole.prepared, which, schema)
        self.parameters = results.parameter[which] if is_own else None

    def row_counts(self) -> Indices:
        return self.whole.row_counts()[self.labels]

    def chunk(self, which: Indices) -> FitChunk:
        chunk = self.whole.chunk(self.labels[which])
        each = {name: values for name, values in chunk.each.items() if name != "column" or self.keeps_last}
        return FitChunk(which, chunk.rows.select(self.kept), each, chunk.bounds)

    def one(self, k: int) -> Prepared:
        prepared = self.whole.one(int(self.labels[k]))
        return replace(prepared, rows=prepared.rows.select(self.kept), schema=self.schema, inputs=None)


class Held(Batch):
    """The fits of a batch at the positions `which`, with the `held` coefficients at 0. They are for the kernel alone.

    The columns stay, since they count in Firth's determinant.
    """

    def __init__(self, whole: Batch, which: Indices, held: Sequence[int]) -> None:
        super().__init__(whole.request, whole.prepared, which, whole.schema)
        self.whole = whole
        self.is_free = ~np.isin(np.arange(len(whole.names)), held)
        if whole.null_estimate is not None and list(held) == [len(whole.names) - 1]:
            self.starts = np.tile(np.r_[whole.null_estimate.finite, 0.0], (len(which), 1))
        self.holds_intercept = whole.schema.intercept and 0 in held

    def row_counts(self) -> Indices:
        return self.whole.row_counts()[self.labels]

    def chunk(self, which: Indices) -> FitChunk:
        chunk = self.whole.chunk(self.labels[which])
        rows = chunk.rows
        if self.holds_intercept:  # The kernel's own intercept is that of centred columns, so ones take its place.
            ones = Numeric(np.ones((rows.design.n, 1)))
            rows = replace(rows, design=replace(rows.design, blocks=(ones, *rows.design.blocks), intercept=False))
        return FitChunk(which, rows, chunk.each, chunk.bounds)

    def one(self, k: int) -> Prepared:
        return self.whole.one(int(self.labels[k]))


def has_likelihood_ratios(batch: Batch) -> bool:
    return isinstance(batch.request.penalty, Firth | None) and batch.request.bounds is None


def _without(batch: Batch, results: Results, which: Indices, dropped: Sequence[int]) -> tuple[Floats, Floats]:
    """The deviance and residual degrees of freedom of those fits without those columns."""
    deviance, df_resid = np.empty((2, len(which)))
    own = np.ones(len(which), bool)
    is_last = list(dropped) == [len(batch.names) - 1]
    if is_last and batch.null_estimate is not None and not batch.is_open:
        own = results.dropped[which] > 0
        deviance[:] = batch.null_estimate.deviance
        df_resid[:] = batch.null_estimate.df_resid
    if own.any():
        smaller = run_batch(Reduced(batch, results, which[own], dropped), Progress(len(which)))
        deviance[own] = smaller.deviance
        df_resid[own] = smaller.df_resid
    return deviance, df_resid


def _held_by_solver(batch: Batch, k: int, held: Sequence[Sequence[int]]) -> list[tuple[float, int]]:
    from .._inference.held_firth import firth_chi_square  # which loads the penalised solver

    fit = batch.solve(k, batch.one(k))
    estimate = fit._estimate
    source = fit._rows("A penalised likelihood ratio").dataset.source
    functions = (estimable_part(estimate, unit_rows(len(batch.names), np.array(columns))) for columns in held)
    return [(firth_chi_square(estimate, source, rows), len(rows)) for rows in functions]


def _under_firth(batch: Batch, results: Results, held: Sequence[Sequence[int]], wanted: Mask) -> tuple[Floats, Floats]:
    """The kernel refits its own fits of full rank, and the solver takes what is left."""
    rises, df = np.full((2, *wanted.shape), np.nan)
    least = results.deviance + results.penalty
    in_kernel = wanted & (np.isfinite(least) & (results.status == Status.OK))[:, None]
    for j in np.flatnonzero(in_kernel.any(axis=0)).tolist():
        which = np.flatnonzero(in_kernel[:, j])
        refits = run_in_kernel(Held(batch, which, held[j]))
        rises[which, j] = np.maximum(refits.deviance + refits.penalty - least[which], 0)
        df[which, j] = len(held[j])
    left = wanted & np.isnan(rises)
    for k in np.flatnonzero(left.any(axis=1)).tolist():
        sets = np.flatnonzero(left[k]).tolist()
        with suppress(ConvergenceError, InputError):
            rises[k, sets], df[k, sets] = np.array(_held_by_solver(batch, k, [held[j] for j in sets])).T
    return rises, df


def likelihood_ratios(
    batch: Batch, results: Results, dropped: Sequence[Sequence[int]], wanted: Mask
) -> tuple[Floats, Floats]:
    """The rise in deviance and the fall in rank, for each fit and each set of columns that it is `wanted` without.

    They are NaN for the others, and where either fit fails.
    """
    wanted = wanted & (results.status < Status.NOT_CONVERGED)[:, None]
    if isinstance(batch.request.penalty, Firth):
        return _under_firth(batch, results, dropped, wanted)
    rises, df = np.full((2, *wanted.shape), np.nan)
    for j in np.flatnonzero(wanted.any(axis=0)).tolist():
        which = np.flatnonzero(wanted[:, j])
        deviance, df_resid = _without(batch, results, which, dropped[j])
        df[which, j] = (df_resid - results.df_resid[which]).round()
        rises[which, j] = np.maximum(deviance - results.deviance[which], 0)
    return np.where(df == 0, 0.0, rises), df


def run_with_terms(batch: Batch, progress: Progress, dropped: Sequence[Sequence[int]]) -> Results:
    """The fits, with what each loses without each set of columns."""
    results = run_batch(batch, progress)
    every = np.ones((len(batch.labels), len(dropped)), bool)
    results.term_deviance, results.term_df = likelihood_ratios(batch, results, dropped, every)
    return results
