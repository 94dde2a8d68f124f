"""How much memory this process may use."""

import os
import sys

from .cgroups import memory_limit

UNKNOWN_MEMORY = 2**36  # bytes; generous, since a guess should not refuse a fit
SHARE_HELD = 0.25  # the most that is persisted unasked where nothing can spill to disk
_ALL_PAGES = 0  # columns of /proc/self/statm
_DATA_PAGES = 5


def _left_by_ulimit() -> list[int]:
    """Return what `ulimit -v` and `ulimit -d` leave. They count mapped pages, and the libraries map hundreds of MB."""
    import resource

    left = []
    for kind, column in ((resource.RLIMIT_AS, _ALL_PAGES), (resource.RLIMIT_DATA, _DATA_PAGES)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            with open("/proc/self/statm") as pages:
                left.append(limit - int(pages.read().split()[column]) * resource.getpagesize())
    return left


def usable_memory() -> float:
    """Return the machine's memory in bytes, or less under a container's limit or `ulimit`."""
    if sys.platform == "win32":
        return UNKNOWN_MEMORY
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, memory_limit(), *_left_by_ulimit()) if sys.platform == "linux" else physical


def is_easily_held(size: float | None) -> bool:
    """Whether so many bytes, if their number is known, may be kept in memory unasked."""
    return size is not None and size < SHARE_HELD * usable_memory()
