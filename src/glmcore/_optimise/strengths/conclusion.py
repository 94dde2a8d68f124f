"""The estimate at the chosen strengths, and what their own uncertainty adds to it."""

from __future__ import annotations

from dataclasses import replace
from math import nan

import numpy as np

from ..._data.passes import sums_at
from ..._kernel import kernel
from ..._linalg.symmetric import Inverse, Symmetric
from ..._types import Floats, Mask
from ..estimate import Estimate, Penalised
from ..plain import estimate_at, standard_errors
from ..search import Search
from ..smoothing import Smoothing, Strengths
from .expansion import Point
from .matrices import diagonal_places, factorise, head_columns
from .newton import root_of
from .passes import Mode, Passes, Singular

PROBE = 1e-4  # standard errors, by which a parameter is moved to see how the gradient changes


def _exact_hessian(passes: Passes, point: Point) -> Floats:
    """By differences of the gradient, a pass for each parameter. Constant weights need none for the coefficients."""
    parameters = passes.parameters
    hessian = point.hessian.copy()
    is_probed = parameters.is_inside(point.x)
    is_probed[parameters.of_coef] = not passes.has_constant_weights
    probed = np.flatnonzero(is_probed)
    # Directions that are uncorrelated in the expansion keep their digits, even if some columns are nearly dependent.
    root = root_of(hessian[np.ix_(probed, probed)]) if len(probed) else np.empty((0, 0))
    changes = np.empty(root.shape)
    for k, direction in enumerate(np.linalg.inv(root).T):
        x = point.x.copy()
        x[probed] += PROBE * direction
        if not parameters.is_inside(x)[probed].all():
            return hessian
        moved = passes.expand(x, passes.pass_at(x, point.coef_at(x)))
        changes[k] = (moved.gradient - point.gradient)[probed] / PROBE
    exact = root.T @ changes
    hessian[np.ix_(probed, probed)] = (exact + exact.T) / 2
    return hessian


def _covariance(hessian: Floats, is_inside: Mask) -> Floats:
    """Of the parameters. One that lies on a bound is taken as known."""
    covariance = np.zeros(hessian.shape)
    if is_inside.any():
        half = np.linalg.inv(root_of(hessian[np.ix_(is_inside, is_inside)]))
        covariance[np.ix_(is_inside, is_inside)] = half @ half.T
    return covariance


def _log_covariance(passes: Passes, point: Point, covariance: Floats) -> Floats:
    """Of the logs of the strengths and then of the dispersion, which has zeros if it is not among the parameters."""
    count = passes.parameters.of_dispersion.stop
    rates = point.rates[:count]
    kept = np.zeros((passes.parameters.of_strengths.stop + 1,) * 2)
    kept[:count, :count] = covariance[:count, :count] * rates * rates[:, None]
    return kept


def _restriction_slopes(passes: Passes, point: Point, covariance: Floats) -> Floats:
    """REML adds log|cov| / 2 to the log-likelihood, for the covariance of the coefficients in x.

    These are the derivatives of that in the logs of the strengths, and then of the dispersion.
    """
    own = passes.parameters.of_coef
    moves = point.log_moves[own]
    spread = np.vecdot(moves.T, moves.T @ covariance[own, own]) / point.dispersion
    return np.append(-point.penalties @ spread / 2, len(moves) / 2)


def _extra_df(passes: Passes, point: Point, information: Symmetric, covariance: Floats) -> float:
    """What the uncertainty of the strengths adds to tr(cov H), to first order (Wood, Pya and Säfken 2016)."""
    own = passes.parameters.of_strengths
    moves = point.log_moves[own] * point.rates[own, None]
    products = np.array([kernel.times(information, move) for move in moves]) @ moves.T
    extra = float((covariance[own, own] * products).sum()) / passes.parameters.dispersion(point.x)
    return max(min(extra, point.most_extra_df), 0.0)


def _make_marginal(passes: Passes, point: Point, information: Symmetric, covariance: Floats) -> None:
    """Change the information of the coefficients in x, so that its inverse has their marginal covariance."""
    parameters = passes.parameters
    own = parameters.of_coef
    conditional = head_columns(information, parameters.outer) @ point.log_moves[own].T
    marginal = parameters.dispersion(point.x) * np.linalg.inv(covariance[own, own])
    information.rows[np.ix_(parameters.outer, parameters.outer)] += marginal - conditional


def _theta_se(passes: Passes, point: Point, covariance: Floats) -> float:
    parameters = passes.parameters
    own = parameters.of_family
    if not (passes.problem.family._is_ancillary and parameters.is_inside(point.x)[own].any()):
        return nan
    return float(
        parameters.family(point.x)._parameter * np.sqrt(covariance[own, own].item()) / -np.expm1(-point.x[own].item())
    )


def _expected_information(passes: Passes, point: Point, mode: Mode) -> Symmetric:
    if mode.system.request & kernel.WITH_EXPECTED:
        return point.expansion.information
    problem = mode.system.problem
    sums = sums_at(problem.source, problem.family, passes.basis, mode.run.working, kernel.WITH_EXPECTED)
    return passes.piece.matrix_of(sums)


def _penalised_inverse(passes: Passes, point: Point, information: Symmetric) -> Inverse:
    """Of H + S. The matrix may be large, so it is H itself that becomes that sum."""
    parameters = passes.parameters
    is_factorised = information is point.expansion.information and not len(parameters.outer)
    factor = point.factor if is_factorised else factorise(information, point.l2, parameters.is_free)
    if not factor.is_definite:
        raise Singular
    information.values[diagonal_places(information)] += point.l2
    return information.with_inverse(factor.invert())


def _chosen(
    passes: Passes, smoothing: Smoothing, point: Point, information: Symmetric, covariance: Floats
) -> Strengths:
    parameters = passes.parameters
    x = point.x
    is_random = parameters.is_random
    log_covariance = _log_covariance(passes, point, covariance)
    return Strengths(
        values=parameters.strengths(x),
        is_random=is_random,
        is_infinite=(x == parameters.lower)[parameters.of_strengths],
        is_vanishing=parameters.is_vanishing(x),
        is_restricted=smoothing.is_restricted,
        is_loglik_marginal=bool(is_random.all()),
        dispersion=point.dispersion,
        loss=float(point.value + point.saturated),
        extra_df=0.0 if is_random.all() else _extra_df(passes, point, information, covariance),
        covariance=log_covariance,
        shortfall=log_covariance @ _restriction_slopes(passes, point, covariance),
        total_weight=passes.problem.total_weight,
    )


def conclude(
    passes: Passes, search: Search, smoothing: Smoothing, x: Floats, mode: Mode, fingerprint: float
) -> Estimate:
    """`search` has the faults of the columns, and comes to stand at the mode."""
    parameters = passes.parameters
    slots = passes.piece.data.slots
    is_marginal = not smoothing.is_restricted
    point = passes.expand(x, mode.system, with_tilt=is_marginal)
    is_inside = parameters.is_inside(x)
    has_variance = (x > parameters.lower)[parameters.of_strengths].any()
    covariance = _covariance(
        _exact_hessian(passes, point) if is_marginal and has_variance else point.hessian, is_inside
    )
    information = point.expansion.information if is_marginal else _expected_information(passes, point, mode)
    found = _chosen(passes, smoothing, point, information, covariance)
    if len(parameters.outer):
        _make_marginal(passes, point, information, covariance)
    inverse = _penalised_inverse(passes, point, information)

    search.problem = mode.system.problem
    search.working = np.where((found.is_infinite @ parameters.penalties)[slots] > 0, 0.0, mode.run.working)
    search.iterations += passes.iterations
    finite = passes.basis.to_caller(search.working)
    unit_se = standard_errors(passes.basis, inverse)
    estimate = estimate_at(search, mode.run.sums, fingerprint, finite, unit_se, inverse, False)
    is_shrunk = np.zeros(len(slots), bool)
    for group in smoothing.groups:
        is_shrunk[group.columns] = True
    df = estimate.rank - float(inverse.values[diagonal_places(inverse)] @ point.l2)
    return replace(
        estimate,
        penalised=Penalised("ML" if is_marginal else "REML", df, shrunk=is_shrunk, strengths=found),
        family_parameters=int(passes.problem.family._is_open),
        theta_se=_theta_se(passes, point, covariance),
    )
