"""The numbers of many fits, filled in as they arrive."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._inference.hypotheses import undetermined
from .._kernel import kernel
from .._results.fit import Fit
from .._types import Floats, Indices, Mask
from ..errors import ConvergenceError, InputError
from ..families import Family
from .limits import moved_rows, shared_observations
from .status import Status

PENDING = -1


def _live_observations(fit: Fit) -> float:
    rows = fit._rows("A batch").prepared.rows
    return float(shared_observations(rows)[~moved_rows(fit._estimate, rows)].sum())


def _status_of(fit: Fit) -> Status:
    if fit.boundary:
        return Status.BOUNDARY
    if fit._estimate.separation is not None:
        return Status.SEPARATED
    return Status.OK if fit._estimate.aliasing is None else Status.ALIASED


class Results:
    """A row for each fit. With `functions`, linear in the coefficients, their values and covariances are kept too.

    `unit_se`, `roots` and `covariances` are at dispersion 1.
    """

    def __init__(self, count: int, width: int, functions: Floats | None = None) -> None:
        self.functions = functions
        self.errors: dict[int, str] = {}
        self.withheld: str | None = None  # why some fit's penalty or bounds left it no covariance
        self.has_fractions = False  # whether some fit has a count that is not whole

        self.status = np.full(count, PENDING, np.int8)
        self.dropped = np.zeros(count, np.intp)
        self.has_peaks = np.zeros(count, bool)  # several, of which the highest that was found is given
        self.has_few_counts = np.zeros(count, bool)  # whole ones, with few degrees of freedom for their dispersion
        self.deviance = np.full(count, np.nan)
        self.penalty = np.full(count, np.nan)  # what Firth's adds to the deviance, in the fits that the kernel made
        self.pearson = np.full(count, np.nan)
        self.dispersion = np.full(count, np.nan)
        self.parameter = np.full(count, np.nan)  # the family's
        self.theta_se = np.full(count, np.nan)
        self.nobs, self.df_resid = np.full((2, count), np.nan)
        self.live_nobs, self.live_df = np.full((2, count), np.nan)  # of the rows that no limit fits exactly
        self.saddle_point = np.full(count, np.nan)  # the p-value of a large score

        self.coef, self.unit_se = np.full((2, count, width), np.nan)
        self.roots = np.full((count, width), np.nan)  # the signed root of a chi-square that takes the place of Wald's
        self.aliased, self.separated, self.untested = np.zeros((3, count, width), bool)
        self.term_deviance, self.term_df = np.empty((2, count, 0))  # what each fit loses without each of some terms

        size = 0 if functions is None else len(functions)
        self.values = np.full((count, size), np.nan)
        self.covariances = np.full((count, size, size), np.nan)
        self.known = np.zeros((count, size), bool)  # whether the data determine each function

    @classmethod
    def joined(cls, parts: Sequence[Results]) -> Results:
        whole = cls(0, 0, parts[0].functions)
        first = 0
        for name in vars(whole).keys() - {"functions", "errors", "withheld", "has_fractions"}:
            setattr(whole, name, np.concatenate([getattr(part, name) for part in parts]))
        for part in parts:
            whole.errors |= {first + k: message for k, message in part.errors.items()}
            whole.withheld = whole.withheld or part.withheld
            whole.has_fractions |= part.has_fractions
            first += len(part.status)
        return whole

    @property
    def se(self) -> Floats:
        return np.asarray(self.unit_se * np.sqrt(self.dispersion[:, None]))

    def pending(self, which: Indices) -> Indices:
        return which.compress(self.status[which] == PENDING)

    def set_sizes(self, which: Indices, family: Family, nobs: Floats, rank: int, pearson: Floats | float) -> None:
        df = nobs - rank
        self.nobs[which] = nobs
        self.df_resid[which] = df
        self.pearson[which] = pearson
        self.dispersion[which] = 1.0 if family.fixed_dispersion else pearson / np.where(df > 0, df, np.nan)

    def set_live(self, which: Indices | int, nobs: Floats | float, n_free: float) -> None:
        self.live_nobs[which] = nobs
        self.live_df[which] = nobs - n_free

    def set_outcome(self, which: Indices | int, aliased: Mask, signs: Floats) -> None:
        """After the finite coefficients. `signs` are as in Separation."""
        separated = signs != 0
        self.aliased[which] = aliased
        self.separated[which] = separated
        self.coef[which] = np.where(aliased, np.nan, np.where(separated, signs, self.coef[which]))
        self.coef[which] *= np.where(separated, np.inf, 1.0)
        self.unit_se[which] = np.where(aliased | separated, np.nan, self.unit_se[which])
        self.status[which] = Status.SEPARATED if separated.any() else Status.ALIASED if aliased.any() else Status.OK

    def set_from_kernel(
        self, which: Indices, family: Family, rank: int, coef: Floats, unit_se: Floats, scalars: Floats
    ) -> None:
        self.set_sizes(which, family, scalars[:, kernel.FIT_OBSERVATIONS], rank, scalars[:, kernel.FIT_PEARSON])
        self.coef[which] = coef
        self.unit_se[which] = unit_se
        self.deviance[which] = scalars[:, kernel.FIT_DEVIANCE]
        self.status[which] = Status.OK
        self.penalty[which] = scalars[:, kernel.FIT_PENALTY]
        self.parameter[which] = scalars[:, kernel.FIT_THETA]
        self.theta_se[which] = scalars[:, kernel.FIT_THETA_SE]

    def set_functions(self, which: Indices | int, values: Floats, covariances: Floats, known: Mask | None) -> None:
        self.values[which] = values
        self.covariances[which] = covariances
        self.known[which] = True if known is None else known

    def set_scale(self, which: Indices | int, fit: Fit) -> None:
        """Take from the fit what the reference distribution of a test rests on."""
        self.dispersion[which] = fit.dispersion
        self.nobs[which] = fit.nobs
        self.df_resid[which] = fit.df_resid
        self.parameter[which] = fit.family._parameter
        self.theta_se[which] = fit.theta_se

    def set_from_fit(self, k: int, fit: Fit) -> None:
        estimate = fit._estimate
        self.coef[k] = fit.coef
        self.aliased[k] = fit.aliased
        self.separated[k] = fit.separated
        if not fit._withheld:
            self.unit_se[k] = np.where(estimate.without_error, np.nan, estimate.unit_se)
        self.pearson[k] = estimate.pearson
        if estimate.separation is None:
            self.set_live(k, fit.nobs, fit.edf)
        else:
            self.set_live(k, _live_observations(fit), int(estimate.is_free.sum()))
        self.deviance[k] = fit.deviance
        self.set_scale(k, fit)
        self.status[k] = _status_of(fit)
        self.has_peaks[k] = estimate.peaks > 1
        self.withheld = self.withheld or fit._withheld
        self.untested[k] = estimate.is_untested
        if self.functions is not None and not (fit.boundary or fit._withheld):
            working = estimate.basis.row_from_caller(self.functions)
            with np.errstate(all="ignore"):
                covariance = estimate.inverse.times(working) @ working.T
            known = ~undetermined(estimate, self.functions).any(axis=1)
            self.set_functions(k, working @ estimate.working, covariance, np.asarray(known))

    def set_failure(self, k: int, error: ConvergenceError | InputError) -> None:
        self.status[k] = Status.BAD_INPUT if isinstance(error, InputError) else Status.NOT_CONVERGED
        self.errors[k] = str(error)
