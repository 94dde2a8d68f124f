"""The stacked design of a likelihood in parts. The law is that each part has the columns it would have as a model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import glmcore
from glmcore import InputError
from glmcore._design.blocks import dense_matrix
from glmcore._design.formulas.prepare import prepare_formula
from glmcore._design.prepare import prepare
from glmcore._design.selection import SelectedSchema, select_terms
from glmcore.families.distributional import with_parts


def sample(n=500):
    rng = np.random.default_rng(3)
    x = rng.normal(size=n)
    z = rng.normal(size=n)
    counts = rng.poisson(np.exp(1 + 0.4 * x) * rng.gamma(3, 1 / 3, n))
    columns = {"x": x, "z": z, "g": rng.choice(["a", "b", "c"], n), "t": rng.uniform(1, 2, n)}
    return pd.DataFrame(columns | {"y": counts * (z + rng.logistic(size=n) < 1), "share": rng.beta(2, 3 + x**2)})


DATA = sample()
X = DATA[["x", "t"]].to_numpy()
Z = DATA[["z", "x"]].to_numpy()
INFLATED = with_parts(glmcore.Poisson(), zero=True)


def inflated(formula="y ~ x + g", zero="~ z + g", data=DATA, **options):
    return glmcore.glm(formula, data, "poisson", zero=zero, **options)


@pytest.mark.parametrize(
    "right", ["1", "z", "0 + g + z", "g:z", "g * ns(x, df=3)", "C(g, contr.sum) + I(z > 0)", ". - share", "bs(z, 4):g"]
)
def test_a_part_has_the_columns_of_its_own_formula(right):
    stacked = prepare_formula("y ~ x + g", DATA, INFLATED, parts={"zero": right})
    mean, zero = (prepare_formula(f"y ~ {own}", DATA, glmcore.Poisson()) for own in ("x + g", right))
    schema = stacked.schema
    assert schema.names == (*mean.schema.names, *(f"zero.{name}" for name in zero.schema.names))
    assert [schema.names[j] for j in schema.intercepts] == [name for name in schema.names if name.endswith("Intercept")]
    assert [(term.name, term.part) for term in schema.terms[2:]] == [(f"zero.{t.name}", 1) for t in zero.schema.terms]
    assert schema.part_formulas == {"zero": f"~ {right}"}
    for design in (stacked.rows.design, pickle.loads(pickle.dumps(schema)).encode(DATA).design):
        for part, alone in enumerate((mean, zero)):
            assert_allclose(dense_matrix(design.of_part(part)), dense_matrix(alone.rows.design), atol=1e-14)


def test_terms_are_marginal_only_within_a_part():
    schema = prepare_formula("y ~ x + g", DATA, INFLATED, parts={"zero": "~ x * g"}).schema
    inside = {(a.name, b.name) for a in schema.terms for b in schema.terms if a.factors < b.factors}
    assert inside == {("zero.x", "zero.x:g"), ("zero.g", "zero.x:g")}
    assert schema.variables[0].terms == ("x", "zero.x", "zero.x:g")


def test_each_offset_goes_to_its_own_part():
    plain = inflated("y ~ x", "~ z + t")
    moved = inflated("y ~ x + offset(2 * x)", "~ z + t + offset(3 * z) + offset(t)")
    assert_allclose(moved.coef, plain.coef - [0, 2, 0, 3, 1], atol=1e-6)
    assert_allclose(moved.predict(DATA[:9]), plain.fitted[:9], rtol=1e-6)
    assert_allclose(inflated(exposure="t").coef, inflated("y ~ x + g + offset(log(t))").coef, atol=1e-9)


@pytest.mark.parametrize("zero", ["~ z", "~ offset(z)"])
def test_a_row_that_one_part_lacks_is_dropped_from_all(zero):
    gappy = DATA.assign(z=DATA["z"].where(DATA.index % 10 > 0))
    with pytest.warns(glmcore.MissingDataWarning, match="50 of 500 rows for missing values in z"):
        fit = inflated("y ~ x", zero, gappy)
    assert_allclose(fit.coef, inflated("y ~ x", zero, gappy.dropna()).coef, atol=1e-6)
    assert_array_equal(np.isnan(fit.predict(gappy)), gappy["z"].isna())


@pytest.mark.parametrize(
    ("columns", "right", "names"),
    [
        (Z, "z + x", ("zero.x0", "zero.x1")),
        (sparse.csr_array(Z), "z + x", ("zero.x0", "zero.x1")),
        (Z[:, 0], "z", ("zero.x0",)),
        (DATA[["x", "g"]], "x + g", ("zero.x", "zero.g[T.b]", "zero.g[T.c]")),
        ("~ 1", "1", ()),
    ],
)
def test_arrays_give_the_fit_of_the_formula(columns, right, names):
    expected = glmcore.glm("y ~ x + t", DATA, "negative_binomial", hurdle=right)
    for own in (X, sparse.csr_array(X), DATA[["x", "t"]]):
        fit = glmcore.fit(own, DATA["y"], "negative_binomial", hurdle=columns)
        later = ("zero.Intercept", *names)
        assert fit.names[3:] == (*(name.replace("zero", "hurdle") for name in later), "dispersion.Intercept")
        assert_allclose(fit.coef, expected.coef, atol=1e-6)
        assert_allclose(fit.predict(own, hurdle=columns), expected.fitted, rtol=1e-6)
    assert_allclose(fit.predict_interval(X, hurdle=columns)["se"], expected.predict_interval()["se"], rtol=1e-5)


def test_arrays_are_not_copied_and_may_bring_their_own_intercepts():
    blocks = prepare(X, DATA["y"], INFLATED, parts={"zero": Z}).rows.design.blocks
    assert np.shares_memory(blocks[0].values, X)
    assert np.shares_memory(blocks[-1].values, Z)
    own, others = (np.column_stack([np.ones(len(X)), each]) for each in (X, Z))
    fit = glmcore.fit(own, DATA["y"], "poisson", zero=others, intercept=False)
    assert_allclose(fit.coef, inflated("y ~ x + t", "z + x").coef, atol=1e-6)


def test_the_beta_needs_no_keyword():
    expected = glmcore.glm("share ~ x + t", DATA, "beta", dispersion="~ 1")
    y = DATA["share"].to_numpy()
    for fit in (glmcore.fit(X, y, "beta"), glmcore.fit_chunks([(X[:200], y[:200]), (X[200:], y[200:])], "beta")):
        assert fit.names == ("Intercept", "x0", "x1", "dispersion.Intercept")
        assert_allclose(fit.coef, expected.coef, atol=1e-6)
        assert_allclose(fit.predict(X), expected.fitted, rtol=1e-6)


def test_a_selection_is_the_smaller_formula():
    whole = prepare_formula("y ~ x + g", DATA, INFLATED, parts={"zero": "~ 0 + I(z > 0) + g + offset(t)"})
    found, columns = select_terms(whole, ["x", "zero.g"], whole=True)
    expected = prepare_formula("y ~ x", DATA, INFLATED, parts={"zero": "~ 0 + g + offset(t)"})
    assert columns is None  # The factor has taken back its baseline.
    assert (found.schema.formula, found.schema.part_formulas) == ("y ~ x", expected.schema.part_formulas)
    assert found.schema.names == expected.schema.names
    assert_array_equal(dense_matrix(found.rows.design), dense_matrix(expected.rows.design))
    assert_array_equal(found.schema.encode(DATA[["x", "g", "t"]]).design.offsets[0], DATA["t"])
    selected = SelectedSchema(prepare(X, DATA["y"], INFLATED, parts={"zero": Z}).schema, ["zero.x1"])
    assert selected.names == ("Intercept", "zero.Intercept", "zero.x1")
    assert (selected.intercepts, selected.part_formulas) == ((0, 1), {"zero": "~ x1"})


def test_a_stepped_model_of_arrays_still_takes_them_whole(tmp_path):
    fit = glmcore.step(glmcore.fit(X, DATA["y"], "poisson", zero=Z))
    assert "x1" not in fit.names
    fit.save(tmp_path / "model.glm")
    for model in (fit, glmcore.load(tmp_path / "model.glm")):
        assert_allclose(model.predict(X, zero=Z), fit.fitted)
        assert_allclose(model.predict(DATA[["x", "t"]], zero=DATA[["z", "x"]]), fit.fitted)


def test_no_intercept_is_penalised_or_bounded():
    expected = inflated("y ~ 1", "~ 1").coef
    for options in ({"penalty": glmcore.ElasticNet(100.0)}, {"bounds": (0, 0)}):
        assert_allclose(inflated(**options).coef, np.r_[expected[0], 0, 0, 0, expected[1], 0, 0, 0], atol=1e-6)
    with pytest.raises(InputError, match="never penalised"):
        inflated(penalty=glmcore.ElasticNet(1.0, factors={"zero.Intercept": 1}))
    with pytest.raises(InputError, match="has 6 besides the intercepts"):
        inflated(penalty=glmcore.Quadratic(np.ones(7)))


def test_a_penalty_is_written_for_the_slopes_of_all_parts():
    free = glmcore.ElasticNet(100.0, factors={"x": 0, "zero.z": 0})
    listed = glmcore.ElasticNet(100.0, factors=[0, 1, 1, 0, 1, 1])
    for penalty in (free, listed):
        assert_allclose(inflated(penalty=penalty).coef[[0, 1, 4, 5]], inflated("y ~ x", "~ z").coef, atol=1e-5)
    difference = np.array([1.0, 0, 0, -1, 0, 0])
    for form in (np.asarray, sparse.csr_array):
        coef = inflated(penalty=glmcore.Quadratic(form(1e6 * np.outer(difference, difference)))).coef
        assert_allclose(coef[1], coef[5], atol=1e-5)


def test_all_levels_in_one_part_only():
    penalty = glmcore.ElasticNet(0.01, l1_ratio=0, standardize=False, all_levels=True, factors={"g": 0})
    fit = inflated("y ~ g", "~ g", penalty=penalty)
    assert fit.names == ("Intercept", "g[T.b]", "g[T.c]", "zero.Intercept", "zero.g[a]", "zero.g[b]", "zero.g[c]")
    assert_allclose(fit.coef[4:].sum(), 0, atol=1e-5)
    assert_allclose(fit.predict({"g": ["new"]}, unseen="base", scale="link"), [fit.coef[[0, 3]]])


@pytest.mark.parametrize(
    ("formula", "zero", "message"),
    [
        ("y ~ x", "y ~ z", "has a left side"),
        ("y ~ x", "~", "has no terms"),
        ("y ~ x", Z, "must be a formula"),
        ("y ~ x", "~ y", "also a term of zero="),
        ("y ~ x", "~ w", "no column 'w'"),
        ("y ~ x", "~ offset(g)", "one number a row"),
        ("y ~ x", "~ offset(log(t - t))", "-inf"),
        ("y ~ x | g", "~ z", "absorbed"),
        ("y ~ x", "~ z | g", "absorbed"),
        ("y ~ s(x)", "~ z", r"smooths, such as s\(x\)"),
        ("y ~ x", "~ s(z)", r"smooths, such as s\(z\)"),
        ("y ~ x + (1 | g)", "~ z", "random effects"),
        ("y ~ x", "~ (1 | g)", "random effects"),
        ("y ~ x", "~ C(g, levels=['a', 'b', 'c'], shape='increasing')", "shape"),
        ("y ~ `zero.z`", "~ z", "both have a term called 'zero.z'"),
        ("t ~ x", "~ z", "needs whole counts"),
    ],
)
def test_formulas_that_are_refused(formula, zero, message):
    with pytest.raises(InputError, match=message):
        inflated(formula, zero, DATA.assign(**{"zero.z": DATA["t"]}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero": "~ z"}, "only glm"),
        ({"zero": 1}, "one value"),
        ({"zero": Z[1:]}, "zero has 499 rows, but X has 500"),
        ({"zero": np.where(Z > 2, np.nan, Z)}, "zero.x.* is missing"),
        ({"zero": DATA[["z"]][::-1]}, "index"),
        ({"zero": Z, "absorb": DATA["g"]}, "absorbed"),
        ({"zero": Z, "penalty": glmcore.Firth()}, "Firth"),
        ({"zero": Z, "hurdle": Z}, "Give one of them"),
    ],
)
def test_arrays_that_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        glmcore.fit(X, DATA["y"], "poisson", **options)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_beta_response_on_the_edge(value):
    with pytest.raises(InputError, match=r"row 7.*exactly 0 and 1.*quasibinomial"):
        glmcore.fit(X, np.where(DATA.index == 7, value, DATA["share"]), "beta")


def test_new_rows_that_are_refused():
    fit = glmcore.fit(X, DATA["y"], "poisson", zero=Z)
    for new, options, message in [
        (X, {}, "Give zero= for the new rows"),
        (X, {"zero": Z[:, :1]}, "zero has 1 columns, but the model was fitted to 2"),
        (X, {"zero": np.hstack([Z, Z])}, "zero has 4 columns"),
        (Z[:, :1], {"zero": Z}, "X has 1 columns"),
        (X, {"zero": Z, "hurdle": Z}, "without hurdle="),
        (None, {"zero": Z}, "needs their X"),
    ]:
        with pytest.raises(InputError, match=message):
            fit.predict(new, **options)
    with pytest.raises(InputError, match="has a formula"):
        inflated().predict(DATA, zero=Z)
