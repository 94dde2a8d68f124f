"""Symmetric matrices in the kernel's storage, seen in the order of the coefficients."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg.blas import dsymm

from .._types import Floats, Indices, Mask
from .blocks import block_product, blockwise, whitening


@dataclass(slots=True, eq=False)
class Symmetric:
    """[[A, B'], [B, D]] over `size` slots, where A covers the first `head`. `slots` gives each coefficient's slot.

    The others are the tail: the levels of the eliminated factor, each with a coefficient in `band` predictors. D has a
    block for each level. `values` holds the rows of A (lower triangle only) and B, then D as a band.
    """

    values: Floats
    size: int
    head: int
    slots: Indices
    band: int = field(default=1, kw_only=True)

    @staticmethod
    def zeros(size: int, head: int, slots: Indices, band: int = 1) -> Symmetric:
        return Symmetric(np.zeros(size * head + (size - head) * band), size, head, slots, band=band)

    def like(self, values: Floats | None = None) -> Symmetric:
        """Other values, or zeros, in the same layout."""
        values = np.zeros(len(self.values)) if values is None else values
        return Symmetric(values, self.size, self.head, self.slots, band=self.band)

    @property
    def rows(self) -> Floats:
        return self.values[: self.size * self.head].reshape(self.size, self.head)

    @property
    def in_tail(self) -> Mask:
        return self.slots >= self.head

    @property
    def parts(self) -> tuple[Indices, Indices]:
        """The coefficients of the head, and those of the tail."""
        return np.flatnonzero(~self.in_tail), np.flatnonzero(self.in_tail)

    def places(self, rows: Indices, columns: Indices) -> Indices:
        """Where `values` holds these entries. Each must be in the head's columns or in one level's block."""
        later = np.maximum(self.slots[rows], self.slots[columns])
        earlier = np.minimum(self.slots[rows], self.slots[columns])
        in_band = self.size * self.head + (later - self.head) * self.band + later - earlier
        return np.asarray(np.where(earlier < self.head, later * self.head + earlier, in_band))

    def holds(self, rows: Indices, columns: Indices) -> Mask:
        """Whether the storage has room for these entries."""
        first, second = ((self.slots[each] - self.head) // self.band for each in (rows, columns))
        return np.asarray((first < 0) | (second < 0) | (first == second))

    def pattern(self) -> tuple[Indices, Indices]:
        """The row and the column of every entry that there is room for, on both sides of the diagonal."""
        head, tail = self.parts
        levels = tail.reshape(self.band, 1, -1)
        pairs = (np.arange(len(self.slots))[:, None], head), (head[:, None], tail), (levels, levels.swapaxes(0, 1))
        rows, columns = np.hstack([np.reshape(np.broadcast_arrays(*pair), (2, -1)) for pair in pairs])
        return rows, columns

    def add_entries(self, rows: Indices, columns: Indices, entries: Floats) -> None:
        """Add a symmetric matrix that is listed on both sides of the diagonal, perhaps with repeats."""
        is_lower = self.slots[rows] >= self.slots[columns]
        np.add.at(self.values, self.places(rows[is_lower], columns[is_lower]), entries[is_lower])

    def diagonal(self) -> Floats:
        return np.concatenate([self.rows.diagonal(), self.values[self.size * self.head :: self.band]])[self.slots]

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """The entries between any coefficients and some that are not in the tail."""
        first = self.slots[rows]
        second = self.slots[columns]
        entries: Floats = self.rows[first].take(second, axis=1)
        if (in_head := np.flatnonzero(first < self.head)).size:  # Only their lower triangle is stored.
            above = self.rows[second].take(first[in_head], axis=1).T
            entries[in_head] = np.where(first[in_head, None] < second, above, entries[in_head])
        return entries

    @property
    def level_places(self) -> Indices:
        levels = np.flatnonzero(self.in_tail).reshape(self.band, 1, -1)
        return self.places(levels, levels.swapaxes(0, 1))

    def level_blocks(self) -> Floats:
        """Each level's entries between two predictors, with the levels on the last axis."""
        return self.values[self.level_places]

    def dense(self) -> Floats:
        head, tail = self.parts
        if not len(tail):
            return self.block(head, head)
        full = np.empty((len(self.slots),) * 2)
        full[:, head] = part = self.block(np.arange(len(self.slots)), head)
        full[head] = part.T
        among_levels = self._tail_times(np.eye(len(tail)))
        full[np.ix_(tail, tail)] = (among_levels + among_levels.T) / 2
        return full

    def _tail_times(self, vectors: Floats) -> Floats:
        return blockwise(self.level_blocks(), vectors)

    def times(self, vectors: Floats) -> Floats:
        """vectors @ matrix, without writing out the tail's block."""
        if not vectors.size:
            return np.zeros(vectors.shape)
        spread = np.zeros((vectors.size // len(self.slots), self.size))
        spread[:, self.slots] = vectors.reshape(len(spread), -1)
        own = spread[:, : self.head]
        below = self.rows[self.head :]
        first = dsymm(1.0, self.rows[: self.head].T, own.T).T + spread[:, self.head :] @ below
        product: Floats = np.hstack([first, own @ below.T])[:, self.slots].reshape(vectors.shape)
        if len(tail := np.flatnonzero(self.in_tail)):
            product[..., tail] += self._tail_times(vectors[..., tail])
        return product

    def with_entries(self, block: Floats, level_blocks: Floats) -> Symmetric:
        """This layout, with the entries between all coefficients and the head's, and those of each level."""
        result = self.like()
        result.rows[np.ix_(self.slots, self.slots[~self.in_tail])] = block
        result.values[self.level_places.ravel()] = level_blocks.ravel()
        return result

    def without(self, coefficients: Mask) -> Symmetric:
        """A copy that is zero in those rows and columns."""
        result = replace(self, values=self.values.copy())
        slots = self.slots[coefficients]
        result.rows[slots] = 0
        result.rows[:, slots[slots < self.head]] = 0
        levels = coefficients[self.in_tail].reshape(self.band, 1, -1)
        result.values[self.level_places[levels | levels.swapaxes(0, 1)]] = 0
        return result

    def with_inverse(self, values: Floats) -> Inverse:
        """The inverse that has these values, as the kernel gives them."""
        return Inverse(values, self.size, self.head, self.slots, self, band=self.band)


@dataclass(slots=True, eq=False)
class Inverse(Symmetric):
    """The inverse C of `of` on its free coefficients, and zero elsewhere.

    The tail's block is full, but C[tail, tail] = D^-1 - C[tail, head] (D^-1 B)' gives it from what is stored.
    """

    of: Symmetric

    def tail_parts(self) -> tuple[Floats, Floats]:
        """D^-1, as blocks, and D^-1 B."""
        head, tail = self.parts
        root = whitening(self.of.level_blocks(), self.diagonal()[tail] > 0)
        reciprocal = block_product(root.swapaxes(0, 1), root)
        return reciprocal, blockwise(reciprocal, self.of.block(tail, head).T).T

    def _tail_times(self, vectors: Floats) -> Floats:
        head, tail = self.parts
        reciprocal, shares = self.tail_parts()
        return blockwise(reciprocal, vectors) - (vectors @ shares) @ self.block(tail, head).T
