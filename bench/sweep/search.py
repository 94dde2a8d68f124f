"""The benchmark's search for each peer's best setting, cut down for data that are seen once."""

import math
from collections.abc import Sequence
from typing import Any

from bench.search import CONTENDING, SLACK, THREADS, Search
from bench.timing import Contender, Effort, Setting, Trial, trial

_HOPELESS = 2.0  # times the best so far
_COLD_START = 0.3
_QUICK = 0.5  # seconds, below which a finalist tries every choice of threads
_WIDE = 100  # columns, from which BLAS does most of any peer's work
SETTLED = 0.3  # seconds of repeats: setting BLAS's threads after a fork starts workers, which spin for the first 0.1
_FINAL = Effort(repeats=3, seconds=SETTLED, patience=1.0, pause=0.0)


class QuickSearch(Search):
    # No pause: the last child's workers died with it. A quick call is repeated, to get past its cold start.
    effort = Effort(repeats=2, seconds=0.01, patience=_COLD_START, pause=0.0)

    def __init__(self, problem: Any, columns: int, known: float, patience: float) -> None:
        """`known` is glmcore's deviance, which spares the search a tight fit."""
        super().__init__(problem)
        self.columns, self.known, self.patience = columns, known, patience

    @property
    def lowest(self) -> float:
        return min(self.known, super().lowest)

    def limit(self) -> float:
        return min(_HOPELESS * self.best() + _COLD_START, self.patience)

    def _likely_threads(self, peer: Contender) -> tuple[int, int]:
        in_blas = peer.module.startswith("statsmodels") or (peer.module.startswith("sk") and self.columns >= _WIDE)
        return THREADS[in_blas % len(THREADS)]

    def tune(self, peer: Contender) -> None:
        """Bisect the tolerances. Once there is a time to beat, the loosest goes first: it exposes the hopeless."""
        ladder, errors = list(peer.tolerances), 0
        place = 0 if math.isfinite(self.best()) else len(ladder) // 2
        while ladder and errors < 2:
            found = self.attempt(peer, Setting(ladder[place], *self._likely_threads(peer)))
            errors += bool(found.error)
            stopped = not found.error and math.isinf(found.value)
            if self.accurate(found) or stopped or (not found.error and found.value > _HOPELESS * self.best()):
                ladder = ladder[:place]
            else:
                ladder = ladder[place + 1 :]
            place = 0 if stopped else (len(ladder) - 1) // 2

    def _leaders(self) -> list[Trial]:
        """The best setting of the fastest peer, and of a close second."""
        best = {found.name: found for found in reversed(self.ranking())}
        return sorted((t for t in best.values() if t.value <= CONTENDING * self.best()), key=lambda t: t.value)[:2]

    def fastest(self, peers: Sequence[Contender]) -> Trial | None:
        named = {peer.name: peer for peer in peers}
        for peer in peers:
            self.tune(peer)
        for found in self._leaders():
            for threads in THREADS if found.value < _QUICK else THREADS[:2]:
                self.attempt(named[found.name], Setting(found.setting.tolerance, *threads))
            self.try_half_a_decade_looser(named[found.name])
        again = [
            trial(named[found.name], self.problem, found.setting, _FINAL)
            for found in self._leaders()
            if found.value < _FINAL.patience
        ]
        return min([*self.ranking(), *filter(self.accurate, again)], key=lambda found: found.value, default=None)

    def undercut(self) -> float:
        """How far a peer's deviance fell below glmcore's, if by more than the slack."""
        return gap if SLACK < (gap := self.known - self.lowest) < math.inf else 0.0

    def was_cut_short(self) -> bool:
        """No peer was accurate, and one ran out of time: the patience is then a lower bound."""
        return not self.ranking() and any(math.isinf(t.value) and not t.error for t in self.trials.values())
