"""The minimum of an expansion of the criterion, by Newton's method within bounds. It reads no rows."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from ..._types import Floats
from .expansion import Expansion, Point

MOST_STEPS = 60  # Each can change a strength by a factor of e or more.
MOST_HALVINGS = 12
LEAST_CURVATURE = 1e-12  # of a Hessian with a unit diagonal
FLAT = 1e-12  # an entry on that diagonal, beside which a parameter changes nothing
VALUE_ROUNDING = 1e-13  # relative


class Target(NamedTuple):
    x: Floats
    coef: Floats
    length: float  # of the way there, in standard errors


def root_of(hessian: Floats) -> Floats:
    """R, where R'R is the Hessian with any negative curvature reversed, so that its steps lead downhill."""
    sizes = np.sqrt(np.abs(hessian.diagonal()).clip(FLAT))
    values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
    return np.asarray(np.sqrt(np.abs(values).clip(LEAST_CURVATURE))[:, None] * vectors.T * sizes)


def _step(point: Point, lower: Floats, upper: Floats) -> Floats:
    """Newton's, between these. An entry that would pass one is held there, and the others are solved for again."""
    gradient = point.gradient
    is_free = np.where(gradient > 0, lower < 0, upper > 0)
    root = root_of(np.where(is_free & is_free[:, None], point.hessian, np.eye(len(is_free))))
    hessian = root.T @ root
    step = np.zeros(len(gradient))
    may_move = is_free.copy()
    while is_free.any():
        pull = gradient + hessian @ (step * ~is_free)
        step[is_free] = -np.linalg.solve(hessian[np.ix_(is_free, is_free)], pull[is_free])
        if not (is_beyond := (step < lower) | (step > upper)).any():
            break
        step = step.clip(lower, upper)
        is_free &= ~is_beyond
    if gradient @ step + step @ hessian @ step / 2 < 0:
        return step
    return np.asarray((-gradient * may_move / hessian.diagonal() / len(step)).clip(lower, upper))


def _along(expansion: Expansion, point: Point, x: Floats) -> Point | None:
    """The first point on the way back from x that is lower."""
    for _ in range(MOST_HALVINGS):
        trial = expansion.at(x)
        if trial is not None and trial.value <= point.value + VALUE_ROUNDING * abs(point.value):
            return trial
        x = (x + point.x) / 2
    return None


def minimise(expansion: Expansion, origin: Point, tol: float, share: float) -> Target:
    """To within `tol` standard errors, or that share of the way."""
    parameters = expansion.parameters
    is_curved = np.isfinite(parameters.longest)
    # The expansion is only quadratic in the family's parameter, so that may take one step's length in all.
    reach = np.full(parameters.size, np.inf)
    reach[parameters.of_family] = parameters.longest[parameters.of_family]
    lower = np.maximum(parameters.lower, origin.x - reach)
    upper = np.minimum(parameters.upper, origin.x + reach)
    point = origin
    for _ in range(MOST_STEPS):
        least = np.maximum(lower - point.x, -parameters.longest)
        step = _step(point, least, np.minimum(upper - point.x, parameters.longest))
        x = np.where(step == lower - point.x, lower, np.minimum(point.x + step, upper))
        decrement = max(-float(point.gradient @ step), 0.0)
        length = sqrt(max(2 * (origin.value - point.value), 0) + decrement)
        error = sqrt(decrement) * min(np.abs(step[is_curved]).max(), 1)
        if error <= max(tol, share * length):
            return Target(x, point.coef_at(x), length)
        if (lower_point := _along(expansion, point, x)) is None:
            break
        point = lower_point
    return Target(point.x, point.coef, sqrt(max(2 * (origin.value - point.value), 0)))
