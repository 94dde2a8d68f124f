"""What a batch says when its tests are known to reject too often. `df` is that of the largest test in the result."""

from __future__ import annotations

import numpy as np

from .._inference.cautions import FEW_EVENTS, ROWS_PER_DF, firth_cure, is_liberal, is_skewed
from ..families import Binomial, Family
from .batch import Batch
from .reference import FEW_DF, is_estimated
from .results import Results

SIGNIFICANT = 1.96  # A smaller root rejects nothing, as for most rare variants that no case carries.


def separation_cautions(family: Family, results: Results) -> list[str]:
    """For likelihood ratios. A small group that is all zeros by chance makes them larger than a chi-square."""
    is_bold = (results.separated & (np.abs(results.roots) > SIGNIFICANT)).any(axis=1)
    if is_estimated(family):  # On few degrees of freedom, the tails of t make up for it.
        is_bold &= results.live_df >= FEW_DF
    count = np.count_nonzero(is_bold)
    if not count:
        return []
    return [
        f"A separated coefficient is significant in {count:,} of the fits. Its likelihood ratio can reject too often "
        f"where a small group is often all zeros by chance.{firth_cure(family)}"
    ]


def event_cautions(batch: Batch, results: Results, df: int) -> list[str]:
    """For likelihood ratios of 0/1 responses, whose rarer outcome has at most half of the rows."""
    family = batch.request.family
    if not isinstance(family, Binomial) or batch.has_weights or batch.request.penalty is not None:
        return []
    count = np.count_nonzero(results.nobs / 2 < FEW_EVENTS * df**0.5 * len(batch.names))
    if not count:
        return []
    return [f"With so few rows in {count:,} of the fits, their tests can reject too often.{firth_cure(family)}"]


def skew_cautions(family: Family, results: Results, df: int = 1) -> list[str]:
    """For any test on a dispersion that comes from skewed residuals. The median fit stands for all."""
    has_dispersion = np.isfinite(results.dispersion) & (not family.fixed_dispersion)
    if not (has_dispersion.any() and is_skewed(family, float(np.median(results.dispersion[has_dispersion])))):
        return []
    if not is_liberal(df, float(np.median(results.df_resid[has_dispersion])) / ROWS_PER_DF):
        return []
    return ["With so few rows of so skewed a response, tests can reject too often and limits be too narrow."]
