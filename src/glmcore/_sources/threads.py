"""Sharing ranges of rows among threads, with BLAS held at one thread meanwhile."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: list[int]) -> None:
    from threadpoolctl import OpenBLASController

    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()  # or any other thread's request would be ignored


def _limit_own_blas() -> None:
    """MKL, and libraries on OpenMP, keep a limit for each thread."""
    for library in _blas_libraries():
        if getattr(library, "threading_layer", None) != "pthreads":
            library.set_num_threads(1)


class _SerialBlas:
    """While anyone is inside, BLAS has one thread: nested threads are slow, and change the order of sums.

    Entering gives the number of threads that the host allows: its usable cores, or its limit on BLAS if lower.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        self.holders = 0
        self.found: list[int] = []

    def __enter__(self) -> int:
        with self.lock:
            if self.holders == 0:
                self.found = [library.get_num_threads() or 1 for library in _blas_libraries()]
                _set_blas_threads([1] * len(self.found))
            self.holders += 1
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min([cores, *self.found])

    def __exit__(self, *_: object) -> None:
        with self.lock:
            if self.holders == 1:
                _set_blas_threads(self.found)
            self.holders = max(self.holders - 1, 0)

    def after_fork(self) -> None:
        """The holders and the pool's threads stayed in the parent."""
        self.lock, self.holders = Lock(), min(self.holders, 1)
        self.__exit__()
        pool.cache_clear()


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), "glmcore", _limit_own_blas)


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
