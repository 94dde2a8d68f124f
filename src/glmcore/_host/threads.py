"""How many threads a fit may use, and holding BLAS at one thread meanwhile."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from math import ceil
from threading import Lock, get_ident
from typing import Any

from .cgroups import cpu_limit

Limits = dict[Any, int]  # the threads of each of threadpoolctl's libraries
VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def _is_per_thread(library: Any) -> bool:
    """MKL, and OpenBLAS on OpenMP, keep a limit for each thread, which no other thread can set or restore."""
    return bool(
        library.internal_api == "mkl" or (library.internal_api == "openblas" and library.threading_layer == "openmp")
    )


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """A library that was built without threads always reports one, which says nothing of the user's wish."""
    from threadpoolctl import ThreadpoolController

    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if getattr(library, "threading_layer", None) not in ("disabled", "sequential")
        and _is_per_thread(library) == per_thread
    ]


def _read_limits(per_thread: bool) -> Limits:
    return {library: library.get_num_threads() or 1 for library in _blas_libraries(per_thread)}


def _set_limits(limits: Limits) -> None:
    if not limits:
        return
    from threadpoolctl import OpenBLASController

    # threadpoolctl silently ignores every thread but the last that set a limit, which may be the host's or ours.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in limits.items():
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def limit_own_blas() -> None:
    """Give the calling thread a serial BLAS for good, where its limit is its own."""
    for library in _blas_libraries(True):
        library.set_num_threads(1)


def _limits_in_environment() -> list[int]:
    values = (os.environ.get(name, "").partition(",")[0].strip() for name in VARIABLES)  # OpenMP's may be a list
    return [int(value) for value in values if value.isdecimal() and int(value)]


def _usable_threads(found: Limits) -> int:
    """Where no BLAS can be asked, as Apple's Accelerate cannot, the environment tells the user's wish."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ceil(min(cores, cpu_limit(), *(found.values() or _limits_in_environment())))


@dataclass(slots=True)
class _Hold:
    """One thread's outermost `with serial_blas`."""

    watch: weakref.ref[Any] | None = None
    own: Limits = field(default_factory=dict)  # this thread's limits from before
    threads: int | None = None


def _stay(*_: object) -> None:
    """An inner `with` leaves the hold to the outermost."""


class _SerialBlas:
    """While anyone is inside, BLAS has one thread: nested threads are slow, and change the order of sums.

    Entering gives the number of threads to use: the usable cores, or the host's limit on BLAS if that is lower,
    shared among the threads that are inside.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.holds: dict[int, _Hold] = {}  # by the thread's identity
        self.shared: Limits = {}  # the whole process's limits from before

    @property
    def __exit__(self) -> Callable[..., None]:
        """Ctrl-C can land anywhere in entering or leaving, even before a `try`, so no handler can undo the hold.

        But `with` fetches this before it enters, and drops it however it ends. If the hold is then still there,
        its weak reference releases it.
        """
        thread = get_ident()
        if thread in self.holds:
            return _stay
        leave = partial(self._release, thread)
        hold = _Hold()
        hold.watch = weakref.ref(leave, partial(self._release, thread))
        self.holds[thread] = hold
        return leave

    def __enter__(self) -> int:
        hold = self.holds[get_ident()]
        if hold.threads is None:
            with self.lock:
                self.shared = self.shared or _read_limits(False)
                hold.own = _read_limits(True)
                found = self.shared | hold.own
                _set_limits(dict.fromkeys(found, 1))
            hold.threads = _usable_threads(found)
        return max(hold.threads // len(self.holds), 1)

    def _release(self, thread: int, *_: object) -> None:
        """This can be repeated after an interruption, since the hold goes last."""
        if thread not in self.holds:
            return
        with self.lock:
            _set_limits(self.holds[thread].own)
            if len(self.holds) == 1:
                _set_limits(self.shared)
                self.shared = {}
            del self.holds[thread]

    def after_fork(self) -> None:
        """The other holders stayed in the parent."""
        self.lock = Lock()
        self.holds = {thread: hold for thread, hold in self.holds.items() if thread == get_ident()}
        if not self.holds:
            _set_limits(self.shared)
            self.shared = {}


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)
