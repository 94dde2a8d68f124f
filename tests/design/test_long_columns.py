"""Long columns are factorised through integer keys, which must give what sorting gives."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import glmcore
from glmcore._design.columns import from_numpy, from_polars
from glmcore._design.columns.grouping import group
from glmcore._design.columns.values import as_factor
from glmcore._design.columns.vectors import read_column

HOLDERS = {
    "list": list,
    "objects": lambda text: np.array(text, dtype=object),
    "pandas objects": lambda text: pd.Series(text, dtype=object),
    "pandas text": lambda text: pd.Series(text, dtype="string[pyarrow]"),
    "polars": pl.Series,
    "polars categorical": lambda text: pl.Series(text, dtype=pl.Categorical),
    "arrow chunks": lambda text: pa.chunked_array([text[:9000], text[9000:]]),
}


@pytest.mark.parametrize("common", [5, 255])
@pytest.mark.parametrize("holder", HOLDERS)
def test_rare_labels_and_gaps_survive(holder, common):
    rng = np.random.default_rng(0)
    codes = rng.integers(common, size=30_000) + 1
    codes[[7, 29_998]] = 0  # too rare for a sample, and first in order
    codes[[11, 12_001]] = common + 1
    labels = [f"level {k:03}" for k in range(common + 2)]
    text = [labels[code] for code in codes]
    text[20_000] = "".join(text[20_000])  # an equal label that is another object
    text[5] = None
    y = rng.normal(size=len(codes))
    with pytest.warns(glmcore.MissingDataWarning):
        fit = glmcore.fit({"g": HOLDERS[holder](text)}, y, missing="drop")
    kept = np.arange(len(y)) != 5
    means = np.bincount(codes[kept], y[kept]) / np.bincount(codes[kept])
    assert fit.names == ("Intercept", *(f"g[T.{label}]" for label in labels[1:]))
    np.testing.assert_allclose(fit.coef, np.r_[means[0], means[1:] - means[0]], atol=1e-9)


@pytest.mark.parametrize("distinct", [1, 2, 127, 128, 3000, 10**9])
@pytest.mark.parametrize("step", [1, 8, 2**33])
def test_rows_share_a_group_exactly_when_they_share_a_key(distinct, step):
    keys = np.random.default_rng(distinct).integers(distinct, size=40_000, dtype=np.uint64) * np.uint64(step)
    codes, rows = group(keys)
    assert_array_equal(keys[rows][codes], keys)
    assert len(rows) == len(np.unique(keys))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_numbers_become_their_sorted_values(dtype, is_sorted):
    rng = np.random.default_rng(1)
    ends = [-np.inf, -0.0, 0.5, np.nan] if dtype[0] == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    column = rng.choice([0, 3, 100], 40_000).astype(dtype)
    column[100 : 100 + len(ends)] = np.array(ends, dtype)
    column = (np.sort(column) if is_sorted else column)[::-1]
    factor, present = as_factor(column), column == column
    assert list(factor.used_levels(factor.missing)) == np.unique(column[present]).tolist()
    assert_array_equal(np.array(factor.levels, dtype)[factor.codes[present]], column[present])


@pytest.mark.parametrize("hold", [np.array, lambda text: np.array(text, "S"), pl.Series])
@pytest.mark.parametrize("collide", [False, True])
def test_labels_stay_apart_even_if_their_hashes_agree(hold, collide, monkeypatch):
    for module in (from_numpy, from_polars) * collide:
        monkeypatch.setattr(module, "group", lambda keys: group(keys * np.uint64(0)))
    text = ["ab", "ba", "a", "a longer label"] * 1000
    factor = read_column(hold(text), "g")
    assert [factor.levels[code] for code in factor.codes] == text


@pytest.mark.parametrize("stray", [7, [1], 2.5])
def test_a_stray_among_many_labels_is_found_at_its_own_row(stray):
    column = np.array(["a", "b"] * 5000, dtype=object)
    column[7001] = stray
    with pytest.raises(glmcore.InputError, match=r"at row 7001 .* among text"):
        read_column(column, "g")


@pytest.mark.parametrize(("column", "dropped"), [(None, 0), (1, 1), (3, 0)])
def test_gaps_are_found_in_a_frame_over_a_row_major_matrix(column, dropped):
    matrix = np.random.default_rng(0).normal(size=(3000, 4))
    if column is not None:
        matrix[2500, column] = np.nan
    with warnings.catch_warnings(action="ignore", category=glmcore.MissingDataWarning):
        fit = glmcore.glm("y ~ a + b", pd.DataFrame(matrix, columns=["y", "a", "b", "unused"], copy=False))
    assert fit.n_dropped == dropped
