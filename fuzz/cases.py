"""Random problems, each with a few kinds of hardness. The seed alone fixes a case."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

import glmcore

from .models import POWERS, UNIT_LINKS, Model

POSITIVE = ("log", "log", "log", "identity", "sqrt", "inverse", "inverse_squared", "negative_inverse", "cube_root")
LINKS = {
    "gaussian": ("identity", "identity", "identity", "log", "log", "inverse", "sqrt", "logit", "square"),
    "binomial": ("logit",) * 4 + UNIT_LINKS * 2 + ("log", "log", "identity", "sqrt", "inverse"),
    "quasibinomial": (*UNIT_LINKS, "log"),
    "poisson": ("log",) * 6 + POSITIVE,
    "quasipoisson": POSITIVE,
    "gamma": POSITIVE,
    "exponential": POSITIVE,
    "inverse_gaussian": POSITIVE,
    "negative_binomial": (*POSITIVE, "log", "negative_binomial"),
    "tweedie": ("log",) * 3 + POSITIVE,
}
FAMILIES = [*LINKS, *["binomial"] * 4, "poisson", "poisson"]


@dataclass
class Case:
    model: Model
    columns: dict  # numbers, and factors as integer codes under a capital letter
    interactions: list
    storage: str
    intercept: bool
    kinds: list = field(default_factory=list)
    y: np.ndarray = None
    weights: np.ndarray = None
    offset: np.ndarray = None
    eta: np.ndarray = None  # from which y was drawn
    estimates_theta: bool = False

    def __str__(self):
        shape = f"{len(self.y)} rows of {self.storage} {' '.join([*self.columns, *self.interactions][:12])}"
        return (
            f"{self.model.family}/{self.model.link}, {shape}{'' if self.intercept else ' -1'}, {'+'.join(self.kinds)}"
        )

    @property
    def family(self):
        name, link = self.model.family, self.model.link
        link = glmcore.Power(POWERS[link]) if link in ("cube_root", "square") else link
        special = {"tweedie": glmcore.Tweedie, "negative_binomial": glmcore.NegativeBinomial}
        parameter = None if self.estimates_theta else self.model.parameter
        return special[name](parameter, link=link) if name in special else glmcore.get_family(name, link)

    def data(self, rows=slice(None), columns=None):
        columns = {name: values[rows] for name, values in (columns or self.columns).items()}
        if self.storage == "table":
            return pd.DataFrame({k: pd.Categorical(v) if k.isupper() else v for k, v in columns.items()})
        X = np.column_stack(list(columns.values()))
        return sparse.csr_array(X) if self.storage == "sparse" else X

    def fit(self, rows=slice(None), **options):
        data, y = self.data(rows), self.y[rows]
        options |= {name: v[rows] for name, v in (("weights", self.weights), ("offset", self.offset)) if v is not None}
        if not self.interactions:
            return glmcore.fit(data, y, self.family, intercept=self.intercept, **options)
        formula = f"y ~ {int(self.intercept)} + {' + '.join([*self.columns, *self.interactions])}"
        return glmcore.glm(formula, data.assign(y=y), self.family, **options)

    def matrix(self, names):
        """The columns that these names stand for."""

        def column(part):
            name, _, level = part.rstrip("]").partition("[")
            if name == "Intercept":
                return np.ones(len(self.y))
            return self.columns[name] == int(level.removeprefix("T.")) if level else self.columns[name]

        return np.column_stack([np.prod([column(part) for part in name.split(":")], axis=0) for name in names]) * 1.0


def _numbers(rng, n, p, kinds):
    X = rng.normal(size=(n, p))
    X[:, 1:] += rng.choice([0, 0.5, 3]) * X[:, :1]
    for j in range(p):
        style = rng.integers(8)
        if style == 0:
            X[:, j] = rng.random(n) < 0.3
        elif style == 1 or "integers" in kinds:
            X[:, j] = rng.integers(-2, 4, n)
    if "leverage" in kinds:
        X[:, rng.integers(p)] = rng.standard_cauchy(n) if rng.random() < 0.5 else rng.lognormal(0, 2.5, n)
    if "rare_dummy" in kinds:
        X[:, rng.integers(p)] = np.isin(np.arange(n), rng.integers(n, size=rng.integers(1, 12)))
    return X


def _factors(rng, n, kinds):
    levels = rng.integers(41, 300 if n > 600 else 60) if "many_levels" in kinds else rng.integers(2, 7)
    factors = {"A": rng.choice(levels, n, p=rng.dirichlet(np.full(levels, rng.choice([1, 10]))))}
    if "nested" in kinds:
        factors["B"] = rng.integers(3, size=levels)[factors["A"]]
    elif "cells" in kinds or rng.random() < 0.5:
        factors["B"] = rng.integers(rng.integers(2, 4), size=n)
    return {name: codes for name, codes in factors.items() if np.ptp(codes)}


def _predictor(rng, model, signal, kinds):
    """Valid linear predictors that follow the signal."""
    low, high = model.edges
    size = 10.0 ** rng.choice([-12, -6, 6, 12]) if "size" in kinds else rng.choice([0.3, 1, 5, 50])
    if model.family in ("poisson", "quasipoisson", "negative_binomial") and size < 1e-3:
        size = 1 / size
    if "rare_events" in kinds and model.family not in ("gaussian", "gamma", "inverse_gaussian"):
        size = rng.choice([3, 30]) / max(len(signal), 60)
    elif model.is_binomial or model.link in UNIT_LINKS:
        size = rng.uniform(0.15, 0.6)
    if model.link == "negative_binomial":
        size = min(size, 1e6)
    middle = model.eta(size)
    if np.isinf([low, high]).all() and model.link != "inverse":
        strength = rng.choice([3, 8]) if "tails" in kinds else rng.choice([0.3, 1])
        eta = middle + signal * strength * (size if model.link == "identity" else 1)
        return middle + (eta - middle) * min(1, 15 / np.abs(eta - middle).max()) if model.link == "log" else eta
    room = abs(middle) if model.link == "inverse" and low < 0 else min(middle - low, high - middle)
    share = 0.999 if "tails" in kinds or "edge" in kinds else rng.choice([0.3, 0.9])
    return middle + signal / max(np.abs(signal).max(), 1e-9) * room * share


def _response(rng, model, mu, trials, kinds):
    family, n, noise = model.family, len(mu), rng.choice([0.01, 0.3, 1.0])
    if "perfect" in kinds:
        return mu.clip(1e-9, 1 - 1e-9) if model.is_binomial else mu
    if model.is_binomial:
        return rng.binomial(trials, mu.clip(0, 1)) / trials
    if family == "gaussian":
        return mu + rng.normal(size=n) * noise * np.median(np.abs(mu)) * (1 if model.link == "identity" else 0.4)
    if family == "inverse_gaussian":
        return mu * rng.wald(1, 1 / noise, n)
    if family in ("gamma", "exponential") or (family == "tweedie" and model.parameter > 2):
        noise *= 4 if "tails" in kinds else 1
        return mu * rng.gamma(1 / noise, noise, n).clip(1e-12)
    if family == "tweedie":
        rate = rng.choice([0.3, 2]) * (mu / np.median(mu)) ** (2 - model.parameter)
        return rng.gamma(rng.poisson(rate.clip(0, 1e9)), 1) * mu / rate
    if family == "negative_binomial":
        mu = mu * rng.gamma(model.parameter, 1 / model.parameter, n)
    return np.where(mu < 1e15, rng.poisson(mu.clip(0, 1e15)), mu) * 1.0


def _separate(rng, case, X, kinds):
    y, n, top = case.y, len(case.y), float(case.model.is_binomial and rng.random() < 0.7)
    if "levels" in kinds:
        for name, codes in case.columns.items():
            chosen = rng.random(codes.max() + 1) < rng.choice([0.1, 0.5]) / (1 if name == "A" else 3)
            y[chosen[codes]] = (top * rng.integers(2, size=len(chosen)))[codes][chosen[codes]]
    if "rare_dummy" in kinds and rng.random() < 0.6:
        y[X[:, np.count_nonzero(X, axis=0).argmin()] != 0] = top
    line = X @ (rng.integers(-2, 3, X.shape[1]) * (rng.random(X.shape[1]) < 0.6))
    cut = np.sort(line)[rng.integers(n // 4, n // 4 * 3 + 1)] if case.intercept else 0
    if "combination" in kinds:  # the last column leaves a relation with the others only where y is 0
        extra = (y == 0) * (rng.random(n) < 0.4) * rng.integers(rng.choice([-1, 1, 1]), 4, n)
        X[:, -1] = X[:, :-1] @ rng.integers(-2, 3, X.shape[1] - 1) + extra
    if "plane" in kinds or "near_plane" in kinds:
        y[line < cut] = 0
        if case.model.is_binomial:
            y[line > cut] = 1
    if "near_plane" in kinds and case.model.is_binomial:
        order = np.argsort(np.abs(line - cut))[: rng.integers(2, 2 * X.shape[1] + 3)]
        y[order] = 1 - y[order]


def _distort(rng, X, kinds):
    n, p = X.shape
    j = rng.integers(p)
    if "timestamps" in kinds:
        X[:, j] = rng.choice([1.7e9, 1.7e12, 2000]) + np.round(X[:, j] * rng.choice([3, 1e3, 1e6]))
    if "polynomial" in kinds:
        x = rng.choice([0, 5, 100, 2000]) + np.round(X[:, 0] * 8) / rng.choice([1, 8])
        X[:, :6] = x[:, None] ** np.arange(1, min(p, 6) + 1)
    if "near_dependence" in kinds and p > 1:
        X[:, j] = np.delete(X, j, 1) @ rng.normal(size=p - 1) + X[:, j] * 10.0 ** rng.uniform(-9, -3)
    for _ in range(rng.integers(1, 4) * ("dependence" in kinds)):
        shares = (rng.integers(-2, 3, X.shape[1]) if rng.random() < 0.7 else rng.normal(size=X.shape[1])) * 1.0
        shares *= rng.random(len(shares)) < 0.5
        X = np.insert(X, rng.integers(X.shape[1] + 1), X @ shares + rng.choice([0, 0, 1, 0.1]) * np.ones(n), axis=1)
    if "scales" in kinds:
        X *= 10.0 ** (rng.integers(-9, 10, X.shape[1]) * rng.choice([1, 1, 15]))
    return X


CHANCES = {
    **dict.fromkeys(["tails", "size", "edge", "offset", "zero_weights", "weights", "dependence", "integers"], 0.12),
    **dict.fromkeys(["timestamps", "polynomial", "near_dependence", "scales", "leverage", "rare_dummy"], 0.07),
    **dict.fromkeys(["plane", "near_plane", "combination", "sorted", "rare_events", "outlier"], 0.07),
    **dict.fromkeys(["perfect", "weight_ratios", "huge_offset", "wide"], 0.04),
}
TABLE_CHANCES = {"many_levels": 0.2, "nested": 0.25, "cells": 0.2, "levels": 0.4}


def _add_far_cluster(rng, case):
    """Some rows lie far out in one column, and keep the responses that they had."""
    name = rng.choice([name for name in case.columns if name.islower()])
    column = case.columns[name] = case.columns[name].copy()
    far = rng.random(len(column)) < rng.choice([0.001, 0.01, 0.05])
    column[far] = column.mean() + column.std() * rng.choice([10, 100]) * rng.uniform(0.8, 1, far.sum())


def _add_large_counts(rng, case):
    """A short run of rows has a thousand times the exposure, and no more than the Poisson's variance."""
    n = len(case.y)
    run = np.abs(np.arange(n) - rng.integers(n)) < n * rng.choice([0.002, 0.01])
    case.eta = case.eta + np.log(1000) * run
    case.offset = (0 if case.offset is None else case.offset) + np.log(1000) * run
    case.y = np.where(run, rng.poisson(np.exp(case.eta).clip(0, 1e15)), case.y)


def draw(seed):
    """One in 100 cases is large enough for the subsamples."""
    rng, large = np.random.default_rng(seed), seed % 100 == 0
    family = FAMILIES[rng.integers(len(FAMILIES))]
    parameters = {"tweedie": [1.1, 1.5, 1.9, 2.5], "negative_binomial": [0.2, 2, 100]}.get(family, [0])
    model = Model(family, str(rng.choice(LINKS[family])), float(rng.choice(parameters)))
    storage = str(rng.choice(["dense", "dense", "sparse", "table", "table"]))
    chances = CHANCES | (TABLE_CHANCES if storage == "table" else {})
    chances |= dict.fromkeys(["sorted", "rare_dummy", "rare_events", "leverage"], 0.25) if large else {}
    kinds = [kind for kind, chance in chances.items() if rng.random() < chance]
    n, p = int(rng.choice([8, 15, 30, 60, 200, 1000], p=[0.1, 0.2, 0.25, 0.2, 0.2, 0.05])), int(rng.integers(1, 7))
    if "many_levels" in kinds:  # the oracle's products are in float64
        n = int(rng.choice([200, 400, 1500], p=[0.5, 0.4, 0.1]))
        kinds = [kind for kind in kinds if kind not in ("timestamps", "polynomial", "near_dependence", "wide", "cells")]
    if large:
        n = int(rng.choice([20_000, 20_000, 70_000])) if "many_levels" not in kinds else 3000
    elif "wide" in kinds:
        n, p = int(rng.integers(1, 10)), int(rng.integers(5, 14))

    X, factors = _numbers(rng, n, p, kinds), _factors(rng, n, kinds) if storage == "table" else {}
    interactions = [str(rng.choice(["A:B", "A:B", "A:x0"]))] if "cells" in kinds and len(factors) == 2 else []
    case = Case(model, factors, interactions, storage, bool(rng.random() < 0.88), kinds)
    signal = X @ rng.normal(size=p) / np.sqrt(p) + sum(rng.normal(size=300)[codes] / 2 for codes in factors.values())
    shift = rng.normal(size=n) * ("offset" in kinds)
    case.eta = _predictor(rng, model, signal + shift, kinds)
    if "offset" in kinds and n > 1:
        case.offset = shift * np.ptp(case.eta) / np.ptp(signal + shift)
    if "huge_offset" in kinds and case.intercept:
        case.offset = (0 if case.offset is None else case.offset) + np.full(n, rng.choice([-1e3, 40, 1e3]))
        case.offset *= np.abs(case.eta).max() if model.link in POWERS or model.link == "negative_inverse" else 1
    trials = rng.integers(1, rng.choice([4, 1000]), n) if "weights" in kinds else np.ones(n, int)
    case.y = _response(rng, model, model.means(case.eta.astype(np.longdouble))[0].astype(float), trials, kinds)
    case.weights = trials * 1.0 if "weights" in kinds else None
    if "outlier" in kinds:
        row = np.abs(signal).argmax()
        case.y[row] = 1 - case.y[row] if model.is_binomial else case.y[row] * rng.choice([1e-3, 30, 1e3])
    if model.is_binomial or model.power is None or 0 < model.power < 2:
        _separate(rng, case, X, kinds)
    if "weight_ratios" in kinds:
        case.weights = trials * 10.0 ** (rng.uniform(-1, 1, n) * rng.choice([3, 6, 10]))
    X = _distort(rng, X, kinds)
    if not case.intercept and not factors and rng.random() < 0.7:
        X = np.insert(X, rng.integers(X.shape[1] + 1), 1.0, axis=1)
    if "zero_weights" in kinds and n > 2:
        dead = (rng.random(n) < 0.25) & (np.arange(n) > 0)
        case.weights = np.where(dead, 0, 1.0 if case.weights is None else case.weights)
        X[dead] *= rng.choice([1, -1e6])
    numbers = {f"x{j}": X[:, j] for j in range(X.shape[1])}
    case.columns = numbers | factors if rng.random() < 0.5 else dict(reversed(factors.items())) | numbers
    if large and rng.random() < 0.4:
        kinds.append("far_cluster")
        _add_far_cluster(rng, case)
    if large and (family, model.link) == ("negative_binomial", "log") and rng.random() < 0.5:
        kinds.append("large_counts")
        _add_large_counts(rng, case)
    if "sorted" in kinds:
        order = np.argsort(case.y if rng.random() < 0.5 else X[:, 0], kind="stable")
        case.columns = {name: values[order] for name, values in case.columns.items()}
        for name in ("y", "weights", "offset", "eta"):
            setattr(case, name, None if getattr(case, name) is None else getattr(case, name)[order])
    case.estimates_theta = family == "negative_binomial" and model.link != family and bool(rng.random() < 0.6)
    kinds += ["theta"] * case.estimates_theta
    return case
