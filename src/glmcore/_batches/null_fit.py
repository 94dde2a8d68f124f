"""What a fit can say about columns that it does not have, by matrix products alone."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.piece import Piece
from .._kernel import kernel
from .._likelihoods import likelihood_of
from .._results.fit import Fit
from .._types import Array, Floats, Indices

CANCELLED = 1e-5  # a column that keeps less of its sum of squares than this has its residual written out
DEPENDENT = 1e-11  # the residual's length beside the column's, as in the solver's test of rank
ROUNDING = 1e-15  # the same beside the column's distance from 0, which sets how finely its values are stored
MOST_PROJECTIONS = 3  # Each gains about eight digits.
LONGEST_SERIES = 1.0  # in eta: beyond this, the second-order term is no longer a small correction
LONGEST_STEP = 2.0  # in eta: a rare column's first step overshoots, so it is cut to this


class Projection(NamedTuple):
    """For each new column g, with r its residual on the fit's columns under the working weights W."""

    columns: Floats  # g at the rows that take part, or what an earlier projection left of it
    coef: Floats  # the working coefficients of columns - r
    score: Floats  # of r, at dispersion 1
    information: Floats  # r'Wr, or 0 if g depends on the fit's columns


class _Scaled:
    """The centred design with each row scaled, written out for BLAS. Factors and sparse columns stay sparse."""

    def __init__(self, piece: Piece, scale: Floats, dtype: type[np.floating[Any]]) -> None:
        design = piece.rows.design
        by = scale[:, None]
        dense = [by[:, : design.intercept]]
        at = int(design.intercept)
        self.is_dense = np.ones(design.width, bool)
        self.scattered = []
        for block in design.blocks:
            own = slice(at, at + block.width)
            at = own.stop
            matrix = block.matrix()
            if isinstance(matrix, np.ndarray):
                dense.append((matrix - piece.data.centre[own]) * by)
            else:
                self.is_dense[own] = False
                self.scattered.append((own, matrix.multiply(by).astype(dtype).tocsr()))
        self.dense = np.hstack(dense, dtype=dtype)

    def cross(self, columns: Array) -> Floats:
        """A row of products for each of the columns."""
        products = np.empty((columns.shape[1], len(self.is_dense)))
        products[:, self.is_dense] = columns.T @ self.dense
        for own, matrix in self.scattered:
            products[:, own] = columns.T @ matrix
        return products

    def times(self, coef: Floats, out: Array) -> Array:
        """A column for each row of coefficients."""
        rounded = coef.astype(self.dense.dtype)
        np.matmul(rounded[:, self.is_dense], self.dense.T, out=out.T)
        for own, matrix in self.scattered:
            out += matrix @ rounded[:, own].T
        return out


class NullFit:
    """Only rows of positive working weight take part, which leaves out those that a limit fits exactly."""

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.estimate = fit._estimate
        model = fit.family._model
        piece = fit._rows("scan").dataset.source.sample(self.estimate.basis)
        eta = likelihood_of(self.estimate).predictor(piece)[0]
        prior = piece.rows.total_weights()
        weights = piece.row_values(model, kernel.ROW_EXPECTED, eta, prior)
        live = (weights > 0) & (prior > 0) & np.isfinite(eta)
        self.live = slice(None) if live.all() else np.flatnonzero(live)
        self.eta = eta[self.live]
        self.weights = weights[self.live]
        self.scores = piece.row_values(model, kernel.ROW_SCORE, eta, prior)[self.live]
        self.piece = Piece(piece.rows.take(self.live), self.estimate.basis, 1)

    @cached_property
    def weighted(self) -> _Scaled:
        return _Scaled(self.piece, self.weights, np.float64)

    @cached_property
    def efficient_scores(self) -> Floats:
        """The rows' scores, less what the tolerance left of them along the fit's columns. Then g and r score alike."""
        step = self.regress(self.weighted.cross((self.scores / self.weights)[:, None]))[0]
        return self.scores - self.weights * self.piece.predict(step[0])

    @cached_property
    def for_tilting(self) -> tuple[Floats, Floats, Floats]:
        """Each row's mean, its weight over the dispersion, and the slope of its canonical parameter in eta."""
        model = self.fit.family._model
        prior = self.piece.rows.total_weights()
        slopes = self.weights / prior / self.piece.row_values(model, kernel.ROW_SLOPE, self.eta)
        return self.fit.family.link.inverse(self.eta), prior / self.fit.dispersion, slopes

    def regress(self, cross: Floats) -> tuple[Floats, Floats]:
        """From X'Wg for centred X: the working coefficients, and the sum of squares that they explain."""
        cross = replace(self.estimate.basis, centre=None).row_from_caller(cross)
        coef = self.estimate.inverse.times(cross)
        return coef, (coef * cross).sum(axis=1)

    def _once(self, columns: Floats) -> tuple[Projection, Floats]:
        """And each column's own g'Wg."""
        coef, explained = self.regress(self.weighted.cross(columns))
        total = np.einsum("ij,ij,i->j", columns, columns, self.weights)
        return Projection(columns, coef, self.efficient_scores @ columns, total - explained), total

    def residuals(self, found: Projection, which: Indices) -> Floats:
        return found.columns[:, which] - self.piece.predict(found.coef[which]).T

    @np.errstate(all="ignore")
    def project(self, columns: Array) -> Projection:
        columns = columns[self.live]
        origins = columns[:1].astype(float) * self.piece.rows.design.intercept
        found, total = self._once(np.subtract(columns, origins, order="F"))
        least = DEPENDENT**2 * total + ROUNDING**2 * self.weights.sum() * np.square(origins).sum(axis=0)
        for _ in range(MOST_PROJECTIONS - 1):
            again = np.flatnonzero(found.information < CANCELLED * total)
            if len(again):
                better, total[again] = self._once(self.residuals(found, again))
                found.columns[:, again] = better.columns
                found.coef[again] = better.coef
                found.score[again] = better.score
                found.information[again] = better.information
        found.information[found.information <= least] = 0
        return found


class NullStarts:
    """Coefficients near the maximum of the model with each further column.

    A step d of Fisher scoring moves eta by d r. Under a canonical link the maximum is a power series in d, whose next
    term is -d^2 / 2 times the regression of W' r^2 / W, with W' = dW / d eta. After it one exact pass ends most fits.
    Single precision is enough for a start.
    """

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit) -> None:
        self.null = null = NullFit(fit)
        piece = null.piece
        model = fit.family._model
        self.are_close = model.canonical
        self.is_curved = fit.family.link.name != "identity"
        self.plain = _Scaled(piece, np.ones(len(null.eta)), np.float32)
        self.weighted = _Scaled(piece, null.weights, np.float32)
        self.scores = null.scores.astype(np.float32)
        self.weights = null.weights.astype(np.float32)
        if self.are_close and self.is_curved:
            prior = null.weights / piece.row_values(model, kernel.ROW_SLOPE, null.eta)
            weight_slopes = prior * piece.row_values(model, kernel.ROW_SECOND_DERIVATIVE, null.eta)
            self.sloped = _Scaled(piece, weight_slopes, np.float32)
            self.weight_slopes = weight_slopes.astype(np.float32)

    @np.errstate(all="ignore")
    def __call__(self, columns: Array) -> Floats:
        estimate = self.null.estimate
        # One allocation: the C library would give two back to the system, to be faulted in again for each chunk.
        r, powers = np.empty((2, columns.shape[1], len(self.weights)), np.float32).transpose(0, 2, 1)
        r[:] = columns[self.null.live]
        coef = self.null.regress(self.weighted.cross(r))[0]
        r -= self.plain.times(estimate.basis.to_plain(coef), out=powers)
        squares = np.square(r, out=powers)
        information = (self.weights @ squares).astype(float)
        step = self.scores @ r / information
        span = columns.max(axis=0).astype(float) - columns.min(axis=0)
        others = np.zeros(coef.shape)
        if self.are_close and self.is_curved:
            factor = np.where(np.abs(step) * span < LONGEST_SERIES, -step * step / 2, 0.0)
            others = factor[:, None] * self.null.regress(self.sloped.cross(squares))[0]
            cubes = np.multiply(squares, r, out=powers)
            step += factor * (self.weight_slopes @ cubes) / information
        if self.is_curved:
            step = np.clip(step, -LONGEST_STEP / span, LONGEST_STEP / span)
        step = np.nan_to_num(step, posinf=0, neginf=0)
        working = estimate.working + np.nan_to_num(others - step[:, None] * coef, posinf=0, neginf=0)
        return np.column_stack([estimate.basis.to_caller(working), step])
