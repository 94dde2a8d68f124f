"""How far the absorbed factors' dummies depend on each other.

Where two factors connect some levels with each other and no others, adding a constant to one factor's levels there and
taking it from the other's changes no row. For two factors these shifts are the whole null space.
"""

from __future__ import annotations

from functools import cached_property
from itertools import combinations

import numpy as np

from ..._linalg.levels.cells import Cells
from ..._linalg.levels.information import LevelInformation, padded
from ..._types import Array, Floats, Mask

EXACT_LEVELS = 300  # beside the largest factor's, up to which a dense factorisation counts the rank of any factors
PROBE_SIZE = 1e9  # of a random shift. Two of them differ by less than 1 about once in so many.
PROJECTED_SIZE = 5e6  # of a random vector whose null part is found by a solve, and so has an error
NULL_ERROR = 1e-12  # relative, of a projection on the null space, so that a row in the span stays far below 1


class Overlap:
    """Among the live cells."""

    def __init__(self, cells: Cells, is_live: Mask) -> None:
        self.cells = cells
        self.is_live = is_live
        self.is_used = cells.by_level(is_live) > 0
        pairs = combinations(range(cells.n_factors), 2)
        self.components = {pair: cells.components(*pair, is_live) for pair in pairs}

    def _parts(self, factor: int, other: int) -> Array:
        """The component that each of the factor's levels is in, with the other factor."""
        return self.components[min(factor, other), max(factor, other)][self.cells.span(factor)]

    def _shared_rank(self, factor: int) -> int:
        """How much of its span lies in that of single earlier factors. Their components are themselves factors."""
        is_used = self.is_used[self.cells.span(factor)]
        parts = [self._parts(factor, other)[is_used] for other in range(factor)]
        parts = [part for part in parts if np.ptp(part)]  # One component gives only the constant.
        if not parts:
            return min(factor, 1)
        codes = sorted((np.unique(part, return_inverse=True)[1] for part in parts), key=np.max)
        cells = Cells.of(np.array(codes, np.int32), np.cumsum([0, *(each.max() + 1 for each in codes)]))[0]
        return Overlap(cells, np.ones(len(cells), bool)).rank

    def _unweighted(self) -> LevelInformation:
        return LevelInformation(self.cells, self.is_live.astype(float))

    @cached_property
    def rank(self) -> int:
        """Of the dummies. For three or more large factors it misses any relation that no two of them have."""
        cells = self.cells
        if cells.n_factors > 2 and cells.n_rest <= EXACT_LEVELS:
            from ..._linalg.levels.covariance import Complement  # which loads scipy.sparse

            return int(self.is_used[cells.n_rest :].sum() + Complement(self._unweighted()).rank)
        return int(self.is_used.sum()) - sum(map(self._shared_rank, range(cells.n_factors)))

    def normalised(self, effects: Floats, may_be_zero: Mask) -> Floats:
        """The same model, with each factor but the largest at 0 in the first level of each of its components."""
        effects = effects.copy()
        count = self.cells.n_factors
        for factor in range(count - 1):
            span = self.cells.span(factor)
            other = max(range(factor + 1, count), key=lambda other: len(np.unique(self._parts(factor, other))))
            chosen = np.flatnonzero(may_be_zero[span])[::-1]
            shifts = np.zeros(len(effects))
            shifts[self._parts(factor, other)[chosen]] = effects[span][chosen]  # The first level is written last.
            effects[span] -= shifts[self._parts(factor, other)]
            effects[self.cells.span(other)] += shifts[self._parts(other, factor)]
        return effects

    def probe(self) -> Floats:
        """A null vector in no special direction. The levels of a row that the data do not connect add up to over 1."""
        cells = self.cells
        random = np.random.default_rng(0)
        probe = np.zeros(cells.n_levels)
        for first, second in self.components:
            shifts = PROBE_SIZE * random.random(cells.n_levels)
            probe[cells.span(first)] += shifts[self._parts(first, second)]
            probe[cells.span(second)] -= shifts[self._parts(second, first)]
        if cells.n_factors > 2:
            probe += self._null_part(PROJECTED_SIZE * random.random(cells.n_levels))
        return probe + PROBE_SIZE * ~self.is_used

    def _null_part(self, vector: Floats) -> Floats:
        """What is left of it by a regression of its own row sums on the dummies."""
        cells = self.cells
        sums = self.is_live * vector[cells.levels].sum(axis=1)
        products = np.zeros((cells.n_levels, padded(1)))
        products[:, 0] = cells.by_level(sums)
        regression = self._unweighted().regress(products, lambda explained: NULL_ERROR**2 * explained)
        return np.asarray(vector - regression.shares[:, 0])
