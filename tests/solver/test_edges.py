"""Maxima on the edge of the valid means, against a general optimiser under linear constraints."""

import numpy as np
import pytest
from scipy import optimize, stats
from solver_tools import quiet_fit, with_ones

import glmcore


def assert_on_constrained_peak(X, slack, score, side):
    """Karush, Kuhn and Tucker: the score is a combination of the touching rows that presses against the edge."""
    touching = slack < 1e-9
    assert touching.any()
    assert (slack > 0).all()
    left = optimize.nnls(side * X[touching].T, X.T @ score)[1]
    assert left < 1e-6 * np.sqrt(len(X))


@pytest.mark.parametrize("n", [60, 40_000])
def test_a_log_binomial_meets_the_conditions_of_a_constrained_maximum_in_few_passes(n):
    rng = np.random.default_rng(1)
    X = rng.random((n, 3))
    y = rng.random(n) < np.exp(X @ [1.0, 0.5, 0.7] - 1.6)
    fit = quiet_fit(X, y, "binomial", link="log")
    eta = fit.linear_predictor
    assert fit.boundary
    assert fit.n_iter < 25
    assert_on_constrained_peak(with_ones(X), -eta, np.where(y, 1, -1 / np.expm1(-eta)), 1)


def test_a_level_of_zeros_with_no_curvature_of_its_own_rests_on_the_edge():
    rng = np.random.default_rng(2)
    X = np.column_stack([rng.random(5000), np.arange(5000) % 4 == 0])
    y = rng.poisson(1 + X[:, 0]) * (1 - X[:, 1])
    fit = quiet_fit(X, y, "poisson", link="identity")
    assert_on_constrained_peak(with_ones(X), fit.fitted, y / fit.fitted - 1, -1)


def test_separation_is_found_beside_an_edge():
    x, level = np.tile(np.arange(6.0), 2), np.repeat([0, 1], 6)
    y = np.r_[0, 1, 0, 1, 1, 1, np.zeros(6)]
    fit, alone = (quiet_fit(*data, "binomial", link="log") for data in ((np.c_[x, level], y), (x[:6, None], y[:6])))
    assert fit.boundary
    assert fit.coef[2] == -np.inf
    np.testing.assert_allclose(fit.coef[:2], alone.coef, atol=1e-7)


@pytest.mark.parametrize(("link", "power"), [("identity", 1), ("sqrt", 2)])
@pytest.mark.parametrize("seed", range(3))
def test_theta_on_an_edge_is_the_joint_maximum(link, power, seed):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 60)
    y = rng.poisson(40 * np.maximum(x - 0.3, 0) ** 2 * rng.gamma(2, 0.5, 60))

    def loss(point):
        mu, theta = (point[0] * (1 - x) + point[1] * x) ** power, np.exp(point[2])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + mu)).sum()

    best = optimize.minimize(loss, [1, 3, 0], bounds=[(1e-10, None), (1e-10, None), (-8, 8)], tol=1e-14)
    fit = quiet_fit(x[:, None], y, glmcore.NegativeBinomial(link=link))
    assert fit.boundary
    assert -fit.loglik <= best.fun + 1e-7
    assert fit.family.theta == pytest.approx(np.exp(best.x[2]), rel=1e-4)


def test_an_edge_of_a_likelihood_that_is_not_concave_is_said_to_be_in_doubt():
    x, y = np.arange(6.0)[:, None], [0, 0, 1, 2, 7, 9]
    with pytest.warns(glmcore.BoundaryWarning, match="higher maximum may exist"):
        glmcore.fit(x, y, glmcore.NegativeBinomial(5, "identity"))
    with pytest.warns(glmcore.BoundaryWarning, match=r"avoids this\.$"):
        glmcore.fit(x, y, "poisson", link="identity")
