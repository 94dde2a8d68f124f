"""Which rows a fit rests on."""

from __future__ import annotations

import numpy as np

from .._results.fit import Fit, require_fit
from .._results.lazy import lazy
from .._results.rows import check_result_size
from .._table import Table
from .._types import Floats


class Influence(Table):
    """R's influence measures, as attributes and as columns. They are NaN in dropped and zero-weight rows."""

    leverage: Floats
    cooks_distance: Floats
    standardized: Floats
    studentized: Floats
    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        fit._allow_inference("Influence")
        training = fit._rows("Influence")
        training.dataset.whole("Influence")
        training.find_level_covariance("Influence")
        columns = fit._likelihood.influence(*training.predictor())._asdict()
        super().__init__(columns, "Influence of each row")
        vars(self).update(columns, _fit=fit)

    @lazy
    def dfbeta(self) -> Floats:
        """How far each row moves each coefficient, to one step from the fit without it. A row has `coef`'s shape."""
        fit = self._fit
        estimate = fit._estimate
        count = len(estimate.finite)
        check_result_size("dfbeta", max(self.n_rows, count), count)
        piece, eta = fit._rows("dfbeta").predictor()
        scores = fit._likelihood.deletion_scores(piece, eta, self.leverage)
        covariances = piece.layout.by_predictor(estimate.basis.to_caller(estimate.inverse.dense()).T)
        changes = np.zeros((count, self.n_rows))
        columns = fit._likelihood.within(piece)[1]
        for k, own in enumerate(scores):
            moves = columns.predict(covariances[:, k])
            moves[:, own == 0] = 0  # Within columns are not to be had in a row that is separated.
            changes += np.multiply(moves, own, out=moves)
        changes[estimate.without_error] = np.nan
        return np.moveaxis(fit._shaped(changes), -1, 0)


def influence(fit: Fit) -> Influence:
    """Each row's `leverage`, `cooks_distance`, `standardized` and `studentized` residual and, on request, `dfbeta`."""
    return Influence(require_fit(fit, "influence"))
