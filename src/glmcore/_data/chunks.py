"""Rows that are never all in one place: collections of parts, and the source that is made of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from copy import copy
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Generic, TypeVar

import numpy as np

from .._design.blocks import Rows
from .._design.columns.vectors import check_not_empty
from .._host.memory import is_easily_held
from .._host.pool import pool
from .._host.threads import serial_blas
from ..errors import RowsUnavailableError
from .basis import Basis
from .piece import Piece
from .source import Source

T = TypeVar("T")
U = TypeVar("U")
MOST_THREADS = 16  # each holds a part, so this bounds the memory on a large machine
LEAST_WORK = 5e7  # nanoseconds in a part. With less, tasks cost more than subsamples save, as if each were a read.


class Parts(ABC, Generic[T]):
    """A sequence whose items are made when a pass needs them. Only `fold` and iteration make a pass."""

    rereads = True  # whether each pass reads the data again
    repeats_exactly = True  # whether reading again gives the same bits in the same order

    @abstractmethod
    def map(self, change: Callable[[T], U]) -> Parts[U]:
        """The changed items."""

    @abstractmethod
    def numbered(self, change: Callable[[int, T], U]) -> Parts[U]:
        """As `map`, with each item's position."""

    @abstractmethod
    def paired(self, change: Callable[[Any, T], U], notes: Sequence[Any]) -> Parts[U]:
        """As `map`, with the note that an earlier pass took of each item."""

    @abstractmethod
    def fold(self, combine: Callable[[T, T], T]) -> T:
        """Combine the items in an order that depends only on their number. `combine` may reuse its first."""

    @abstractmethod
    def kept(self, size: float | None, *, files_too: bool = False) -> Parts[T]:
        """The same items, held in memory if that is wanted. `size` is their bytes, if known.

        Unless the caller has chosen, Dask's are held if they fit, and others only then and with `files_too`.
        """

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """The items in order, a few at a time."""

    @abstractmethod
    def least_count(self) -> int:
        """How many items there are known to be."""


def changed(how: str) -> RowsUnavailableError:
    """Not an InputError, which a search for a start or a null model takes as the model's fault and passes over."""
    return RowsUnavailableError(
        f"The data have changed since they were first read: {how}. Every pass must give the same rows, and chunks of "
        "your own the same order. Leave the files alone, seed anything random, and fit again. If a query chooses "
        "among rows, as unique and head may, collect or persist it first."
    )


def _as_it_is(position: int, item: T) -> T:
    return item


@dataclass(frozen=True)
class Stream(Parts[T]):
    """The calling thread reads, as some readers require, while others work on what it has read."""

    read: Callable[[], Iterable[Any]]
    threads: int | None = None
    persist: bool | None = None
    make: Callable[[int, Any], T] = _as_it_is
    count: int | None = None
    rereads: bool = True
    repeats_exactly: bool = True

    def _making(self, make: Callable[[int, Any], U], count: int | None) -> Stream[U]:
        return Stream(self.read, self.threads, self.persist, make, count, self.rereads, self.repeats_exactly)

    def map(self, change: Callable[[T], U]) -> Stream[U]:
        return self.numbered(lambda _, item: change(item))

    def numbered(self, change: Callable[[int, T], U]) -> Stream[U]:
        return self._making(lambda i, raw: change(i, self.make(i, raw)), self.count)

    def paired(self, change: Callable[[Any, T], U], notes: Sequence[Any]) -> Stream[U]:
        return self._making(lambda i, raw: change(notes[i], self.make(i, raw)), len(notes))

    def kept(self, size: float | None, *, files_too: bool = False) -> Stream[T]:
        if not ((files_too and is_easily_held(size)) if self.persist is None else self.persist):
            return self
        items = list(self)
        return replace(self, read=items.__iter__, make=_as_it_is, count=len(items), rereads=False)

    def least_count(self) -> int:
        return self.count or 0

    def _counted(self) -> Iterator[tuple[int, Any]]:
        position = -1
        for position, raw in enumerate(self.read()):
            if position == self.count:
                raise changed("there are more rows")
            yield position, raw
        if position < 0:
            check_not_empty(self.count or 0)
            raise RowsUnavailableError(
                "The data gave no rows when they were read again, as happens with a one-shot iterator. A fit takes "
                "several passes: give a function that opens the data afresh each time that it is called."
            )
        if self.count is not None and position + 1 < self.count:
            raise changed("there are fewer rows")

    def __iter__(self) -> Iterator[T]:
        with serial_blas as allowed:
            threads = min(self.threads or allowed, MOST_THREADS)
        pending: deque[Future[T]] = deque()
        try:
            for position, raw in self._counted():
                while len(pending) == threads or (pending and pending[0].done()):
                    yield pending.popleft().result()
                pending.append(pool.submit(self.make, position, raw))
            while pending:
                yield pending.popleft().result()
        finally:
            wait(pending)

    def fold(self, combine: Callable[[T, T], T]) -> T:
        with serial_blas:
            return reduce(combine, self)


def _keeping_tally(change: Callable[..., U], *arguments: Any) -> tuple[U, Any]:
    *before, (item, tally) = arguments
    return change(*before, item), tally


def _combine_tallied(combine: Callable[[T, T], T], first: tuple[T, Any], second: tuple[T, Any]) -> tuple[T, Any]:
    return combine(first[0], second[0]), first[1] + second[1]


class Tallied(Parts[T]):
    """Items that each carry a tally. `check` is given the tallies' sum at the end of every pass."""

    def __init__(self, pairs: Parts[tuple[T, Any]], check: Callable[[Any], None]) -> None:
        self.pairs = pairs
        self.check = check
        self.rereads = pairs.rereads
        self.repeats_exactly = pairs.repeats_exactly

    def map(self, change: Callable[[T], U]) -> Tallied[U]:
        return Tallied(self.pairs.map(partial(_keeping_tally, change)), self.check)

    def numbered(self, change: Callable[[int, T], U]) -> Tallied[U]:
        return Tallied(self.pairs.numbered(partial(_keeping_tally, change)), self.check)

    def paired(self, change: Callable[[Any, T], U], notes: Sequence[Any]) -> Tallied[U]:
        return Tallied(self.pairs.paired(partial(_keeping_tally, change), notes), self.check)

    def kept(self, size: float | None, *, files_too: bool = False) -> Tallied[T]:
        return Tallied(self.pairs.kept(size, files_too=files_too), self.check)

    def least_count(self) -> int:
        return self.pairs.least_count()

    def fold(self, combine: Callable[[T, T], T]) -> T:
        result, total = self.pairs.fold(partial(_combine_tallied, combine))
        self.check(total)
        return result

    def __iter__(self) -> Iterator[T]:
        total = None
        for item, tally in self.pairs:
            total = tally if total is None else total + tally
            yield item
        self.check(total)


def _on_piece(task: Callable[[Piece], T], basis: Basis, errors: dict[str, Any], rows: Rows) -> T:
    with np.errstate(**errors):  # NumPy's setting belongs to the caller's thread
        return task(Piece(rows, basis, 1))


def _bound(task: Callable[[Piece], T], basis: Basis) -> Callable[[Rows], T]:
    return partial(_on_piece, task, replace(basis), dict(np.geterr()))


class Chunked(Source):
    """Pieces with one layout, and a random sample of their rows. `survey` is the kernel's, if a pass has taken it."""

    def __init__(self, parts: Parts[Rows], n: int, sampled: Source, survey: Any = None) -> None:
        self.parts = parts
        self.n = n
        self.threads = sampled.threads
        self._sampled = sampled
        self._survey = survey
        self.repeats_exactly = parts.repeats_exactly
        work = n * sampled.sample(Basis()).data.matrix_cost
        self.rereads = parts.rereads or work < LEAST_WORK * parts.least_count()

    def sample(self, basis: Basis) -> Piece:
        return self._sampled.sample(basis)

    def reduce(self, basis: Basis, task: Callable[[Piece], T], combine: Callable[[T, T], T] = add) -> T:
        if task is Piece.survey and self._survey is not None:
            return copy(self._survey)  # type: ignore[no-any-return]
        result = self.parts.map(_bound(task, basis)).fold(combine)
        if task is Piece.survey:
            self._survey = copy(result)
        return result

    def transform(self, basis: Basis, change: Callable[[Piece], Rows]) -> Source:
        return Chunked(self.parts.map(_bound(change, basis)), self.n, self._sampled.transform(basis, change))
