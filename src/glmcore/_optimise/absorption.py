"""What an estimate keeps of its absorbed factors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._types import Floats, Mask

if TYPE_CHECKING:
    from .._data.within import Within
    from .._diagnose.absorbed.overlap import Overlap
    from .._linalg.levels.covariance import LevelCovariance


@dataclass(eq=False)
class Absorption:
    """Vectors over the levels are numbered through all the factors. The coefficients are for the caller's columns."""

    effects: Floats  # the finite part of each level's coefficient
    is_informed: Mask  # the levels that have a row which is not separated
    rank: int  # of the dummies
    singletons: int
    level_weight: float  # the total weight of the rows, for each level
    column_moves: Floats | None = None  # the separating direction
    level_moves: Floats | None = None
    level_probe: Floats | None = None  # the levels' part of `Aliasing.probe`
    # These would give away the rows, and stay behind when a fit is saved or copied.
    within: Within | None = None
    covariance: LevelCovariance | None = None  # once something has asked for it
    overlap: Overlap | None = None  # until its own probe has been added to `level_probe`

    @cached_property
    def probe(self) -> Floats | None:
        """A row whose levels add up to more than 1, with the aliasing's probe of its columns, cannot be predicted."""
        if self.overlap is None:
            return self.level_probe
        return self.overlap.probe() + (0 if self.level_probe is None else self.level_probe)

    def _without_cells(self) -> Absorption:
        return replace(self, level_probe=self.probe, overlap=None)

    def __getstate__(self) -> dict[str, Any]:
        """The cells are as many as the rows, and no other process needs them. Leverages do need the covariance."""
        return vars(self._without_cells())

    def without_rows(self) -> Absorption:
        return replace(self._without_cells(), within=None, covariance=None)
