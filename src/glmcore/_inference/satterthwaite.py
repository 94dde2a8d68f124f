"""The degrees of freedom of a Wald test beside random effects, whose variances may rest on few levels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._design.schema import Shrunk
from .._optimise.estimate import Estimate
from .._types import Floats
from .wald import reference_df

FEWEST_DF = 1.0


@np.errstate(all="ignore")
def satterthwaite_df(estimate: Estimate, groups: Sequence[Shrunk], functions: Floats) -> Floats:
    """2 / var(log v), for the variance v of each linear function of the working coefficients (Satterthwaite 1946)."""
    strengths = estimate.strengths
    assert strengths is not None
    random = [group for group in groups if group.is_random]
    columns = estimate.inverse.times(functions)
    squares = np.square(estimate.basis.to_caller(columns))
    shares = np.array([squares[:, group.columns].sum(axis=1) for group in random]).T * strengths.values[-len(random) :]
    slopes = np.column_stack([-shares / np.vecdot(columns, functions)[:, None], np.ones(len(functions))])
    covariance = strengths.covariance[-len(random) - 1 :, -len(random) - 1 :]
    df = 2 / np.abs(np.vecdot(slopes @ covariance, slopes))
    return np.asarray(np.fmax(np.fmin(df, reference_df(estimate)), FEWEST_DF))
