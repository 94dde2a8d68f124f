"""The operators of a formula, and Booleans as factors, mean what they do in R."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from design_tools import LIBRARIES, dense, design, sample_columns
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore import InputError
from glmcore._design.formulas.algebra import MOST_PARENTHESES
from glmcore._design.formulas.text import DEEPEST
from glmcore._design.state import schema_from_state, schema_state

DATA = sample_columns()


@pytest.mark.filterwarnings("ignore::glmcore.AliasingWarning")
def test_random_formulas_span_what_rs_terms_do():
    # From R 4.3.3, by `python -m fuzz.formulas --keep`: the rank and deviance of model.matrix, and then of R's terms
    # with every level. The two differ in the last five lines, where model.matrix drops columns.
    data = sample_columns(1000)
    for line in Path(__file__).with_name("formulas_in_r.jsonl").read_text().splitlines():
        formula, _, _, rank, deviance = json.loads(line)
        fit = glmcore.glm(formula, data)
        assert (fit.rank, fit.deviance) == pytest.approx((rank, deviance), rel=1e-8), formula


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        # R's terms(), with 1 for the intercept, and the outer factor of %in% first.
        ("x %in% g", "1 g:x"),
        ("a * b %in% g", "1 a g:b a:g:b"),
        ("(a + b) %in% (g + x)", "1 g:x:a g:x:b"),
        ("a / b * g", "1 a g a:b a:g a:b:g"),
        ("x + (z - 1)", "x z"),
        ("a * (b - 1)", "a b a:b"),
        ("0 + x + (z + 1)", "1 x z"),
        ("x - (a - 1)", "1 x"),
        ("x + -1", "x"),
        ("(x + z)^30", "1 x z x:z"),
        ("(a + b + g)**(2) - b:a", "1 a b g a:g b:g"),
        ("`x` + x + log(`x`)", "1 x log(`x`)"),
        # Where docs/migrating.md says that R differs.
        ("(1 + x):g", "1 g x:g"),
        ("(a - a) * x", "1 x"),
        ("a + b + -b", "1 a"),
    ],
)
def test_terms(right, expected):
    schema = design(f"y ~ {right}", DATA).schema
    assert ["1"] * schema.intercept + [term.name for term in schema.terms] == expected.split()


@pytest.mark.parametrize("label", ["(25, 50]", "a)", "[b", "{", "~", "a + b | c", "`", "it's", "^"])
def test_a_label_may_hold_anything(label):
    data = {"g": [label, "other", "other"], "y": [1, 2, 2]}
    assert_allclose(glmcore.glm(f"y ~ C(g, base={label!r})", data).coef, [1, 1])
    assert_allclose(glmcore.glm(f"g == {label!r} ~ y", data).coef, [2, -1])


def test_a_column_named_like_an_expression_is_not_that_expression():
    prepared = design("y ~ log(x) + `log(x)`", {"x": [1, 1], "log(x)": [5, 6], "y": 1})
    assert dense(prepared.rows).tolist() == [[1, 0, 5], [1, 0, 6]]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("*".join(f"I(x + {i})" for i in range(25)), "more than 250,000 terms"),
        (":".join(f"I(x > {i})" for i in range(13)), "crosses 13 factors"),
        ("(" * 2000 + "x" + ")" * 2000, "parentheses more than"),
        ("I(" + " + ".join("x" * 600) + ")", "operations deep"),
        ("I(" + " + ".join("x" * 20_000) + ")", "operations deep"),
        ("I(" + " and ".join("x" * 600) + ")", "operations deep"),
        ("I(" + "-" * 20_000 + "x)", "operations deep"),
        ("1 / x", r"I\(1 / x\)"),
        ("(x + z)^k", "whole number"),
        ("(x + z", "expected an operator or"),
        ("x z", "expected an operator"),
    ],
    ids=lambda text: text[:20],
)
def test_a_formula_past_the_limits_is_refused(right, message):
    with pytest.raises(InputError, match=message):
        design(f"y ~ {right}", DATA)


@pytest.mark.parametrize("term", ["abs(" * (DEEPEST - 1) + "x" + ")" * (DEEPEST - 1), f"I(x{' * 1' * (DEEPEST - 2)})"])
def test_a_formula_at_the_limits_can_be_fitted_and_kept(term, tmp_path):
    fit = glmcore.glm("y ~ " + "(" * MOST_PARENTHESES + term + ")" * MOST_PARENTHESES, DATA)
    fit.save(tmp_path / "deep.glm")
    for copy in glmcore.load(tmp_path / "deep.glm"), pickle.loads(pickle.dumps(fit)):
        assert_allclose(copy.predict(DATA), glmcore.glm("y ~ x", DATA).fitted)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("flag * x", "Intercept flag x flag:x"),
        ("flag / x", "Intercept flag flag[False]:x flag[True]:x"),
        ("0 + flag + b", "flag[False] flag[True] b[T.v]"),
        ("b + b:flag", "Intercept b[T.v] b[u]:flag b[v]:flag"),
    ],
)
def test_a_boolean_has_both_levels_only_where_a_factor_would(right, names):
    fit = glmcore.glm(f"y ~ {right}", DATA)
    assert fit.names == tuple(names.split())
    assert_allclose(fit.coef, glmcore.glm(f"y ~ {right}", DATA | {"flag": np.where(DATA["flag"], "yes", "no")}).coef)
    assert_allclose(fit.predict(DATA | {"flag": DATA["flag"].astype(int)}), fit.fitted)


@pytest.mark.parametrize("make", [*LIBRARIES.values(), pl.LazyFrame, lambda d: pd.DataFrame(d).convert_dtypes()])
def test_a_boolean_with_gaps_is_a_factor_too(make):
    data = DATA | {"flag": [None, *DATA["flag"][1:].tolist()], "one": [None, *(DATA["k"][1:] % 2).tolist()]}
    with pytest.warns(glmcore.MissingDataWarning):
        fit = glmcore.glm("y ~ flag:x + one:z", make(data))
    assert fit.names == ("Intercept", "flag[False]:x", "flag[True]:x", "one:z")
    assert np.isnan(fit.predict(data)).tolist() == [True] + [False] * 59


def test_a_boolean_stays_one_column_in_a_table_and_among_all_levels():
    assert glmcore.fit({"flag": DATA["flag"]}, DATA["y"], intercept=False).names == ("flag",)
    penalty = glmcore.ElasticNet(1, all_levels=True)
    assert glmcore.glm("y ~ flag + b", DATA, penalty=penalty).names == ("Intercept", "flag", "b[u]", "b[v]")


def test_a_format_1_recipe_keeps_its_booleans_and_comparisons():
    state = schema_state(design("y ~ 0 + I(x <= 0.3):z", DATA).schema)
    del state["compared"]
    state["parts"][0]["spans_intercept"] = False
    state["parts"][0]["expression"]["args"][0]["keywords"] = {}
    rows = schema_from_state(state).encode({"x": np.float32([0.2, 0.3]), "z": 5})
    assert_array_equal(dense(rows), [[5], [0]])
