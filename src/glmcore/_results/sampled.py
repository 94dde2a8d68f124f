"""The covariance that a fit with sampling weights starts with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._inference.sandwich import Robust
from .robust import row_sandwich
from .training import Training


@np.errstate(all="ignore")  # On the edge of the valid means there are no errors to find.
def survey_sandwich(training: Training) -> Robust:
    """HC0 times n / (n - 1): the variance for rows drawn one by one with replacement, as in R's survey::svyglm."""
    estimate = training.estimate
    robust = row_sandwich(training, "hc0")
    factor = estimate.nobs / (estimate.nobs - 1) if estimate.df_resid > 0 else np.nan
    return replace(robust, label="sampling weights", meat=estimate.inverse.like(robust.meat.values * factor))
