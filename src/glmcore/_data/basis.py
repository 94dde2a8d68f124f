"""The columns that the kernel works with, and the change to and from the caller's own.

There are three sets of coefficients, each in the order of the `Layout`:
the caller's; the *plain* ones, of centred columns; and the *working* ones, where a nearly dependent
column has been replaced by its residual on the others. All three give the same linear predictor.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._types import Floats, Indices
from ..families.layout import ONE_PREDICTOR, Layout

HALF_MOVE = 0.5  # A separating direction moves each training row by 0 or by at least 1, and this tells them apart.


@dataclass(slots=True, eq=False)
class Basis:
    """The methods act on the last axis of their argument."""

    centre: Floats | None = None  # of each column; None lets the kernel choose
    layout: Layout = ONE_PREDICTOR
    eliminate: bool = True  # whether the largest factor's diagonal block is kept apart
    derived: Indices | None = None  # the replaced columns
    combinations: Floats | None = None  # for each, the plain coefficients that make its replacement
    direction: Floats | None = None  # plain coefficients: passes leave out the rows that it moves
    with_theta: bool = False  # the kernel keeps a slot for the negative binomial's log(theta)

    def plain(self) -> Basis:
        return self if self.derived is None else replace(self, derived=None, combinations=None)

    def of_columns(self) -> Basis:
        """The same columns, with one coefficient each."""
        return self if self.layout.is_plain else replace(self, layout=ONE_PREDICTOR, direction=None)

    def to_plain(self, working: Floats) -> Floats:
        plain = self.layout.by_predictor(np.array(working, dtype=float))
        if self.derived is not None and self.combinations is not None:
            replaced = plain[..., self.derived]
            plain[..., self.derived] = 0
            plain += replaced @ self.combinations
        return self.layout.flat(plain)

    def from_plain(self, plain: Floats) -> Floats:
        working = self.layout.by_predictor(np.array(plain, dtype=float))
        if self.derived is not None and self.combinations is not None:
            replaced = _solve_right(working[..., self.derived], self.combinations[:, self.derived])
            working -= replaced @ self.combinations
            working[..., self.derived] = replaced
        return self.layout.flat(working)

    def _shift(self, values: Floats, sign: int) -> Floats:
        shifted = self.layout.by_predictor(np.array(values, dtype=float))
        if self.centre is not None and self.centre.any():
            shifted[..., 0] += sign * (shifted @ self.centre)
        return self.layout.flat(shifted)

    def to_caller(self, working: Floats) -> Floats:
        return self._shift(self.to_plain(working), -1)

    def from_caller(self, coef: Floats) -> Floats:
        return self.from_plain(self._shift(coef, 1))

    def row_from_caller(self, row: Floats) -> Floats:
        """A row of the caller's columns, or any linear function of the coefficients, in working columns."""
        working = self.layout.shares(np.array(row, dtype=float))
        if self.centre is not None:
            working -= working[..., :1] * self.centre
        if self.derived is not None and self.combinations is not None:
            working[..., self.derived] = working @ self.combinations.T
        return self.layout.total(working)

    def row_to_caller(self, working: Floats) -> Floats:
        """The inverse of `row_from_caller`. Scores change basis as rows do."""
        row = self.layout.shares(np.array(working, dtype=float))
        if self.derived is not None and self.combinations is not None:
            replaced = row[..., self.derived]
            row[..., self.derived] = 0
            row[..., self.derived] = _solve_right(
                replaced - row @ self.combinations.T, self.combinations[:, self.derived].T
            )
        if self.centre is not None:
            row += row[..., :1] * self.centre
        return self.layout.total(row)

    def with_derived(self, columns: Indices, combinations: Floats) -> Basis:
        """This basis with those columns replaced by these combinations of its working columns."""
        plain = self.of_columns().to_plain(combinations)
        if self.derived is not None and self.combinations is not None:
            kept = ~np.isin(self.derived, columns)
            columns = np.r_[self.derived[kept], columns]
            plain = np.vstack([self.combinations[kept], plain])
        order = np.argsort(columns)
        return replace(self, derived=columns[order], combinations=plain[order])


def _solve_right(b: Floats, a: Floats) -> Floats:
    """x with x a = b."""
    return np.asarray(np.linalg.solve(a.T, b.reshape(-1, len(a)).T).T.reshape(b.shape), dtype=float)
