"""The factors that a model absorbs, each one part's levels or the combinations of several parts' that occur."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ..._types import Array, Mask
from ...errors import InputError
from ..blocks import Absorbed
from .parts import FactorPart, Part

KEYS_A_ROW = 4  # Up to so many possible combinations, a table of them all is faster than sorting the rows.
MOST_KEYS = 2**62


@dataclass(frozen=True, eq=False)
class AbsorbedTerm:
    """`keys` has the combinations that occur, in order, with the last part changing fastest. One part needs none."""

    parts: tuple[int, ...]  # their positions in the schema's
    keys: Array | None = None

    def _factors(self, parts: Sequence[Part]) -> list[FactorPart]:
        return [part for position in self.parts if isinstance(part := parts[position], FactorPart)]

    def _sizes(self, parts: Sequence[Part]) -> list[int]:
        return [len(part.levels) for part in self._factors(parts)]

    def name(self, parts: Sequence[Part]) -> str:
        return ":".join(parts[position].name for position in self.parts)

    def size(self, parts: Sequence[Part]) -> int:
        return self._sizes(parts)[0] if self.keys is None else len(self.keys)

    def labels(self, parts: Sequence[Part]) -> list[Any]:
        factors = self._factors(parts)
        if self.keys is None:
            return list(factors[0].levels)
        codes = np.unravel_index(self.keys, self._sizes(parts))
        words = (np.array(list(map(str, part.levels)), object)[own] for part, own in zip(factors, codes, strict=True))
        return list(map(":".join, zip(*words, strict=True)))

    def row_keys(self, parts: Sequence[Part], values: Sequence[Array]) -> Array:
        """A row that is skipped may hold any codes, and gets some valid key."""
        keys = np.zeros(len(values[self.parts[0]]), np.int64)
        for position, size in zip(self.parts, self._sizes(parts), strict=True):
            keys *= size
            np.add(keys, values[position], out=keys, casting="unsafe")
        return keys.clip(0, prod(self._sizes(parts)) - 1, out=keys)

    def codes(self, parts: Sequence[Part], values: Sequence[Array]) -> Array:
        """Each row's level, or -1 for a combination that is new."""
        if self.keys is None:
            return values[self.parts[0]]
        keys = self.row_keys(parts, values)
        if (possible := prod(self._sizes(parts))) <= KEYS_A_ROW * len(keys):
            table = np.full(possible, -1, np.int32)
            table[self.keys] = np.arange(len(self.keys))
            return table.take(keys)
        codes = self.keys.searchsorted(keys).clip(None, len(self.keys) - 1)
        return np.where(self.keys[codes] == keys, codes, -1)


def learn_term(
    positions: tuple[int, ...], parts: Sequence[Part], values: Sequence[Array], skip: Mask | None
) -> AbsorbedTerm:
    term = AbsorbedTerm(positions)
    if len(positions) == 1:
        return term
    if (possible := prod(term._sizes(parts))) > MOST_KEYS:
        raise InputError(f"{term.name(parts)} has too many possible combinations. Join its factors into one column.")
    keys = term.row_keys(parts, values)
    keys = keys if skip is None else keys[~skip]
    if possible > KEYS_A_ROW * len(keys):
        return AbsorbedTerm(positions, np.unique(keys))
    occurs = np.zeros(possible, bool)
    occurs[keys] = True
    return AbsorbedTerm(positions, np.flatnonzero(occurs).astype(np.int64))


def by_size(terms: Sequence[AbsorbedTerm], parts: Sequence[Part]) -> list[AbsorbedTerm]:
    """In the order of the rows' `Absorbed`."""
    return sorted(terms, key=lambda term: term.size(parts))


def absorbed_of(terms: Sequence[AbsorbedTerm], parts: Sequence[Part], values: Sequence[Array]) -> Absorbed:
    terms = by_size(terms, parts)
    return Absorbed.of([term.codes(parts, values) for term in terms], [term.size(parts) for term in terms])
