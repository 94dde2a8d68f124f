"""What a fit remembers about its columns: their names, their terms, and how to build them for new rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from .blocks import Rows


@dataclass(frozen=True, slots=True)
class Term:
    """A group of columns that enter or leave a model together.

    `factors` are the expressions multiplied to make it. One term contains another if its factors do.
    """

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


class Schema(ABC):
    """The recipe for a design. It holds no rows, and it pickles."""

    intercept: bool

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """One name for each column of the design, `Intercept` first."""

    @property
    @abstractmethod
    def terms(self) -> tuple[Term, ...]:
        """The terms in order, without the intercept."""

    @property
    def has_offset(self) -> bool:
        """Whether `encode` finds the fit's whole offset in new data."""
        return False

    @abstractmethod
    def encode(self, data: Any, *, with_offset: bool = True) -> Rows:
        """New data as rows without a response, in blocks of the same kinds and sizes as the training rows.

        Incomplete rows are marked in `skip`, or else hold NaN in a numeric column.
        """


@dataclass(slots=True, eq=False)
class Labels:
    """What the caller calls each vector, for messages."""

    y: str = "y"
    weights: str = "weights"
    freq_weights: str = "freq_weights"
    offset: str = "offset"


@dataclass(slots=True, eq=False)
class Prepared:
    """The caller's data, ready for the kernel."""

    rows: Rows
    schema: Schema
    labels: Labels
    classes: tuple[Any, ...] | None = None
    n_dropped: int = 0
