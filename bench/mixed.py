"""Simulated data with random intercepts, and the Laplace likelihood that judges them. Nothing here uses glmcore."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from bench.datasets import correlated_columns, sample_response
from bench.options import Options
from bench.problems import INVERSE_LINKS, Array, deviance

_LINKS = {"poisson": "log", "binomial": "logit"}
_INTERCEPT = -0.3  # as in the dense problems
_SIGNAL = 0.5  # standard deviation of the fixed part of eta
_SPREADS = (0.5, 0.3)  # of each factor's effects: far enough from 0 that no variance is on its boundary
_FEWEST_LEVELS = 20  # so that a scaled-down run can still estimate a variance
_SETTLED = 1e-9  # a step in the effects this small moves the likelihood by far less than any slack
_MOST_STEPS = 100  # Newton's method takes about ten


@dataclass(frozen=True)
class Mixed:
    """A pandas frame with the response in column "y". Of `groups`, the one with most levels is first."""

    frame: pd.DataFrame
    numbers: list[str]
    groups: list[str]
    family: str

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join([*self.numbers, *(f"(1 | {name})" for name in self.groups)])

    @property
    def shape(self) -> str:
        return f"{len(self.frame):,} × {len(self.numbers)}"

    def with_intercept(self) -> Array:
        return np.column_stack([np.ones(len(self.frame)), self.frame[self.numbers]])

    def codes(self) -> Array:
        return np.column_stack([self.frame[name].cat.codes for name in self.groups]).astype(int)

    def laplace(self, coef: Array, sd: Array) -> float:
        """Minus twice the Laplace log-likelihood, less a constant. `coef` has the intercept first."""
        y = self.frame["y"].to_numpy()
        fixed = self.with_intercept() @ coef
        rows = np.arange(len(y))
        blocks = [
            sparse.csr_array((np.full(len(y), spread), (rows, codes)))
            for spread, codes in zip(sd, self.codes().T, strict=True)
        ]
        Z = sparse.hstack(blocks, format="csr")
        effects = np.zeros(Z.shape[1])  # in units of their standard deviations
        for _ in range(_MOST_STEPS):
            mu = INVERSE_LINKS[_LINKS[self.family]](fixed + Z @ effects)
            weights = mu if self.family == "poisson" else mu * (1 - mu)
            information = Z.T @ sparse.diags_array(weights) @ Z + sparse.eye_array(len(effects))
            step, log_determinant = _solve(information.tocsr(), Z.T @ (y - mu) - effects, blocks[0].shape[1])
            if np.abs(step).max() < _SETTLED:
                return deviance(self.family, y, mu) + float(effects @ effects) + log_determinant
            effects += step.clip(-1, 1)  # a full step from 0 overshoots a level with large counts
        raise ArithmeticError("the random effects did not settle")


def _solve(matrix: sparse.csr_array, right: Array, size: int) -> tuple[Array, float]:
    """The solution and the log determinant, where the leading `size` rows and columns are diagonal."""
    diagonal = matrix.diagonal()[:size]
    border = matrix[:size, size:].toarray()
    scaled = border / diagonal[:, None]
    rest = matrix[size:, size:].toarray() - border.T @ scaled
    tail = linalg.solve(rest, right[size:] - scaled.T @ right[:size], assume_a="pos")
    head = right[:size] / diagonal - scaled @ tail
    return np.r_[head, tail], float(np.log(diagonal).sum() + np.linalg.slogdet(rest).logabsdet)


def intercepts(family: str, n: int, p: int, levels: tuple[int, ...], options: Options) -> Mixed:
    """One factor or two crossed ones, in no order. Their levels grow and shrink with the rows."""
    rng = options.rng()
    rows = options.rows(n)
    X = correlated_columns(rng, rows, options.columns(p), "F")
    numbers = {f"x{j}": column for j, column in enumerate(X.T)}
    eta = X @ rng.standard_normal(len(numbers))
    eta = _INTERCEPT + _SIGNAL * eta / eta.std()
    groups = {}
    for j, full_count in enumerate(levels):
        count = max(full_count * rows // n, _FEWEST_LEVELS)
        codes = rng.integers(count, size=rows)
        groups[f"g{j}"] = pd.Categorical(codes)
        eta += rng.normal(0, _SPREADS[j], count)[codes]
    y = sample_response(rng, family, INVERSE_LINKS[_LINKS[family]](eta))
    return Mixed(pd.DataFrame({"y": y, **numbers, **groups}), list(numbers), list(groups), family)
