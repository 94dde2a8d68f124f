"""Taking the eliminated factor out of a symmetric matrix."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Mask
from .blocks import blockwise, whitening
from .symmetric import Symmetric


class Elimination:
    """The chosen coefficients of H = [[A, B'], [B, D]], as the kernel's Cholesky has them.

    `whitening` is R with R D R' = I, which is zero at those of the `tail` that are not chosen. `cross` is E = R B, and
    `complement` is the Schur complement A - E'E.
    """

    def __init__(self, matrix: Symmetric, chosen: Mask) -> None:
        self.head = np.flatnonzero(chosen & ~matrix.in_tail)
        self.tail = np.flatnonzero(matrix.in_tail)
        self.whitening = whitening(matrix.level_blocks(), chosen[self.tail])
        self.cross = blockwise(self.whitening, matrix.block(self.tail, self.head).T).T
        self.complement = matrix.block(self.head, self.head)
        if len(self.tail):
            self.complement -= self.cross.T @ self.cross

    def white_tail(self, vectors: Floats) -> Floats:
        """R times the tail of each right-hand side along the last axis."""
        return blockwise(self.whitening, vectors[..., self.tail])

    def reduced(self, vectors: Floats) -> Floats:
        """For each right-hand side, the one that the complement has to be solved for."""
        return vectors[..., self.head] - self.white_tail(vectors) @ self.cross

    def completed(self, head_solutions: Floats, white_tails: Floats | float, count: int) -> Floats:
        """The whole solutions from their heads, with zeros at the coefficients that were not chosen."""
        solutions = np.zeros((*head_solutions.shape[:-1], count))
        solutions[..., self.head] = head_solutions
        left = white_tails - head_solutions @ self.cross.T
        solutions[..., self.tail] = blockwise(self.whitening.swapaxes(0, 1), left)
        return solutions
