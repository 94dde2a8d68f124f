"""The penalised likelihood ratio of a Firth fit (Heinze and Schemper 2002).

As in R's logistf, a hypothesis holds coefficients and drops no column, so both sides of the ratio have one penalty.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy.linalg import qr

from .._data.source import Source
from .._host.threads import serial_blas
from .._optimise.control import Control
from .._optimise.estimate import Estimate
from .._optimise.penalised import FirthSearch
from .._optimise.problem import pose
from .._types import Floats
from ..errors import ConvergenceError, InputError

# The tolerance is in standard errors, and the deviance's own error is of the order of its square.
CONTROL = Control(tol=1e-5, max_iter=500)
# Of the move that the quadratic approximation suggests. A long one may overshoot to where every weight has vanished.
START_SHARES = (1.0, 0.5, 0.0)


class HeldFirth:
    """Refits in which some independent linear functions of the caller's coefficients, the `rows`, are held.

    Each function is solved for one working coefficient, its pivot. Every other column takes in as much of the pivots'
    columns as leaves the functions unchanged, so that to hold the functions is to hold the pivots.
    """

    def __init__(self, estimate: Estimate, source: Source, rows: Floats) -> None:
        self.estimate = estimate
        self.functions = estimate.basis.row_from_caller(rows) * estimate.is_free
        scaled = self.functions * np.sqrt(estimate.inverse.diagonal())
        self.pivots = qr(scaled, mode="r", pivoting=True)[1][: len(rows)]
        self.free = estimate.is_free.copy()
        self.free[self.pivots] = False
        shares = np.linalg.solve(self.functions[:, self.pivots], self.functions)
        self.basis = estimate.basis
        if len(involved := np.flatnonzero(shares.any(axis=0) & self.free)):
            combinations = np.zeros((len(involved), len(self.free)))
            combinations[np.arange(len(involved)), involved] = 1
            combinations[:, self.pivots] = -shares[:, involved].T
            self.basis = self.basis.with_derived(involved, combinations)
        self.problem = pose(source, estimate.family, CONTROL)
        self.least = self._deviance(self._rebased(estimate.working))

    def _rebased(self, working: Floats) -> Floats:
        return self.basis.from_plain(self.estimate.basis.to_plain(working))

    def _deviance(self, start: Floats) -> float:
        """The least penalised deviance, up to a constant, with the start's pivots."""
        search = FirthSearch(self.problem, self.basis, start)
        search.free = self.free
        search.aliasing = self.estimate.aliasing
        search.rank_is_settled = True
        search.starts = ()
        with serial_blas:
            return search.maximise().loss

    def chi_square(self, values: Floats) -> float:
        """The rise in the penalised deviance when the functions have these values. NaN if no refit converges."""
        working = self.estimate.working
        spread = self.estimate.inverse.times(self.functions)
        move = np.linalg.solve(spread @ self.functions.T, values - self.functions @ working) @ spread
        for share in START_SHARES:
            start = self._rebased(working + share * move)
            start[self.pivots] = np.linalg.solve(self.functions[:, self.pivots], values)
            with suppress(ConvergenceError, InputError):
                return max(self._deviance(start) - self.least, 0.0)
        return np.nan


def firth_chi_square(estimate: Estimate, source: Source, rows: Floats) -> float:
    """The penalised likelihood-ratio statistic that independent, estimable functions of the coefficients are all 0."""
    return HeldFirth(estimate, source, rows).chi_square(np.zeros(len(rows))) if len(rows) else 0.0
