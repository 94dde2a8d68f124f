"""The distribution to which each fit's tests are referred."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._design.counts import fractions
from .._inference.wald import t_pvalues, t_reach
from .._types import Floats, Mask
from ..families import Binomial, Family, Poisson
from .batch import Batch, FitChunk
from .results import Results
from .running import split

# With fewer degrees of freedom, tied counts give a dispersion near 0 often enough to make discoveries. With more,
# a quasi family's small dispersion is believed.
FEW_DF = 10
VALUES_READ = 2**20  # of the responses at a time


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    """A chi-square at dispersion 1 is divided by `scale` and referred to F. Each array has a row for each fit.

    Counts vary at least as the Poisson or binomial does. So where `is_bounded`, a test is never more significant than
    it would be at a known dispersion of 1 (Lund and others 2012).
    """

    scale: Floats
    df: Floats
    is_bounded: Mask

    @np.errstate(all="ignore")
    def statistics(self, roots: Floats) -> Floats:
        """t or z, from the signed roots of chi-squares. A root of 0 stays 0 even if the scale is unknown."""
        return np.where(roots == 0, 0.0, roots / np.sqrt(self.scale))

    def bounded(self, pvalues: Floats, at_one: Floats, evidence: Floats) -> Floats:
        """The p-values after the bound, which is those `at_one`. They need no scale where the evidence is 0."""
        return np.where(evidence == 0, at_one, np.where(self.is_bounded, np.maximum(pvalues, at_one), pvalues))

    def pvalues(self, roots: Floats) -> Floats:
        return self.bounded(t_pvalues(self.df, self.statistics(roots)), t_pvalues(np.inf, roots), roots)

    def critical_roots(self, level: float) -> Floats:
        """The roots whose p-value is 1 - level."""
        distinct, place = np.unique(self.df.ravel(), return_inverse=True)
        reach = np.broadcast_to(t_reach(distinct, level), distinct.shape)[place, None] * np.sqrt(self.scale)
        return np.asarray(np.where(self.is_bounded, np.maximum(reach, t_reach(np.inf, level)), reach))


def is_estimated(family: Family) -> bool:
    """Whether the data decide the variance, through a dispersion or through the family's parameter."""
    return not family.fixed_dispersion or family._is_open


@np.errstate(all="ignore")
def _scales(family: Family, results: Results) -> Floats:
    """Each fit's dispersion, from the rows that a limit does not fit exactly (Lun and Smyth 2017).

    The likeliest theta spreads the residuals over n rows, not over n - p, as the likeliest variance does. So the
    scale beside a finite theta is at least n / (n - p).
    """
    if not is_estimated(family):
        return np.ones(len(results.status))
    is_likeliest = family.fixed_dispersion & np.isfinite(results.parameter)
    total = np.where(is_likeliest, np.maximum(results.pearson, results.live_nobs), results.pearson)
    return np.where(results.live_df > 0, total / results.live_df, np.nan)


@np.errstate(all="ignore")
def _are_counts(chunk: FitChunk) -> Mask:
    """For each fit, whether weight times response is whole in all of its rows."""
    y, weights, skip = map(chunk.vectors, ("y", "weights", "skip"))
    assert y is not None
    is_fraction = fractions(y.astype(float) * (1 if weights is None else weights))
    if skip is not None:
        is_fraction = is_fraction & ~skip
    if chunk.bounds is None:
        return np.asarray(~is_fraction.any(axis=0))
    return np.asarray(~np.logical_or.reduceat(is_fraction[:, 0], chunk.bounds[:-1]))


def note_counts(batch: Batch, results: Results) -> None:
    """Mark the fits of a quasi family that have whole counts and few degrees of freedom."""
    family = batch.request.family
    if isinstance(family, Poisson | Binomial) and is_estimated(family):
        few = np.flatnonzero(results.live_df < FEW_DF)
        for which in split(few, batch.row_counts()[few], VALUES_READ):
            results.has_few_counts[which] = _are_counts(batch.chunk(which))


def reference_of(batch: Batch, results: Results) -> Reference:
    """For whole fits, after `note_counts`."""
    family = batch.request.family
    df = results.live_df if is_estimated(family) else np.full(len(results.status), np.inf)
    is_bounded = results.has_few_counts | (family._is_open and family.fixed_dispersion)
    return Reference(_scales(family, results)[:, None], df[:, None], is_bounded[:, None])


def known_dispersion(dispersion: Floats) -> Reference:
    """For score tests, which take the null model's dispersion as known."""
    scale = dispersion[:, None]
    return Reference(scale, np.full(scale.shape, np.inf), np.zeros(scale.shape, bool))
