"""From a model with smooths or random effects to its estimate."""

from __future__ import annotations

from dataclasses import replace
from math import log, sqrt

import numpy as np

from ..._kernel import kernel
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ..estimate import Estimate
from ..parameters.saturated import has_likelihood
from ..plain import check_memory
from ..problem import Problem
from ..smoothing import Smoothing
from .conclusion import conclude
from .criterion import Criterion
from .expansion import TINY
from .matrices import diagonal_places
from .newton import Trust, minimise
from .parameters import Parameters
from .passes import Passes
from .start import FirstFit, first_fit, rescaled

MOST_DENSE_LEVELS = 5000  # of the random factors beside the largest. Each step takes time as the cube of this.
MOST_MARGINAL = 500  # unpenalised coefficients under maximum likelihood, whose errors take a pass for each
MATRIX_COPIES = 10  # The information, its factor and its inverse are held at up to three points at once.
MOST_DISPERSIONS = 20  # that are tried in turn for a family with no likelihood. Three or four are usual.
ETA_ROUNDING = 1e-12  # relative. No dispersion is less than this would leave, which ends a perfect fit.
ROUGH_START = 0.01  # standard errors, or the share of the way, that the first search may leave


def _sized(problem: Problem, smoothing: Smoothing) -> Problem:
    """The problem in a basis that suits the method, unless it is past a limit."""
    data = problem.source.sample(problem.basis).data
    in_tail = data.slots >= data.shape[1]
    dense = sum(int((~in_tail[group.columns]).sum()) for group in smoothing.groups if group.is_random)
    if dense > MOST_DENSE_LEVELS:
        raise InputError(
            f"Beside the largest factor, the random effects have {dense:,} levels, and the limit is "
            f"{MOST_DENSE_LEVELS:,}. Merge rare levels, or leave a random effect out."
        )
    first_shrunk = smoothing.groups[0].columns.start
    if not smoothing.is_restricted and first_shrunk > MOST_MARGINAL:
        raise InputError(
            f"Maximum likelihood allows {MOST_MARGINAL} coefficients beside the random effects, and there are "
            f"{first_shrunk:,}. Give method='reml'."
        )
    if not smoothing.is_restricted and in_tail[:first_shrunk].any():
        problem = replace(problem, basis=replace(problem.basis, eliminate=False))
    check_memory(*problem.source.sample(problem.basis).data.shape, MATRIX_COPIES)
    return problem


def _begin(problem: Problem, smoothing: Smoothing, first: FirstFit) -> tuple[Passes, Floats, Floats, float]:
    """The passes, and where the first fit says that the minimum lies: its parameters, its mode and how far away."""
    search, run, strengths = first
    piece = problem.source.sample(search.basis)
    coef = piece.in_slots(run.working)
    l2 = piece.in_slots(strengths @ smoothing.penalties(len(run.working)))
    # The run leaves the penalty in its matrix, and ends where the penalty balances the score.
    sums = run.sums
    matrix = piece.matrix_of(sums)
    matrix.values[diagonal_places(matrix)] -= l2
    sums[kernel.HEADER : kernel.HEADER + len(l2)] = l2 * coef
    family = search.problem.family
    least = max(sums[kernel.WEIGHT] / problem.observations * (ETA_ROUNDING * (sums[kernel.ETA_SIZE] or 1)) ** 2, TINY)
    dispersion = max((sums[kernel.PEARSON] + l2 @ coef**2) / problem.observations, least)
    dispersion = 1.0 if family.fixed_dispersion else dispersion
    diagonal = matrix.values[diagonal_places(matrix)]
    parameters = Parameters(problem, piece, smoothing, search.free, diagonal, sums[kernel.WEIGHT] / dispersion)
    parameters.lower[parameters.of_dispersion] = log(least)
    passes = Passes(problem, search.basis, parameters, sums[: piece.data.matrix_at].copy())
    passes.iterations = run.iterations

    if not family.fixed_dispersion:
        dispersion *= problem.observations / max(problem.observations - parameters.n_flat, 1)
    dispersion = smoothing.dispersion or dispersion
    if smoothing.latest is not None:
        parameters.known_dispersion = dispersion = smoothing.latest[0].dispersion
        return passes, parameters.vector(strengths, dispersion, family, coef), coef, 0.0
    parameters.known_dispersion = dispersion
    x = parameters.vector(strengths, dispersion, family, coef)
    expansion = passes.untilted(x, coef, sums)
    if (point := expansion.at(x)) is None:
        return passes, x, coef, 0.0
    proposal = minimise(rescaled(point), Trust.whole(len(x)), ROUGH_START, ROUGH_START)
    return passes, proposal.x, proposal.coef, proposal.length


def _unreachable(passes: Passes, coef: Floats) -> ConvergenceError:
    return ConvergenceError(
        f"The fit did not converge at the chosen strengths. Under the link {passes.problem.family.link.name} it may "
        "lie on the edge of the valid means: try another link, or raise max_iter.",
        passes.basis.to_caller(coef[passes.piece.data.slots]),
        passes.iterations,
    )


@np.errstate(all="ignore")
def solve_strengths(problem: Problem, smoothing: Smoothing) -> Estimate:
    """A family with no likelihood takes Pearson's dispersion, by turns with the strengths."""
    problem = _sized(problem, smoothing)
    family = problem.family._first_guess if smoothing.latest is None else smoothing.latest[1]
    first = first_fit(replace(problem, family=family), smoothing)
    passes, x, coef, length = _begin(problem, smoothing, first)
    parameters = passes.parameters
    control = problem.control
    criterion = Criterion(passes, sqrt(control.tol), control.progress if callable(control.progress) else None)
    first_coef = passes.piece.in_slots(first.run.working)
    for _ in range(MOST_DISPERSIONS):
        standing = criterion.stand_at(x, coef, length)
        if standing is None:  # The step was too bold.
            x = parameters.vector(first.strengths, parameters.dispersion(x), family, first_coef)
            standing = criterion.stand_at(x, first_coef, 0.0)
        if standing is None:
            raise _unreachable(passes, first_coef)
        x, coef = criterion.minimise(standing, may_stay=smoothing.latest is not None)
        if (mode := passes.mode(x, coef)) is None:
            raise _unreachable(passes, coef)
        if family.fixed_dispersion or has_likelihood(family) or smoothing.dispersion:
            break
        point = passes.expand(x, mode.system, with_tilt=False)
        df = point.df.sum() + parameters.n_flat + len(parameters.outer)
        dispersion = max(mode.run.sums[kernel.PEARSON] / max(problem.observations - df, 1), TINY)
        if abs(log(dispersion / parameters.known_dispersion)) * sqrt(max(df, 1)) <= criterion.tol:
            break
        parameters.known_dispersion = dispersion
        length = 0.0
    assert mode is not None
    if problem.family._is_open and not (family._is_ancillary or parameters.is_inside(x)[parameters.of_family].all()):
        power = parameters.family(x)._parameter
        raise ConvergenceError(f"The likelihood is still rising at a Tweedie power of {power:g}. Give a power.")
    estimate = conclude(passes, first.search, smoothing, x, mode, first.run.fingerprint)
    assert estimate.penalised is not None and estimate.penalised.strengths is not None
    smoothing.latest = estimate.penalised.strengths, estimate.family
    return estimate
