"""What a fit remembers about its columns: their names, their terms, and how to build them for new rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Floats, Mask
from .blocks import Rows
from .columns.values import Column

if TYPE_CHECKING:
    from .expressions.transforms import Roughness

ONLY_INTERCEPT = "~ 1"


@dataclass(frozen=True, slots=True)
class Term:
    """A group of columns that enter or leave a model together.

    `factors` are the expressions multiplied to make it. One term contains another if its factors do.
    """

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]
    part: int = 0  # of the likelihood, if it has several. The mean is the first.


@dataclass(frozen=True, slots=True)
class Variable:
    """A column of the caller's data that the model reads. `levels` is None for a number.

    `terms` names the terms that depend on it: none, if it serves only the offset.
    """

    name: str
    levels: tuple[Any, ...] | None
    terms: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Shrunk:
    """Columns that have penalties of their own: one curve of a smooth, or with no `roughness` a random effect."""

    name: str
    term: str
    columns: slice
    roughness: Roughness | None

    @property
    def is_random(self) -> bool:
        return self.roughness is None

    @property
    def width(self) -> int:
        return int(self.columns.stop - self.columns.start)

    @property
    def n_strengths(self) -> int:
        return 1 if self.roughness is None else len(self.roughness.penalties)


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
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The columns that `encode` reads."""

    @property
    def intercepts(self) -> tuple[int, ...]:
        """The columns that are in no term: the intercept of each part of the likelihood that has one."""
        return (0,) * self.intercept

    @property
    def is_slope(self) -> Mask:
        """Which columns are not `intercepts`. A penalty's vector or matrix is for these."""
        is_slope = np.ones(len(self.names), bool)
        is_slope[list(self.intercepts)] = False
        return is_slope

    @property
    def part_formulas(self) -> dict[str, str]:
        """Of each part of the likelihood after the mean, under its name."""
        return {}

    @property
    def has_formula(self) -> bool:
        """Otherwise the columns of those parts come apart from X, as they do in `fit`."""
        return False

    @property
    def absorbed_names(self) -> tuple[str, ...]:
        """Of the factors that the model absorbs."""
        return ()

    @property
    def shrunk(self) -> tuple[Shrunk, ...]:
        """The smooths' curves and then the random effects, whose columns come last."""
        return ()

    @property
    def unshrunk_names(self) -> tuple[str, ...]:
        """Of the columns before those. A random effect's can be millions."""
        return self.names

    @property
    def signs(self) -> Floats | None:
        """That each coefficient must have, or 0, if any term has a shape."""
        return None

    @property
    def without_random(self) -> Schema:
        """The schema that reads no groups of random effects, and gives each row a new level."""
        return self

    @property
    def has_offset(self) -> bool:
        """Whether `encode` finds the fit's whole offset, apart from any exposure, in new data."""
        return False

    @property
    def beside_offset(self) -> Schema:
        """The schema for rows that come with an `offset=`: it finds only the offsets that are still added to that."""
        return self

    @property
    def expanded(self) -> Schema:
        """The schema that a penalty is written for: under `all_levels`, its free terms have every level too."""
        return self

    @abstractmethod
    def encode(self, data: Any, *, unseen: str = "raise") -> Rows:
        """New data as rows without a response, in blocks of the same kinds and sizes as the training rows.

        Incomplete rows are marked in `skip`, or else hold NaN in a numeric column. `unseen` is `predict`'s.
        """

    def encode_inputs(self, inputs: Mapping[str, Any]) -> Rows:
        """`encode` for a column, or one value for all rows, under each variable's name."""
        return self.encode(inputs)


@dataclass(frozen=True, slots=True)
class Coverage:
    """What a table's design has to know of a penalty, since the terms that it covers can have more columns."""

    all_levels: bool
    width: int | None  # the columns, less the intercepts, that its vector or matrix is for, if it has one
    strengths: Callable[[Schema], Floats]  # for each column of a schema that it suits; a free column has 0

    def suits(self, schema: Schema) -> bool:
        return self.width in (None, len(schema.names) - len(schema.intercepts))


@dataclass(slots=True, eq=False)
class Labels:
    """What the caller calls each vector, for messages."""

    y: str = "y"
    weights: str = "weights"
    freq_weights: str = "freq_weights"
    sampling_weights: str = "sampling_weights"
    offset: str = "offset"
    exposure: str = "exposure"
    subset: str = "subset"


@dataclass(slots=True, eq=False)
class Prepared:
    """The caller's data, ready for the kernel. `inputs` holds a table's variables: see `inputs.py`."""

    rows: Rows
    schema: Schema
    labels: Labels
    classes: tuple[Any, ...] | None = None
    n_dropped: int = 0
    inputs: Mapping[str, Column] | None = None
    data: Any = None  # the caller's table, not copied
    is_bounded: bool = False  # the fit was asked to keep within bounds, which refits would not know
    exposure_column: str | None = None  # where new data have their exposure
    index: Any = None  # the rows' labels, if any argument was pandas's
