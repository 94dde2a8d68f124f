"""Long text columns are factorised by shortcuts, which must give the codes' own fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import glmcore


@pytest.mark.parametrize("common", [5, 255])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rare_labels_and_gaps_survive(library, common):
    rng = np.random.default_rng(0)
    codes = rng.integers(common, size=30_000) + 1
    codes[[7, 29_998]] = 0  # too rare for a sample, and first in order
    codes[[11, 12_001]] = common + 1
    labels = [f"level {k:03}" for k in range(common + 2)]
    text = [labels[code] for code in codes]
    text[20_000] = "".join(text[20_000])  # an equal label that is another object
    text[5] = None
    y = rng.normal(size=len(codes))
    table = pl.DataFrame({"g": text}) if library == "polars" else pd.DataFrame({"g": pd.Series(text, dtype=object)})
    with pytest.warns(glmcore.MissingDataWarning):
        fit = glmcore.fit(table, y, missing="drop")
    kept = np.arange(len(y)) != 5
    means = np.bincount(codes[kept], y[kept]) / np.bincount(codes[kept])
    assert fit.names == ("Intercept", *(f"g[T.{label}]" for label in labels[1:]))
    np.testing.assert_allclose(fit.coef, np.r_[means[0], means[1:] - means[0]], atol=1e-9)
