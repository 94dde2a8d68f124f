"""Fitting a model again with some of its columns, from where the fit's own quadratic approximation points."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from .._data.dataset import with_columns
from .._data.source import Source
from .._linalg.unit_rows import unit_rows
from .._optimise.control import DEFAULT, Control
from .._optimise.estimate import Estimate
from .._optimise.problem import pose
from .._optimise.solve import solve
from .._types import Floats, Indices
from ..errors import ConvergenceError, InputError
from ..families import Family
from ..families.layout import Layout

if TYPE_CHECKING:
    from .._optimise.penalised import Bounds

MOST_HELD = 300  # beyond so many coefficients, working out a start costs more than it saves
DEVIANCE_TOL = 1e-4  # in standard errors; the deviance's own error is of the order of its square


def quadratic_start(estimate: Estimate, columns: Indices) -> Floats | None:
    """These columns' coefficients at the maximum of the quadratic approximation with the others held at zero.

    That is b - C A' (A C A')^-1 A b, where the rows of A pick the others. None if it would not help.
    """
    held = estimate.positions_of(np.setdiff1d(np.arange(estimate.width), columns))
    held = held[estimate.is_counted[held]]
    if estimate.separation is not None or estimate.boundary or len(held) > MOST_HELD:
        return None
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        rows = estimate.basis.row_from_caller(unit_rows(len(estimate.finite), held))
        spread = estimate.inverse.times(rows)
        moved = estimate.working - np.linalg.solve(spread @ rows.T, estimate.finite[held]) @ spread
        return estimate.basis.to_caller(moved)[estimate.positions_of(columns)]
    return None


def with_fixed(estimate: Estimate, columns: Indices) -> Indices:
    """These columns and those whose coefficients are fixed. Like an offset, they stay in every smaller model."""
    return np.union1d(columns, np.flatnonzero(estimate.layout.in_any(estimate.is_fixed)))


def fixed_bounds(estimate: Estimate, columns: Indices) -> Bounds | None:
    """The bounds that keep those of these columns fixed that are."""
    if estimate.fixed is None:
        return None
    from .._optimise.penalised import Bounds

    own = estimate.layout.positions(estimate.width)[0][0, columns]
    return Bounds(*(np.where(estimate.fixed, estimate.finite, side)[own] for side in (-np.inf, np.inf)))


def solve_from(
    start: Floats | None,
    source: Source,
    family: Family,
    layout: Layout,
    tol: float = DEFAULT.tol,
    bounds: Bounds | None = None,
) -> Estimate:
    """Solve from a good guess, or without it if there is none or it leads nowhere."""
    # Under the inverse link a Gaussian mean has a pole, and a guess may land some rows on its wrong side.
    if start is not None and not family._first_guess._model.has_pole:
        with suppress(ConvergenceError, InputError):
            # A subsample's maximum is further from the answer than the guess is.
            control = Control(start=start, tol=tol, subsample=False, start_is_a_guess=True)
            return solve(pose(source, family, control, layout), bounds=bounds)
    return solve(pose(source, family, DEFAULT, layout), bounds=bounds)


def refit(estimate: Estimate, source: Source, columns: Indices, tol: float) -> tuple[Estimate, Source]:
    """The estimate with only these columns, and its rows. An estimated theta or power keeps its value."""
    reduced = with_columns(source, estimate.basis, columns)
    start = quadratic_start(estimate, columns)
    bounds = fixed_bounds(estimate, columns)
    return solve_from(start, reduced, estimate.family, estimate.layout, tol, bounds), reduced
