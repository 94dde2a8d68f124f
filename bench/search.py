"""Find each peer's best tolerance and threads, drop the hopeless early, and remember what was found."""

import hashlib
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from typing import Any

from bench.machine import BUSY, CORES, LoadMeter
from bench.options import Options
from bench.timing import Contender, Effort, Setting, Trial, trial

SLACK = 0.01  # of deviance, above the lowest
THREADS = list(dict.fromkeys([(1, CORES), (CORES, 1), (CORES, CORES), (1, 1)]))  # (BLAS, OpenMP and rayon)
_HOPELESS = 2.5  # times the best so far
CONTENDING = 1.7
_COLD_START = 1.0  # seconds allowed for what only a first call pays
_LONGEST = 600.0


class Search:
    effort = Effort(repeats=2, seconds=0.2, patience=1.0)

    def __init__(self, problem: Any, slack: float = SLACK) -> None:
        self.problem = problem
        self.slack = slack
        self.trials: dict[tuple[str, Setting], Trial] = {}

    @property
    def lowest(self) -> float:
        return min((found.deviance for found in self.trials.values()), default=math.inf)

    def accurate(self, found: Trial) -> bool:
        return math.isfinite(found.deviance) and found.deviance <= self.lowest + self.slack

    def ranking(self) -> list[Trial]:
        return sorted(filter(self.accurate, self.trials.values()), key=lambda found: found.value)

    def best(self) -> float:
        return next((found.value for found in self.ranking()), math.inf)

    def limit(self) -> float:
        return min(_HOPELESS * self.best() + _COLD_START, _LONGEST)

    def attempt(self, peer: Contender, setting: Setting) -> Trial:
        if (peer.name, setting) not in self.trials:
            limit = self.limit()
            found = self.trials[peer.name, setting] = trial(peer, self.problem, setting, self.effort, limit)
            outcome = f"{found.value:.4g} s, deviance +{found.deviance - self.lowest:.2g}"
            outcome = found.error or (outcome if math.isfinite(found.value) else f"stopped at {limit:.1f} s")
            print(f"    {peer.name} ({setting}): {outcome}", file=sys.stderr)
        return self.trials[peer.name, setting]

    def tune(self, peer: Contender) -> None:
        """Tighten until accurate. Accuracy does not depend on threads, so each choice resumes where the last ended."""
        ladder, promise = list(peer.tolerances), math.inf
        for tried, threads in enumerate(THREADS if peer.threaded else [(None, None)]):
            if tried >= 2 and promise > CONTENDING * self.best():
                return  # it has had all cores in each of its pools
            while ladder:
                found = self.attempt(peer, Setting(ladder[0], *threads))
                if self.accurate(found) or (not found.error and found.value > _HOPELESS * self.best()):
                    promise = min(promise, found.value)
                    break
                ladder.pop(0)
        self.try_half_a_decade_looser(peer)

    def try_half_a_decade_looser(self, peer: Contender) -> None:
        found = next((found for found in self.ranking() if found.name == peer.name), None)
        if found and found.setting.tolerance and found.setting.tolerance in peer.tolerances[1:]:
            self.attempt(peer, replace(found.setting, tolerance=3 * found.setting.tolerance))

    def broken(self) -> list[Trial]:
        """One error of each peer that never ran without one."""
        working = {found.name for found in self.trials.values() if not found.error}
        return list({found.name: found for found in self.trials.values() if found.name not in working}.values())

    def disqualified(self, peers: Sequence[Contender]) -> list[Trial]:
        """Fits at a peer's tightest tolerance that would have been the fastest, had they been accurate. One a peer."""
        tightest = {peer.name: peer.tolerances[-1] for peer in peers}
        faster = (found for found in self.trials.values() if found.value < self.best())
        return list({found.name: found for found in faster if found.setting.tolerance == tightest[found.name]}.values())

    def run(self, peers: Sequence[Contender]) -> None:
        # One tight fit sets the lowest deviance. Should another fall below it, earlier verdicts are reopened.
        for peer in peers:
            threads = THREADS[0] if peer.threaded else (None, None)
            if self.accurate(self.attempt(peer, Setting(peer.tolerances[-1], *threads))):
                break
        settled = -1
        while settled < len(self.trials):
            settled = len(self.trials)
            for peer in peers:
                self.tune(peer)


def _fingerprint(peers: Sequence[Contender]) -> str:
    """Changes when a peer joins, leaves or is upgraded."""
    versions = []
    for peer in peers:
        package = peer.module.partition(".")[0]
        found = metadata.distributions(name={"sklearn": "scikit-learn"}.get(package, package))
        versions.append((peer.name, [distribution.version for distribution in found]))
    return hashlib.sha256(repr(sorted(versions)).encode()).hexdigest()[:8]


def _read_cache(options: Options) -> dict[str, Any]:
    return dict(json.loads(options.cache.read_text())) if options.cache.exists() else {}


@dataclass(frozen=True)
class Tuning:
    ranking: list[Trial]  # the accurate settings, fastest first
    notes: list[str]  # every reason to think that a peer was not at its best
    is_remembered: bool = False


def _restore(saved: dict[str, Any]) -> Tuning:
    ranking = [Trial(**{**found, "setting": Setting(**found["setting"])}) for found in saved["ranking"]]
    return Tuning(ranking, saved["notes"], is_remembered=True)


def tuning(name: str, peers: Sequence[Contender], problem: Any, options: Options, slack: float = SLACK) -> Tuning:
    """From the cache, or by a search that fills it.

    Tolerances belong to one draw of the data, but being hopeless does not: a new draw searches among the contending.
    """
    key = f"{name} | scale {options.scale} | {CORES} cores | peers {_fingerprint(peers)}"
    draw = f"seed {options.seed}" + ", similar" * options.similar
    draws = {} if options.retune else _read_cache(options).get(key, {})
    if draw in draws:
        return _restore(draws[draw])
    if options.only_glmcore:
        return Tuning([], [])
    notes = []
    if draws:
        full = _restore(next(iter(draws.values())))
        contending = {found.name for found in full.ranking if found.value <= CONTENDING * full.ranking[0].value}
        peers, notes = [peer for peer in peers if peer.name in contending], full.notes

    search, load = Search(problem, slack), LoadMeter()
    search.run(peers)
    notes += [f"{found.name} could not run: {found.error}" for found in search.broken()]
    notes += [
        f"{found.name} was faster, but its deviance is {found.deviance - search.lowest:.3g} above the lowest"
        for found in search.disqualified(peers)
    ]
    if load.share() > BUSY:
        notes.append("the peers were tuned on a busy machine, which handicaps threads; use --retune")
    result = Tuning(search.ranking(), list(dict.fromkeys(notes)))
    if result.ranking:
        cache = _read_cache(options)  # again: another run may have added to it during the search
        cache[key] = {**draws, draw: asdict(result)}
        options.cache.parent.mkdir(parents=True, exist_ok=True)
        options.cache.write_text(json.dumps(cache, indent=1))
    return result
