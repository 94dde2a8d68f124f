"""The maximum of a likelihood in parts, or its limit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._host.threads import serial_blas
from ...families import Distributional, NegativeBinomial
from ..estimate import Estimate
from ..peaks import find_maximum, highest_from
from ..plain import check_memory, estimate_of
from ..problem import Problem
from .collapse import refuse_collapse, refuse_vanished
from .search import PartSearch


@np.errstate(all="ignore")
def solve_parts(problem: Problem) -> Estimate:
    check_memory(*problem.source.sample(problem.basis).data.shape)
    search = PartSearch(problem, problem.basis, problem.start_in(problem.basis))
    with serial_blas:
        if problem.control.start is None:
            search.restart()
        else:
            search.begin_at(search.basis.to_plain(search.working))
        peak = find_maximum(search, search.run(problem.control.subsample))
        if problem.control.chooses_peak and peak.search.separation is not None:
            # A start may choose among peaks, but not lead to the claim that there is none.
            peak.search.problem = problem.with_control(start_is_a_guess=True)
            peak = highest_from(peak)
        refuse_collapse(peak.search, has_failed=False)
    return replace(estimate_of(*peak), pearson=np.nan)


def conclude_parts(estimate: Estimate, problem: Problem) -> Estimate:
    """The last step, with or without a penalty."""
    refuse_vanished(estimate, problem)
    return _with_theta(estimate, problem)


def _with_theta(estimate: Estimate, problem: Problem) -> Estimate:
    """The estimate with a family that gives the negative binomial's theta, if that is the same in every row."""
    family = estimate.family
    if not (
        isinstance(family, Distributional) and isinstance(family.base, NegativeBinomial) and family.models_dispersion
    ):
        return estimate
    design = problem.source.sample(problem.basis).rows.design
    theta = float(np.exp(-estimate.coef[-1])) if design.is_constant(len(family.parts) - 1) else np.nan
    base = family.base._with_parameter(theta if theta > 0 else None)
    error = np.nan if estimate.without_error[-1] else theta * float(estimate.unit_se[-1])
    return replace(estimate, family=family._with_base(base), theta_se=error)
