"""The two kinds of column: numbers, with NaN where they are missing, and factors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..._types import Array, Mask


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

    def recode(self, position: Mapping[Any, int]) -> Array:
        """Each row's position among other levels: -1 where it has none, and anything where it is missing."""
        table = [position.get(level, -1) for level in self.levels]
        if table == list(range(len(table))):
            return self.codes
        return np.array(table, dtype=code_type(len(position))).take(self.codes, mode="clip")

    def with_levels(self, levels: tuple[Any, ...]) -> Factor:
        return Factor(self.recode(positions(levels)), levels, self.missing, self.declared)

    def used_levels(self, skip: Mask | None) -> tuple[Any, ...]:
        """The levels that occur outside `skip`, which must cover the missing rows."""
        seen = np.zeros(len(self.levels), dtype=bool)
        start, step = 0, 4096  # Most factors show every level early, and then the rest need not be read.
        while start < len(self.codes) and len(unseen := np.flatnonzero(~seen)):
            codes = self.codes[start : start + step]
            kept = True if skip is None else ~skip[start : start + step]
            if start and len(unseen) * codes.itemsize <= 32:  # A comparison is far cheaper than a scatter.
                seen[unseen] = [(hit := codes == code).any() and (hit & kept).any() for code in unseen.tolist()]
            else:
                seen[codes if skip is None else codes[kept]] = True
            start, step = start + step, min(4 * step, 1 << 18)
        return tuple(level for level, used in zip(self.levels, seen.tolist(), strict=True) if used)


Column: TypeAlias = "Array | Factor"


def code_type(n_levels: int) -> type[np.signedinteger[Any]]:
    """The narrowest signed type that holds the codes of so many levels."""
    return np.int8 if n_levels < 2**7 else np.int16 if n_levels < 2**15 else np.int32 if n_levels < 2**31 else np.int64


def positions(levels: tuple[Any, ...]) -> dict[Any, int]:
    return {level: i for i, level in enumerate(levels)}


def take(column: Column, rows: Any) -> Column:
    """Some rows of a column."""
    if not isinstance(column, Factor):
        return column[rows]  # type: ignore[no-any-return]
    missing = None if column.missing is None or not column.missing[rows].any() else column.missing[rows]
    return Factor(column.codes[rows], column.levels, missing, column.declared)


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


def _plain(label: Any) -> Any:
    """A label as text, a number or None, so that it compares across libraries and can be saved."""
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    if label is None or isinstance(label, str | int | float):
        return label if label == label else None
    return str(label)


def labelled(codes: Array, labels: list[Any], missing: Mask | None, *, declared: bool, sort: bool) -> Factor:
    """The factor with these labels, which may repeat or be None, as levels: sorted, or in the order given."""
    if set(map(type, labels)) != {str}:
        labels = [_plain(label) for label in labels]
        if None in labels:
            gaps = np.array([label is None for label in labels]).take(codes, mode="clip")
            missing = either(missing, gaps if gaps.any() else None)
    levels = [label for label in dict.fromkeys(labels) if label is not None]
    return Factor(codes, tuple(labels), missing, declared).with_levels(tuple(sorted(levels) if sort else levels))


def with_gaps(values: Array, missing: Mask, as_labels: bool) -> Column:
    """Numbers of which some are missing. As labels, whole numbers and Booleans keep their type."""
    if as_labels and values.ndim == 1 and values.dtype.kind != "f":
        factor = as_factor(values)
        return Factor(factor.codes, factor.levels, missing, True)
    return np.where(missing, np.float64(np.nan), values).astype(np.float64, copy=False)


def as_factor(column: Column) -> Factor:
    """A vector of numbers as a factor with a level for each value, in increasing order."""
    if isinstance(column, Factor):
        return column
    if column.dtype.kind == "b":
        return Factor(column.astype(np.int8), (False, True), None, True)
    missing = missing_rows(column)
    present = column if missing is None else column[~missing]
    if not len(present):
        return Factor(np.zeros(len(column), np.int8), (), missing, True)
    low, high = present.min().item(), present.max().item()
    is_short = high - low < min(len(column), 2**15) and max(-low, high) < 2**24
    if is_short and (column.dtype.kind != "f" or (present == np.rint(present)).all()):
        # Whole numbers in a short range are their own codes, which saves a sort.
        levels = np.arange(int(low), int(high) + 1).astype(column.dtype).tolist()
        codes = np.empty(len(column), code_type(len(levels)))
        with np.errstate(invalid="ignore"):
            np.subtract(column, int(low), out=codes, dtype=np.int32, casting="unsafe")
        return Factor(codes, tuple(levels), missing, True)
    distinct = np.unique(present)
    codes = distinct.searchsorted(column).astype(code_type(len(distinct)))
    # A float32 0.1 is the level 0.1, as it prints, and not 0.10000000149.
    labels = distinct.astype(str).astype(np.float64) if distinct.dtype == np.float32 else distinct
    return Factor(codes, tuple(labels.tolist()), missing, True)
