"""The result of a multinomial fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._inference.classes import class_totals, residuals_of
from .._inference.prediction import class_log_probabilities
from .._types import Array, Floats
from ..families.multinomial import refuse_offset
from .fit import Fit
from .lazy import lazy


class MultinomialFit(Fit):
    """`coef`, log odds and their like have a column for each class after the baseline, and probabilities one for every
    class. `cov` has one class after another."""

    classes: tuple[Any, ...]

    def _shaped(self, flat: Array) -> Array:
        return flat.reshape(len(self.classes) - 1, len(self.names), *flat.shape[1:]).swapaxes(0, 1)

    @property
    def _labels(self) -> Sequence[str]:
        return [f"{label}:{name}" for label in self.classes[1:] for name in self.names]

    def _new_rows(self, X: Any, offset: Any, exposure: Any = None, unseen: str = "raise") -> Piece:
        refuse_offset(offset)
        return super()._new_rows(X, None, exposure, unseen)

    @lazy
    def sufficient_statistic(self) -> Floats:
        """X'(w y), for each class after the baseline."""
        source, task = self._rows("sufficient_statistic").source(), partial(class_totals, len(self.classes))
        return source.reduce(Basis(np.zeros(len(self.names))), task)

    def residuals(self, kind: str = "deviance", *, rng: Any = None) -> Floats:
        """Deviance, Pearson, working or response residuals, in the shapes that `Multinomial.residuals` gives."""
        piece, logits = self._rows("residuals").each_row()
        return residuals_of(kind, piece, class_log_probabilities(self._estimate, piece, logits))
