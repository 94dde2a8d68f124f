"""What a diagnosis finds, and an estimate keeps."""

from __future__ import annotations

from dataclasses import dataclass

from .._types import Floats, Mask


@dataclass(slots=True, eq=False)
class Aliasing:
    columns: Mask
    probe: Floats  # plain coefficients of one predictor: a row with |x . probe| > 1 breaks a relation


@dataclass(slots=True, eq=False)
class Separation:
    """The direction itself is the basis's."""

    signs: Floats  # for each coefficient: 0 if it is finite, else the sign of its infinity, or NaN if that is open
    rows: int  # how many are fitted exactly in the limit
