"""Judging an estimated negative binomial theta: it is a peak of the likelihood, and no other theta does better."""

from dataclasses import replace

import numpy as np
from scipy import special

from .models import Model
from .verdicts import Undecided, attempt, demand

GRID = [*10.0 ** np.arange(-3, 6), np.inf]


def with_theta(case, theta):
    link = case.model.link
    model = Model("poisson", link) if theta == np.inf else Model("negative_binomial", link, theta)
    return replace(case, model=model, estimates_theta=False)


def _loglik(y, mu, weights, theta):
    """With its rounding. A response is the mean of as many counts as its weight."""
    y, mu, theta = weights * y, weights * mu, weights * theta
    if np.isinf(theta).all():
        terms = special.xlogy(y, mu), -mu, -special.gammaln(y + 1)
    else:
        constant = np.where(y > 0, -special.betaln(y + 1, theta) - np.log(y + theta), 0)
        terms = constant, -theta * np.log1p(mu / theta), -np.where(y > 0, y * np.log1p(theta / mu), 0)
    return sum(terms).sum(), 1e-7 + 1e-9 * sum(np.abs(term) for term in terms).sum()


def judge_theta(case, fit):
    """The fits at other thetas are glmcore's, since the search judges those too."""
    theta, weights = fit.family.theta, np.ones(len(case.y)) if case.weights is None else case.weights
    live = weights > 0
    y, mu, weights = case.y[live], fit.fitted[live], weights[live]
    if y.max() > 1e9 and theta > 1e3:
        raise Undecided("theta")
    if theta * weights.max() < 1e4:  # or these differences lose their digits
        above, size = weights * (y + theta), weights * theta
        score = special.digamma(above) - special.digamma(size) - np.log1p(mu / theta) + (mu - y) / (mu + theta)
        curvature = weights * (special.polygamma(1, size) - special.polygamma(1, above))
        curvature -= (mu * mu + theta * y) / (theta * (mu + theta) ** 2)
        se = (weights @ curvature) ** -0.5
        demand(abs(weights @ score) * se < 2e-6 + 1e-13 * weights.sum() * se, "theta", theta, weights @ score * se)
        demand(abs(fit.theta_se / se - 1) < 1e-5 * (1 + size.max() / 100), "theta's standard error", fit.theta_se, se)
    best, rounding = _loglik(y, mu, weights, theta)
    for other in GRID[:: 1 if len(y) < 2000 else 3]:
        if not isinstance(rival := attempt(with_theta(case, other)), Exception):
            value, more = _loglik(y, rival.fitted[live], weights, other)
            demand(value <= best + rounding + more, "worse theta", theta, other, value - best)
