"""This machine's limits, and how much of it other programs are using."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import psutil

from bench.problems import Work
from bench.timing import Call, Contender, Effort, trial

CORES = len(os.sched_getaffinity(0))
BUSY = 0.1  # the share of the machine that other programs may take before a timing is suspect
_READ_BYTES = 400_000_000  # far beyond any cache
_GEMM_ORDER = 1500


@dataclass(frozen=True)
class Machine:
    bytes_per_second: float
    flops: float

    @classmethod
    def measure(cls, clock: Callable[[], float] = time.perf_counter) -> "Machine":
        def read(problem: None, tolerance: None) -> Call:
            vector = np.ones(_READ_BYTES // 8)
            return Call(lambda: vector @ vector)

        def gemm(problem: None, tolerance: None) -> Call:
            a, b, out = np.ones((3, _GEMM_ORDER, _GEMM_ORDER))
            return Call(lambda: np.matmul(a, b, out=out))

        effort = Effort(seconds=0.7, clock=clock)
        seconds = [trial(Contender("BLAS", "numpy", f), None, effort=effort).value for f in (read, gemm)]
        return cls(_READ_BYTES / seconds[0], 2 * _GEMM_ORDER**3 / seconds[1])

    def limit(self, work: Work) -> float:
        return work.bytes / self.bytes_per_second + work.flops / self.flops

    def __str__(self) -> str:
        return f"{CORES} cores; memory {self.bytes_per_second / 1e9:.0f} GB/s; dgemm {self.flops / 1e9:.0f} GFLOP/s"


class LoadMeter:
    """The share of the machine that other programs have taken since the meter was made."""

    def __init__(self) -> None:
        self._start, self._used = time.perf_counter(), self._others()

    @staticmethod
    def _others() -> float:
        everyone = psutil.cpu_times()
        return float(everyone.user + everyone.nice + everyone.system + everyone.steal) - sum(os.times()[:4])

    def share(self) -> float:
        return (self._others() - self._used) / (time.perf_counter() - self._start) / (os.cpu_count() or 1)
