"""G = D'WD, held as the weights of the cells, and regressions on the dummies D."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._graph import WIDTH, diagonals, sweep
from ..._types import Floats
from ..conjugate import conjugate_gradients
from .cells import Cells
from .laplacian import PairInverse

PATIENCE = 15  # products with a preconditioner, which is about what a better one costs to make
MOST_PRODUCTS = 3000  # with a new one
FEW_LEVELS = 50  # So few take no more products than that, however long the chain that links them.
# Beside the heaviest cell. A residual that is scaled by the diagonal shows no error across a link that is lighter.
WEAK_LINK = 1e-7

# The squared residual to leave in each column, from the squared length of what the dummies have explained of it.
Enough = Callable[[Floats], Floats]


class Regression(NamedTuple):
    """Of some columns Z on the dummies."""

    shares: Floats  # the coefficients, a row for each level
    explained: Floats  # Z'WZ, less the same of the residuals. Errors in the shares enter it only as their squares.
    is_reached: bool


class LevelInformation:
    """G is singular wherever the factors overlap. Conjugate gradients then find one of the solutions."""

    def __init__(self, cells: Cells, weights: Floats, threads: int | None = None) -> None:
        self.cells = cells
        self.weights = weights
        self.threads = threads
        self.totals = np.empty(cells.n_levels - cells.n_rest)  # of the largest factor's levels
        task = partial(diagonals, cells.levels, cells.starts, weights, self.totals, cells.n_rest)
        self.diagonal = cells.over_groups(task, threads)  # of the Schur complement
        self.reciprocals = _reciprocals(self.totals)
        self.pairs: list[PairInverse] = []  # They may come from earlier weights.
        self._is_fresh = False
        self._scales = _reciprocals(self.diagonal)[:, None]

    def _sweep(self, rest: Floats, own: Floats | None = None) -> Floats:
        cells = self.cells
        task = partial(sweep, cells.levels, cells.starts, self.weights, self.reciprocals, rest, own)
        return cells.over_groups(task, self.threads)

    def _precondition(self, residuals: Floats) -> Floats:
        solutions = residuals * self._scales
        for pair in self.pairs:
            pair.add_solution(residuals, solutions)
        return solutions

    @cached_property
    def _may_have_weak_links(self) -> bool:
        weights = self.weights
        return bool(weights.min(where=weights > 0, initial=np.inf) < WEAK_LINK * weights.max(initial=0))

    def _renew_pairs(self) -> None:
        large = np.flatnonzero(self._may_have_weak_links | (np.diff(self.cells.firsts) > FEW_LEVELS)).tolist()
        self.pairs = [PairInverse(self.cells, self.weights, *pair) for pair in combinations(large, 2)]
        self._is_fresh = True

    def _complete(self, products: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """Solve for the largest factor's shares, given the rest's. Returns the rest's residuals and `explained`."""
        rest = self.cells.n_rest
        shares[rest:] = products[rest:]
        residuals = products[:rest] - self._sweep(shares[:rest], shares[rest:])
        return residuals, products.T @ shares + shares[:rest].T @ residuals

    def regress(self, products: Floats, enough: Enough, start: Floats | None = None) -> Regression:
        """From D'WZ, whose width is `padded`. `start` has a guess at the rest's shares."""
        rest = self.cells.n_rest
        shares = np.empty(products.shape)
        shares[:rest] = 0 if start is None else start
        residuals, explained = self._complete(products, shares)
        if rest and not self.pairs and self._may_have_weak_links:
            self._renew_pairs()
        while True:
            is_last = self._is_fresh
            wanted = partial(_beyond, enough, explained.diagonal())
            most = MOST_PRODUCTS if is_last else PATIENCE
            found = conjugate_gradients(self._sweep, residuals, self._precondition, wanted, most)
            if found.products:
                shares[:rest] += found.vector
                residuals, explained = self._complete(products, shares)
            if found.is_reached or is_last:
                return Regression(shares, (explained + explained.T) / 2, found.is_reached)
            self._renew_pairs()


def padded(width: int) -> int:
    """The width that `regress` needs for so many columns. The spare ones hold zeros."""
    return -(-width // WIDTH) * WIDTH


def _beyond(enough: Enough, explained: Floats, gained: Floats) -> Floats:
    return enough(explained + gained)


def _reciprocals(weights: Floats) -> Floats:
    """A level without weight, or with too little to divide by, stays where it is."""
    return np.divide(1, weights, out=np.zeros(len(weights)), where=weights > np.finfo(float).tiny)
