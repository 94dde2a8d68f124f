"""Conjugate gradients, for a symmetric matrix that is known only by its products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Floats

Times = Callable[[Floats], Floats]  # vectors @ a symmetric matrix
FLAT = 1e-9  # a curvature beside the largest that has been met, below which a direction counts as singular


class Solution(NamedTuple):
    vector: Floats
    is_reached: bool  # or else the products ran out, or met a flat direction


@np.errstate(all="ignore")
def conjugate_gradients(times: Times, target: Floats, diagonal: Floats, share: float, most: int) -> Solution:
    """Solve M x = target until that share of the residual is left, in at most so many products.

    M is roughly a multiple of `diagonal`. Even a solution that is not reached points downhill.
    """
    solution = np.zeros(len(target))
    residual = target.copy()
    direction = residual / diagonal
    size = float(residual @ direction)
    enough = share**2 * size
    steepest = 0.0
    for count in range(most):
        if size <= enough:
            return Solution(solution, True)
        product = times(direction)
        curvature = float((direction @ product) / (direction @ (diagonal * direction)))
        steepest = max(steepest, curvature)
        if not curvature > FLAT * steepest:
            return Solution(solution if count else direction, False)
        length = size / (direction @ product)
        solution += length * direction
        residual -= length * product
        size_before = size
        size = float(residual @ (residual / diagonal))
        direction = residual / diagonal + size / size_before * direction
    return Solution(solution, False)
