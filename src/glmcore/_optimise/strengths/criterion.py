"""The minimum of the criterion. Each step goes to the minimum of its expansion, and expands it again there.

An expansion holds the weights, so it lacks some curvature: little if there are many rows for each degree of freedom,
and much for binary rows in small groups. The gradients that it fails to foretell supply that, as in NL2SOL (Dennis, Gay
and Welsch 1981), and a trust region keeps it to where it has done well.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from ..._types import Floats
from ...errors import ConvergenceError
from ..control import Iteration
from .expansion import Point
from .newton import VALUE_ROUNDING, Proposal, Trust, minimise
from .parameters import Parameters
from .passes import Passes, Singular

MOST_STEPS = 100  # A dozen are seldom needed.
TOL_MARGIN = 0.3  # the share of the tolerance that an error, being only estimated, may take
MOST_SHARE = 0.1  # of a step, that the search within an expansion or for a mode may leave undone
LOOSEST_MODE = 0.5  # standard errors
VALUE_ERROR = 0.05  # of the fall to the mode that an expansion foretells
LONGEST_LAST_STEP = 0.3  # standard errors. A longer one is checked by a pass, however well it seems to be foretold.
NEARLY_LINEAR = 1.0  # the most that a step may change a log(strength) or its like, to show the curvature
LEAST_ALIGNMENT = 0.05  # of a step with its surprise, below which the update would magnify noise
POOR_GAIN = 0.25  # beside the one that was foretold
SHRINKING = 0.3  # The trust region is so many times a poor step,
GROWING = 2.5  # and so many times a good one.
LEAST_UNIT = 0.3  # standard errors that a unit of log(strength) counts as in that region, however flat the criterion is


class Standing(NamedTuple):
    point: Point
    decrement: float  # the squared distance from the pass to the mode, in standard errors


def _units(parameters: Parameters, point: Point) -> Floats:
    """About how many standard errors a unit of each parameter is."""
    return np.asarray(np.maximum(np.sqrt(np.abs(point.hessian.diagonal())), LEAST_UNIT * parameters.is_curved))


def _learnt(curvature: Floats, step: Floats, surprise: Floats, units: Floats) -> Floats:
    """By the symmetric update of rank one, so that it would have foretold the gradient at the step's end."""
    alignment = surprise @ step
    if not abs(alignment) > LEAST_ALIGNMENT * np.linalg.norm(surprise / units) * np.linalg.norm(step * units):
        return curvature
    return np.asarray(curvature + np.outer(surprise, surprise) / alignment)


class Criterion:
    def __init__(self, passes: Passes, tol: float, show: Callable[[Iteration], object] | None) -> None:
        """`tol` is in standard errors of the parameters."""
        self.passes = passes
        self.parameters = passes.parameters
        self.tol = tol
        self.show = show
        self.steps = 0

    def stand_at(self, x: Floats, coef: Floats, length: float) -> Standing | None:
        """After a step of that length, from a guess at the mode. None if it cannot be reached."""
        mode = self.passes.mode(x, coef, min(max(MOST_SHARE * length, self.tol), LOOSEST_MODE))
        if mode is None:
            return None
        try:
            point = self.passes.expand(x, mode.system)
        except Singular:
            return None
        decrement = mode.system.decrement / self.parameters.dispersion(x)
        return Standing(point, decrement) if np.isfinite(point.gradient).all() else None

    def _coupling(self, point: Point) -> float:
        """Roughly how far a step changes the weights that it was foretold with."""
        if self.passes.has_constant_weights:
            return 0.0
        return min(sqrt((abs(point.df.sum()) + 1) / self.passes.problem.observations), 1.0)

    def _judged(self, here: Standing, there: Standing | None, proposal: Proposal, trust: Trust) -> tuple[bool, Trust]:
        """Whether the step is taken, and what it has shown."""
        parameters = self.parameters
        point = here.point
        step = proposal.x - point.x
        units = _units(parameters, point)
        size = np.abs(step * units).max()
        if there is None:
            return False, trust._replace(reach=SHRINKING * size / units)
        error = VALUE_ERROR * (here.decrement + there.decrement) + VALUE_ROUNDING * abs(point.value)
        gain = point.value - there.point.value + error
        curvature = np.zeros(trust.curvature.shape)
        if np.abs(step[parameters.is_curved]).max() <= NEARLY_LINEAR:
            surprise = (there.point.gradient - proposal.gradient) * parameters.is_inside(proposal.x)
            curvature = _learnt(trust.curvature, step, surprise, units)
        radius = GROWING * (size if proposal.is_cut_short else max(size, 1.0))
        radius = radius if gain > POOR_GAIN * proposal.gain else SHRINKING * size
        # A step that mostly serves to reach the mode is judged by that.
        is_taken = gain >= 0 or max(proposal.gain, there.decrement) < here.decrement
        return is_taken, Trust(curvature, radius / (_units(parameters, there.point) if is_taken else units))

    def minimise(self, here: Standing, may_stay: bool = False) -> tuple[Floats, Floats]:
        """The parameters, and a guess at the mode there. With `may_stay`, a start within the tolerance is the end."""
        trust = Trust.whole(self.parameters.size)
        last_length = inf
        was_refused = False
        for _ in range(MOST_STEPS):
            point = here.point
            coupling = self._coupling(point)
            proposal = minimise(point, trust, TOL_MARGIN * self.tol, MOST_SHARE * coupling)
            length = proposal.length + coupling * sqrt(here.decrement)
            self.steps += 1
            if self.show is not None:
                self.show(Iteration(self.steps, 1.0, point.expansion.deviance, length))
            if may_stay and last_length == inf and length <= self.tol:
                return point.x, point.coef
            # The share of this step that the next would be. Nothing is assumed where the expansion is in doubt.
            rate = 1.0 if proposal.is_cut_short or was_refused else min(max(coupling, length / last_length), 1.0)
            if length * rate <= TOL_MARGIN * self.tol and length <= LONGEST_LAST_STEP:
                return proposal.x, proposal.coef
            there = self.stand_at(proposal.x, proposal.coef, length)
            there = there or self.stand_at(proposal.x, point.expansion.coef, length)
            is_taken, trust = self._judged(here, there, proposal, trust)
            last_length = length
            was_refused = not is_taken
            if is_taken and there is not None:
                here = there
        raise ConvergenceError(
            "The strengths of the smooths and random effects did not settle. Under a link that can leave the valid "
            "means, try one that cannot. Otherwise try fewer such terms, or a lower k.",
            self.passes.basis.to_caller(here.point.coef[self.passes.piece.data.slots]),
            self.passes.iterations,
        )
