"""Data, and the optimality conditions worked out in NumPy."""

import numpy as np
from scipy.special import expit, ndtr, softmax

# The inverse link, its derivative, the variance, and the intercept of the data.
MODELS = {
    ("gaussian", "identity"): (lambda e: e, np.ones_like, np.ones_like, 1.0),
    ("binomial", "logit"): (expit, lambda e: expit(e) * expit(-e), lambda m: m * (1 - m), -0.3),
    ("binomial", "probit"): (ndtr, lambda e: np.exp(-e * e / 2) / np.sqrt(2 * np.pi), lambda m: m * (1 - m), -0.3),
    ("poisson", "log"): (np.exp, np.exp, lambda m: m, 0.5),
    ("poisson", "identity"): (lambda e: e, np.ones_like, lambda m: m, 12.0),
    ("gamma", "log"): (np.exp, np.exp, np.square, 0.5),
    ("gamma", "inverse"): (np.reciprocal, lambda e: -1 / e**2, np.square, 5.0),
    ("tweedie", "log"): (np.exp, np.exp, lambda m: m**1.5, 0.5),
}


def draw(family="binomial", link="logit", n=200, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    slopes = np.r_[0.6, -0.5, 0.3, np.zeros(p)][:p]
    mean, _, _, intercept = MODELS[family, link]
    mu = mean(intercept + X @ slopes)
    if family == "binomial":
        return X, (rng.random(n) < mu) * 1.0
    if family == "gaussian":
        return X, rng.normal(mu)
    return X, rng.gamma(3, mu / 3) if family == "gamma" else rng.poisson(mu) * 1.0


def gradient(X, y, coef, family="binomial", link="logit", weights=None, offset=0.0):
    """Of -deviance / (2 sum(w)), with the intercept first."""
    design = np.column_stack([np.ones(len(y)), X])
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    if family == "multinomial":
        mu = softmax(np.column_stack([np.zeros(len(y)), design @ coef]), axis=1)
        return design.T @ (shares[:, None] * ((y[:, None] == np.arange(mu.shape[1])) - mu))[:, 1:]
    mean, slope, variance, _ = MODELS[family, link]
    eta = design @ coef + offset
    return design.T @ (shares * (y - mean(eta)) * slope(eta) / variance(mean(eta)).clip(1e-300))


def violation(score, coef, l1=0.0, l2=0.0, lower=-np.inf, upper=np.inf):
    """The largest slope of the penalised objective in any direction that is allowed. l1 and l2 spare the intercept."""
    l1, l2 = (np.r_[0, np.broadcast_to(each, len(coef) - 1)] for each in (l1, l2))
    score, coef = score.T, coef.T
    pull = score - l2 * coef
    up = (pull - np.where(coef < 0, -l1, l1)) * (coef < upper)
    down = (np.where(coef > 0, l1, -l1) - pull) * (coef > lower)
    assert ((lower <= coef) & (coef <= upper)).all()
    return max(up.max(), down.max())


def textbook():
    """Forty rows that R can make too: see each test for the call."""
    i = np.arange(1.0, 41)
    X = np.column_stack([np.sin(i), 3 * np.cos(2 * i), i / 20, np.sin(i) * np.cos(5 * i)])
    eta = X @ [1.5, -0.3, 0.5, 0]
    return X, (eta + 2 * np.sin(7 * i) > 0.5) * 1.0, np.floor(np.exp(eta / 2) + 1 + np.sin(11 * i)), 1 + i % 3


def class_violation(X, y, coef, l1, l2=0.0):
    """`violation` over every class's own coefficients, which are these plus the shift that the penalty likes best."""
    own, score = np.c_[np.zeros(len(coef)), coef], gradient(X, y, coef, "multinomial")
    for row in own[1:]:
        # The best shift takes one class to 0, or else balances the ridge against the signs.
        signs = np.arange(-len(row), len(row) + 1)
        shifts = np.r_[row, row.mean() + signs * l1 / (l2 * len(row)) if l2 else []]
        row -= min(shifts, key=lambda shift: l1 * np.abs(row - shift).sum() + l2 * ((row - shift) ** 2).sum() / 2)
    return violation(np.c_[-score.sum(axis=1), score], own, l1, l2)
