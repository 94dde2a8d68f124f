"""Thousands of fits at once, against peers in a loop.

A loop is timed on an evenly spaced sample of the fits and scaled to all of them, and each fit's input is made for it,
untimed. Each fit of that sample is held to the usual rule, so a contender is judged by the one that is furthest above
its lowest deviance. `--scale` multiplies the number of fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

import glmcore
from bench import datasets, ours
from bench.options import Options
from bench.peers.matrices import PEERS
from bench.problems import INVERSE_LINKS, Array, MatrixProblem
from bench.timing import Call, Contender, Measured, timed
from bench.workloads import Race


def _lowest_deviance(problem: MatrixProblem) -> float:
    """By Fisher scoring, in turn with a search for theta."""
    X, y, theta = problem.with_intercept(), problem.y, np.inf
    coef = np.eye(X.shape[1])[0] * (np.log(y.mean()) if problem.link == "log" else 0)
    for _ in range(12):
        mu = problem.means(coef)
        slope, share = mu if problem.link == "log" else mu * (1 - mu), 1 / (1 + mu / theta)
        coef += np.linalg.solve(X.T * (slope * share) @ X, X.T @ ((y - mu) * share))
        if problem.family == "negative_binomial":
            theta = np.exp(
                minimize_scalar(lambda t, b: problem.deviance(b, np.exp(t)), bounds=(-9, 20), args=(coef,)).x
            )
    return problem.deviance(coef, theta)


@dataclass
class BatchProblem:
    """`arguments` are those of glmcore's `function`, up to the family."""

    function: Callable[..., Any]
    arguments: tuple[Array, ...]
    count: int
    one: Callable[[int], MatrixProblem]
    most_sampled: int

    def __post_init__(self) -> None:
        self.lowest = [_lowest_deviance(self.one(k)) for k in self.sample]

    @property
    def sample(self) -> Array:
        return np.linspace(0, self.count - 1, min(self.count, self.most_sampled)).astype(int)

    @property
    def shape(self) -> str:
        return f"{self.count:,} of {self.one(0).shape}; loops on {len(self.sample)}"

    def excess(self, deviances: list[float]) -> float:
        """The most by which a fit of the sample exceeds its lowest deviance."""
        return float(np.max(np.subtract(deviances, self.lowest)))

    def deviance(self, coef: Array, theta: Array | None = None) -> float:
        """From a row of coefficients for every fit. The formula cannot take an infinite theta."""
        thetas = np.zeros(self.count) if theta is None else np.minimum(theta, 1e9)
        return self.excess([self.one(k).deviance(coef[k], thetas[k]) for k in self.sample])


def _count(fits: int, options: Options) -> int:
    return max(round(fits * options.scale), 20)


def _slopes(rng: np.random.Generator, p: int, count: int, signal: float) -> Array:
    """A column for each fit, which gives eta about that standard deviation."""
    return rng.standard_normal((p, count)) * signal / np.sqrt(p)


def _responses(family: str, fits: int, n: int, p: int, options: Options) -> BatchProblem:
    rng, count = options.rng(), _count(fits, options)
    X = datasets.correlated_columns(rng, options.rows(n), options.columns(p))
    Y = datasets.sample_response(
        rng, family, np.exp(rng.uniform(0.5, 3, count) + X @ _slopes(rng, X.shape[1], count, 0.5))
    )
    return BatchProblem(glmcore.fit_many, (X, Y), count, lambda k: MatrixProblem(X, Y[:, k].copy(), family, "log"), 200)


def _groups(shuffled: bool, options: Options) -> BatchProblem:
    rng, count, n, p = options.rng(), _count(10_000, options), options.rows(100), options.columns(5)
    X, groups = datasets.correlated_columns(rng, count * n, p), np.repeat(np.arange(count), n)
    eta = np.einsum("ij,ji->i", X, _slopes(rng, p, count, 0.7)[:, groups])
    y = datasets.sample_response(rng, "binomial", INVERSE_LINKS["logit"](eta))
    order = rng.permutation(count * n) if shuffled else slice(None)

    def one(k: int) -> MatrixProblem:
        return MatrixProblem(X[k * n : (k + 1) * n], y[k * n : (k + 1) * n], "binomial", "logit")

    return BatchProblem(glmcore.fit_groups, (X[order], y[order], groups[order]), count, one, 200)


def _scan(options: Options) -> BatchProblem:
    """G holds int8 allele counts that have no effect, as nearly all have in a real scan."""
    rng, count = np.random.default_rng([options.seed, 1]), _count(2_000, options)
    null = datasets.dense("binomial", "logit", 50_000, 10, replace(options, scale=1.0))
    frequencies = rng.integers(13, 128, count, np.uint8)
    G = np.add(*(rng.integers(256, size=(2, len(null.y), count), dtype=np.uint8) < frequencies), dtype=np.int8)
    return BatchProblem(
        glmcore.scan, (null.X, null.y, G), count, lambda k: replace(null, X=np.column_stack([null.X, G[:, k]])), 10
    )


def _batch(problem: BatchProblem) -> Call:
    family = problem.one(0).family

    def check(fits: Any) -> None:
        if np.mean(fits.status == glmcore.Status.OK) < 0.99:
            raise AssertionError(f"too few fits are ordinary: {fits}")

    return Call(
        lambda: ours.with_errors(problem.function(*problem.arguments, family)),
        lambda fits: problem.deviance(fits.coef, fits.theta),
        check,
    )


def _in_a_loop(peer: Contender) -> Contender:
    def prepare(problem: BatchProblem, tolerance: float | None) -> Call:
        calls = [peer.prepare(problem.one(k), tolerance) for k in problem.sample]

        def run() -> Measured:
            loop = timed(lambda: [call.run() for call in calls])
            return Measured(loop.value * problem.count / len(calls), loop.result)

        return Call(run, lambda results: problem.excess([c.deviance(r) for c, r in zip(calls, results, strict=True)]))

    return replace(peer, name=f"{peer.name} loop", prepare=prepare, supports=lambda batch: peer.supports(batch.one(0)))


def _group_by(problem: BatchProblem, tolerance: None) -> Call:
    import polars as pl
    import polars_statistics

    X, y, groups = problem.arguments
    columns = {f"x{j}": column for j, column in enumerate(np.asfortranarray(X).T)}
    frame, model = pl.DataFrame({"group": groups, "y": y, **columns}), polars_statistics.logistic("y", *columns)

    def deviance(table: Any) -> float:
        fits = table.sort("group").unnest("fit")
        return problem.deviance(np.column_stack([fits["intercept"], fits["coefficients"].to_list()]))

    return Call(lambda: frame.group_by("group").agg(model.alias("fit")), deviance)


_OURS = ours.contender(_batch)
_LOOPS = sorted(map(_in_a_loop, PEERS), key=lambda loop: loop.module != "rustystats")
_GROUPED = [*_LOOPS, Contender("polars-statistics group_by", "polars_statistics", _group_by, threaded=False)]
_race = partial(Race, has_limit=False)

WORKLOADS = [
    _race("Poisson responses", partial(_responses, "poisson", 5_000, 500, 8), _OURS, _LOOPS[:1], 10),
    _race("negative binomial responses", partial(_responses, "negative_binomial", 5_000, 200, 5), _OURS, _LOOPS, 10),
    _race("logistic groups", partial(_groups, False), _OURS, _GROUPED, 5),
    # Only group_by pays for finding the groups, as glmcore does.
    _race("logistic groups, rows shuffled", partial(_groups, True), _OURS, _GROUPED[-1:], 5),
    _race("logistic scan", _scan, _OURS, _LOOPS, 20),
]
