"""Where the levels begin. A subsample cannot start levels of a few rows each, so all rows do, by least squares."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import least_squares_pass, remaining_weights
from ..._data.piece import Piece
from ..._diagnose.absorbed.census import Census
from ..._diagnose.absorbed.partialling import Partialled
from ..._diagnose.shape import middle_eta, middle_gap
from ..._kernel import kernel
from ..._types import Floats, Indices
from ...families import Family
from ..problem import Problem
from ..starts import EXTREME_WEIGHT, Target

ROUGHLY = 0.1  # the relative error of a start
CLOSELY = 1e-6  # that of one whose purpose is to be valid


def level_means(problem: Problem, census: Census) -> Floats:
    """Of the largest factor. The overall mean stands in for any that is not valid."""
    family = problem.family
    low, high = family._model.means
    cells = census.cells
    means = (cells.by_level(census.responses) / cells.by_level(census.weights))[cells.n_rest :]
    middle = family.link.inverse(np.array([middle_eta(family, problem.survey)]))
    return np.asarray(np.where((means > low) & (means < high), means, middle))


def _towards_response(family: Family, means: Floats, working: Floats, piece: Piece) -> tuple[Floats, Floats]:
    """The working response and weights of IRLS, at a mean halfway between each response and that of its level."""
    rows = piece.rows
    model = family._model
    assert rows.y is not None and rows.design.absorbed is not None
    mu = rows.y.clip(*model.means) + means.take(rows.design.absorbed.codes[-1])
    mu /= 2
    eta = piece.row_values(model, kernel.ROW_ETA, mu, out=mu)
    weights = piece.row_values(model, kernel.ROW_EXPECTED, eta, remaining_weights(piece))
    eta += piece.row_values(model, kernel.ROW_WORKING_RESIDUAL, eta)
    if working.any() or rows.offset is not None:
        eta -= piece.predict(working, offset=True)
    return eta, np.where(np.isfinite(eta) & (weights < EXTREME_WEIGHT), weights, 0.0)


def _towards_constant(eta: float, working: Floats, piece: Piece) -> tuple[Floats, Floats]:
    """The weights are left out, since a light row must be as valid as a heavy one."""
    return eta - piece.predict(working, offset=True), (piece.rows.total_weights() > 0).astype(float)


def start_at(
    target: Target, problem: Problem, basis: Basis, census: Census, working: Floats, columns: Indices
) -> Floats:
    """These coefficients, with the levels and some columns moved to aim at the target."""
    if target is Target.MEAN:
        terms = partial(_towards_constant, middle_eta(problem.family, problem.survey), working)
    else:
        terms = partial(_towards_response, problem.family, level_means(problem, census), working)
    error = CLOSELY if target is Target.MEAN else ROUGHLY
    found = Partialled(least_squares_pass(problem.source, basis, terms), columns, lambda _: error)
    return working + found.solution()[0]


def _eta_range(working: Floats, piece: Piece) -> list[tuple[float, float]]:
    eta = piece.predict(working, offset=True)[piece.rows.total_weights() > 0]
    return [(eta.min(initial=np.inf), eta.max(initial=-np.inf))]


def shifted_inside(problem: Problem, basis: Basis, census: Census, working: Floats) -> Floats | None:
    """These coefficients, with the largest factor's levels moved together to make every mean valid, if that can."""
    etas = np.array(problem.source.reduce(basis, partial(_eta_range, working)))
    low, high = problem.family._model.etas
    least = low - etas.min()
    most = high - etas.max()
    if not least < most or np.isinf([low, high]).all():
        return None
    gap = min(middle_gap(problem.family, problem.survey), (most - least) / 2)
    shifted = working.copy()
    shifted[census.cells.n_rest - census.cells.n_levels :] += least + gap if np.isfinite(low) else most - gap
    return shifted
