"""A data frame or a dict of columns, read by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from ..._messages import check_indexes, listed, nearest
from ...errors import InputError
from .from_libraries import Frame, open_frame
from .values import Column, Factor
from .vectors import check_length, read_column


def _is_single(value: Any) -> bool:
    return isinstance(value, (str, bytes)) or not hasattr(type(value), "__len__") or getattr(value, "ndim", 1) == 0


class NamedColumns:
    """Named columns of n rows. Only those asked for are read."""

    def __init__(self, frame: Frame) -> None:
        self.native, self._keys, self.n, self._library = frame
        self._positions = dict(zip(self._keys, count())) if self._library else {}
        self._added: dict[str, Any] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """Without the column in which pandas stores an unnamed index, which other readers of its files show."""
        return tuple(name for name in self._keys if not name.startswith("__index_level_"))

    def __contains__(self, name: str) -> bool:
        return name in self._keys or name in self._added

    def add(self, name: str, values: Any) -> None:
        """Take in a vector from outside the table."""
        self._added[name] = values

    def unknown(self, name: str) -> InputError:
        alike = [key for key in self._keys if key.strip().casefold() == name.casefold()]
        hint = f" Did you mean {alike[0]!r}?" if alike else nearest(name, self._keys)
        if len(self._keys) == 1 and any(mark in key for key in self._keys for mark in ",;\t|"):
            hint = " The file seems to have been read with the wrong separator."
        return InputError(f"The data have no column {name!r}.{hint} Their columns are {listed(self._keys)}.")

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self:
                raise self.unknown(name)

    def check_indexes(self, names: Iterable[str], others: Mapping[str, Any]) -> None:
        """Refuse pandas objects, among these columns and other arguments, whose rows are labelled differently."""
        if self._library is None and isinstance(self.native, Mapping):
            own = {f"column {name!r}": self.native[self._keys[name]] for name in names if name in self._keys}
        else:
            own = {"the data": self.native}
        check_indexes({**own, **self._added, **others})

    def series(self, name: str) -> Any:
        """The column as its library holds it. In a dict, it may be a single value."""
        if self._library is not None and name in self._positions:
            return self._library.series_at(self.native, self._positions[name])
        if name not in self:
            raise self.unknown(name)
        return self.native[self._keys[name]] if name in self._keys else self._added[name]

    def as_dict(self) -> dict[str, Any]:
        """Every column. Those of pandas keep their index, so that it is still compared with other arguments'."""
        has_index = hasattr(type(self.native), "iloc")
        return {name: self.native[self._keys[name]] if has_index else self.series(name) for name in self.names}

    def read(self, name: str, as_labels: bool = False) -> Column:
        title = f"Column {name!r}"
        values = self.series(name)
        if self._library is not None and name in self._positions:
            return self._library.read(values, title, as_labels)
        if _is_single(values):
            return _repeated(read_column([values], title, as_labels), self.n)
        column = read_column(values, title, as_labels)
        check_length(column, title, self.n)
        if isinstance(column, Factor) or column.ndim == 1:
            return column
        if column.ndim > 2:
            raise InputError(f"{title} has shape {column.shape}. Give it one value a row.")
        return column[:, 0] if column.shape[1] == 1 else column


def _repeated(column: Column, n: int) -> Column:
    if not isinstance(column, Factor):
        return np.broadcast_to(column, n)
    missing = None if column.missing is None else np.ones(n, dtype=bool)
    return Factor(np.broadcast_to(column.codes, n), column.levels, missing, column.declared)


def open_table(data: Any, name: str) -> NamedColumns | None:
    """A frame, a named series, records, or a dict of columns and single values; None for anything else."""
    if (frame := open_frame(data, name)) is not None:
        return NamedColumns(frame)
    if hasattr(type(data), "to_frame") and isinstance(data.name, str) and data.name:
        return open_table(data.to_frame(), name)
    if (columns := _as_mapping(data)) is None:
        return None
    n = next((len(values) for values in columns.values() if not _is_single(values)), 1)
    return NamedColumns(Frame(columns, {str(key): key for key in columns}, n))


def _as_mapping(data: Any) -> Mapping[Any, Any] | None:
    """The columns of a structured array, a list of records or a dict; None for anything else."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {field: data[field] for field in data.dtype.names}
    if isinstance(data, list) and data and all(isinstance(record, Mapping) for record in data):
        return {key: [record.get(key) for record in data] for key in dict.fromkeys(chain.from_iterable(data))}
    return data if isinstance(data, Mapping) and not hasattr(type(data), "tocsr") else None  # A DOK matrix is a dict.


def check_row_labels(X: Any, table: NamedColumns | None, others: Mapping[str, Any]) -> None:
    """Refuse pandas objects, among X's columns and the other arguments, whose rows are labelled differently.

    `table` is what `open_table` gave for X.
    """
    if table is None:
        check_indexes({"X": X, **others})
    else:
        table.check_indexes(table._keys, others)


def require_table(data: Any, name: str) -> NamedColumns:
    if (table := open_table(data, name)) is None:
        hint = " One row of a pandas frame is .iloc[[i]], in double brackets." * hasattr(type(data), "iloc")
        raise InputError(
            f"{name} must have named columns, but it is a {type(data).__name__}. "
            f"Pass a pandas, Polars or Arrow table, or a dict of columns.{hint}"
        )
    return table
