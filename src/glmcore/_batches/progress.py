"""Counting finished fits for a bar or the caller's function."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, get_ident
from typing import Any, NamedTuple

from .._optimise.control import open_bar


class FitsDone(NamedTuple):
    """What a `progress` function receives from a batch."""

    done: int
    total: int


class Progress:
    """Any thread may count, but only the caller's own reports."""

    def __init__(self, total: int, show: Callable[[FitsDone], object] | None = None) -> None:
        self.total = total
        self.show = show
        self.done = 0
        self.shown = 0
        self.caller = get_ident()
        self.lock = Lock()

    def add(self, count: int) -> None:
        with self.lock:
            self.done += count
            done = self.done
        if self.show is not None and get_ident() == self.caller and done > self.shown:
            self.shown = done
            self.show(FitsDone(done, self.total))


@contextmanager
def reporting(progress: bool | Callable[[Any], object], total: int) -> Iterator[Progress]:
    if progress and not callable(progress):
        with open_bar("fits", total) as bar:
            yield Progress(total, lambda record: bar.update(record.done - bar.n))
    else:
        yield Progress(total, progress if callable(progress) else None)
