"""Conjugate gradients, for a symmetric matrix that is known only by its products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Floats

Times = Callable[[Floats], Floats]  # a product with a symmetric matrix
FLAT = 1e-9  # a curvature beside the largest that has been met, below which a direction counts as singular


class Solution(NamedTuple):
    vector: Floats
    is_reached: bool  # or else the products ran out, or met a flat direction
    products: int


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("i...,i...->...", first, second))


@np.errstate(all="ignore")
def conjugate_gradients(
    times: Times, target: Floats, precondition: Times, enough: Callable[[Floats], Floats | float], most: int
) -> Solution:
    """Solve M x = target, or for each of its columns, in at most so many products.

    It ends when the squared residual, in the metric of `precondition`, is down to enough(x'Mx). Even a solution that
    is not reached points downhill.
    """
    solution = np.zeros(target.shape)
    residual = target.copy()
    direction = precondition(residual)
    size = _dots(residual, direction)
    reach = size  # the direction's squared length, in the preconditioner's own metric
    gained = np.zeros(size.shape)
    steepest = 0.0
    for count in range(most):
        is_open = ~(size <= enough(gained))
        if not is_open.any():
            return Solution(solution, True, count)
        product = times(direction)
        bend = _dots(direction, product)
        curvatures = (bend / reach)[is_open]
        steepest = max(steepest, curvatures.max())
        if not curvatures.min() > FLAT * steepest:
            return Solution(solution if count else direction, False, count)
        length = np.where(is_open, size / bend, 0.0)
        gained += length * size
        solution += length * direction
        residual -= length * product
        descent = precondition(residual)
        size_before = size
        size = _dots(residual, descent)
        memory = np.where(is_open, size / size_before, 0.0)
        direction = descent + memory * direction
        reach = size + memory**2 * reach
    return Solution(solution, False, most)


def solve_by_diagonal(times: Times, target: Floats, diagonal: Floats, share: float, most: int) -> Solution:
    """The same until that share of the residual is left, where M is roughly a multiple of `diagonal`."""
    enough = share**2 * float(target @ (target / diagonal))
    return conjugate_gradients(times, target, lambda residual: residual / diagonal, lambda _: enough, most)
