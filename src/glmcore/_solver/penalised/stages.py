"""An elastic net at one strength after another, each fit starting from the last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._types import Floats
from ...errors import InputError
from ...penalties import ElasticNet
from ..control import DEFAULT
from ..estimate import Estimate
from ..models import first_guess, in_turns, open_parameter
from .descent import FEWEST_ADDED, SLACK, with_strongest
from .narrowing import scores_at
from .solve import Bounds, Task, without_covariance

LEAST_L1_RATIO = 1e-3  # that sets the first strength, as in glmnet: no ridge makes a coefficient 0
LONGEST_BATCH = 9
NEARLY = 0.98  # of the l1 term: a score foretold to reach this admits its column


class Stages:
    """A descent that begins at the model without its penalised columns. The penalty's own alpha is ignored."""

    def __init__(self, task: Task, penalty: ElasticNet, bounds: Bounds | None) -> None:
        self.task, self.penalty, self.bounds = task, penalty, bounds
        self.family = first_guess(task.family)
        self._begin()
        if open_parameter(task.family):
            self.family = in_turns(task, replace(penalty, alpha=1e6 * self.highest_alpha()), bounds).family
            self._begin()

    def _begin(self) -> None:
        control = self.task.control
        exact = replace(control, tol=min(control.tol, DEFAULT.tol), start=None)
        task = replace(self.task, family=self.family, control=exact)
        descent = self.descent = task.open(replace(self.penalty, alpha=1.0), self.bounds)
        self.unit, self.score = descent.terms, None
        descent.fingerprint = 0  # which spares an audit: a stage never becomes a Fit
        descent.choose(~descent.by_column(self.unit.is_shrunk) | descent.by_column(descent.working != 0))
        try:
            descent.descend()
            self.score = descent.score()
        except InputError:  # Only the penalised columns can reach valid means.
            task.explain()
        descent.problem.control = control

    def highest_alpha(self) -> float:
        """The least strength at which every penalised coefficient is 0."""
        if self.score is None:
            raise InputError("Without its penalised columns the model has no valid means to start from. Give alphas.")
        ratio, l1 = self.penalty.l1_ratio, self.unit.l1
        if ratio < LEAST_L1_RATIO:
            task = replace(self.task, family=self.family)
            l1 = task.open(replace(self.penalty, alpha=1.0, l1_ratio=LEAST_L1_RATIO), self.bounds).terms.l1
        if not l1.any():
            raise InputError("No column is penalised, so there is no path. Add some, or give a positive factor.")
        return float((self.unit.pull(self.score)[l1 > 0] / l1[l1 > 0]).max()) * (1 + 1e-6) or 1.0

    def _solve(self, alpha: float) -> Estimate:
        descent = self.descent
        descent.terms, descent.iterations = replace(self.unit, l1=alpha * self.unit.l1, l2=alpha * self.unit.l2), 0
        run = descent.minimise() if self.score is None else descent.descend(resume=True)
        return without_covariance(descent, run, replace(self.penalty, alpha=alpha))

    def follow(self, alphas: Floats) -> Iterator[Estimate]:
        """The strengths are positive, and decrease."""
        if open_parameter(self.task.family):
            return self._follow_in_turns(alphas)
        if self.descent.is_screened:
            return self._follow_screened(alphas)
        self.descent.choose(self.descent.width_mask(True))
        return map(self._solve, alphas.tolist())

    def _follow_in_turns(self, alphas: Floats) -> Iterator[Estimate]:
        task, family = self.task, self.family
        for alpha in alphas.tolist():
            yield (estimate := in_turns(task, replace(self.penalty, alpha=alpha), self.bounds, family))
            task, family = replace(task, control=replace(task.control, start=estimate.finite)), estimate.family

    def _follow_screened(self, alphas: Floats) -> Iterator[Estimate]:
        """Solve several stages on one working set, then check them all in one product with X (Qian et al. 2020).

        Scores are nearly straight in alpha, so the last two foretell which columns will be needed. The strong rule
        (Tibshirani et al. 2012) assumes the steepest slope instead, and would keep several times as many.
        """
        descent, done = self.descent, 0
        if self.score is None:
            yield self._solve(float(alphas[0]))
            self.score, done = descent.score(), 1
        score, slope, known_at = self.score, np.zeros(len(self.score)), float(alphas[0])
        missed = descent.width_mask(False)
        while done < len(alphas):
            batch = alphas[done : done + LONGEST_BATCH]
            batch = batch[: 1 if descent.has_edge else np.count_nonzero(batch > 0.65 * batch[0])]
            descent.terms, kept = self.unit, descent.needed | missed
            foretold = descent.pressure(score + slope * (batch[-1] - known_at))
            descent.choose(with_strongest(kept, foretold / batch[-1], NEARLY, FEWEST_ADDED + int(kept.sum())))
            found = [self._solve(alpha) for alpha in batch.tolist()]
            scores = self._scores(found)
            descent.terms = self.unit
            pressures = np.where(descent.narrow.chosen, 0.0, descent.pressure(scores)) / batch[:, None]
            passed = int(np.argmax(np.r_[pressures.max(axis=1) > 1 + SLACK, True]))
            yield from found[:passed]
            if batch[-1] < known_at:
                slope = (scores[-1] - score) / (batch[-1] - known_at)
            score, known_at, done = scores[-1], float(batch[-1]), done + passed
            if passed < len(batch):
                descent.working = found[passed].working
                kept = descent.narrow.chosen if not passed else descent.by_column(found[-1].working != 0)
                missed = with_strongest(kept, pressures[passed], 1 + SLACK, FEWEST_ADDED + int(kept.sum()))
            else:
                missed = descent.width_mask(False)

    def _scores(self, found: list[Estimate]) -> Floats:
        descent = self.descent
        if descent.basis.predictors == 1 and descent.basis.direction is None and not descent.barrier:
            scores = scores_at(descent.problem, descent.basis, descent.narrow, np.array([e.working for e in found]))
            if np.isfinite(scores).all():  # Rows that are skipped may hold NaN.
                return scores
        return np.array([descent.score(each.working) for each in found])
