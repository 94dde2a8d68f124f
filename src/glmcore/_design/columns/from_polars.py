"""The frames and series of Polars."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import polars as pl

from .from_narwhals import read_rare
from .from_numpy import from_array
from .from_objects import from_text
from .grouping import LONG, group
from .values import Column, Factor, take

FRAMES = (pl.DataFrame,)
SERIES = (pl.Series,)
_FLOATS = frozenset({pl.Float32, pl.Float64})
_WHOLE = frozenset({pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64})


def headings(frame: pl.DataFrame) -> list[str]:
    return frame.columns


def series_at(frame: pl.DataFrame, position: int) -> pl.Series:
    return frame.to_series(position)


def read(series: pl.Series, name: str, as_labels: bool) -> Column:
    dtype: Any = series.dtype
    kind = type(dtype)
    if kind in _FLOATS or (kind in _WHOLE and not series.null_count()):
        return from_array(series.to_numpy(), name)
    if kind is pl.String:
        return _from_text(series, name)
    if kind is pl.Categorical:
        # The physical codes may be shared with other columns, so they are neither dense nor in any order.
        if len(series) < LONG:
            factor = from_text(series.to_list(), name)
        else:
            codes, rows = group(series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy().view(np.uint64))
            factor = take(from_text(series.gather(rows).to_list(), name), codes)
        factor.declared = True
        return factor
    if kind is pl.Enum:
        missing = series.is_null().to_numpy() if series.null_count() else None
        physical = series.to_physical()
        codes = (physical if missing is None else physical.fill_null(0)).to_numpy()
        return Factor(codes, tuple(dtype.categories.to_list()), missing, declared=True, is_ordered=True)
    if kind.__name__ == "Extension" and dtype.ext_name() == "pandas.period":
        from . import from_periods

        periods = from_periods.periods(series.ext.storage(), json.loads(dtype.ext_metadata())["freq"])
        return from_periods.read(periods, name, as_labels)
    return read_rare(series, name, as_labels)


def _from_text(series: pl.Series, name: str) -> Factor:
    if len(series) >= LONG:
        codes, rows = group(series.hash().to_numpy())
        labels = series.gather(rows)
        if labels.gather(pl.Series(codes.astype(np.uint32))).equals(series):  # Two labels could share a hash.
            return take(from_text(labels.to_list(), name), codes)
    return from_text(series.to_list(), name)
