"""The reference distribution and the name of a fit's Wald test."""

from __future__ import annotations

from math import inf
from typing import Any

import numpy as np

from .._inference.significance import significance
from .._inference.wald import WaldReference
from .._results.fit import Fit
from .._types import Floats


def wald_significance(fit: Fit, chi_square: Any, df: Any, rows: Floats | None = None) -> tuple[Floats, Floats, str]:
    """The statistic, p-value and name of a Wald test. On one coefficient it agrees with `fit.pvalues`.

    `rows` are the linear functions of the caller's coefficients that it tests. Random effects need them.
    """
    denominator, widening = WaldReference(fit.reference_df)
    if rows is not None and len(rows):
        denominator, widening = fit._reference_of(fit._estimate.basis.row_from_caller(rows)).most_cautious()
    chi_square = np.where(df > fit._most_constraints, np.nan, chi_square / widening**2)
    name = "Wald chi-square" if denominator == inf else "Wald F"
    covariance = "" if fit._robust is None else f" ({fit._robust.label})"
    return *significance(chi_square, df, None if denominator == inf else denominator), name + covariance
