"""The two kinds of column, numbers and factors, and how NumPy arrays and Python sequences become them."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Complex, Number, Real
from typing import Any, TypeAlias

import numpy as np

from .._types import Array, Mask
from ..errors import InputError

# What the kernel reads in place. Dtypes of the other byte order compare unequal to these.
_READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
DATE_REMEDY = "Convert them to numbers in a unit you choose, such as days since a start, or to text labels."


@dataclass(slots=True, eq=False)
class Factor:
    """Row i has the label levels[codes[i]], unless it is marked in `missing`. Some levels may be unused.

    `declared` says that the caller made it categorical, so that it is not merely text.
    """

    codes: Array
    levels: tuple[Any, ...]
    missing: Mask | None = None
    declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def recode(self, levels: tuple[Any, ...]) -> Array:
        """Each row's position in other `levels`: -1 where it has none, and anything where it is missing."""
        if levels == self.levels:
            return self.codes
        position = {level: i for i, level in enumerate(levels)}
        table = np.array([position.get(level, -1) for level in self.levels] or [-1], dtype=code_type(len(levels)))
        return table.take(self.codes, mode="clip")

    def with_levels(self, levels: tuple[Any, ...]) -> Factor:
        return Factor(self.recode(levels), levels, self.missing, self.declared)

    def used_levels(self, skip: Mask | None) -> tuple[Any, ...]:
        """The levels that occur outside `skip`, which must cover the missing rows."""
        seen = np.zeros(len(self.levels), dtype=bool)
        start, step = 0, 4096  # Most factors show every level early, and then the rest need not be read.
        while start < len(self.codes) and not seen.all():
            codes = self.codes[start : start + step]
            seen[codes if skip is None else codes[~skip[start : start + step]]] = True
            start, step = start + step, min(4 * step, 1 << 18)
        return tuple(level for level, used in zip(self.levels, seen.tolist(), strict=True) if used)


Column: TypeAlias = "Array | Factor"


def code_type(n_levels: int) -> type[np.signedinteger[Any]]:
    """The narrowest signed type that holds the codes of so many levels."""
    return np.int8 if n_levels < 2**7 else np.int16 if n_levels < 2**15 else np.int32 if n_levels < 2**31 else np.int64


def at_row(row: int) -> str:
    return f"at row {row} (counting from 0)"


def first(mask: Mask) -> int:
    return int(mask.argmax())


def either(a: Mask | None, b: Mask | None) -> Mask | None:
    """The union of two masks, where None marks nothing."""
    return b if a is None else a if b is None else a | b


def missing_rows(column: Column) -> Mask | None:
    """The rows of a vector, narrow matrix or factor that lack a value, or None if none does."""
    if isinstance(column, Factor):
        return column.missing
    # The maximum is NaN if any value is, and costs no memory.
    if column.dtype.kind != "f" or not column.size or (largest := column.max()) == largest:
        return None
    gaps: Mask = np.isnan(column)
    return gaps if gaps.ndim == 1 else np.asarray(gaps.any(axis=1))


def is_readable(values: Any) -> bool:
    """Whether the kernel can read this in place."""
    return type(values) is np.ndarray and values.dtype in _READABLE and values.flags.aligned


def from_array(values: Any, name: str) -> Column:
    """An array-like as numbers of any shape, with NaN for missing values, or a vector of text as a factor."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        filled = values.data.astype(float if values.dtype.kind in "biuf" else object)
        filled[np.ma.getmaskarray(values)] = np.nan
        values = filled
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
        return _from_objects(np.array(values, dtype=object), name)  # NumPy has just turned any NaN into "nan".
    if kind in "OUST":
        return _from_objects(array.astype(object, copy=False), name)
    if kind in "mM":
        raise InputError(f"{name} holds dates or durations ({array.dtype}). {DATE_REMEDY}")
    if kind == "c":
        raise InputError(f"{name} holds complex numbers. Pass their real part or their modulus.")
    raise InputError(f"{name} has dtype {array.dtype}, which is not numeric. Pass a plain array, or a data frame.")


def _is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, Number) and bool(value != value)


def _is_number(kind: type) -> bool:
    """Decimals are numbers that do not count as `Real`."""
    return issubclass(kind, Real | np.bool_) or (issubclass(kind, Number) and not issubclass(kind, Complex))


def _from_objects(array: Array, name: str) -> Column:
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if all(map(_is_number, kinds)):
        return array.astype(bool if kinds and kinds <= {bool, np.bool_} else np.float64)
    if array.ndim == 0:
        raise InputError(f"{name} must be an array or a list of values, not {type(items[0]).__name__} {items[0]!r:.40}.")
    is_text = len(items) == len(array) and isinstance(next((v for v in items if not _is_missing(v)), 0), str | bytes)
    fitting = {kind for kind in kinds if (issubclass(kind, str | bytes) if is_text else _is_number(kind))}
    for i, item in enumerate(items if fitting != kinds else ()):
        if type(item) not in fitting:
            if not _is_missing(item):
                raise _wrong_item(name, item, i // (len(items) // len(array)), is_text)
            items[i] = None
    if not is_text:
        return np.array(items, dtype=np.float64).reshape(array.shape)
    position = {item: i for i, item in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(position.__getitem__, items), code_type(len(position)), len(items))
    labels = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else item for item in position]
    return sorted_factor(codes, labels, codes == position[None] if None in position else None)


def _wrong_item(name: str, item: Any, row: int, among_text: bool) -> InputError:
    found = f"{name} holds {type(item).__name__} {item!r:.40} {at_row(row)}"
    if hasattr(item, "isoformat") or hasattr(item, "total_seconds"):
        return InputError(f"{found}, and dates and durations are not numbers. {DATE_REMEDY}")
    if among_text:
        return InputError(f"{found}, among text. Convert the whole column to text or to numbers.")
    return InputError(f"{found}, which is not a real number. Convert it, or give factors as columns of a data frame.")


def sorted_factor(codes: Array, labels: list[Any], missing: Mask | None, declared: bool = False) -> Factor:
    """The factor whose labels, in any order and perhaps with repeats or None, become sorted levels."""
    levels = tuple(sorted({label for label in labels if label is not None}))
    return Factor(codes, tuple(labels), missing, declared).with_levels(levels)


def as_factor(column: Column) -> Factor:
    """A vector of numbers as a factor with a level for each value, in increasing order."""
    if isinstance(column, Factor):
        return column
    if column.dtype.kind == "b":
        return Factor(column.view(np.uint8), (False, True), None, True)
    missing = missing_rows(column)
    present = column if missing is None else column[~missing]
    if not len(present):
        return Factor(np.zeros(len(column), np.int8), (), missing, True)
    low, high = present.min().item(), present.max().item()
    if high - low < min(len(column), 2**15) and max(-low, high) < 2**24:
        # Whole numbers in a short range are their own codes, which saves a sort.
        with np.errstate(invalid="ignore"):
            codes = np.subtract(column, int(low), dtype=np.int32, casting="unsafe")
        if column.dtype.kind != "f" or (present == np.rint(present)).all():
            levels = (np.arange(int(low), int(high) + 1)).astype(column.dtype).tolist()
            return Factor(codes.astype(code_type(len(levels))), tuple(levels), missing, True)
    distinct = np.unique(present)
    codes = distinct.searchsorted(column).astype(code_type(len(distinct)))
    return Factor(codes, tuple(distinct.tolist()), missing, True)
