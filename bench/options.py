"""What a run was asked to do, and the sizes and random numbers that follow from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

_FEWEST_SCALED_ROWS = 5_000
_JITTER = 1.4


class Skipped(Exception):
    """A workload needs something that this machine lacks; the message says what."""


@dataclass(frozen=True)
class Options:
    seed: int
    scale: float
    similar: bool
    retune: bool
    only_glmcore: bool
    only_peers: bool
    fremtpl2: Path
    cache: Path

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def rows(self, n: int) -> int:
        return self._jittered(max(round(n * self.scale), min(n, _FEWEST_SCALED_ROWS)))

    def columns(self, p: int) -> int:
        return self._jittered(p)

    def _jittered(self, size: int) -> int:
        if not self.similar:
            return size
        return round(size * float(_JITTER ** np.random.default_rng([self.seed, size]).uniform(-1, 1)))
