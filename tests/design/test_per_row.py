"""Exposures, subsets, rows of weight 0, and the offsets and new values of a prediction."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore import InputError


def policies(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 2, n), "g": rng.choice(["a", "b", "c"], n).astype(object)})
    data["years"] = rng.uniform(0.2, 3, n)
    data["extra"] = rng.normal(0, 0.3, n)
    data["y"] = rng.poisson(data["years"] * np.exp(0.3 * data["x"] + data["extra"])).astype(float)
    return data


def assert_same(found, expected):
    assert (found.names, found.nobs, found.n_dropped) == (expected.names, expected.nobs, expected.n_dropped)
    assert_allclose(found.coef, expected.coef, atol=1e-6)
    assert_allclose(found.se, expected.se, rtol=1e-5)
    assert_allclose([found.deviance, found.null_deviance], [expected.deviance, expected.null_deviance])


def test_an_exposure_is_an_offset_apart_from_the_others(tmp_path):
    data = policies()
    fit = glmcore.glm("y ~ g + offset(x / 3)", data, "poisson", exposure="years", offset="extra")
    assert_same(fit, glmcore.glm("y ~ g + offset(x / 3 + extra + log(years))", data, "poisson"))
    fit.save(tmp_path / "fit.glm")
    rates = fit.fitted / data["years"]
    assert_allclose(fit.predict(exposure=1), rates)
    for model in (fit, glmcore.load(tmp_path / "fit.glm")):
        assert_allclose(model.predict(data), fit.fitted)
        assert_allclose(model.predict(data.drop(columns="years"), exposure=1), rates)
        assert_allclose(model.predict(data, exposure="x"), rates * data["x"])
        assert_allclose(model.predict(data.drop(columns="extra"), offset=0), fit.fitted / np.exp(data["extra"]))
        assert_allclose(model.predict_interval(data, exposure=1)["estimate"], rates)
        with pytest.raises(InputError, match=r"no column 'years'.*exposure=1"):
            model.predict(data.drop(columns="years"))


def test_an_exposure_that_was_a_vector_must_be_given_again():
    data = policies()
    fit = glmcore.fit(data["x"].to_numpy(), data["y"], "poisson", exposure=data["years"])
    assert_allclose(fit.predict([0.0], exposure=2), 2 * np.exp(fit.coef[0]))
    with pytest.raises(InputError, match="exposure=1 gives rates"):
        fit.predict([0.0])
    with pytest.raises(InputError, match="cannot be negative"):
        fit.predict([0.0], exposure=-1)
    with pytest.raises(InputError, match="without exposure="):
        glmcore.fit(data["x"], data["y"], "poisson").predict(exposure=1)


def test_a_row_with_no_exposure_has_no_weight_and_a_mean_of_zero():
    data = policies()
    data.loc[:9, ["years", "y"]] = 0
    fit = glmcore.glm("y ~ x + g", data, "poisson", exposure="years")
    assert_same(fit, glmcore.glm("y ~ x + g", data[10:], "poisson", exposure="years"))
    assert_array_equal(fit.fitted[:10], 0)
    assert_array_equal(fit.predict(data[:10]), 0)
    assert_array_equal(fit.predict(data[:10], scale="link"), -np.inf)
    assert_array_equal(fit.predict_interval(data[:10])["upper"], 0)
    assert_array_equal(fit.predict_interval(data[:10], kind="observation")["upper"], 0)
    for kind in ("deviance", "pearson", "response"):
        assert_array_equal(fit.residuals(kind)[:10], 0)
    assert_allclose(fit.predict(exposure=1), fit.predict(data, exposure=1))


@pytest.mark.parametrize(
    ("years", "family", "message"),
    [
        (0, "poisson", "exposure 'years' is 0 at row 4"),
        (-1, "poisson", "cannot be negative"),
        (np.inf, "poisson", "exposure 'years' is inf at row 4"),
        (1, "gaussian", "only under a link such as log"),
    ],
)
def test_bad_exposures_are_named(years, family, message):
    data = policies()
    data.loc[4, ["years", "y"]] = years, 1
    with pytest.raises(InputError, match=message):
        glmcore.glm("y ~ x", data, family, exposure="years")


@pytest.mark.parametrize("as_column", [False, True])
def test_a_given_offset_stands_for_the_fits_own(as_column):
    data = policies()
    fit = glmcore.glm("y ~ x + offset(log(years))", data, "poisson", offset="extra" if as_column else data["extra"])
    expected = data["years"] * np.exp(fit.coef[0] + fit.coef[1] * data["x"] + 0.5)
    assert_allclose(fit.predict(data.drop(columns="extra"), offset=0.5), expected)
    assert_allclose(fit.predict(offset=0.5), expected)
    assert_allclose(fit.predict_interval(data, offset=0.5)["estimate"], expected)


def test_a_given_offset_replaces_the_formulas_if_the_fit_had_no_other():
    data = policies()
    fit = glmcore.glm("y ~ x + offset(log(years))", data, "poisson")
    assert_allclose(fit.predict(data[["x"]], offset=0), fit.fitted / data["years"])
    assert_allclose(fit.predict(offset=0), fit.fitted / data["years"])


def spoilt():
    """Data whose first rows hold all that a fit would refuse or be swayed by, and which rows are sound."""
    data = policies()
    data.loc[:6, "x"] = np.nan, np.inf, 1e300, -50, 1, 1, 1
    data.loc[:6, "y"] = 1, 1, 1, 1, np.nan, -3, 1
    data.loc[:6, "g"] = None, "a", "a", "a", "a", "a", "new"
    data.loc[:1, "years"] = -1, np.nan
    return data, np.arange(len(data)) >= 10


@pytest.mark.parametrize("argument", ["weights", "freq_weights", "subset"])
def test_rows_that_are_left_out_may_hold_anything(argument):
    data, sound = spoilt()
    calls = [
        lambda d, **given: glmcore.glm("y ~ g * scale(log(x)) + bs(x, 5)", d, "poisson", exposure="years", **given),
        lambda d, **given: glmcore.fit(d[["x", "g"]], d["y"], "poisson", exposure=d["years"], **given),
        lambda d, **given: glmcore.fit(d[["x", "years"]].to_numpy(), d["y"].to_numpy(), "poisson", **given),
    ]
    for call in calls:
        fit, expected = call(data, **{argument: sound}), call(data[sound])
        assert_same(fit, expected)
        assert_allclose(fit.aic, expected.aic)
        assert_allclose(fit.robust().se, expected.robust().se, rtol=1e-5)
        ids = np.where(sound, np.arange(len(data)) % 20, np.nan)
        assert_allclose(fit.robust(cluster=ids).se, expected.robust(cluster=ids[sound]).se, rtol=1e-5)
        for kind in ("deviance", "partial"):
            assert_allclose(fit.residuals(kind)[sound], expected.residuals(kind), atol=1e-5)


def test_a_row_of_weight_zero_has_a_fitted_value_if_it_can_be_predicted():
    data, sound = spoilt()
    fit = glmcore.glm("y / 2 ~ g + log(x)", data, weights=sound)
    assert_array_equal(np.isnan(fit.fitted[:10]), [1, 1, 0, 1, 0, 0, 1, 0, 0, 0])
    assert_allclose(fit.fitted[7:10], fit.predict(data[7:10]))
    assert_allclose(fit.residuals("response")[7:10], data["y"][7:10] / 2 - fit.fitted[7:10])
    assert_allclose(fit.predict_interval()["se"][7:10], fit.predict_interval(data[7:10])["se"])
    assert np.isnan(glmcore.glm("y ~ x", data, subset=sound).fitted[:10]).all()


@pytest.mark.parametrize(("family", "labels"), [("binomial", "ab"), ("multinomial", "abc")])
def test_a_label_of_weight_zero_is_no_class(family, labels):
    data = policies().query(f"g in {list(labels)}").reset_index(drop=True)
    data.loc[:1, "g"] = "other", None
    weights = np.arange(len(data)) > 2
    for formula in ("g ~ x", "C(g, base='b') ~ x"):
        fit = glmcore.glm(formula, data, family, weights=weights)
        assert_same(fit, glmcore.glm(formula, data[3:], family))
        assert_allclose(fit.fitted[2:], fit.predict(data[2:]))


@pytest.mark.parametrize("call", ["fit", "chunks", "glm", "lazy"])
def test_a_row_with_no_trials_is_a_row_of_weight_zero(call):
    data = policies().assign(rest=2.0)
    data.loc[:2, ["y", "rest"]] = 0
    data.loc[0, "x"], data.loc[1, "g"] = np.inf, "only here"
    X, counts = data[["x", "g"]], data[["y", "rest"]].to_numpy()
    if call == "fit":
        fit = glmcore.fit(X, counts, "binomial")
    elif call == "chunks":
        fit = glmcore.fit_chunks(lambda: [(X[:2], counts[:2]), (X[:0], counts[:0]), (X[2:], counts[2:])], "binomial")
    else:
        table = data if call == "glm" else pl.LazyFrame(data.to_dict("list"))
        fit = glmcore.glm("cbind(y, rest) ~ x + g", table, "binomial")
    expected = glmcore.glm("cbind(y, rest) ~ x + g", data[3:], "binomial")
    assert_same(fit, expected)
    assert_allclose(np.asarray(fit.fitted), [np.nan, np.nan, *expected.predict(data[2:])], rtol=1e-6)


def test_a_subset_is_a_vector_a_column_or_an_expression():
    data = policies()
    least = 0.5
    data["chosen"] = (data["x"] > least) & (data["g"] != "a")
    expected = glmcore.glm("y ~ g + ns(x, 3)", data[data["chosen"]], "poisson")
    for subset in (
        data["chosen"],
        list(data["chosen"]),
        "chosen",
        "x > least and g != 'a'",
        "~(x <= 0.5) & (g != 'a')",
    ):
        assert_same(glmcore.glm("y ~ g + ns(x, 3)", data, "poisson", subset=subset), expected)


def test_a_subset_does_not_lose_rows_to_a_stray_spelling():
    data = policies()
    data.loc[7, "g"] = "a "
    with pytest.raises(InputError, match=r"'a ' at row 7.*looks like the 'a'"):
        glmcore.glm("y ~ x", data, "poisson", subset="g == 'a'")
    assert glmcore.glm("y ~ x", data, "poisson", subset="g in ['a', 'a ']").nobs == data["g"].str.startswith("a").sum()


def test_a_subset_may_leave_out_infinities():
    data = policies()
    data.loc[0, "x"] = np.inf
    for subset in ("x < 100", "np.isfinite(x)"):
        assert_same(glmcore.glm("y ~ x", data, subset=subset), glmcore.glm("y ~ x", data[1:]))


def test_a_subset_that_is_missing_follows_the_policy():
    data = policies()
    data.loc[:2, "extra"] = np.nan
    with pytest.warns(glmcore.MissingDataWarning, match="Dropped 3 of 300 rows .* subset 'extra > 0'"):
        assert glmcore.glm("y ~ x", data, subset="extra > 0").nobs == (data["extra"] > 0).sum()
    with pytest.raises(InputError, match="subset is missing"):
        glmcore.fit(data["x"], data["y"], subset=data["extra"].astype("Float64") > 0)


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (np.arange(300) % 2, "True or False"),
        ([True], "length 1"),
        ("x + 1", "True or False"),
        ("z > 1", "no column 'z'"),
        ("x > 9", "outside the subset"),
        (pd.Series(True, np.arange(300)[::-1]), "indexes"),
    ],
)
def test_bad_subsets_are_named(subset, message):
    with pytest.raises(InputError, match=message):
        glmcore.glm("y ~ x", policies(), subset=subset)


@pytest.mark.parametrize("unseen", ["raise", "nan"])
def test_the_end_of_a_spline_may_come_back_rounded(unseen):
    data = policies()
    fit = glmcore.glm("y ~ bs(x, 4)", data, "poisson")
    ends = np.array([data["x"].min(), data["x"].max()])
    rounded = [*np.nextafter(ends, [-1, 3]), *ends.astype(np.float32), *[2.001] * (unseen == "nan")]
    assert_allclose(fit.predict({"x": rounded}, unseen=unseen)[:4], np.tile(fit.predict({"x": ends}), 2), rtol=1e-5)
    with pytest.raises(InputError, match="outside the spline's range"):
        fit.predict({"x": ends * 1.00001})


def test_a_stray_spelling_in_a_comparison_is_an_unseen_value():
    fit = glmcore.glm("y ~ I(g == 'a')", policies(), "poisson")
    new = {"g": ["a", "a ", "NA", "z"]}
    equal, other = fit.predict({"g": ["a", "b"]})
    assert_allclose(fit.predict(new, unseen="nan"), [equal, np.nan, np.nan, other])
    assert_allclose(fit.predict(new, unseen="base"), [equal, other, other, other])
    with pytest.raises(InputError, match="looks like"):
        fit.predict(new)


@pytest.mark.parametrize("levels", [3, 50])
def test_a_new_level_has_no_effect_where_a_penalty_covers_all_levels(levels):
    data = policies().assign(h=np.arange(300) % levels)
    penalty = glmcore.ElasticNet(0.01, l1_ratio=0, all_levels=True, factors={"g": 0})
    fit = glmcore.glm("y ~ g + x * C(h)", data, "poisson", penalty=penalty)
    coef = dict(zip(fit.names, fit.coef, strict=True))
    line = coef["Intercept"] + 2 * coef["x"]
    expected = [line + coef["g[T.b]"], line, line + coef["C(h)[1]"] + 2 * coef["x:C(h)[1]"]]
    new = {"g": ["b", "z", "z"], "x": 2, "h": [99, 99, 1]}
    assert_allclose(fit.predict(new, unseen="base", scale="link"), expected)


def test_unseen_values():
    data = policies()
    fit = glmcore.glm("y ~ C(g, base='b') + bs(x, 4) + cut(years, [0.1, 1, 3])", data, "poisson")
    low, high = data["x"].min(), data["x"].max()
    new = {"g": ["a", "d", "e", "d", "c", "c"], "x": [1, 1, 1, 1, -4, 7], "years": [2, 2, 2, 2, 0.1, 9]}
    nearest = {"g": ["a", "b", "b", "b", "c", "c"], "x": [1, 1, 1, 1, low, high], "years": [2, 2, 2, 2, 0.5, 2]}
    assert_allclose(fit.predict(new, unseen="base"), fit.predict(nearest))
    assert_allclose(fit.predict_interval(new, unseen="base")["se"], fit.predict_interval(nearest)["se"])
    assert_allclose(fit.predict(new, unseen="nan"), [fit.predict(nearest)[0], *[np.nan] * 5])
    with pytest.raises(InputError, match=r"'d' in 2 rows, 'e' in 1 row.*spline.*2 rows.*bands.*2 rows.*unseen="):
        fit.predict(new)
    with pytest.raises(InputError, match="Unknown unseen"):
        fit.predict(new, unseen="zero")


@pytest.mark.parametrize("argument", ["offset", "exposure", "weights"])
def test_labelled_arguments_of_a_prediction_are_checked(argument):
    data = policies()
    fit = glmcore.glm("y ~ x", data, "poisson", exposure="years")
    given = {argument: data["years"][::-1]}
    for X in (data, dict(data), None):
        with pytest.raises(InputError, match="indexes"):
            fit.predict_interval(X, kind="observation", **given)
        if argument != "weights":
            with pytest.raises(InputError, match="indexes"):
                fit.predict(X, **given)


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_a_prediction_at_a_separated_limit_warns(family):
    data = policies()
    data["y"] = data["y"].clip(upper=2).where(data["g"] != "c", 0)
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.glm("y ~ g", data, family)
    assert np.isfinite(fit.predict({"g": ["a", "b"]}, scale="link")).all()
    for method in (fit.predict, fit.predict_interval):
        with pytest.warns(glmcore.SeparationWarning, match="2 of the rows, the first at row 1"):
            method({"g": ["a", "c", "c"]})
