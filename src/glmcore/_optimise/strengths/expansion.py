"""The criterion as one pass foretells it.

With S the penalty, D the deviance, phi the dispersion, and H the information of the coefficients that are integrated
out, the criterion is minus the log of Laplace's approximation to the marginal likelihood:

    V = (D + b'Sb) / (2 phi) - saturated + log|H + S| / 2 - log|S| / 2 - (flat coefficients) log(2 pi phi) / 2

at the b that minimises D + b'Sb. Here D is quadratic in b, and H is held at the pass's. The `tilt` restores the slope
of log|H + S| in b. So the value and the gradient are exact where the pass was taken, and elsewhere need no rows.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import log, pi
from typing import NamedTuple

import numpy as np

from ..._kernel import kernel
from ..._linalg.symmetric import Symmetric
from ..._types import Floats, Indices, Mask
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
class Point:
    """The criterion at x. Its derivatives are in x, but for those of `log_gradient` and `log_hessian`."""

    x: Floats
    coef: Floats
    value: float
    saturated: float  # the log-likelihood, as far as `value` has it
    log_gradient: Floats  # in the logs of the strengths, and the rest of x
    log_hessian: Floats
    log_moves: Floats  # the derivatives of `coef`, a row for each of those
    rates: tuple[Floats, Floats]  # `Parameters.log_rates`
    inverse: Symmetric  # of H + S
    variances: Floats  # its diagonal
    penalised_deviance: float
    roughness: Floats  # b'Sb / phi for each penalty
    df: Floats  # that each penalty leaves to what it covers
    most_extra_df: float  # tr(F) - tr(F^2) for the hat matrix F of the coefficients

    @property
    def gradient(self) -> Floats:
        return self.log_gradient * self.rates[0]

    @property
    def hessian(self) -> Floats:
        first, second = self.rates
        return np.asarray(self.log_hessian * first * first[:, None] + np.diag(self.log_gradient * second))

    @property
    def moves(self) -> Floats:
        return self.log_moves * self.rates[0][:, None]

    def coef_at(self, x: Floats) -> Floats:
        """To first order."""
        return np.asarray(self.coef + ((x - self.x) * self.rates[0]) @ self.log_moves)


def diagonal_places(matrix: Symmetric) -> Indices:
    head = matrix.head
    in_tail = np.arange(matrix.size * head, len(matrix.values), matrix.band)
    return np.concatenate([np.arange(0, head * head, head + 1), in_tail])


def factorise(matrix: Symmetric, l2: Floats, is_free: Mask) -> kernel.Factorisation:
    """Of the matrix with that added to its diagonal. The matrix may be large, so it is changed and put back."""
    places = diagonal_places(matrix)
    diagonal = matrix.values[places]
    matrix.values[places] = diagonal + l2
    factor = kernel.Factorisation(matrix, is_free)
    matrix.values[places] = diagonal
    return factor


def head_columns(matrix: Symmetric, slots: Indices) -> Floats:
    """A row for each of these slots of the head, with its entries at all slots."""
    columns: Floats = matrix.rows.T[slots]
    is_before = np.arange(matrix.head) < slots[:, None]
    columns[:, : matrix.head][is_before] = matrix.rows[slots][is_before]
    return columns


def _paired_traces(inverse: Symmetric, penalties: Floats) -> Floats:
    """tr(C S_j C S_k). It leaves out the entries of C between two levels of the tail, which are small."""
    head = inverse.head
    in_head = penalties[:, :head]
    traces = np.zeros((len(penalties),) * 2)
    if in_head.any():
        squares = np.square(inverse.rows)
        squares[:head] = np.tril(squares[:head], -1) + np.diag(squares.diagonal() / 2)
        traces += penalties @ squares @ in_head.T
    in_tail = penalties[:, head:]
    for gap, entries in enumerate(inverse.values[inverse.size * head :].reshape(-1, inverse.band).T):
        shares = np.square(entries[gap:]) / (1 if gap else 2)
        traces += in_tail[:, gap:] * shares @ in_tail[:, : in_tail.shape[1] - gap].T
    return np.asarray(traces + traces.T)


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
    tilt: Floats | None = None  # None if the weights are constant, or their slopes have not been summed
    outer_rows: Floats = field(init=False)  # of the information, for the coefficients in x

    def __post_init__(self) -> None:
        self.outer_rows = head_columns(self.information, self.parameters.outer)

    def at(self, x: Floats) -> Point | None:
        """None if H + S is not positive definite."""
        factor = factorise(self.information, self.parameters.l2(x), self.parameters.is_integrated)
        return self.tilted(self.level(x, factor)) if factor.is_definite else None

    def level(self, x: Floats, factor: kernel.Factorisation) -> Point:
        """Without the tilt. This uses up the factor of H + S."""
        parameters = self.parameters
        penalties = parameters.strengths(x)[:, None] * parameters.penalties
        l2 = penalties.sum(axis=0)
        coef, moves, loss, gradient, hessian = self._least_loss(x, factor, penalties, l2)

        dispersion = parameters.dispersion(x)
        value = loss / dispersion
        gradient /= dispersion
        hessian /= dispersion
        roughness = 2 * gradient[parameters.of_strengths]
        own = parameters.of_dispersion
        gradient[own] = -value
        hessian[own] = -gradient
        hessian[:, own] = -gradient[:, None]
        value -= parameters.n_flat * log(2 * pi * dispersion) / 2
        gradient[own] -= parameters.n_flat / 2

        own = parameters.of_likelihood
        saturated, slope = self.saturated.at(x[own])
        value -= saturated
        gradient[own] -= slope
        hessian[own, own] -= self.saturated.hessian

        own = parameters.of_strengths
        is_shrunk = parameters.is_shrunk
        value += (factor.log_determinant - np.log(l2[is_shrunk]).sum()) / 2
        inverse = self.information.like(factor.invert())
        variances = inverse.values[diagonal_places(inverse)]
        shares = penalties / np.where(is_shrunk, l2, 1.0)
        df = shares @ (1 - variances * l2)
        traces = _paired_traces(inverse, penalties)
        gradient[own] -= df / 2
        hessian[own, own] += (shares @ shares.T - traces - np.diag(df)) / 2
        spare = float(variances @ l2 - traces.sum())
        rates = parameters.log_rates(x)
        found = coef, value, saturated, gradient, hessian, moves, rates, inverse, variances, 2 * loss, roughness, df
        return Point(x, *found, spare)

    def _least_loss(
        self, x: Floats, factor: kernel.Factorisation, penalties: Floats, l2: Floats
    ) -> tuple[Floats, Floats, float, Floats, Floats]:
        """The coefficients that minimise (D + b'Sb) / 2 and their derivatives; and that minimum, with its first two."""
        parameters = self.parameters
        outer = parameters.outer
        slopes = self.slopes
        change = (x - self.x)[parameters.of_family]
        score = self.score + change @ slopes.score
        deviance_slope = slopes.deviance + slopes.deviance_bend * change
        deviance = self.deviance + (slopes.deviance + deviance_slope) @ change / 2
        given = x[parameters.of_coef] - self.coef[outer]
        pushed = given @ self.outer_rows
        pull = score - pushed - l2 * self.coef
        move = factor.solve(pull)
        loss = (deviance + l2 @ self.coef**2 - move @ pull + given @ (pushed - 2 * score)[outer]) / 2
        move[outer] = given
        coef = self.coef + move

        # How each parameter changes the gradient of the loss in b.
        shrinking = penalties * coef
        cross = np.vstack(
            [shrinking, np.zeros((len(x[parameters.of_dispersion]), len(coef))), -slopes.score, self.outer_rows]
        )
        moves = factor.solve(cross)
        np.negative(moves, out=moves)
        moves[np.arange(parameters.size)[parameters.of_coef], outer] = 1
        gradient = np.zeros(parameters.size)
        bends = np.zeros(parameters.size)
        gradient[parameters.of_strengths] = bends[parameters.of_strengths] = shrinking @ coef / 2
        gradient[parameters.of_family] = deviance_slope / 2 - slopes.score @ move
        bends[parameters.of_family] = slopes.deviance_bend / 2
        gradient[parameters.of_coef] = self.outer_rows @ move - score[outer]
        upper = np.triu(cross @ moves.T)
        return coef, moves, max(float(loss), TINY), gradient, upper + upper.T + np.diag(bends - upper.diagonal())

    def tilted(self, point: Point) -> Point:
        if self.tilt is None:
            return point
        parameters = self.parameters
        own = parameters.of_strengths
        change = (point.x - self.x)[parameters.of_family]
        value = self.tilt @ (point.coef - self.coef) + self.slopes.log_determinant @ change
        gradient = point.log_moves @ self.tilt
        # The coefficients' second derivatives, with the inverse taken for its diagonal. That is exact where it matters,
        # at a large strength.
        bent = parameters.strengths(point.x)[:, None] * parameters.penalties * (point.variances * self.tilt)
        half = bent @ point.log_moves[own].T
        hessian = point.log_hessian.copy()
        hessian[own, own] += (np.diag(gradient[own]) - half - half.T) / 2
        gradient[parameters.of_family] += self.slopes.log_determinant
        gradient = point.log_gradient + gradient / 2
        return replace(point, value=point.value + float(value) / 2, log_gradient=gradient, log_hessian=hessian)
