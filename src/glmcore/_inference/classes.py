"""Totals, variances and the unclustered meat for a multinomial response. Each piece is in the estimate's basis.

The kernel's products and quadratic forms serve one predictor, so they are taken for each class or pair of classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, combinations_with_replacement

import numpy as np

from .._data.piece import Piece
from .._design.blocks import row_chunks
from .._diagnose.classes import class_shares
from .._linalg.symmetric import Symmetric
from .._optimise.estimate import Estimate
from .._types import Floats
from ..errors import InputError
from ..families.multinomial import class_residuals
from .prediction import class_log_probabilities
from .row_values import live_rows, unweighted

SMALL_LEVERAGE, SERIES_TERMS = 0.01, 7  # below it, so many terms give (I - H)^-power to rounding


def one_predictor(estimate: Estimate, piece: Piece) -> Piece:
    return Piece(piece.rows, replace(estimate.basis, predictors=1, eliminate=False, direction=None), piece.threads)


def class_totals(classes: int, piece: Piece) -> Floats:
    """X'(w y), with a column for each class after the baseline. The piece's basis has one predictor."""
    counts = class_shares(piece.rows, classes).T * piece.rows.total_weights()
    return np.column_stack([piece.score_of(piece.products(u=np.nan_to_num(count))) for count in counts[1:]])


def residuals_of(kind: str, piece: Piece, log_mu: Floats) -> Floats:
    # NumPy is slow on arrays of mixed order, and probabilities are held a class at a time.
    shares, weights = np.asfortranarray(class_shares(piece.rows, log_mu.shape[1])), piece.rows.weights
    return class_residuals(kind, shares, log_mu, np.ones(()) if weights is None else weights.astype(float))


def pair_variances(estimate: Estimate, covariance: Floats, piece: Piece) -> Iterator[tuple[int, int, Floats]]:
    """For each pair of classes k < m, every row's var(eta_k - eta_m) under a covariance of the working coefficients."""
    single, count = one_predictor(estimate, piece), estimate.basis.predictors
    width, layout = single.data.width, Symmetric.zeros(*single.data.shape, single.data.slots)
    blocks = np.pad(covariance.reshape(count, width, count, width), [(1, 0), (0, 0)] * 2)  # the baseline's are 0
    for k, m in combinations(range(count + 1), 2):
        own = blocks[k, :, k] + blocks[m, :, m] - blocks[k, :, m] - blocks[m, :, k]
        yield k, m, single.quadratic_form(layout.stored(own))


@np.errstate(all="ignore")
def class_scores(piece: Piece, log_mu: Floats, weights: Floats) -> Floats:
    """w (y - mu), with a row for each class after the baseline. It is 0 where there is no weight."""
    scores = residuals_of("response", piece, log_mu).T[1:] * weights
    scores[:, unweighted(piece)] = 0
    return scores


def _inflated(scores: Floats, mu: Floats, spread: Floats, weights: Floats, power: float) -> Floats:
    """(I - H)^-power times the scores of some rows, which lie along the last axis.

    H = W Q is a row's block of leverages, from its information W and the covariance Q of its predictors.
    """
    inflated, term = scores.copy(), scores
    blocks = weights * mu[1:, None] * (spread - np.einsum("kn,kmn->mn", mu[1:], spread))
    for j in range(SERIES_TERMS):
        term = (power + j) / (j + 1) * np.einsum("kmn,mn->kn", blocks, term)
        inflated += term
    if len(high := np.flatnonzero(np.trace(blocks) > SMALL_LEVERAGE)):  # few, as the traces add up to the rank
        # With W = R R', H has the eigenvalues of R'QR.
        mu, spread, scores = mu[:, high].T, spread[..., high].T, scores[:, high].T[..., None]
        roots = (np.eye(mu.shape[1])[1:] - mu[:, 1:, None]) * np.sqrt(weights[high, None] * mu)[:, None]
        leverages, axes = np.linalg.eigh(roots.mT @ spread @ roots)
        if leverages.max() > 1 - 1e-6:
            raise InputError("Some rows have leverage 1, which leaves HC2 and HC3 undefined. Choose HC0 or HC1.")
        leverages, roots = np.maximum(leverages, 1e-100), roots @ axes
        gains = np.expm1(-power * np.log1p(-leverages)) / leverages
        inflated[:, high] = (scores + roots @ (gains[..., None] * (roots.mT @ spread @ scores)))[..., 0].T
    return inflated


def _predictor_covariances(estimate: Estimate, piece: Piece) -> Floats:
    """Q, with the rows on its last axis."""
    gaps = np.zeros((estimate.basis.predictors + 1,) * 2 + (piece.data.n,))
    for k, m, variances in pair_variances(estimate, estimate.inverse.dense(), piece):
        gaps[k, m] = gaps[m, k] = variances
    return np.asarray((gaps[:1, 1:] + gaps[1:, :1] - gaps[1:, 1:]) / 2)


@np.errstate(all="ignore")  # a row without weight may hold anything
def class_meat(estimate: Estimate, kind: str, piece: Piece, logits: Floats) -> Floats:
    """The sum of the rows' squared scores, for one of HC0 to HC3."""
    rows, log_mu, count = piece.rows, class_log_probabilities(estimate, piece, logits), estimate.basis.predictors
    weights = replace(rows, freq_weights=None).total_weights()
    scores, single = class_scores(piece, log_mu, weights), one_predictor(estimate, piece)
    if power := {"hc2": 0.5, "hc3": 1.0}.get(kind):
        live = live_rows(rows)
        for part in (live[chunk] for chunk in row_chunks(len(live), max(count**2, min(single.data.width, 64)))):
            spread = _predictor_covariances(estimate, Piece(rows.take(part), estimate.basis, piece.threads))
            scores[:, part] = _inflated(scores[:, part], np.exp(log_mu.T[:, part]), spread, weights[part], power)
    meat = np.empty((count, single.data.width) * 2)
    for k, m in combinations_with_replacement(range(count), 2):
        squares = scores[k] * scores[m] * (1.0 if rows.freq_weights is None else rows.freq_weights)
        meat[k, :, m] = meat[m, :, k] = single.matrix_of(single.products(v=squares)).dense()
    meat *= estimate.nobs * count / estimate.df_resid if kind == "hc1" else 1.0
    return meat.reshape(len(estimate.working), -1)
