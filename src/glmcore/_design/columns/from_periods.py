"""The periods of pandas, which Arrow and Polars hold as whole numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .from_numpy import from_array
from .values import Column, labelled


def periods(ordinals: Any, frequency: str) -> Any:
    """The periods that pandas stores in a file as an Arrow or Polars column of whole numbers."""
    return pd.PeriodIndex.from_ordinals(ordinals.fill_null(pd.NaT.value).to_numpy(), freq=frequency).array


def read(values: Any, name: str, as_labels: bool) -> Column:
    if not as_labels:
        return from_array(np.asarray(values), name)
    codes, labels = pd.factorize(values, sort=True)
    return labelled(codes, labels.tolist(), codes < 0 if (codes < 0).any() else None, declared=True, sort=False)
