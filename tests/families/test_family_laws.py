"""Laws that a fit obeys under every family and link."""

import numpy as np
import pytest
from family_cases import MODELS, simulate, slope
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from glmcore import fit

pytestmark = pytest.mark.parametrize("family", MODELS, ids=repr)


def assert_same(first, second):
    assert_allclose((first.coef - second.coef) / second.se, 0, atol=2e-6)
    for member in ("se", "deviance", "null_deviance", "dispersion", "loglik"):
        assert_allclose(getattr(first, member), getattr(second, member), rtol=2e-6, err_msg=member)


def test_the_score_is_zero_and_the_covariance_inverts_the_information(family):
    X, y, w = simulate(family)
    model, design = fit(X, y, family, weights=w), np.c_[np.ones(len(y)), X]
    mu = family.link.inverse(design @ model.coef)
    rate, variance = 1 / slope(family.link, mu), family.variance(mu)
    pearson = w @ ((y - mu) ** 2 / variance) / (len(y) - 4)
    cov = np.linalg.inv(design.T * (w * rate**2 / variance) @ design) * (1 if family.fixed_dispersion else pearson)
    score = design.T @ (w * (y - mu) * rate / variance) / model.dispersion
    assert score @ cov @ score < 1e-12
    assert_allclose(model.se, np.sqrt(cov.diagonal()), rtol=1e-6)
    assert_allclose(model.fitted, mu, rtol=1e-12)
    assert_allclose(model.deviance, family.deviance(y, mu, w), rtol=1e-10)
    dispersion = 1 if family.fixed_dispersion else model.deviance / len(y)
    if family.name == "tweedie":
        dispersion = np.exp(minimize_scalar(lambda x: -family.loglik(y, mu, w, np.exp(x)), np.log([dispersion, 1])).x)
    assert_allclose(model.loglik, family.loglik(y, mu, w, dispersion))


def test_weights_equal_repeats(family):
    X, y, w = simulate(family, seed=1)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    repeated = fit(X[rows], y[rows], family, weights=w[rows])
    assert_same(fit(X, y, family, weights=w, freq_weights=counts), repeated)
    weighted = fit(X, y, family, weights=w * counts)
    assert_allclose((weighted.coef - repeated.coef) / repeated.se, 0, atol=4e-6)
    assert_allclose(weighted.deviance, repeated.deviance)


def test_row_order_is_irrelevant(family):
    X, y, w = simulate(family, seed=2)
    order = np.argsort(y)
    assert_same(fit(X[order], y[order], family, weights=w[order]), fit(X, y, family, weights=w))


def test_rescaled_and_shifted_columns_give_the_same_model(family):
    X, y, w = simulate(family, seed=3)
    scales = np.array([1e-9, -1.0, 1e7])
    plain, moved = fit(X, y, family, weights=w), fit((X + np.array([3, 1e6, -50])) * scales, y, family, weights=w)
    assert_allclose((moved.coef[1:] * scales - plain.coef[1:]) / plain.se[1:], 0, atol=2e-6)
    assert_allclose(moved.se[1:] * np.abs(scales), plain.se[1:], rtol=2e-6)
    assert_allclose(moved.fitted, plain.fitted, rtol=1e-6)


def test_an_offset_moves_its_column_s_coefficient(family):
    X, y, w = simulate(family, seed=4)
    plain = fit(X, y, family, weights=w)
    moved = fit(X, y, family, weights=w, offset=X[:, 0] * plain.coef[1])
    assert_allclose((moved.coef - plain.coef * [1, 0, 1, 1]) / plain.se, 0, atol=2e-6)
