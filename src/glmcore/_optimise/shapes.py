"""Terms that have a shape, which is a sign for each of their coefficients.

Any strengths are chosen without the shapes. The fit under them then holds some coefficients at 0, and is made again
with just those fixed, which gives the others their covariance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
from scipy import sparse

from .._data.piece import Piece
from .._design.blocks import Rows, Spline
from .._design.schema import Shrunk
from .._types import Floats
from ..errors import ConvergenceError, InputError
from ..penalties import ElasticNet, Penalty, Quadratic
from .estimate import Estimate
from .penalised import Bounds
from .problem import Problem
from .smoothing import Smoothing, Strengths, penalty_blocks
from .solve import solve

MOST_REFITS = 3  # Rounding may bring one more coefficient to 0.


def _diagonalised(groups: Sequence[Shrunk], piece: Piece) -> Rows:
    """The rows with each curve in the columns that its penalty is diagonal in."""
    design = piece.rows.design
    roots = {group.columns.stop: group.roughness.root for group in groups if group.roughness is not None}
    blocks = []
    stop = int(design.intercept)
    for block in design.blocks:
        stop += block.width
        if isinstance(block, Spline) and (root := roots.get(stop)) is not None:
            mixing: Any = np.linalg.inv(root[-block.width :, -block.width :])
            block = replace(block, margins=(block.margins[0].mixed(mixing),))
        blocks.append(block)
    return replace(piece.rows, design=replace(design, blocks=tuple(blocks)))


def _quadratic(problem: Problem, groups: Sequence[Shrunk], strengths: Strengths) -> Quadratic:
    intercept = problem.source.sample(problem.basis).rows.design.intercept
    blocks = [sparse.csr_array((groups[0].columns.start - intercept,) * 2)]
    blocks += [block for _, block in penalty_blocks(groups, strengths)]
    return Quadratic(sparse.block_diag(blocks, format="csr") / problem.total_weight)


def _within_signs(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, signs: Floats) -> Estimate:
    lower = np.maximum(np.where(signs > 0, 0, -inf), -inf if bounds is None else bounds.lower)
    upper = np.minimum(np.where(signs < 0, 0, inf), inf if bounds is None else bounds.upper)
    estimate = solve(problem, penalty, Bounds(lower, upper))
    for _ in range(0 if isinstance(penalty, ElasticNet) else MOST_REFITS):
        is_held = (signs != 0) & (estimate.finite == 0) & ~(estimate.aliased | estimate.separated)
        if not (is_held & ~estimate.is_fixed).any():
            break
        lower = np.where(is_held, 0.0, lower)
        upper = np.where(is_held, 0.0, upper)
        estimate = solve(problem.starting_at(estimate.finite), penalty, Bounds(lower, upper))
    return estimate


def solve_without_shapes(problem: Problem, smoothing: Smoothing) -> Estimate:
    """Its coefficients are not the caller's, if any curve has a shape."""
    diagonal = problem.on(problem.source.transform(problem.basis, partial(_diagonalised, smoothing.groups)))
    return solve(diagonal.with_control(start=None), smoothing)


def solve_with_shapes(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, signs: Floats) -> Estimate:
    if not isinstance(penalty, Smoothing):
        return _within_signs(problem, penalty, bounds, signs)
    free = solve_without_shapes(problem, penalty)
    assert free.penalised is not None and free.penalised.strengths is not None
    quadratic = _quadratic(problem, penalty.groups, free.penalised.strengths)
    try:
        estimate = _within_signs(replace(problem, family=free.family), quadratic, bounds, signs)
    except ConvergenceError:
        if free.separation is None:
            raise
        raise InputError(
            "A smooth with a shape separates the outcomes, so it has no finite estimate. Leave out the shape to see "
            "the limit."
        ) from None
    assert estimate.penalised is not None
    strengths = replace(free.penalised.strengths, is_loglik_marginal=False)
    if not free.family.fixed_dispersion and free.deviance > 0:  # It takes in what the shapes fail to fit.
        strengths.dispersion *= (estimate.deviance / estimate.df_resid) / (free.deviance / free.df_resid)
    penalised = replace(
        estimate.penalised, label=free.penalised.label, shrunk=free.penalised.shrunk, strengths=strengths
    )
    return replace(estimate, penalised=penalised, family_parameters=free.family_parameters, theta_se=free.theta_se)
