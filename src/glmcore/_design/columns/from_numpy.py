"""NumPy arrays and Python sequences as columns."""

from __future__ import annotations

from datetime import date
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from ..._messages import at_row
from ..._types import Array
from ...errors import InputError
from .values import Column, Factor, code_type, labelled, positions, with_gaps

# What the kernel reads in place. Dtypes of the other byte order compare unequal to these.
_READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
_DATE_REMEDY = "Convert them to numbers in a unit you choose, such as days since a start, or make them a factor."


def is_readable(values: Any) -> bool:
    """Whether the kernel can read this in place."""
    return type(values) is np.ndarray and values.dtype in _READABLE


def from_array(values: Any, name: str, as_labels: bool = False) -> Column:
    """An array-like as numbers of any shape, or a vector of text as a factor."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        missing = np.ma.getmaskarray(values)
        if values.dtype.kind in "biuf":
            return with_gaps(values.data, missing, as_labels)
        values = np.where(missing, np.array(None), values.data) if values.dtype.kind in "OUST" else values.data
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array. Give every row the same length.") from error
    kind = array.dtype.kind
    if kind in "biuf":
        if is_readable(array):
            return array
        with np.errstate(over="ignore"):
            native = array.dtype.newbyteorder("=")
            return array.astype(native if native in _READABLE else np.float64)
    if kind in "US" and not isinstance(values, np.ndarray):
        return _from_objects(np.array(values, dtype=object), name, as_labels)  # `array` has "nan" for any NaN.
    if kind in "OUST":
        return _from_objects(array.astype(object, copy=False), name, as_labels)
    if kind == "M" and as_labels and array.ndim == 1:
        return _from_dates(array)
    if kind in "mM":
        raise InputError(f"{name} holds dates or durations ({array.dtype}). {_DATE_REMEDY}")
    if kind == "c":
        raise InputError(f"{name} holds complex numbers. Pass their real part or their modulus.")
    raise InputError(f"{name} has dtype {array.dtype}, which is not numeric. Pass a plain array, or a data frame.")


def _from_dates(dates: Array) -> Factor:
    distinct, codes = np.unique(dates, return_inverse=True)
    labels = [None if text == "NaT" else text for text in np.datetime_as_string(distinct, unit="auto").tolist()]
    return labelled(codes, labels, None, declared=True, sort=False)


def _is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, Number) and bool(value != value)


def _is_number(kind: type) -> bool:
    """Decimals are numbers that do not count as `Real`."""
    return issubclass(kind, Real | np.bool_) or (issubclass(kind, Number) and not issubclass(kind, Complex))


def _from_objects(array: Array, name: str, as_labels: bool) -> Column:
    items = array.ravel().tolist()
    example = next((item for item in items if not _is_missing(item)), 0.0)
    if array.ndim == 0 and not (_is_number(type(example)) or isinstance(example, str)):
        raise InputError(f"{name} must be an array or a list of values, not a {type(example).__name__}.")
    is_vector = array.ndim > 0 and len(items) == len(array)
    is_text = is_vector and isinstance(example, str | bytes)
    is_date = is_vector and as_labels and isinstance(example, date)
    kinds = set(map(type, items))
    fitting = {
        kind
        for kind in kinds
        if (issubclass(kind, str | bytes) if is_text else kind is type(example) if is_date else _is_number(kind))
    }
    for i, item in enumerate(items if fitting != kinds else ()):
        if type(item) not in fitting:
            if not _is_missing(item):
                raise _wrong_item(name, item, i * len(array) // len(items) if array.ndim else 0, is_text)
            items[i] = None
    if is_date:
        naive = [item.replace(tzinfo=None) if hasattr(item, "tzinfo") else item for item in items]
        return _from_dates(np.array(naive, dtype="datetime64[us]"))
    if is_text:
        position = positions(tuple(dict.fromkeys(items)))
        codes = np.fromiter(map(position.__getitem__, items), code_type(len(position)), len(items))
        return labelled(codes, list(position), None, declared=False, sort=True)
    try:
        numbers = np.array(items, dtype=np.float64).reshape(array.shape)
    except OverflowError as error:
        raise InputError(f"{name} holds a number too large for float64. Rescale it.") from error
    missing = np.isnan(numbers)
    if isinstance(example, int | np.integer | np.bool_):  # Whole numbers and Booleans keep their type as labels.
        whole = np.array([0 if gap else item for item, gap in zip(items, missing.flat, strict=True)])
        if whole.dtype.kind in "biu":
            whole = whole.reshape(array.shape)
            whole = whole.astype(bool) if fitting - {float} <= {bool, np.bool_} else whole
            return with_gaps(whole, missing, as_labels) if missing.any() else whole
    return numbers


def _wrong_item(name: str, item: Any, row: int, among_text: bool) -> InputError:
    found = f"{name} holds {type(item).__name__} {item!r:.40} {at_row(row)}"
    if hasattr(item, "isoformat") or hasattr(item, "total_seconds"):
        return InputError(f"{found}, and dates and durations are not numbers. {_DATE_REMEDY}")
    if among_text:
        return InputError(f"{found}, among text. Convert the whole column to text or to numbers.")
    return InputError(f"{found}, which is not a real number. Convert it, or give factors as columns of a data frame.")
