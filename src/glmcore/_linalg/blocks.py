"""Block-diagonal matrices with a small block for each level. The axes are row, column and level.

A vector over the same coefficients has all levels of one predictor, and then those of the next.
"""

from __future__ import annotations

import numpy as np

from .._types import Floats, Mask

LEAST_PIVOT = 1e-12  # beside its diagonal entry, as in the kernel: a smaller one is rounding


def blockwise(blocks: Floats, vectors: Floats) -> Floats:
    """The matrix times each vector along the last axis."""
    by_predictor = vectors.reshape(*vectors.shape[:-1], *blocks.shape[1:])
    return np.asarray(np.einsum("kml,...ml->...kl", blocks, by_predictor)).reshape(vectors.shape)


def block_product(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("kjl,jml->kml", first, second))


def block_diagonal(blocks: Floats) -> Floats:
    return blocks.diagonal().T.ravel()


def whitening(blocks: Floats, chosen: Mask) -> Floats:
    """A triangular R with R D R' = I, by Gram-Schmidt. It is zero for what is not chosen, or depends on the rest."""
    root = np.zeros(blocks.shape)
    for k, is_chosen in enumerate(chosen.reshape(blocks.shape[1:])):
        shares = np.einsum("mjl,jl->ml", root[:k], blocks[:, k])
        root[k] = -np.einsum("ml,mjl->jl", shares, root[:k])
        root[k, k] = 1
        pivot = blocks[k, k] - np.square(shares).sum(axis=0)
        root[k] /= np.sqrt(np.where(is_chosen & (pivot > LEAST_PIVOT * blocks[k, k]), pivot, np.inf))
    return root
