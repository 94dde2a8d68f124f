"""Wald tests and intervals for linear combinations of a fit's coefficients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._inference.hypotheses import undetermined, wald_statistic
from .._inference.intervals import critical_value, two_sided_pvalues
from .._messages import listed
from .._results.fit import Fit
from .._table import Table, format_pvalue
from ..errors import InputError
from .equations import Equations, read_equations
from .significance import wald_significance
from .terms import require_fit


class JointTest(NamedTuple):
    """A chi-square on `df` degrees of freedom or, where the fit has t statistics, F."""

    statistic: float
    df: int
    pvalue: float


class ContrastTable(Table):
    """A row for each hypothesis, and the `joint` test of them all."""

    def __init__(self, columns: Mapping[str, Any], title: str, joint: JointTest) -> None:
        super().__init__(columns, title)
        self.joint = joint


def _refuse_undetermined(fit: Fit, equations: Equations) -> None:
    estimate = fit._estimate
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


def contrast(
    fit: Fit, hypotheses: Any, value: Any = None, *, level: float = 0.95, exponentiate: bool = False
) -> ContrastTable:
    """Test linear hypotheses such as "a - b = 0", each alone and, in the result's `joint`, all together.

    `hypotheses` is text, with commas between several; a list of texts; or a matrix with a column for each
    coefficient, whose right side is `value`. `estimate` and its limits are for the part that involves coefficients,
    with all of them moved to the left. `exponentiate` gives those three as odds or rate ratios.
    """
    require_fit(fit, "contrast")
    fit._allow_inference("contrast")
    estimate, equations = fit._estimate, read_equations(hypotheses, fit._labels, value)
    _refuse_undetermined(fit, equations)
    working, reach = estimate.basis.row_from_caller(equations.matrix), critical_value(estimate, level)
    with np.errstate(all="ignore"):
        centre = working @ estimate.working
        se = np.sqrt((fit._working_covariance_times(working) * working).sum(axis=1))
        ratio, margin = (centre - equations.values) / se, reach * se
        shown = np.exp if exponentiate else np.asarray
        columns = {
            "hypothesis": equations.labels,
            "estimate": shown(centre),
            "se": se,
            "statistic": ratio,
            "pvalue": two_sided_pvalues(estimate, ratio),
            "lower": shown(centre - margin),
            "upper": shown(centre + margin),
        }
    chi_square, rank = wald_statistic(estimate, fit._working_covariance_times, equations.matrix, equations.values)
    statistic, pvalue, name = wald_significance(fit, chi_square, rank)
    joint = JointTest(float(statistic), rank, float(pvalue))
    title = f"Together: {name} {joint.statistic:.4g} on {rank} df, p-value {format_pvalue(joint.pvalue)}"
    return ContrastTable(columns, title if len(centre) > 1 else "", joint)
