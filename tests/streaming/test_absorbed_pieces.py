"""Absorbed factors in files and on Dask give the fit in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from streaming_tools import assert_same_fit, policies, write_files

import glmcore

FORMULA = "claims ~ age + C(repeats) | agent:band + holder + region"
DATA = policies().assign(holder=lambda d: d.index * 7 % 1500 // 2)
DATA.loc[DATA["holder"] < 20, "claims"] = 0
DATA.loc[5::97, "age"] = np.nan
SOURCES = {
    "files": lambda folder: write_files(DATA, folder),
    "dask": lambda folder: dd.from_pandas(DATA, npartitions=4),
    "unordered": lambda folder: pl.from_pandas(DATA.reset_index()).lazy().unique("index"),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*dropped", "ignore:.*predicted at a limit")


@pytest.mark.parametrize("source", SOURCES)
def test_the_fit_and_what_follows(source, tmp_path):
    found, expected = (
        glmcore.glm(FORMULA, data, "poisson", exposure="exposure") for data in (SOURCES[source](tmp_path), DATA)
    )
    assert_same_fit(found, expected)
    for name, table in expected.absorbed.items():
        assert list(found.absorbed[name]["level"]) == list(table["level"])
    assert_allclose(found.predict(DATA), expected.fitted, rtol=1e-6)
    for options in ({}, {"cluster": "holder"}, {"cluster": ["agent", "holder"], "small_sample": "fixest"}):
        assert_allclose(found.robust(**options).se, expected.robust(**options).se, rtol=1e-5)
    assert_allclose(glmcore.drop1(found, "age")["statistic"], glmcore.drop1(expected, "age")["statistic"], rtol=1e-6)


def test_results_for_each_row(tmp_path):
    found, expected = (glmcore.glm(FORMULA, data, "poisson") for data in (write_files(DATA, tmp_path), DATA))
    assert_allclose(np.concatenate(list(found.residuals())), expected.residuals(), rtol=1e-5, atol=1e-7)
    errors = np.concatenate([table["se"] for table in found.predict_interval()])
    assert_allclose(errors, expected.predict_interval()["se"], rtol=1e-5)


def test_arrays_and_tables_take_absorb():
    data = DATA.dropna()
    X, y, codes = data[["age"]].to_numpy(), data["cost"].to_numpy(), data[["agent", "holder"]].to_numpy()
    expected = glmcore.fit(X, y, "gamma", link="log", absorb=codes)
    arrays = [da.from_array(each, chunks=1500) for each in (X, y, codes)]
    assert_same_fit(glmcore.fit(*arrays[:2], "gamma", link="log", absorb=arrays[2]), expected)
    frame = dd.from_pandas(data, npartitions=3)
    named = glmcore.fit(
        frame[["age", "agent", "holder"]], frame["cost"], "gamma", link="log", absorb=["agent", "holder"]
    )
    assert_allclose(named.coef, expected.coef, rtol=1e-7)
