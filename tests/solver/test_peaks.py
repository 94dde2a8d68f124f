"""Likelihoods that are not concave."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special
from solver_tools import quiet_fit, scoring_step, with_ones

import glmcore


def far_outlier(seed, distance):
    """The slope can follow the far row or the others."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=100)
    return np.r_[x, distance], np.r_[rng.standard_cauchy(100) < x, 0]


@pytest.mark.parametrize("seed", range(4))
def test_a_cauchit_fit_gives_up_a_far_row_if_that_is_better_and_says_there_are_two_peaks(seed):
    x, y = far_outlier(seed, 300)
    intercept, slope = np.meshgrid(np.linspace(-1, 1, 41), np.sinh(np.linspace(-6, 6, 241)) / 50)
    eta = (intercept[..., None] + slope[..., None] * x) * (2 * y - 1)
    on_grid = -2 * np.log(np.arctan2(1, -eta) / np.pi).sum(axis=-1).max()
    with pytest.warns(glmcore.PeaksWarning, match="at least 2 local maxima"):
        fit = glmcore.fit(x[:, None], y, "binomial", link="cauchit")
    assert fit.deviance <= on_grid


def test_a_batch_names_the_fits_that_have_several_peaks():
    x, y = far_outlier(0, 300)
    with pytest.warns(glmcore.PeaksWarning, match="Of 1 fits: 1 with several local maxima"):
        glmcore.fit_many(x[:, None], y[:, None], "binomial", link="cauchit")


def test_a_start_chooses_the_peak_without_a_warning():
    x, y = far_outlier(0, 300)
    slopes = [glmcore.fit(x[:, None], y, "binomial", link="cauchit", start=[0, b]).coef[1] for b in (-0.01, 1)]
    assert slopes[0] < 0 < slopes[1]


def test_a_saved_fit_still_tells_of_its_peaks(tmp_path):
    x, y = far_outlier(0, 300)
    quiet_fit(x[:, None], y, "binomial", link="cauchit").save(tmp_path / "fit")
    assert "local maxima" in " ".join(str(glmcore.load(tmp_path / "fit").summary()).split())


def test_an_outlier_that_takes_the_mean_beyond_the_link_leaves_the_maximum():
    x = np.linspace(-2, 2, 41)
    y = special.expit(x) + 30 * (x == 0)
    fit = quiet_fit(x[:, None], y, "gaussian", link="logit", weights=np.where(x == 0, 0.7, 1.0))
    assert np.average(y, weights=np.where(x == 0, 0.7, 1.0)) > 1

    def residuals(b):
        return (y - special.expit(b[0] + b[1] * x)) * np.where(x == 0, 0.7**0.5, 1.0)

    best = optimize.least_squares(residuals, fit.coef + 0.1, xtol=1e-15, ftol=1e-15)
    assert fit.deviance == pytest.approx(2 * best.cost, rel=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_a_dummy_that_is_rare_in_the_subsample_still_converges(seed):
    rng = np.random.default_rng(seed)
    x = np.isin(np.arange(20_000), rng.integers(20_000, size=4))[:, None] * 1.0
    y = rng.wald(1, 100, 20_000) * (50 + 30 * x[:, 0])
    fit = glmcore.fit(x, y, "inverse_gaussian", link="inverse")
    assert scoring_step(with_ones(x), y, fit.family, fit.fitted)[0] < 1e-6 * np.sqrt(fit.dispersion)


def with_far_cluster(rng, n):
    """One row in a hundred lies far out, with the response of a near one."""
    x = np.r_[rng.uniform(0, 1, n), rng.uniform(40, 50, n // 100)]
    return x, rng.gamma(2, np.where(x < 2, 0.2 + 3 * x, 0.5) / 2)


@pytest.mark.parametrize("rows", ["shuffled", "sorted", "in chunks"])
def test_many_rows_reach_the_peak_that_the_true_coefficients_lead_to(rows):
    rng = np.random.default_rng(0)
    x, y = with_far_cluster(rng, 30_000)
    order = rng.permutation(len(x)) if rows == "shuffled" else np.argsort(x)
    X, y = x[order, None], y[order]
    with warnings.catch_warnings(action="ignore", category=glmcore.PeaksWarning):
        if rows == "in chunks":
            parts = np.array_split(np.arange(len(y)), 7)
            fit = glmcore.fit_chunks(lambda: ((X[part], y[part]) for part in parts), "gamma", link="identity")
        else:
            fit = glmcore.fit(X, y, "gamma", link="identity")
    assert fit.coef == pytest.approx(glmcore.fit(X, y, "gamma", link="identity", start=[0.2, 3]).coef, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_repeating_the_rows_leaves_the_highest_peak_where_it_is(seed):
    x, y = far_outlier(seed, 300)
    once, repeated = (quiet_fit(np.tile(x, k)[:, None], np.tile(y, k), "binomial", link="cauchit") for k in (1, 400))
    assert repeated.coef == pytest.approx(once.coef, abs=1e-5)


@pytest.mark.parametrize("penalty", [glmcore.ElasticNet(1e-4, 0.5), glmcore.Quadratic([1e-4])])
def test_a_light_penalty_stays_near_the_highest_peak(penalty):
    x, y = with_far_cluster(np.random.default_rng(0), 30_000)
    fit = quiet_fit(x[:, None], y, "gamma", link="identity", penalty=penalty)
    assert fit.coef == pytest.approx(glmcore.fit(x, y, "gamma", link="identity", start=[0.2, 3]).coef, rel=0.02)


def test_an_exposure_in_chunks_is_part_of_the_sketch():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(600, 1)), rng.uniform(1, 3, 600)
    y = exposure * np.exp(X[:, 0] / 2) + rng.normal(size=600)
    chunks = [{"X": X[at], "y": y[at], "exposure": exposure[at]} for at in np.split(np.arange(600), 3)]
    found = glmcore.fit_chunks(lambda: chunks, "gaussian", link="log")
    assert found.coef == pytest.approx(glmcore.fit(X, y, "gaussian", link="log", offset=np.log(exposure)).coef)
