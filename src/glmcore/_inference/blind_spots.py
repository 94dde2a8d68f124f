"""The linear functions of the coefficients about which the clusters say nothing.

Suppose that some coefficients d move the rows of one cluster and no others, as those of its own dummy do, or of a
treatment that only it had. The score equations then make that cluster's total score along d zero, whatever the
responses are. So the sandwich misses the variance of every function a with a . d != 0. These are the functions that
could not be estimated with that cluster left out.

To find every such d, give each cluster a random unit vector r, and let H_k = X' W diag(r_k) X. For H = X'WX, the matrix
K = H - sum H_k H^-1 H_k is that of the squared residuals of the columns r_k X on X. Where X d lies in one cluster, r_k
only scales it, so K d = 0. A few random vectors from the null space of K, the probes, then stand for all of it.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpotrf
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from .._data.piece import Piece
from .._data.predictors import part_grams
from .._host.threads import serial_blas
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import live_rows
from .._linalg.schur import Elimination
from .._linalg.symmetric import Symmetric
from .._optimise.estimate import Estimate
from .._types import Floats, Indices, Mask

# Of r. Each costs a product X'VX. With four, K has other null vectors only if the model takes four fifths of the
# clusters' degrees of freedom, and two clusters are all but never given the same vector.
DIRECTIONS = 4
PROBES = 4  # so many all miss a blind function, by `sandwich.BLIND_SHARE`, about once in 10^8
NULL = 1e-7  # an eigenvalue of K beside H: above rounding, and below what rows in a second cluster give
ACCURACY = 1e-3  # of a probe, in standard errors; the residual of conjugate gradients bounds it
LEAST_PROBE = 10 * ACCURACY  # a shorter projection is only that error
LEAST_MEAT = 1e-4  # beside the model's own: above what the fit's tolerance leaves of a score that should be zero


def may_be_blind(estimate: Estimate, meat: Symmetric, ways: int) -> bool:
    """Whether to look. The meat of one way is zero along every d, so one of full rank clears the fit at no cost."""
    if ways > 1 or meat.in_tail.any():
        return True
    free = np.flatnonzero(estimate.is_free)
    least = LEAST_MEAT * estimate.score_scale * estimate.inverse.of.block(free, free)
    return bool(dpotrf(meat.block(free, free) - least)[1])


def split_information(estimate: Estimate, piece: Piece, codes: Indices, clusters: int) -> Floats:
    """The kernel's sums for H and each H_k, which add over pieces. `codes` give the clusters of the live rows."""
    likelihood = likelihood_of(estimate)
    weights = likelihood.column_weights(piece, likelihood.predictor(piece)[0])
    vectors = np.random.default_rng(0).normal(size=(DIRECTIONS, clusters))
    vectors /= np.linalg.norm(vectors, axis=0)
    cluster_of = np.zeros(piece.data.n, np.intp)
    cluster_of[live_rows(piece.rows)] = codes
    single = piece.of_columns()
    return np.array([part_grams(single, weights * r[cluster_of]) for r in (np.ones(clusters), *vectors)])


class _Whitening:
    """A matrix R with R'HR = I over the free columns, in time that is linear in the eliminated factor's levels."""

    def __init__(self, information: Symmetric, free: Mask) -> None:
        self.parts = Elimination(information, free)
        self.head_root = cholesky(self.parts.complement)

    def times(self, white: Floats) -> Floats:
        """R u, for each row u."""
        parts = self.parts
        head = solve_triangular(self.head_root, white[:, parts.head].T).T
        return parts.completed(head, white[:, parts.tail], white.shape[1])

    def transpose_times(self, scores: Floats) -> Floats:
        """R's, for each row s."""
        parts = self.parts
        white = np.zeros(scores.shape)
        white[:, parts.tail] = parts.white_tail(scores)
        white[:, parts.head] = solve_triangular(self.head_root, parts.reduced(scores).T, trans="T").T
        return white


def _null_part(whitening: _Whitening, parts: list[Symmetric], noise: Floats) -> Floats:
    """The projection of each row on the null space of R'KR = I - sum (R'H_k R)^2, as NULL (R'KR + NULL)^-1 gives it."""

    def whitened(part: Symmetric, white: Floats) -> Floats:
        return whitening.transpose_times(part.times(whitening.times(white)))

    def shifted(flat: Floats) -> Floats:
        white = flat.reshape(noise.shape)
        return np.ravel((1 + NULL) * white - sum(whitened(part, whitened(part, white)) for part in parts))

    # But for a matrix of low rank, K is diagonal in the eliminated factor. Scaling by that keeps the steps few.
    diagonal = np.ones(noise.shape)
    means = np.array([part.diagonal()[whitening.parts.tail] for part in parts]) * whitening.parts.whitening[0] ** 2
    diagonal[:, whitening.parts.tail] = 1 + NULL - (means**2).sum(axis=0)
    matrix = LinearOperator((noise.size,) * 2, shifted, dtype=float)
    solution = cg(matrix, noise.ravel(), rtol=0, atol=ACCURACY, M=diags_array(1 / diagonal.ravel()))[0]
    return np.asarray(NULL * solution.reshape(noise.shape))


def blind_probes(estimate: Estimate, sample: Piece, ways: Iterable[Floats]) -> Floats | None:
    """Working coefficients, a row for each probe, from each way's `split_information`. None if there is no such d.

    A function's product with a probe is normal, and its variance is the part of the model's that the clusters miss.
    """
    single = sample.of_columns()
    layout = estimate.layout
    free = layout.in_any(estimate.is_free)
    own = np.abs(layout.by_predictor(estimate.inverse.of.diagonal())).sum(axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    probes = np.zeros((PROBES, layout.predictors, len(free)))
    for sums in ways:
        information, *parts = map(single.matrix_of, sums)
        with serial_blas:  # so that the bits do not depend on the threads
            whitening = _Whitening(information, free)
            white = _null_part(whitening, parts, rng.normal(size=(PROBES * layout.copies, len(free))))
        if np.linalg.norm(white) > LEAST_PROBE:
            scale = np.sqrt(information.diagonal().sum() / np.where(own > 0, own, np.inf))  # to each one's weights
            probes += whitening.times(white).reshape(PROBES, layout.copies, -1) * scale[: layout.copies]
    return layout.flat(probes) if probes.any() else None
