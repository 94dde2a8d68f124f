"""Bands, summaries, and expressions that are worked out once for each different value."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from design_tools import dense, design
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore._design.expressions import sample


def table(n):
    rng = np.random.default_rng(0)
    columns = {"age": rng.integers(18, 70, n), "g": rng.choice(["a", "b", "c"], n), "times": rng.integers(0, 4, n)}
    return pd.DataFrame(columns | {"x": rng.uniform(1, 2, n), "y": rng.normal(size=n)})


@pytest.mark.parametrize("right", [True, False])
def test_cut_has_the_bands_of_pandas_in_their_order(right):
    data, breaks = table(300), [-np.inf, 25, 40.5, 60, np.inf]
    fit = glmcore.glm(f"y ~ 0 + cut(age, [-inf, 25, 40.5, 60, Inf], right={right})", data)
    assert_allclose(fit.coef, data.groupby(pd.cut(data["age"], breaks, right=right), observed=True)["y"].mean())
    assert fit.names[1].endswith("[(25, 40.5]]" if right else "[[25, 40.5)]")


def test_cut_at_quantiles_keeps_them_when_saved(tmp_path):
    data = table(300)
    fit = glmcore.glm("y ~ cut(x, quantile(x, [0, 0.25, 0.5, 0.75, 1]), include_lowest=True)", data)
    assert_allclose(fit.fitted, data.groupby(pd.qcut(data["x"], 4), observed=True)["y"].transform("mean"))
    fit.save(tmp_path / "bands.glm")
    assert_allclose(glmcore.load(tmp_path / "bands.glm").predict(data[:3]), fit.fitted[:3])


def test_bands_take_labels_a_baseline_and_comparisons():
    data, bands = table(300), "cut(age, [0, 30, 50, 99], ['young', 'middle', 'old'])"
    names = glmcore.glm(f"y ~ C({bands}, base='middle')", data).names
    assert [name.rpartition("[")[2] for name in names[1:]] == ["T.young]", "T.old]"]
    assert_array_equal(dense(design(f"y ~ I({bands} == 'old')", data).rows)[:, 1], data["age"] > 50)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("cut(age, [18, 40, 99])", "18 lies in none of the bands"),
        ("cut(age, 4)", "list of increasing breaks"),
        ("cut(age, [0, 50, 40])", "list of increasing breaks"),
        ("cut(age, [0, 50, 99], ['a', 'a'])", "different label"),
        ("I(x - quantile(x, 50))", "between 0 and 1"),
        ("I(x - max(x, age))", "takes one column"),
        ("I(g %in% c('a', 'b'))", "write `in`"),
        ("ns(log(age - 30), 2)", "is nan in some rows"),
        ("cut(age, [0, 99]):log(age - 18 - 1)", "undefined .* at row"),
    ],
)
def test_bad_expressions_are_explained(term, message):
    with pytest.raises(glmcore.InputError, match=message):
        glmcore.glm(f"y ~ {term}", table(3000))


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("mean(x)", np.mean),
        ("median(x)", np.median),
        ("quantile(x, 0.3)", lambda x: np.quantile(x, 0.3)),
        ("sum(x)", np.sum),
        ("sd(x)", lambda x: np.std(x, ddof=1)),
        ("x.var(ddof=0)", np.var),
        ("min(x)", np.min),
        ("max(quantile(x, [0.5, 1]))", np.max),
    ],
)
def test_summaries_count_frequency_weights_as_repeated_rows(summary, expected):
    data = table(50)
    data.loc[[data["x"].idxmin(), data["x"].idxmax()], "times"] = 0
    repeated = data.loc[data.index.repeat(data["times"])]
    for rows, weights in ((data, "times"), (repeated, None)):
        column = dense(design(f"y ~ I(x - {summary})", rows, freq_weights=weights).rows)[:, 1]
        assert_allclose(rows["x"] - column, expected(repeated["x"].to_numpy()))


@pytest.mark.parametrize("weights", [None, "times"])
@pytest.mark.parametrize(
    "term",
    [
        "ns(age, 4)",
        "bs(log(age), 5):g",
        "cr(age, 4, constraints='center')",
        "poly(age - median(age), 3)",
        "cut(age, [0, 30, 50, 99])",
        "I(g == 'b')",
        "I(g in ['a', 'c', 'z'])",
        "ifelse(g == 'a', 'first', 'other')",
        "scale(g != 'c')",
    ],
)
def test_each_value_once_gives_what_each_row_gives(term, weights, monkeypatch):
    data = table(3000)
    data.loc[::7, ["age", "x"]] = 150, np.nan  # an age that only dropped rows have
    data.loc[::11, "g"] = None

    def matrices():
        with pytest.warns(glmcore.MissingDataWarning):
            prepared = design(f"y ~ x + {term}", data, freq_weights=weights)
        return prepared.schema.names, dense(prepared.rows), dense(prepared.schema.encode(data))

    names, *short = matrices()
    monkeypatch.setattr(sample, "LONG", 10**9)
    long_names, *long = matrices()
    assert names == long_names
    assert_allclose(short, long, atol=1e-11)


def test_records_are_a_table():
    data = table(40)
    fit = glmcore.glm("y ~ x + g", data.to_dict("records"))
    assert_allclose(fit.coef, glmcore.glm("y ~ x + g", data).coef)
    assert_allclose(fit.predict([data.iloc[0].to_dict(), {"g": "a"}]), [fit.fitted[0], np.nan])


@pytest.mark.parametrize(
    "term",
    [
        "I(log(x) > 0)",
        "I(sqrt(x) != 1)",
        "I(~(log(x) in [0, 1]))",
        "I((x < 5) & (log(x) > 0))",
        "I((x > 5) | (log(x) > 0))",
        "ifelse(log(x) > 0, 'high', 'low')",
        "C(np.digitize(log(x), [0.5]))",
        "np.select([x > 2, log(x) > 0], [1, 2])",
    ],
)
def test_a_test_of_an_undefined_value_is_undefined(term):
    data = {"x": [0.5, 1, -2, 3, 2], "y": [1, 2, 4, 3, 5]}
    with pytest.raises(glmcore.InputError, match=r"undefined .* at row 2"):
        glmcore.glm(f"y ~ {term}", data)
    fit = glmcore.glm(f"y ~ {term}", {"x": [0.5, 1, 3, 2], "y": [1, 2, 3, 5]})
    assert np.isnan(fit.predict(data)).tolist() == [False, False, True, False, False]


@pytest.mark.parametrize(
    "term",
    [
        "I((x > 0) & (log(x) > 0))",
        "I(~((x <= 0) | (log(x) <= 0)))",
        "ifelse(x > 0, log(x) > 0, 0)",
        "np.select([x <= 0, log(x) > 0], [0, 1])",
    ],
)
def test_an_undefined_value_that_decides_nothing_is_harmless(term):
    assert dense(design(f"y ~ {term}", {"x": [0.5, 1, -2, 3], "y": 1}).rows)[:, 1].tolist() == [0, 0, 0, 1]


def test_bands_and_weighted_summaries_are_the_same_in_pieces():
    data = table(3000)
    formula = "y ~ cut(age, [0, 9, 30, median(age), 100]) + I(x - quantile(x, 0.2)) + I(g == 'a')"
    whole, lazy = (glmcore.glm(formula, d, freq_weights="times") for d in (data, pl.from_pandas(data).lazy()))
    assert whole.names == lazy.names
    assert_allclose(whole.coef, lazy.coef, atol=1e-9)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("C(g, contr.sum, 1)", "C takes a column and its contrasts"),
        ("relevel(g, 'a', ref='b')", "relevel is given its ref twice"),
        ("Q()", "Q takes exactly one argument"),
        ("Q('x', 'age')", "Q takes exactly one argument"),
        ("offset(x, age)", "offset takes exactly one argument"),
        ("offset(x, scale=2)", "offset takes exactly one argument"),
        ("I(x - mean())", "mean takes one column"),
        ("I(x - x.mean(1))", "fit mean(x): too many"),
        ("I(x - quantile([1, 2]))", "fit quantile(x, q): missing"),
        ("center(x, 1)", "fit center(x): too many"),
        ("poly(x, order=2)", "fit poly(x, degree, raw): got an unexpected keyword argument 'order'"),
        ("cut(x)", "fit cut(x, breaks, labels, right, include_lowest): missing"),
        ("ifelse(x > 1, 2)", "fit ifelse(condition, x, y): missing"),
        ("sqrt(x, age)", "fit sqrt(x): too many"),
        ("np.add(x, age, out=x)", "fit np.add(a, b): got an unexpected"),
        ("cbind()", "fit cbind(x, more): missing"),
        ("C(g, Sum(1))", "fit Sum(): too many"),
        ("C(g, contr.custom)", "fit contr.custom(contrasts, names): missing"),
        ("np.select([x > 1, x > 2], [1])", "one choice for each condition"),
    ],
)
def test_wrong_arguments_are_named_as_the_formula_has_them(term, cause):
    with pytest.raises(glmcore.InputError) as caught:
        glmcore.glm(f"y ~ {term}", table(30))
    assert cause in str(caught.value)


def test_a_table_with_only_a_stored_index_lacks_the_column():
    with pytest.raises(glmcore.InputError, match="no column 'y'"):
        glmcore.glm("y ~ x", pl.DataFrame({"__index_level_0__": [1, 2, 3]}))
