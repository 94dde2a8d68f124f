"""The parts of a likelihood that follow the mean, such as `zero`. Their terms multiply the same things as its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError
from ..schema import ONLY_INTERCEPT
from .parts import NumberPart, Part


@dataclass(frozen=True)
class LaterPart:
    """`products` and `offsets` hold positions in the schema's `parts`, which are what terms multiply."""

    name: str
    formula: str = ONLY_INTERCEPT
    intercept: bool = True
    products: tuple[tuple[int, ...], ...] = ()
    offsets: tuple[int, ...] = ()

    @property
    def reads(self) -> set[int]:
        return {position for product in (*self.products, self.offsets) for position in product}

    def check_offsets(self, parts: Sequence[Part]) -> None:
        for part in (parts[position] for position in self.offsets):
            if not isinstance(part, NumberPart) or part.labels is not None:
                raise InputError(f"{part.name} in {self.name}= must be one number a row, as an offset is.")


def formula_of(intercept: bool, words: Sequence[str]) -> str:
    """The right side of a formula with these terms and offsets, after its tilde."""
    return f"~ {' + '.join(words or ['1'] if intercept else ['0', *words])}"
