"""Simulate the data of a draw, and pose them to the peers. Nothing here uses glmcore."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bench import datasets
from bench.peers import frames, matrices, models
from bench.problems import EXPONENTS, INVERSE_LINKS, THETA, Array, FrameProblem, MatrixProblem, Work
from bench.sweep.draws import FORMULAS, SPARSE, Draw
from bench.timing import Contender

_LINKS: dict[str, Any] = {
    **{link: lambda mu, k=k: mu**k for link, k in EXPONENTS.items()},
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mu: np.log(-np.log1p(-mu)),
    "loglog": lambda mu: -np.log(-np.log(mu)),
    "cauchit": lambda mu: np.tan(np.pi * (mu - 0.5)),
    "negative_binomial": lambda mu: np.log(mu / (mu + THETA)),
}
_ROWS_PER_LEVEL = 10  # at least, in expectation


@dataclass(frozen=True)
class Case:
    draw: Draw
    numbers: MatrixProblem  # the model without its factors. Its link is the inverse in place of the negative inverse.
    codes: list[Array]

    @cached_property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.numbers.X).add_prefix("x")
        for j, codes in enumerate(self.codes):
            labels = pd.Index([f"level{k:04}" for k in range(codes.max() + 1)])
            frame[f"f{j}"] = labels[codes] if self.draw.text else pd.Categorical.from_codes(codes, labels)
        return frame

    @property
    def terms(self) -> list[str]:
        return [f"x{j}" for j in range(self.numbers.X.shape[1])] + [f"f{j}" for j in range(len(self.codes))]

    @property
    def work(self) -> Work:
        """Beside X, the response, weights and offset must be read."""
        n, numbers = self.draw.rows, self.numbers
        stored = (numbers.X.nnz / n if self.draw.form in SPARSE else numbers.X.shape[1]) + len(self.codes)
        width, vectors = (stored + 1) * self.draw.predictors, 1 + bool(self.draw.weights) + self.draw.offset
        return Work(numbers.work.bytes + n * (len(self.codes) + 8 * vectors), n * width * (width + 1))

    def coded(self) -> MatrixProblem:
        """With every column dense, and factors as dummies."""
        if self.draw.form in SPARSE:
            return replace(self.numbers, X=self.numbers.X.toarray())
        dummies = [codes[:, None] == np.arange(1, codes.max() + 1) for codes in self.codes]
        return replace(self.numbers, X=np.hstack([self.numbers.X, *dummies])) if dummies else self.numbers

    def _table(self) -> FrameProblem:
        model, count = self.numbers, self.numbers.X.shape[1]
        frame = self.frame.assign(y=model.y, **({} if model.offset is None else {"shift": model.offset}))
        if self.draw.form not in FORMULAS:  # glum takes text only in formulas
            frame = frame.astype(dict.fromkeys(self.terms[count:], "category"))
        offset = "shift" if self.draw.offset else None
        return FrameProblem(
            frame, self.terms[count:], self.terms[:count], model.family, model.link, offset, weights=model.weights
        )

    def contest(self) -> tuple[MatrixProblem | FrameProblem, list[Contender]]:
        """The problem as the peers take it, and those that can. A form that none of them takes is made dense."""
        posed: list[tuple[Any, list[Contender]]] = []
        if self.draw.family == "unknown_power":
            return self.numbers, []
        if self.draw.form in SPARSE:
            posed = [(self.numbers, matrices.PEERS)]
        elif models.has_one_predictor(self.numbers) and self.draw.form in FORMULAS:
            posed = [(self._table(), [*frames.FORMULA_PEERS, frames.FEREG])]
        elif models.has_one_predictor(self.numbers) and self.codes:
            posed = [(self._table(), [*frames.FRAME_PEERS, frames.FEREG])]
        for problem, peers in posed:
            if able := [peer for peer in peers if peer.supports(problem)]:
                return problem, able
        dense = self.coded()
        able = [peer for peer in matrices.PEERS if peer.supports(dense)]
        if self.draw.form == "float32":  # these two then work in float32, which may be faster or fall short
            able += [_widened(peer) for peer in able if peer.module.startswith(("glum", "sklearn"))]
        return dense, able


def _widened(peer: Contender) -> Contender:
    def prepare(problem: MatrixProblem, tol: float) -> Any:
        return peer.prepare(replace(problem, X=problem.X.astype(float)), tol)

    return replace(peer, name=f"{peer.name}, float64", prepare=prepare)


def _numbers(draw: Draw, count: int) -> Any:
    rng, n = draw.rng(1), draw.rows
    if draw.form in SPARSE:
        X = datasets.sparse_columns(rng, n, count, min(0.3, max(rng.uniform(2, 20) / count, 30 / n)))
        values = X.data
    else:
        X = values = datasets.correlated_columns(rng, n, count)
    if "correlated" in draw.traits:  # 0.99 and more between dense columns
        values *= 0.1
        values += rng.standard_normal(n)[X.nonzero()[0] if draw.form in SPARSE else np.s_[:, None]]
    if "skewed" in draw.traits:  # log-normal, like incomes
        np.exp(values + 8, out=values)
    return X.astype(np.float32) if draw.form == "float32" else X


def _codes(draw: Draw, dummies: int) -> list[Array]:
    """Each factor has about a quarter of the levels of the one before. Skewed levels follow Zipf's law."""
    rng, shares = draw.rng(2), 4.0 ** -np.arange(draw.factors)
    codes = []
    for share in shares / shares.sum():
        levels = 1 + max(1, round(share * dummies))
        chance = 1 / np.arange(1, levels + 1) if "skewed" in draw.traits else np.ones(levels)
        chance = np.maximum(chance / chance.sum(), _ROWS_PER_LEVEL / draw.rows)
        codes.append(np.unique(rng.choice(levels, draw.rows, p=chance / chance.sum()), return_inverse=True)[1])
    return codes


def _predictor(draw: Draw, link: str, signal: Array) -> tuple[float, float]:
    """An intercept, and the largest slope on `signal` that keeps the means well inside their range."""
    binary = draw.likelihood == "binomial"
    mean = 0.3 if binary else 2.0
    if "rare" in draw.traits:
        mean = min(mean, max(0.002, 10 * (draw.columns + 5) / draw.rows))
    centre, doubled = _LINKS[link](mean), _LINKS[link](2 * mean)
    low, high = sorted(_LINKS[link](end) for end in (mean / 15, min(15 * mean, 0.97 if binary else np.inf)))
    return centre, min(abs(doubled - centre), (low - centre) / signal.min(), (high - centre) / signal.max())


def simulate(draw: Draw) -> Case:
    count = min(max(1, draw.columns // 3), 20) if draw.factors else draw.columns
    X, codes = _numbers(draw, count), _codes(draw, draw.columns - count)
    truth, rng = draw.rng(3), draw.rng(4)  # apart, so that fewer rows keep the same coefficients
    signal = X @ truth.standard_normal((count, draw.predictors))
    signal /= signal.std(axis=0)
    for factor in codes:
        signal += truth.normal(0, 0.5, (factor.max() + 1, draw.predictors))[factor]
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    link, offset = draw.link.replace("negative_inverse", "inverse"), None
    if draw.family != "multinomial":
        shift = rng.uniform(-1, 1, draw.rows) * draw.offset
        centre, slope = _predictor(draw, link, signal[:, 0] + shift)
        signal, offset = centre + slope * (signal[:, 0] + shift), slope * shift if draw.offset else None
    y = datasets.sample_response(rng, draw.likelihood, INVERSE_LINKS[link](signal))
    weights = None
    if draw.weights:
        weights = rng.integers(1, 5, draw.rows) * 1.0 if draw.weights == "freq_weights" else rng.gamma(4, 0.25, len(y))
    if "sorted by y" in draw.traits or "sorted by x" in draw.traits:
        by_y = "sorted by y" in draw.traits
        order = np.argsort(y if by_y else codes[0] if codes else X @ np.eye(count)[0], kind="stable")
        X, y, codes = X[order], y[order], [factor[order] for factor in codes]
        weights, offset = (None if vector is None else vector[order] for vector in (weights, offset))
    return Case(draw, MatrixProblem(X, y, draw.likelihood, link, weights=weights, offset=offset), codes)
