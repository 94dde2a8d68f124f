"""Results that are sums over the rows are the same wherever the rows are."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from streaming_tools import chunked, matrix, policies, write_files

import glmcore

SOURCES = {
    "arrow": write_files,
    "polars": lambda frame, _: pl.from_pandas(frame).with_columns(pl.col("size").cast(pl.String)).lazy(),
    "dask": lambda frame, _: dd.from_pandas(frame, 5),
}
MODELS = {
    "poisson": "claims ~ log(age) * region + band + offset(log(exposure))",
    "multinomial": "band ~ age + I(age**2) + lapsed",
    "ordinal": "band ~ age * lapsed",
}


def assert_same_table(found, expected, columns):
    for name in columns:
        assert_allclose(found[name], expected[name], rtol=2e-5, atol=1e-9)


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("source", SOURCES)
def test_marginal_effects_and_clustered_errors(source, family, tmp_path):
    frame = policies()
    found, expected = (glmcore.glm(MODELS[family], data, family) for data in (SOURCES[source](frame, tmp_path), frame))
    assert type(found) is type(expected) is glmcore.Fit
    for change in (lambda fit: fit, lambda fit: fit.robust(cluster="agent")):
        effects = [glmcore.marginal_effects(change(fit)) for fit in (found, expected)]
        assert_same_table(*effects, ["estimate", "se"])


def test_chunks_give_the_effects_and_the_tests_of_fit():
    X, eta, rng = matrix(300_000)
    y = rng.poisson(500 * np.exp(eta))
    found = glmcore.fit_chunks(chunked(X=X, y=y), "poisson")
    expected = glmcore.fit(X, y, "poisson")
    assert_same_table(glmcore.marginal_effects(found), glmcore.marginal_effects(expected), ["estimate", "se"])
    for test in (glmcore.goodness_of_fit, glmcore.overdispersion):
        assert_same_table(test(found), test(expected), ["statistic"])
