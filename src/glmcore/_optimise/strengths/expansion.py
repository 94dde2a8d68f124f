"""The criterion as one pass foretells it.

With S the penalty, D the deviance, phi the dispersion, and H the information of the coefficients that are integrated
out, the criterion is minus the log of Laplace's approximation to the marginal likelihood:

    V = (D + b'Sb) / (2 phi) - saturated + log|H + S| / 2 - log|S| / 2 - (flat coefficients) log(2 pi phi) / 2

at the b that minimises D + b'Sb. Here D is quadratic in b, and H is held at the pass's. The `tilt` restores the slope
of log|H + S| in b. So the value and the gradient are exact where the pass was taken, and elsewhere need no rows.

H is the observed information. Where that can be negative its determinant can vanish, so the expected one stands in.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from math import log, pi
from typing import NamedTuple

import numpy as np

from ..._kernel import kernel
from ..._linalg.symmetric import Symmetric
from ..._types import Floats
from .matrices import diagonal_places, factorise, head_columns, paired_traces
from .parameters import Parameters

TINY = 1e-300  # so that the deviance of a perfect fit has a logarithm


class Parabola(NamedTuple):
    """A function of a few parameters, near their `centre`."""

    centre: Floats
    value: float
    gradient: Floats
    hessian: Floats

    def at(self, point: Floats) -> tuple[float, Floats]:
        """Its value and its gradient."""
        move = point - self.centre
        gradient = self.gradient + self.hessian @ move
        return self.value + float((self.gradient + gradient) @ move) / 2, gradient


class FamilySlopes(NamedTuple):
    """Derivatives in theta or the power at fixed coefficients. Each has a row for it, or none."""

    deviance: Floats
    deviance_bend: Floats
    score: Floats
    log_determinant: Floats


@dataclass(slots=True, eq=False)
class Expansion:
    """A pass at `coef`, under the family that `x` gives. Vectors run over the kernel's slots."""

    parameters: Parameters
    x: Floats
    coef: Floats
    deviance: float
    score: Floats
    information: Symmetric
    saturated: Parabola  # in the log of the dispersion, and theta or the power
    slopes: FamilySlopes
    expected: Symmetric | None = None  # if it stands in
    tilt: Floats | None = None  # None if the weights are constant, or their slopes have not been summed
    outer_rows: Floats = field(init=False)  # of the information, for the coefficients in x

    def __post_init__(self) -> None:
        self.outer_rows = head_columns(self.information, self.parameters.outer)

    def at(self, x: Floats) -> Point | None:
        """None if H + S is not positive definite."""
        factor = factorise(self.information, self.parameters.l2(x), self.parameters.is_integrated)
        if not (factor.is_definite and (determinant := self.determinant(x, factor)).is_definite):
            return None
        return Point(self, x, factor, determinant)

    def determinant(self, x: Floats, factor: kernel.Factorisation) -> kernel.Factorisation:
        """The factor of the H + S whose determinant the criterion has. It is usually the one that is given."""
        if self.expected is None:
            return factor
        return factorise(self.expected, self.parameters.l2(x), self.parameters.is_integrated)


class Point:
    """An expansion at x. What is called `log_` is a derivative in the logs of the strengths, and the rest of x.

    The loss is (D + b'Sb) / 2.
    """

    def __init__(
        self, expansion: Expansion, x: Floats, factor: kernel.Factorisation, determinant: kernel.Factorisation
    ) -> None:
        """The factor is that of H + S."""
        parameters = expansion.parameters
        self.expansion = expansion
        self.parameters = parameters
        self.x = x
        self.factor = factor
        self.dispersion = parameters.dispersion(x)
        self.rates, self.bends = parameters.log_rates(x)
        self.penalties = parameters.strengths(x)[:, None] * parameters.penalties
        self.l2 = self.penalties.sum(axis=0)
        self.determinant = determinant
        self.family_change = (x - expansion.x)[parameters.of_family]
        self.coef, self.loss, self.loss_gradient = self._least_loss()
        self.saturated, self.saturated_gradient = expansion.saturated.at(x[parameters.of_likelihood])

    def _least_loss(self) -> tuple[Floats, float, Floats]:
        """The coefficients that minimise it, that minimum, and its `log_` gradient."""
        expansion = self.expansion
        parameters = self.parameters
        outer = parameters.outer
        slopes = expansion.slopes
        score = expansion.score + self.family_change @ slopes.score
        deviance_slope = slopes.deviance + slopes.deviance_bend * self.family_change
        deviance = expansion.deviance + (slopes.deviance + deviance_slope) @ self.family_change / 2
        given = self.x[parameters.of_coef] - expansion.coef[outer]
        pushed = given @ expansion.outer_rows
        pull = score - pushed - self.l2 * expansion.coef
        move = self.factor.solve(pull)
        loss = (deviance + self.l2 @ expansion.coef**2 - move @ pull + given @ (pushed - 2 * score)[outer]) / 2
        move[outer] = given
        coef = expansion.coef + move
        gradient = np.zeros(parameters.size)
        gradient[parameters.of_strengths] = self.penalties @ coef**2 / 2
        gradient[parameters.of_family] = deviance_slope / 2 - slopes.score @ move
        gradient[parameters.of_coef] = expansion.outer_rows @ move - score[outer]
        return coef, max(float(loss), TINY), gradient

    @cached_property
    def _pulls(self) -> Floats:
        """For each parameter, its `log_` derivative of the loss's gradient in b."""
        none = np.zeros((len(self.x[self.parameters.of_dispersion]), len(self.coef)))
        return np.concatenate(
            [self.penalties * self.coef, none, -self.expansion.slopes.score, self.expansion.outer_rows]
        )

    @cached_property
    def log_moves(self) -> Floats:
        """The derivatives of `coef`, a row for each parameter."""
        moves = self.factor.solve(self._pulls)
        np.negative(moves, out=moves)
        moves[np.arange(len(moves))[self.parameters.of_coef], self.parameters.outer] = 1
        return moves

    def coef_at(self, x: Floats) -> Floats:
        """To first order."""
        return np.asarray(self.coef + ((x - self.x) * self.rates) @ self.log_moves)

    @cached_property
    def inverse(self) -> Symmetric:
        return self.expansion.information.like(self.determinant.invert())

    @cached_property
    def _shares(self) -> Floats:
        """Each penalty's share of each coefficient's."""
        return np.asarray(self.penalties / np.where(self.parameters.is_shrunk, self.l2, 1.0))

    @cached_property
    def _lost(self) -> Floats:
        """The share of a degree of freedom that each coefficient loses to its penalty."""
        return np.asarray(self.inverse.values[diagonal_places(self.inverse)] * self.l2)

    @property
    def df(self) -> Floats:
        """That each penalty leaves to what it covers."""
        return np.asarray(self._shares @ (1 - self._lost))

    @property
    def roughness(self) -> Floats:
        """b'Sb / phi for each penalty. At the minimum it is about `df`."""
        return 2 * self.loss_gradient[self.parameters.of_strengths] / self.dispersion

    @cached_property
    def _traces(self) -> Floats:
        return paired_traces(self.expansion.expected or self.expansion.information, self.inverse, self.penalties)

    @property
    def most_extra_df(self) -> float:
        """tr(F) - tr(F^2), for the hat matrix F of the coefficients."""
        return float(self._lost.sum() - self._traces.sum())

    @cached_property
    def value(self) -> float:
        expansion = self.expansion
        parameters = self.parameters
        determinants = self.determinant.log_determinant - np.log(self.l2[parameters.is_shrunk]).sum()
        if expansion.tilt is not None:
            determinants += expansion.tilt @ (self.coef - expansion.coef)
            determinants += expansion.slopes.log_determinant @ self.family_change
        flat = parameters.n_flat * log(2 * pi * self.dispersion)
        return float(self.loss / self.dispersion - self.saturated + (determinants - flat) / 2)

    @cached_property
    def _tilt_terms(self) -> tuple[Floats, Floats]:
        """The solution for the tilt, and the `log_` gradient of what the tilt adds to the determinant."""
        parameters = self.parameters
        if (tilt := self.expansion.tilt) is None:
            return np.zeros(len(self.coef)), np.zeros(parameters.size)
        solution = self.factor.solve(tilt)
        gradient = -(self._pulls @ solution)
        gradient[parameters.of_coef] += tilt[parameters.outer]
        gradient[parameters.of_family] += self.expansion.slopes.log_determinant
        return solution, gradient

    @cached_property
    def _log_gradient(self) -> Floats:
        parameters = self.parameters
        gradient = self.loss_gradient / self.dispersion + self._tilt_terms[1] / 2
        gradient[parameters.of_strengths] -= self.df / 2
        gradient[parameters.of_dispersion] = -self.loss / self.dispersion - parameters.n_flat / 2
        gradient[parameters.of_likelihood] -= self.saturated_gradient
        return gradient

    @cached_property
    def gradient(self) -> Floats:
        return self._log_gradient * self.rates

    def _loss_hessian(self) -> Floats:
        """Of the loss over the dispersion, as a `log_` derivative."""
        parameters = self.parameters
        own = np.zeros(parameters.size)
        own[parameters.of_strengths] = self.loss_gradient[parameters.of_strengths]
        own[parameters.of_family] = self.expansion.slopes.deviance_bend / 2
        # The coefficients in x come last, and only their columns have the terms in which no other coefficient moves.
        products = self._pulls @ self.log_moves.T
        hessian = np.where(parameters.is_upper, products, products.T) + np.diag(own)
        slopes = -self.loss_gradient
        slopes[parameters.of_dispersion] = self.loss
        hessian[parameters.of_dispersion] = slopes
        hessian[:, parameters.of_dispersion] = slopes[:, None]
        return np.asarray(hessian / self.dispersion)

    @cached_property
    def hessian(self) -> Floats:
        parameters = self.parameters
        own = parameters.of_strengths
        hessian = self._loss_hessian()
        hessian[parameters.of_likelihood, parameters.of_likelihood] -= self.expansion.saturated.hessian
        solution, tilted = self._tilt_terms
        hessian[own, own] += (self._shares @ self._shares.T - self._traces + np.diag(tilted[own] - self.df)) / 2
        half = (self.penalties * solution) @ self.log_moves.T / 2
        hessian[own] -= half
        hessian[:, own] -= half.T
        return np.asarray(hessian * self.rates * self.rates[:, None] + np.diag(self._log_gradient * self.bends))
