"""Two costs that a clock around a call does not show: peak memory, and the time to import."""

import ctypes
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.timing import Measured

_IMPORT = """
import sys, time
start = time.perf_counter()
import {}
print(time.perf_counter() - start, *(name for name in ("pandas", "scipy.stats") if name in sys.modules))
"""


def _peak_resident_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def extra_megabytes(run: Callable[[], object]) -> float:
    """Resident memory, unlike tracemalloc, includes what the kernel allocates in C."""
    ctypes.CDLL(None).malloc_trim(0)  # or freed pages would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak_resident_mb()
    run()
    return _peak_resident_mb() - before


def fresh_import(module: str) -> Measured:
    """The time in a new interpreter, and the heavy libraries that came with the module."""
    seconds, *heavy = subprocess.check_output([sys.executable, "-c", _IMPORT.format(module)], text=True).split()
    return Measured(float(seconds), heavy)
