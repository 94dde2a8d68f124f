"""Some rows as the caller's library gives them, and where they came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ..._design.columns.values import Factor, take
from ..._messages import naming_rows
from ...errors import InputError

_OF = " (counting from 0) of "


class Place(NamedTuple):
    """From row `start` on, the rows at hand are those of `name` from its row `first` on."""

    name: str
    first: int = 0
    start: int = 0


@dataclass(slots=True, eq=False)
class Chunk:
    """The arguments of a call, cut down to some rows."""

    arguments: Mapping[str, Any]
    place: Place


def has_rows(value: Any) -> bool:
    """Whether an argument has a value for each row, and is neither one value for all nor a column's name."""
    return isinstance(value, Sized) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def rows_of(value: Any, start: int, stop: int) -> Any:
    return take(value, slice(start, stop)) if isinstance(value, Factor) else getattr(value, "iloc", value)[start:stop]


def describe(places: Sequence[Place], row: int) -> str:
    place = places[bisect_right([place.start for place in places], row) - 1]
    return f"at row {place.first + row - place.start}{_OF}{place.name}"


@contextmanager
def located(places: Sequence[Place]) -> Iterator[None]:
    """Make any error about these rows say where they came from."""
    try:
        with naming_rows(partial(describe, places)):
            yield
    except InputError as error:
        if _OF in str(error):
            raise
        where = places[0].name if len(places) == 1 else f"{places[0].name} to {places[-1].name}"
        raise InputError(f"In {where}: {error}") from error
