"""The two kinds of column: numbers, with NaN where they are missing, and factors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress, pairwise, repeat
from operator import lt
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..._types import Array, Mask
from .grouping import LONG, code_type, group

GLANCE = 64  # rows, which are enough to show that most columns hold more than 0 and 1
_SPREAD_ROWS = 4093  # About so many rows from all over show most levels, even of sorted data.
_SEARCHED_ROWS = 1 << 16  # at a time: a longer stretch has less overhead, and a shorter one lets the search end sooner
_MOST_COMPARED = 32  # bytes a row, up to which a comparison with each code is cheaper than one scatter
_ROWS_PER_VALUE = 8  # With fewer, a level for every integer in the range costs more than hashing the rows.
_VALUES_PER_ROW = 4  # With more, a table of the range costs more than hashing the rows.
_WIDEST_RANGE = 2**15  # Each integer in the range becomes a Python object, whether or not it occurs.
_LARGEST_INTEGER = 2**30  # The codes are differences taken in int32.


@dataclass(slots=True, eq=False)
class Factor:
    """Row i has the label levels[codes[i]], unless it is marked in `missing`. Some levels may be unused.

    `declared` says that the caller made it categorical, so that it is not merely text or numbers.
    `is_ordered` says that its type also ranks the levels.
    """

    codes: Array
    levels: tuple[Any, ...]
    missing: Mask | None = None
    declared: bool = False
    is_ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def ranks(self, labels: Sequence[Any]) -> bool:
        """Whether these of its labels have an order. An alphabetical one was most likely made by some library."""
        if self.is_ordered or not any(isinstance(label, str) for label in labels):
            return True
        return self.declared and self.levels != in_order(set(self.levels))

    def recode(self, position: Mapping[Any, int]) -> Array:
        """Each row's position among other levels: -1 where it has none, and anything where it is missing."""
        return self.through(self.table(position))

    def table(self, position: Mapping[Any, int]) -> Array:
        """Each level's position among other levels, or -1."""
        return np.fromiter(map(position.get, self.levels, repeat(-1)), code_type(len(position)), len(self.levels))

    def through(self, table: Array) -> Array:
        """Each row's entry in a table of the levels."""
        return self.codes if (table == np.arange(len(table))).all() else table.take(self.codes, mode="clip")

    def with_levels(self, levels: tuple[Any, ...]) -> Factor:
        codes = self.codes if levels == self.levels else self.recode(positions(levels))
        return Factor(codes, levels, self.missing, self.declared, self.is_ordered)

    def used_levels(self, skip: Mask | None) -> tuple[Any, ...]:
        """The levels that occur outside `skip`, which must cover the missing rows."""
        seen = np.zeros(len(self.levels), dtype=bool)
        step = len(self.codes) // _SPREAD_ROWS | 1
        seen[self.codes[::step] if skip is None else self.codes[::step][~skip[::step]]] = True
        if step > 1:
            _mark_rare_levels(seen, self.codes, skip)
        return self.levels if seen.all() else tuple(compress(self.levels, seen.tolist()))


def _mark_rare_levels(seen: Mask, codes: Array, skip: Mask | None) -> None:
    """Read the codes outside `skip` only until no level is left to find."""
    length = max(_SEARCHED_ROWS, len(seen))
    for start in range(0, len(codes), length):
        unseen = np.flatnonzero(~seen)
        if not len(unseen):
            return
        part = codes[start : start + length]
        kept = True if skip is None else ~skip[start : start + length]
        if len(unseen) * part.itemsize > _MOST_COMPARED:
            seen[part if skip is None else part[kept]] = True
        else:
            hits = (part == code for code in unseen.tolist())
            seen[unseen] = [hit.any() and (hit & kept).any() for hit in hits]


Column: TypeAlias = "Array | Factor"
SomeColumn = TypeVar("SomeColumn", bound=Column)


def positions(levels: tuple[Any, ...]) -> dict[Any, int]:
    return dict(zip(levels, range(len(levels)), strict=True))


def in_order(levels: Iterable[Any]) -> tuple[Any, ...]:
    """Numbers, and then text."""
    levels = list(levels)
    if len(set(map(type, levels))) == 1:  # Comparisons are several times as fast without a key.
        return tuple(sorted(levels))
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def _is_sorted(levels: Sequence[Any]) -> bool:
    return len(set(map(type, levels))) <= 1 and all(map(lt, levels, levels[1:]))


def merged_levels(*each: tuple[Any, ...]) -> tuple[Any, ...]:
    """The levels of all, in the order that each gives its own. If they disagree, they have none but the sorted one."""
    from graphlib import CycleError, TopologicalSorter

    if all(levels == each[0] for levels in each[1:]):
        return each[0]
    distinct = dict.fromkeys(chain(*each), ())
    if not all(map(_is_sorted, each)):
        order: TopologicalSorter[Any] = TopologicalSorter(distinct)
        for earlier, later in chain(*map(pairwise, each)):
            order.add(later, earlier)
        with suppress(CycleError):
            return tuple(order.static_order())
    return in_order(distinct)


def are_text(levels: tuple[Any, ...]) -> bool:
    """Whether labels are other than numbers. No labels at all count as text, whose levels a saved model may omit."""
    return not levels or any(issubclass(kind, str) for kind in set(map(type, levels)))


def decoded(value: Any) -> Any:
    """A factor as an array of its labels, and anything else as it is."""
    if not isinstance(value, Factor):
        return value
    kind = object if are_text(value.levels) else None
    return np.array(value.levels or ("",), dtype=kind).take(value.codes, mode="clip")


def take(column: SomeColumn, rows: Any) -> SomeColumn:
    """Some rows of a column."""
    if not isinstance(column, Factor):
        return column[rows]  # type: ignore[no-any-return]
    missing = None if column.missing is None else column.missing[rows]
    missing = missing if missing is not None and missing.any() else None
    is_positions = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"
    codes = column.codes.take(rows) if is_positions else column.codes[rows]  # Twice as fast for narrow integers.
    return replace(column, codes=codes, missing=missing)


def first(mask: Mask) -> int:
    return int(mask.argmax())


def either(a: Mask | None, b: Mask | None) -> Mask | None:
    """The union of two masks, where None marks nothing."""
    return b if a is None else a if b is None else a | b


def missing_rows(column: Column) -> Mask | None:
    """The rows of a vector, narrow matrix or factor that lack a value, or None if none does."""
    if isinstance(column, Factor):
        return column.missing
    if column.dtype.kind != "f" or not column.size:
        return None
    # The maximum is NaN if any value is, and costs no memory. argmax starts sooner, but may copy.
    largest = column.item(column.argmax()) if column.size < LONG else column.max()
    if largest == largest:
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
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    levels = tuple(sorted(distinct) if sort else distinct)
    return Factor(codes, tuple(labels), missing, declared).with_levels(levels)


def with_gaps(values: Array, missing: Mask, as_labels: bool) -> Column:
    """Numbers of which some are missing. As labels, whole numbers and Booleans keep their type."""
    if as_labels and values.ndim == 1 and values.dtype.kind != "f":
        factor = as_factor(values)
        return Factor(factor.codes, factor.levels, missing, factor.declared)
    kind = np.float32 if values.dtype == np.float32 else np.float64  # A float32 is compared as one.
    return np.where(missing, kind(np.nan), values).astype(kind, copy=False)


def as_factor(column: Column) -> Factor:
    """A vector of numbers as a factor with a level for each value, in increasing order."""
    if isinstance(column, Factor):
        return column
    if column.dtype.kind == "b":
        return Factor(column.astype(np.int8), (False, True), None, True)
    if len(column) < LONG:
        return _by_sorting(column)
    factor = None if column.dtype.kind == "f" else short_range(column) or _by_marking(column)
    if factor is not None:
        return factor
    bits = column.astype(np.float64 if column.dtype.kind == "f" else np.int64, copy=False)
    codes, rows = group(bits.view(np.uint64))
    return take(_by_sorting(column[rows]), codes)


def short_range(whole: Array) -> Factor | None:
    """Integers as their own codes, if their range is short."""
    low, high = int(whole.min()), int(whole.max())
    if high - low >= min(len(whole) // _ROWS_PER_VALUE, _WIDEST_RANGE) or max(-low, high) >= _LARGEST_INTEGER:
        return None
    codes = np.empty(len(whole), code_type(high - low + 1))
    np.subtract(whole, low, out=codes, dtype=np.int32, casting="unsafe")
    return Factor(codes, tuple(range(low, high + 1)))


def _by_marking(whole: Array) -> Factor | None:
    """Integers such as ids, through a table of their whole range, if that is not much longer than the column."""
    low, high = int(whole.min()), int(whole.max())
    if high - low >= _VALUES_PER_ROW * len(whole) or max(-low, high) >= _LARGEST_INTEGER:
        return None
    places = whole.astype(np.intp, copy=False) if low == 0 else np.subtract(whole, low, dtype=np.intp, casting="unsafe")
    occurs = np.zeros(high - low + 1, bool)
    occurs[places] = True
    distinct = np.flatnonzero(occurs)
    codes = np.zeros(len(occurs), code_type(len(distinct)))
    codes[distinct] = np.arange(len(distinct))
    return Factor(codes.take(places), tuple((distinct + low).tolist()))


def _by_sorting(column: Array) -> Factor:
    missing = missing_rows(column)
    distinct = np.unique(column if missing is None else column[~missing])
    codes = distinct.searchsorted(column).astype(code_type(len(distinct)))
    if distinct.dtype.kind == "f":
        # A float32 0.1 is the level 0.1, as it prints, and not 0.10000000149. Adding 0 makes -0.0 the level 0.0.
        distinct = (distinct.astype(str).astype(np.float64) if distinct.dtype == np.float32 else distinct) + 0.0
    return Factor(codes, tuple(distinct.tolist()), missing)
