"""The reference distribution of a Wald test beside random effects, whose variances may rest on few levels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._design.schema import Shrunk
from .._optimise.estimate import Estimate
from .._types import Floats
from .wald import WaldReference, reference_df

FEWEST_DF = 1.0


@np.errstate(all="ignore")
def satterthwaite(estimate: Estimate, groups: Sequence[Shrunk], functions: Floats) -> WaldReference:
    """For each linear function of the working coefficients, with variance v, df is 2 / var(log v) (Satterthwaite 1946).

    Maximum likelihood divides a sum of squares by all its degrees of freedom, and so leaves v too small by the share
    that the other coefficients take up. Giving that back makes the test exact in a balanced Gaussian design.
    """
    strengths = estimate.strengths
    assert strengths is not None
    random = [group for group in groups if group.is_random]
    own = strengths.is_random
    with_dispersion = np.append(own, True)
    columns = estimate.inverse.times(functions)
    squares = np.square(estimate.basis.to_caller(columns))
    shares = np.array([squares[:, group.columns].sum(axis=1) for group in random]).T * strengths.values[own]
    slopes = np.column_stack([-shares / np.vecdot(columns, functions)[:, None], np.ones(len(functions))])
    covariance = strengths.covariance[np.ix_(with_dispersion, with_dispersion)]
    df = 2 / np.abs(np.vecdot(slopes @ covariance, slopes))
    shortfall = np.nan_to_num(slopes @ strengths.shortfall[with_dispersion])
    kept = np.fmin(np.fmax(1 - shortfall, FEWEST_DF / df), 1)
    return WaldReference(np.fmax(np.fmin(df * kept, reference_df(estimate)), FEWEST_DF), 1 / np.sqrt(kept))
