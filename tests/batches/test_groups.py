import tracemalloc

import numpy as np
import pandas as pd
import pytest
from batch_tools import assert_like_fit, assert_same, count_solver_calls, draw, quietly
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore
from glmcore import Status, fit_groups


def grouped(family, sizes=(40, 300, 2, 1, 700, 25, 256)):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(groups), 2)) + [0, 1000] * groups[:, None]
    return X, draw(rng, family, 0.3 + 0.4 * X[:, 0]), groups


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "negative_binomial", "gamma"])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray])
def test_each_fit_is_the_single_fit(family, convert):
    X, y, groups = grouped(family)
    vectors = {
        "weights": 1 + np.arange(len(y)) % 3,
        "freq_weights": 2 - np.arange(len(y)) % 2,
        "offset": X[:, 0] ** 2 / 50,
    }
    fits = quietly(fit_groups, convert(X), y, groups, family, **vectors)
    for k in (0, 1, 3, 4, 5, 6):
        rows = groups == k
        assert_like_fit(fits, k, X[rows], y[rows], family, **{name: each[rows] for name, each in vectors.items()})


def test_sparse_x():
    _, y, groups = grouped("poisson")
    X = sparse.random(len(y), 3, 0.6, "csr", random_state=0)
    for order in (np.arange(len(y)), groups.argsort()):
        fits = quietly(fit_groups, X[order], y[order], groups[order], "poisson")
        for k in range(7):
            assert_like_fit(fits, k, X[groups == k], y[groups == k], "poisson")


def test_sorted_rows_and_any_labels_give_the_same():
    X, y, groups = grouped("poisson", (40, 300, 50))
    fits, order = fit_groups(X, y, groups, "poisson"), groups.argsort(kind="stable")
    assert_same(fit_groups(X[order], y[order], groups[order], "poisson"), fits)
    for labels in (["a", "b", "c"], [-5, 7, 10**12], [0.5, 1.5, 2.5]):
        other = fit_groups(X, y, np.array(labels)[groups], "poisson")
        assert_same(other, fits)
        assert other.labels.tolist() == labels
    declared = pd.Categorical.from_codes(np.array([0, 2, 3])[groups], ["z", "unused", "m", "a"])
    assert fit_groups(X, y, declared, "poisson").labels.tolist() == ["z", "m", "a"]


def test_a_table_with_a_factor_and_labels_as_response():
    X, y, groups = grouped("binomial", (200, 300))
    table = pd.DataFrame({"x": X[:, 0], "kind": np.array(list("abc"))[np.arange(500) % (2 + groups)]})
    y = np.array(["no", "yes"])[y]
    with pytest.warns(glmcore.AliasingWarning, match="1 with aliased columns"):
        fits = fit_groups(table, y, groups, "binomial")
    assert fits.aliased[0].tolist() == [False, False, False, True]
    assert_allclose(fits.coef[0, :3], glmcore.fit(table[groups == 0], y[groups == 0], "binomial").coef, rtol=1e-6)
    assert_like_fit(fits, 1, table[groups == 1], y[groups == 1], "binomial")
    assert fits[1].classes == ("no", "yes")
    assert_allclose(fits[1].predict(table[groups == 1]), fits[1].fitted)


def test_counts_of_successes_and_failures():
    X, y, groups = grouped("poisson", (40, 50))
    counts = np.column_stack([y, y[::-1]])
    assert_like_fit(fit_groups(X, counts, groups, "binomial"), 1, X[groups == 1], counts[groups == 1], "binomial")


@pytest.mark.parametrize(("family", "value"), [("quasipoisson", 0), ("negative_binomial", 0), ("binomial", 1)])
def test_constant_groups_need_no_solver(family, value, monkeypatch):
    rng = np.random.default_rng(1)
    groups = np.arange(72) // 6
    X, y = rng.normal(size=(72, 2)) + groups[:, None] / 8, np.full(72, value)
    X[:6] = [[0, 0], [1, 0], [0, 1], [1, 1], [2, 1], [1, 3]]  # the origin is on the edge of their hull
    calls = count_solver_calls(monkeypatch)
    fits = quietly(fit_groups, X, y, groups, family)
    assert not calls and np.isinf(fits.coef[:, 0]).any() and np.isnan(fits.coef[:, 0]).any()
    for k in range(0, 12, 3 if family == "negative_binomial" else 1):
        assert_like_fit(fits, k, X[groups == k], y[groups == k], family)


def test_a_group_whose_only_weighted_row_is_incomplete_is_bad_input():
    X, y, groups = grouped("poisson", (40, 50))
    weights, row = groups.copy(), groups.argmin()
    weights[row], X[row, 0] = 1, np.nan
    fits = quietly(fit_groups, X, y, groups, "poisson", weights=weights, missing="drop")
    assert list(fits.status) == [Status.BAD_INPUT, Status.OK]


def test_missing_values():
    X, y, groups = grouped("gaussian", (40, 50, 30))
    X[np.flatnonzero(groups == 1)[3], 0] = y[groups == 2] = np.nan
    fits = quietly(fit_groups, X, y, groups)
    assert list(fits.status) == [Status.OK, Status.BAD_INPUT, Status.BAD_INPUT]
    assert f"at row {np.flatnonzero(groups == 1)[3]} " in fits.errors[1]
    labels = np.where(np.arange(120) == np.flatnonzero(groups == 0)[0], np.nan, groups)
    with pytest.raises(glmcore.InputError, match="groups is missing"):
        fit_groups(X, y, labels)
    fits = quietly(fit_groups, X, y, labels, missing="drop")
    for k in range(3):
        assert_like_fit(fits, k, X[labels == k], y[labels == k], missing="drop")


def test_unsorted_rows_are_not_copied_whole():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(100_000, 20)), rng.normal(size=100_000), rng.integers(500, size=100_000)
    tracemalloc.start()
    fit_groups(X, y, groups, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize("groups", [np.zeros(5), np.zeros((90, 2)), 1])
def test_groups_of_the_wrong_shape(groups):
    with pytest.raises(glmcore.InputError, match="groups has"):
        fit_groups(*grouped("poisson", (40, 50))[:2], groups, "poisson")
