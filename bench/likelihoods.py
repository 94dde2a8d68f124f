"""Ordered classes and likelihoods in parts, and the -2 log-likelihood that judges their fits. Nothing uses glmcore."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from bench.datasets import correlated_columns
from bench.options import Options
from bench.problems import THETA, Array

CLASSES = 6
LATER_COLUMNS = 2  # the first of the mean's, which also predict the zeros or the dispersion
_SIGNAL = 0.5  # standard deviation of each predictor


@dataclass(frozen=True)
class Problem:
    """`part` is the keyword that gets a formula. Coefficients are in glmcore's order, with log(1 / theta) last."""

    X: Array
    y: Array
    family: str
    part: str | None

    @property
    def shape(self) -> str:
        return f"{len(self.y):,} \N{MULTIPLICATION SIGN} {self.X.shape[1]}" + f" and {LATER_COLUMNS}" * bool(self.part)

    @property
    def names(self) -> list[str]:
        """As R calls the columns that follow the response."""
        return [f"V{j + 2}" for j in range(self.X.shape[1])]

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(self.names)

    @property
    def later_terms(self) -> str:
        return " + ".join(self.names[:LATER_COLUMNS])

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.X, columns=self.names).assign(y=self.y)

    def matrices(self) -> tuple[Array, Array]:
        """The mean's and the later part's, with intercepts."""
        X = np.column_stack([np.ones(len(self.y)), self.X])
        return X, X[:, : 1 + LATER_COLUMNS].copy()

    def deviance(self, coef: Array) -> float:
        coef = np.asarray(coef)
        return -2 * float((self._in_parts(coef) if self.part else self._ordinal(coef)).sum())

    def _ordinal(self, coef: Array) -> Array:
        slopes, thresholds = np.split(coef, [self.X.shape[1]])
        ends = np.r_[-np.inf, thresholds, np.inf]
        eta = self.X @ slopes
        return np.log(special.expit(ends[self.y + 1] - eta) - special.expit(ends[self.y] - eta))

    def _in_parts(self, coef: Array) -> Array:
        X, Z = self.matrices()
        first, second, last = np.split(coef, [X.shape[1], X.shape[1] + Z.shape[1]])
        later = Z @ second
        base = _distribution(self.family, X @ first, np.exp(later if self.part == "dispersion" else last))
        own = base.logpmf(self.y) if hasattr(base, "logpmf") else base.logpdf(self.y)
        if self.part == "zero":
            return np.where(self.y == 0, np.logaddexp(later, own), own) - np.logaddexp(0, later)
        if self.part == "hurdle":
            return np.where(self.y == 0, 0, later + own - np.log1p(-base.pmf(0))) - np.logaddexp(0, later)
        return np.asarray(own)


def _distribution(family: str, eta: Array, dispersion: Array) -> stats.rv_continuous:
    match family:
        case "gaussian":
            return stats.norm(eta, np.sqrt(dispersion))
        case "gamma":
            return stats.gamma(1 / dispersion, scale=np.exp(eta) * dispersion)
        case "poisson":
            return stats.poisson(np.exp(eta))
        case "negative_binomial":
            return stats.nbinom(1 / dispersion, 1 / (1 + np.exp(eta) * dispersion))
        case "beta":
            return stats.beta(special.expit(eta) / dispersion, special.expit(-eta) / dispersion)
    raise ValueError(f"no distribution for the {family} family")


def _predictor(rng: np.random.Generator, X: Array) -> Array:
    eta = X @ rng.standard_normal(X.shape[1])
    return np.asarray(_SIGNAL * eta / eta.std())


def ordinal(n: int, p: int, options: Options) -> Problem:
    rng = options.rng()
    X = correlated_columns(rng, options.rows(n), options.columns(p))
    latent = 2 * _predictor(rng, X) + rng.logistic(size=len(X))
    return Problem(X, np.searchsorted(np.linspace(-2, 2, CLASSES - 1), latent), "ordinal", None)


def in_parts(family: str, part: str, n: int, p: int, options: Options) -> Problem:
    rng = options.rng()
    X = correlated_columns(rng, options.rows(n), options.columns(p))
    later = _predictor(rng, X[:, :LATER_COLUMNS])
    dispersion = np.exp(later - (2.5 if family == "beta" else 0.7)) if part == "dispersion" else np.array(1 / THETA)
    base = _distribution(family, _predictor(rng, X) + (family != "beta"), dispersion)
    y = base.rvs(random_state=rng)
    if part == "zero":
        y[rng.random(len(y)) < special.expit(later - 1)] = 0
    elif part == "hurdle":
        y = np.where(rng.random(len(y)) < special.expit(later + 0.5), base.ppf(rng.uniform(base.pmf(0), 1)), 0)
    return Problem(X, y.astype(float), family, part)
