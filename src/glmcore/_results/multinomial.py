"""The result of a multinomial fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._inference.classes import class_log_probabilities, class_logits, class_meat, class_totals, clustered_class_meat
from .._inference.prediction import not_estimable
from .._inference.sandwich import Robust
from .._messages import choose
from .._solver.classes import class_shares
from .._sources.basis import Basis
from .._sources.piece import Piece
from .._types import Array, Floats, Indices
from ..families.multinomial import class_residuals, refuse_offset
from .fit import Fit
from .lazy import lazy


class MultinomialFit(Fit):
    """`coef` and its like have a column for each class after the baseline; `cov` has one class after another."""

    classes: tuple[Any, ...]

    def _shaped(self, flat: Array) -> Array:
        return flat.reshape(len(self.classes) - 1, len(self.names), *flat.shape[1:]).swapaxes(0, 1)

    @property
    def _labels(self) -> Sequence[str]:
        return [f"{label}:{name}" for label in self.classes[1:] for name in self.names]

    def _training_rows(self, wanted: str) -> Piece:
        return self._rows(wanted).source().sample(self._estimate.basis)

    def _values(self, piece: Piece, mean: bool) -> Floats:
        return np.exp(class_log_probabilities(self._estimate, piece)) if mean else class_logits(self._estimate, piece)

    def _blanked(self, piece: Piece, values: Floats) -> Floats:
        """With NaN in the training rows of zero weight that the others cannot predict."""
        if (broken := not_estimable(self._estimate, piece)) is not None:
            values[broken] = np.nan
        return values

    def _training_values(self, wanted: str, mean: bool) -> Floats:
        piece = self._training_rows(wanted)
        return self._blanked(piece, self._values(piece, mean))

    def _predict(self, piece: Piece, mean: bool) -> Floats:
        return self._with_gaps(piece, self._values(piece, mean))

    def _sandwich(self, kind: str, ways: list[Indices], label: str) -> Robust:
        estimate, wanted = self._estimate, "A robust covariance"
        if ways:
            meat = clustered_class_meat(estimate, kind, self._training_rows(wanted), ways)
        else:
            meat = self._rows(wanted).source().reduce(estimate.basis, partial(class_meat, estimate, kind))
        return Robust(label, estimate.inverse, estimate.inverse.stored(meat), len(ways) > 1)

    @lazy
    def sufficient_statistic(self) -> Floats:
        """X'(w y), for each class after the baseline."""
        source, task = self._rows("sufficient_statistic").source(), partial(class_totals, len(self.classes))
        return source.reduce(Basis(np.zeros(len(self.names))), task)

    @lazy
    def linear_predictor(self) -> Floats:
        return self._training_values("linear_predictor", mean=False)

    @lazy
    def fitted(self) -> Floats:
        """The probability of every class, in the order of `classes`."""
        return self._training_values("fitted", mean=True)

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Floats:
        """Deviance, Pearson, working or response residuals, in the shapes that `Multinomial.residuals` gives."""
        piece = self._training_rows("residuals")
        rows, log_mu = piece.rows, self._blanked(piece, class_log_probabilities(self._estimate, piece))
        weights = np.ones(len(log_mu)) if rows.weights is None else rows.weights.astype(float)
        return class_residuals(kind, class_shares(rows, len(self.classes)), log_mu, weights)

    def predict(self, X: Any = None, *, offset: Any = None, scale: str = "response") -> Floats:
        """Each class's probability, or with scale="link" the log odds of the later classes against the baseline."""
        mean = choose("scale", scale, ("response", "link")) == "response"
        refuse_offset(offset)
        if X is None:
            return self._training_values("predict without X", mean)
        return self._predict(self._new_rows(X, None), mean)
