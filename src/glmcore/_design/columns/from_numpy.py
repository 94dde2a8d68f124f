"""NumPy arrays, and whatever NumPy can make one of, as columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._types import Array
from ...errors import InputError
from .from_objects import DATE_REMEDY, from_dates, from_objects, from_text
from .grouping import LONG, group
from .values import Column, Factor, take, with_gaps

# What the kernel reads in place. Dtypes of the other byte order compare unequal to these.
_READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")


def is_readable(values: Any) -> bool:
    """Whether the kernel can read this in place."""
    return type(values) is np.ndarray and values.dtype in _READABLE


def from_array(values: Any, name: str, as_labels: bool = False) -> Column:
    """An array-like as numbers of any shape, or a vector of text as a factor."""
    if is_readable(values):
        return values  # type: ignore[no-any-return]
    if type(values) is list and values and type(values[0]) is str:
        return from_text(values, name)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return _from_masked(values, name, as_labels)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array. Give every row the same length.") from error
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.array(values, dtype=object)  # As text, any NaN has become "nan".
    return array if is_readable(array) else _converted(array, name, as_labels)


def _from_masked(values: Any, name: str, as_labels: bool) -> Column:
    missing = np.ma.getmaskarray(values)
    kind = values.dtype.kind
    if kind in "biuf":
        return with_gaps(values.data, missing, as_labels)
    if kind in "OUST":
        return from_objects(np.where(missing, np.array(None), values.data), name, as_labels)
    return from_array(values.filled(np.datetime64("NaT")) if kind == "M" else values.data, name, as_labels)


def _converted(array: Array, name: str, as_labels: bool) -> Column:
    """An array that the kernel cannot read as one that it can, or as a factor."""
    kind = array.dtype.kind
    if kind in "biuf":
        native = array.dtype.newbyteorder("=")
        with np.errstate(over="ignore"):
            return array.astype(native if native in _READABLE else np.float64)
    if kind in "US" and array.ndim == 1 and len(array):
        return _from_fixed_width(array, name)
    if kind in "OUST":
        return from_objects(array.astype(object, copy=False), name, as_labels)
    if kind == "M" and as_labels and array.ndim == 1:
        return from_dates(array)
    if kind in "mM":
        raise InputError(f"{name} holds dates or durations ({array.dtype}). {DATE_REMEDY}")
    if kind == "c":
        raise InputError(f"{name} holds complex numbers. Pass their real part or their modulus.")
    raise InputError(f"{name} has dtype {array.dtype}, which is not numeric. Pass a plain array, or a data frame.")


def _from_fixed_width(array: Array, name: str) -> Factor:
    """NumPy's own text, grouped by a weighted sum of its characters."""
    if len(array) >= LONG and array.itemsize:
        characters: Any = np.ascontiguousarray(array).view(np.uint32 if array.dtype.kind == "U" else np.uint8)
        characters = characters.reshape(len(array), -1)
        weights = np.random.default_rng(0).integers(2**64, size=characters.shape[1], dtype=np.uint64)
        codes, rows = group(np.einsum("ij,j->i", characters, weights))
        if np.array_equal(characters[rows].take(codes, axis=0), characters):  # Different labels could share a sum.
            return take(from_text(array[rows].tolist(), name), codes)
    return from_text(array.tolist(), name)
