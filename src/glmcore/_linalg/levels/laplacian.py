"""An approximate inverse of D'WD for two factors. With one factor's signs reversed, that is a graph's Laplacian."""

from __future__ import annotations

import numpy as np

from ..._graph import approximate_cholesky, solve_factored
from ..._types import Floats
from .cells import Cells

GROUNDING = 1e-14  # beside a level's weight. It keeps rounding from driving a level that hangs by less than that.


class PairInverse:
    """It acts on the rest's levels. The largest factor is eliminated first, if it is one of the two."""

    def __init__(self, cells: Cells, weights: Floats, first: int, second: int) -> None:
        is_edge = weights > 0
        factors = [first] if second == cells.n_factors - 1 else [first, second]
        kept = np.concatenate([np.arange(cells.n_levels)[cells.span(factor)] for factor in factors])
        # Levels with few cells go first, since they fill in least. A random order among equals keeps the errors local.
        degrees = cells.by_level(is_edge)[kept]
        self.order = kept[np.argsort(degrees + np.random.default_rng(0).random(len(kept)))]
        unseen = np.arange(cells.n_rest, cells.n_levels if len(factors) == 1 else cells.n_rest)
        position = np.empty(cells.n_levels, np.int32)
        position[np.r_[unseen, self.order]] = np.arange(len(unseen) + len(kept))
        ends = position[cells.levels[:, first]], position[cells.levels[:, second]]
        factor = approximate_cholesky(*ends, weights, len(unseen) + len(kept), len(unseen))
        pivots = factor[0]
        self.shares = factor[1:]
        grounded = pivots + GROUNDING * cells.by_level(weights * is_edge)[self.order]
        self.reciprocals = np.divide(1, grounded, out=np.zeros(len(kept)), where=pivots > 0)
        self.signs = np.where(self.order < cells.firsts[first + 1], 1.0, -1.0)[:, None]

    def add_solution(self, residuals: Floats, out: Floats) -> None:
        vectors = residuals[self.order] * self.signs
        solve_factored(self.reciprocals, *self.shares, vectors)
        out[self.order] += vectors * self.signs
