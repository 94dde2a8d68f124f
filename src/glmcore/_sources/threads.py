"""Sharing ranges of rows among threads, with BLAS held at one thread meanwhile."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock, get_ident
from typing import Any, TypeVar

T = TypeVar("T")


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: list[int]) -> None:
    from threadpoolctl import OpenBLASController

    # threadpoolctl silently ignores every thread but the last that set a limit, which may be the host's or ours.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def limit_own_blas() -> None:
    """MKL, and libraries on OpenMP, keep a limit for each thread."""
    for library in _blas_libraries():
        if getattr(library, "threading_layer", None) != "pthreads":
            library.set_num_threads(1)


class _SerialBlas:
    """While anyone is inside, BLAS has one thread: nested threads are slow, and change the order of sums.

    Entering gives the number of threads to use: the usable cores, or the host's limit on BLAS if that is lower,
    shared among the threads that are inside.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.holders: list[int] = []  # a thread's identity, once for each time that it has entered
        self.found: list[int] = []

    def __enter__(self) -> int:
        with self.lock:
            if not self.holders:
                self.found = [library.get_num_threads() or 1 for library in _blas_libraries()]
                _set_blas_threads([1] * len(self.found))
            self.holders.append(get_ident())
            callers = len(set(self.holders))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(min([cores, *self.found]) // callers, 1)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders.remove(get_ident())
            if not self.holders:
                _set_blas_threads(self.found)

    def after_fork(self) -> None:
        """The other holders and the pool's threads stayed in the parent."""
        was_held, self.lock = bool(self.holders), Lock()
        self.holders = [holder for holder in self.holders if holder == get_ident()]
        if was_held and not self.holders:
            _set_blas_threads(self.found)
        pool.cache_clear()


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), "glmcore", limit_own_blas)


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)


def share(task: Callable[[int], T], count: int, threads: int, add: Callable[[T, T], T]) -> T:
    """task(0) + ... + task(count - 1), always added in that order, whichever thread runs each.

    The calling thread works too, so it meets Ctrl-C between tasks. Any error stops the others after their task.
    """
    waiting = list(range(count - 1, -1, -1))
    finished: dict[int, T] = {}
    total: list[T] = []
    added = 0
    lock = Lock()

    def work() -> None:
        nonlocal added
        try:
            while True:
                with lock:
                    if not waiting:
                        return
                    index = waiting.pop()
                finished[index] = task(index)
                with lock:
                    while added in finished:
                        part = finished.pop(added)
                        total[:] = [add(total[0], part) if total else part]
                        added += 1
        except BaseException:
            with lock:
                waiting.clear()
            raise

    helpers = [pool().submit(work) for _ in range(min(threads, count) - 1)]
    try:
        work()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return total[0]
