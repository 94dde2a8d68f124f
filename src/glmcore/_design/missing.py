"""Incomplete rows: finding them, and then refusing or marking them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._messages import choose
from .._types import Array, Mask
from ..errors import InputError, MissingDataWarning, warn
from .blocks import Design
from .checks import flagged_cells, non_finite_error
from .columns.values import Column, Factor, either, first, missing_rows
from .columns.vectors import read_vector

_POLICIES = ("raise", "drop")


class Gaps:
    """The incomplete rows seen so far, under the caller's policy.

    Under "raise", numbers are left for the kernel to check, so that clean data are not read twice.
    """

    __slots__ = ("drop", "names", "skip")

    def __init__(self, policy: str) -> None:
        self.drop = (policy if policy in _POLICIES else choose("missing", policy, _POLICIES)) == "drop"
        self.skip: Mask | None = None
        self.names: list[str] = []

    def look(self, column: Column, name: str, *, always: bool = False) -> None:
        """Note a column's gaps. `always` is for numbers that the kernel will not see as they are."""
        if (self.drop or always or isinstance(column, Factor)) and (missing := missing_rows(column)) is not None:
            if not self.drop:
                raise non_finite_error(name, np.nan, first(missing))
            self.skip = either(self.skip, missing)
            self.names.append(name)

    def read_vector(self, values: Any, name: str, n: int) -> Array | None:
        """Weights or an offset, if they were given, with their gaps noted."""
        if values is None:
            return None
        self.look(vector := read_vector(values, name, n), name)
        return vector

    def look_at_design(self, design: Design, names: Sequence[str]) -> None:
        missing, columns = np.zeros(design.n, dtype=bool), np.zeros(len(names), dtype=bool)
        for rows, found, _ in flagged_cells(design, np.isnan):
            missing[rows] = columns[found] = True
        if columns.any():
            self.skip = either(self.skip, missing)
            self.names += [names[j] for j in np.flatnonzero(columns).tolist()]

    def check_some_left(self) -> None:
        if self.skip is not None and self.skip.all():
            raise nothing_left(self.names)

    def report(self) -> int:
        """Warn of the dropped rows, and count them."""
        if self.skip is None:
            return 0
        count = int(np.count_nonzero(self.skip))
        warn_of_dropped(count, len(self.skip), self.names)
        return count


def _where(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")


def nothing_left(names: Sequence[str]) -> InputError:
    return InputError(f"No row is complete: values are missing in {_where(names)}. Fill in or leave out these.")


def warn_of_dropped(count: int, n: int, names: Sequence[str]) -> None:
    warn(f"Dropped {count:,} of {n:,} rows for missing values in {_where(names)}.", MissingDataWarning)
