"""Time one contender in a process of its own.

A forked child shares the data without a copy, can be stopped at a time limit, and takes its spinning workers with it.
OpenMP and rayon pools do not survive a fork, so the parent imports the contenders but never runs one.
"""

import importlib
import math
import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Measured:
    """Returned by a call that takes its own measurement, which then replaces the time of the whole call."""

    value: float
    result: Any = None


@dataclass(frozen=True)
class Call:
    """`run` is timed. The others get its result afterwards; `check` raises if the answer is wrong."""

    run: Callable[[], Any]
    deviance: Callable[[Any], float] = lambda result: 0.0
    check: Callable[[Any], None] = lambda result: None
    details: Callable[[Any], Any] = lambda result: None


@dataclass(frozen=True)
class Contender:
    name: str
    module: str  # imported before the fork, so that it is imported once
    prepare: Callable[[Any, Any], Call]  # (problem, tolerance); runs in the child, untimed
    tolerances: tuple[float | None, ...] = (None,)  # loosest first
    supports: Callable[[Any], bool] = lambda problem: True
    threaded: bool = True


@dataclass(frozen=True)
class Setting:
    """None leaves the library's default."""

    tolerance: float | None = None
    blas: int | None = None
    pool: int | None = None  # OpenMP and rayon

    def __str__(self) -> str:
        tolerance = [f"tol {self.tolerance:.0e}"] if self.tolerance else []
        return ", ".join(tolerance + ([f"threads {self.blas}/{self.pool}"] if self.blas else []))


@dataclass(frozen=True)
class Effort:
    """Repeat until both `repeats` and `seconds` are reached, or until `patience` seconds have gone."""

    repeats: int = 3
    seconds: float = 1.0
    patience: float = 5.0
    pause: float = 0.2  # before the first call: an idle BLAS worker spins for about 0.1 s
    clock: Callable[[], float] = time.perf_counter


@dataclass(frozen=True)
class Trial:
    name: str
    setting: Setting
    value: float = math.inf  # the best of the repeats: seconds, unless the call measures something else
    deviance: float = math.inf
    error: str | None = None
    details: Any = None


def decades(loosest: int, tightest: int) -> tuple[float, ...]:
    return tuple(10.0**power for power in range(loosest, tightest - 1, -1))


def timed(run: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> Measured:
    start = clock()
    result = run()
    return result if isinstance(result, Measured) else Measured(clock() - start, result)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


@cache
def _load(module: str) -> tuple[set[int], dict[str, str]]:
    """Import a module, and undo what that did to the cores and the environment. Returns those, for its own trials.

    adelie binds OpenMP's threads to cores, which would leave every later contender with one.
    """
    cores, environment = os.sched_getaffinity(0), dict(os.environ)
    importlib.import_module(module)
    own = os.sched_getaffinity(0), dict(os.environ.items() - environment.items())
    os.sched_setaffinity(0, cores)
    os.environ.clear()
    os.environ.update(environment)
    return own


def trial(
    contender: Contender,
    problem: Any,
    setting: Setting = Setting(),
    effort: Effort = Effort(),
    limit: float | None = None,
) -> Trial:
    """A first call that outlasts `limit` seconds gives an infinite value and no error."""
    try:
        _load(contender.module)
    except ImportError as error:
        return Trial(contender.name, setting, error=str(error))
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(sender, contender, problem, setting, effort))
    child.start()
    assert child.pid is not None
    os.setpgid(child.pid, child.pid)  # a group of its own, so that the programs it starts end with it
    sender.close()
    try:
        while not isinstance(message := receiver.recv(), Trial):
            if message == "prepared" and not receiver.poll(limit):
                return Trial(contender.name, setting)
        return message
    except EOFError:
        return Trial(contender.name, setting, error="its process died")
    finally:
        os.killpg(child.pid, signal.SIGKILL)
        child.join()


def _child(sender: Connection, contender: Contender, problem: Any, setting: Setting, effort: Effort) -> None:
    warnings.simplefilter("ignore")  # loose tolerances draw warnings; the deviance is the judge
    os.dup2(2, 1)  # standard output is for the table
    cores, variables = _load(contender.module)
    os.sched_setaffinity(0, cores)
    os.environ.update(variables)
    if setting.pool:
        os.environ["RAYON_NUM_THREADS"] = str(setting.pool)
    try:
        call = contender.prepare(problem, setting.tolerance)
        if setting.blas:
            threadpool_limits({"blas": setting.blas, "openmp": setting.pool})
        time.sleep(effort.pause)
        sender.send("prepared")
        start = time.perf_counter()
        first = timed(call.run, effort.clock)
        sender.send("called")
        best, repeats = first.value, 1
        while (spent := time.perf_counter() - start) < effort.patience and (
            repeats < effort.repeats or spent < effort.seconds
        ):
            best, repeats = min(best, timed(call.run, effort.clock).value), repeats + 1
        call.check(first.result)
        deviance = call.deviance(first.result)
        deviance = math.inf if math.isnan(deviance) else deviance
        sender.send(Trial(contender.name, setting, best, deviance, details=call.details(first.result)))
    except Exception as error:
        sender.send(Trial(contender.name, setting, error=describe(error)))
