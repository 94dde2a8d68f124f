"""Repeating a trial until each test's rate of false rejections is known to lie on one side of its limit."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np

import glmcore

LEVEL = 0.05
AMPLE_DF = 30  # residual degrees of freedom, or clusters
AMPLE_LIMIT = 0.07
SCANT_LIMIT = 0.10
SURE = 2.58  # Monte Carlo standard errors, which is 99% confidence
ROUND = 200  # trials between looks at the rates
SELDOM = 0.1  # a test that is silent in fewer of its trials is not pursued
MOST_TRIALS = 3000  # which measure a rate of 7% to within 1.2%


@dataclass(frozen=True)
class Study:
    """One row of the table.

    `draw(rng)` makes one trial, such as a fit to null data. Each of `tests` takes that trial, and returns `rejects` or
    `misses` of one or more true hypotheses.
    """

    group: str  # the studies of a group share a table
    name: str
    df: float  # residual degrees of freedom, or clusters
    draw: Callable[[np.random.Generator], Any]
    tests: Mapping[str, Callable[[Any], Any]]

    @property
    def limit(self):
        return AMPLE_LIMIT if self.df >= AMPLE_DF else SCANT_LIMIT


def rejects(pvalues):
    """1 for each test that rejects, 0 for one that does not, and NaN where there is no test."""
    return np.where(np.isnan(pvalues), np.nan, np.less(pvalues, LEVEL))


def heed(notes):
    """If a note says that its result rejects too often, count the trial as one that warned."""
    if any("too often" in note for note in notes):
        warnings.warn("The result has a caution.", glmcore.GLMWarning, stacklevel=1)


def heeded(table):
    heed(table.notes)
    return table


def misses(lower, upper, truth):
    """The same for intervals."""
    return np.where(np.isnan(lower) | np.isnan(upper), np.nan, (truth < lower) | (truth > upper))


@dataclass
class Tally:
    """What one test did in each trial. It is judged by the trials in which it gave no warning."""

    limit: float
    rejected: list[int] = field(default_factory=list)
    answered: list[int] = field(default_factory=list)
    warned: list[bool] = field(default_factory=list)  # that the answer is not to be trusted

    def add(self, outcomes, warned):
        self.rejected.append(int(np.sum(outcomes == 1)))
        self.answered.append(int(np.sum(~np.isnan(outcomes))))
        self.warned.append(warned)

    @property
    def rate(self):
        """The share of all answers that reject."""
        return sum(self.rejected) / max(sum(self.answered), 1)

    @property
    def is_warned(self):
        """Whether most trials came with a warning."""
        return bool(np.mean(self.warned) > 0.5)

    def silent_rate(self):
        """The rate without a warning, and its Monte Carlo margin, which lets one trial's answers be dependent."""
        rejected, answered = np.array([self.rejected, self.answered])[:, ~np.array(self.warned)]
        total = max(answered.sum(), 1)
        rate = rejected.sum() / total
        between = np.sum((rejected - rate * answered) ** 2) / total**2
        return rate, SURE * np.sqrt(max(between, self.limit * (1 - self.limit) / total))

    @property
    def is_settled(self):
        rate, margin = self.silent_rate()
        return abs(rate - self.limit) > margin or np.mean(self.warned) > 1 - SELDOM or not any(self.answered)

    @property
    def is_over(self):
        """Whether the test rejects too often, and surely does so in silence."""
        rate, margin = self.silent_rate()
        return self.rate > self.limit and rate - self.limit > margin


def run(study, most_trials=MOST_TRIALS, seed=0):
    """A tally for each of the study's tests. One that is settled is left out of later trials."""
    rng = np.random.default_rng([seed, crc32(f"{study.group} {study.name}".encode())])
    tallies = {name: Tally(study.limit) for name in study.tests}
    unsettled = list(tallies)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for count in range(1, most_trials + 1):
            trial = study.draw(rng)
            for name in unsettled:
                caught.clear()
                outcomes = _outcomes(study.tests[name], trial)
                tallies[name].add(outcomes, any(each.category is glmcore.GLMWarning for each in caught))
            if count % ROUND == 0 and not (unsettled := [name for name in unsettled if not tallies[name].is_settled]):
                break
    return tallies


def _outcomes(test, trial):
    try:
        return np.asarray(test(trial))
    except (glmcore.InputError, glmcore.ConvergenceError):  # A refusal is no answer.
        return np.array(np.nan)
