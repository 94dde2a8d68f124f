"""Nearly and exactly dependent columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from solver_tools import assert_same_fit, counts, dummies, exact_canonical_fit, outcomes, quiet_fit, with_ones

import glmcore

STORAGES = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def powers(x, degree):
    return x[:, None] ** np.arange(1, degree + 1)


@pytest.mark.parametrize("ratio", [1, 0.1], ids=["Wampler1", "Wampler2"])
def test_wampler_polynomials_give_their_certified_coefficients(ratio):
    X, certified = powers(np.arange(21.0), 5), ratio ** np.arange(6)
    np.testing.assert_allclose(glmcore.fit(X, with_ones(X) @ certified).coef, certified, rtol=2e-9)


def least_squares_designs():
    rng = np.random.default_rng(1)
    trend = np.linspace(0, 1, 16)[:, None] + 0.02 * rng.normal(size=(16, 6))
    return {
        "degree ten, like Filip": powers(rng.uniform(-9, -3, 50), 10),
        "six trends, like Longley": np.round(trend * [30, 3e5, 2e3, 1e3, 2e4, 15] + [80, 2e5, 2e3, 1e3, 1e5, 1947]),
        "large and quadratic, like Pontius": powers(np.repeat(1.5e5 * np.arange(1, 16), 2), 2),
        "cubic in the year": powers(np.arange(1990.0, 2021), 3),
        "nearly equal columns": rng.normal(size=(30, 1)) + 1e-8 * rng.normal(size=(30, 3)),
        "milliseconds": 1.7e12 + rng.integers(60, size=(30, 1)),
    }


@STORAGES
@pytest.mark.parametrize("name", least_squares_designs())
def test_least_squares_is_as_accurate_as_qr(name, store):
    X = least_squares_designs()[name]
    y = np.sin(np.linspace(0, 3, len(X))) + np.random.default_rng(2).normal(size=len(X)) / 100
    coef, se = exact_canonical_fit(with_ones(X), y, "gaussian")
    condition = np.linalg.cond(with_ones(X) / np.linalg.norm(with_ones(X), axis=0))
    fit, allowed = glmcore.fit(store(X), y), max(1e-9, 20 * condition * np.finfo(float).eps)
    assert np.abs((fit.coef - coef) / se).max() < allowed * 10
    np.testing.assert_allclose(fit.se, se, rtol=allowed)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_near_dependence_is_estimated(family):
    X, y = (counts if family == "poisson" else outcomes)(40)
    X[:, 2] = X[:, 0] - X[:, 1] + 1e-8 * X[:, 2]
    fit = glmcore.fit(X, y, family)
    coef, se = exact_canonical_fit(with_ones(X), y, family, fit.coef, steps=3)
    assert np.abs((fit.coef - coef) / se).max() < 1e-6
    np.testing.assert_allclose(fit.se, se, rtol=1e-6)


@STORAGES
@pytest.mark.parametrize("exponent", [9, 100, 200])
def test_the_scale_of_a_column_only_scales_its_coefficient(exponent, store):
    (X, y), scales = counts(), 10.0 ** (exponent * np.array([0, 1, 0, -1]))
    plain, scaled = glmcore.fit(X, y, "poisson"), glmcore.fit(store(X * scales[1:]), y, "poisson")
    np.testing.assert_allclose(scaled.coef * scales, plain.coef, rtol=1e-7)
    np.testing.assert_allclose(scaled.se * scales, plain.se, rtol=1e-6)


@STORAGES
@pytest.mark.parametrize("later", ["sum", "constant", "zero", "rounded", "shifted timestamp"])
def test_the_later_dependent_column_is_aliased(later, store):
    X, y = counts()
    X[:, 1] = np.round(100 * X[:, 1]) + (1.7e9 if "timestamp" in later else 0)
    extra = {"sum": X[:, 0] + X[:, 1], "constant": 0.1, "zero": 0, "rounded": X[:, 0] / 3 + 0.7}.get(
        later, 2 * X[:, 1] + 0.1
    )
    with pytest.warns(glmcore.AliasingWarning, match="'x2'"):
        fit = glmcore.fit(store(np.insert(X, 2, extra, axis=1)), y, "poisson")
    assert fit.aliased.tolist() == [False, False, False, True, False]
    assert np.isnan([fit.coef[3], fit.se[3]]).all()
    without = glmcore.fit(X, y, "poisson")
    np.testing.assert_allclose(fit.coef[~fit.aliased], without.coef, rtol=1e-6)
    np.testing.assert_allclose(fit.se[~fit.aliased], without.se, rtol=1e-6)
    assert fit.df_resid == without.df_resid


def test_a_column_that_is_only_rounding_aliases_no_other():
    X, y = counts(60, 6)
    X[:, 0] = 1.7e12 + np.round(1e3 * X[:, 0])
    X[:, 2] = 0.3 * X[:, 0] + 0.7 * X[:, 1]
    assert quiet_fit(X, y, "poisson").aliased.nonzero()[0].tolist() == [3]


def test_dependence_is_judged_on_the_rows_of_positive_weight():
    X, y = counts()
    X[5:, 2] = X[5:, 0]
    assert quiet_fit(X, y, "poisson", weights=np.arange(200) >= 5).aliased.tolist() == [False, False, False, True]
    assert not glmcore.fit(X, y, "poisson", weights=np.where(np.arange(200) < 5, 1e-12, 1)).aliased.any()


def test_more_columns_than_rows():
    X, y = counts(6, 20)
    fit = quiet_fit(X, y + 1, "poisson")
    assert fit.aliased.tolist() == [False] * 6 + [True] * 15
    np.testing.assert_allclose(fit.coef[:6], np.linalg.solve(with_ones(X)[:, :6], np.log(y + 1)), rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-30, 1e-8, 1, 1e8])
def test_a_far_value_in_an_unrelated_column_is_predicted_in_any_units(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    X[:, 3] = X[:, 0] / 3 + X[:, 1] / 7
    y = rng.poisson(np.exp(X[:, 0] / 2))
    new = X[:5] * [1, 1, 1e12, 1]
    units = [1, 1, unit, 1]
    expected = glmcore.fit(X[:, :3], y, "poisson").predict(new[:, :3], scale="link")
    assert quiet_fit(X * units, y, "poisson").predict(new * units, scale="link") == pytest.approx(expected, rel=1e-4)


def test_a_new_row_that_breaks_a_relation_predicts_nan():
    X, y = counts()
    X[:, 2] = X[:, 0] + X[:, 1]
    fit = quiet_fit(X, y, "poisson")
    with pytest.warns(glmcore.AliasingWarning, match="first at row 1"):
        predicted = fit.predict(np.array([[1, 2, 3], [1, 2, 3.001], [-50, 0.1, -49.9]]))
    expected = glmcore.fit(X[:, :2], y, "poisson").predict(np.array([[1, 2], [np.nan, 2], [-50, 0.1]]))
    np.testing.assert_allclose(predicted, expected, rtol=1e-5)


@pytest.mark.parametrize("levels", [12, 90])
@pytest.mark.parametrize(
    "order", [["fine", "coarse", "x"], ["x", "coarse", "fine"]], ids=["fine first", "coarse first"]
)
def test_nested_factors_alias_as_their_dummies_do(levels, order):
    X, y = counts(900)
    fine = np.arange(900) % levels
    columns = {"fine": fine, "coarse": fine * 7 % 4 if levels == 12 else fine // 9, "x": X[:, 0]}
    table = pd.DataFrame({name: columns[name] if name == "x" else pd.Categorical(columns[name]) for name in order})
    written = np.column_stack([columns[name] if name == "x" else dummies(columns[name]) for name in order])
    fit = quiet_fit(table, y + 1, "poisson")
    ranks = [np.linalg.matrix_rank(with_ones(written)[:100, : j + 1]) for j in range(len(fit.names))]
    assert fit.aliased.tolist() == (np.diff([0, *ranks]) == 0).tolist()
    assert fit.rank == levels + 1
    assert_same_fit(fit, quiet_fit(written, y + 1, "poisson"))
    assert_same_fit(fit, quiet_fit(sparse.csc_array(written), y + 1, "poisson"))
