"""From a model with smooths or random effects to its estimate."""

from __future__ import annotations

from dataclasses import replace
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from ..._design.blocks import is_random
from ..._kernel import kernel
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ...families import Gaussian
from ..estimate import Estimate
from ..parameters.saturated import has_density
from ..plain import check_memory
from ..problem import Problem
from ..smoothing import Smoothing
from .conclusion import conclude
from .criterion import Criterion
from .expansion import TINY
from .matrices import diagonal_places
from .newton import Trust, minimise
from .parameters import Parameters, Sizes
from .passes import Passes
from .start import FirstFit, first_fit, rescaled, scanned, unpenalised_sums

MOST_DENSE_LEVELS = 5000  # of the random factors beside the largest. Each step takes time as the cube of this.
MOST_MARGINAL = 500  # unpenalised coefficients under maximum likelihood, whose errors take a pass for each
MATRIX_COPIES = 10  # The information, its factor and its inverse are held at up to three points at once.
# That are tried in turn for a family with no likelihood. Three or four are usual. With very few rows they can swap
# between two valleys of the criterion for ever, and either is as good as the other.
MOST_DISPERSIONS = 20
ETA_ROUNDING = 1e-12  # relative. No dispersion is less than this would leave, which ends a perfect fit.
SPANNED = 1e-7  # the df that the first strength leaves to a term, below which the unpenalised columns span it
ROUGH_START = 0.01  # standard errors, or the share of the way, that the first search may leave


class Guess(NamedTuple):
    """At the minimum of the criterion."""

    x: Floats
    coef: Floats  # the mode there
    length: float  # of the step that led to it, in standard errors


def _check_replication(problem: Problem) -> None:
    """With a Gaussian response, an intercept for each row is the noise by another name, unless the weights differ."""
    rows = problem.source.sample(problem.basis).rows
    if not isinstance(problem.family, Gaussian) or rows.weights is not None:
        return
    for block in filter(is_random, rows.design.blocks):
        if block.by is None and block.width >= problem.observations:
            raise InputError(
                f"{block.group} has a level for each row, so its variance cannot be told from the dispersion. "
                "Leave out its random intercept."
            )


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


def _sizes(problem: Problem, smoothing: Smoothing, first: FirstFit, diagonal: Floats) -> Sizes:
    sums = first.run.sums
    weight = sums[kernel.WEIGHT]
    least = max(weight / problem.observations * (ETA_ROUNDING * (sums[kernel.ETA_SIZE] or 1)) ** 2, TINY)
    if problem.family.fixed_dispersion:
        return Sizes(diagonal, weight, 1.0, least)
    l2 = first.strengths @ smoothing.penalties(len(first.run.working))
    spare = max(problem.observations - np.count_nonzero(l2 == 0) - smoothing.absorbed_rank, 1)
    pearson = max((sums[kernel.PEARSON] + l2 @ first.run.working**2) / spare, least)
    earlier = None if smoothing.start is None else smoothing.start.strengths.dispersion
    return Sizes(diagonal, weight, smoothing.dispersion or earlier or pearson, least)


def _begin(problem: Problem, smoothing: Smoothing, first: FirstFit) -> tuple[Passes, Guess]:
    """The passes, and where the first fit says that the minimum lies."""
    search, run, strengths = first
    piece = problem.source.sample(search.basis)
    coef = piece.in_slots(run.working)
    sums = unpenalised_sums(piece, first, smoothing)
    matrix = piece.matrix_of(sums)
    sizes = _sizes(problem, smoothing, first, matrix.values[diagonal_places(matrix)])
    parameters = Parameters(problem, piece, smoothing, search.free, sizes)
    passes = Passes(problem, search.basis, parameters, sums[: piece.data.matrix_at].copy())
    x = parameters.vector(strengths, sizes.dispersion, search.problem.family, coef)
    if smoothing.start is not None or (point := passes.untilted(x, coef, sums).at(x)) is None:
        return passes, Guess(x, coef, 0.0)
    if (is_spanned := (point.df < SPANNED) & parameters.is_inside(x)[parameters.of_strengths]).any():
        parameters.hold(is_spanned)
        point = point.expansion.at(x.clip(parameters.lower, parameters.upper)) or point
    proposal = minimise(rescaled(scanned(point, smoothing)), Trust.whole(len(x)), ROUGH_START, ROUGH_START)
    return passes, Guess(proposal.x, proposal.coef, proposal.length)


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
    _check_replication(problem)
    problem = _sized(problem, smoothing)
    family = problem.family._first_guess if smoothing.start is None else smoothing.start.family
    first = first_fit(replace(problem, family=family), smoothing)
    passes, (x, coef, length) = _begin(problem, smoothing, first)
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
        x, coef = criterion.minimise(standing, may_stay=smoothing.start is not None)
        if (mode := passes.mode(x, coef)) is None:
            raise _unreachable(passes, coef)
        if family.fixed_dispersion or has_density(family) or smoothing.dispersion:
            break
        point = passes.expand(x, mode.system, with_tilt=False)
        df = point.df.sum() + parameters.n_flat + len(parameters.outer)
        dispersion = max(mode.run.sums[kernel.PEARSON] / max(problem.observations - df, 1), parameters.least_dispersion)
        if abs(log(dispersion / parameters.known_dispersion)) * sqrt(max(df, 1)) <= criterion.tol:
            break
        parameters.known_dispersion = dispersion
        length = 0.0
    assert mode is not None
    if problem.family._is_open and not (family._is_ancillary or parameters.is_inside(x)[parameters.of_family].all()):
        power = parameters.family(x)._parameter
        raise ConvergenceError(f"The likelihood is still rising at a Tweedie power of {power:g}. Give a power.")
    first.search.iterations += first.run.iterations
    return conclude(passes, first.search, smoothing, x, mode, first.run.fingerprint)
