"""The training rows with one variable changed: the average effect on the mean, and its gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from .._design.blocks import Design, RowIndex, Rows
from .._design.columns.values import Column, Factor
from .._design.inputs import training_inputs
from .._design.schema import Term
from .._inference.classes import one_predictor
from .._inference.prediction import class_log_probabilities, estimable_predictor, not_estimable
from .._kernel import kernel
from .._results.training import Training
from .._sources.piece import Piece
from .._types import Floats, Indices

FIRST_STEP = 1e-5  # in standard deviations: it balances truncation and rounding in a central difference
SHRINK, MOST_SHRINKS = 30, 12
BEND, ROUNDING = 2e-4, 1e-9  # a second difference of eta is small if within these shares of its change and its size


class Effect(NamedTuple):
    """On the mean, or on the probability of each class."""

    values: Floats
    gradients: Floats | None  # a row for each value, in the working coefficients; None if there are no standard errors


def _totals(values: Floats) -> Floats:
    return np.atleast_1d(values.sum(axis=0))


class Counterfactuals:
    """Only the rows of positive weight take part. Each counts by its frequency weight, times any trials."""

    def __init__(self, training: Training) -> None:
        self.training, self.estimate, self.prepared = training, training.estimate, training.prepared
        self.piece, eta = training.predictor()
        self.eta = self._scaled(self.piece, eta)
        self.undefined = Effect(np.full(self.eta[0].size, np.nan), None)
        rows = self.piece.rows
        total = rows.total_weights()
        self.live: RowIndex = slice(None) if total.all() else np.flatnonzero(total)
        if self.estimate.family.response == "number":
            total = replace(rows, weights=None).total_weights() * (total > 0)
        self.shares = total / total.sum()

    def _scaled(self, piece: Piece, eta: Floats) -> Floats:
        """What the other methods take as eta."""
        return eta

    def weighted(self, piece: Piece, what: int, eta: Floats, shares: Floats) -> Floats:
        """The mean or one of its derivatives, times each row's share. The derivatives are 0 at a limit."""
        values = piece.row_values(self.estimate.family._model, what, eta)
        values[(shares == 0) | (np.isinf(eta) & (what != kernel.ROW_MEAN))] = 0
        return values * shares

    @cached_property
    def inputs(self) -> dict[str, Column]:
        return training_inputs(self.prepared, self.live)

    @cached_property
    def _given_offset(self) -> Any:
        """The part of the offset that came as an array. This also checks the inputs, which no fingerprint covers."""
        rows, whole = self.prepared.schema.encode_inputs(self.inputs), self.piece.rows.offset
        self.training.check_inputs(rows, self.live)
        return 0.0 if whole is None else whole[self.live] - (0.0 if rows.offset is None else rows.offset)

    def _changed(self, name: str, column: Column) -> tuple[Piece, Floats]:
        """The rows and their eta, which is NaN where the data cannot predict it."""
        given = self._given_offset
        rows = self.prepared.schema.encode_inputs(self.inputs | {name: column})
        if self.piece.rows.offset is not None:
            rows.offset = given if rows.offset is None else given + rows.offset
        return self._predicted(rows)

    def _predicted(self, rows: Rows) -> tuple[Piece, Floats]:
        piece = Piece(rows, self.estimate.basis, self.piece.threads)
        return piece, self._scaled(piece, estimable_predictor(self.estimate, piece)[0])

    def _mean_gradient(self, piece: Piece, eta: Floats, shares: Floats) -> Floats:
        return piece.score_of(piece.products(u=self.weighted(piece, kernel.ROW_SLOPE, eta, shares)))[None]

    def _at_each_level(self, name: str, levels: tuple[Any, ...], term: Term | None) -> Iterator[tuple[Piece, Floats]]:
        """If the factor's own `term` is all that reads it, then only that block of the design needs replacing."""
        own, n = self.inputs[name], len(self.shares[self.live])

        def column(codes: Indices) -> Column:
            return Factor(codes, levels, None, True) if isinstance(own, Factor) else np.array(levels, own.dtype)[codes]

        design, offset = self.piece.rows.design, self.piece.rows.offset
        ends = list(accumulate((block.width for block in design.blocks), initial=int(design.intercept)))
        spans = [tuple(range(*pair)) for pair in pairwise(ends)]
        if term is None or not term.columns or term.columns not in spans:
            yield from (self._changed(name, column(np.full(n, k))) for k in range(len(levels)))
            return
        inputs = training_inputs(self.prepared, np.full(len(levels), self.shares.argmax()))
        encoded = self.prepared.schema.encode_inputs(inputs | {name: column(np.arange(len(levels)))}, with_offset=False)
        at, blocks = spans.index(term.columns), list(design.take(self.live).blocks)
        for k in range(len(levels)):
            blocks[at] = encoded.design.blocks[at].take(np.full(n, k))
            changed = Design(n, design.intercept, tuple(blocks))
            yield self._predicted(Rows(changed, offset=None if offset is None else offset[self.live]))

    def level_effects(self, name: str, levels: tuple[Any, ...], term: Term | None) -> Iterator[Effect]:
        """The average mean with every row at each later level, minus that at the first."""
        shares = self.shares[self.live]

        def averages(piece: Piece, eta: Floats) -> tuple[Floats, Floats, Floats]:
            means = self.weighted(piece, kernel.ROW_MEAN, eta, shares)
            return means, self._mean_gradient(piece, eta, shares), np.where(np.isinf(eta), eta, 0)

        found = starmap(averages, self._at_each_level(name, levels, term))
        base_means, base_gradient, base_limits = next(found)
        for means, gradient, limits in found:
            # Rows that the change sends to a limit, or back from one, have an uncertainty that no gradient shows.
            is_smooth = np.array_equal(limits, base_limits)
            yield Effect(_totals(means - base_means), gradient - base_gradient if is_smooth else None)

    def slope(self, name: str) -> Effect:
        """The average derivative, by central differences. Steps shrink in the rows where eta bends, as log does."""
        values, shares, eta = np.asarray(self.inputs[name], float), self.shares[self.live], self.eta[self.live]
        step = np.full(len(values), FIRST_STEP * (values.std() or abs(values[0]) or 1))
        for _ in range(MOST_SHRINKS):
            step = np.maximum((np.abs(values) + step) - np.abs(values), np.spacing(np.abs(values)))  # exact
            (above, high), (below, low) = (self._changed(name, values + side * step) for side in (1, -1))
            is_straight = np.abs(high + low - 2 * eta) <= BEND * np.abs(high - low) + ROUNDING * (1 + np.abs(eta))
            if not (bent := (~is_straight & np.isfinite(eta)).reshape(len(eta), -1).any(axis=1)).any():
                break
            if (broken := not_estimable(self.estimate, above)) is not None and broken.any():
                return self.undefined
            step[bent] /= SHRINK
        else:
            return self.undefined
        if not (change := np.where(np.isfinite(eta), high - low, 0)).any() and self.estimate.working.any():
            return self.undefined  # a step function, which has an effect and no slope
        rates = shares / (2 * step)
        gradient = self._mean_gradient(above, high, rates) - self._mean_gradient(below, low, rates)
        return Effect(_totals(self.weighted(above, kernel.ROW_SLOPE, eta, rates) * change), gradient)


class ClassCounterfactuals(Counterfactuals):
    """Here eta is each class's log-probability, so that the mean and its derivative are both exp(eta)."""

    def _scaled(self, piece: Piece, eta: Floats) -> Floats:
        return class_log_probabilities(self.estimate, piece, eta)

    def weighted(self, piece: Piece, what: int, eta: Floats, shares: Floats) -> Floats:
        return np.exp(eta) * shares[:, None]

    def _mean_gradient(self, piece: Piece, eta: Floats, shares: Floats) -> Floats:
        """Raising the predictor of class m takes mu_k mu_m from each other class k."""
        single, mu = one_predictor(self.estimate, piece), np.exp(eta.T)
        gradient = np.zeros((len(mu), len(mu), single.data.width))
        for k, m in combinations(range(len(mu)), 2):
            gradient[k, m] = gradient[m, k] = -single.score_of(single.products(u=shares * mu[k] * mu[m]))
        gradient[np.diag_indices(len(mu))] = -gradient.sum(axis=1)
        return gradient[:, 1:].reshape(len(mu), -1)
