"""Every family with every link that can serve it, and seeded data for each pair."""

import numpy as np

import glmcore as g

UNIT_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
OTHER_LINKS = (
    "identity",
    "log",
    "inverse",
    "negative_inverse",
    "inverse_squared",
    "sqrt",
    g.Power(1 / 3),
    g.Power(-0.5),
)
FAMILIES = (
    g.Gaussian(),
    g.Binomial(),
    g.Poisson(),
    g.Gamma(),
    g.Exponential(),
    g.InverseGaussian(),
    g.NegativeBinomial(2.5),
    g.Tweedie(1.4),
    g.Tweedie(2.6),
    g.QuasiPoisson(),
    g.QuasiBinomial(),
)
NEGATIVE_BINOMIAL_CANONICAL = g.NegativeBinomial(2.5, link="negative_binomial")
LINKS = (*map(g.get_link, UNIT_LINKS + OTHER_LINKS), NEGATIVE_BINOMIAL_CANONICAL.link)
MODELS = (*(family.with_link(link) for family in FAMILIES for link in LINKS[:-1]), NEGATIVE_BINOMIAL_CANONICAL)


def with_likelihood(family):
    return {"quasipoisson": g.Poisson(), "quasibinomial": g.Binomial()}.get(family.name, family)


def simulate(family, n=120, seed=0):
    """X, y and weights, with means near 0.4, which every family and link allows."""
    rng = np.random.default_rng(seed)
    X, weights = rng.uniform(-1, 1, (n, 3)), rng.integers(10, 30, n).astype(float)
    low, high = family.link(np.array([0.3, 0.5]))
    mu = family.link.inverse((low + high) / 2 + (high - low) * (X @ [0.25, -0.15, 0.1]))
    return X, with_likelihood(family).sample(mu, weights, rng=rng), weights


def slope(function, x, step=1e-4):
    """A central difference of the fourth order, with a relative step."""
    h = step * np.maximum(np.abs(x), 0.1)
    return (8 * (function(x + h) - function(x - h)) - function(x + 2 * h) + function(x - 2 * h)) / (12 * h)
