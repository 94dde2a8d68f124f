"""Firth's penalty. Its maximum is finite, so only the columns' faults and a poor start need remedies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._kernel import kernel
from ..._sources.basis import Basis
from ...errors import InputError
from ...families import Binomial, Family, Poisson
from ..estimate import Estimate, Penalised
from ..run import Run, Shrinkage, run_loop
from ..search import Search
from ..solve import estimate_of, with_search
from ..task import Task


class FirthSearch(Search):
    """Every column that is not aliased counts in the determinant, whether its coefficient is free or held."""

    limit_is_settled = True
    may_stop_at_edge = False

    def run(self, subsample: bool = False) -> Run:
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
        self.iterations += run.iterations
        return run

    def maximise(self, subsample: bool = False) -> Run:
        """The run's PEARSON holds the penalised deviance."""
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


def _estimate(begun: Search) -> Estimate:
    search = FirthSearch(begun.problem, begun.basis, begun.working)
    vars(search).update(vars(begun))
    estimate = estimate_of(search, search.maximise(search.problem.control.subsample), False)
    estimate.pearson = float(search.deviance_sums()[kernel.PEARSON])
    estimate.penalised = Penalised("Firth (Jeffreys's prior)", estimate.rank, is_firth=True)
    return estimate


def solve_firth(task: Task) -> Estimate:
    return with_search(task.source, task.family, task.control, Basis(), task.explain, _estimate)
