"""Predictions and sandwiches for a multinomial response. Each piece is in the estimate's basis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from .._design.checks import row_chunks
from .._solver.classes import class_predictors, class_shares, left_behind
from .._solver.estimate import Estimate
from .._sources.piece import Piece
from .._types import Floats, Indices
from ..errors import InputError
from ..families.multinomial import class_residuals, log_probabilities
from .prediction import MOVED


def _moves(estimate: Estimate, piece: Piece) -> tuple[Floats, Floats | float] | None:
    """The class predictors of the separating direction, and the least gap between two of them that counts."""
    basis, rows = estimate.basis, piece.rows
    if basis.direction is None:
        return None
    least = MOVED if rows.y is None else np.where(rows.total_weights() > 0, 0.5, MOVED)[:, None]
    return class_predictors(piece, basis.from_plain(basis.direction)), least


def class_logits(estimate: Estimate, piece: Piece) -> Floats:
    """The log odds of each class against the baseline, or their limits."""
    eta = class_predictors(piece, estimate.working)
    if (found := _moves(estimate, piece)) is not None:
        moved = np.abs(found[0]) > found[1]
        eta[moved] = np.copysign(np.inf, found[0][moved])
    return eta[:, 1:]


def class_log_probabilities(estimate: Estimate, piece: Piece) -> Floats:
    eta = class_predictors(piece, estimate.working)
    if (found := _moves(estimate, piece)) is not None:
        eta[left_behind(*found)] = -np.inf
    return log_probabilities(eta)


def class_totals(classes: int, piece: Piece) -> Floats:
    """X'(w y), with a column for each class after the baseline. The piece's basis has one predictor."""
    counts = class_shares(piece.rows, classes).T * piece.rows.total_weights()
    return np.column_stack([piece.score_of(piece.products(u=np.nan_to_num(count))) for count in counts[1:]])


def _row_scores(estimate: Estimate, piece: Piece, chosen: Indices, power: float = 0.0) -> Floats:
    """The score of each of some live rows, standing for one row, times (I - H)^-power for its block H of leverages."""
    basis, rows = estimate.basis, piece.rows.take(chosen)
    x = rows.design.matrix()
    x = replace(basis, predictors=1).row_from_caller(x if isinstance(x, np.ndarray) else x.toarray())
    classes, weights = basis.predictors + 1, np.ones(len(x)) if rows.weights is None else rows.weights.astype(float)
    log_mu = class_log_probabilities(estimate, Piece(rows, basis, piece.threads))
    scores = weights[:, None] * class_residuals("response", class_shares(rows, classes), log_mu, weights)[:, 1:]
    if power:
        # With a row's information R R' and the covariance Q of its predictors, H = R R' Q has the eigenvalues of R'QR.
        mu = np.exp(log_mu)
        roots = (np.eye(classes)[1:] - mu[:, 1:, None]) * np.sqrt(weights[:, None] * mu)[:, None]
        blocks = np.split(estimate.inverse.dense(), classes - 1)
        spread = np.stack(
            [((x @ block).reshape(len(x), classes - 1, -1) @ x[..., None])[..., 0] for block in blocks], 1
        )
        leverages, axes = np.linalg.eigh(roots.mT @ spread @ roots)
        if leverages.max() > 1 - 1e-6:
            raise InputError("Some rows have leverage 1, which leaves HC2 and HC3 undefined. Choose HC0 or HC1.")
        leverages, roots = np.maximum(leverages, 1e-100), roots @ axes
        gains = np.expm1(-power * np.log1p(-leverages)) / leverages
        scores += (roots @ (gains[..., None] * (roots.mT @ spread @ scores[..., None])))[..., 0]
    return (scores[:, :, None] * x[:, None, :]).reshape(len(x), -1)


def _live_chunks(estimate: Estimate, live: Indices) -> Iterator[slice]:
    return row_chunks(len(live), min(len(estimate.working), 256))


def class_meat(estimate: Estimate, kind: str, piece: Piece) -> Floats:
    """The sum of the rows' squared scores, for one of HC0 to HC3."""
    live, repeats = np.flatnonzero(piece.rows.total_weights() > 0), piece.rows.freq_weights
    meat = np.zeros((len(estimate.working),) * 2)
    for part in _live_chunks(estimate, live):
        scores = _row_scores(estimate, piece, live[part], {"hc2": 0.5, "hc3": 1.0}.get(kind, 0.0))
        meat += scores.T @ (scores if repeats is None else scores * repeats[live[part], None])
    return meat * (estimate.nobs * estimate.basis.predictors / estimate.df_resid if kind == "hc1" else 1.0)


def _cluster_squares(estimate: Estimate, piece: Piece, codes: Indices) -> Floats:
    """The sum of the clusters' squared total scores, times G / (G - 1)."""
    order, repeats = np.argsort(codes, kind="stable"), piece.rows.freq_weights
    live, codes = np.flatnonzero(piece.rows.total_weights() > 0)[order], codes[order]
    starts = np.r_[True, codes[1:] != codes[:-1]]
    meat, unfinished = np.zeros((len(estimate.working),) * 2), np.zeros(len(estimate.working))
    for part in _live_chunks(estimate, live):
        scores = _row_scores(estimate, piece, live[part]) * (1.0 if repeats is None else repeats[live[part], None])
        totals = np.add.reduceat(np.vstack([unfinished, scores]), np.flatnonzero(np.r_[True, starts[part]]))
        meat += totals[:-1].T @ totals[:-1]
        unfinished = totals[-1]
    return np.asarray((meat + np.outer(unfinished, unfinished)) * starts.sum() / (starts.sum() - 1))


def clustered_class_meat(estimate: Estimate, kind: str, piece: Piece, ways: Sequence[Indices]) -> Floats:
    """As `clustered_meat`."""
    meat = np.zeros((len(estimate.working),) * 2)
    for chosen in (chosen for size in range(len(ways)) for chosen in combinations(ways, size + 1)):
        codes = np.ravel_multi_index(chosen, [way.max() + 1 for way in chosen])
        meat += (-1) ** (len(chosen) + 1) * _cluster_squares(estimate, piece, codes)
    return meat * ((estimate.nobs * estimate.basis.predictors - 1) / estimate.df_resid if kind == "hc1" else 1.0)
