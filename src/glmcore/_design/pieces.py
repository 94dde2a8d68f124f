"""Splines as the kernel reads them: a polynomial for each interval between knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial

import numpy as np

from .._types import Array, Floats

CUBIC = 3


@dataclass(frozen=True, eq=False)
class Pieces:
    """Some functions of one number x. Piece k begins at origins[k], but for the first, which ends there.

    table[k, d, j] is function j's term in ((x - origins[k]) * scale) ** d.
    """

    origins: Floats
    table: Floats
    scale: float
    period: float = 0.0  # 0 unless the functions repeat

    @staticmethod
    def of(knots: Floats, coefficients: Floats, degree: int, outside: str) -> Pieces:
        """From a column of B-spline coefficients for each function, and how they go on beyond the knots."""
        from scipy.interpolate import BSpline

        breaks = np.unique(knots[degree : len(knots) - degree])
        lower = breaks[0]
        length = breaks[-1] - lower
        origins = np.r_[lower, breaks]
        spline = BSpline((knots - lower) / length, coefficients, degree)
        table = np.zeros((len(origins), CUBIC + 1, coefficients.shape[1]))
        for power in range(degree + 1):
            table[:, power] = spline((origins - lower) / length, nu=power) / factorial(power)
        kept_terms = {"linear": 2, "raise": 1, "clip": 1}.get(outside, CUBIC + 1)
        table[[0, -1], kept_terms:] = 0
        return Pieces(origins, table, 1 / length, length if outside == "periodic" else 0.0)

    @property
    def width(self) -> int:
        return int(self.table.shape[2])

    @cached_property
    def padded(self) -> Floats:
        """The table with room for whole registers of functions."""
        padded = np.zeros((*self.table.shape[:2], self.width + -self.width % 4))
        padded[..., : self.width] = self.table
        return padded

    def mixed(self, combinations: Floats) -> Pieces:
        """A function for each column of the combinations."""
        return replace(self, table=self.table @ combinations)

    def __call__(self, values: Array) -> Floats:
        x = np.asarray(values, float)
        if self.period:
            x = x - self.period * np.floor((x - self.origins[0]) / self.period)
        piece = self.origins[1:].searchsorted(x, "right")
        t = ((x - self.origins[piece]) * self.scale)[:, None]
        total = self.table[piece, CUBIC]
        for power in reversed(range(CUBIC)):
            total *= t
            total += self.table[piece, power]
        return np.asarray(total)
