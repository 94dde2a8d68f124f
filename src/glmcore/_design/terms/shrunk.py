"""Terms that a penalty of their own shrinks: smooths and random effects. They come after the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from ..._types import Array
from ...errors import InputError
from ..blocks import Block, Indicators, Numeric, Spline
from ..expressions.transforms import Roughness
from ..schema import Shrunk
from .absorbed import AbsorbedTerm
from .parts import FactorPart, NumberPart, Part

MOST_CURVES = 200  # of one smooth by a factor. Their columns are dense, so the time grows as the square of this.


@dataclass(frozen=True)
class SmoothTerm:
    """A curve or a surface: alone, times a number, or for each level of a factor. Parts are given by position."""

    part: int
    by: int | None = None
    has_constant: bool = False  # whether the number is a column too, since no other term has it

    @property
    def reads(self) -> tuple[int, ...]:
        return (self.part,) if self.by is None else (self.part, self.by)

    def name(self, parts: Sequence[Part]) -> str:
        return parts[self.part].name

    def _roughness(self, parts: Sequence[Part]) -> Roughness:
        part = parts[self.part]
        assert isinstance(part, NumberPart) and part.roughness is not None
        return part.roughness

    def _curves(self, parts: Sequence[Part]) -> list[str]:
        by = None if self.by is None else parts[self.by]
        name = self.name(parts)
        return [f"{name}[{level}]" for level in by.levels] if isinstance(by, FactorPart) else [name]

    def width(self, parts: Sequence[Part]) -> int:
        return len(self._curves(parts)) * self._roughness(parts).width + self.has_constant

    def names(self, parts: Sequence[Part]) -> list[str]:
        labels = range(1 - self.has_constant, self._roughness(parts).width + 1)
        return [f"{curve}[{label}]" for curve in self._curves(parts) for label in labels]

    def shrunk(self, parts: Sequence[Part], start: int) -> Iterator[Shrunk]:
        roughness = self._roughness(parts)
        roughness = roughness.after_free_column() if self.has_constant else roughness
        for k, curve in enumerate(self._curves(parts)):
            first = start + k * roughness.width
            yield Shrunk(curve, self.name(parts), slice(first, first + roughness.width), roughness)

    def blocks(self, parts: Sequence[Part], values: Sequence[Any]) -> Iterator[Block]:
        if self.by is None:
            yield _times(values[self.part], None)
        elif isinstance(by := parts[self.by], FactorPart):
            yield from (_times(values[self.part], values[self.by] == code) for code in range(len(by.levels)))
        else:
            yield from [Numeric(values[self.by][:, None])] * self.has_constant
            yield _times(values[self.part], values[self.by])


def _times(columns: Spline | Array, by: Array | None) -> Block:
    if isinstance(columns, Spline):
        return replace(columns, by=by)
    return Numeric(columns if by is None else columns * by[:, None])


def smooth_term(part: int, by: int | None, parts: Sequence[Part], products: Sequence[tuple[int, ...]]) -> SmoothTerm:
    if by is None:
        return SmoothTerm(part)
    name = parts[part].name
    if isinstance(multiplier := parts[by], NumberPart):
        if multiplier.labels is not None:
            raise InputError(f"In {name}, by has several columns. Give one number, or a factor.")
        is_a_term = any(len(product) == 1 and parts[product[0]].name == multiplier.name for product in products)
        return SmoothTerm(part, by, has_constant=not is_a_term)
    if len(multiplier.levels) > MOST_CURVES:
        raise InputError(
            f"{name} would have {len(multiplier.levels):,} curves, and the limit is {MOST_CURVES}. "
            f"Give each level a random slope beside one curve, as in s(x) + (x || {multiplier.name})."
        )
    return SmoothTerm(part, by)


def smooth_terms(
    requests: Sequence[tuple[int, int | None]], parts: Sequence[Part], products: Sequence[tuple[int, ...]]
) -> tuple[SmoothTerm, ...]:
    """From the position of each one's part, and of its `by`. Only the first smooth by a number brings its column."""
    terms: list[SmoothTerm] = []
    for part, by in requests:
        brought = [(term.by,) for term in terms if term.has_constant and term.by is not None]
        terms.append(smooth_term(part, by, parts, [*products, *brought]))
    return tuple(terms)


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """An intercept, or a slope in one part, for each level of a group.

    One more code stands for every new level. It has no column, and so no effect.
    """

    group: AbsorbedTerm
    slope: int | None = None

    @property
    def reads(self) -> tuple[int, ...]:
        return self.group.parts if self.slope is None else (*self.group.parts, self.slope)

    def name(self, parts: Sequence[Part]) -> str:
        effect = "1" if self.slope is None else f"0 + {parts[self.slope].name}"
        return f"({effect} | {self.group.name(parts)})"

    def width(self, parts: Sequence[Part]) -> int:
        return self.group.size(parts)

    def names(self, parts: Sequence[Part]) -> list[str]:
        name = self.name(parts)
        return [f"{name}[{level}]" for level in self.group.labels(parts)]

    def shrunk(self, parts: Sequence[Part], start: int) -> Iterator[Shrunk]:
        yield Shrunk(self.name(parts), self.name(parts), slice(start, start + self.width(parts)), None)

    def blocks(self, parts: Sequence[Part], values: Sequence[Any]) -> Iterator[Block]:
        size = self.width(parts)
        codes = self.group.codes(parts, values)
        is_new = codes < 0
        for position in self.group.parts if self.group.keys is not None else ():
            is_new |= values[position] < 0
        if is_new.any():
            codes = np.where(is_new, np.int32(size), codes)
        by = None if self.slope is None else values[self.slope]
        yield Indicators(codes, size + 1, np.arange(size), by, self.group.name(parts))


def random_term(group: AbsorbedTerm, slope: int | None, parts: Sequence[Part]) -> RandomTerm:
    term = RandomTerm(group, slope)
    name = term.name(parts)
    if slope is not None and not (isinstance(part := parts[slope], NumberPart) and part.labels is None):
        raise InputError(
            f"In {name}, the slope must be one number. For an effect of each combination of two factors, "
            f"write (1 | {group.name(parts)}:{parts[slope].name})."
        )
    if group.size(parts) < 2:
        raise InputError(f"{name} has one level, which shows no variance. Leave it out.")
    return term


def check_distinct(terms: Sequence[RandomTerm], parts: Sequence[Part]) -> None:
    """A group that refines another, and has no more levels, is the same group."""
    for one, other in permutations(terms, 2):
        is_finer = one.slope == other.slope and set(one.group.parts) > set(other.group.parts)
        if is_finer and one.width(parts) == other.width(parts):
            raise InputError(
                f"{one.name(parts)} has the same levels as {other.name(parts)}, so their variances cannot be told "
                "apart. Keep one of them."
            )
