"""Tweedie fits are compared at their best dispersions, which matters when most responses are 0."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmcore
from glmcore import Tweedie

X = np.random.default_rng(0).normal(size=(400, 1))
Y = Tweedie(1.4).sample(100 * np.exp(0.4 * X[:, 0]), dispersion=200, rng=1)


def peak(fit):
    """From the definition: a Poisson number of gamma amounts."""
    p, mu, k = fit.family.power, fit.fitted, np.arange(1, 40)[:, None]

    def loss(log_dispersion):
        rate = np.exp(-log_dispersion) * mu ** (2 - p) / (2 - p)
        scale = np.exp(log_dispersion) * (p - 1) * mu ** (p - 1)
        amounts = stats.gamma.logpdf(Y[Y > 0], k * (2 - p) / (p - 1), scale=scale[Y > 0])
        return rate[Y == 0].sum() - special.logsumexp(stats.poisson.logpmf(k, rate[Y > 0]) + amounts, axis=0).sum()

    return -optimize.minimize_scalar(loss, bounds=(3, 8)).fun


def both(power):
    return [glmcore.glm(formula, {"x": X[:, 0], "y": Y}, Tweedie(power)) for formula in ("y ~ 1", "y ~ x")]


def test_nested_fits_that_estimate_the_power_give_the_likelihood_ratio():
    small, big = both(None)
    assert_allclose(glmcore.anova(small, big, test="lrt")["statistic"], 2 * (peak(big) - peak(small)), rtol=1e-6)


def test_step_keeps_a_term_until_its_price_is_the_likelihood_ratio():
    for power in (1.4, None):
        small, big = both(power)
        ratio = 2 * (peak(big) - peak(small))
        assert [len(glmcore.step(big, criterion=ratio * share).terms) for share in (0.999, 1.001)] == [1, 0]


def test_loglik_and_the_criteria_are_at_the_best_dispersion():
    small, big = both(1.4)
    assert_allclose(big.loglik, peak(big), rtol=1e-9)
    assert_allclose(glmcore.drop1(big)["aic"], 2 * 2 - 2 * peak(small), rtol=1e-9)
    path = glmcore.fit_path(X, Y, Tweedie(1.4), alphas=3)
    assert_allclose(path.bic[0], 2 * np.log(len(Y)) - 2 * peak(small), rtol=1e-6)


def test_drop1_and_anova_give_the_last_term_the_same_f():
    fit = both(1.4)[1]
    assert_allclose(glmcore.drop1(fit)["statistic"], glmcore.anova(fit)["statistic"], rtol=1e-7)


def test_whole_counts_near_a_power_of_one_get_the_highest_tooth_of_the_comb():
    for seed in range(6):
        counts = np.random.default_rng(seed).negative_binomial(3, 0.5, 100)
        fit = glmcore.fit(None, counts, Tweedie(1.05))
        on_grid = max(fit.family.loglik(counts, fit.fitted, dispersion=each) for each in np.geomspace(0.3, 5, 60))
        assert fit.loglik >= on_grid - 1e-9
