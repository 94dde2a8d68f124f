"""Taking the eliminated factor out of a symmetric matrix."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Mask
from .symmetric import Symmetric


class Elimination:
    """The chosen columns of H = [[A, B'], [B, D]], with D diagonal and positive, as the kernel's Cholesky has them.

    `cross` is E = D^(-1/2) B, and `complement` is the Schur complement A - E'E. A `ridge` is added to H's diagonal.
    """

    def __init__(self, matrix: Symmetric, chosen: Mask, ridge: Floats | None = None) -> None:
        self.head = np.flatnonzero(chosen & ~matrix.in_tail)
        self.tail = np.flatnonzero(chosen & matrix.in_tail)
        diagonal = matrix.diagonal() if ridge is None else matrix.diagonal() + ridge
        self.tail_root = np.sqrt(diagonal[self.tail])
        self.cross = matrix.block(self.tail, self.head) / self.tail_root[:, None]
        self.complement = matrix.block(self.head, self.head)
        np.fill_diagonal(self.complement, diagonal[self.head])
        if len(self.tail):
            self.complement -= self.cross.T @ self.cross

    def reduced(self, vectors: Floats) -> Floats:
        """For each right-hand side along the last axis, the one that the complement has to be solved for."""
        return vectors[..., self.head] - (vectors[..., self.tail] / self.tail_root) @ self.cross

    def completed(self, head_solutions: Floats, vectors: Floats) -> Floats:
        """The whole solutions from their heads, with zeros at the columns that were not chosen."""
        solutions = np.zeros(vectors.shape)
        solutions[..., self.head] = head_solutions
        left = vectors[..., self.tail] / self.tail_root - head_solutions @ self.cross.T
        solutions[..., self.tail] = left / self.tail_root
        return solutions
