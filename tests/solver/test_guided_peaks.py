"""A likelihood that is not concave, beside absorbed factors, smooths or random effects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmcore

SLOPE = 3


def with_outliers(n=3000, far=30):
    """The few far rows make a second, lower peak, at which the slope is negative."""
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 1, n), rng.uniform(40, 50, far)]
    mean = np.r_[0.2 + SLOPE * x[:n], np.full(far, 0.5)]
    y = rng.gamma(2, mean / 2)
    others = {"a": rng.integers(0, 8, len(x)), "b": rng.integers(0, 5, len(x)), "z": rng.random(len(x))}
    return {"x": x, "y": y, "count": rng.poisson(5 * y), **others}


DATA = with_outliers()


def warned(formula, family="gamma", **options):
    with pytest.warns(glmcore.PeaksWarning):
        return glmcore.glm(formula, DATA, family, link="identity", **options)


@pytest.mark.parametrize(("response", "family"), [("y", "gamma"), ("count", "negative_binomial")])
def test_absorbed_factors_reach_the_peak_of_their_dummies(response, family):
    absorbed = warned(f"{response} ~ x | a + b", family)
    dummies = warned(f"{response} ~ x + C(a) + C(b)", family)
    assert_allclose(absorbed.coef, dummies.coef[1], rtol=1e-5)
    assert_allclose(absorbed.loglik, dummies.loglik, rtol=1e-8)


@pytest.mark.parametrize("terms", ["x + (1 | a)", "x + s(z)", "x + s(z) | a"])
def test_the_true_slope_is_found(terms):
    fit = warned(f"y ~ {terms}")
    assert_allclose(fit.coef[fit.names.index("x")], SLOPE, rtol=0.1)


def test_a_penalty_beside_absorbed_factors():
    assert_allclose(warned("y ~ x | a", penalty=glmcore.ElasticNet(1e-4)).coef, SLOPE, rtol=0.1)


@pytest.mark.parametrize("start", [SLOPE, -0.02])
def test_a_start_chooses_the_peak_beside_absorbed_factors(start):
    fit = glmcore.glm("y ~ x | a + b", DATA, "gamma", link="identity", start=[start])
    assert np.sign(fit.coef[0]) == np.sign(start)
