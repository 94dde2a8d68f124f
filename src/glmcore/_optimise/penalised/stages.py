"""An elastic net at one strength after another, each fit starting from the last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._kernel import kernel
from ..._types import Floats
from ...errors import InputError
from ...penalties import ElasticNet
from ..estimate import Estimate
from ..problem import Problem
from .descent import LARGEST_MATRIX, Descent
from .estimates import without_covariance
from .screening import FEWEST_ADDED, SLACK, Trail, minimise, plan_batch, pressure_on, scores_at, with_strongest
from .solve import solve_alternating
from .terms import Bounds

LEAST_L1_RATIO = 1e-3  # that sets the first strength, as in glmnet: no ridge makes a coefficient 0
CLEAR_OF_ENTRY = 1 + 1e-6  # times the strength at which a column enters, so that rounding does not let it in
OVERWHELMING = 1e6  # times that strength, so that no column enters whatever theta or the power becomes
LONGEST_BATCH = 25  # stages that one product with X checks. More are wasted whenever a column was missed.
MOST_SCREENED = 0.25  # of the columns, if there are more rows. Beyond it, working on all is quicker.
TREND = 3  # stages whose scores foretell the next


class Stages:
    """A descent that begins at the model without its penalised columns. The penalty's own alpha is ignored,
    except in the estimates' labels.
    """

    def __init__(self, problem: Problem, penalty: ElasticNet, bounds: Bounds | None, *, with_df: bool = True) -> None:
        self.problem = problem
        self.penalty = penalty
        self.bounds = bounds
        self.with_df = with_df
        self.trail: Trail = []  # of the latest coefficients
        self.loop = kernel.LoopState(with_df)
        self.family = problem.family._first_guess
        self._begin()
        if problem.family._is_open:
            empty = replace(penalty, alpha=OVERWHELMING * self.highest_alpha())
            self.family = solve_alternating(problem, empty, bounds, self.family).family
            self._begin()

    def _begin(self) -> None:
        problem = replace(self.problem, family=self.family, control=replace(self.problem.control, start=None))
        descent = self.descent = Descent(problem, replace(self.penalty, alpha=1.0), self.bounds)
        self.unit = descent.terms
        self.score = None
        descent.fingerprint = 0  # which spares an audit: a stage never becomes a Fit
        descent.choose(~descent.by_column(self.unit.is_shrunk) | descent.by_column(descent.working != 0))
        try:
            descent.descend()
            self.score = descent.score()
        except InputError:  # Only the penalised columns can reach valid means.
            problem.explain()

    def highest_alpha(self) -> float:
        """The least strength at which every penalised coefficient is 0."""
        if self.score is None:
            raise InputError("Without its penalised columns the model has no valid means to start from. Give alphas.")
        ratio = self.penalty.l1_ratio
        l1 = self.unit.l1
        if ratio < LEAST_L1_RATIO:
            problem = replace(self.problem, family=self.family)
            l1 = Descent(problem, replace(self.penalty, alpha=1.0, l1_ratio=LEAST_L1_RATIO), self.bounds).terms.l1
        if not l1.any():
            raise InputError("No column is penalised, so there is no path. Add some, or give a positive factor.")
        return float((self.unit.pull(self.score)[l1 > 0] / l1[l1 > 0]).max()) * CLEAR_OF_ENTRY or 1.0

    def _guess(self, alpha: float) -> Floats:
        """For the working set: along the line through the two stages before, but not through 0."""
        known = [each for each in self.trail if each[0] > alpha]
        at = self.descent.narrow.positions
        if len(known) < 2:
            return self.descent.working[at]
        (first, earlier), (last, latest) = ((strength, working[at]) for strength, working in known[-2:])
        guess = latest + (latest - earlier) * min(np.log(alpha / last) / np.log(last / first), 1)
        return np.where(guess * latest > 0, guess, 0.0).clip(self.unit.lower[at], self.unit.upper[at])

    def _solve(self, alpha: float) -> Estimate:
        """Over the working set."""
        descent = self.descent
        descent.terms = self.unit.times(alpha)
        guess = descent.narrow.spread(self._guess(alpha))
        run = None
        if self.score is None:
            run = minimise(descent)
            self.score = descent.score()
        elif descent.matrix_free is not None:
            descent.working = descent.working if descent.has_edge else guess
        elif not descent.barrier:
            run = descent.resume(self.loop, guess)
        if run is None:
            descent.iterations = 0
            run = descent.descend()
        self.trail = [*(each for each in self.trail if each[0] > alpha), (alpha, descent.working)][-2 - LONGEST_BATCH :]
        return without_covariance(descent, run.sums, self.penalty, None if self.with_df else np.nan)

    def follow(self, alphas: Floats) -> Iterator[Estimate]:
        """The strengths are positive, and decrease."""
        if self.problem.family._is_open:
            yield from self._follow_alternating(alphas)
            return
        done = 0
        if self.descent.is_screened:
            for estimate in self._follow_screened(alphas):
                done += 1
                yield estimate
        if done < len(alphas):
            self.descent.choose(self.descent.width_mask(True))
            yield from map(self._solve, alphas[done:].tolist())

    def _follow_alternating(self, alphas: Floats) -> Iterator[Estimate]:
        problem = self.problem
        family = self.family
        for alpha in alphas.tolist():
            estimate = solve_alternating(problem, replace(self.penalty, alpha=alpha), self.bounds, family)
            yield estimate
            problem = replace(problem, control=replace(problem.control, start=estimate.finite))
            family = estimate.family

    def _follow_screened(self, alphas: Floats) -> Iterator[Estimate]:
        """Solve several stages on one working set, then check them in one product with X (Qian et al. 2020).

        This stops early if so many columns are needed that working on all is quicker.
        """
        descent = self.descent
        done = 0
        if self.score is None:
            yield self._solve(float(alphas[0]))
            done = 1
        assert self.score is not None
        known = [(float(alphas[0]), self.score)]
        missed = descent.width_mask(False)
        size, head = self.problem.source.sample(descent.basis).data.shape
        may_take_all = size * head < min(LARGEST_MATRIX, self.problem.source.n * head)
        most = MOST_SCREENED * len(missed) if may_take_all else np.inf
        while done < len(alphas) and np.count_nonzero(descent.needed) < most:
            ahead = alphas[done : done + (1 if descent.has_edge else LONGEST_BATCH)]
            chosen, batch = plan_batch(self.unit, descent.basis.layout, ahead, descent.needed | missed, known)
            descent.choose(chosen)
            found = [self._solve(alpha) for alpha in batch.tolist()]
            workings = np.array([working for _, working in self.trail[-len(batch) :]])
            scores = scores_at(descent, workings)
            pressures = pressure_on(self.unit, scores, descent.basis.layout)
            pressures /= batch[:, None]
            pressures[:, chosen] = 0
            passed = int(np.argmax(np.r_[(pressures > 1 + SLACK).any(axis=1), True]))
            yield from found[:passed]
            known = [*(each for each in known if each[0] > batch[0]), *zip(batch[: passed + 1], scores, strict=False)]
            known = known[-1 - TREND :]
            done = done + passed
            if passed < len(batch):
                descent.working = workings[passed]
                kept = descent.needed if passed else chosen
                missed = with_strongest(kept, pressures[passed], 1 + SLACK, FEWEST_ADDED + int(kept.sum()))
            else:
                missed = descent.width_mask(False)
