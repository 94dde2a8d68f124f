"""The estimate of a model with absorbed factors, from that of its within transformation and from the search."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._data.basis import Basis
from ..._data.cells import remaining_weights
from ..._data.piece import FINGERPRINT_MODULUS, Piece, design_fingerprint
from ..._data.within import Within
from ..._diagnose.absorbed.overlap import Overlap
from ..._diagnose.findings import Aliasing, Separation
from ..._diagnose.rank import ALIASING_MARGIN, generic_vector
from ..._kernel import kernel
from ..._linalg.levels.information import LevelInformation
from ..._types import Floats
from ..absorption import Absorption
from ..estimate import Estimate
from ..problem import Problem
from ..search import Search
from .search import AbsorbedSearch

UNMOVED = 1e-7  # a column's share of a separating direction, which moves rows by at least 1, that is only rounding


def _for_caller(search: AbsorbedSearch, plain: Floats) -> tuple[Floats, Floats]:
    """The columns' coefficients and the levels'. The largest factor takes up what centring leaves."""
    coef = search.basis.plain().to_caller(plain)
    levels = coef[search.width :]
    levels[search.census.cells.n_rest :] += coef[0]
    return coef[1 : search.width], levels


def _count_separated(piece: Piece) -> int:
    return int(np.count_nonzero(piece.rows.total_weights()) - np.count_nonzero(remaining_weights(piece)))


def separated_rows(search: Search) -> int:
    if search.basis.direction is None:
        return 0
    return search.problem.source.reduce(search.basis, _count_separated)


def _is_needed(problem: Problem, search: AbsorbedSearch, column: int, rows: int) -> bool:
    """Whether fewer rows are separated without this column. Only then do all separating directions move it one way."""
    moving = np.zeros(search.width, bool)
    moving[search.moving] = True
    moving[column] = False
    moving[[] if search.aliased is None else search.aliased.pivots] = False
    other = AbsorbedSearch(replace(problem, family=search.problem.family), search.census, moving[1:])
    other.begin()
    other.maximise()
    return separated_rows(other) < rows


def _separation(problem: Problem, search: AbsorbedSearch) -> Separation | None:
    """A column is separated if the rows that remain do not determine it."""
    direction = search.basis.direction
    if direction is None:
        return None
    rows = separated_rows(search)
    signs = np.zeros(search.width)
    if search.dependence is not None and search.aliased is not None:
        is_moved = np.abs(direction[: search.width]) * search.aliased.sizes > UNMOVED
        for j in np.flatnonzero(search.dependence.in_columns().any(axis=0)).tolist():
            signs[j] = np.sign(direction[j]) if is_moved[j] and _is_needed(problem, search, j, rows) else np.nan
    return Separation(signs[1:], rows)


def _aliasing(search: AbsorbedSearch, found: Estimate) -> tuple[Aliasing | None, Floats | None]:
    """With the levels' part of its probe."""
    aliased = search.aliased
    columns = found.aliased.copy()
    if search.dependence is not None:
        columns[search.dependence.pivots - 1] = False
    if not columns.any():
        return None, None
    plain = np.zeros(len(search.working))
    if aliased is not None and len(aliased.pivots):
        relations = np.hstack([aliased.in_columns(), aliased.relations[:, search.width :]])
        plain = generic_vector(len(relations)) / (ALIASING_MARGIN * aliased.tolerances) @ relations
    probe, levels = _for_caller(search, plain)
    return Aliasing(columns, probe), levels


def conclude(
    problem: Problem,
    search: AbsorbedSearch,
    found: Estimate,
    within: Within,
    information: LevelInformation,
    is_on_edge: bool,
) -> Estimate:
    census = search.census
    cells = census.cells
    overlap = Overlap(cells, census.rows > 0)
    rows = cells.by_level(census.rows)
    is_informed = rows > 0
    if search.basis.direction is not None:
        is_informed = information.cells.by_level(information.weights) > 0
    aliasing, level_probe = _aliasing(search, found)
    effects = _for_caller(search, within.offset + within.plain(found.finite))[1]
    absorbed = Absorption(
        effects=overlap.normalised(effects, is_informed),
        is_informed=is_informed,
        rank=overlap.rank,
        singletons=int(np.count_nonzero(rows == 1)),
        level_weight=problem.total_weight / overlap.rank,
        level_probe=level_probe,
        within=within,
        overlap=overlap,
    )
    if search.basis.direction is not None:
        absorbed.column_moves, moves = _for_caller(search, search.basis.direction)
        absorbed.level_moves = overlap.normalised(moves, is_informed)
    design = problem.source.reduce(Basis(found.basis.centre), design_fingerprint) % FINGERPRINT_MODULUS
    return replace(
        found,
        n_iter=search.iterations,
        fingerprints=(design, int(problem.survey[kernel.RESPONSE_FINGERPRINT])),
        aliasing=aliasing,
        separation=_separation(problem, search),
        boundary=found.boundary or is_on_edge,
        absorbed=absorbed,
    )
