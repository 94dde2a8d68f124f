"""The minimum of the criterion. Each step goes to the minimum of its expansion, and expands it again there.

An expansion holds the weights, so the steps shrink only linearly: fast if there are many rows for each degree of
freedom, and slowly for binary rows in small groups. Anderson's (1965) extrapolation makes up for that.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from ..._types import Floats
from ...errors import ConvergenceError
from ..control import Iteration
from .expansion import Expansion, Point
from .newton import VALUE_ROUNDING, Target, minimise, root_of
from .parameters import Parameters
from .passes import Passes

MOST_STEPS = 100  # A dozen are seldom needed.
MOST_HALVINGS = 8
TOL_MARGIN = 0.3  # the share of the tolerance that an error, being only estimated, may take
MOST_SHARE = 0.1  # of a step, that the search within an expansion or for a mode may leave undone
LOOSEST_MODE = 0.5  # standard errors
VALUE_ERROR = 0.05  # of the fall to the mode that an expansion foretells
LONGEST_LAST_STEP = 0.3  # standard errors. A longer one is checked by a pass, however well it seems to be foretold.
STALLED = 0.1  # standard errors. A shorter step that lowers nothing is the error of the gradient.
REMEMBERED = 5  # steps
NEARLY_LINEAR = 0.5  # the most that a step may change a log(strength) or its like, to be extrapolated from


class Standing(NamedTuple):
    expansion: Expansion
    point: Point
    decrement: float  # the squared distance from the pass to the mode, in standard errors


class History:
    """The last few steps."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.steps: list[tuple[Floats, Floats]] = []  # each with its end

    def extrapolated(self, point: Point, target: Floats) -> Floats:
        """The mixture of their ends, and this one's, from which the next step would be shortest."""
        parameters = self.parameters
        step = target - point.x
        if np.abs(step[np.isfinite(parameters.longest)]).max() > NEARLY_LINEAR:
            self.steps = []
            return target
        earlier = self.steps
        self.steps = [*earlier[-min(REMEMBERED, len(step)) :], (step, target)][-min(REMEMBERED, len(step)) :]
        if not earlier:
            return target
        step_changes, end_changes = (np.array([step, target]) - np.array(earlier)).swapaxes(0, 1)
        root = root_of(point.hessian)
        shares = np.linalg.lstsq(root @ step_changes.T, root @ step)[0]
        ahead = target - shares @ end_changes * parameters.is_inside(target)
        return np.asarray(
            ahead.clip(target - parameters.longest, target + parameters.longest).clip(
                parameters.lower, parameters.upper
            )
        )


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
        expansion, point = self.passes.expand(x, mode.system)
        decrement = mode.system.decrement / self.parameters.dispersion(x)
        return Standing(expansion, point, decrement) if np.isfinite(point.gradient).all() else None

    def _coupling(self, point: Point) -> float:
        """Roughly how far a step changes the weights that it was foretold with."""
        if self.passes.has_constant_weights:
            return 0.0
        return min(sqrt((abs(point.df.sum()) + 1) / self.passes.problem.observations), 1.0)

    def _lower(self, here: Standing, x: Floats, coef: Floats, length: float) -> Standing | None:
        """The standing at x, unless the criterion is higher there."""
        there = self.stand_at(x, coef, length) or self.stand_at(x, here.expansion.coef, length)
        if there is None:
            return None
        value = here.point.value
        error = VALUE_ERROR * (here.decrement + there.decrement) + VALUE_ROUNDING * abs(value)
        return there if there.point.value <= value + error else None

    def _advance(self, here: Standing, target: Target, ahead: Floats, history: History) -> Standing | None:
        point = here.point
        if ahead is not target.x:
            coef = target.coef + point.coef_at(ahead) - point.coef_at(target.x)
            if (there := self._lower(here, ahead, coef, target.length)) is not None:
                return there
            history.steps = history.steps[-1:]
        x, coef, length = target
        for _ in range(MOST_HALVINGS):
            if (there := self._lower(here, x, coef, length)) is not None:
                return there
            x = (x + point.x) / 2
            coef = (coef + point.coef) / 2
            length /= 2
        return None

    def minimise(self, here: Standing, may_stay: bool = False) -> tuple[Floats, Floats]:
        """The parameters, and a guess at the mode there. With `may_stay`, a start within the tolerance is the end."""
        history = History(self.parameters)
        last_length = inf
        for _ in range(MOST_STEPS):
            point = here.point
            coupling = self._coupling(point)
            target = minimise(here.expansion, point, TOL_MARGIN * self.tol, min(coupling, MOST_SHARE))
            length = target.length + coupling * sqrt(here.decrement)
            self.steps += 1
            if self.show is not None:
                self.show(Iteration(self.steps, 1.0, here.expansion.deviance, length))
            if may_stay and last_length == inf and length <= self.tol:
                return point.x, point.coef
            ahead = history.extrapolated(point, target.x)
            rate = min(max(coupling, length / last_length), 1.0)
            if length * rate <= TOL_MARGIN * self.tol and length <= LONGEST_LAST_STEP:
                return target.x, target.coef
            last_length = length
            if (there := self._advance(here, target, ahead, history)) is None:
                if target.length <= STALLED:
                    return point.x, point.coef
                break
            here = there
        raise ConvergenceError(
            "The strengths of the smooths and random effects did not settle. Under a link that can leave the valid "
            "means, try one that cannot. Otherwise try fewer such terms, or a lower k.",
            self.passes.basis.to_caller(here.point.coef[self.passes.piece.data.slots]),
            self.passes.iterations,
        )
