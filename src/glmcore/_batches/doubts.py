"""Which coefficients Wald's test cannot be trusted with, and the likelihood ratios that take its place.

Wald's test takes the information to be the same at 0 as at the estimate. It is far from that where an estimate rests
on few events or few rows, and its small p-values are then too small by many powers of ten.
"""

from __future__ import annotations

import numpy as np

from .._design.blocks import Design, Numeric
from .._types import Floats, Mask
from ..families import Binomial, Gaussian
from ..penalties import Firth
from .batch import Batch
from .limits import shared_observations
from .progress import Progress
from .reduced import has_likelihood_ratios, likelihood_ratios
from .reference import note_counts, reference_of
from .results import Results
from .running import run_batch, split
from .scans import Scan
from .skewness import column_shapes

# Each doubt costs a refit. This skewness is that of a count of 100, at which Wald's p-value is right to 10% at 0.001.
MOST_SKEWNESS = 0.1
# A column without skew counts for a share of its standard deviation. Under a canonical link the information only
# bends. Under another it is also noisy, by the root of the number of columns. Both shares keep the level near 6%.
BEND_SHARE = 0.2
NOISE_SHARE = 0.3
MANY_COLUMNS = 12  # Refitting for each of more than this costs too many times the fit.
WORTH_A_REFIT = 2.0  # A smaller |z| rejects nothing, whether it is right or not.
FEW_BINOMIAL_DF = 100  # With fewer, a binomial likelihood ratio can reject far more often than Wald's test.
VALUES_READ = 2**20  # of a scan's candidates at a time


def _spreads(batch: Batch, design: Design, counts: Floats, share: float) -> Floats:
    _, deviation, skew = column_shapes(design, counts, batch.request.control.threads)
    return np.maximum(skew, share * deviation)


def _spreads_in_design(batch: Batch, counts: Floats, share: float, is_large: Mask) -> Floats:
    """A spread of 0 leaves a coefficient to Wald's test: the intercept beside others, or one of many levels."""
    is_tested = np.ones(len(batch.names), bool)
    if batch.schema.intercept:
        if len(is_tested) == 1:
            return np.ones(1)
        is_tested[0] = False
    for term in batch.schema.terms:
        if len(term.columns) > MANY_COLUMNS:
            is_tested[list(term.columns)] = False
    is_wanted = is_tested & (is_large | (np.count_nonzero(is_tested) <= MANY_COLUMNS))
    columns = np.flatnonzero(is_wanted.any(axis=0))
    spreads = np.zeros(len(is_tested))
    spreads[columns] = _spreads(batch, batch.prepared.rows.design.select(columns), counts, share)
    return np.where(is_wanted, spreads, 0.0)


def _spreads_in_scan(scan: Scan, counts: Floats, share: float, is_large: Mask) -> Floats:
    spreads = np.zeros(is_large.shape)
    large = np.flatnonzero(is_large[:, -1])
    for which in split(large, scan.row_counts()[large], VALUES_READ):
        candidates = Design(len(counts), False, (Numeric(scan.read(which)[0]),))
        spreads[which, -1] = _spreads(scan, candidates, counts, share)
    return spreads


@np.errstate(all="ignore")
def _in_doubt(batch: Batch, results: Results) -> Mask:
    """The coefficients that are too skewed, and those without a standard error."""
    family = batch.request.family
    model = batch.family_of(0)._first_guess._model
    if isinstance(family, Gaussian) and model.canonical:  # Wald's test is exact
        return np.zeros(results.coef.shape, bool)
    reference = reference_of(batch, results)
    se = results.unit_se * np.sqrt(np.where(reference.is_bounded, np.maximum(reference.scale, 1), reference.scale))
    is_large = np.abs(results.coef) > WORTH_A_REFIT * se
    share = BEND_SHARE if model.canonical else NOISE_SHARE * len(batch.names) ** 0.5
    counts = shared_observations(batch.prepared.rows)
    if isinstance(batch, Scan):
        spreads = _spreads_in_scan(batch, counts, share, is_large)
    else:
        spreads = _spreads_in_design(batch, counts, share, is_large)
    if np.isfinite(model.etas).any():  # Such an eta has units, so only its relative changes matter.
        middle = column_shapes(batch.prepared.rows.design, counts, batch.request.control.threads)[0]
        spreads = spreads / np.abs(np.nan_to_num(results.coef[:, : len(middle)]) @ middle)[:, None]
    return np.asarray(np.isnan(results.unit_se) | (se * spreads > MOST_SKEWNESS))


@np.errstate(all="ignore")
def _roots(batch: Batch, results: Results, wanted: Mask) -> Floats:
    """The signed root of each wanted likelihood ratio. In a scan, only the last coefficient is ever tested so."""
    wanted = wanted & ~results.aliased
    if isinstance(batch, Scan):
        wanted[:, :-1] = False
    is_flat = results.separated & np.isnan(results.coef)  # It can diverge either way, so 0 loses nothing.
    rises, df = likelihood_ratios(batch, results, [[j] for j in range(len(batch.names))], wanted & ~is_flat)
    roots = np.where(df == 1, np.sign(results.coef) * np.sqrt(rises), np.nan)
    return np.where(wanted & is_flat, 0.0, roots)


def run_with_tests(batch: Batch, progress: Progress, always: bool = False) -> Results:
    """The fits, with the root of a likelihood ratio for each coefficient in doubt, or `always`."""
    results = run_batch(batch, progress)
    note_counts(batch, results)
    if always or isinstance(batch.request.penalty, Firth):
        results.roots = _roots(batch, results, np.ones(results.coef.shape, bool))
    elif has_likelihood_ratios(batch):
        results.roots = _roots(batch, results, _in_doubt(batch, results))
        if isinstance(batch.request.family, Binomial):
            is_bolder = np.abs(results.roots) * results.unit_se > np.abs(results.coef)
            results.roots[is_bolder & (results.df_resid < FEW_BINOMIAL_DF)[:, None]] = np.nan
    return results
