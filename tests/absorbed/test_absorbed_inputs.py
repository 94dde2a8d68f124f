"""The ways to name absorbed factors, and the refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from absorbed_tools import panel
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore

DATA = panel(400, (30, 6, 3)).assign(poisson=lambda d: d["negative_binomial"] + (d.index < 200))
X = DATA[["x", "z"]]
EXPECTED = glmcore.glm("poisson ~ x + z | a + b", DATA, "poisson")


@pytest.mark.parametrize(
    "labels",
    [
        lambda a: a * 1.0,
        lambda a: a * 10**12 - 5,
        lambda a: a.astype(np.uint8),
        lambda a: "id" + a.astype(str),
        lambda a: pd.Categorical(a, categories=range(50, -1, -1)),
        lambda a: pd.to_datetime(a, unit="D"),
    ],
)
def test_any_type_is_a_factor(labels):
    fit = glmcore.glm("poisson ~ x + z | a + b", DATA.assign(a=labels(DATA["a"])), "poisson")
    assert fit.rank == EXPECTED.rank
    assert_allclose(fit.coef, EXPECTED.coef, rtol=1e-8)


@pytest.mark.parametrize("right", ["x + z - 1 | a + b", "x + z | C(b) + I(a + 1)", ". | b + a", "x + z | (a + b + a)"])
def test_spellings(right):
    fit = glmcore.glm(f"poisson ~ {right}", pl.from_pandas(DATA[["poisson", "x", "z", "a", "b"]]), "poisson")
    assert fit.names == ("x", "z")
    assert_allclose(fit.coef, EXPECTED.coef, rtol=1e-8)


def test_a_column_may_be_a_number_and_a_factor():
    fit = glmcore.glm("poisson ~ g:b | a + b", DATA.assign(g=DATA["z"]), "poisson")
    assert_allclose(fit.coef, glmcore.glm("poisson ~ I(z * b) | a + b", DATA, "poisson").coef)
    assert_allclose(fit.predict(DATA.assign(g=DATA["z"])), fit.fitted)


@pytest.mark.parametrize("columns", [X, X.to_numpy(), sparse.csr_array(X.to_numpy())], ids=lambda x: type(x).__name__)
@pytest.mark.parametrize(
    "absorb",
    [DATA[["a", "b"]], DATA[["a", "b"]].to_numpy(), [DATA["a"], DATA["b"]], [list(DATA["a"]), list(DATA["b"])]],
    ids=["table", "matrix", "series", "lists"],
)
def test_fit_and_predict_take_absorb(columns, absorb):
    fit = glmcore.fit(columns, DATA["poisson"], "poisson", absorb=absorb)
    assert_allclose([fit.coef, fit.se], [EXPECTED.coef, EXPECTED.se], rtol=1e-8)
    assert_allclose(fit.predict(columns, absorb=absorb), EXPECTED.fitted, rtol=1e-8)


def test_predict_matches_absorb_by_name_or_else_by_position():
    named = glmcore.fit(X, DATA["poisson"], "poisson", absorb=DATA[["a", "b"]])
    unnamed = glmcore.fit(X, DATA["poisson"], "poisson", absorb=DATA[["a", "b"]].to_numpy())
    assert_allclose(named.predict(X, absorb=DATA[["b", "a"]]), EXPECTED.fitted)
    assert_allclose(named.predict(DATA.assign(a=0), absorb=DATA[["a", "b"]].to_numpy()), EXPECTED.fitted)
    assert_allclose(unnamed.predict(DATA, absorb=["a", "b"]), EXPECTED.fitted)
    for wrong in (DATA["a"], DATA[["b", "c"]]):
        with pytest.raises(glmcore.InputError, match="the model absorbs 'a', 'b'"):
            named.predict(X, absorb=wrong)
    by_text = glmcore.fit(X, DATA["poisson"], "poisson", absorb=list(DATA["g"]))
    assert_allclose(by_text.predict(X[:2], absorb=["p", "q"]), by_text.predict(X[:2], absorb=np.array(["p", "q"])))


def test_ids_beyond_64_bits_stay_apart():
    data = DATA.assign(a=pd.Series([10**20 + int(a) for a in DATA["a"]], dtype=object))
    assert_allclose(glmcore.glm("poisson ~ x + z | a + b", data, "poisson").coef, EXPECTED.coef)


def test_dask_arrays_take_absorb():
    import dask.array as da

    columns, y, a, b = (da.from_array(each.to_numpy(), 150) for each in (X, DATA["poisson"], DATA["a"], DATA["b"]))
    fit = glmcore.fit(columns, y, "poisson", absorb=[a, b])
    assert_allclose(fit.predict(columns, absorb=[a, b]).compute(), EXPECTED.fitted, rtol=1e-6)


def test_absorb_may_name_columns_or_be_one_vector():
    fit = glmcore.fit(DATA[["x", "a", "z", "b"]], DATA["poisson"], "poisson", absorb=["a", "b"])
    assert fit.names == ("x", "z")
    assert_allclose(fit.predict(DATA), EXPECTED.fitted)
    assert_allclose(fit.robust(cluster="a").se, EXPECTED.robust(cluster="a").se)
    one = glmcore.fit(X, DATA["poisson"], "poisson", absorb=list(DATA["g"]))
    assert_allclose(one.coef, glmcore.glm("poisson ~ x + z | g", DATA, "poisson").coef)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("x | a | b", {}, "out of place"),
        ("x + (1 | a) | b", {}, "cannot go beside"),
        ("x |", {}, "expected a term"),
        ("x | a^b", {}, "combinations as a:b"),
        ("x | a[z]", {}, "slope for each level"),
        ("x | a + offset(z)", {}, "offset .* comes after"),
        ("x | frim", {}, "no column 'frim'"),
        ("x | a", {"family": "multinomial"}, "Write them as terms"),
        ("x | a", {"family": "ordinal"}, "Write them as terms"),
        ("x | a", {"family": "poisson", "penalty": glmcore.Firth()}, "Write them as terms"),
    ],
)
def test_formulas_that_are_refused(right, options, message):
    with pytest.raises(glmcore.InputError, match=message):
        glmcore.glm(f"poisson ~ {right}", DATA, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glmcore.fit(X, DATA["t"], absorb=DATA["a"][:-1]), "399"),
        (lambda: glmcore.fit(X, DATA["t"], absorb=DATA["a"][::-1]), "index|label"),
        (lambda: glmcore.fit(X, DATA["t"], absorb=DATA["a"].mask(DATA.index == 3)), "missing"),
        (lambda: glmcore.fit(X, DATA["t"], absorb=DATA[["x"]]), "both have a column 'x'"),
        (lambda: glmcore.fit(X.to_numpy(), DATA["t"], absorb="a"), "X is not a table"),
        (lambda: glmcore.fit(X.to_numpy(), DATA["t"], absorb=DATA["a"]).predict(X.to_numpy()), "Give absorb="),
        (lambda: glmcore.fit(X, DATA["t"]).predict(X, absorb=DATA["a"]), "takes no absorb="),
        (lambda: glmcore.glm("t ~ x | a", DATA.assign(x=np.inf)), "inf"),
        (lambda: glmcore.glm_path("t ~ x | a", DATA), "A path absorbs no factors"),
    ],
)
def test_calls_that_are_refused(call, message):
    with pytest.raises(glmcore.InputError, match=message):
        call()
