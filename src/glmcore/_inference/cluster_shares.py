"""The coefficients that rest on few of the clusters, as a treatment does that only two or three of them had.

The inverse information C is the sum of C H_g C over the clusters' own information H_g, so each cluster has a share of a
coefficient's variance. One over the sum of their squares is the effective number of clusters (Carter, Schnepel and
Steigerwald, 2017). Where it is small, the sandwich is both too small and noisier than t on G - 1 allows for.
"""

from __future__ import annotations

import numpy as np

from .._data.piece import Piece
from .._kernel import kernel
from .._likelihoods.row_values import live_rows
from .._optimise.estimate import Estimate
from .._types import Floats, Indices, Mask
from .sandwich import Robust

POOLS = 32  # More clusters are dealt into so many pools, since each costs a product C H C.
FEW_IN_EFFECT = 16  # between 8 and 9 treated among 30, where a test at the 5% level rejects about 7%
FEW_SHARE = 0.53  # of the clusters. More are never few of them, since even a balanced design's shares differ.


def pooled_shares(estimate: Estimate, piece: Piece, codes: Indices, clusters: int) -> Floats:
    """Each pool's share of each coefficient's variance, which adds over pieces. `codes` number the live rows."""
    pool_of = (np.random.default_rng(0).permutation(clusters) % POOLS).astype(np.int8)[codes]
    live = live_rows(piece.rows)
    shares = np.zeros((POOLS, len(estimate.finite)))
    for pool in np.flatnonzero(np.bincount(pool_of)):
        own = piece.take(live[pool_of == pool])
        sums = own.sums(estimate.family._model, own.in_slots(estimate.working), kernel.WITH_EXPECTED)
        errors = Robust("", estimate.inverse, own.matrix_of(sums)).standard_errors(estimate.basis)
        with np.errstate(all="ignore"):  # An aliased coefficient has no variance to share.
            shares[pool] = np.square(errors / estimate.unit_se)
    return shares


def rests_on_few(shares: Floats, clusters: int) -> Mask:
    """For each coefficient, from one way's `pooled_shares`."""
    shared_pool = max(clusters / POOLS - 1, 0) / (clusters - 1)  # the chance that two clusters were dealt to one
    squares = (np.square(shares).sum(axis=0) - shared_pool) / (1 - shared_pool)
    return np.asarray(squares * min(FEW_IN_EFFECT, FEW_SHARE * clusters) > 1)
