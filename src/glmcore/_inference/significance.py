"""From a chi-square to the statistic that is reported, and its p-value."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from .._types import Floats


def significance(chi_square: Any, df: Any, denominator_df: Floats | float | None) -> tuple[Floats, Floats]:
    """The chi-square itself or, given a denominator's degrees of freedom, F. A test of nothing has neither."""
    from scipy.special import chdtrc, fdtrc

    df = np.asarray(df, dtype=float)
    chi_square = np.where(df > 0, np.maximum(chi_square, 0), np.nan)
    if denominator_df is None:
        return chi_square, chdtrc(df, chi_square)
    ratio = chi_square / df
    return ratio, np.where(denominator_df == inf, chdtrc(df, chi_square), fdtrc(df, denominator_df, ratio))[()]


def boundary_pvalue(chi_square: float, df: int) -> float:
    """Where one of the `df` parameters is at the end of its range: an even mixture (Self and Liang 1987)."""
    from scipy.special import chdtrc

    if chi_square == 0:
        return 1.0
    return float((chdtrc(df - 1, chi_square) if df > 1 else 0.0) + chdtrc(df, chi_square)) / 2


@np.errstate(all="ignore")
def gaussian_chi_square(rise: Floats, deviance: Any, nobs: Any) -> Floats:
    """The exact likelihood ratio for a rise in the residual sum of squares, which R's drop1 takes."""
    return np.asarray(nobs * np.log1p(rise / deviance))
