"""Data that are never all in one place: Parquet files, and a Dask array on two worker processes."""

import importlib
import logging
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import glmcore
from bench import datasets, ours
from bench.options import Options
from bench.problems import MatrixProblem
from bench.timing import Call, Contender, Effort, Measured, decades
from bench.workloads import Budget, Race

_NUMBERS, _LEVELS, _FILES = 10, (50, 20, 10, 5), 20
_TERMS = [f"x{j}" for j in range(_NUMBERS)] + [f"f{j}" for j in range(len(_LEVELS))]
_SLOPES = np.linspace(-0.1, 0.1, _NUMBERS)
_WORKERS = 2
_ONCE = Effort(repeats=1, seconds=0)


@dataclass(frozen=True)
class Files:
    paths: list[str]
    rows: int  # in each

    @property
    def shape(self) -> str:
        return f"{self.rows * len(self.paths):,} × {len(_TERMS)}"


def _write(path: Path, rows: int, seed: tuple[int, int]) -> None:
    """With PyArrow's defaults. The factors are plain text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(seed)
    X = datasets.correlated_columns(rng, rows, _NUMBERS, "F")
    columns, eta = list(X.T), X @ _SLOPES
    for count in _LEVELS:
        codes = rng.integers(count, size=rows)
        columns.append(pa.array([f"level{k:02}" for k in range(count)]).take(codes))
        eta += 0.3 * np.sin(codes)
    pq.write_table(pa.table([*columns, rng.poisson(np.exp(eta))], [*_TERMS, "y"]), path.with_suffix(".partial"))
    path.with_suffix(".partial").rename(path)


def _files(options: Options) -> Files:
    """Written once, by other processes, and kept for later runs. Then read, or whoever is first would pay the disk."""
    rows = options.rows(100_000_000) // _FILES
    folder = Path(tempfile.gettempdir(), f"glmcore-bench-{os.getuid()}", f"poisson-{rows}-{options.seed}")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{i:02}.parquet" for i in range(_FILES)]
    with ProcessPoolExecutor(_WORKERS, multiprocessing.get_context("fork")) as pool:
        for job in [pool.submit(_write, p, rows, (options.seed, i)) for i, p in enumerate(paths) if not p.exists()]:
            job.result()
    for path in paths:
        with path.open("rb") as file:
            while file.read(2**22):
                pass
    return Files(list(map(str, paths)), rows)


def _fit_files(files: Files) -> Any:
    import pyarrow.dataset as ds

    return ours.with_errors(glmcore.glm("y ~ " + " + ".join(_TERMS), ds.dataset(files.paths), "poisson"))


def _check_slopes(fit: Any) -> None:
    slopes = slice(1, 1 + _NUMBERS)
    if not np.abs((fit.coef[slopes] - _SLOPES) / fit.se[slopes]).max() < 5:
        raise AssertionError("the slopes are not those that the data were drawn with")


def _streamed(files: Files) -> Call:
    _fit_files(replace(files, paths=files.paths[:1]))  # loads the code
    return Call(partial(_fit_files, files), check=_check_slopes)


def _plain_read(files: Files) -> Call:
    import pyarrow.dataset as ds

    # Its default readahead would hold gigabytes, and is no faster.
    return Call(lambda: sum(map(len, ds.dataset(files.paths).to_batches(batch_readahead=2, fragment_readahead=2))))


def _resident_mb(files: Files) -> float:
    _fit_files(files)
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _peak(share: float, files: Files) -> Call:
    """Of a whole new interpreter, so that it counts the libraries and nothing of the benchmark's."""

    def run() -> Measured:
        some = replace(files, paths=files.paths[: round(share * len(files.paths))])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return Measured(pool.submit(_resident_mb, some).result())

    return Call(run)


@cache
def _logistic(options: Options) -> MatrixProblem:
    return datasets.dense("binomial", "logit", 10_000_000, 30, options)


def _on_cluster(blocks: int, *arrays: Any) -> list[Any]:
    """The arrays in the memory of new workers, which end with the contender's process."""
    import dask.array as da
    from distributed import Client, wait

    client = Client(
        n_workers=_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    workers, lazy = list(client.nthreads()), []
    for array in arrays:
        parts = np.array_split(array, blocks)
        held = [client.scatter(part, workers[i % _WORKERS], hash=False) for i, part in enumerate(parts)]
        lazy.append(da.concatenate([da.from_delayed(f, p.shape, p.dtype) for f, p in zip(held, parts, strict=True)]))
    wait(lazy := client.persist(lazy))
    return lazy


def _ours_on_cluster(problem: MatrixProblem) -> Call:
    X, y = _on_cluster(8, problem.X, problem.y)
    glmcore.fit(X[::1000], y[::1000], "binomial")  # loads the code in the workers
    return Call(lambda: ours.with_errors(glmcore.fit(X, y, "binomial")), lambda fit: problem.deviance(fit.coef))


def _dask_glm(solver: str, settings: Callable[[float], dict[str, Any]], tolerances: tuple[float, ...]) -> Contender:
    """Through its solvers' own functions, without the passes that its estimators spend on scaling the columns.

    Its blocks are copied on the workers first: they arrive at odd addresses, which makes NumPy a quarter slower.
    """

    def prepare(problem: MatrixProblem, tolerance: float) -> Call:
        from distributed import wait

        wait(copies := [a.map_blocks(np.copy).persist() for a in _on_cluster(8, problem.with_intercept(), problem.y)])
        X, y = copies
        solve = partial(getattr(importlib.import_module("dask_glm.algorithms"), solver), normalize=False)
        solve(X[::1000], y[::1000], **settings(tolerance), max_iter=1)
        return Call(partial(solve, X, y, **settings(tolerance), max_iter=1000), problem.deviance)

    return Contender(f"dask-glm {solver}", "dask_glm", prepare, tolerances, threaded=False)


# Every trial starts a cluster, so the ladders hold only tolerances that come near the lowest deviance. The last three
# solvers are several times slower than Newton's, and are stopped at the search's time limit.
_DASK_GLM = [
    _dask_glm("newton", lambda tol: {"tol": tol}, decades(-1, -3)),
    _dask_glm("lbfgs", lambda tol: {"tol": tol}, decades(1, 0)),
    _dask_glm("admm", lambda tol: {"lamduh": 0, "abstol": tol, "reltol": tol}, (1e-2,)),
    _dask_glm("gradient_descent", lambda tol: {"tol": tol}, (1e-10,)),
    _dask_glm("proximal_grad", lambda tol: {"lamduh": 0, "tol": tol}, (1e-10,)),
]
_ALL_ROWS, _ON_CLUSTER = ours.contender(partial(_peak, 1)), ours.contender(_ours_on_cluster)
_GIGABYTE = ours.contender(lambda files: Call(lambda: Measured(1000)), "1 GB")

WORKLOADS = [
    Budget("Parquet, time", _files, ours.contender(_streamed), ours.contender(_plain_read, "one plain read"), 6),
    Budget("Parquet, resident memory", _files, _ALL_ROWS, _GIGABYTE, 1, "MB", _ONCE),
    Budget(
        "Parquet, growth of memory",
        _files,
        _ALL_ROWS,
        ours.contender(partial(_peak, 0.1), "a tenth of the rows"),
        1.2,
        "MB",
        _ONCE,
    ),
    Budget("Dask, against memory", _logistic, _ON_CLUSTER, replace(ours.MATRIX, name="the fit in memory"), 2),
    Race("Dask, against dask-glm", _logistic, _ON_CLUSTER, _DASK_GLM, 1),
]
