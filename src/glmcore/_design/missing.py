"""Incomplete rows: finding them, and then refusing or marking them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from .._messages import choose
from .._types import Array, Mask
from ..errors import InputError, MissingDataWarning, warn
from .blocks import Design
from .checks import flagged_cells, non_finite_error
from .columns.values import Column, Factor, either, first, missing_rows
from .per_row import SELECTING, Vectors, left_out

_POLICIES = ("raise", "drop")
_MOST_NAMED = 12  # columns in a message, which more would make hard to read


class Gaps:
    """The incomplete rows seen so far, under the caller's policy.

    Under "raise", numbers are left for the kernel to check, so that clean data are not read twice.
    `skip` also marks the rows that the caller has `left_out`, whose gaps do not count.
    """

    __slots__ = ("drop", "left_out", "names", "skip")

    def __init__(self, policy: str, left_out: Mask | None = None) -> None:
        self.drop = (policy if policy in _POLICIES else choose("missing", policy, _POLICIES)) == "drop"
        self.skip = self.left_out = left_out
        self.names: list[str] = []

    def leave_out(self, vectors: Vectors) -> None:
        """Mark the rows that the per-row arguments leave out. This comes before any column is looked at."""
        self.skip = self.left_out = left_out(vectors)

    def look(self, column: Column, name: str, *, always: bool = False) -> None:
        """Note a column's gaps. `always` is for numbers that the kernel will not see as they are."""
        if not (self.drop or always or isinstance(column, Factor)):
            return
        if (missing := missing_rows(column)) is None:
            return
        if self.left_out is not None:
            missing = missing & ~self.left_out
            if not missing.any():
                return
        if not self.drop:
            raise non_finite_error(name, np.nan, first(missing))
        self.skip = either(self.skip, missing)
        self.names.append(name)

    def look_at_vector(self, argument: str, vector: Array, name: str) -> None:
        """Note the gaps of a per-row argument. The kernel never sees a subset."""
        self.look(vector, name, always=argument == "subset")

    def look_at_design(self, design: Design, names: Sequence[str]) -> None:
        missing = np.zeros(design.n, dtype=bool)
        columns = np.zeros(len(names), dtype=bool)
        for rows, found, _ in flagged_cells(design, np.isnan):
            counted = slice(None) if self.left_out is None else ~self.left_out[rows]
            missing[rows[counted]] = columns[found[counted]] = True
        if columns.any():
            self.skip = either(self.skip, missing)
            self.names += [names[j] for j in np.flatnonzero(columns).tolist()]

    def check_some_left(self, arguments: Collection[str] = ()) -> None:
        if self.skip is not None and self.skip.all():
            raise nothing_left(self.names, arguments)

    def report(self) -> int:
        """Warn of the dropped rows, and count them."""
        if self.skip is None or not self.names:
            return 0
        unwanted = 0 if self.left_out is None else int(np.count_nonzero(self.left_out))
        count = int(np.count_nonzero(self.skip)) - unwanted
        warn_of_dropped(count, len(self.skip), self.names)
        return count


def _where(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    rest = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest


def nothing_left(names: Sequence[str], arguments: Collection[str] = ()) -> InputError:
    """The error for data without a usable row. `names` have gaps, and `arguments` are the per-row ones given."""
    if not names:
        culprits = " times ".join(argument for argument in SELECTING if argument in arguments)
        reason = "zero weight or lies outside the subset" if "subset" in arguments else "zero weight"
        return InputError(f"Every row has {reason} ({culprits}), so there is nothing to fit. Give some row weight.")
    return InputError(f"No row is complete: values are missing in {_where(names)}. Fill in or leave out these.")


def warn_of_dropped(count: int, n: int, names: Sequence[str]) -> None:
    warn(f"Dropped {count:,} of {n:,} rows for missing values in {_where(names)}.", MissingDataWarning)
