"""What the fast path must not cost: time on data that mislead a subsample, memory, and time to import."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench import datasets, ours
from bench.costs import extra_megabytes, fresh_import
from bench.machine import CORES
from bench.options import Options
from bench.problems import MatrixProblem
from bench.timing import Call, Contender, Effort, Measured
from bench.workloads import Budget

_RARE_ROWS = 20
_TILE_MB = 4  # allowed for each thread
_logistic = partial(datasets.dense, "binomial", "logit", 1_000_000, 50)


def _sorted_by(key: Callable[[MatrixProblem], Any], options: Options) -> MatrixProblem:
    problem = _logistic(options)
    order = np.argsort(key(problem), kind="stable")
    return replace(problem, X=problem.X[order], y=problem.y[order])


def _rare_events(options: Options) -> MatrixProblem:
    rate = max(0.001, 300 / options.rows(1_000_000))  # fewer events could separate a scaled-down run
    return _logistic(options, intercept=np.log(rate) - 0.5)  # exp of a standard normal has mean exp(1/2)


def _rare_dummy(separated: bool, options: Options) -> MatrixProblem:
    """The last column is one on a few scattered rows, of which half are events, or none."""
    problem = datasets.dense("binomial", "logit", 1_000_000, 49, options)
    rows = options.rng().choice(len(problem.y), _RARE_ROWS, replace=False)
    dummy = np.zeros(len(problem.y))
    dummy[rows] = 1
    problem.y[rows] = 0 if separated else np.arange(_RARE_ROWS) % 2
    return replace(problem, X=np.column_stack([problem.X, dummy]))


def _check_maximum(problem: MatrixProblem, fit: Any) -> None:
    """A Newton step in NumPy must move no coefficient by 1e-6 standard errors, and those must agree to 1e-6."""
    X, mu = problem.with_intercept(), problem.means(fit.coef)
    score = X.T @ (problem.y - mu)
    X *= np.sqrt(mu * (1 - mu))[:, None]
    cov = np.linalg.inv(X.T @ X)
    se = np.sqrt(np.diag(cov))
    step, drift = np.abs(cov @ score / se).max(), np.abs(fit.se / se - 1).max()
    if not (step <= 1e-6 and drift <= 1e-6):
        raise AssertionError(f"{step:.1e} standard errors from the maximum; standard errors off by {drift:.1e}")


def _against_newton(name: str, problem: Callable[[Options], MatrixProblem]) -> Budget:
    def prepare(problem: MatrixProblem, **keywords: Any) -> Call:
        return Call(partial(ours.fit_matrix, problem, **keywords), check=partial(_check_maximum, problem))

    newton = ours.contender(partial(prepare, subsample=False), "plain Newton passes")
    return Budget(name, problem, ours.contender(prepare), newton, 1.25)


def _separated(problem: MatrixProblem) -> Call:
    def check(fit: Any) -> None:
        if fit.coef[-1] != -np.inf or not np.isfinite(fit.coef[:-1]).all():
            raise AssertionError("the dummy's coefficient, and no other, should be minus infinity")

    return Call(partial(ours.fit_matrix, problem), check=check)


def _without_last_column(problem: MatrixProblem) -> Call:
    return Call(partial(ours.fit_matrix, replace(problem, X=problem.X[:, :-1].copy())))


def _extra_memory(problem: MatrixProblem) -> Call:
    fifth = len(problem.y) // 5
    ours.fit_matrix(replace(problem, X=problem.X[:fifth], y=problem.y[:fifth]))  # loads the code and starts the threads
    return Call(lambda: Measured(extra_megabytes(partial(ours.fit_matrix, problem))))


def _memory(name: str, problem: Callable[[Options], MatrixProblem]) -> Budget:
    def allowance(problem: MatrixProblem) -> Call:
        return Call(lambda: Measured(3 * 8 * len(problem.y) / 1e6 + CORES * _TILE_MB))

    baseline = ours.contender(allowance, "three n-vectors and tiles")
    return Budget(name, problem, ours.contender(_extra_memory), baseline, 1, "MB", Effort(repeats=1, seconds=0))


def _importing(module: str) -> Contender:
    def check(heavy: list[str]) -> None:
        if heavy:
            raise AssertionError(f"it loads {' and '.join(heavy)}")

    return ours.contender(lambda problem: Call(partial(fresh_import, module), check=check), f"import {module}")


WORKLOADS = [
    _against_newton("rows sorted by the response", partial(_sorted_by, lambda problem: problem.y)),
    _against_newton("rows sorted by a column", partial(_sorted_by, lambda problem: problem.X[:, 0])),
    _against_newton("0.1% events", _rare_events),
    _against_newton("a rare dummy", partial(_rare_dummy, False)),
    Budget(
        "a separated rare dummy",
        partial(_rare_dummy, True),
        ours.contender(_separated),
        ours.contender(_without_last_column, "the fit without it"),
        3,
    ),
    _memory("extra memory, logistic", _logistic),
    _memory("extra memory, Fortran order", partial(_logistic, order="F")),
    _memory("extra memory, narrow Poisson", partial(datasets.dense, "poisson", "log", 5_000_000, 10)),
    Budget("import", lambda options: None, _importing("glmcore"), _importing("scipy.linalg"), 1.3),
]
