"""What a fit can say about columns that it does not have, by matrix products alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._inference.prediction import linear_predictor
from .._kernel import kernel
from .._results.fit import Fit
from .._sources.piece import Piece
from .._types import Array, Floats

CANCELLED = 1e-5  # a column that keeps less of its sum of squares than this has its residual written out
DEPENDENT = 1e-11  # the residual's length beside the column's, as in the solver's test of rank


class Projection(NamedTuple):
    """For each new column g, with r its residual on the fit's columns under the working weights W."""

    shares: Floats  # the working coefficients of g - r
    score: Floats  # of r, at dispersion 1
    information: Floats  # r'Wr, or 0 if g depends on the fit's columns


class NullFit:
    """Only rows of positive working weight take part, which leaves out those that a limit fits exactly."""

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit) -> None:
        training = fit._rows("scan")
        self.fit, self.estimate, model = fit, fit._estimate, fit.family._model
        piece = training.unchecked.sample(self.estimate.basis)
        eta, prior = linear_predictor(self.estimate, piece)[0], piece.rows.total_weights()
        weights = piece.row_values(model, kernel.ROW_EXPECTED, eta, prior)
        live = (weights > 0) & (prior > 0) & np.isfinite(eta)
        self.live = slice(None) if live.all() else np.flatnonzero(live)
        self.weights = weights[self.live]
        self.scores = piece.row_values(model, kernel.ROW_SCORE, eta, prior)[self.live]
        self.rows = piece.rows.take(self.live)
        self._arrange_columns()

    def _arrange_columns(self) -> None:
        """The scores and the dense columns of WX side by side, so that one product serves them all."""
        design = self.rows.design
        dense, at = [self.scores[:, None]] + [self.weights[:, None]] * design.intercept, int(design.intercept)
        self.is_dense, self.scattered = np.ones(design.width, bool), []
        for block in design.blocks:
            if block.is_dense:
                dense.append(block.matrix() * self.weights[:, None])
            else:
                self.is_dense[at : at + block.width] = False
                csr: Any = block.matrix()
                self.scattered.append(csr.multiply(self.weights[:, None]).T.tocsr())
            at += block.width
        self.dense = np.hstack(dense)

    def _once(self, columns: Floats) -> tuple[Projection, Floats]:
        """And each column's own g'Wg. `columns` are overwritten."""
        products, cross = columns.T @ self.dense, np.empty((columns.shape[1], len(self.is_dense)))
        cross[:, self.is_dense] = products[:, 1:]
        if self.scattered:
            cross[:, ~self.is_dense] = np.vstack([part @ columns for part in self.scattered]).T
        cross = self.estimate.basis.row_from_caller(cross)
        shares = self.estimate.inverse.times(cross)
        total = self.weights @ np.square(columns, out=columns)
        return Projection(shares, products[:, 0], total - (shares * cross).sum(axis=1)), total

    @np.errstate(all="ignore")
    def project(self, columns: Array) -> Projection:
        found, total = self._once(columns[self.live].astype(float, order="F"))
        if len(again := np.flatnonzero(found.information < CANCELLED * total)):
            explained = Piece(self.rows, self.estimate.basis, 1).predict(found.shares[again])
            better = self._once(columns[:, again][self.live] - explained.T)[0]
            found.shares[again] += better.shares
            found.score[again] = better.score
            found.information[again] = better.information * (better.information > DEPENDENT**2 * total[again])
        return found

    @np.errstate(all="ignore")
    def starts(self, columns: Array) -> Floats:
        """One step of Fisher scoring for the model with each column. A rare column's step is kept short in eta."""
        found = self.project(columns)
        longest = 2 / (columns.max(axis=0).astype(float) - columns.min(axis=0))
        step = np.nan_to_num(np.clip(found.score / found.information, -longest, longest), posinf=0, neginf=0)
        others = self.estimate.basis.to_caller(self.estimate.working - step[:, None] * np.nan_to_num(found.shares))
        return np.column_stack([others, step])
