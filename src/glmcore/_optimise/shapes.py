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
from ..penalties import ElasticNet, Penalty, Quadratic
from .estimate import Estimate
from .penalised import Bounds
from .problem import Problem
from .smoothing import Smoothing, Strengths, with_positions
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
    blocks: list[Any] = [sparse.csr_array((groups[0].columns.start - intercept,) * 2)]
    for group, own in with_positions(groups):
        values = strengths.values[own]
        width = group.columns.stop - group.columns.start
        blocks.append(
            sparse.eye_array(width) * values[0] if group.roughness is None else group.roughness.matrix(values)
        )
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


def solve_with_shapes(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, signs: Floats) -> Estimate:
    if not isinstance(penalty, Smoothing):
        return _within_signs(problem, penalty, bounds, signs)
    diagonal = problem.on(problem.source.transform(problem.basis, partial(_diagonalised, penalty.groups)))
    free = solve(diagonal.with_control(start=None), penalty)
    assert free.penalised is not None and free.penalised.strengths is not None
    quadratic = _quadratic(problem, penalty.groups, free.penalised.strengths)
    estimate = _within_signs(replace(problem, family=free.family), quadratic, bounds, signs)
    assert estimate.penalised is not None
    penalised = replace(free.penalised, df=estimate.penalised.df, withheld=estimate.penalised.withheld)
    return replace(estimate, penalised=penalised, family_parameters=free.family_parameters, theta_se=free.theta_se)
