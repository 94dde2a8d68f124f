"""Wald tests and intervals for linear combinations of a fit's coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._batches.fits import Fits
from .._batches.reference import is_estimated
from .._inference.hypotheses import independent_equations, undetermined, wald_statistic
from .._inference.wald import table_columns, wald_columns
from .._messages import listed
from .._results.fit import Fit, require_fit
from .._table import Table, format_pvalue
from ..errors import InputError
from .each_fit import cautions_of_each, referred, wald_chi_squares
from .equations import Equations, read_equations
from .wald import wald_significance


class JointTest(NamedTuple):
    """A chi-square on `df` degrees of freedom or, where the fit has t statistics, F. A Fits gives arrays."""

    statistic: Any
    df: int
    pvalue: Any


class ContrastTable(Table):
    """A row for each hypothesis, and the `joint` test of them all."""

    def __init__(self, columns: Mapping[str, Any], title: str, joint: JointTest, notes: Sequence[str] = ()) -> None:
        super().__init__(columns, title, notes=notes)
        self.joint = joint


def _refuse_undetermined(fit: Fit, equations: Equations) -> None:
    if (estimate := fit._estimate).free is None:
        return
    for label, row in zip(equations.labels, equations.matrix, strict=True):
        if row.any() and not row[~estimate.is_fixed].any():
            raise InputError(f"{label!r} involves only coefficients that bounds fix, so the data cannot test it.")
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
def _contrast_each(fits: Fits, equations: Equations, level: float, exponentiate: bool) -> ContrastTable:
    reach = fits._reference.critical_roots(level)
    scale = np.fmin.reduce(fits.se, initial=np.inf)
    scale = np.where((scale > 0) & (scale < np.inf), scale, 1.0)
    rank = len(independent_equations(equations.matrix, equations.values, scale)[1])
    found = fits._linear(equations.matrix, "contrast")
    centre = np.where(found.known, found.values, np.nan)
    covariances = found.covariances
    unit_se = np.where(found.known, np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2))), np.nan)
    se = unit_se * np.sqrt(fits.dispersion[:, None])
    roots = (centre - equations.values) / np.where(unit_se > 0, unit_se, np.nan)  # Bounds may fix it.
    limits = centre - reach * unit_se, centre + reach * unit_se
    tests = fits._reference.statistics(roots), fits._reference.pvalues(roots)
    columns = table_columns(centre, se, *tests, limits, exponentiate)
    chi_squares = wald_chi_squares(centre - equations.values, covariances, rank)
    statistic, pvalue = referred(fits, chi_squares[:, None], rank, is_estimated(fits.family))
    joint = JointTest(statistic[:, 0], rank, pvalue[:, 0])
    table = fits._tidy("hypothesis", np.array(equations.labels), columns)
    return ContrastTable(table, "", joint, cautions_of_each(fits, "wald", rank))


def contrast(
    fit: Fit | Fits, hypotheses: Any, value: Any = None, *, level: float = 0.95, exponentiate: bool = False
) -> ContrastTable:
    """Test linear hypotheses such as "a - b = 0", each alone and, in the result's `joint`, all together.

    `hypotheses` is text, with commas between several; a list of texts; or a matrix with a column for each
    coefficient, whose right side is `value`. `estimate` and its limits are for the part that involves coefficients,
    with all of them moved to the left. `exponentiate` gives those three as odds or rate ratios, beside `se_of_log`.
    A Fits gives a row for each fit and hypothesis, with NaN where a fit does not determine it.
    """
    if isinstance(fit, Fits):
        return _contrast_each(fit, read_equations(hypotheses, fit.names, value), level, exponentiate)
    require_fit(fit, "contrast")
    fit._allow_inference("contrast")
    estimate = fit._estimate
    equations = read_equations(hypotheses, fit._labels, value)
    _refuse_undetermined(fit, equations)
    working = estimate.basis.row_from_caller(equations.matrix)
    with np.errstate(all="ignore"):
        centre = working @ estimate.working
        se = np.sqrt((fit._working_covariance_times(working) * working).sum(axis=1))
    columns = wald_columns(centre, se, fit._reference_of(working), level, equations.values, exponentiate)
    table = {"hypothesis": equations.labels, **columns}
    if len(centre) == 1 and se[0] > 0:  # the joint test is that one
        ratio = columns["statistic"].item()
        return ContrastTable(table, "", JointTest(ratio * ratio, 1, columns["pvalue"].item()), fit._wald_notes())
    chi_square, rank = wald_statistic(estimate, fit._working_covariance_times, equations.matrix, equations.values)
    statistic, pvalue, name = wald_significance(fit, chi_square, rank, equations.matrix)
    joint = JointTest(float(statistic), rank, float(pvalue))
    title = f"Together: {name} {joint.statistic:.4g} on {rank} df, p-value {format_pvalue(joint.pvalue)}"
    return ContrastTable(table, title if len(centre) > 1 else "", joint, fit._wald_notes([rank]))
