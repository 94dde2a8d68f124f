"""Constraints beside features that cannot honour them, or that have nothing left to estimate."""

import numpy as np
import pytest

import glmcore

X = np.random.default_rng(0).normal(size=(40, 2))


def test_step_refuses_bounds_that_were_not_reached():
    fit = glmcore.fit(X, X @ [1.0, 0.5] + np.sin(np.arange(40)), bounds=(-5, 5))
    with pytest.raises(glmcore.InputError, match="bounds"):
        glmcore.step(fit)


def test_all_zero_counts_give_the_poisson_limit():
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit(X, np.zeros(40), "negative_binomial", penalty=glmcore.ElasticNet(0.1))
    assert fit.family.theta == np.inf and fit.coef[0] == -np.inf


def test_all_zero_amounts_say_nothing_of_the_power():
    with pytest.raises(glmcore.InputError, match="power"):
        glmcore.fit(X, np.zeros(40), glmcore.Tweedie(None), penalty=glmcore.ElasticNet(0.1))
