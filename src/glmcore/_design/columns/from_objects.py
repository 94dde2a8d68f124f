"""Python objects as a column: text, numbers or dates, with any of the marks for a missing value among them."""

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

DATE_REMEDY = "Convert them to numbers in a unit you choose, such as days since a start, or make them a factor."


def from_dates(dates: Array) -> Factor:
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


def _is_period(value: Any) -> bool:
    return type(value).__name__ == "Period"


def _numbered(items: list[Any]) -> tuple[Array, list[Any]]:
    """Each item's code, and the different items in the order that they first occur."""
    position: defaultdict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(position.__getitem__, items), code_type(len(items)), len(items)), list(position)


def from_text(items: list[Any], name: str) -> Factor:
    """Text with gaps as a factor. Only the different items are looked at, unless one of them does not belong."""
    with suppress(TypeError):  # Some item has no hash.
        codes, found = _numbered(items)
        labels = [label if isinstance(label, (str, bytes)) else None for label in found]
        if None not in labels or all(_is_text(type(label)) or _is_missing(label) for label in found):
            return labelled(codes, labels, None, declared=False, sort=True)
    return labelled(*_numbered(_only(_is_text, items, name, 1)), None, declared=False, sort=True)


def _from_text_objects(vector: Array, name: str) -> Factor:
    """Readers of files give equal labels the same object, and addresses are grouped ten times faster than text."""
    if len(vector) >= LONG and 2 * len(set(map(id, vector[:LONG].tolist()))) < LONG:
        codes, rows = group(np.frombuffer(vector.tobytes(), np.uintp).astype(np.uint64, copy=False))
        with suppress(InputError):  # It would name the wrong row.
            return take(from_text(vector[rows].tolist(), name), codes)
    return from_text(vector.tolist(), name)


def _only(fits: Callable[[type], bool], items: list[Any], name: str, width: int) -> list[Any]:
    """The items with None for each missing one, if the types of all others fit. A row has `width` of them."""
    unfit = {kind for kind in set(map(type, items)) if not fits(kind)}
    if not unfit:
        return items
    for i, item in enumerate(items):
        if type(item) in unfit and not _is_missing(item):
            raise _wrong_item(name, item, i // width, among_text=fits is _is_text)
    return [None if type(item) in unfit else item for item in items]


def _check_single(value: Any, name: str) -> None:
    """NumPy wraps whatever is not a sequence, such as a set or a generator, as a single value."""
    if not (_is_number(type(value)) or isinstance(value, str)):
        raise InputError(f"{name} must be an array or a list of values, not a {type(value).__name__}.")


def from_objects(array: Array, name: str, as_labels: bool) -> Column:
    example = next((item for item in array.flat if not _is_missing(item)), 0.0)
    if array.ndim == 0:
        _check_single(example, name)
    is_vector = array.ndim > 0 and array.size == len(array)
    if is_vector and _is_text(type(example)):
        return _from_text_objects(array.ravel(), name)
    items = array.ravel().tolist()
    if is_vector and as_labels and (isinstance(example, date) or _is_period(example)):
        return _from_times(items, type(example), name)
    items = _only(_is_number, items, name, prod(array.shape[1:]))
    try:
        numbers = np.array(items, dtype=np.float64).reshape(array.shape)
    except OverflowError as error:
        raise InputError(f"{name} holds a number too large for float64. Rescale it.") from error
    return _kept_whole(items, numbers, as_labels) if isinstance(example, int | np.integer | np.bool_) else numbers


def _from_times(items: list[Any], own_type: type, name: str) -> Factor:
    """Dates or periods, all of one type, as a factor in the order of time."""
    times = _only(lambda kind: kind is own_type, items, name, 1)
    if not issubclass(own_type, date):
        return labelled(*_numbered(times), None, declared=True, sort=True)
    naive = [item.replace(tzinfo=None) if hasattr(item, "tzinfo") else item for item in times]
    return from_dates(np.array(naive, dtype="datetime64[us]"))


def _kept_whole(items: list[Any], numbers: Array, as_labels: bool) -> Column:
    """The items in their own type if all are whole numbers or Booleans, which labels show. Otherwise the `numbers`."""
    missing = np.isnan(numbers)
    whole = np.array([0 if gap else item for item, gap in zip(items, missing.flat, strict=True)])
    if whole.dtype.kind not in "biu" and as_labels and numbers.ndim == 1 and set(map(type, items)) <= {int, type(None)}:
        return labelled(*_numbered(items), None, declared=False, sort=True)  # Beyond 64 bits, floats would merge them.
    if whole.dtype.kind not in "biu":
        return numbers
    whole = whole.reshape(numbers.shape)
    if set(map(type, items)) <= {bool, np.bool_, float, type(None)}:
        whole = whole.astype(bool)
    return with_gaps(whole, missing, as_labels) if missing.any() else whole


def _wrong_item(name: str, item: Any, row: int, among_text: bool) -> InputError:
    found = f"{name} holds {type(item).__name__} {item!r:.40} {at_row(row)}"
    if hasattr(item, "isoformat") or hasattr(item, "total_seconds") or _is_period(item):
        return InputError(f"{found}, and dates and durations are not numbers. {DATE_REMEDY}")
    if among_text:
        return InputError(f"{found}, among text. Convert the whole column to text or to numbers.")
    return InputError(f"{found}, which is not a real number. Convert it, or give factors as columns of a data frame.")
