"""The frames, series and arrays of pandas."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from . import from_periods
from .from_numpy import from_array
from .values import Column, labelled, with_gaps

FRAMES = (pd.DataFrame,)
SERIES = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def _is_arrow(dtype: Any) -> bool:
    return getattr(dtype, "storage", None) == "pyarrow"


def _items(index: Any) -> list[Any]:
    is_arrow_text = isinstance(index.dtype, pd.StringDtype) and _is_arrow(index.dtype)
    return (index.array.__arrow_array__().to_numpy() if is_arrow_text else index).tolist()  # type: ignore[no-any-return]


def headings(frame: Any) -> list[Any]:
    return _items(frame.columns)


def series_at(frame: Any, position: int) -> Any:
    # The column's own array, by a private method where pandas has it. Making a Series takes ten times as long.
    own_array = getattr(type(frame), "_get_column_array", None)
    return frame.iloc[:, position] if own_array is None else own_array(frame, position)


def read(series: Any, name: str, as_labels: bool) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series if type(series) is np.ndarray else series.to_numpy(), name, as_labels)
    values = getattr(series, "array", series)
    if isinstance(dtype, pd.PeriodDtype):
        return from_periods.read(values, name, as_labels)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = values.codes
        missing = codes < 0 if len(codes) and codes.min() < 0 else None
        factor = labelled(codes, _items(dtype.categories), missing, declared=True, sort=False)
        factor.is_ordered = bool(dtype.ordered)
        return factor
    if _is_arrow(dtype):
        from . import from_arrow

        return from_arrow.read(values.__arrow_array__(), name, as_labels)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        if not (missing := values.isna()).any():
            return from_array(values.to_numpy(dtype.numpy_dtype), name)
        return with_gaps(values.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), missing, as_labels)
    return from_array(np.asarray(values), name, as_labels)
