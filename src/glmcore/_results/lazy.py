"""Members that are computed on first use."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")


class lazy(Generic[T]):
    """A member that is computed on first use. An array is made read-only, since every caller gets the same one."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        return value


def obtainable(result: object, names: Iterable[str]) -> dict[str, Any]:
    """Return those of these members that can still be computed.

    They take another pass. By then a buffer may be reused, a file gone or a cluster closed, and the caller's readers
    can raise anything. That must not cost the model.
    """
    found = {}
    for name in names:
        with suppress(Exception):
            found[name] = getattr(result, name)
    return found


def left_out(names: Iterable[str], found: Container[str]) -> list[str]:
    """Return a note on the members that were not obtainable, if there are any."""
    lacking = " and ".join(name for name in names if name not in found)
    note = f"This leaves out {lacking}, which could not be computed from the training rows. Ask for one to see why."
    return [note] if lacking else []
