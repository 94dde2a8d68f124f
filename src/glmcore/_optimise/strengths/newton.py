"""The minimum of an expansion of the criterion, by Newton's method within bounds. It reads no rows."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from ..._types import Floats
from .expansion import Point

MOST_STEPS = 60  # Each can change a strength by a factor of e or more.
MOST_HALVINGS = 12
LEAST_CURVATURE = 1e-12  # of a Hessian with a unit diagonal
FLAT = 1e-12  # an entry on that diagonal, beside which a parameter changes nothing
VALUE_ROUNDING = 1e-13  # relative


class Trust(NamedTuple):
    """What earlier steps have shown of an expansion."""

    curvature: Floats  # that it lacks, since it holds the weights
    reach: Floats  # how far each parameter may go from the origin

    @staticmethod
    def whole(size: int) -> Trust:
        return Trust(np.zeros((size, size)), np.full(size, np.inf))


class Proposal(NamedTuple):
    x: Floats
    coef: Floats
    gain: float  # that is foretold for the criterion
    gradient: Floats  # likewise
    is_cut_short: bool  # by the reach

    @property
    def length(self) -> float:
        """Of the way there, in standard errors."""
        return sqrt(2 * max(self.gain, 0))


class _Local(NamedTuple):
    """A point of the expansion, with the curvature that it lacks added."""

    point: Point
    value: float
    gradient: Floats
    hessian: Floats

    @staticmethod
    def of(point: Point, origin: Point, trust: Trust) -> _Local:
        move = point.x - origin.x
        slope = trust.curvature @ move
        return _Local(
            point, point.value + float(slope @ move) / 2, point.gradient + slope, point.hessian + trust.curvature
        )


def root_of(hessian: Floats) -> Floats:
    """R, where R'R is the Hessian with any negative curvature reversed, so that its steps lead downhill."""
    sizes = np.sqrt(np.abs(hessian.diagonal()).clip(FLAT))
    values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
    return np.asarray(np.sqrt(np.abs(values).clip(LEAST_CURVATURE))[:, None] * vectors.T * sizes)


def _step(local: _Local, lower: Floats, upper: Floats) -> tuple[Floats, float]:
    """Newton's step between these, and its gain. It turns at each that it meets, and holds that entry."""
    gradient = local.gradient
    may_move = np.where(gradient > 0, lower < 0, upper > 0)
    root = root_of(np.where(may_move & may_move[:, None], local.hessian, np.eye(len(gradient))))
    hessian = root.T @ root
    step = np.zeros(len(gradient))
    is_free = may_move.copy()
    while is_free.any():
        move = np.zeros(len(gradient))
        move[is_free] = -np.linalg.solve(hessian[is_free][:, is_free], (gradient + hessian @ step)[is_free])
        ends = np.where(move > 0, upper, lower)
        shares = np.where(move != 0, (ends - step) / move, np.inf)
        first = shares.argmin()
        step += min(shares[first], 1) * move
        if not shares[first] < 1:
            break
        step[first] = ends[first]
        is_free[first] = False
    return step, -float((gradient + hessian @ step / 2) @ step)


def _along(origin: Point, trust: Trust, local: _Local, x: Floats) -> _Local | None:
    """The first point on the way back from x that is lower."""
    for _ in range(MOST_HALVINGS):
        if (point := origin.expansion.at(x)) is not None:
            trial = _Local.of(point, origin, trust)
            if trial.value <= local.value + VALUE_ROUNDING * abs(local.value):
                return trial
        x = (x + local.point.x) / 2
    return None


def minimise(origin: Point, trust: Trust, tol: float, share: float) -> Proposal:
    """To within `tol` standard errors, or that share of the way."""
    parameters = origin.parameters
    # The expansion is only quadratic in the family's parameter, so that may take one step's length in all.
    reach = trust.reach.copy()
    reach[parameters.of_family] = np.minimum(reach, parameters.longest)[parameters.of_family]
    lower = np.maximum(parameters.lower, origin.x - reach)
    upper = np.minimum(parameters.upper, origin.x + reach)
    local = _Local.of(origin, origin, trust)
    for _ in range(MOST_STEPS):
        x = local.point.x
        step, gain = _step(local, np.maximum(lower - x, -parameters.longest), np.minimum(upper - x, parameters.longest))
        x = np.where(step == lower - x, lower, np.where(step == upper - x, upper, x + step))
        error = sqrt(2 * max(gain, 0)) * min(np.abs(step[parameters.is_curved]).max(), 1)
        if error <= max(tol, share * sqrt(2 * max(origin.value - local.value + gain, 0))):
            break
        if (better := _along(origin, trust, local, x)) is None:
            x = local.point.x
            gain = 0.0
            break
        local = better
        gain = 0.0
    is_cut_short = bool((((x == lower) | (x == upper)) & parameters.is_inside(x)).any())
    gradient = local.gradient + local.hessian @ (x - local.point.x)
    return Proposal(x, local.point.coef_at(x), origin.value - local.value + gain, gradient, is_cut_short)
