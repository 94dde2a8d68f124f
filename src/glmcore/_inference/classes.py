"""Totals and sandwiches for a multinomial response. Each piece is in the estimate's basis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._design.checks import row_chunks
from .._solver.classes import class_shares
from .._solver.estimate import Estimate
from .._sources.piece import Piece
from .._types import Floats, Indices
from ..errors import InputError
from ..families.multinomial import class_residuals
from .prediction import class_log_probabilities, linear_predictor
from .row_values import dense_matrix, live_rows, weights_at


def one_predictor(estimate: Estimate, piece: Piece) -> Piece:
    """The same rows in the basis that the kernel's products and quadratic forms need."""
    return Piece(piece.rows, replace(estimate.basis, predictors=1, direction=None), piece.threads)


def class_totals(classes: int, piece: Piece) -> Floats:
    """X'(w y), with a column for each class after the baseline. The piece's basis has one predictor."""
    counts = class_shares(piece.rows, classes).T * piece.rows.total_weights()
    return np.column_stack([piece.score_of(piece.products(u=np.nan_to_num(count))) for count in counts[1:]])


def _row_scores(estimate: Estimate, piece: Piece, chosen: Indices, power: float = 0.0) -> Floats:
    """The score of each of some live rows, standing for one row, times (I - H)^-power for its block H of leverages."""
    basis, rows = estimate.basis, piece.rows.take(chosen)
    x = replace(basis, predictors=1).row_from_caller(dense_matrix(rows.design))
    classes, weights, own = (
        basis.predictors + 1,
        weights_at(piece.rows.weights, chosen),
        Piece(rows, basis, piece.threads),
    )
    log_mu = class_log_probabilities(estimate, own, linear_predictor(estimate, own)[0])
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
    live, repeats = live_rows(piece.rows), piece.rows.freq_weights
    meat = np.zeros((len(estimate.working),) * 2)
    for part in _live_chunks(estimate, live):
        scores = _row_scores(estimate, piece, live[part], {"hc2": 0.5, "hc3": 1.0}.get(kind, 0.0))
        meat += scores.T @ (scores if repeats is None else scores * repeats[live[part], None])
    return meat * (estimate.nobs * estimate.basis.predictors / estimate.df_resid if kind == "hc1" else 1.0)


def _cluster_squares(estimate: Estimate, piece: Piece, codes: Indices) -> Floats:
    """The sum of the clusters' squared total scores."""
    order, repeats = np.argsort(codes, kind="stable"), piece.rows.freq_weights
    live, codes = live_rows(piece.rows)[order], codes[order]
    starts = np.r_[True, codes[1:] != codes[:-1]]
    meat, unfinished = np.zeros((len(estimate.working),) * 2), np.zeros(len(estimate.working))
    for part in _live_chunks(estimate, live):
        scores = _row_scores(estimate, piece, live[part]) * (1.0 if repeats is None else repeats[live[part], None])
        totals = np.add.reduceat(np.vstack([unfinished, scores]), np.flatnonzero(np.r_[True, starts[part]]))
        meat += totals[:-1].T @ totals[:-1]
        unfinished = totals[-1]
    return meat + np.outer(unfinished, unfinished)


def clustered_class_meat(estimate: Estimate, kind: str, piece: Piece, ways: Sequence[Indices]) -> Floats:
    """As `clustered_meat`."""
    from .clusters import groupings, small_sample_factor  # which loads scipy.sparse

    meat = sum(scale * _cluster_squares(estimate, piece, codes) for scale, codes in groupings(ways))
    return np.asarray(meat * small_sample_factor(estimate, kind))
