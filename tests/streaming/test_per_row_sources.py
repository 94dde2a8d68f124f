"""The per-row arguments mean the same on every source."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from streaming_tools import assert_same_fit, policies, with_warnings, write_files

import glmcore
from glmcore import InputError

FORMULA = "claims ~ region + ns(age, 3)"


@pytest.fixture(params=["dataset", "polars", "dask"])
def in_pieces(request, tmp_path):
    def convert(frame):
        if request.param == "dask":
            return dd.from_pandas(frame, npartitions=4)
        dataset = write_files(frame, tmp_path)
        return dataset if request.param == "dataset" else pl.scan_parquet(tmp_path / "*.parquet")

    return convert


def test_exposure_and_subset(in_pieces):
    data = policies(3000)
    data.loc[::9, ["claims", "exposure"]] = 0
    data.loc[:800, "band"] = 5  # a whole piece outside the subset
    data.loc[data["band"] == 5, ["age", "region", "exposure"]] = np.inf, "nowhere", -1.0
    data.loc[[1000, 1001], "age"] = np.nan
    options = {"exposure": "exposure", "subset": "band < 5"}
    expected, said = with_warnings(lambda: glmcore.glm(FORMULA, data, "poisson", **options))
    found, also_said = with_warnings(lambda: glmcore.glm(FORMULA, in_pieces(data), "poisson", **options))
    assert_same_fit(found, expected)
    assert said == also_said
    assert_allclose(np.asarray(found.fitted), expected.fitted, rtol=1e-6)
    assert_allclose(np.asarray(found.predict(exposure=1)), expected.predict(exposure=1), rtol=1e-6)
    assert_allclose(found.null_deviance, expected.null_deviance, rtol=1e-8)


def test_rows_of_weight_zero(in_pieces):
    data = policies(3000)
    data.loc[:800, "claims"] = 0
    data["paid"] = data["claims"] * data["cost"]
    data.loc[[3, 900], ["claims", "age"]] = 0, 1e200
    data.loc[[4, 901], ["claims", "region"]] = 0, "nowhere"
    data.loc[[5, 902], ["claims", "age"]] = 0, np.nan
    model = "paid / claims ~ region + bs(age, 4)"
    expected = glmcore.glm(model, data, glmcore.Gamma("log"), weights="claims")
    found = glmcore.glm(model, in_pieces(data), glmcore.Gamma("log"), weights="claims")
    assert_same_fit(found, expected)
    assert_allclose(np.asarray(found.fitted), expected.fitted, rtol=1e-6)


def test_lazy_predictions(in_pieces):
    data = policies(3000).assign(extra=np.linspace(0, 0.3, 3000))
    fit = glmcore.glm(
        "claims ~ region + offset(age / 100)", data[:2000], "poisson", exposure="exposure", offset="extra"
    )
    new = in_pieces(data)
    for options in ({}, {"exposure": 1}, {"offset": 0}, {"exposure": "cost", "offset": "extra"}):
        assert_allclose(
            np.asarray(fit.predict(new, unseen="nan", **options)), fit.predict(data, unseen="nan", **options)
        )
    table = fit.predict_interval(new, exposure=1, unseen="base").compute()
    assert_allclose(table["upper"], fit.predict_interval(data, exposure=1, unseen="base")["upper"])


def test_what_is_refused(in_pieces):
    data = policies(3000)
    data.loc[2500, ["claims", "exposure"]] = 1, 0
    pieces = in_pieces(data)
    with pytest.raises(InputError, match="exposure 'exposure' is 0 at row"):
        glmcore.glm(FORMULA, pieces, "poisson", exposure="exposure")
    with pytest.raises(InputError, match="needs all rows at once"):
        glmcore.glm(FORMULA, pieces, "poisson", subset="age > median(age)")
    with pytest.raises(InputError, match="outside the subset"):
        glmcore.glm(FORMULA, pieces, "poisson", subset="age > 200")


@pytest.mark.parametrize(("formula", "family"), [("lapsed ~ age", "binomial"), ("agent ~ age", "negative_binomial")])
def test_sampling_weights(in_pieces, formula, family):
    data = policies(3000).assign(weight=np.arange(3000) * 10.0)
    expected = glmcore.glm(formula, data, family, sampling_weights="weight")
    found = glmcore.glm(formula, in_pieces(data), family, sampling_weights="weight")
    assert_allclose([*found.coef, *found.se], [*expected.coef, *expected.se], rtol=1e-5, atol=1e-7)
    assert_allclose([found.deviance, found.null_deviance], [expected.deviance, expected.null_deviance], rtol=1e-5)
    assert_allclose(found.robust(cluster="band").se, expected.robust(cluster="band").se, rtol=1e-4)
