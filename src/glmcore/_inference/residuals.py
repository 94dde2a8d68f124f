"""The residuals that the kernel does not give by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._design.blocks import RowIndex, Rows, dense_matrix, row_chunks
from .._design.schema import Term
from .._kernel import kernel
from .._messages import at_row
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Indices
from ..errors import InputError
from ..families import Binomial
from ..families.anscombe import anscombe_scores
from ..families.base import read_rng
from ..families.distributions import is_discrete, normal_scores, require_distribution
from .row_values import in_ranges, live_rows

WHOLE = 1e-3  # how far a count may be from a whole number, as a printed proportion times its trials is


def _means(estimate: Estimate, piece: Piece, eta: Floats) -> tuple[Floats, Floats]:
    """y and mu."""
    assert piece.rows.y is not None
    return piece.rows.y.astype(float, copy=False), piece.row_values(estimate.family._model, kernel.ROW_MEAN, eta)


def anscombe_residuals(estimate: Estimate, piece: Piece, eta: Floats) -> Floats:
    family, weights, (y, mu) = estimate.family, piece.rows.weights, _means(estimate, piece, eta)
    residuals = piece.row_values(family._model, kernel.ROW_PEARSON_RESIDUAL, eta, weights)
    is_binomial = isinstance(family, Binomial)
    complement = piece.row_values(family._model, kernel.ROW_COMPLEMENT, eta) if is_binomial else mu

    def fill(rows: RowIndex) -> None:
        if is_binomial:  # by symmetry, as 1 - mu is the accurate one near 1
            high, nearer = mu[rows] > 0.5, np.minimum(mu[rows], complement[rows])
            scores = np.where(high, -1, 1) * anscombe_scores(family, np.where(high, 1 - y[rows], y[rows]), nearer)
        else:
            scores = anscombe_scores(family, y[rows], mu[rows])
        residuals[rows] = scores if weights is None else scores * np.sqrt(weights[rows], dtype=float)

    in_ranges(piece, fill, 40, np.abs(residuals) > 0)  # in the others, every kind of residual is 0 or NaN
    return residuals


def require_whole(counts: Array, rows: Indices, what: str, remedy: str) -> None:
    broken = np.abs(counts - np.round(counts)) > WHOLE + 1e-7 * counts
    if broken.any():
        first = broken.argmax()
        raise InputError(f"{what} must be whole, but is {counts[first]:g} {at_row(int(rows[first]))}. {remedy}")


def quantile_residuals(estimate: Estimate, piece: Piece, eta: Floats, rng: Any) -> Floats:
    """Dunn and Smyth's (1996): standard normal if the model is right. Rows without weight have no distribution."""
    family, remedy = estimate.family, "Use deviance residuals."
    require_distribution(family, "A quantile residual", remedy)
    uniform, (y, mu) = read_rng(rng).random(len(eta)), _means(estimate, piece, eta)
    weights = np.ones(len(eta)) if piece.rows.weights is None else piece.rows.weights.astype(float, copy=False)
    is_live, residuals = piece.rows.total_weights() > 0, np.full(len(eta), np.nan)
    if is_discrete(family):
        if not family.fixed_dispersion:
            raise InputError(f"A Tweedie power of 1 with an estimated dispersion gives no distribution. {remedy}")
        live = np.flatnonzero(is_live)
        require_whole(
            y[live] * weights[live], live, "For a quantile residual, the count (response times weight)", remedy
        )
        if isinstance(family, Binomial):
            require_whole(weights[live], live, "For a quantile residual, the number of trials", remedy)

    def fill(rows: RowIndex) -> None:
        residuals[rows] = normal_scores(family, y[rows], mu[rows], weights[rows] / estimate.dispersion, uniform[rows])

    if estimate.dispersion > 0:
        in_ranges(piece, fill, 100, is_live)
        # Beyond 37 standard deviations the tail underflows, and the deviance residual is its leading term.
        if (far := np.isinf(residuals)).any():
            deviances = piece.row_values(family._model, kernel.ROW_DEVIANCE_RESIDUAL, eta, piece.rows.weights)
            residuals[far] = deviances[far] / estimate.dispersion**0.5
    return residuals


@np.errstate(all="ignore")  # a skipped row may hold anything
def partial_residuals(estimate: Estimate, piece: Piece, eta: Floats, terms: Sequence[Term]) -> Floats:
    """The working residual plus each term's part of eta, which as in R is centred if there is an intercept."""
    rows, centre = piece.rows, estimate.basis.centre
    assert centre is not None
    working = piece.row_values(estimate.family._model, kernel.ROW_WORKING_RESIDUAL, eta)
    live = live_rows(rows)
    counts = None if rows.freq_weights is None else rows.freq_weights[live].astype(float)
    counted = live if len(live) < len(eta) else slice(None)
    residuals, separated = np.full((len(terms), len(eta)), np.nan), estimate.separated
    narrow = {}  # the terms of one column, which one walk serves together
    for i, term in enumerate(terms):
        columns = np.array(term.columns)
        if separated[columns].any():
            continue
        if len(columns) == 1:
            narrow[i] = term.columns[0]
        else:
            own = Piece(Rows(rows.design.select(columns), skip=rows.skip), Basis(centre[columns]), piece.threads)
            residuals[i] = own.predict(estimate.finite[columns])
    if narrow:
        columns = np.array(list(narrow.values()))
        design = rows.design.select(columns)
        for chunk in row_chunks(len(eta), 2 * len(columns)):
            x = np.ascontiguousarray(dense_matrix(design.take(chunk)).T)
            residuals[list(narrow), chunk] = (x - centre[columns, None]) * estimate.finite[columns, None]
    for part in residuals:
        part -= np.average(part[counted], weights=counts) if rows.design.intercept else 0
        part += working
    return residuals.T
