"""Ordered classes, against R's ordinal::clm and against laws."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from results_tools import close, counts, dataset, quietly
from scipy.special import expit

import glmcore

GRADES = ["Low", "Medium", "High"]
FORMULA = "Sat ~ Infl + Cont"
# With h <- MASS::housing[rep(1:72, housing$Freq), ], the coefficients, errors and log-likelihood of
# m <- clm(Sat ~ Infl + Cont, data = h, link = link), ordinal 2025.12.29.
CLM = {
    "logit": (
        [0.579412164, 1.28736709, 0.269655015, -0.0320840475, 1.12239999],
        [0.10387042, 0.125813924, 0.09341185, 0.0967076966, 0.100817275],
        -1767.52969,
    ),
    "probit": (
        [0.356153643, 0.785532318, 0.168191156, -0.0195593263, 0.691046197],
        [0.0637338006, 0.0758460475, 0.0571265516, 0.0594466913, 0.0609289693],
        -1767.71792,
    ),
    "cloglog": (
        [0.373345715, 0.900270536, 0.160944648, -0.468541683, 0.366303187],
        [0.0698747523, 0.0919839375, 0.0644223147, 0.0667383599, 0.0627258336],
        -1769.82675,
    ),
    "loglog": (
        [0.398645125, 0.816888098, 0.203754512, 0.372450882, 1.16495008],
        [0.0723321631, 0.0802452074, 0.0624887463, 0.06838915, 0.0742115552],
        -1771.04256,
    ),
}


def housing():
    data = dataset("housing")
    levels = {"Sat": GRADES, "Infl": GRADES, "Cont": ["Low", "High"]}
    return data.assign(**{name: pd.Categorical(data[name], order) for name, order in levels.items()})


def tenants():
    data = housing()
    data = data.loc[data.index.repeat(data["Freq"])].reset_index(drop=True)
    return data.assign(k=(data.index + 1) % 60)


def graded(n=400):
    return counts(n).assign(y=lambda d: np.digitize(d["y"], [2, 4, 6]))


@pytest.mark.parametrize("link", CLM)
def test_fits_match_clm(link):
    coef, se, loglik = CLM[link]
    weighted = glmcore.glm(FORMULA, housing(), "ordinal", link=link, freq_weights="Freq")
    for fit in (weighted, glmcore.glm(FORMULA, tenants(), glmcore.Ordinal(link))):
        assert fit.names[-2:] == ("Low|Medium", "Medium|High")
        close(fit.coef, coef, 1e-5)
        close(fit.se, se, 1e-5)
        close(fit.loglik, loglik)


def test_inference_matches_clm():
    # confint(m), drop1(m, test = "Chisq"), sandwich(m), vcovCL(m, h$k, "HC0") and predict(m, se.fit = TRUE).
    data = tenants()
    fit = glmcore.glm(FORMULA, data, "ordinal")
    limits = [[0.37620868, 0.783450746], [1.0421322221, 1.535479408], [0.0867574441, 0.452992747]]
    close(fit.conf_int(method="profile")[:3], limits, 1e-4)
    close(glmcore.drop1(fit)["statistic"], [110.54878, 8.35614])
    close(fit.robust("hc0").se, [0.103390561, 0.127115446, 0.0937051204, 0.0978019463, 0.101566568], 1e-5)
    clustered = [0.0385913141, 0.0677478187, 0.0708050006, 0.0666556661, 0.0679477953]
    close(fit.robust("hc0", cluster="k").se, clustered, 1e-5)
    table = fit.predict_interval(data[:1])
    close(table["estimate"][0], [0.491979676, 0.262453943, 0.245566381], 1e-5)
    close(table["se"][0], [0.0241707034, 0.0119416037, 0.0186777647], 1e-5)


@pytest.mark.parametrize("penalty", [None, glmcore.ElasticNet(0.02), glmcore.Quadratic(0.01 * np.eye(5) + 0.002)])
def test_two_classes_are_the_binomial(penalty):
    data = counts().assign(y=lambda d: d["y"] > 3)
    ours, theirs = (
        glmcore.glm("y ~ x + z + g + offset(w)", data, name, freq_weights="f", penalty=penalty)
        for name in ("ordinal", "binomial")
    )
    close(ours.coef, np.r_[theirs.coef[1:], -theirs.coef[0]], 1e-5, 1e-6)
    close(ours.deviance, theirs.deviance)


def test_reversing_the_classes_mirrors_the_link():
    data = graded()
    up = glmcore.glm("y ~ x + g", data, "ordinal", link="cloglog")
    down = glmcore.glm("I(-y) ~ x + g", data, "ordinal", link="loglog")
    close(up.coef, -np.r_[down.coef[:4], down.coef[:3:-1]], 1e-5)
    close(up.predict(data), down.predict(data)[:, ::-1], 1e-5)


def test_a_lasso_meets_its_optimality_conditions():
    data = graded()
    X = data[["x", "z", "w"]].to_numpy()
    y = data["y"].to_numpy()
    alpha = 0.03
    fit = glmcore.fit(X, y, "ordinal", penalty=glmcore.ElasticNet(alpha, l1_ratio=1, standardize=False))
    slopes = fit.coef[:3]
    ends = np.r_[-np.inf, fit.coef[3:], np.inf]
    pull = X.T @ (expit(ends[y + 1] - X @ slopes) + expit(ends[y] - X @ slopes) - 1) / len(y)
    assert 0 < np.count_nonzero(slopes) < 3
    close(pull[slopes != 0], alpha * np.sign(slopes[slopes != 0]), 1e-4)
    assert (np.abs(pull[slopes == 0]) < alpha).all()


def test_the_likelihood_ratio_of_a_threshold_that_must_pass_its_neighbours():
    """With the last threshold held at 0, the fit is that of the classes in reverse with the first one held there."""
    data = graded().assign(x=lambda d: d["x"] + 20)
    up, down = (glmcore.glm(f"{y} ~ x", data, "ordinal").summary(method="profile") for y in ("y", "I(-y)"))
    assert np.isfinite(up["z"]).all()
    close(up["z"][1:], -down["z"][:0:-1], 1e-5)


@pytest.mark.parametrize("reader", ["polars", "dask"])
def test_files_give_the_fit_in_memory(reader, tmp_path):
    data = tenants().sample(frac=1, random_state=0)
    data.to_parquet(tmp_path / "rows.parquet")
    lazy = pl.scan_parquet(tmp_path / "rows.parquet") if reader == "polars" else dd.from_pandas(data, 3)
    formula = f"C(Sat, levels={GRADES}) ~ C(Infl, levels={GRADES}) + C(Cont, base='Low')"
    fit = glmcore.glm(formula, lazy, "ordinal")
    close(fit.coef, CLM["logit"][0], 1e-5)
    close(fit.robust(cluster="k").se, glmcore.glm(FORMULA, data, "ordinal").robust(cluster="k").se, 1e-5)


def test_a_saved_model_predicts_alike(tmp_path):
    data = housing()
    fit = glmcore.glm(FORMULA, data, "ordinal", link="probit", freq_weights="Freq")
    fit.save(tmp_path / "model.glm")
    loaded = glmcore.load(tmp_path / "model.glm")
    assert loaded.names == fit.names
    assert loaded.classes == tuple(GRADES)
    close(loaded.predict_interval(data)["se"], fit.predict_interval(data)["se"], 1e-12)


def test_separation_names_the_thresholds_and_leaves_the_fit_of_the_rest():
    data = graded().assign(s=lambda d: d["y"] == 3)
    with pytest.warns(glmcore.SeparationWarning, match=r"'s', '2\|3' diverge"):
        fit = glmcore.glm("y ~ x + s", data, "ordinal")
    rest = glmcore.glm("y ~ x", data[~data["s"]], "ordinal")
    close(fit.coef[~fit.separated], rest.coef, 1e-5)
    close(fit.se[~fit.separated], rest.se, 1e-5)


def test_a_cross_validated_path_ends_at_the_single_fit():
    data = graded()
    path = glmcore.glm_path("y ~ x + z + g", data, "ordinal", cv=3, alphas=[0.1, 0.03, 0.01], l1_ratio=1, tol=1e-6)
    single = glmcore.glm("y ~ x + z + g", data, "ordinal", penalty=glmcore.ElasticNet(0.01, l1_ratio=1))
    close(path.coef[-1], single.coef, 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("h ~ x", {}, "has no order"),
        ("y ~ x - 1", {}, "cannot go without"),
        ("y ~ x", {"exposure": "z"}, "exposure needs one mean a row"),
        ("y ~ x", {"link": "log"}, "has the links"),
        ("I(0 * y) ~ x", {}, "two or more"),
    ],
)
def test_refusals_name_the_cause(formula, options, message):
    with pytest.raises(glmcore.InputError, match=message):
        quietly(glmcore.glm, formula, graded(), "ordinal", **options)


def held_as(kind, data, path):
    """A table whose column y is categorical. The last word of the kind says whether its type ranks the labels."""
    is_ordered = kind.endswith(" ordered")
    data = data.assign(y=pd.Categorical(np.array(list("abcd"))[data["y"]], ordered=is_ordered))[["y", "x"]]
    data.to_parquet(path)
    in_polars = pl.from_pandas(data).cast({"y": pl.Enum(list("abcd")) if is_ordered else pl.Categorical})
    tables = {"pandas": data, "dask": dd.from_pandas(data, 2), "polars": in_polars, "lazy": in_polars.lazy()}
    return (tables | {"arrow": pq.read_table(path), "dataset": ds.dataset(path)})[kind.split()[0]]


@pytest.mark.parametrize("library", ["pandas", "dask", "polars", "lazy", "arrow", "dataset"])
def test_alphabetical_categories_count_as_an_order_only_if_their_type_says_so(library, tmp_path):
    data = graded()
    path = tmp_path / "rows.parquet"
    want = glmcore.glm("y ~ x", data, "ordinal").coef
    close(glmcore.glm("y ~ x", held_as(f"{library} ordered", data, path), "ordinal").coef, want, 1e-5)
    unordered = held_as(f"{library} unordered", data, path)
    close(glmcore.glm("C(y, levels=['a', 'b', 'c', 'd']) ~ x", unordered, "ordinal").coef, want, 1e-5)
    for formula in ("y ~ x", "C(y) ~ x"):
        with pytest.raises(glmcore.InputError, match="has no order"):
            glmcore.glm(formula, unordered, "ordinal")


@pytest.mark.parametrize(("link", "end"), [("cloglog", 0), ("loglog", 3), ("probit", 0)])
def test_a_far_row_that_is_fitted_perfectly_changes_no_inference(link, end):
    data = graded()
    far = pd.concat([data, data[:1].assign(y=end, x=1e4 * (end - 1))], ignore_index=True)
    found, want = (glmcore.glm("y ~ x", each, "ordinal", link=link) for each in (far, data))
    close(found.robust().se, want.robust().se, 1e-4)
    close(glmcore.influence(found).leverage[-1], 0)
    close(glmcore.marginal_effects(found)["estimate"] * 401, glmcore.marginal_effects(want)["estimate"] * 400, 1e-4)


@pytest.mark.parametrize("link", CLM)
def test_the_first_of_two_classes_has_the_binomials_interval(link):
    data = counts().assign(y=lambda d: d["y"] > 3)
    ours = glmcore.glm("y ~ x", data, "ordinal", link=link)
    new = pd.DataFrame({"x": [-6.0, -4.0, 0.0, 4.0, 6.0]})
    found = ours.predict_interval(new)
    eta = ours.predict_interval(new, scale="link")
    for side, other in (("lower", "upper"), ("upper", "lower")):
        close(found[side][:, 0], ours.family.link.inverse(eta[side][:, 0]), atol=0)
        close(found[side][:, 1], ours.family.link.complement(eta[other][:, 0]), atol=0)


@pytest.mark.parametrize("penalty", [None, glmcore.ElasticNet(0.01)])
@pytest.mark.parametrize("start", [[0, 0, 0, 0], [0, 1, 0, -1], [500, -1, 0, 1]])
def test_a_hopeless_start_is_replaced(start, penalty):
    fits = [glmcore.glm("y ~ x", graded(), "ordinal", link="cloglog", penalty=penalty, start=s) for s in (start, None)]
    close(fits[0].coef, fits[1].coef, 1e-5)


@pytest.mark.parametrize("link", ["cloglog", "loglog"])
@pytest.mark.parametrize("size", [15, 20, 100])
def test_an_offset_along_a_column_only_shifts_its_slope(link, size):
    data = graded()
    shifted = glmcore.glm("y ~ x", data, "ordinal", link=link, offset=size * data["x"])
    close(shifted.coef + np.array([size, 0, 0, 0]), glmcore.glm("y ~ x", data, "ordinal", link=link).coef, 1e-5)


@pytest.mark.parametrize("link", CLM)
def test_a_threshold_beside_a_separation_has_the_profile_of_the_rest(link):
    data = graded().assign(s=lambda d: d["y"] >= 2)
    whole = quietly(glmcore.glm, "y ~ x + s", data, "ordinal", link=link)
    # The classes above the gap have a threshold of their own, and share the slope.
    split = glmcore.glm("I(y % 2) ~ x + s", data, "ordinal", link=link)
    limits = whole.conf_int(method="profile")
    close(limits[[0, 2]], split.conf_int(method="profile")[[0, 2]], 1e-4)
    assert not np.isnan(limits).any()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("classes", [120, 80, 60, 5])
def test_hc3_is_near_the_jackknife_however_few_rows_a_class_has(link, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    ranks = (X[:, 0] + rng.logistic(size=len(X))).argsort().argsort()
    y = ranks * classes // len(X)
    family = glmcore.Ordinal(link)
    fit = glmcore.fit(X, y, family)
    without = np.array([glmcore.fit(np.delete(X, i, 0), np.delete(y, i), family).coef[:2] for i in range(len(X))])
    assert fit.robust().se[:2] == pytest.approx(np.linalg.norm(without - fit.coef[:2], axis=0), rel=0.1)
