"""Data that a formula could misread in silence: rounded numbers, odd text, and functions that look across rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from design_tools import dense, design
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore import InputError
from glmcore._data.streaming import reservoir
from glmcore._design.state import schema_from_state, schema_state

DOSES = np.repeat([0.1, 0.2, 0.3, 0.7], 3)


@pytest.mark.parametrize("fitted_as", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(dose <= 0.3)", DOSES <= 0.3),
        ("I(0.7 > dose)", DOSES < 0.7),
        ("I(-dose != -0.3)", DOSES != 0.3),
        ("I(dose in [0.1, 0.7])", np.isin(DOSES, [0.1, 0.7])),
        ("ifelse(dose == 0.2, 5, 0)", 5 * (DOSES == 0.2)),
        ("cut(dose, [0, 0.3, 1])", DOSES > 0.3),
        ("np.digitize(dose, [0.7])", DOSES >= 0.7),
        ("I(dose >= max(dose))", DOSES == 0.7),
    ],
)
def test_float32_compares_as_it_prints(term, expected, fitted_as):
    prepared = design(f"y ~ {term}", {"dose": DOSES.astype(fitted_as), "y": 1})
    assert_array_equal(dense(prepared.rows)[:, 1], expected)
    for new in DOSES, DOSES.astype(np.float32), DOSES.astype(fitted_as).tolist():
        assert_array_equal(dense(prepared.schema.encode({"dose": new}))[:, 1], expected)


@pytest.mark.parametrize(("fitted_as", "given_as"), [("f4", "f4"), ("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize(("right", "open_end"), [(True, 0.1), (False, 0.7)])
def test_a_float32_beyond_its_bands_is_unseen(fitted_as, given_as, right, open_end):
    data = {"dose": np.array([0.2, 0.3, 0.5, 0.6], fitted_as), "y": [1, 3, 5, 7]}
    fit = glmcore.glm(f"y ~ cut(dose, [0.1, 0.4, 0.7], right={right})", data)
    new = {"dose": np.array([0.05, 0.9, open_end, 0.8 - open_end], given_as)}
    ends = [2, 6] if right else [6, 2]
    assert_allclose(fit.predict(new, unseen="base"), [2, 6, *ends])
    assert_allclose(fit.predict(new, unseen="nan"), [np.nan, np.nan, np.nan, ends[1]])


def test_float64_is_compared_exactly_beside_a_float32_column():
    data = {"dose": np.float32([1, 1]), "time": [1e9, 1e9 + 1], "y": 1}
    assert dense(design("y ~ I((time > 1e9) & (dose > 0))", data).rows)[:, 1].tolist() == [0, 1]


@pytest.mark.parametrize("term", ["relevel(v, 'south')", "C(v, base='south')", "C(v, contr.sum)"])
@pytest.mark.parametrize(("label", "message"), [("North ", "look like one label"), ("#VALUE!", "missing value")])
def test_a_factor_with_options_has_its_spelling_checked(term, label, message):
    data = {"v": ["north", "south", label] * 2, "y": 1}
    with pytest.raises(InputError, match=message):
        design(f"y ~ {term}", data)
    assert len(design(f"y ~ {term.replace('(v', '(C(v)')}", data).schema.names) == 3
    assert len(design(f"y ~ {term}", data | {"v": pd.Categorical(data["v"])}).schema.names) == 3


@pytest.mark.parametrize("pattern", ["{} kg", "{}.5mg/dl", "{} m2", "USD {}"])
def test_numbers_with_a_unit_are_no_factor(pattern):
    with pytest.raises(InputError, match="looks like numbers"):
        design("y ~ v", {"v": [pattern.format(i) for i in range(40)] * 3, "y": 1})


@pytest.mark.parametrize(("pattern", "count"), [("{} mg", 5), ("week {}", 40), ("R{}", 40), ("{0}-1{0} years", 40)])
def test_numbered_labels_are_a_factor(pattern, count):
    assert len(design("y ~ v", {"v": [pattern.format(i) for i in range(count)] * 3, "y": 1}).schema.names) == count


@pytest.mark.parametrize("term", ["offset(log(t))", "offset(t)", "poly(t, 2)", "I(t > 1)", "I(t == 2)", "own(t)"])
def test_a_bad_cell_inside_a_function_is_named(term):
    with pytest.raises(InputError, match="'#DIV/0!' at row 2"):
        design(f"y ~ {term}", {"t": ["0.5", "1.5", "#DIV/0!", "2"], "y": 1}, context={"own": lambda v: v / 2})


@pytest.mark.parametrize("make", [set, list, np.array, pd.Series, dict.fromkeys, lambda v: dict.fromkeys(v).keys()])
def test_what_follows_in_is_a_constant_whatever_its_length(make, tmp_path):
    chosen = make(["a", "c", "d", "e"])  # noqa: F841
    glmcore.glm("y ~ I(g in chosen)", {"g": list("abab"), "y": [1, 5, 3, 7]}).save(tmp_path / "model.glm")
    assert_allclose(glmcore.load(tmp_path / "model.glm").predict({"g": ["c", "b"]}), [2, 6])


def test_one_label_after_in_is_not_its_letters():
    assert dense(design("y ~ I(g in ('north'))", {"g": ["north", "n"], "y": 1}).rows)[:, 1].tolist() == [1, 0]


def test_constants_are_copied():
    context = {"chosen": {"a"}, "scores": {"a": [1.0], "b": [2.0]}, "limit": np.array(0.5)}
    context["score"] = lambda labels, scores: [scores[label][0] for label in labels]
    data = {"g": ["a", "b", "a"], "y": 1, "x": [0, 1, 2]}
    prepared = design("y ~ I(g in chosen) + score(g, scores) + I(x > limit)", data, context=context)
    context["chosen"].add("b")
    context["scores"]["a"][0] = context["limit"][...] = 9
    assert_array_equal(dense(prepared.schema.encode(data)), dense(prepared.rows))


@pytest.mark.parametrize("term", ["ns({}, 3)", "bs({}, 6)"])
@pytest.mark.parametrize("tied", [50, 70])
def test_tied_quantiles_give_way_to_those_of_the_distinct_values(term, tied):
    distinct = 50 + np.arange(21.0) ** 2 / 5
    data = {"x": np.r_[distinct, np.full(200, distinct[distinct.searchsorted(tied)])], "y": np.arange(221.0)}
    expected = design(f"y ~ {term.format('x')}", {"x": distinct, "y": 1}).schema.encode(data)
    assert_allclose(dense(design(f"y ~ {term.format('x')}", data).rows), dense(expected))
    whole, lazy = (glmcore.glm(f"y ~ {term.format('x')}", each) for each in (data, pl.LazyFrame(data)))
    assert_allclose(lazy.coef, whole.coef)


ACROSS_ROWS = {
    "since the first": lambda v: v - v.min(),
    "share of the largest": lambda v: v / v.max(),
    "gaps filled": lambda v: np.where(v == 9, np.mean(v), v),
    "winsorised": lambda v: np.minimum(v, np.quantile(v, 0.99)),
    "lagged": lambda v: np.r_[v[0], v[:-1]],
    "counted": lambda v: np.bincount(v.astype(int))[v.astype(int)],
}


@pytest.mark.parametrize("function", ACROSS_ROWS.values(), ids=ACROSS_ROWS)
@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_function_is_tested_across_all_the_rows(function, is_sorted):
    x = np.repeat([1.0, 2, 3, 9], [2000, 2000, 2000, 2])
    data = {"x": x if is_sorted else np.random.default_rng(0).permutation(x), "y": np.arange(len(x))}
    with pytest.raises(InputError, match="depends on the other rows"):
        glmcore.glm("y ~ function(x)", data).predict(data)
    with pytest.raises(InputError, match="depends on the other rows"):
        glmcore.glm("y ~ function(x)", pl.LazyFrame(data))


@pytest.mark.parametrize("term", ["filled(x)", "filled(x + 0 * mean(x))", "offset(filled(x + 0 * mean(x)))"])
def test_a_function_is_tested_on_rows_that_no_sample_holds(term, monkeypatch):
    def filled(v):
        return np.where(v == -9, v.mean(), v)

    monkeypatch.setattr(reservoir, "MOST_ROWS", 256)
    x = np.where(np.arange(50_000) == 12_345, -9, np.linspace(1, 2, 50_000))
    with pytest.raises(InputError, match="depends on the other rows"):
        glmcore.glm(f"y ~ {term}", pl.LazyFrame({"x": x, "y": x}))


def test_rounding_does_not_make_a_function_depend_on_other_rows():
    def gap(v):
        return v * (1 + 2.0**-52 * (len(v) % 2)) - 1

    assert_allclose(glmcore.glm("y ~ gap(x)", {"x": np.arange(1, 8), "y": np.arange(7)}).predict({"x": 4}), 3)


def test_a_column_without_a_name_is_not_a_term():
    data = pl.read_csv(b",y,x\n0,1,0.5\n1,3,1.5\n2,2,0.1\n")
    with pytest.raises(InputError, match="A column has no name"):
        glmcore.fit(data.drop("y"), data["y"])
    with pytest.raises(InputError, match="A column has no name"):
        glmcore.glm("y ~ .", data)
    assert glmcore.glm("y ~ . - ``", data).terms == ("x",)


@pytest.mark.parametrize("test", ["v == 'yes'", "'yes' != v", "v in ['yes', 'maybe']", "v.isin(['yes'])"])
@pytest.mark.parametrize(("label", "message"), [("", "missing value"), ("Yes", "looks like the 'yes'")])
def test_text_is_checked_inside_a_comparison(test, label, message, tmp_path):
    clean, dirty = ({"v": ["yes", "no", last] * 2, "y": np.arange(6)} for last in ("no", label))
    for formula in f"y ~ I({test})", f"{test} ~ y":
        for data in dirty, pl.LazyFrame(dirty):
            with pytest.raises(InputError, match=message):
                glmcore.glm(formula, data)
    glmcore.glm(f"y ~ I({test})", clean).save(tmp_path / "model.glm")
    with pytest.raises(InputError, match=message):
        glmcore.load(tmp_path / "model.glm").predict(dirty)


def test_odd_text_may_be_compared_on_purpose():
    data = {"v": ["yes", "Yes", "NA", "nope", "Nope"], "y": [1, 1, 2, 3, 3]}
    assert_allclose(glmcore.glm("y ~ I(v in ['yes', 'Yes']) + I(v == 'NA')", data).predict(data), data["y"])
    fit = glmcore.glm("y ~ I(v == 'yes')", data | {"v": pd.Categorical(data["v"])})
    assert_allclose(fit.predict(data), [1, 2.25, 2.25, 2.25, 2.25])


@pytest.mark.parametrize("make", [list, pd.Categorical])
@pytest.mark.parametrize("labels", [[f"person{i}@example.com" for i in range(40)], list(range(7654300, 7654340))])
def test_a_column_that_only_an_expression_reads_is_not_kept(labels, make):
    data = {"who": make(labels), "y": np.arange(40.0)}
    schema = design("y ~ I(who in staff)", data, context={"staff": labels[:3]}).schema
    assert schema.variables[0].levels in (None, tuple(sorted(labels)), tuple(labels))
    for copy in pickle.loads(pickle.dumps(schema)), schema_from_state(schema_state(schema)):
        assert str(labels[20]) not in repr(vars(copy)) + repr(copy.variables)
        for new in data, {"who": labels}:
            assert_array_equal(dense(copy.encode(new))[:, 1], np.arange(40) < 3)


@pytest.mark.parametrize(
    "column",
    [
        np.ma.masked_invalid(np.float32([0.3, 1, np.nan])),
        pd.Series([0.3, 1, None], dtype="Float32"),
        pl.Series([0.3, 1, None], dtype=pl.Float32),
    ],
)
def test_float32_with_gaps_is_still_float32(column):
    with pytest.warns(glmcore.MissingDataWarning):
        assert dense(design("y ~ I(dose == 0.3)", {"dose": column, "y": 1}).rows)[:, 1].tolist() == [1, 0]
