"""The frames and series of pandas, Polars and Arrow as columns.

Narwhals recognises them and reads their numbers. It has no notion of codes, so each library factorises its own text.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._messages import listed
from ..._types import Mask
from ...errors import InputError
from .from_numpy import from_array
from .values import Column, Factor, as_factor, code_type, labelled, with_gaps

_SAMPLE = 2048  # rows
_FEW_ROWS = 32  # Up to here, a Python list is factorised sooner than a library is called.


class Frame(NamedTuple):
    """A table of n rows whose column `name` is native[keys[name]]."""

    native: Any
    keys: dict[str, Any]
    n: int


def open_frame(data: Any, name: str) -> Frame | None:
    """A data frame's columns by name, or None for anything else."""
    if not hasattr(type(data), "collect_schema") and not hasattr(type(data), "columns"):
        return None
    import narwhals as nw

    if type(data).__name__ == "RecordBatch":
        import pyarrow as pa

        data = pa.table(data)
    try:
        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise InputError(f"{name} is a lazy frame. Collect it first.")
        if not isinstance(frame, nw.DataFrame):
            return None
        keys = {str(key): key for key in frame.columns}
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The columns of {name} must have different names. Rename them. {error}") from error
    if len(keys) < len(frame.columns):
        raise InputError(f"The columns of {name} must have different names as text: {listed(frame.columns)}.")
    return Frame(frame.to_native(), keys, len(frame))


def from_series(values: Any, name: str, as_labels: bool) -> Column:
    """A series of any of the libraries, or else an array-like, as a column."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(values).__mro__}
    if "narwhals" in libraries:
        return from_series(values.to_native(), name, as_labels)
    if "pandas" in libraries and hasattr(values, "dtype"):
        return _from_pandas(values, name, as_labels)
    if "polars" in libraries and hasattr(values, "dtype"):
        return _from_polars(values, name, as_labels)
    if "pyarrow" in libraries and hasattr(values, "null_count"):
        return _from_arrow(values, name, as_labels)
    return from_array(values, name, as_labels)


def _negative(codes: Any) -> Mask | None:
    return codes < 0 if len(codes) and codes.min() < 0 else None


def _distinct_objects(array: Any) -> tuple[Any, Any]:
    """Some objects, and an index that repeats them into the array.

    Readers of files give equal labels the same object, and addresses hash five times faster than text.
    """
    import pandas as pd

    if len(array) < 10 * _SAMPLE or len(set(map(id, array[:_SAMPLE]))) > _SAMPLE // 2:
        return slice(None), array
    rows, addresses = pd.factorize(np.frombuffer(array.tobytes(), np.intp))
    first = np.empty(len(addresses), np.intp)
    first[rows] = np.arange(len(array))
    return rows, array[first]


def _from_pandas(series: Any, name: str, as_labels: bool) -> Column:
    values = getattr(series, "array", series)
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_array(np.asarray(values), name, as_labels)
    if dtype.name == "category":
        return labelled(values.codes, dtype.categories.tolist(), _negative(values.codes), declared=True, sort=False)
    if hasattr(dtype, "pyarrow_dtype") or (getattr(dtype, "storage", "") == "pyarrow" and len(values) > _FEW_ROWS):
        return _from_arrow(values.__arrow_array__(), name, as_labels)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        missing = values.isna()
        if not missing.any():
            return from_array(values.to_numpy(dtype.numpy_dtype), name)
        return with_gaps(values.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), missing, as_labels)
    array = np.asarray(values)
    if array.dtype.kind == "O" and len(array) > _FEW_ROWS and any(type(item) is str for item in array[:_FEW_ROWS]):
        import pandas as pd

        rows, distinct = _distinct_objects(array)
        if pd.api.types.infer_dtype(distinct, skipna=True) == "string":
            codes, labels = pd.factorize(distinct)
            codes = codes.astype(code_type(len(labels)))[rows]
            return labelled(codes, labels.tolist(), _negative(codes), declared=False, sort=True)
    return from_array(array, name, as_labels)


def _nulls(series: Any) -> Mask | None:
    return series.is_null().to_numpy() if series.null_count() else None


def _from_polars_text(series: Any) -> Factor:
    """A sample shows most labels, so only the rows with other ones are hashed twice."""
    import polars as pl

    labels = series.gather_every(1 + len(series) // _SAMPLE).unique().drop_nulls().sort()
    codes = series.cast(pl.Enum(labels), strict=False).to_physical()
    if codes.null_count() > series.null_count():
        rows = (codes.is_null() & series.is_not_null()).arg_true()
        labels = pl.concat([labels, series.gather(rows).unique()])
        rest = series.gather(rows).cast(pl.Enum(labels)).to_physical()
        codes = codes.cast(rest.dtype).scatter(rows, rest)
    return labelled(codes.fill_null(0).to_numpy(), labels.to_list(), _nulls(series), declared=False, sort=True)


def _from_polars(series: Any, name: str, as_labels: bool) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype in (pl.Float64, pl.Float32) or (dtype in (pl.Int64, pl.Int32) and not series.null_count()):
        return from_array(series.to_numpy(), name)  # The commonest types, without the cost of Narwhals' checks.
    if dtype == pl.String:
        if len(series) <= _FEW_ROWS:
            return from_array(np.array(series.to_list(), dtype=object), name)
        return _from_polars_text(series)
    if dtype == pl.Enum:
        codes = series.to_physical().fill_null(0).to_numpy()
        return Factor(codes, tuple(dtype.categories.to_list()), _nulls(series), True)
    if dtype == pl.Categorical:
        # The physical codes may be shared with other columns, so they are neither dense nor in any order.
        distinct = series.unique().drop_nulls()
        label_of = dict(zip(distinct.to_physical().to_list(), distinct.to_list(), strict=True))
        physical = as_factor(series.to_physical().fill_null(next(iter(label_of), 0)).to_numpy())
        found = [label_of.get(code) for code in physical.levels]
        return labelled(physical.codes, found, _nulls(series), declared=True, sort=True)
    return _from_narwhals(series, name, as_labels)


def _from_arrow(array: Any, name: str, as_labels: bool) -> Column:
    import pyarrow as pa

    chunks = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if not chunks.null_count and (pa.types.is_integer(chunks.type) or pa.types.is_floating(chunks.type)):
        return from_array((chunks.chunk(0) if chunks.num_chunks == 1 else chunks).to_numpy(), name)
    declared = pa.types.is_dictionary(chunks.type)
    if not declared and chunks.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return _from_narwhals(chunks, name, as_labels)
    coded = chunks if declared else chunks.dictionary_encode()
    coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    indices = coded.indices
    missing = indices.is_null().to_numpy(zero_copy_only=False) if indices.null_count else None
    codes = (indices if missing is None else indices.fill_null(0)).to_numpy()
    return labelled(codes, coded.dictionary.to_pylist(), missing, declared=declared, sort=not coded.type.ordered)


def _from_narwhals(native: Any, name: str, as_labels: bool) -> Column:
    import narwhals as nw

    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_nested():
        raise InputError(f"{name} holds nested values ({dtype}). Give each of its fields a column of its own.")
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128):
        series = series.cast(nw.Float64)
    elif dtype == nw.Datetime:
        series = series.dt.replace_time_zone(None)
    elif (dtype.is_integer() or dtype.is_boolean()) and (missing := _nulls(series)) is not None:
        return with_gaps(series.fill_null(False if dtype.is_boolean() else 0).to_numpy(), missing, as_labels)
    return from_array(series.to_numpy(), name, as_labels)
