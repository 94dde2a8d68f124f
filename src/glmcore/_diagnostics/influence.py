"""Which rows a fit rests on."""

from __future__ import annotations

from .._inference.influence import dfbeta, measures
from .._results.fit import Fit, require_fit
from .._results.lazy import lazy
from .._results.rows import check_result_size
from .._table import Table
from .._types import Floats
from ..errors import InputError


class Influence(Table):
    """R's influence measures, as attributes and as columns. They are NaN in dropped and zero-weight rows."""

    leverage: Floats
    cooks_distance: Floats
    standardized: Floats
    studentized: Floats
    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        fit._allow_inference("Influence")
        if fit.family.response == "multinomial":
            raise InputError("Influence is not available for a multinomial response. Fit two classes as binomial.")
        training = fit._rows("Influence").whole("Influence")
        columns = measures(training.estimate, *training.predictor())._asdict()
        super().__init__(columns, "Influence of each row")
        vars(self).update(columns, _fit=fit)

    @lazy
    def dfbeta(self) -> Floats:
        """How far each row moves each coefficient, to one step from the fit without it. Its shape is (n, p)."""
        training, width = self._fit._rows("dfbeta"), len(self._fit.names)
        check_result_size("dfbeta", max(self.n_rows, width), width)
        return dfbeta(training.estimate, *training.predictor(), self.leverage)


def influence(fit: Fit) -> Influence:
    """Each row's `leverage`, `cooks_distance`, `standardized` and `studentized` residual and, on request, `dfbeta`."""
    return Influence(require_fit(fit, "influence"))
