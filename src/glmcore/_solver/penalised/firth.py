"""Firth's penalty. Its maximum is finite, so the columns' faults, a poor start and other peaks are all that remain."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._sources.basis import Basis
from ...errors import ConvergenceError, InputError
from ...families import Binomial, Family, Poisson
from ..estimate import Estimate, Penalised
from ..run import Run, Shrinkage, run_loop
from ..search import Search
from ..solve import estimate_of, with_search
from ..task import Task
from .far_rows import other_starts

HIGHER = 1e-4  # a gain in the penalised deviance that is more than rounding, even in a sum over billions of rows


class FirthSearch(Search):
    """Every column that is not aliased counts in the determinant, whether its coefficient is free or held."""

    limit_is_settled = True
    may_stop_at_edge = False

    def run(self, subsample: bool = False, stop_at_boundary: bool = False) -> Run:
        run = run_loop(
            replace(self.problem, shrinkage=Shrinkage(firth=self.unaliased)),
            self.basis,
            self.working,
            self.free,
            done=self.iterations,
            subsample=subsample,
            patience=self.patience + 12,  # Steps that will not shrink are the noise of a poor basis.
            check_rank=not self.rank_is_settled,
        )
        self.working = run.working
        self.iterations += run.iterations
        return run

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
        rival.working, rival.starts, rival.iterations = start, (), 0
        with suppress(ConvergenceError, InputError):
            reached = rival.maximise()
            if reached.loss < run.loss - HIGHER:
                rival.iterations += search.iterations
                return rival, reached
    return None


def _estimate(begun: Search) -> Estimate:
    search = FirthSearch(begun.problem, begun.basis, begun.working)
    vars(search).update(vars(begun))
    control = search.problem.control
    run = search.maximise(control.subsample)
    with np.errstate(all="ignore"):
        while not control.chooses_peak and (higher := _higher_peak(search, run)):
            search, run = higher
    estimate = estimate_of(search, run, False)
    estimate.penalised = Penalised("Firth (Jeffreys's prior)", estimate.rank, is_firth=True)
    return estimate


def solve_firth(task: Task) -> Estimate:
    return with_search(task.source, task.family, task.control, Basis(), task.explain, _estimate)
