"""Wald tests and intervals for linear combinations of a fit's coefficients."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._batches.fits import Fits
from .._inference.hypotheses import independent_equations, undetermined, wald_statistic
from .._inference.wald import t_pvalues, t_reach, wald_columns
from .._messages import listed
from .._results.fit import Fit, require_fit
from .._table import Table, format_pvalue
from .._types import Floats
from ..errors import InputError
from .equations import Equations, read_equations
from .significance import significance, wald_significance


class JointTest(NamedTuple):
    """A chi-square on `df` degrees of freedom or, where the fit has t statistics, F. A Fits gives arrays."""

    statistic: Any
    df: int
    pvalue: Any


class ContrastTable(Table):
    """A row for each hypothesis, and the `joint` test of them all."""

    def __init__(self, columns: Mapping[str, Any], title: str, joint: JointTest) -> None:
        super().__init__(columns, title)
        self.joint = joint


def _refuse_undetermined(fit: Fit, equations: Equations) -> None:
    if (estimate := fit._estimate).free is None:
        return
    for label, leaks in zip(equations.labels, undetermined(estimate, equations.matrix) != 0, strict=True):
        if (leaks & estimate.aliased).any():
            names = listed(np.array(fit._labels)[leaks & estimate.aliased])
            raise InputError(
                f"{label!r} is not estimable: its value depends on the coefficient given to {names}, which is aliased. "
                "Test a combination that the data determine, or fit without the aliased columns."
            )
        if leaks.any():
            raise InputError(
                f"{label!r} has no finite estimate and no standard error, because of separation. "
                "Use a likelihood-ratio test or a profile interval."
            )


@np.errstate(all="ignore")
def _chi_squares(gaps: Floats, covariances: Floats, rank: int) -> Floats:
    """For each fit, over the `rank` leading axes of the correlation matrix: the others repeat a hypothesis."""
    se = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    known, chi_squares = np.isfinite(gaps / se).all(axis=1), np.full(len(gaps), np.nan)
    spectrum, axes = np.linalg.eigh((covariances / se[:, None] / se[..., None])[known])
    along = np.einsum("kij,ki->kj", axes[..., -rank:], (gaps / se)[known])
    chi_squares[known] = (along**2 / spectrum[:, -rank:]).sum(axis=1)
    return chi_squares


def _contrast_each(fits: Fits, equations: Equations, level: float, exponentiate: bool) -> ContrastTable:
    reach, scale = fits._critical_values(level), np.fmin.reduce(fits.se, initial=np.inf)
    scale = np.where((scale > 0) & (scale < np.inf), scale, 1.0)
    rank = len(independent_equations(equations.matrix, equations.values, scale)[1])
    found = fits._linear(equations.matrix, "contrast")
    centre, covariances = np.where(found.known, found.values, np.nan), found.covariances
    se = np.where(found.known, np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2))), np.nan)
    columns = wald_columns(centre, se, reach, fits._two_sided, equations.values, exponentiate)
    chi_squares = _chi_squares(centre - equations.values, covariances, rank)
    statistic, pvalue = significance(chi_squares, rank, None if fits.family.fixed_dispersion else fits.df_resid)
    joint = JointTest(statistic, rank, pvalue)
    return ContrastTable(fits._tidy("hypothesis", np.array(equations.labels), columns), "", joint)


def contrast(
    fit: Fit | Fits, hypotheses: Any, value: Any = None, *, level: float = 0.95, exponentiate: bool = False
) -> ContrastTable:
    """Test linear hypotheses such as "a - b = 0", each alone and, in the result's `joint`, all together.

    `hypotheses` is text, with commas between several; a list of texts; or a matrix with a column for each
    coefficient, whose right side is `value`. `estimate` and its limits are for the part that involves coefficients,
    with all of them moved to the left. `exponentiate` gives those three as odds or rate ratios.
    A Fits gives a row for each fit and hypothesis, with NaN where a fit does not determine it.
    """
    if isinstance(fit, Fits):
        return _contrast_each(fit, read_equations(hypotheses, fit.names, value), level, exponentiate)
    require_fit(fit, "contrast")
    fit._allow_inference("contrast")
    estimate, equations = fit._estimate, read_equations(hypotheses, fit._labels, value)
    _refuse_undetermined(fit, equations)
    working, reach = estimate.basis.row_from_caller(equations.matrix), t_reach(fit.reference_df, level)
    with np.errstate(all="ignore"):
        centre = working @ estimate.working
        se = np.sqrt((fit._working_covariance_times(working) * working).sum(axis=1))
    columns = wald_columns(centre, se, reach, partial(t_pvalues, fit.reference_df), equations.values, exponentiate)
    table = {"hypothesis": equations.labels, **columns}
    if len(centre) == 1 and se[0] > 0:  # the joint test is that one
        ratio = columns["statistic"].item()
        return ContrastTable(table, "", JointTest(ratio * ratio, 1, columns["pvalue"].item()))
    chi_square, rank = wald_statistic(estimate, fit._working_covariance_times, equations.matrix, equations.values)
    statistic, pvalue, name = wald_significance(fit, chi_square, rank)
    joint = JointTest(float(statistic), rank, float(pvalue))
    title = f"Together: {name} {joint.statistic:.4g} on {rank} df, p-value {format_pvalue(joint.pvalue)}"
    return ContrastTable(table, title if len(centre) > 1 else "", joint)
