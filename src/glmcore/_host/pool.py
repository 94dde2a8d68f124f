"""The threads that help a fit, and the sharing of numbered tasks among them."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, TypeVar

from .threads import limit_own_blas, serial_blas

T = TypeVar("T")
LARGEST_POOL = max(32, os.cpu_count() or 1)  # room for several callers who each ask for more threads than cores

Jobs = SimpleQueue[Callable[[], None] | None]  # None ends the threads


def _serve(jobs: Jobs) -> None:
    limit_own_blas()
    for job in iter(jobs.get, None):
        job()
        del job  # which refers to the caller's rows
    jobs.put(None)


class _Pool:
    """ThreadPoolExecutor refuses work once the main thread has ended, and Ctrl-C can leave its semaphore locked."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.jobs: Jobs = SimpleQueue()
        self.threads: list[Thread] = []
        self.unfinished: set[Future[Any]] = set()

    def submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with self.lock:
            self.unfinished.add(future)
            self.jobs.put(partial(self._run, future, task, arguments))
            if len(self.threads) < min(len(self.unfinished), LARGEST_POOL):
                thread = Thread(target=_serve, args=[self.jobs], name="glmcore", daemon=True)
                thread.start()
                self.threads.append(thread)
        return future

    def _run(self, future: Future[T], task: Callable[..., T], arguments: tuple[Any, ...]) -> None:
        try:
            future.set_result(task(*arguments))
        except BaseException as error:
            future.set_exception(error)
        self.unfinished.remove(future)

    def stop(self) -> None:
        """End the threads when they have done their jobs. Later jobs start new ones."""
        with self.lock:
            threads = self.threads
            self.jobs.put(None)
            self.jobs = SimpleQueue()
            self.threads = []
        for thread in threads:
            thread.join()

    def before_fork(self) -> None:
        """Even an idle thread makes `os.fork` warn."""
        if not serial_blas.holds:
            self.stop()


pool = _Pool()
atexit.register(pool.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=pool.before_fork, after_in_child=partial(_Pool.__init__, pool))


def share(task: Callable[[int], T], count: int, threads: int, add: Callable[[T, T], T]) -> T:
    """task(0) + ... + task(count - 1), always added in that order, whichever thread runs each.

    The calling thread works too, so it meets Ctrl-C between tasks. Any error stops the others after their task.
    """
    waiting = list(range(count - 1, -1, -1))
    finished: dict[int, T] = {}
    total: list[T] = []
    errors: list[BaseException] = []
    added = 0
    lock = Lock()

    def work() -> None:
        nonlocal added
        while True:
            with lock:
                if errors or not waiting:
                    return
                index = waiting.pop()
            finished[index] = task(index)
            with lock:
                while added in finished:
                    part = finished.pop(added)
                    total[:] = [add(total[0], part) if total else part]
                    added += 1

    def assist(busy: Lock) -> None:
        with busy:
            try:
                work()
            except BaseException as error:
                errors.append(error)

    helpers = [Lock() for _ in range(min(threads, count) - 1)]
    try:
        for busy in helpers:
            pool.submit(assist, busy)
        work()
    finally:
        with lock:
            waiting.clear()
        for busy in helpers:
            with busy:  # A helper that has not woken is not waited for, and will find nothing to do.
                pass
    if errors:
        raise errors[0]
    return total[0]
