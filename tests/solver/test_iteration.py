"""Starts, tails, sizes, edges and several peaks, and the options that steer the loop."""

import numpy as np
import pytest
from scipy import optimize, sparse
from solver_tools import (
    assert_same_fit,
    counts,
    dummies,
    exact_canonical_fit,
    outcomes,
    quiet_fit,
    scoring_step,
    with_ones,
)

import glmcore


def assert_is_maximum(fit, X, y, weights=1.0):
    length, se = scoring_step(X, y, fit.family, fit.fitted, weights)
    assert length < 2e-6 * fit.dispersion**0.5
    np.testing.assert_allclose(fit.se, se * fit.dispersion**0.5, rtol=2e-6)


@pytest.mark.parametrize("size", [1e-12, 1e12])
@pytest.mark.parametrize("link", ["log", "identity", "inverse", "sqrt", "inverse_squared"])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_the_unit_of_the_response_only_scales_the_means(family, link, size):
    X, y = counts(60, 2)
    plain, scaled = (glmcore.fit(X / 3, (y + 3) * unit, family, link=link) for unit in (1, size))
    np.testing.assert_allclose(scaled.fitted, plain.fitted * size, rtol=1e-6)
    np.testing.assert_allclose(scaled.statistic[1:], plain.statistic[1:], rtol=1e-5)


@pytest.mark.parametrize("hardness", ["counts", "offset", "spread offset", "weights", "outlier"])
def test_extreme_poisson_data(hardness):
    (X, y), rng, extra = counts(30, 2), np.random.default_rng(3), {}
    if hardness == "counts":
        y = rng.poisson(1e12 * np.exp(X[:, 0])).astype(float)
    elif hardness == "outlier":
        y[0] = 1e7
    elif hardness == "weights":
        y, extra = y + 1, {"weights": 10 ** rng.uniform(-10, 10, 30)}
    else:
        extra = {"offset": np.full(30, 800.0) if hardness == "offset" else 10 * rng.normal(size=30)}
    fit = glmcore.fit(X, y, "poisson", **extra)
    coef, se = exact_canonical_fit(with_ones(X), y, "poisson", fit.coef, steps=3, **extra)
    assert np.abs((fit.coef - coef) / se).max() < 1e-6
    np.testing.assert_allclose(fit.se, se, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "inverse_gaussian"])
def test_a_perfect_fit(family):
    X, _ = counts(20, 2)
    fit = glmcore.fit(X, np.exp(with_ones(X) @ [1, 0.5, -2]), family, link="log")
    np.testing.assert_allclose(fit.coef, [1, 0.5, -2], rtol=1e-10)


@pytest.mark.parametrize("link", ["inverse", "negative_inverse", "inverse_squared"])
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_an_edge_that_repels(family, link):
    """The means span three decades, so the largest has eta close to 0, where the mean is infinite."""
    x = np.linspace(0.001, 1, 40)[:, None]
    y = np.round(3 / x[:, 0] * np.random.default_rng(0).gamma(20, 1 / 20, 40)) + 1
    assert_is_maximum(glmcore.fit(x, y, family, link=link), with_ones(x), y)


def test_a_start_without_an_intercept_keeps_every_mean_valid():
    X, y = np.array([[1, 0], [0, 1], [-9, 10], [10, -9], [30, 30], [1, 1.0]]), np.array([2, 1, 3, 2, 5, 4.0])
    assert_is_maximum(glmcore.fit(X, y, "gamma", link="identity", intercept=False), X, y)


def test_no_valid_coefficients_is_an_input_error():
    with pytest.raises(glmcore.InputError, match="No coefficients give every row a mean"):
        glmcore.fit(np.array([[1], [-1], [2]]), [1, 2, 3], "gamma", link="identity", intercept=False)


def test_the_higher_of_two_peaks_is_found():
    """Under the identity link the gamma's loss flattens, so a line may pass near either of two clusters."""
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x, y = rng.uniform(0, 1, 8), np.exp(2 * rng.normal(size=8))
        x = (x - x.min()) / np.ptp(x)
        ends = np.geomspace(1e-3, 1e3, 120)
        mu = ends[:, None, None] * (1 - x) + ends[:, None] * x
        on_grid = (2 * ((y - mu) / mu - np.log(y / mu))).sum(axis=-1).min()
        assert quiet_fit(x[:, None], y, "gamma", link="identity").deviance <= on_grid, seed


@pytest.mark.parametrize("link", ["identity", "sqrt", glmcore.Power(1 / 3)], ids=str)
@pytest.mark.parametrize("family", [glmcore.Poisson(), glmcore.Tweedie(1.9), glmcore.NegativeBinomial(0.1)], ids=repr)
def test_a_group_of_zeros_lies_on_the_edge(family, link):
    group, y = np.arange(12) % 3, np.array([3, 0, 1, 5, 0, 2, 2, 0, 6, 4, 0, 1.0])
    with pytest.warns(glmcore.BoundaryWarning):
        fit = glmcore.fit(dummies(group), y, family.with_link(link))
    means = (np.bincount(group, y) / 4)[group]
    np.testing.assert_allclose(fit.fitted, means, rtol=1e-6, atol=1e-9)
    assert fit.deviance == pytest.approx(family.deviance(y[group != 1], means[group != 1]), rel=1e-9)
    assert np.isnan(fit.se).all()


@pytest.mark.parametrize("change", ["none", "light row", "offset", "timestamp", "scale", "sparse"])
def test_a_line_held_at_zero(change):
    """With the mean 0 at x = 0 it is b x, and b = sum(w y) / sum(w x)."""
    x, y, weights = np.arange(8.0), np.array([0, 0, 0, 1, 2, 7, 9, 15.0]), np.ones(8)
    weights[0] = 1e-9 if change == "light row" else 1
    X = {"timestamp": x * 3600 + 1.7e9, "scale": x * 1e-140}.get(change, x)[:, None]
    X, offset = sparse.csr_array(X) if change == "sparse" else X, np.full(8, 1e3 * (change == "offset"))
    fit = quiet_fit(X, y, "poisson", link="identity", weights=weights, offset=offset)
    assert fit.boundary
    np.testing.assert_allclose(fit.fitted, x * y.sum() / x.sum(), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_log_binomial_reaches_the_constrained_maximum(seed):
    X, y = outcomes(25, 2, seed)
    fit, A = quiet_fit(X, y, "binomial", link="log"), with_ones(X)

    def deviance(coef):
        eta = A @ coef
        return -2 * np.where(y == 1, eta, np.log(-np.expm1(np.minimum(eta, -1e-12)))).sum()

    inside = {"type": "ineq", "fun": lambda coef: -A @ coef}
    best = optimize.minimize(deviance, [-1, 0, 0], constraints=inside, method="SLSQP", tol=1e-12)
    assert fit.deviance == pytest.approx(best.fun, rel=1e-6)
    assert fit.fitted.max() <= 1
    assert fit.boundary == ((A @ best.x).max() > -1e-6)


def test_a_fit_of_only_ones_is_on_the_edge():
    fit = quiet_fit(np.arange(5.0)[:, None], np.ones(5), "binomial", link="log")
    assert fit.boundary
    np.testing.assert_allclose(fit.fitted, 1, atol=1e-8)


@pytest.mark.parametrize("hardness", ["sorted", "rare events", "rare dummy", "leverage", "one heavy row"])
@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("poisson", "log")])
def test_misleading_subsamples_change_nothing(family, link, hardness):
    (X, y), rng, weights = outcomes(60_000, 4), np.random.default_rng(5), np.ones(60_000)
    if hardness == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif hardness == "rare events":
        y *= rng.random(60_000) < 1e-3
    elif hardness == "rare dummy":
        X[:, 3], y[700:703] = np.isin(np.arange(60_000), [700, 701, 702]), [1, 0, 1]
    elif hardness == "leverage":
        X[:, 3] = rng.standard_cauchy(60_000)
    else:
        weights[12_345] = 1e5
    assert_is_maximum(glmcore.fit(X, y, family, link=link, weights=weights), with_ones(X), y, weights)


def test_start_changes_only_the_work():
    X, y = counts()
    fit = glmcore.fit(X, y, "poisson")
    assert glmcore.fit(X, y, "poisson", start=fit.coef).n_iter <= 2 < fit.n_iter
    for start in ([0, 5, -5, 5], [900, 0, 0, 0], [-50, 0, 0, 0], [np.nan, np.inf, 0, 0]):
        assert_same_fit(glmcore.fit(X, y, "poisson", start=start), fit)
    with pytest.raises(glmcore.InputError, match="start has 3 values"):
        glmcore.fit(X, y, "poisson", start=[0, 0, 0])


def test_too_few_iterations_raise_with_the_last_iterate():
    X, y = counts()
    with pytest.raises(glmcore.ConvergenceError, match="max_iter=2") as caught:
        glmcore.fit(X, y, "poisson", max_iter=2)
    assert caught.value.n_iter == 2
    np.testing.assert_allclose(caught.value.coef, glmcore.fit(X, y, "poisson").coef, atol=0.02)


def test_a_supremum_that_is_no_separation_raises():
    """A group whose mean is negative pulls its log to minus infinity, yet no row is fitted exactly."""
    with pytest.raises(glmcore.ConvergenceError, match="may have no maximum"):
        glmcore.fit(np.repeat([[0], [1]], 3, axis=0), [2, 3, 4, -3, 1, -1], link="log")


@pytest.mark.parametrize("n", [200, 100_000])
def test_progress_sees_every_iteration(n):
    (X, y), records = counts(n), []
    fit = glmcore.fit(X, y, "poisson", progress=records.append)
    whole = [record for record in records if record.fraction == 1]
    assert [record.iteration for record in whole] == list(range(1, fit.n_iter + 1))
    assert (len(whole) < len(records)) == (n > 200)
    assert whole[-1].deviance == pytest.approx(fit.deviance)
    assert whole[-1].step < 1e-3 < records[0].step
    np.testing.assert_array_equal(fit.coef, glmcore.fit(X, y, "poisson").coef)


def test_the_progress_bar(capsys):
    glmcore.fit(*counts(), "poisson", progress=True)
    assert "passes" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("seed", range(4))
def test_heavy_rows_do_not_jam_a_light_one_against_the_edge(family, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(20, 3)), 10 ** rng.uniform(-3, 3, 20)
    y = rng.poisson(np.exp(2 * X[:, 0])) + 1.0
    fit = glmcore.fit(X, y, family, link="inverse", weights=weights)
    assert scoring_step(with_ones(X), y, fit.family, fit.fitted, weights)[0] < 1e-4 * fit.dispersion**0.5


def test_a_zero_whose_variance_underflows_keeps_its_pearson_term():
    """Its squared residual over its variance is mu^(2 - power)."""
    offset, y = np.array([0, 0, 0, -400.0]), np.array([1.0, 2, 4, 0])
    fit = glmcore.fit(np.empty((4, 0)), y, glmcore.Tweedie(1.99), offset=offset)
    mu = np.exp(fit.coef[0] + offset)
    pearson = ((y / mu - 1) ** 2 * mu**0.01).sum()
    assert fit.dispersion == pytest.approx(pearson / 3, rel=1e-5)
