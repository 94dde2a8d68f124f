"""Which coefficient each linear predictor of a row gives to each column of the design."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from .._types import Array, Floats, Indices, Mask


@dataclass(frozen=True, slots=True)
class Layout:
    """Each predictor has its own coefficient for every column, and a *flat* vector has one predictor after another.

    The methods act on the last axis. A likelihood whose predictors share coefficients has a subclass.
    """

    predictors: int = 1
    has_baseline: ClassVar[bool] = False  # whether they are differences from one more, which is 0

    @property
    def intercepts(self) -> int:
        """How many ancillary coefficients of the kernel take the intercept's place."""
        return 0

    @property
    def copies(self) -> int:
        """How many coefficients each of the other columns has."""
        return self.predictors

    @property
    def is_plain(self) -> bool:
        """Whether there is a coefficient for each column, and one predictor that gives the mean."""
        return self.has_one_each

    @property
    def has_one_each(self) -> bool:
        """Whether there is a coefficient for each column, so that an offset can stand for any."""
        return self.predictors == 1 and not (self.intercepts or self.has_baseline)

    def width(self, count: int) -> int:
        """The number of columns, from that of the coefficients."""
        return count // self.predictors

    def spread(self, values: Array) -> Array:
        """For each coefficient, the value of its column."""
        return np.tile(values, self.predictors)

    def by_predictor(self, flat: Floats) -> Floats:
        """A row for each predictor, with its coefficient of each column."""
        return flat.reshape(*flat.shape[:-1], self.predictors, self.width(flat.shape[-1]))

    def flat(self, by_predictor: Floats) -> Floats:
        """The inverse of `by_predictor`."""
        return by_predictor.reshape(*by_predictor.shape[:-2], by_predictor.shape[-2] * by_predictor.shape[-1])

    def total(self, by_predictor: Floats) -> Floats:
        """The transpose of `by_predictor`, which adds up the predictors' scores."""
        return self.flat(by_predictor)

    def shares(self, flat: Floats) -> Floats:
        """Rows for the predictors whose `total` this is."""
        return self.by_predictor(flat)

    def names(self, columns: tuple[str, ...], classes: Any) -> tuple[str, ...]:
        """Those of the first axis of what is `shaped`."""
        return columns

    def shaped(self, flat: Array) -> Array:
        """Values whose first axis runs over the coefficients, as users see them."""
        return flat

    def labels(self, columns: tuple[str, ...], classes: Any) -> Sequence[str]:
        """A name for each coefficient."""
        return self.names(columns, classes)

    # The rest follows from those.

    def columns(self, width: int) -> Indices:
        """The column of each coefficient."""
        return self.spread(np.arange(width))

    def positions(self, width: int) -> tuple[Indices, Floats]:
        """`by_predictor` as the positions that it reads, and their signs."""
        count = len(self.columns(width))
        return np.abs(self.by_predictor(np.arange(float(count)))).astype(np.intp), self.by_predictor(np.ones(count))

    def in_predictors(self, mask: Mask) -> Mask:
        """`by_predictor` for a mask."""
        return np.asarray(self.by_predictor(mask.astype(float)) != 0)

    def in_any(self, mask: Mask) -> Mask:
        """The columns that have one of these coefficients."""
        return mask if self.is_plain else np.asarray(self.in_predictors(mask).any(axis=0))

    def matrix(self, width: int) -> Any:
        """`by_predictor` as a sparse matrix, with a row for each predictor's column."""
        from scipy.sparse import csr_array

        positions, signs = self.positions(width)
        return csr_array((signs.ravel(), positions.ravel(), np.arange(signs.size + 1)))


class ByPart(Layout):
    """That of a likelihood in parts. Each column has one coefficient, and the design says in which part's predictor."""

    @property
    def is_plain(self) -> bool:
        return False


@dataclass(frozen=True, slots=True, eq=False)
class Owned(Layout):
    """The same coefficients as their predictors see them. Each predictor gives 0 to the columns of the others."""

    owns: Mask = field(kw_only=True)  # a row for each predictor

    @property
    def copies(self) -> int:
        return 1

    def width(self, count: int) -> int:
        return count

    def spread(self, values: Array) -> Array:
        return values

    def by_predictor(self, flat: Floats) -> Floats:
        return np.where(self.owns, flat[..., None, :], 0.0)

    def flat(self, by_predictor: Floats) -> Floats:
        return np.asarray(by_predictor.sum(axis=-2, where=self.owns))

    def positions(self, width: int) -> tuple[Indices, Floats]:
        return np.broadcast_to(np.arange(width), self.owns.shape), self.owns.astype(float)


ONE_PREDICTOR = Layout()
