"""NumPy arrays and Python sequences as columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from itertools import count
from math import prod
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from ..._messages import at_row
from ..._types import Array
from ...errors import InputError
from .grouping import LONG, code_type, group
from .values import Column, Factor, labelled, take, with_gaps

# What the kernel reads in place. Dtypes of the other byte order compare unequal to these.
_READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
_DATE_REMEDY = "Convert them to numbers in a unit you choose, such as days since a start, or make them a factor."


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
    if kind in "US" and array.ndim == 1 and len(array):
        return _from_fixed_width(array, name)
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


def _is_text(kind: type) -> bool:
    return issubclass(kind, str | bytes)


def from_text(items: list[Any], name: str) -> Factor:
    """Text with gaps as a factor."""
    position: defaultdict[Any, int] = defaultdict(count().__next__)
    with suppress(TypeError):  # from an item that has no hash
        codes = np.fromiter(map(position.__getitem__, items), code_type(len(items)), len(items))
        labels = list(position)
        if set(map(type, labels)) != {str}:
            labels = [None if _is_missing(label) else label for label in labels]
            if not all(label is None or _is_text(type(label)) for label in labels):
                raise TypeError
        return labelled(codes, labels, None, declared=False, sort=True)
    return from_text(_only(_is_text, items, name, 1), name)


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


def _from_text_objects(vector: Array, name: str) -> Factor:
    """Readers of files give equal labels the same object, and addresses are grouped ten times faster than text."""
    if len(vector) >= LONG and 2 * len(set(map(id, vector[:LONG].tolist()))) < LONG:
        codes, rows = group(np.frombuffer(vector.tobytes(), np.uintp).astype(np.uint64, copy=False))
        with suppress(InputError):  # It would name the wrong row.
            return take(from_text(vector[rows].tolist(), name), codes)
    return from_text(vector.tolist(), name)


def _only(fits: Callable[[type], bool], items: list[Any], name: str, width: int) -> list[Any]:
    """The items with None for each missing one, if the types of all others fit. A row has `width` of them."""
    if not (unfit := {kind for kind in set(map(type, items)) if not fits(kind)}):
        return items
    for i, item in enumerate(items):
        if type(item) in unfit and not _is_missing(item):
            raise _wrong_item(name, item, i // width, among_text=fits is _is_text)
    return [None if type(item) in unfit else item for item in items]


def _from_objects(array: Array, name: str, as_labels: bool) -> Column:
    example = next((item for item in array.flat if not _is_missing(item)), 0.0)
    if array.ndim == 0 and not (_is_number(type(example)) or isinstance(example, str)):
        raise InputError(f"{name} must be an array or a list of values, not a {type(example).__name__}.")
    is_vector = array.ndim > 0 and array.size == len(array)
    if is_vector and _is_text(type(example)):
        return _from_text_objects(array.ravel(), name)
    items = array.ravel().tolist()
    if is_vector and as_labels and isinstance(example, date):
        dates = _only(lambda kind: kind is type(example), items, name, 1)
        naive = [item.replace(tzinfo=None) if hasattr(item, "tzinfo") else item for item in dates]
        return _from_dates(np.array(naive, dtype="datetime64[us]"))
    items = _only(_is_number, items, name, prod(array.shape[1:]))
    try:
        numbers = np.array(items, dtype=np.float64).reshape(array.shape)
    except OverflowError as error:
        raise InputError(f"{name} holds a number too large for float64. Rescale it.") from error
    missing = np.isnan(numbers)
    if isinstance(example, int | np.integer | np.bool_):  # Whole numbers and Booleans keep their type as labels.
        whole = np.array([0 if gap else item for item, gap in zip(items, missing.flat, strict=True)])
        if whole.dtype.kind in "biu":
            whole = whole.reshape(array.shape)
            whole = whole.astype(bool) if set(map(type, items)) <= {bool, np.bool_, float, type(None)} else whole
            return with_gaps(whole, missing, as_labels) if missing.any() else whole
    return numbers


def _wrong_item(name: str, item: Any, row: int, among_text: bool) -> InputError:
    found = f"{name} holds {type(item).__name__} {item!r:.40} {at_row(row)}"
    if hasattr(item, "isoformat") or hasattr(item, "total_seconds"):
        return InputError(f"{found}, and dates and durations are not numbers. {_DATE_REMEDY}")
    if among_text:
        return InputError(f"{found}, among text. Convert the whole column to text or to numbers.")
    return InputError(f"{found}, which is not a real number. Convert it, or give factors as columns of a data frame.")
