"""A source is all the rows of a fit, as one or more pieces. Everything above the kernel is written against it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import add
from typing import TypeVar

from .._design.blocks import Rows
from .basis import Basis
from .piece import Piece

T = TypeVar("T")


class Source(ABC):
    """Tasks should return something small, and pickle: they may run wherever the piece is."""

    n: int  # rows in all pieces, skipped ones included
    threads: int | None = None
    is_at_hand = False  # whether the sample is all the rows, so that a pass costs only its arithmetic
    rereads = False  # whether a pass costs a read, even over a subsample
    repeats_exactly = True  # whether another reading of the data gives the same bits in the same order

    @abstractmethod
    def sample(self, basis: Basis) -> Piece:
        """Some rows at hand. They fix the centres and the layout of the sums."""

    @abstractmethod
    def reduce(self, basis: Basis, task: Callable[[Piece], T], combine: Callable[[T, T], T] = add) -> T:
        """Combine the task's results over the pieces, in a fixed order."""

    @abstractmethod
    def transform(self, basis: Basis, change: Callable[[Piece], Rows]) -> Source:
        """The source whose pieces are these, changed."""


class InMemory(Source):
    """One piece."""

    is_at_hand = True

    def __init__(self, rows: Rows, threads: int | None = None) -> None:
        self.rows = rows
        self.threads = threads
        self.n = rows.design.n
        self._latest: tuple[Basis, Piece] | None = None

    def sample(self, basis: Basis) -> Piece:
        latest = self._latest
        if latest is None or latest[0] is not basis:
            latest = self._latest = basis, Piece(self.rows, basis, self.threads)
        return latest[1]

    def reduce(self, basis: Basis, task: Callable[[Piece], T], combine: Callable[[T, T], T] = add) -> T:
        return task(self.sample(basis))

    def transform(self, basis: Basis, change: Callable[[Piece], Rows]) -> Source:
        return InMemory(change(self.sample(basis)), self.threads)
