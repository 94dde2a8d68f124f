"""What must hold of any fit with smooths or random effects, and its outcomes."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow.dataset import dataset
from smooth_tools import assert_same_fit, curved, quietly

import glmcore

DATA = curved()
TERMS = [
    "s(x) + te(z, u, k=4)",
    "f + s(x, by=f, bs='ps') + s(z, by=v, k=5) + s(u, bs='cc', k=5)",
    "v + (v || g) + (1 | h)",
    "s(x) + s(z, shape='increasing') + (1 | h/f)",
]
every_model = pytest.mark.parametrize("terms", TERMS)


@every_model
@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial", "quasipoisson"])
def test_frequency_weights_equal_repeats(terms, family):
    formula = f"{family.removeprefix('quasi')} ~ {terms}"
    repeated = DATA.loc[DATA.index.repeat(DATA["w"])].sample(frac=1, random_state=0)
    weighted = glmcore.glm(formula, DATA, family, freq_weights="w")
    assert_same_fit(weighted, glmcore.glm(formula, repeated, family), repeated)


@every_model
def test_units_change_nothing(terms):
    other = DATA.assign(
        x=1.7e9 + 1e7 * DATA["x"], z=1e-20 * DATA["z"], v=1e6 * DATA["v"], gaussian=1e-8 * DATA["gaussian"]
    )
    fit, scaled = (glmcore.glm(f"gaussian ~ {terms}", data) for data in (DATA, other))
    assert_allclose(1e8 * scaled.fitted, fit.fitted, atol=1e-3)
    assert_allclose(scaled.smooths["pvalue"], fit.smooths["pvalue"], rtol=0.02)


@every_model
@pytest.mark.parametrize("source", ["files", "dask"])
def test_rows_in_pieces(terms, source, tmp_path):
    gappy = DATA.assign(u=DATA["u"].mask(DATA.index < 130), v=DATA["v"].mask(DATA.index < 130))
    gappy.to_parquet(tmp_path / "rows.parquet", row_group_size=120)
    pieces = dataset(tmp_path) if source == "files" else dd.from_pandas(gappy, npartitions=4)
    found, expected = (quietly(glmcore.glm, f"poisson ~ {terms}", data, "poisson") for data in (pieces, gappy))
    assert_same_fit(found, expected, DATA)
    assert_allclose(found.aic, expected.aic, rtol=1e-5)


@every_model
def test_a_saved_model_is_whole(terms, tmp_path):
    fit = glmcore.glm(f"poisson ~ {terms}", DATA, "poisson")
    fit.save(tmp_path / "model.glm")
    new = DATA.assign(g=DATA["g"] + 20, x=2 * DATA["x"])
    for again in (glmcore.load(tmp_path / "model.glm"), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary())
        assert str(again.random) == str(fit.random)
        assert_allclose(again.predict_interval(new)["upper"], fit.predict_interval(new)["upper"])


@every_model
def test_the_columns_are_the_design(terms):
    """The kernel's compact columns, its leverages and NumPy's matrix agree."""
    from glmcore._design.blocks import dense_matrix

    fit = glmcore.glm(f"gaussian ~ {terms}", DATA)
    X = dense_matrix(fit._schema.encode(DATA).design)
    assert_allclose(X @ fit.coef, fit.fitted, atol=1e-10)
    assert_allclose(np.sqrt(np.vecdot(X @ fit.cov, X)), fit.predict_interval()["se"], rtol=1e-6)
    assert_allclose(glmcore.influence(fit).leverage.sum(), fit.edf, rtol=1e-6)


@pytest.mark.parametrize("term", ["s(x)", "s(x, bs='ps')", "s(x, bs='cc')", "te(x, z, u, k=3)", "s(z, shape='convex')"])
def test_a_smooth_sums_to_zero(term):
    fit = glmcore.glm(f"poisson ~ {term}", DATA, "poisson")
    assert_allclose(fit.linear_predictor.mean(), fit.coef[0], atol=1e-10)
    assert_allclose(fit.edf, 1 + fit.smooths["edf"][0], rtol=1e-8)


def test_a_cyclic_smooth_repeats_and_others_go_on_straight():
    cyclic = glmcore.glm("gaussian ~ s(x, bs='cc', lower_bound=0, upper_bound=1)", DATA)
    assert_allclose(cyclic.predict({"x": DATA["x"] - 3}), cyclic.fitted)
    beyond = glmcore.glm("gaussian ~ s(x)", DATA).predict({"x": [2, 3, 4]})
    assert_allclose(beyond[2] - beyond[1], beyond[1] - beyond[0])


def test_an_infinite_strength_gives_the_line():
    data = pd.DataFrame({"x": np.arange(50).repeat(2), "noise": np.tile([-1, 1], 50)})
    data["y"] = 0.1 * data["x"] + data["noise"]
    fit, line = glmcore.glm("y ~ s(x)", data), glmcore.glm("y ~ x", data)
    assert fit.smooths["strength"][0] == np.inf
    assert_allclose(fit.fitted, line.fitted, atol=1e-9)
    assert_allclose(fit.smooths["statistic"], line.statistic[1] ** 2, rtol=1e-4)
    assert_allclose(fit.aic, line.aic, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_a_variance_of_zero_gives_the_plain_fit(family):
    data = {"y": np.tile([0, 1, 1, 2], 50), "g": np.arange(50).repeat(4)}
    fit, plain = glmcore.glm("y ~ (1 | g)", data, family, method="ml"), glmcore.glm("y ~ 1", data, family)
    assert fit.variances["sd"][0] == 0
    assert not fit.random["(1|g)"]["estimate"].any()
    assert fit.family == plain.family
    assert_allclose(fit.loglik, plain.loglik, atol=1e-4)
    assert glmcore.anova(plain, fit)["pvalue"][0] == 1


@pytest.mark.parametrize("terms", ["s(x)", "(1 | g)"])
def test_an_exact_fit_ends(terms):
    data = DATA.assign(y=DATA["x"] if "x" in terms else 1.0)
    assert_allclose(glmcore.glm(f"y ~ {terms}", data).fitted, data["y"], atol=1e-9)


@pytest.mark.parametrize("terms", ["s(x)", "(1 | g)"])
def test_separation_and_aliasing_of_the_plain_terms(terms):
    data = DATA.assign(poisson=DATA["poisson"] * (DATA["h"] != "c"), again=2 * DATA["v"])
    with pytest.warns(glmcore.AliasingWarning, match="again"), pytest.warns(glmcore.SeparationWarning, match="T.c"):
        fit = glmcore.glm(f"poisson ~ h + v + again + {terms}", data, "poisson")
    assert fit.coef[fit.names.index("h[T.c]")] == -np.inf
    assert "T.c" in str(fit.summary())
    if "g" in terms:  # A smooth's knots would follow the rows.
        rest = data[data["h"] != "c"]
        expected = glmcore.glm(f"poisson ~ h + v + {terms}", rest, "poisson")
        assert_allclose(fit.predict(rest), expected.fitted, rtol=1e-3)


def test_a_line_that_separates_is_a_limit():
    with pytest.warns(glmcore.SeparationWarning, match=r"s\(x\)\[1\]"):
        fit = glmcore.glm("y ~ s(x)", DATA.assign(y=DATA["x"] > 0.5), "binomial")
    assert_array_equal(fit.fitted, DATA["x"] > 0.5)


def test_a_curve_that_separates_is_finite():
    y = (DATA["x"] - 0.5).abs() < 0.2
    with pytest.warns(glmcore.SeparationWarning, match="all but exactly"):
        fit = glmcore.glm("y ~ s(x)", DATA.assign(y=y), "binomial")
    assert np.isfinite(fit.coef).all()
    assert ((fit.fitted > 0.5) == y).mean() > 0.98


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "negative_binomial"])
@pytest.mark.parametrize(
    ("shape", "order", "sign"), [("increasing", 1, 1), ("decreasing", 1, -1), ("convex", 2, 1), ("concave", 2, -1)]
)
@pytest.mark.parametrize("bs", ["cr", "ps"])
def test_a_shape_holds_everywhere(family, shape, order, sign, bs):
    fit = glmcore.glm(f"{family} ~ s(x, shape='{shape}', bs='{bs}') + s(z)", DATA, family)
    band = fit.predict_interval({"x": np.linspace(-0.5, 1.5, 400), "z": 0.5}, scale="link")
    assert (sign * np.diff(band["estimate"], order) > -1e-12).all()
    assert (band["se"] > 0).all()
    assert 0 <= fit.smooths["pvalue"][0] <= 1


def test_a_monotone_factor_pools_adjacent_violators():
    from scipy.optimize import isotonic_regression

    data = DATA.assign(band=(10 * DATA["x"]).astype(int))
    fit = glmcore.glm("poisson ~ C(band, shape='decreasing')", data, "poisson")
    groups = data.groupby("band")["poisson"]
    pooled = isotonic_regression(groups.mean(), weights=groups.size(), increasing=False).x
    assert_allclose(fit.predict({"band": range(10)}), pooled, rtol=1e-7)
    merged = glmcore.glm("poisson ~ C(pool)", data.assign(pool=pooled[data["band"]]), "poisson")
    assert_allclose(fit.predict_interval()["se"], merged.predict_interval()["se"], rtol=1e-5)
    assert "A shape holds" in str(fit.summary())


@pytest.mark.parametrize(("family", "tol"), [("gaussian", 2e-3), ("poisson", 0.05), ("negative_binomial", 0.1)])
@pytest.mark.parametrize("terms", ["v + s(x) + te(z, u, k=4)", "s(z, shape='increasing')"])
def test_smooths_beside_absorbed_factors(family, tol, terms):
    """The criterion leaves out how the levels' own information moves, which is exact only at constant weights."""
    absorbed = quietly(glmcore.glm, f"{family} ~ {terms} | g + h", DATA, family)
    dummies = quietly(glmcore.glm, f"{family} ~ {terms} + C(g) + h", DATA, family)
    if family != "negative_binomial":
        assert_same_fit(absorbed, dummies, DATA, tol)
    assert_allclose(absorbed.smooths["edf"], dummies.smooths["edf"], atol=10 * tol)


def test_new_levels_and_no_random_effects():
    fit = glmcore.glm("gaussian ~ v + (v || g) + (1 | g:f)", DATA)
    new = DATA.assign(g=-1)
    fixed = fit.coef[0] + fit.coef[1] * DATA["v"]
    for found in (fit.predict(new), fit.predict(random=False), fit.predict(DATA[["v"]], random=False)):
        assert_allclose(found, fixed)
    sd = fit.variances["sd"]
    known = fit.predict_interval(DATA[["v"]], random=False)["se"]
    assert_allclose(
        fit.predict_interval(new)["se"] ** 2, known**2 + sd[0] ** 2 + (sd[1] * DATA["v"]) ** 2 + sd[2] ** 2, rtol=1e-3
    )
    assert np.isnan(fit.predict(DATA[:2].assign(g=[np.nan, 1]))).tolist() == [True, False]


def test_nesting_and_double_bars_expand():
    fit = glmcore.glm("gaussian ~ (v || h/f) + (1 | h)", DATA)
    assert list(fit.variances["term"]) == ["(1 | h)", "(0 + v | h)", "(1 | h:f)", "(0 + v | h:f)"]


def test_the_summary_has_a_line_for_each():
    fit = glmcore.glm("binomial ~ f + s(x, by=f) + (1 | g)", DATA, "binomial")
    summary = fit.summary()
    assert list(summary["term"]) == ["Intercept", "f[T.q]"]
    assert all(name in str(summary) for name in ("s(x, by=f)[q]", "(1 | g)", "REML"))
    assert "s(x, by=f)[q][1]" not in str(summary)


def test_anova_chooses_the_test_for_what_is_added():
    rights = ["x", "x + (1 | g)", "x + v + (1 | g)", "v + s(x) + (1 | g)", "v + s(x) + s(z) + (1 | g)"]
    fits = [glmcore.glm(f"poisson ~ {right}", DATA, "poisson") for right in rights]
    table = glmcore.anova(*fits)
    assert [test.split()[0] for test in table["test"]] == ["variance", "Wald", "deviance", "smooth"]
    assert_allclose(table["statistic"][0], 2 * (fits[1].loglik - fits[0].loglik), rtol=1e-6)
    assert_allclose(table["pvalue"][[1, 3]], [fits[2].pvalues[2], fits[4].smooths["pvalue"][1]])
    with pytest.raises(glmcore.InputError, match="not nested"):
        glmcore.anova(glmcore.glm("poisson ~ u", DATA, "poisson"), fits[3])


def test_check_smooths_finds_too_few_knots():
    data = DATA.assign(y=DATA["gaussian"] + 2 * np.sin(25 * DATA["u"]))
    low, high = (glmcore.glm(f"y ~ s(u, k={k}) + s(x) + s(z) + (1 | g)", data) for k in (6, 25))
    assert glmcore.check_smooths(low)["pvalue"][0] < 1e-6
    assert glmcore.check_smooths(high)["pvalue"][0] > 0.01


def test_progress_shows_the_outer_steps():
    steps = []
    glmcore.glm("binomial ~ (1 | g)", DATA, "binomial", progress=steps.append)
    assert [step.iteration for step in steps] == list(range(1, len(steps) + 1))
    assert steps[-1].step < 0.1


def test_a_callers_own_s_wins():
    def s(x):
        return x**2

    assert glmcore.glm("gaussian ~ s(x)", DATA).names == ("Intercept", "s(x)")


def test_few_distinct_values_lower_the_usual_k():
    assert len(glmcore.glm("gaussian ~ s(w)", DATA).coef) == 4


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("(v | g)", {}, r"\(v \|\| g\)"),
        ("(0 + f | g)", {}, r"\(1 \| g:f\)"),
        ("(0 | g)", {}, "no random effect"),
        ("(1 | I(0 * g))", {}, "one level"),
        ("x * (1 | g)", {}, "a term by itself"),
        ("s(w, k=5)", {}, "4 distinct values.*k=4 or less"),
        ("s(f)", {}, r"s\(f\)"),
        ("s(x, z)", {}, "te"),
        ("s(x):f", {}, "by=g"),
        ("I(s(x))", {}, "a term by itself"),
        ("s(x, bs='tp')", {}, "cr"),
        ("s(x, kk=4)", {}, "kk"),
        ("s(x, bs='cc', shape='convex')", {}, "cyclic"),
        ("te(x, z, k=40)", {}, "limit"),
        ("C(h, shape='increasing')", {}, "no order"),
        ("0 + C(g, shape='increasing')", {}, "beside an intercept"),
        ("s(x)", {"penalty": glmcore.ElasticNet(1)}, "its own penalty"),
        ("s(x)", {"sampling_weights": "t"}, "sampling weights"),
        ("s(x)", {"method": "gcv"}, "reml"),
        ("x", {"method": "ml"}, "has none"),
        ("(1 | g) | h", {}, "absorbed"),
        ("s(x)", {"family": "ordinal"}, "smooths"),
    ],
)
def test_what_is_refused(right, options, message):
    with pytest.raises(glmcore.InputError, match=message):
        glmcore.glm(f"poisson ~ {right}", DATA, **options)


def test_a_second_large_factor_is_refused_at_once():
    rows = np.arange(20_000)
    with pytest.raises(glmcore.InputError, match="6,000 levels, and the limit is 5,000"):
        glmcore.glm("y ~ (1 | a) + (1 | b)", {"y": rows % 7, "a": rows // 2, "b": rows % 6000})


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.robust(),
        lambda fit: fit.conf_int(method="profile"),
        glmcore.step,
        lambda fit: glmcore.glm_path(fit.formula, DATA),
    ],
)
def test_what_would_ignore_the_penalty_is_refused(call):
    with pytest.raises(glmcore.InputError, match="smooths"):
        call(glmcore.glm("gaussian ~ s(x)", DATA))


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
@pytest.mark.parametrize("terms", ["te(x, z)", "f + s(x, by=f)", "s(x) + (1 | h)", "s(x, bs='ps') + s(z) + s(u)"])
def test_so_few_rows_that_the_terms_all_but_separate_them(family, terms):
    for seed in range(8):
        data = curved(n=30, seed=seed)
        data["y"] = 4 * np.sin(6 * data["x"]) + np.random.default_rng(seed).logistic(size=30) > 0
        fit = quietly(glmcore.glm, f"y ~ {terms}", data, family)
        assert fit.deviance < fit.null_deviance
