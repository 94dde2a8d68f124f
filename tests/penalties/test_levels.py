"""Which levels of a factor have a column under a penalty."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmcore
from glmcore import ElasticNet, Quadratic

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=200), "a": RNG.choice(list("uvw"), 200), "g": RNG.choice(list("bde"), 200)})
DATA["y"] = RNG.poisson(np.exp(0.3 * DATA["x"] + 0.5 * (DATA["a"] == "v") + 0.4 * (DATA["g"] == "e")))
DECLARED = DATA.assign(g=pd.Categorical(DATA["g"], list("abcde")))
SOURCES = {
    "pandas": lambda data: data,
    "polars": lambda data: pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Enum(list("abcde")))).lazy(),
    "dask": lambda data: dd.from_pandas(data, npartitions=3),
}
FREE_A = ("Intercept", "a[T.v]", "a[T.w]", "g[b]", "g[d]", "g[e]")


def poisson(right, data, penalty):
    return glmcore.glm(f"y ~ {right}", data, "poisson", penalty=penalty)


def ridge(**options):
    return ElasticNet(0.1, 0, **options)


@pytest.mark.parametrize(
    "penalty",
    [
        ridge(factors={"a": 0}, all_levels=True),
        ridge(factors={"a[u]": 0, "a[v]": 0, "a[w]": 0}, all_levels=True),
        ridge(factors=[0, 0, 0, 1, 1, 1], all_levels=True),
        Quadratic([0, 0, 0, 0.1, 0.1, 0.1], all_levels=True),
    ],
)
def test_a_free_factor_keeps_its_baseline(penalty, tmp_path):
    dummies = np.column_stack([DATA[name[0]] == name[-2] for name in FREE_A[1:]])
    want = glmcore.fit(dummies, DATA["y"], "poisson", penalty=ridge(factors=[0, 0, 1, 1, 1]))
    fits = [poisson("a + g", data, penalty) for data in (DATA, pl.from_pandas(DATA).lazy())]
    fits.append(glmcore.fit(DATA[["a", "g"]], DATA["y"], "poisson", penalty=penalty))
    fits[0].save(tmp_path / "model.glm")
    for fit in (*fits, glmcore.load(tmp_path / "model.glm")):
        assert fit.names == FREE_A
        assert_allclose(fit.coef, want.coef, 1e-5)
        assert_allclose(fit.predict(DATA[["a", "g"]]), want.fitted, 1e-5)


def test_a_matrix_is_written_for_all_levels_too():
    pooling = np.zeros((6, 6))
    pooling[3:, 3:] = np.eye(3) + 0.5
    fit = poisson("a + g", DATA, Quadratic(pooling, all_levels=True))
    assert fit.names == FREE_A
    assert_allclose(fit.score[3:], 200 * pooling[3:, 3:] @ fit.coef[3:], 1e-4)


@pytest.mark.parametrize("right", ["a * g", "0 + g + a", "x + a + a:x", "g + a:g"])
def test_free_terms_span_what_they_would_alone_and_are_not_aliased(right):
    free = {"a:g": 0} if right == "g + a:g" else {"a": 0}
    fit = poisson(right, DATA, ElasticNet(1e3, factors=free, all_levels=True))
    assert not fit.aliased.any()
    assert_allclose(fit.fitted, poisson(next(iter(free)), DATA, None).fitted, 1e-5)


def test_a_free_boolean_slope_leaves_the_common_slope_penalised():
    data = DATA.assign(flag=DATA["a"] == "u")
    fit = poisson("x + x:flag", data, ElasticNet(1e3, factors={"x:flag": 0}, all_levels=True))
    assert_allclose(fit.fitted, poisson("I(x * flag)", data, None).fitted, 1e-5)


def test_paths_and_batches_expand_only_penalised_factors():
    path = glmcore.glm_path("y ~ a + g", DATA, "poisson", alphas=5, cv=3, factors={"a": 0}, all_levels=True)
    assert path.best.names == path.fit_at(0.01).names == FREE_A
    penalty = ridge(factors=[0, 0, 0, 1, 1, 1], all_levels=True)
    many = glmcore.fit_many(DATA[["a", "g"]], DATA[["y"]], "poisson", penalty=penalty)
    assert_allclose(many.coef[0], poisson("a + g", DATA, penalty).coef, 1e-5)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("penalty", [ElasticNet(0.01, standardize=True), ridge(), ridge(all_levels=True)])
def test_a_declared_level_without_rows_has_a_coefficient_of_0_and_changes_no_other(source, penalty):
    fit, plain = poisson("x + g", SOURCES[source](DECLARED), penalty), poisson("x + g", DATA, penalty)
    coef = dict(zip(fit.names, fit.coef, strict=True))
    assert_allclose([coef.pop(name) for name in plain.names], plain.coef, 1e-5)
    assert list(coef.values()) == [0, 0]
    assert_allclose(fit.predict({"x": [0, 0], "g": ["a", "c"]}), np.exp(fit.coef[0]))


@pytest.mark.parametrize(
    ("right", "penalty", "count"),
    [
        ("g", ridge(factors={"g": 0}), 3),
        ("g", ElasticNet(0), 3),
        ("g", glmcore.Firth(), 3),
        ("g", Quadratic(np.ones(2)), 3),
        ("g", Quadratic(np.ones(4)), 5),
        ("g + g:x", ridge(factors={"g": 0}), 6),
        ("C(g, contr.sum)", ridge(), 3),
        ("C(a, levels=['u', 'v', 'w', 'z', 'z'])", ridge(), 4),
        ("cut(x, [-9, 0, 9, 99])", ridge(), 3),
    ],
)
def test_an_empty_level_has_a_column_only_if_the_penalty_covers_it(right, penalty, count):
    fit = poisson(right, DECLARED, penalty)
    assert len(fit.names) == count
    assert np.isfinite(fit.coef).all()


def test_the_gaps_between_whole_numbers_are_not_declared_levels():
    data = pl.DataFrame({"k": np.arange(30_000) % 3 * 5, "y": np.arange(30_000) % 2})
    for rows in (data, data.lazy()):
        assert poisson("C(k)", rows, ridge()).names == ("Intercept", "C(k)[T.5]", "C(k)[T.10]")


def test_a_path_predicts_a_declared_level():
    path = glmcore.fit_path(DECLARED[["x", "g"]], DATA["y"], "poisson", alphas=5, cv=3)
    empty = [path.best.names.index(name) for name in ("g[T.a]", "g[T.c]")]
    assert not path.coef[:, empty].any()
    assert_allclose(path.best.predict({"x": [0], "g": ["c"]}), np.exp(path.best.coef[0]))
