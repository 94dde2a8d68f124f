"""Formulas: the columns are formulaic's or R's, and new rows get the columns that training rows did."""

import math
import tracemalloc
from itertools import combinations

import formulaic
import numpy as np
import pandas as pd
import pytest
from design_tools import BINOMIAL, LIBRARIES, MULTINOMIAL, dense, design, sample_columns
from numpy.testing import assert_allclose, assert_array_equal

from glmcore._design.blocks import Indicators
from glmcore._design.inputs import input_range, training_inputs, typical_inputs
from glmcore._design.prepare import prepare
from glmcore.errors import InputError, MissingDataWarning

DATA = pd.DataFrame(sample_columns())
X, Z = DATA["x"].to_numpy(), DATA["z"].to_numpy()


def assert_as_formulaic(right):
    expected = formulaic.model_matrix(right, DATA, context={})
    prepared = design(f"y ~ {right}", DATA)
    assert list(prepared.schema.names) == list(expected.columns), right
    assert_allclose(dense(prepared.rows), expected.to_numpy(float), atol=1e-12, err_msg=right)
    assert_allclose(dense(prepared.schema.encode(DATA[7:8])), expected[7:8].to_numpy(float), atol=1e-12, err_msg=right)


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "a * b * x",
        "(a + b + g)**2 - a:g",
        "a / b + b + g %in% b",
        "0 + a:b + x:z:g",
        "x * flag + a + flag:a + C(flag):z",
        "(1 + x):a",
        "C(k) + k:x + C(k // 2) + C(x > 2)",
        "log(x) + np.sqrt(x) + exp(z) + {x + z} + I(1 / x) + I(a == 'east') + Q('k')",
        "C(a, contr.treatment(base='south')) * C(b, Treatment('v')) + C(g, contr.SAS)",
        "C(a, levels=['south', 'north', 'east'])",
        "C(a, contr.sum) * C(g, contr.helmert) * x + b:C(g, contr.helmert)",
        "C(g, contr.helmert(reverse=False, scale=True)) + C(a, Helmert(scale=True))",
        "C(g, contr.diff) + C(a, contr.diff(backward=False))",
        "C(g, contr.poly) + C(a, contr.poly(scores=[1, 2, 5]))",
        "C(a, [[1, 0], [0, 2], [-1, -1]]) + C(b, {'half': [-0.5, 0.5]})",
        "center(x) + scale(z) + standardize(k) + scale(x, center=False)",
        "poly(x, 3) + poly(z, 2, raw=True) + poly(k, 1)",
        "poly(x, 2) * a + g * poly(z, 2) + poly(x, 2):poly(z, 2) + b:poly(x, 2):a",
        "poly(x, 2) * C(a, contr.sum)",
        "bs(x, df=6) + bs(z, knots=[-0.5, 0.5], degree=1) + bs(k, degree=2, lower_bound=0, upper_bound=9)",
        "bs(x, df=5, include_intercept=True) * b",
        "0 + bs(x, df=3, degree=0, include_intercept=True)",
        "cr(x, df=4) + cr(z, df=3, constraints='center') + cr(k, knots=[2.5], lower_bound=2, upper_bound=3)",
        "cc(x, df=4) + cc(z, df=3, constraints='center', lower_bound=-1, upper_bound=1)",
    ],
)
def test_columns_are_formulaics(right):
    assert_as_formulaic(right)


def test_any_set_of_terms_gets_formulaics_columns():
    rng = np.random.default_rng(1)
    terms = [term for size in (1, 2, 3) for term in combinations(["a", "b", "g", "x", "z"], size)]
    for _ in range(60):
        chosen = [":".join(rng.permutation(terms[i])) for i in rng.choice(len(terms), rng.integers(1, 5), False)]
        assert_as_formulaic(" + ".join([rng.choice(["0", "1"]), *chosen]))


def test_natural_splines_and_polynomials_are_rs():
    # R 4: x <- c(1,2,4,5,7,10,11,15); predict(ns(x, df=3), c(-2,4,9.5,20)); predict(poly(x,2), c(0,6))
    data = {"y": np.ones(8), "x": [1, 2, 4, 5, 7, 10, 11, 15]}
    spline = [
        [0.2210670001068, -0.6140750002967, 0.39300800018988],
        [-0.1098320807281, 0.5059819702764, -0.32382846097689],
        [0.5172111193334, 0.3642387062168, -0.06713620947877],
        [-1.1086278586279, 0.5795218295218, 1.52910602910603],
    ]
    assert_allclose(dense(design("y ~ 0 + ns(x, df=3)", data).schema.encode({"x": [-2, 4, 9.5, 20]})), spline, 1e-10)
    polynomial = [[-0.53869815502342, 0.7444110639262], [-0.06856158336662, -0.3438645638292]]
    assert_allclose(dense(design("y ~ 0 + poly(x, 2)", data).schema.encode({"x": [0, 6]})), polynomial, 1e-10)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x ^ 2 + 1)", X**2 + 1),
        ("I((x + z) ^ 2)", (X + Z) ** 2),
        ("I(-2 * x ^ (-1))", -2 / X),
        ("exp10(z)", 10**Z),
        ("sqrt(x)", X**0.5),
        ("log(x, 2)", np.log2(X)),
        ("I(k ** 40)", DATA["k"] ** 40.0),
        ("I(flag + flag)", 2 * DATA["flag"]),
        ("I((x > 2) & ~flag)", (X > 2) & ~DATA["flag"]),
        ("I(2 < x <= 3)", (X > 2) & (X <= 3)),
        ("I(g not in ['p', 's'])", DATA["g"].isin(["q", "r"])),
        ("ifelse(a == 'east', x, 0)", X * (DATA["a"] == "east")),
        ("np.select([x < 2, flag], [z, x])", np.where(X < 2, Z, X * DATA["flag"])),
        ("x.clip(upper=3)", X.clip(None, 3)),
        ("np.clip(x, 2, 3)", X.clip(2, 3)),
        ("I((x - x.mean()) / x.std())", (X - X.mean()) / X.std(ddof=1)),
        ("I(x - np.median(x))", X - np.median(X)),
    ],
)
def test_expressions_on_training_and_on_new_rows(term, expected):
    prepared = design(f"y ~ {term}", DATA)
    assert prepared.schema.names == ("Intercept", term)
    assert_allclose(dense(prepared.rows)[:, 1], expected)
    assert_allclose(dense(prepared.schema.encode(DATA[:1]))[:, 1], expected[:1])


def test_awkward_names():
    data = {"my y": Z, "é c": X, "class": DATA["b"], "a.b": X, "\u00b5g": X, "x^2": Z, "1": Z}
    prepared = design("`my y` ~ log(`é c`) + C(class) + sqrt(a.b) + I(\u00b5g) + `x^2` + `1`", data)
    assert prepared.schema.names[1:] == ("log(`é c`)", "C(class)[T.v]", "sqrt(a.b)", "I(\u00b5g)", "x^2", "1")
    assert_allclose(dense(prepared.rows)[:, 1:].T, [np.log(X), DATA["b"] == "v", X**0.5, X, Z, Z])
    assert design("log(a.b) ~ . - `é c` - class - `1`", data).schema.names[1:] == ("my y", "\u00b5g", "x^2")


@pytest.mark.parametrize(
    "term", ["C(a, base='south')", "factor(a, levels=c('south', 'east', 'north'))", "relevel(as.factor(a), 'south')"]
)
def test_a_chosen_baseline(term):
    assert_array_equal(dense(design(f"y ~ {term}", DATA).rows)[:, 1:].T, [DATA["a"] == "east", DATA["a"] == "north"])


def test_the_callers_names():
    context = {"double": lambda v: 2 * v, "shift": 3, "extra": Z, "log": math.log, "C": 1.0, "scale": np.abs, "x": None}
    prepared = design("y ~ 0 + double(x - shift) + extra + log(x) + scale(z) + C(b):x", DATA, context=context)
    assert_allclose(dense(prepared.rows)[:, :4].T, [2 * (X - 3), Z, np.log(X), abs(Z)])
    with pytest.raises(InputError, match="no column 'extra'"):
        prepared.schema.encode(DATA)


def test_a_callers_function_may_give_labels():
    prepared = design("y ~ band(x)", DATA, context={"band": lambda x: pd.cut(x, [0, 2, 5], labels=["low", "high"])})
    assert prepared.schema.names[1:] == ("band(x)[T.high]",)
    assert dense(prepared.schema.encode({"x": [3, 1, 9, None]})).tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("function", [lambda v: v - v.mean(), lambda v: v > np.median(v), lambda v: pd.qcut(v, 3)])
def test_a_function_that_looks_across_rows_fits_but_does_not_predict(function):
    schema = design("y ~ f(x)", DATA, context={"f": function}).schema
    with pytest.raises(InputError, match="depends on the other rows"):
        schema.encode(DATA)


def test_a_function_cannot_write_to_the_data():
    x = X.copy()
    for formula in "y ~ f(x)", "y ~ np.exp(y, x)":
        with pytest.raises(InputError, match="Cannot evaluate"):
            design(formula, {"y": Z, "x": x}, context={"f": lambda v: np.negative(v, out=v)})
    assert_array_equal(x, X)


def test_offsets_add_up():
    prepared = design("y ~ a + offset(log(x)) + offset(k)", DATA, offset="z")
    assert prepared.schema.has_offset and [term.name for term in prepared.schema.terms] == ["a"]
    assert_allclose(prepared.rows.offset, np.log(X) + DATA["k"] + Z)
    assert_allclose(prepared.schema.encode(DATA).offset, prepared.rows.offset)
    beside = prepared.schema.beside_offset.encode({"a": "east", "x": 2.0, "k": 3})
    assert_allclose(beside.offset, np.log(2) + 3)
    assert not design("y ~ offset(x)", DATA, offset=Z).schema.has_offset


def test_responses():
    assert_allclose(design("y / x ~ 1", DATA).rows.y, DATA["y"] / X)
    assert_array_equal(design("y > 2 ~ 1", DATA, BINOMIAL).rows.y, DATA["y"] > 2)
    assert_allclose(design("cbind(k, 5 - k) ~ 1", DATA, BINOMIAL).rows.y, DATA["k"] / 5)
    assert design("relevel(b, ref='v') ~ 1", DATA, BINOMIAL).classes == ("v", "u")
    assert design("C(a, base='south') ~ 1", DATA, MULTINOMIAL).classes == ("south", "east", "north")
    assert design("cbind(y, k, flag) ~ .", DATA, MULTINOMIAL).classes == ("y", "k", "flag")


TRANSFORMS = "y ~ center(x) + scale(z) + poly(x, 2) + ns(z, 3) + cr(x, df=3, constraints='center') + a * b"


def test_dropping_rows_equals_deleting_them():
    data = DATA.assign(w=1.0)
    data.loc[3, "x"] = data.loc[4, "w"] = data.loc[5, "b"] = data.loc[6, "y"] = np.nan
    data.loc[3, ["a", "z"]] = "only here", 99.0
    with pytest.warns(MissingDataWarning, match="4 of 60 rows"):
        dropped = design(TRANSFORMS, data, weights="w")
    deleted = design(TRANSFORMS, data.dropna())
    assert dropped.schema.names == deleted.schema.names
    assert_array_equal(dense(dropped.rows), dense(deleted.rows))


def test_frequency_weights_equal_repeated_rows():
    counts = DATA["k"].to_numpy() - 1
    weighted = design(TRANSFORMS, DATA, freq_weights=counts)
    repeated = design(TRANSFORMS, DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(dense(weighted.rows).repeat(counts, axis=0), dense(repeated.rows), atol=1e-12)


@pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
def test_new_rows(make):
    schema = design("y ~ a * x + C(k) + I(z > 0)", DATA).schema
    good = {"z": [1.0, 1.0], "k": [4.0, 1.0], "x": [2, 3], "a": ["south", "south"]}
    assert dense(schema.encode(make(good))).tolist()[0] == [1, 0, 1, 2, 0, 0, 1, 1, 0, 2]
    assert schema.encode(make({name: values[:0] for name, values in good.items()})).design.n == 0
    for name, values in good.items():
        assert schema.encode(make(good | {name: [values[0], None]})).skip.tolist() == [False, True]
        assert schema.encode(make(good | {name: [None, None]})).skip.all()
        with pytest.raises(InputError, match=f"no column '{name}'"):
            schema.encode(make({other: good[other] for other in good if other != name}))
    for change, message in [
        ({"a": ["east", "South"]}, "a has the level 'South' at row 1.*Did you mean 'south'"),
        ({"k": [1, 9]}, r"C\(k\) has the level 9 at row 1"),
        ({"k": ["1", "2"]}, "type has changed"),
        ({"a": [1, 2]}, "'a' holds numbers, but it held labels"),
        ({"x": ["1", "2"]}, "'x' holds labels, but it held numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            schema.encode(make(good | change))


def test_new_categories_are_matched_by_label():
    new = {"a": pd.Categorical(["east", "south"], ["south", "never used", "east"])}
    assert dense(design("y ~ a", DATA).schema.encode(new)).tolist() == [[1, 0, 0], [1, 0, 1]]


def test_b_splines_extrapolate_only_on_request():
    with pytest.raises(InputError, match="7 lies outside"):
        design("y ~ bs(x, 4)", DATA).schema.encode({"x": 7})
    for way in "extend", "clip":
        right = f"bs(x, 4, extrapolation='{way}')"
        expected = formulaic.model_matrix(right, DATA).model_spec.get_model_matrix(pd.DataFrame({"x": [0.0, 7.0]}))
        assert_allclose(dense(design(f"y ~ {right}", DATA).schema.encode({"x": [0, 7]})), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "needs a response"),
        ("y ~", "needs a response"),
        ("y ~ x +", "Cannot read"),
        ("y ~ log(x", "Cannot read"),
        ("my y ~ x", "backticks"),
        ("y ~ x * (1 | g)", "a term by itself"),
        ("y ~ x ~ g", "second ~"),
        ("y ~ x + x^2", r"I\(x\^2\)"),
        ("y ~ (a + log(x)**2)", "to no effect"),
        ("y ~ C(a, contr.summ)", "Did you mean 'contr.sum'"),
        ("y ~ flags", "no column 'flags'. Did you mean 'flag'"),
        ("y ~ type", "no column 'type'"),
        ("y ~ log(type)", "no column 'type'"),
        ("y ~ x - flags", "no column 'flags'"),
        ("y ~ lg(x)", "no function 'lg'. Did you mean 'log'"),
        ("y ~ x + y", "also a term"),
        ("y ~ 2:x", "uses no column"),
        ("y ~ mean(x)", "must give a value for each"),
        ("y ~ a:offset(x)", "part of an interaction"),
        ("y ~ offset(a)", "one number a row"),
        ("y ~ log(z)", r"log\(z\) is undefined .* at row"),
        ("y ~ log(a)", "arithmetic on text"),
        ("y ~ I(a == 1)", "compares text with a number"),
        ("y ~ I(x > 2 & flag)", "bind tighter"),
        ("y ~ g.str.upper()", "method upper"),
        ("y ~ C(a, base='west')", "baseline 'west'"),
        ("y ~ C(a, levels=['east', 'north'])", "level 'south'"),
        ("y ~ C(a, [[1], [2]])", "do not suit"),
        ("y ~ poly(k, 4)", "distinct values, which is 4"),
        ("y ~ poly(x, z)", "one column"),
        ("y ~ bs(x, df=2)", "df must be"),
        ("y ~ ns(flag, 3)", "tied values"),
        ("y ~ scale(x * 0 + 0.1)", "all the same"),
        ("y ~ C(x):C(z):C(x + z):C(x - z)", "combinations"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(InputError, match=message):
        design(formula, DATA)


@pytest.mark.parametrize("term", ["I(x > 2)", "C(x)", "poly(x, 2)"])
def test_an_expression_does_not_hide_a_bad_value(term):
    for value, message in (np.nan, "x is missing .* row 1"), (np.inf, "is inf at row 1"):
        with pytest.raises(InputError, match=message):
            design(f"y ~ {term}", {"y": [1, 2, 3, 4], "x": [1, value, 3, 4]}, missing="raise")


def test_a_gap_is_blamed_on_its_column_and_not_on_a_term():
    with pytest.raises(InputError, match=r"^x is missing .* row 1"):
        design("y ~ x:g", {"y": [1, 2], "x": [1, None], "g": ["a", "b"]}, missing="raise")


def test_memory_grows_with_terms_and_not_levels():
    n, rng = 50_000, np.random.default_rng(2)
    data = {"y": np.ones(n), "x": rng.random(n), "f": rng.integers(0, 300, n), "h": rng.integers(0, 20, n)}
    formula = "y ~ C(f) * C(h) + poly(x, 2) * C(f)"
    design(formula, data)
    tracemalloc.start()
    prepared = design(formula, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 8 * n and prepared.rows.design.width == 300 * 22
    assert sum(isinstance(block, Indicators) for block in prepared.rows.design.blocks) == 5
    column = prepared.rows.design.matrix()[:, [prepared.schema.names.index("poly(x, 2)[2]:C(f)[T.7]")]].toarray()
    assert_array_equal(column[:, 0], dense(design("y ~ poly(x, 2)", data).rows)[:, 2] * (data["f"] == 7))


def test_variables_can_be_varied_and_encoded_again():
    prepared = design("y ~ a * log(x) + C(k) + offset(z)", DATA)
    assert [(v.name, v.levels, v.terms) for v in prepared.schema.variables] == [
        ("a", ("east", "north", "south"), ("a", "a:log(x)")),
        ("x", None, ("log(x)", "a:log(x)")),
        ("k", (1, 2, 3, 4), ("C(k)",)),
        ("z", None, ()),
    ]
    typical = {"a": DATA["a"].mode()[0], "x": X.mean(), "k": DATA["k"].mode()[0], "z": Z.mean()}
    assert typical_inputs(prepared) == pytest.approx(typical) and input_range(prepared, "x") == (X.min(), X.max())
    varied = prepared.schema.encode_inputs(training_inputs(prepared) | {"a": "south"})
    assert_array_equal(dense(varied), dense(prepared.schema.encode(DATA.assign(a="south"))))


def test_array_columns_are_variables_too():
    prepared = prepare(np.column_stack([X, Z]), DATA["flag"], BINOMIAL)
    varied = prepared.schema.encode_inputs(typical_inputs(prepared) | {"x1": [0, 1]})
    assert_allclose(dense(varied), [[1, X.mean(), 0], [1, X.mean(), 1]])
