"""Symmetric matrices in the kernel's storage, seen in the design's column order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import dsymm

from .._types import Floats, Indices, Mask


@dataclass(slots=True, eq=False)
class Symmetric:
    """[[A, B'], [B, D]] over `size` slots, where A covers the first `head` and D is diagonal.

    `values` holds the rows of A (lower triangle only) and B, then D. `slots` gives each column's slot.
    """

    values: Floats
    size: int
    head: int
    slots: Indices

    @staticmethod
    def zeros(size: int, head: int, slots: Indices) -> Symmetric:
        return Symmetric(np.zeros(size * head + size - head), size, head, slots)

    @property
    def rows(self) -> Floats:
        return self.values[: self.size * self.head].reshape(self.size, self.head)

    @property
    def in_tail(self) -> Mask:
        """Which columns are levels of the eliminated factor."""
        return self.slots >= self.head

    def diagonal_at(self, tail: Mask | Indices) -> Indices:
        """Where `values` holds the diagonal of these columns, which are in the tail."""
        return (self.size - 1) * self.head + self.slots[tail]

    def diagonal(self) -> Floats:
        return np.concatenate([self.rows.diagonal(), self.values[self.size * self.head :]])[self.slots]

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """The entries between any columns and some that are not in the tail."""
        first, second = self.slots[rows][:, None], self.slots[columns][None, :]
        return self.rows[np.maximum(first, second), np.minimum(first, second)]

    def _tail_block(self, tail: Indices, head: Indices) -> Floats:
        return np.diag(self.diagonal()[tail])

    def dense(self) -> Floats:
        everything = np.arange(len(self.slots))
        head, tail = everything[~self.in_tail], everything[self.in_tail]
        if not len(tail):
            return self.block(head, head)
        full = np.empty((len(everything),) * 2)
        full[:, head] = part = self.block(everything, head)
        full[head] = part.T
        full[np.ix_(tail, tail)] = self._tail_block(tail, head)
        return full

    def _tail_times(self, vectors: Floats, tail: Indices, head: Indices) -> Floats:
        return vectors * self.diagonal()[tail]

    def times(self, vectors: Floats) -> Floats:
        """vectors @ matrix, without writing out the tail's block."""
        if not vectors.size:
            return np.zeros(vectors.shape)
        spread = np.zeros((vectors.size // len(self.slots), self.size))
        spread[:, self.slots] = vectors.reshape(len(spread), -1)
        own, below = spread[:, : self.head], self.rows[self.head :]
        first = dsymm(1.0, self.rows[: self.head].T, own.T).T + spread[:, self.head :] @ below
        product: Floats = np.hstack([first, own @ below.T])[:, self.slots].reshape(vectors.shape)
        if len(tail := np.flatnonzero(self.in_tail)):
            product[..., tail] += self._tail_times(vectors[..., tail], tail, np.flatnonzero(~self.in_tail))
        return product

    def like(self, values: Floats) -> Symmetric:
        """Other values in the same layout."""
        return Symmetric(values, self.size, self.head, self.slots)

    def with_entries(self, block: Floats, diagonal: Floats) -> Symmetric:
        """This layout, with the entries between all columns and those outside the tail, and the tail's diagonal."""
        result, tail = Symmetric.zeros(self.size, self.head, self.slots), self.in_tail
        result.rows[np.ix_(self.slots, self.slots[~tail])] = block
        result.values[self.diagonal_at(tail)] = diagonal
        return result

    def stored(self, full: Floats) -> Symmetric:
        """The entries of a written-out matrix that this layout has room for, which are all that x'Cx needs."""
        return self.with_entries(full[:, ~self.in_tail], full.diagonal()[self.in_tail])

    def without(self, columns: Mask) -> Symmetric:
        """A copy that is zero in those rows and columns."""
        result, slots = replace(self, values=self.values.copy()), self.slots[columns]
        result.rows[slots] = 0
        result.rows[:, slots[slots < self.head]] = 0
        result.values[self.diagonal_at(columns & self.in_tail)] = 0
        return result


@dataclass(slots=True, eq=False)
class Inverse(Symmetric):
    """The inverse C of `of` on its free columns, and zero elsewhere.

    The tail's block is not diagonal, but C[tail, tail] = D^-1 - C[tail, head] (D^-1 B)' gives it from what is stored.
    """

    of: Symmetric

    def tail_parts(self, tail: Indices, head: Indices) -> tuple[Floats, Floats]:
        free = self.diagonal()[tail] > 0
        reciprocal = np.divide(1.0, self.of.diagonal()[tail], out=np.zeros(len(tail)), where=free)
        return reciprocal, self.of.block(tail, head) * reciprocal[:, None]

    def _tail_block(self, tail: Indices, head: Indices) -> Floats:
        reciprocal, shares = self.tail_parts(tail, head)
        block = self.block(tail, head) @ -shares.T
        block[np.diag_indices_from(block)] += reciprocal
        return (block + block.T) / 2

    def _tail_times(self, vectors: Floats, tail: Indices, head: Indices) -> Floats:
        reciprocal, shares = self.tail_parts(tail, head)
        return vectors * reciprocal - (vectors @ shares) @ self.block(tail, head).T
