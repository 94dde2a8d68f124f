"""A likelihood in parts gives the same fit from files and on Dask as in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from streaming_tools import assert_same_fit, policies, write_files

import glmcore

DATA = policies(3000)
DATA["claims"] *= np.random.default_rng(1).random(len(DATA)) < 0.9 - DATA["band"] / 10
DATA.loc[DATA.index[-12:], "claims"] = [0, 3, 4] * 4
DATA["share"] = DATA["cost"] / (2 + DATA["cost"])
DATA["gappy"] = DATA["exposure"].where(DATA.index % 97 > 0)
SOURCES = {
    "files": lambda folder: write_files(DATA, folder),
    "dask": lambda folder: dd.from_pandas(DATA, npartitions=3),
    "polars": lambda folder: pl.from_pandas(DATA).lazy(),
}
MODELS = {
    "files": ("claims ~ age", "poisson", {"zero": "~ region + ns(band, 2) + offset(log(gappy))", "persist": False}),
    "dask": ("claims ~ age + region", "poisson", {"hurdle": "~ region + offset(gappy)", "exposure": "exposure"}),
    "polars": ("share ~ age", "beta", {"dispersion": "~ region + scale(gappy)"}),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*dropped")


@pytest.mark.parametrize("source", SOURCES)
def test_the_fit_and_what_follows(source, tmp_path):
    formula, family, options = MODELS[source]
    pieces = SOURCES[source](tmp_path)
    found, expected = (glmcore.glm(formula, data, family, **options) for data in (pieces, DATA))
    assert_same_fit(found, expected)
    assert_allclose(found.null_deviance, expected.null_deviance, rtol=1e-9)
    assert_allclose(np.asarray(found.fitted), expected.fitted, rtol=1e-6)
    assert_allclose(np.asarray(found.predict(pieces)), expected.fitted, rtol=1e-6)
    assert_allclose(found.robust(cluster="agent").se, expected.robust(cluster="agent").se, rtol=1e-5)


def test_arrays_take_a_part_on_dask_or_in_memory():
    X, y, Z = (DATA[names].to_numpy() for names in (["age"], "claims", ["band", "exposure"]))
    expected = glmcore.fit(X, y, "poisson", zero=Z)
    pieces = da.from_array(X, chunks=1500)
    for columns in (da.from_array(Z, chunks=1000), Z):
        found = glmcore.fit(pieces, y, "poisson", zero=columns)
        assert_same_fit(found, expected)
        assert_allclose(found.predict(pieces, zero=columns).compute(), expected.fitted, rtol=1e-6)
    with pytest.raises(glmcore.InputError, match="cannot be cut to match"):
        glmcore.fit(pieces, y, "poisson", zero={"band": Z[:, 0]})


def test_tables_take_a_part():
    own, others = DATA[["age", "region"]], DATA[["band", "size"]]
    expected = glmcore.fit(own, DATA["cost"], "gamma", link="log", dispersion=others)
    pieces = pl.from_pandas(own).lazy()
    found = glmcore.fit(pieces, DATA["cost"], "gamma", link="log", dispersion=others)
    assert_same_fit(found, expected)
    assert_allclose(np.asarray(found.predict(pieces, dispersion=others)), expected.fitted, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("share ~ age", "beta", {}, r"row 500 .* of partition 1.*exactly 0 and 1"),
        ("cost ~ age", "poisson", {"zero": "~ 1"}, "whole counts"),
    ],
)
def test_a_bad_response_is_found_in_any_piece(formula, family, options, message):
    data = DATA.assign(share=DATA["share"].where(DATA.index != 1500, 1.0))
    data["cost"] = data["claims"].where(data.index != 1500, 0.5)
    with pytest.raises(glmcore.InputError, match=message):
        glmcore.glm(formula, dd.from_pandas(data, npartitions=3), family, **options)
