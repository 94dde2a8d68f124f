"""The rarer containers. The law is that each gives the fit, and the predictions, of the same values held plainly."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore

RNG = np.random.default_rng(0)
N = 600
Y = RNG.normal(size=N)
CODES = np.arange(N) % 3
GAPS = np.arange(N) < 5


def assert_like_labels(column, labels):
    held, plain = {"y": Y, "g": column}, {"y": Y, "g": labels}
    found, expected = glmcore.glm("y ~ C(g)", held), glmcore.glm("y ~ C(g)", plain)
    assert found.names == expected.names
    assert_allclose(found.coef, expected.coef)
    assert_allclose(found.predict(plain), expected.fitted)
    assert_allclose(expected.predict(held), expected.fitted)


def coded(codes, labels, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), pa.array(labels), ordered=ordered)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["dok", "lil", "coo", "dia", "bsr"])
def test_every_sparse_format(form, kind):
    X, y = np.random.default_rng(1).poisson(1, (60, 2)), Y[:60]
    held, expected = getattr(sparse, f"{form}_{kind}")(X), glmcore.fit(X, y)
    assert_allclose(glmcore.fit(held, y).predict(held), expected.fitted)
    assert_allclose(expected.predict(held), expected.fitted)
    assert_allclose(glmcore.fit_chunks([(held, y)]).coef, expected.coef)


def test_dictionaries_whose_union_outgrows_their_indices():
    labels = [f"L{i:03}" for i in range(200)]
    column = pa.chunked_array([coded(np.arange(300) // 3, half) for half in (labels[100:], labels[:100])])
    assert_like_labels(column, column.to_pylist())


@pytest.mark.filterwarnings("ignore::glmcore.MissingDataWarning")
def test_dictionaries_that_hold_nulls():
    column = pa.chunked_array([coded(CODES[:300], ["a", None, "c"]), coded(CODES[300:], ["c", "b", None])])
    assert_like_labels(column, column.to_pylist())


def test_an_ordered_dictionary_whose_middle_level_comes_late():
    early, late = coded(CODES[:300] % 2, ["low", "high"], True), coded(CODES[300:], ["low", "mid", "high"], True)
    column = pa.chunked_array([early, late])
    assert_like_labels(column, pd.Categorical(column.to_pylist(), ["low", "mid", "high"]))


@pytest.mark.filterwarnings("ignore::glmcore.MissingDataWarning")
@pytest.mark.parametrize("form", ["masked dates", "periods", "period objects", "arrow periods"])
def test_dates_and_periods_with_gaps(form):
    days = np.array(["2020-12-01", "2020-02-01", "2021-01-01"], "datetime64[D]")[CODES]
    periods = pd.Series(pd.PeriodIndex(days, freq="D")).mask(GAPS)
    column = {
        "masked dates": np.ma.array(days, mask=GAPS),
        "periods": periods,
        "period objects": periods.astype(object),
        "arrow periods": pa.array(periods),
    }[form]
    assert_like_labels(column, np.where(GAPS, None, days.astype(str)))
    with pytest.raises(glmcore.InputError, match="dates"):
        glmcore.glm("y ~ g", {"y": Y, "g": column})
