"""A model that has large factors as terms. It borrows from absorption, and keeps a coefficient for every level.

Counting finds the separated levels before the first step, where a diagnosis would need a dozen steps to suspect them.
With two large factors, the maximum is found by absorbing them, and the dense matrix is inverted only on first use.
Whatever else the data hold is left to the ordinary search.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._design.blocks import Absorbed, Design, Rows
from ..._diagnose.absorbed.census import Census, take_census
from ..._diagnose.absorbed.overlap import Overlap
from ..._diagnose.findings import Separation
from ..._kernel import kernel
from ..._types import Mask
from ...errors import ConvergenceError
from ..estimate import Estimate
from ..guided import Solver
from ..large_factors import LargeFactors
from ..plain import begin_search, estimate_of
from ..problem import Problem
from ..search import Search
from .baselines import Baselines, factors_at, sum_of_limits
from .conclusion import separated_rows
from .deferred import Deferred
from .solve import Alternation
from .start import level_means

LIGHTEST_BASELINE = 1e-8  # of all the weight. A lighter one leaves the intercept and the levels nearly dependent.


def _absorbing(positions: list[int], piece: Piece) -> Rows:
    """The rows with those blocks absorbed."""
    design = piece.rows.design
    factors = factors_at(design, positions)
    absorbed = Absorbed.of([block.codes for block in factors], [block.n_levels for block in factors])
    others = tuple(block for k, block in enumerate(design.blocks) if k not in positions)
    return replace(piece.rows, design=Design(design.n, False, others, absorbed))


def _take_counted_limit(search: Search, census: Census, baselines: Baselines) -> Mask:
    """Leave out the rows of the levels that counting shows to be separated. Returns the levels that still have rows."""
    cells = census.cells
    is_informed = np.ones(cells.n_levels, bool)
    if (moves := census.separating_moves) is None:
        return is_informed
    is_informed = cells.by_level(census.rows * (cells.count_of(moves != 0) == 0)) > 0
    # A level must go its way if it has a row that no other could take there.
    lost = cells.count_of(~is_informed)
    signs = np.where(cells.by_level(census.rows * (lost == 1)) > 0, np.sign(moves), np.nan)
    signs[is_informed] = 0
    is_held = ~is_informed
    is_held[baselines.references(is_informed)] = True
    search.basis = replace(search.basis, direction=baselines.coefficients(moves))
    search.free = np.ones(baselines.width, bool)
    search.free[baselines.columns] = ~is_held[baselines.levels]
    search.separation = Separation(baselines.coefficients(signs, sum_of_limits), separated_rows(search))
    return is_informed


def _stand_at(search: Search, found: Estimate, baselines: Baselines, is_informed: Mask) -> None:
    """Go to the estimate that absorbed the factors."""
    assert found.absorbed is not None
    coef = baselines.start(found.absorbed.effects, is_informed)
    coef[baselines.others] = found.finite
    search.working = search.basis.from_caller(coef)
    search.iterations = found.n_iter
    search.problem = replace(search.problem, family=found.family)


def _is_clean(found: Estimate, search: Search, census: Census, is_informed: Mask) -> bool:
    """Whether the rows that counting leaves determine all the coefficients that are still free."""
    cells = census.cells
    rows = [0 if each is None else each.rows for each in (found.separation, search.separation)]
    if found.free is not None or found.boundary or rows[0] != rows[1]:
        return False
    overlap = Overlap(cells, (census.rows > 0) & (cells.count_of(~is_informed) == 0))
    return bool(overlap.rank == is_informed.sum() - cells.n_factors + 1)


def _suits_plain_basis(found: Estimate, inner: Alternation, references: list[int]) -> bool:
    """Whether the model's own columns are well enough conditioned for the inversion to wait."""
    levels = inner.search.system.latest.levels
    weights = levels.cells.by_level(levels.weights)
    is_heavy = weights[references].min() > LIGHTEST_BASELINE * levels.weights.sum()
    return bool(is_heavy) and found.basis.derived is None and inner.search.basis.derived is None


@np.errstate(all="ignore")
def solve_with_large_factors(problem: Problem, factors: LargeFactors, solve: Solver) -> Estimate:
    """`solve` is the ordinary way."""
    search = begin_search(replace(problem, family=problem.family._first_guess))
    baselines = Baselines(problem.source.sample(problem.basis).rows.design, factors.positions)
    source = problem.source.transform(problem.basis, partial(_absorbing, factors.positions))
    control = replace(problem.control, start=None)
    inner = replace(problem, source=source, basis=Basis(np.zeros(len(baselines.others))), control=control)
    census = take_census(source, inner.basis, search.problem.family)
    is_informed = _take_counted_limit(search, census, baselines)
    if factors.are_several:
        alternation = Alternation(inner, census, None, None, solve)
        try:
            found = alternation.estimate()
        except ConvergenceError:
            return solve(problem, None, None)
        _stand_at(search, found, baselines, is_informed)
        if _is_clean(found, search, census, is_informed):
            if source.is_at_hand and _suits_plain_basis(found, alternation, baselines.references(is_informed)):
                return Deferred.of(search, found)
            estimate = estimate_of(search, search.converge(search.run(is_close=True)), False)
            return replace(estimate, family_parameters=found.family_parameters, theta_se=found.theta_se)
        start = search.basis.to_caller(search.working)
        return solve(problem if found.separation is not None else problem.starting_at(start), None, None)
    if problem.control.start is None:
        effects = np.zeros(census.cells.n_levels)
        effects[census.cells.n_rest :] = problem.family.link(level_means(problem, census))
        effects[census.cells.n_rest :] -= problem.survey[kernel.TOTAL_OFFSET] / problem.total_weight
        search.working = baselines.start(effects, is_informed)
    if search.free is not None:
        search.working *= search.free
    run = search.run()
    return estimate_of(search, run, False) if run.is_inside else solve(problem, None, None)
