"""A model that has large factors as terms. It borrows from absorption, and keeps a coefficient for every level.

Counting finds the separated levels before the first step, where a diagnosis would need a dozen steps to suspect them.
With two large factors, the maximum is found by absorbing them, and the dense matrix is inverted only on first use.
Whatever else the data hold is left to the ordinary search.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece, design_fingerprint
from ..._design.blocks import Absorbed, Design, Indicators, Rows
from ..._diagnose.absorbed.census import Census, take_census
from ..._diagnose.absorbed.overlap import Overlap
from ..._diagnose.findings import Separation
from ..._kernel import kernel
from ..._types import Floats, Mask
from ...errors import ConvergenceError, RowsUnavailableError
from ..estimate import Estimate
from ..large_factors import LargeFactors
from ..plain import begin_search, estimate_of
from ..problem import Problem
from ..search import Search
from .conclusion import separated_rows
from .solve import Solver, Turns
from .start import level_means


def _absorbing(positions: list[int], piece: Piece) -> Rows:
    """The rows with those blocks absorbed."""
    design = piece.rows.design
    factors = [block for k in positions if isinstance(block := design.blocks[k], Indicators)]
    absorbed = Absorbed.of([block.codes for block in factors], [block.n_levels for block in factors])
    others = tuple(block for k, block in enumerate(design.blocks) if k not in positions)
    return replace(piece.rows, design=Design(design.n, False, others, absorbed))


def _sum_of_limits(first: Floats, second: Floats) -> Floats:
    """Its sign, from theirs. Each is 0 if finite, and NaN if open."""
    return np.where(first == 0, second, np.where((second == 0) | (second == first), first, np.nan))


class Baselines:
    """From values for every level to the model's coefficients, which are differences from the baselines."""

    def __init__(self, design: Design, positions: list[int]) -> None:
        starts = np.cumsum([1, *(block.width for block in design.blocks)])
        factors = [block for k in positions if isinstance(block := design.blocks[k], Indicators)]
        firsts = np.cumsum([0, *(block.n_levels for block in factors)])
        self.width = design.width
        self.spans = [slice(*firsts[k : k + 2]) for k in range(len(factors))]
        self.columns = np.concatenate([np.arange(starts[k], starts[k + 1]) for k in positions])
        self.levels = np.concatenate([block.columns + first for block, first in zip(factors, firsts, strict=False)])
        self.absent = np.flatnonzero(np.bincount(self.levels, minlength=firsts[-1]) == 0)
        self.bases = self.absent.repeat([block.width for block in factors])  # of each of those columns
        self.others = np.delete(np.arange(design.width), np.r_[0, self.columns])

    def coefficients(self, effects: Floats, add: Callable[[Any, Any], Any] = np.add) -> Floats:
        coef = np.zeros(self.width)
        coef[0] = reduce(add, effects[self.absent])
        coef[self.columns] = add(effects[self.levels], -effects[self.bases])
        return coef

    def references(self, is_informed: Mask) -> list[int]:
        """For each factor, its baseline or, if that is separated, the first level that is not."""
        pairs = zip(self.absent.tolist(), self.spans, strict=True)
        return [base if is_informed[base] else span.start + int(is_informed[span].argmax()) for base, span in pairs]

    def start(self, effects: Floats, is_informed: Mask) -> Floats:
        """Coefficients that give the levels with rows these effects, and are 0 at the references and other levels."""
        gaps = np.zeros(len(effects))
        references = self.references(is_informed)
        for span, reference in zip(self.spans, references, strict=True):
            gaps[span] = effects[span] - effects[reference]
        coef = self.coefficients(gaps * is_informed)
        coef[0] = effects[references].sum()
        return coef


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
    search.separation = Separation(baselines.coefficients(signs, _sum_of_limits), separated_rows(search))
    return is_informed


class Deferred(Estimate):
    """An estimate whose `inverse` and `unit_se` are left unset until they are read."""

    __slots__ = ("search",)
    search: Search

    @staticmethod
    def of(search: Search, known: Estimate) -> Deferred:
        """At the search's coefficients, with the sums of the estimate that absorbed the factors."""
        estimate = Deferred(**{each.name: getattr(known, each.name) for each in fields(known)})
        problem = search.problem
        estimate.basis = search.basis
        estimate.working = search.working
        estimate.free = search.free
        estimate.finite = search.basis.to_caller(search.working)
        estimate.fingerprints = design_fingerprint(problem.source.sample(search.basis)), known.fingerprints[1]
        estimate.separation = search.separation
        estimate.absorbed = None
        estimate.search = search
        del estimate.inverse, estimate.unit_se
        return estimate

    def __getattr__(self, name: str) -> Any:
        if name not in ("inverse", "unit_se"):
            raise AttributeError(name)
        search = self.search.fork(self.search.problem)
        piece = search.problem.source.sample(search.basis)
        if (design_fingerprint(piece), piece.survey()[kernel.RESPONSE_FINGERPRINT]) != self.fingerprints:
            raise RowsUnavailableError(
                "The data have changed since the fit, whose standard errors are computed on first use. "
                "Fit again, or ask for them before you change the data."
            )
        found = estimate_of(search, search.converge(search.run(is_close=True)), False)
        self.basis = found.basis
        self.working = found.basis.from_plain(self.search.basis.to_plain(self.working))
        self.inverse = found.inverse
        self.unit_se = found.unit_se
        return getattr(self, name)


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
        try:
            found = Turns(inner, census, None, None, solve).estimate()
        except ConvergenceError:
            return solve(problem, None, None)
        _stand_at(search, found, baselines, is_informed)
        if _is_clean(found, search, census, is_informed):
            estimate = Deferred.of(search, found)
            return estimate if source.is_at_hand else replace(estimate)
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
