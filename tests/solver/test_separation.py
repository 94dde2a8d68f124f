"""Likelihoods with no finite maximum."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from solver_tools import assert_same_fit, counts, dummies, exact_canonical_fit, outcomes, quiet_fit, with_ones

import glmcore

INF, NAN = np.inf, np.nan
UNIT_LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]


def assert_rest_is(fit, other):
    """The finite part is the fit without the separated rows and columns."""
    finite = ~(fit.separated | fit.aliased)
    np.testing.assert_allclose(fit.coef[finite], other.coef[-finite.sum() :], rtol=1e-5, atol=1e-7)
    assert fit.deviance == pytest.approx(other.deviance, rel=1e-9)
    assert np.isnan(fit.se[fit.separated]).all()


@pytest.mark.parametrize("link", UNIT_LINKS)
@pytest.mark.parametrize(
    ("x", "signs"),
    [
        ([1, 2, 4, 5], [-INF, INF]),
        ([-2, -1, 1, 2], [NAN, INF]),
        ([5, 4, 2, 1], [INF, -INF]),
        ([-1, 0, 1, 2], [-INF, INF]),
    ],
)
def test_complete_separation(x, signs, link):
    with pytest.warns(glmcore.SeparationWarning, match="'x0'"):
        fit = glmcore.fit(np.array(x)[:, None], [0, 0, 1, 1], "binomial", link=link)
    np.testing.assert_array_equal(fit.coef, signs)
    assert fit.fitted.tolist() == [0, 0, 1, 1]
    assert fit.deviance == 0


@pytest.mark.parametrize(
    "family",
    [
        *(glmcore.Binomial(link=link) for link in [*UNIT_LINKS, "log"]),
        glmcore.Poisson(),
        glmcore.Poisson(link="negative_inverse"),
        glmcore.NegativeBinomial(2.0),
        glmcore.Tweedie(1.5),
    ],
    ids=repr,
)
def test_a_group_of_zeros_is_fitted_exactly(family):
    X, y = outcomes(300, 2)
    X, y, group = X / 10, y * (np.arange(300) % 3 == 0), np.arange(300) % 20 == 1
    y[group] = 0
    fit = quiet_fit(np.column_stack([X, group]), y, family)
    assert fit.coef[3] == -INF
    assert fit.separated.tolist() == [False, False, False, True]
    assert (fit.fitted[group] == 0).all()
    assert_rest_is(fit, glmcore.fit(X[~group], y[~group], family))


@pytest.mark.parametrize("scale", [1, 1e-135, 1e180])
def test_separation_by_a_combination(scale):
    X, y = counts(120)
    extra = (y == 0) * (np.arange(120) % 3)
    X[:, 2] = (X[:, 0] - 2 * X[:, 1] + extra) * scale
    fit = quiet_fit(X, y, "poisson")
    np.testing.assert_array_equal(fit.coef[1:], [INF, -INF, -INF])
    rest = glmcore.fit(X[extra == 0, :2], y[extra == 0], "poisson")
    np.testing.assert_allclose(fit.fitted[extra == 0], rest.fitted, rtol=1e-6)
    assert (fit.fitted[extra > 0] == 0).all()


def test_a_column_that_is_zero_elsewhere_but_has_both_signs_separates_nothing():
    X, y = counts(60, 2)
    X[:, 1] = (y == 0) * X[:, 1]
    fit = glmcore.fit(X, y, "poisson")
    np.testing.assert_allclose(fit.coef, exact_canonical_fit(with_ones(X), y, "poisson", fit.coef)[0], rtol=1e-6)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_near_separation_raises_no_alarm(overlap):
    X, y = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 4])[:, None], np.repeat([0, 1], 4)
    fit = glmcore.fit(X, y, "binomial")
    coef, se = exact_canonical_fit(with_ones(X), y, "binomial", fit.coef)
    assert np.abs((fit.coef - coef) / se).max() < 1e-6
    np.testing.assert_allclose(fit.se, se, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_ties_on_the_boundary_keep_their_proportion():
    fit = quiet_fit(np.array([1, 2, 3, 3, 3, 4, 5.0])[:, None], [0, 0, 0, 1, 1, 1, 1], "binomial")
    np.testing.assert_array_equal(fit.coef, [-INF, INF])
    np.testing.assert_allclose(fit.predict(np.array([[2.999], [3], [3.001]])), [0, 2 / 3, 1], rtol=1e-7)
    assert fit.predict(np.array([[-9], [9]]), scale="link").tolist() == [-INF, INF]


@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_the_direction_has_the_least_squared_moves():
    """With moves b (x - c) on x = 0, 1 | 3, 4, the least is at b = 1 and c = 2, for any origin and unit of x."""
    for origin, unit in ((0, 1), (1.7e9, 60), (-5, 1e-9)):
        fit = quiet_fit(origin + unit * np.array([[0], [1], [3], [4]]), [0, 0, 1, 1], "binomial")
        assert fit.predict(origin + unit * np.array([[1.99], [2.01]])).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_row_order_and_repeats_change_no_prediction(seed, link):
    rng = np.random.default_rng(seed)
    X, new, repeats = rng.integers(-2, 3, (14, 4)), rng.normal(size=(300, 4)), rng.integers(1, 3, 14)
    y, rows = X @ [2, -1, 1, 0] > 0.5, rng.permutation(np.repeat(np.arange(14), repeats))
    fit = quiet_fit(X, y, "binomial", link=link, freq_weights=repeats)
    other = quiet_fit(X[rows], y[rows], "binomial", link=link)
    np.testing.assert_array_equal(fit.coef, other.coef)
    np.testing.assert_array_equal(fit.predict(new), other.predict(new))
    np.testing.assert_array_equal(fit.fitted, y)


def test_a_raw_polynomial_separates():
    year = np.arange(1990.0, 2021)
    y = (year > 2000) & (year < 2012)
    fit = quiet_fit(year[:, None] ** [1, 2], y, "binomial")
    np.testing.assert_array_equal(fit.coef, [-INF, INF, -INF])
    np.testing.assert_array_equal(fit.fitted, y)


def test_nearly_dependent_columns_stay_finite_beside_a_separated_baseline():
    X, y = counts(300)
    X[:, 1], level = X[:, 0] + 1e-7 * X[:, 1], np.arange(300) % 3
    fit = quiet_fit(np.column_stack([dummies(level), X]), y * (level > 0), "poisson")
    np.testing.assert_array_equal(fit.coef[:3], [-INF, INF, INF])
    assert not fit.separated[3:].any()
    assert_rest_is(fit, glmcore.fit(np.column_stack([level == 2, X])[level > 0], y[level > 0], "poisson"))


@pytest.mark.parametrize("levels", [10, 60, 330])
@pytest.mark.parametrize("baseline", [0, 1, None])
def test_separated_levels(levels, baseline):
    """A level's coefficient is its difference from the baseline, so its sign is open if both go the same way."""
    X, y = outcomes(6 * levels, 1)
    codes, fate = np.arange(6 * levels) % levels, np.arange(levels) % 3 - 1.0
    fate[0] = 0 if baseline is None else 2 * baseline - 1
    y[: 2 * levels] = np.repeat([0, 1], levels)
    y = np.where(fate[codes] == 0, y, fate[codes] > 0)
    fit = quiet_fit(pd.DataFrame({"level": pd.Categorical(codes), "x": X[:, 0]}), y, "binomial")
    expected = np.r_[fate[0], np.where((fate[1:] == fate[0]) & (fate[0] != 0), NAN, np.sign(fate[1:] - fate[0])), 0]
    np.testing.assert_array_equal(np.sign(fit.coef) * fit.separated, expected)
    mixed = fate[codes] == 0
    rest = glmcore.fit(np.column_stack([dummies(codes[mixed]), X[mixed]]), y[mixed], "binomial")
    assert fit.coef[-1] == pytest.approx(rest.coef[-1], rel=1e-6)
    np.testing.assert_array_equal(fit.fitted[~mixed], y[~mixed])
    assert_same_fit(fit, quiet_fit(sparse.csr_array(np.column_stack([dummies(codes), X])), y, "binomial"))


def test_an_outcome_that_a_large_factor_decides():
    X, _ = outcomes(900, 1)
    codes = np.arange(900) % 150
    fit = quiet_fit(pd.DataFrame({"level": pd.Categorical(codes), "x": X[:, 0]}), codes % 2, "binomial")
    assert fit.separated.all()
    np.testing.assert_array_equal(fit.fitted, codes % 2)


def test_rows_of_zero_weight_neither_cause_nor_hide_separation():
    X, y = np.array([[1], [2], [3], [4], [0]]), [0, 0, 1, 1, 1]
    assert quiet_fit(X, y, "binomial", weights=[1, 1, 1, 1, 0]).separated.all()
    assert not glmcore.fit(X, y, "binomial", weights=[1, 1, 1, 1, 1e-6]).separated.any()


@pytest.mark.parametrize("rows", [[7], [3, 20_001, 39_999]])
def test_a_rare_dummy_that_the_subsamples_miss(rows):
    X, y = outcomes(40_000)
    rare = np.isin(np.arange(40_000), rows)
    fit = quiet_fit(np.column_stack([X, rare]), np.where(rare, 1, y), "binomial")
    assert fit.coef[-1] == INF
    assert_rest_is(fit, glmcore.fit(X[~rare], y[~rare], "binomial"))


@pytest.mark.parametrize("seed", range(6))
def test_the_rounding_of_a_relation_separates_no_row(seed):
    """Row 0 is a light zero that keeps the relation, to the twelve digits of a text file."""
    X, y = counts(50, 4, seed)
    extra, weights = np.isin(np.arange(50), [1, 2, 3]), np.r_[1e-12, np.ones(49)]
    X[:, 3] = np.round(X[:, :3] @ [0.3, -1.1, 0.7], 12) + extra
    fit = quiet_fit(X, np.where(np.arange(50) < 4, 0, y + 1), "poisson", weights=weights)
    np.testing.assert_array_equal(fit.fitted == 0, extra)


def test_a_response_of_zeros_has_infinite_theta():
    fit = quiet_fit(counts()[0], np.zeros(200), "negative_binomial")
    assert fit.family.theta == INF
    assert not fit.fitted.any()


@pytest.mark.parametrize("seed", range(8))
def test_nearly_dependent_columns_beside_a_separated_baseline_stay_finite(seed):
    rng = np.random.default_rng(seed)
    X, y = counts(400, 3, seed)
    X[:, 2] = X[:, 0] - X[:, 1] + 1e-6 * X[:, 2]
    kept, levels = rng.random(400) < 0.5, dummies(rng.integers(4, size=400))
    fit = quiet_fit(np.column_stack([X, levels, kept, levels * kept[:, None]]), y * kept, "poisson")
    assert fit.separated.tolist() == [True] + [False] * 3 + [True] * 7


@pytest.mark.parametrize("seed", [*range(20), 26, 81, 103])
def test_a_far_row_that_keeps_the_relation_of_a_narrow_cluster_is_not_separated(seed):
    """The zeros on either side of the cluster hold the slope, so only the rows that leave x0 + x1 = 0 are."""
    rng = np.random.default_rng(seed)
    x = np.r_[-0.8 + 0.002 * np.sort(rng.random(3)), 2.7, rng.normal(size=9)]
    X = np.column_stack([x, np.r_[np.zeros(4), rng.integers(1, 4, 9)] - x])
    fit = quiet_fit(X, np.r_[0, 3, 2, np.zeros(10)], "poisson")
    assert np.isinf(fit.linear_predictor).tolist() == [False] * 4 + [True] * 9


def test_two_rows_that_differ_in_one_column_fix_its_sign_among_raw_powers():
    x = np.array([99.875, 100, 99.875, 100.875, 99, 99.5, 101.25, 101.75])
    X = np.column_stack([x[:, None] ** np.arange(1, 6), [0, 1, 1, 0, 1, 1, 1, 1]])
    assert quiet_fit(X, [0, 0, 1, 0, 0, 0, 0, 0], "binomial").coef[-1] == np.inf


@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_lone_columns_get_the_least_direction_that_moves_their_rows():
    X, y = outcomes(300, 2)
    lone = np.zeros((300, 2))
    lone[:3, 0], lone[3:5, 1], y[:5] = [2, 3, 8], [-0.5, -4], [0, 0, 0, 1, 1]
    fit = quiet_fit(np.column_stack([X, lone]), y, "binomial")
    assert fit.coef[3:].tolist() == [-np.inf, -np.inf]
    # The direction is (-1 / 2, -1 / 0.5), so it leaves (4, -1) where it is.
    eta = fit.predict(np.array([[0, 0, 4, -1], [0, 0, 6, -1], [0, 0, 2, -1]]), scale="link")
    assert np.isfinite(eta[0])
    assert eta[1:].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("levels", [5, 30, 130])
@pytest.mark.parametrize("far", [-1e9, 1e12])
def test_one_far_value_does_not_hide_a_complete_separation(levels, far):
    rng = np.random.default_rng(0)
    level, x = np.repeat(np.arange(levels), 5), np.r_[far, rng.normal(size=5 * levels - 1)]
    y = x > 0.7 * rng.normal(size=levels)[level]
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit({"g": [f"L{k:03}" for k in level], "x": x}, y, "binomial")
    assert fit.deviance == 0 and fit.coef[-1] == np.inf and (fit.fitted == y).all()


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@pytest.mark.parametrize("has_baseline", [False, True])
def test_a_line_for_each_small_group_diverges_as_that_group_alone_does(has_baseline):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(np.arange(120), 4), "x": rng.normal(size=480), "y": rng.random(480) < 0.4})
    data.loc[:3, ["x", "y"]] = [(-1.0, False), (0.0, True), (1.0, False), (2.0, True)]  # The baseline is finite.
    fit = glmcore.glm("y ~ C(g) * x" if has_baseline else "y ~ 0 + C(g) + C(g):x", data, "binomial")
    alone = np.array([glmcore.fit(rows[["x"]], rows["y"] * 1.0, "binomial").coef for _, rows in data.groupby("g")])
    alone[1:] -= alone[0] * has_baseline
    assert np.isinf(alone).sum() > 50 and np.isnan(alone).sum() > 20
    np.testing.assert_allclose(fit.coef, alone.T.ravel(), rtol=1e-4, atol=1e-5)
