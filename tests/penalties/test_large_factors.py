"""Any penalty and any number of predictors beside a factor whose levels the linear system eliminates."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore

BYTES_A_COEFFICIENT = 4000  # A dense matrix of 10,000 levels would take 80,000.


def table(levels, rows_a_level):
    """Each level has each of the three classes, unless it has fewer rows than that."""
    rng = np.random.default_rng(0)
    n = levels * rows_a_level
    x, z = rng.normal(size=(2, n))
    y = np.where(np.arange(n) < 3 * levels, np.arange(n) // levels, np.digitize(x + rng.logistic(size=n), [-1, 1]))
    return pd.DataFrame({"x": x, "z": z, "g": pd.Categorical(np.arange(n) % levels)}), y


def penalty_of(kind, width):
    tied = sparse.block_diag([[[2.0, -1.0], [-1.0, 2.0]], sparse.eye_array(width - 2) / width], format="csr")
    free_levels = np.r_[1, 1, np.zeros(width - 2)]
    return {
        "none": None,
        "ridge": glmcore.ElasticNet(1 / width, 0, all_levels=False),
        "lasso": glmcore.ElasticNet(0.01, factors=free_levels, all_levels=False),
        "quadratic": glmcore.Quadratic(tied / 100),
        "firth": glmcore.Firth(),
    }[kind]


MODELS = [(family, kind) for family in ("multinomial", "ordinal") for kind in ("none", "ridge", "lasso", "quadratic")]
MODELS += [("poisson", "quadratic"), ("poisson", "firth")]


@pytest.mark.parametrize(("family", "kind"), MODELS)
def test_codes_equal_dummies(family, kind):
    X, y = table(120, 8)
    penalty = penalty_of(kind, 121)
    found = glmcore.fit(X, y, family, penalty=penalty)
    expected = glmcore.fit(pd.get_dummies(X, drop_first=True).to_numpy(float), y, family, penalty=penalty)
    assert_allclose(found.coef, expected.coef, rtol=1e-5, atol=1e-6)
    assert_allclose(found.edf, expected.edf, rtol=1e-5)
    if kind in ("none", "quadratic"):
        assert_allclose(found.se, expected.se, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "kind", "levels"), [*((*model, 10_000) for model in MODELS), ("multinomial", "quadratic", 100_000)]
)
def test_memory_is_linear_in_the_levels(family, kind, levels, tmp_path):
    X, y = table(levels, 5)
    penalty = penalty_of(kind, levels + 1)
    tracemalloc.start()
    try:
        fit = glmcore.fit(X, y, family, penalty=penalty)
        fit.save(tmp_path / "model.glm")
        assert_allclose(glmcore.load(tmp_path / "model.glm").predict(X[:9]), fit.predict(X[:9]))
        if kind == "none":
            assert np.isfinite(fit.robust().se).all()
            assert np.isfinite(fit.predict_interval(X[:9])["se"]).all()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < BYTES_A_COEFFICIENT * fit.coef.size


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_separated_levels_leave_the_fit_of_the_others(family):
    X, y = table(20_000, 5)
    is_pure = X["g"].cat.codes.to_numpy() % 10 == 7
    with warnings.catch_warnings(action="ignore", category=glmcore.SeparationWarning):
        fit = glmcore.fit(X, np.where(is_pure, 0, y), family)
    rest = glmcore.fit(X[~is_pure], y[~is_pure], family)
    slope = fit.names.index("x")
    assert fit.separated.reshape(len(fit.names), -1).any(axis=1).sum() == 2000
    assert_allclose(fit.coef[slope], rest.coef[slope], rtol=1e-5)
    assert_allclose(fit.se[slope], rest.se[slope], rtol=1e-5)
