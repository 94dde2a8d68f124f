"""Whole fits from tables and formulas, including each case in which formulaic alone is silently wrong."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from design_tools import LIBRARIES, sample_columns
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import glmcore

COLUMNS = sample_columns(300)
DATA = pd.DataFrame(COLUMNS)
every_library = pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)


def assert_same_fit(fit, other):
    assert_allclose(fit.coef, other.coef, rtol=1e-6, atol=1e-7)
    assert_allclose(fit.se, other.se, rtol=1e-6)
    assert_allclose(fit.deviance, other.deviance, rtol=1e-9)


def with_gap(name, value):
    return COLUMNS | {name: [value, *np.asarray(COLUMNS[name])[1:].tolist()]}


@pytest.mark.parametrize(
    "right", ["a + g + x", "a * b + x * g", "0 + a:b + x:z", "C(g, contr.sum) * x", "poly(x, 2) * a", "b * bs(x, 4)"]
)
def test_codes_equal_dummies(right):
    from formulaic import model_matrix

    dummies = model_matrix(right, DATA).to_numpy(float)
    fit = glmcore.glm(f"y ~ {right}", DATA, "poisson")
    for matrix in dummies, sparse.csc_array(dummies):
        written_out = glmcore.fit(matrix, DATA["y"], "poisson", intercept=False)
        assert_same_fit(fit, written_out)
        assert_allclose(fit.predict(DATA[:5]), written_out.predict(dummies[:5]), rtol=1e-6)


@every_library
def test_the_libraries_agree(make):
    formula = "y ~ a * flag + C(k) + ns(z, 3) + offset(log(x))"
    fit, expected = (glmcore.glm(formula, data, "poisson", weights="k") for data in (make(COLUMNS), DATA))
    assert fit.names == expected.names
    assert_array_equal(fit.coef, expected.coef)
    assert_allclose(expected.predict(make(COLUMNS)), fit.fitted, rtol=1e-12)


def test_row_order_does_not_matter():
    formula = "b ~ a + C(k) + bs(x, 5)"
    assert_same_fit(glmcore.glm(formula, DATA, "binomial"), glmcore.glm(formula, DATA[::-1], "binomial"))


def test_the_callers_local_names_are_seen():
    def hinge(x, at):
        return np.maximum(x - at, 0)

    bend = 3
    assert_same_fit(glmcore.glm("y ~ hinge(x, bend)", DATA), glmcore.fit(hinge(DATA["x"], bend), DATA["y"]))


def test_an_unseen_level_is_not_the_baseline():
    with pytest.raises(glmcore.InputError, match="'west'"):
        glmcore.glm("y ~ a", DATA).predict({"a": ["east", "west"]})


@every_library
@pytest.mark.parametrize("name", ["a", "x", "k"])
def test_an_incomplete_new_row_keeps_its_place(make, name):
    fit = glmcore.glm("y ~ a + log(x) + offset(log(k))", DATA, "poisson")
    assert_allclose(fit.predict(make(with_gap(name, None))), [np.nan, *fit.fitted[1:]], rtol=1e-12)


def test_a_number_is_not_copied_into_the_dummies_of_a_former_factor():
    with pytest.raises(glmcore.InputError, match="'a' holds numbers"):
        glmcore.glm("y ~ a", DATA).predict(pd.DataFrame({"a": [1.0, 2.0]}))


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_polars_nan_and_null_are_both_dropped(gap):
    with pytest.warns(glmcore.MissingDataWarning, match="1 of 300"):
        fit = glmcore.glm("y ~ x + a", pl.DataFrame(with_gap("x", gap)))
    assert_same_fit(fit, glmcore.glm("y ~ x + a", DATA[1:]))


def test_one_gap_under_center_drops_one_row():
    with pytest.warns(glmcore.MissingDataWarning):
        fit = glmcore.glm("y ~ center(x)", pd.DataFrame(with_gap("x", np.nan)))
    assert (fit.n_dropped, fit.nobs) == (1, 299)
    assert fit.coef[0] == pytest.approx(DATA["y"][1:].mean())


def test_an_enum_keeps_its_order_inside_c():
    data = pl.DataFrame(COLUMNS).with_columns(pl.col("a").cast(pl.Enum(["south", "north", "east"])))
    fit = glmcore.glm("y ~ C(a)", data)
    assert fit.names == ("Intercept", "C(a)[T.north]", "C(a)[T.east]")
    assert fit.coef[0] == pytest.approx(DATA["y"][DATA["a"] == "south"].mean())


def test_exp10_is_a_power_of_ten():
    assert_same_fit(glmcore.glm("y ~ exp10(z)", DATA), glmcore.fit(10 ** DATA["z"], DATA["y"]))


def test_a_duplicated_pandas_index():
    data = pd.DataFrame(with_gap("x", np.nan), index=np.arange(300) // 2)
    with pytest.warns(glmcore.MissingDataWarning):
        fit = glmcore.glm("y ~ x + C(a)", data)
    assert_same_fit(fit, glmcore.glm("y ~ x + C(a)", DATA[1:]))


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x:z", "y ~ x + k + twice", "y ~ z + offset(x)"])
def test_a_gap_in_new_numbers_gives_nan_whatever_their_coefficient(formula):
    columns = {name: np.asarray(values) for name, values in sample_columns().items()}
    columns["twice"] = 2.0 * columns["k"]
    with warnings.catch_warnings(action="ignore", category=glmcore.AliasingWarning):
        fit = glmcore.glm(formula, columns, "poisson")
    name = "twice" if "twice" in formula else "x"
    new = columns | {name: np.where(np.arange(60) == 3, np.nan, columns[name])}
    assert np.flatnonzero(np.isnan(fit.predict(new))).tolist() == [3]
    assert np.flatnonzero(np.isnan(fit.predict_interval(new)["upper"])).tolist() == [3]
