"""Firth's penalty. Its maximum is finite, so the columns' faults, a poor start and other peaks are all that remain."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...errors import ConvergenceError, InputError
from ...families import Binomial, Family, Poisson
from ..estimate import Estimate, Penalised
from ..plain import begin_search, estimate_of
from ..problem import Problem
from ..run import Run, Shrinkage
from ..search import Search
from .far_rows import other_starts

HIGHER = 1e-4  # a gain in the penalised deviance that is more than rounding, even in a sum over billions of rows


class FirthSearch(Search):
    """Every column that is not aliased counts in the determinant, whether its coefficient is free or held."""

    limit_is_settled = True
    may_stop_at_edge = False
    least_patience = 12  # Nothing diverges, so steps that will not shrink for so long are the noise of a poor basis.

    @property
    def shrinkage(self) -> Shrinkage:
        return Shrinkage(firth=self.unaliased)

    def maximise(self, subsample: bool = False) -> Run:
        run = self.run(subsample)
        with np.errstate(all="ignore"):
            return self.converge(run)


def check_firth(family: Family) -> None:
    if type(family) not in (Binomial, Poisson) or not family._model.is_built_in:
        raise InputError(
            f"Firth's penalty is for the binomial and Poisson families with a built-in link, not for {family!r}. "
            "A small ridge penalty, ElasticNet(alpha, l1_ratio=0), also gives finite estimates."
        )
    if np.isfinite(family._model.etas).any():
        raise InputError(
            f"Under the link {family.link.name} the valid means have an edge, from which Firth's penalty does not keep "
            "a fit. Use a link that cannot leave them, such as the canonical one."
        )


def _higher_peak(search: FirthSearch, run: Run) -> tuple[FirthSearch, Run] | None:
    """The first that a far row leads to."""
    problem = search.problem
    inverse = estimate_of(search, run, False).inverse
    for start in other_starts(problem.source, problem.family, search.basis, search.working, inverse):
        rival = search.fork(problem)
        rival.working = start
        rival.starts = ()
        rival.iterations = 0
        with suppress(ConvergenceError, InputError):
            reached = rival.maximise()
            if reached.loss < run.loss - HIGHER:
                rival.iterations += search.iterations
                return rival, reached
    return None


def solve_firth(problem: Problem) -> Estimate:
    search = begin_search(problem, FirthSearch)
    assert isinstance(search, FirthSearch)
    control = problem.control
    run = search.maximise(control.subsample)
    with np.errstate(all="ignore"):
        while not control.chooses_peak and (higher := _higher_peak(search, run)):
            search, run = higher
    estimate = estimate_of(search, run, False)
    estimate.penalised = Penalised("Firth (Jeffreys's prior)", estimate.rank, is_firth=True)
    return estimate
