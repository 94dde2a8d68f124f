"""The frames and series of other libraries.

pandas, Polars and Arrow each have a module of their own, with the members of `Library`. Each keeps its codes and its
gaps in its own way, and a general reader costs more than a small fit. Narwhals recognises any other frame.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from ..._messages import listed
from ...errors import InputError
from .from_dask import is_dask, refuse_shuffled
from .from_numpy import from_array
from .values import Column

_MODULES = {"pandas": ".from_pandas", "polars": ".from_polars", "pyarrow": ".from_arrow"}


class Library(Protocol):
    FRAMES: tuple[type, ...]
    SERIES: tuple[type, ...]

    def headings(self, frame: Any) -> list[Any]: ...
    def series_at(self, frame: Any, position: int) -> Any: ...
    def read(self, series: Any, name: str, as_labels: bool) -> Column: ...


class Frame(NamedTuple):
    """A table of n rows whose column `name` is native[keys[name]]. Its `library`, if any, finds that sooner."""

    native: Any
    keys: dict[str, Any]
    n: int
    library: Library | None = None


@lru_cache(maxsize=256)
def _library_of(kind: type) -> Library | None:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((import_module(_MODULES[name], __package__) for name in packages if name in _MODULES), None)


def open_frame(data: Any, name: str) -> Frame | None:
    """A data frame's columns by name, or None for anything else."""
    kind: type = type(data)
    if (library := _library_of(kind)) is not None and isinstance(data, library.FRAMES):
        return _frame(data, library.headings(data), name, library)
    if not hasattr(kind, "collect_schema") and not hasattr(kind, "columns"):
        return None
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError(
            f"{name} is a lazy frame. Collect it first, in one query with the rest of the data so that the rows match, "
            "or give that query to glm and name its columns."
        )
    return _frame(frame.to_native(), frame.columns, name, None) if isinstance(frame, nw.DataFrame) else None


def _frame(native: Any, headings: list[Any], name: str, library: Library | None) -> Frame:
    keys = dict(zip(map(str, headings), headings, strict=True))
    if len(keys) < len(headings):
        repeated = [heading for heading, count in Counter(map(str, headings)).items() if count > 1]
        raise InputError(
            f"The columns of {name} must have different names, but repeat {listed(repeated)}. Rename them."
        )
    return Frame(native, keys, len(native), library)


def from_series(values: Any, name: str, as_labels: bool) -> Column:
    """A series of any library, or else an array-like, as a column."""
    values = values.to_native() if hasattr(type(values), "to_native") else values
    kind: type = type(values)
    if (library := _library_of(kind)) is not None and isinstance(values, library.SERIES):
        return library.read(values, name, as_labels)
    if is_dask(values):
        refuse_shuffled(values, name)
    return from_array(values, name, as_labels)
