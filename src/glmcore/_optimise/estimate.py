"""What the solver finds. `without_rows` gives the part that may leave the process."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._data.basis import Basis
from .._diagnose.findings import Aliasing, Separation
from .._linalg.symmetric import Inverse, Symmetric
from .._types import Floats, Indices, Mask
from ..families import Family
from ..families.layout import Layout
from .absorption import Absorption
from .smoothing import Strengths


@dataclass(slots=True, eq=False)
class Penalised:
    """What a penalty, or a bound that is reached, changes about inference."""

    label: str
    df: float  # the effective number of coefficients
    withheld: str | None = None  # why there is no covariance; the estimate's inverse is then empty
    shrunk: Mask | None = None  # under a quadratic penalty, which the inverse then includes
    is_firth: bool = False
    strengths: Strengths | None = None  # if they were chosen, for smooths and random effects


def no_inverse() -> Inverse:
    """For a fit without a covariance, whose columns may be too many for a matrix."""
    return Symmetric.zeros(0, 0, np.empty(0, np.intp)).with_inverse(np.empty(0))


@dataclass(slots=True, eq=False)
class Estimate:
    """A maximum, or the finite part of a limit. Vectors are flat, in the order of the `layout`."""

    family: Family  # with its parameters filled in
    basis: Basis
    working: Floats  # the coefficients in that basis
    free: Mask | None  # those that were estimated, if not all; the others are 0, or `fixed`
    finite: Floats  # the same coefficients for the caller's columns
    unit_se: Floats  # their standard errors at dispersion 1
    inverse: Inverse  # of the expected information `inverse.of`, in the working basis at dispersion 1
    deviance: float
    pearson: float
    nobs: float
    n_iter: int
    fingerprints: tuple[int, int]  # of the design, and of the response, weights and offset
    aliasing: Aliasing | None = None
    separation: Separation | None = None
    boundary: bool = False
    family_parameters: int = 0  # how many were estimated: theta, or the power
    theta_se: float = np.nan
    penalised: Penalised | None = None
    peaks: int = 1  # how many local maxima were met, of which this is the highest
    is_sampled: bool = False  # whether the rows had sampling weights, so that what was maximised is no likelihood
    fixed: Mask | None = None  # the coefficients that equal bounds hold, which are the same in every basis
    absorbed: Absorption | None = None  # With it, the inverse is that of the `within` columns.

    @property
    def layout(self) -> Layout:
        return self.basis.layout

    @property
    def width(self) -> int:
        """The number of the design's columns."""
        return self.layout.width(len(self.finite))

    def positions_of(self, columns: Indices) -> Indices:
        """Where these columns' coefficients are, in every predictor."""
        return np.flatnonzero(np.isin(self.layout.columns(self.width), columns))

    @property
    def aliased(self) -> Mask:
        return np.zeros(len(self.finite), bool) if self.aliasing is None else self.aliasing.columns

    @property
    def is_free(self) -> Mask:
        return np.ones(len(self.finite), bool) if self.free is None else self.free

    @property
    def is_fixed(self) -> Mask:
        return np.zeros(len(self.finite), bool) if self.fixed is None else self.fixed

    @property
    def is_counted(self) -> Mask:
        """The coefficients that make up the rank."""
        return ~(self.aliased | self.is_fixed)

    @property
    def is_untested(self) -> Mask:
        """The coefficients whose standard error gives no test: those that are fixed, or that a penalty shrinks."""
        shrunk = None if self.penalised is None else self.penalised.shrunk
        return self.is_fixed if shrunk is None else self.is_fixed | shrunk

    @property
    def separated(self) -> Mask:
        return np.zeros(len(self.finite), bool) if self.separation is None else self.separation.signs != 0

    @property
    def rank(self) -> int:
        own = len(self.finite) if self.aliasing is None and self.fixed is None else int(self.is_counted.sum())
        return own + self.absorbed_rank

    @property
    def absorbed_rank(self) -> int:
        return 0 if self.absorbed is None else self.absorbed.rank

    @property
    def df(self) -> float:
        """The rank, or what a penalty leaves of it."""
        return self.rank if self.penalised is None else self.penalised.df + self.absorbed_rank

    @property
    def n_parameters(self) -> float:
        """What AIC counts: the coefficients, a free dispersion, and an estimated theta or power.

        Random effects that the likelihood integrates out count only by their variances.
        """
        count = self.df
        if (strengths := self.strengths) is not None and not strengths.is_loglik_marginal:
            count += strengths.extra_df
        elif strengths is not None:
            count = int((self.is_counted & ~self.is_untested).sum()) + len(strengths.values)
        return count + (not self.family.fixed_dispersion) + self.family_parameters

    @property
    def strengths(self) -> Strengths | None:
        return None if self.penalised is None else self.penalised.strengths

    @property
    def df_resid(self) -> float:
        return self.nobs * self.layout.predictors - self.df

    @property
    def dispersion(self) -> float:
        if self.family.fixed_dispersion:
            return 1.0
        if self.strengths is not None and self.strengths.gives_dispersion:
            return self.strengths.dispersion
        return self.pearson / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def score_scale(self) -> float:
        """About how many times their information the scores' variance is. A likelihood in parts models that itself."""
        return self.pearson / self.nobs if self.family._has_deviance else 1.0

    @property
    def is_firth(self) -> bool:
        return self.penalised is not None and self.penalised.is_firth

    @property
    def is_regular(self) -> bool:
        return self.aliasing is None and self.separation is None and not self.boundary

    @property
    def without_error(self) -> Mask:
        """The coefficients that have no standard error."""
        return self.aliased | self.separated | self.boundary

    @property
    def coef(self) -> Floats:
        if self.is_regular:
            return self.finite
        coef = np.where(self.aliased, np.nan, self.finite)
        if self.separation is not None:
            coef[self.separated] = self.separation.signs[self.separated] * np.inf
        return coef

    def without_rows(self) -> Estimate:
        """What a file or a pickle keeps. The fingerprints would let whoever holds it test a guess at the rows."""
        return replace(self, fingerprints=(0, 0), absorbed=self.absorbed and self.absorbed.without_rows())

    def covariance(self, working: Floats | None = None) -> Floats:
        """The inverse information, or another covariance of the working coefficients, for the caller's columns."""
        half = self.basis.to_caller(self.inverse.dense() if working is None else working)
        full = self.basis.to_caller(half.T)
        return (full + full.T) / 2
