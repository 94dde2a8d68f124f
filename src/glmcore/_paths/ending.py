"""How far an automatic grid of strengths goes: past the best one, or to where the penalty no longer matters."""

from __future__ import annotations

import numpy as np

from .._kernel import kernel
from .._optimise.penalised.moments import standard_deviations
from .._optimise.penalised.stages import Stages
from .._types import Floats

PASSED = 1.0  # a rise from the least loss, as a chi-square. A plateau between columns of unlike scales has less
NEGLIGIBLE_L1 = 1e-2  # beside the standard error of a column's score
NEGLIGIBLE_L2 = 1e-3  # beside a column's information, of which the other columns may explain most
EXTENSION = 1e-2  # the fall in strength that is added at a time


def has_passed_minimum(losses: Floats) -> bool:
    """`losses` are on the scale of a chi-square."""
    return not losses[-1] < losses.min() + PASSED


def is_still_falling(losses: Floats) -> bool:
    """Whether the last quarter of the grid has gained much, and its end most."""
    return bool(losses[-1] == losses.min() < losses[3 * (len(losses) - 1) // 4] - PASSED)


def negligible_alpha(stages: Stages, dispersion: float) -> float:
    """The strength below which every column is all but unpenalised."""
    descent = stages.descent
    unit = stages.unit
    problem = descent.problem
    layout = descent.basis.layout
    spreads = layout.spread(standard_deviations(problem.source, descent.basis, problem.survey))
    information = descent.deviance_sums()[kernel.WEIGHT] / layout.copies * spreads**2
    by_l1 = NEGLIGIBLE_L1 * np.sqrt(dispersion * information) / unit.l1
    by_l2 = NEGLIGIBLE_L2 * information / unit.l2
    return float(np.fmin(by_l1, by_l2)[unit.is_shrunk].min())


def further_alphas(alphas: Floats, least: float) -> Floats:
    """The next strengths at the grid's own spacing. There are none once it has reached the least that matters."""
    if len(alphas) < 2 or not 0 < least < alphas[-1]:
        return np.empty(0)
    ratio = alphas[1] / alphas[0]
    count = np.ceil(np.log(max(EXTENSION, least / alphas[-1])) / np.log(ratio))
    return np.asarray(alphas[-1] * ratio ** np.arange(1, count + 1))
