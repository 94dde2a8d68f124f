"""The residuals that the kernel does not give by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._design.blocks import Rows
from .._design.checks import row_chunks
from .._design.schema import Term
from .._kernel import kernel
from .._messages import at_row
from .._solver.estimate import Estimate
from .._sources.basis import Basis
from .._sources.piece import Piece
from .._types import Array, Floats, Indices
from ..errors import InputError
from ..families import Binomial
from ..families.base import read_rng
from ..families.distributions import anscombe_gap, is_discrete, normal_scores, require_distribution

WHOLE = 1e-3  # how far a count may be from a whole number, as a printed proportion times its trials is


def _parts(estimate: Estimate, piece: Piece, eta: Floats, rows: Indices) -> tuple[Floats, Floats, Floats]:
    """y, mu and the prior weights of some rows."""
    assert piece.rows.y is not None
    mu = piece.row_values(estimate.family._model, kernel.ROW_MEAN, eta)[rows]
    weights = np.ones(len(rows)) if piece.rows.weights is None else piece.rows.weights[rows].astype(float)
    return piece.rows.y[rows].astype(float), mu, weights


def anscombe_residuals(estimate: Estimate, piece: Piece, eta: Floats) -> Floats:
    """sqrt(w) (A(y) - A(mu)) / V(mu)^(1/6), where A' = V^(-1/3)."""
    model = estimate.family._model
    residuals = piece.row_values(model, kernel.ROW_PEARSON_RESIDUAL, eta, piece.rows.weights)
    rows = np.flatnonzero(np.abs(residuals) > 0)  # in the others, every kind of residual is 0 or NaN
    y, mu, weights = _parts(estimate, piece, eta, rows)
    signs = np.ones(len(rows))
    if isinstance(estimate.family, Binomial):  # by symmetry, as 1 - mu is the accurate one near 1
        high, complement = mu > 0.5, piece.row_values(model, kernel.ROW_COMPLEMENT, eta)[rows]
        y[high], mu[high], signs[high] = 1 - y[high], complement[high], -1
    with np.errstate(all="ignore"):
        scale = signs * np.sqrt(weights) / estimate.family.variance(mu) ** (1 / 6)
        residuals[rows] = scale * anscombe_gap(estimate.family, y, mu)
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
    uniform = read_rng(rng).random(len(eta))
    rows = np.flatnonzero(piece.rows.total_weights() > 0)
    y, mu, weights = _parts(estimate, piece, eta, rows)
    residuals = np.full(len(eta), np.nan)
    if is_discrete(family):
        if not family.fixed_dispersion:
            raise InputError(f"A Tweedie power of 1 with an estimated dispersion gives no distribution. {remedy}")
        require_whole(y * weights, rows, "For a quantile residual, the count (response times weight)", remedy)
        if isinstance(family, Binomial):
            require_whole(weights, rows, "For a quantile residual, the number of trials", remedy)
    if estimate.dispersion > 0:
        residuals[rows] = normal_scores(family, y, mu, weights / estimate.dispersion, uniform[rows])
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
    live = np.flatnonzero(rows.total_weights() > 0)
    counts = None if rows.freq_weights is None else rows.freq_weights[live].astype(float)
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
        for chunk in row_chunks(len(eta), len(columns)):
            x = design.take(chunk).matrix()
            x = x if isinstance(x, np.ndarray) else x.toarray()
            residuals[list(narrow), chunk] = ((x - centre[columns]) * estimate.finite[columns]).T
    for part in residuals:
        part -= np.average(part[live], weights=counts) if rows.design.intercept else 0
        part += working
    return residuals.T
