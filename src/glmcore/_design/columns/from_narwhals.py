"""The rarer types of Polars and Arrow, which Narwhals lets one reader serve."""

from __future__ import annotations

from typing import Any

from ...errors import InputError
from .from_numpy import from_array
from .values import Column, with_gaps


def read_rare(native: Any, name: str, as_labels: bool) -> Column:
    import narwhals as nw

    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_nested():
        raise InputError(f"{name} holds nested values ({dtype}). Give each of its fields a column of its own.")
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128):
        series = series.cast(nw.Float64)
    elif dtype == nw.Datetime:
        series = series.dt.replace_time_zone(None)
    elif (dtype.is_integer() or dtype.is_boolean()) and series.null_count():
        filled = series.fill_null(False if dtype.is_boolean() else 0)
        return with_gaps(filled.to_numpy(), series.is_null().to_numpy(), as_labels)
    return from_array(series.to_numpy(), name, as_labels)
