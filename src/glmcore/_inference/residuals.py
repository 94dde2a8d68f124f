"""The residuals that the kernel does not give by itself."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.predictors import class_shares
from .._data.ranges import in_ranges
from .._data.source import Source
from .._design.blocks import RowIndex, Rows, dense_matrix, row_chunks
from .._design.schema import Term
from .._kernel import kernel
from .._likelihoods import likelihood_of
from .._messages import at_row
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Indices
from ..errors import InputError
from ..families import Binomial, Distributional, Ordinal
from ..families.distributions import is_discrete, normal_scores, ordinal_scores, require_distribution
from .fitted_distributions import fitted_distributions

WHOLE = 1e-3  # how far a count may be from a whole number, as a printed proportion times its trials is

TAIL_COST = 100  # nanoseconds a row, roughly, for a distribution function


def require_whole(counts: Array, rows: Indices, what: str, remedy: str) -> None:
    broken = np.abs(counts - np.round(counts)) > WHOLE + 1e-7 * counts
    if broken.any():
        first = broken.argmax()
        raise InputError(f"{what} must be whole, but is {counts[first]:g} {at_row(int(rows[first]))}. {remedy}")


def _ordinal_residuals(estimate: Estimate, piece: Piece, eta: Floats, uniform: Floats) -> Floats:
    likelihood = likelihood_of(estimate)
    probabilities = likelihood.means_at(piece, eta)(0.0).means
    residuals = ordinal_scores(class_shares(piece.rows, len(probabilities)), probabilities, uniform)
    return _without_underflow(estimate, piece, eta, np.where(piece.rows.total_weights() > 0, residuals, np.nan))


def _without_underflow(estimate: Estimate, piece: Piece, eta: Floats, residuals: Floats) -> Floats:
    """Beyond 37 standard deviations the tail underflows, and the deviance residual is its leading term."""
    if (far := np.isinf(residuals)).any():
        deviances = likelihood_of(estimate).residuals(piece, eta, "deviance")
        residuals[far] = np.copysign(deviances[far], residuals[far]) / estimate.dispersion**0.5
    return residuals


def _part_residuals(estimate: Estimate, family: Distributional, piece: Piece, eta: Floats, uniform: Floats) -> Floats:
    assert piece.rows.y is not None
    y = piece.rows.y.astype(float, copy=False)
    distributions = fitted_distributions(family, eta, piece.rows.weights)
    is_live = piece.rows.total_weights() > 0
    if family._has_counts:
        counts = y[is_live] * distributions.precision[is_live]
        require_whole(counts, np.flatnonzero(is_live), "For a quantile residual, the count", "Use Pearson residuals.")
    residuals = np.full(len(eta), np.nan)

    def fill(rows: RowIndex) -> None:
        residuals[rows] = distributions.take(rows).normal_scores(y[rows], uniform[rows])

    in_ranges(piece, fill, TAIL_COST, is_live)
    return _without_underflow(estimate, piece, eta, residuals)


def quantile_residuals(estimate: Estimate, piece: Piece, eta: Floats, uniform: Floats) -> Floats:
    """Dunn and Smyth's (1996): standard normal if the model is right. Rows without weight have no distribution."""
    family = estimate.family
    remedy = "Use deviance residuals."
    if isinstance(family, Ordinal):
        return _ordinal_residuals(estimate, piece, eta, uniform)
    if isinstance(family, Distributional):
        return _part_residuals(estimate, family, piece, eta, uniform)
    require_distribution(family, "A quantile residual", remedy)
    assert piece.rows.y is not None
    y = piece.rows.y.astype(float, copy=False)
    mu = piece.row_values(family._model, kernel.ROW_MEAN, eta)
    weights = np.ones(len(eta)) if piece.rows.weights is None else piece.rows.weights.astype(float, copy=False)
    is_live = piece.rows.total_weights() > 0
    residuals = np.full(len(eta), np.nan)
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
        in_ranges(piece, fill, TAIL_COST, is_live)
    return _without_underflow(estimate, piece, eta, residuals)


def _column_totals(piece: Piece) -> Floats:
    counts = (piece.rows.total_weights() > 0) * (1.0 if piece.rows.freq_weights is None else piece.rows.freq_weights)
    return piece.score_of(piece.products(u=counts))


def term_centres(estimate: Estimate, source: Source, terms: Sequence[Term]) -> Floats:
    """The mean of each term's part of eta, in the centred columns. As in R, it is 0 without an intercept."""
    if not source.sample(estimate.basis).rows.design.intercept:
        return np.zeros(len(terms))
    totals = source.reduce(estimate.basis.plain(), _column_totals)
    parts = totals / totals[0] * estimate.finite
    return np.array([parts[list(term.columns)].sum() for term in terms])


@np.errstate(all="ignore")  # a skipped row may hold anything
def partial_residuals(estimate: Estimate, piece: Piece, eta: Floats, terms: Sequence[Term], means: Floats) -> Floats:
    """The working residual plus each term's part of eta, less its mean."""
    rows = piece.rows
    centre = estimate.basis.centre
    assert centre is not None
    residuals = np.full((len(terms), len(eta)), np.nan)
    separated = estimate.separated
    narrow = {}  # the terms of one column, which one pass serves together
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
    residuals -= means[:, None]
    residuals += piece.row_values(estimate.family._model, kernel.ROW_WORKING_RESIDUAL, eta)
    return residuals.T
