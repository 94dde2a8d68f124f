"""Whether an ordinal model's terms act alike at every threshold."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._data.piece import Piece
from .._data.predictors import class_shares
from .._host.memory import usable_memory
from .._inference.significance import significance
from .._likelihoods import likelihood_of
from .._likelihoods.classes import Probabilities
from .._linalg.semidefinite import solve_semidefinite
from .._linalg.unit_rows import unit_rows
from .._optimise.estimate import Estimate
from .._results.fit import Fit, require_fit
from .._table import Table
from .._types import Floats, Indices
from ..errors import InputError
from ..families import Ordinal

FEW_IN_CLASS = 5  # rows: with fewer in the rarest class, a test at 5% rejects about 7%


@np.errstate(all="ignore")  # a row without weight may hold anything
def _sums(estimate: Estimate, piece: Piece, eta: Floats) -> Floats:
    """For a model with its own coefficients at each threshold, the expected information and then the score as a row.

    A class touches only its two thresholds, so the information has only three diagonals of blocks.
    """
    fitted = likelihood_of(estimate).means_at(piece, eta)(0.0)
    assert isinstance(fitted, Probabilities)
    weights = piece.rows.total_weights()
    scores = fitted.rows.gradient(class_shares(piece.rows, len(fitted.means)))
    information = fitted.rows.information(fitted.means)
    columns = piece.of_columns()
    width = estimate.width
    blocks = [slice(k * width, (k + 1) * width) for k in range(len(scores))]
    sums = np.zeros((len(scores) * width + 1, len(scores) * width))

    def weighted(values: Floats) -> Floats:
        return np.where(weights > 0, weights * values, 0.0)

    for k, own in enumerate(blocks):
        products = columns.products(weighted(scores[k]), weighted(information[k, k]))
        sums[-1, own] = columns.score_of(products)
        sums[own, own] = columns.matrix_of(products).dense()
        if k:
            between = columns.matrix_of(columns.products(v=weighted(-information[k, k - 1]))).dense()
            sums[own, blocks[k - 1]] = sums[blocks[k - 1], own] = -between
    return sums


class _Widenings:
    """Score statistics for giving some columns their own coefficient at each threshold."""

    def __init__(self, estimate: Estimate, sums: Floats) -> None:
        self.estimate = estimate
        self.information = sums[:-1]
        self.score = sums[-1]
        self.is_counted = estimate.layout.in_any(estimate.is_counted)
        own = estimate.layout.by_predictor(np.eye(len(estimate.finite))[estimate.is_counted])
        self.own = own.reshape(len(own), -1)  # the directions in which the fit itself could move
        self.own_products = self.own @ self.information
        self.at_fit = self._form(self.own_products @ self.own.T, self.own @ self.score)

    @staticmethod
    def _form(information: Floats, score: Floats) -> Floats:
        solution, rank = solve_semidefinite(information, score)
        return np.array([solution @ score, rank])

    def test(self, columns: Indices) -> Floats:
        """The chi-square and its degrees of freedom."""
        estimate = self.estimate
        moves = unit_rows(estimate.width, columns[self.is_counted[columns]])
        if len(moves) < self.is_counted.sum() - 1:  # All the columns span the same in any basis.
            moves = estimate.basis.of_columns().from_plain(moves)
        added = np.kron(np.eye(estimate.layout.predictors)[1:], moves)
        directions = np.vstack([self.own, added])
        products = np.vstack([self.own_products, added @ self.information])
        return self._form(products @ directions.T, directions @ self.score) - self.at_fit


def proportional_odds(fit: Fit) -> Table:
    """Score tests that an ordinal fit's coefficients are the same at every threshold: for all terms, and for each.

    A term's test lets only its own coefficients differ. Under a link other than the logit, this tests parallel slopes.
    """
    wanted = "The test of proportional odds"
    if not isinstance(require_fit(fit, "proportional_odds").family, Ordinal):
        raise InputError(f"Proportional odds are tested on an ordinal fit, and this one is {fit.family.name}.")
    fit._allow_inference(wanted, likelihood=True)
    training = fit._rows(wanted)
    estimate = fit._estimate
    terms = fit._schema.terms
    if estimate.layout.predictors < 2 or not terms:
        raise InputError(f"{wanted} needs a term and at least three classes. With less, the odds are always so.")
    count = estimate.layout.predictors * estimate.width
    if 64 * count**2 > usable_memory():  # It takes some eight matrices.
        raise InputError(f"{wanted} needs matrices of {count:,} columns, which memory cannot hold. Fit fewer columns.")
    widenings = _Widenings(estimate, training.reduce(partial(_sums, estimate)))
    groups = [np.arange(1, estimate.width), *(np.array(term.columns) for term in terms)]
    chi_square, df = np.transpose([widenings.test(columns) for columns in groups])
    statistic, pvalue = significance(chi_square, df, None)
    columns = {"term": np.array(["(all)", *fit.terms]), "df": df.astype(int), "statistic": statistic, "pvalue": pvalue}
    notes = []
    if (fit._likelihood.events(training.dataset.source) or 0) < FEW_IN_CLASS:
        notes.append("With so few rows in the rarest class, these tests can reject too often. Merge it with the next.")
    subject = "proportional odds" if fit.family.link.name == "logit" else "parallel slopes"
    return Table(columns, f"Score tests of {subject}", notes=notes)
