"""The two kinds of workload that suites are made of. Each runs to one row of the report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.machine import Machine
from bench.options import Options
from bench.search import SLACK, tuning
from bench.timing import Contender, Effort, Trial, trial

_CLOSE = 1.25  # settings within this factor of the fastest are timed again beside it


@dataclass
class Row:
    name: str
    target: float
    at_most: bool = False  # the ratio is glmcore's cost over the rival's, not its speed-up
    unit: str = "s"
    shape: str = ""
    ours: float = math.nan
    theirs: float = math.nan
    rival: str = ""
    setting: str = ""
    limit: float = math.nan
    failed: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.at_most else self.theirs / self.ours

    @property
    def verdict(self) -> str:
        if self.failed:
            return "FAILED"
        if math.isnan(self.ratio):
            return ""
        return "met" if (self.ratio <= self.target if self.at_most else self.ratio >= self.target) else "missed"

    def fail(self, reason: str) -> None:
        self.failed = True
        self.notes.append(reason)

    def value_of(self, found: Trial) -> float:
        if found.error:
            self.fail(f"{found.name}: {found.error}")
        return math.nan if found.error else found.value


@dataclass(frozen=True)
class Race:
    """glmcore is to be `target` times as fast as the fastest of `peers`. List a quick, exact peer first."""

    name: str
    problem: Callable[[Options], Any]
    glmcore: Contender
    peers: Sequence[Contender]
    target: float
    has_limit: bool = True  # false where the call is not one fit
    slack: float = SLACK  # how far above the lowest deviance a result still counts

    def run(self, options: Options, machine: Machine) -> Row:
        problem = self.problem(options)
        row = Row(self.name, self.target, shape=problem.shape)
        if self.has_limit:
            row.limit = machine.limit(problem.work)
        peers = {peer.name: peer for peer in self.peers if peer.supports(problem)}
        tuned = tuning(self.name, list(peers.values()), problem, options, self.slack)
        ranking, row.notes = tuned.ranking, tuned.notes
        lowest = min((found.deviance for found in ranking), default=math.inf)

        if not options.only_peers:
            ours = trial(self.glmcore, problem)
            row.ours = row.value_of(ours)
            if not ours.error and ours.deviance > lowest + self.slack:
                row.fail(f"glmcore's deviance is {ours.deviance - lowest:.3g} above the lowest")
            if ranking and ours.deviance < lowest - self.slack:
                row.notes.append(f"the best peer's deviance is {lowest - ours.deviance:.3g} above glmcore's")

        if not ranking:
            if not options.only_glmcore:
                row.fail("no peer finished")
            return row
        was_just_timed = not tuned.is_remembered and ranking[0].value > Effort.patience  # It gets only one call.
        if options.only_glmcore or was_just_timed:
            fastest = ranking[0]
        else:
            timed = (trial(peers[found.name], problem, found.setting) for found in _finalists(ranking))
            fastest = min(timed, key=lambda found: found.value)
            if not fastest.error and fastest.deviance > lowest + self.slack:
                row.fail("the remembered search does not fit these data; run with --retune")
        row.theirs, row.setting = row.value_of(fastest), str(fastest.setting)
        row.rival = fastest.name + " (remembered)" * options.only_glmcore
        return row


def _finalists(ranking: list[Trial]) -> list[Trial]:
    """The fastest setting and one close to it: another peer's if there is one, else other threads."""
    first = ranking[0]
    close = [found for found in ranking[1:] if found.value <= _CLOSE * first.value]
    return [first, *sorted(close, key=lambda found: found.name == first.name)[:1]]


@dataclass(frozen=True)
class Budget:
    """glmcore is to cost at most `target` times `baseline`. Both run at their defaults, so nothing is searched."""

    name: str
    problem: Callable[[Options], Any]
    glmcore: Contender
    baseline: Contender
    target: float
    unit: str = "s"
    effort: Effort = field(default_factory=lambda: Effort(repeats=5))

    def run(self, options: Options, machine: Machine) -> Row:
        row = Row(self.name, self.target, at_most=True, unit=self.unit, rival=self.baseline.name)
        if not options.only_peers:
            problem = self.problem(options)
            row.shape = problem.shape if problem else ""
            row.ours = row.value_of(trial(self.glmcore, problem, effort=self.effort))
            row.theirs = row.value_of(trial(self.baseline, problem, effort=self.effort))
        return row
