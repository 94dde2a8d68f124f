import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalty_tools import MODELS, draw, gradient, textbook, violation
from scipy import optimize

import glmcore
from glmcore import InputError


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_optimality(family, link):
    X, y = draw(family, link)
    fit = glmcore.fit(X, y, family, link=link, bounds=(0, 0.25))
    lower, upper = np.r_[-np.inf, np.zeros(8)], np.r_[np.inf, np.full(8, 0.25)]
    assert violation(gradient(X, y, fit.coef, family, link), fit.coef, lower=lower, upper=upper) < 1e-6
    assert fit.coef[2] == 0 and np.isnan(fit.se).all()
    with pytest.raises(InputError, match="on a bound"):
        fit.conf_int()


def test_least_squares_with_a_bounded_intercept():
    X, y = draw("gaussian", "identity")
    lower, upper = np.r_[0.5, np.full(8, -0.2)], np.r_[0.7, np.full(8, np.inf)]
    expected = optimize.lsq_linear(np.column_stack([np.ones(200), X + 5]), y, (lower, upper), "bvls").x
    assert_allclose(glmcore.fit(X + 5, y, bounds=(lower, upper)).coef, expected, atol=1e-8)


def test_against_glmnet():
    """glmnet(X, y, "binomial", lambda=.02, standardize=FALSE, penalty.factor=c(2,1,0,1), lower=-.2, upper=.6)"""
    X, y, _, _ = textbook()
    fit = glmcore.fit(X, y, "binomial", penalty=glmcore.ElasticNet(0.02, factors=[2, 1, 0, 1]), bounds=(-0.2, 0.6))
    assert_allclose(fit.coef, [0.1603059, 0.6, -0.2, 0.245034932, 0], rtol=1e-6)


def test_with_a_quadratic_penalty():
    X, y = draw()
    P = 0.05 * (np.eye(8) + 0.5)
    fit = glmcore.fit(X, y, "binomial", penalty=glmcore.Quadratic(P), bounds=(0, None))
    score = gradient(X, y, fit.coef) - np.r_[0, P @ fit.coef[1:]]
    assert violation(score, fit.coef, lower=np.r_[-np.inf, np.zeros(8)]) < 1e-7


def test_bounds_that_are_not_reached_change_nothing():
    X, y = draw()
    plain, bounded = (glmcore.fit(X, y, "binomial", bounds=bounds) for bounds in (None, (-9, 9)))
    assert_allclose(bounded.conf_int(), plain.conf_int())


def test_a_fixed_coefficient_is_an_offset():
    X, y = draw("poisson", "log", p=2)
    data = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    fixed = glmcore.glm("y ~ a + b", data, "poisson", bounds={"a": (1, 1)})
    moved = glmcore.glm("y ~ b + offset(a)", data, "poisson")
    assert_allclose(fixed.coef, np.insert(moved.coef, 1, 1), atol=1e-7)
    assert fixed.aic == pytest.approx(moved.aic)


def test_separation_is_stopped_by_a_bound_or_reported():
    X, y = draw("poisson", "log", p=2)
    absent = (y == 0) & (np.arange(200) % 2 == 0)
    X = np.column_stack([X, absent])
    assert glmcore.fit(X, y, "poisson", bounds=(-3, None)).coef[3] == -3
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit(X, y, "poisson", bounds=(None, 0.1))
    rest = glmcore.fit(X[~absent, 1:2], y[~absent], "poisson", offset=0.1 * X[~absent, 0])
    assert_allclose(fit.coef, [rest.coef[0], 0.1, rest.coef[1], -np.inf], atol=1e-6)


def test_bounded_twins_are_aliased_or_refused():
    X, y = draw("gaussian", "identity", p=2)
    twins = np.column_stack([X, X[:, 0]])
    with pytest.warns(glmcore.AliasingWarning, match="x2"):
        fit = glmcore.fit(twins, y, bounds={"x0": (0.1, None), "x1": (0, None)})
    assert_allclose(fit.fitted, glmcore.fit(X[:, :1], y).fitted, atol=1e-8)
    with pytest.raises(InputError, match="not determined"):
        glmcore.fit(twins, y, bounds={"x0": (None, -1), "x2": (-np.inf, 9), "x1": (0, None)}, start=[0, -3, 0, 3])


def test_the_aliased_level_is_one_that_the_bounds_allow():
    X, y = draw("poisson", "log", p=2)
    levels = np.eye(3)[np.digitize(X[:, 0], [-0.5, 0.5])]
    with pytest.warns(glmcore.AliasingWarning, match="x0"):
        fit = glmcore.fit(np.c_[levels, X[:, 1]], y, "poisson", bounds=([0, 0, 0, -0.1], None))
    rest = glmcore.fit(levels[:, 1:], y, "poisson", offset=-0.1 * X[:, 1])
    assert_allclose(fit.coef, [rest.coef[0], np.nan, *rest.coef[1:], -0.1], atol=1e-6)
    assert_allclose(fit.predict(np.c_[levels, X[:, 1]]), rest.fitted, rtol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ((1, 0), "between the bounds"),
        ((np.nan, 1), "between the bounds"),
        (([0, 0, 0, 0], None), "shape"),
        (0, "a pair"),
        ([(0, 1), (0, 2)], "could be"),
        ({"x7": (0, 1)}, "no column"),
    ],
)
def test_bad_bounds(bounds, words):
    with pytest.raises(InputError, match=words):
        glmcore.fit(*draw(p=2), "binomial", bounds=bounds)
