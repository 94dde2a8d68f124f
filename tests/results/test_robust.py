import numpy as np
import pandas as pd
import polars as pl
import pytest
from results_tools import at_boundary, close, counts, dataset, dummies, quietly, seizures, timber
from scipy import sparse

import glmcore
from glmcore._inference import clusters


# sqrt(diag(vcovHC(e, kind))), and the same for g
@pytest.mark.parametrize(
    ("kind", "poisson", "gamma"),
    [
        ("HC0", [0.10071044, 0.092106819, 0.1220369, 0.20418133], [0.016680684, 0.0003775856, 0.00022788022]),
        ("HC1", [0.10157492, 0.092897449, 0.12308444, 0.20593399], [0.017551559, 0.00039729881, 0.00023977752]),
        ("hc2", [0.10288695, 0.096226928, 0.12515213, 0.20755819], [0.024879533, 0.00051757406, 0.00029661327]),
        (None, [0.10522516, 0.10064737, 0.12849021, 0.21103763], [0.045121171, 0.00087564034, 0.00047695755]),
    ],
)
def test_kinds_match_r(kind, poisson, gamma):
    close(seizures().robust(kind).se, poisson)
    close(timber().robust(kind).se, gamma)


# sqrt(diag(vcovCL(e, ~ subject + period, type = kind)))
@pytest.mark.parametrize(
    ("kind", "ways", "se"),
    [
        (None, ["subject"], [0.15025529, 0.15500581, 0.19208555, 0.28458465]),
        ("HC1", ["subject"], [0.15122365, 0.15600479, 0.19332349, 0.28641873]),
        (None, ["subject", "period"], [0.11779571, 0.14501736, 0.15351794, 0.28554875]),
        ("HC1", ["subject", "period"], [0.11855487, 0.14595196, 0.15450733, 0.28738904]),
        (None, ["subject", "V4"], [0.06624726, 0.078047166, 0.11290044, 0.15475882]),
    ],
)
def test_clusters_match_r(kind, ways, se):
    robust = seizures().robust(kind, dataset("epil")[ways])
    close(robust.se, se)
    close(np.sqrt(robust.cov.diagonal()), se)


def test_ids_may_come_in_any_form():
    data = counts()
    fit = glmcore.glm("y ~ x + g", data, "poisson")
    a, b = data["a"].to_numpy(), data["b"].to_numpy()
    texts = [f"firm {k}" for k in a]
    for ids in (data["a"], list(a), texts, a / 3, a + 2**60, pd.Categorical(a, range(99)), pl.Series(texts)):
        close(fit.robust(cluster=ids).se, fit.robust(cluster=a).se, 1e-10)
    for ids in ((a, b), np.c_[a, b], {"a": texts, "b": b}, pl.DataFrame({"a": a, "b": b})):
        close(fit.robust(cluster=ids).se, fit.robust(cluster=[a, b]).se, 1e-10)


def test_clusters_may_be_any_column_of_the_data():
    data = counts()
    for fit in (
        glmcore.glm("y ~ x", data, "poisson"),
        glmcore.glm("y ~ x", pl.from_pandas(data[list("yxab")]), "poisson"),
    ):
        close(fit.robust(cluster="a").se, fit.robust(cluster=data["a"]).se)
        close(fit.robust(cluster=["a", data["b"]]).se, fit.robust(cluster=("a", "b")).se)
    with pytest.raises(glmcore.InputError, match="indexes"):
        glmcore.glm("y ~ x", data, "poisson").robust(cluster=data["a"][::-1])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ h"])
def test_a_column_is_not_read_from_data_that_were_sorted_since(formula):
    data = counts()
    fit = glmcore.glm(formula, data, "poisson")
    assert np.isfinite(fit.robust(cluster="a").se).all()
    for name in data:
        data[name] = data[name].array[::-1]
    with pytest.raises(glmcore.RowsUnavailableError, match="changed"):
        fit.robust(cluster="a")


def textbook_sandwich(X, y, mu, ways):
    """For a Poisson fit: HC3, or vcovCL with one or two ways."""
    bread, scores = np.linalg.inv(X.T * mu @ X), X * (y - mu)[:, None]
    if not ways:
        scores /= 1 - (X @ bread * X).sum(axis=1, keepdims=True) * mu[:, None]
        return bread @ scores.T @ scores @ bread
    meat = 0
    for ids, sign in zip([*ways, ways[0] * 10_000 + ways[-1]][: 2 * len(ways) - 1], [1, 1, -1], strict=False):
        totals = pd.DataFrame(scores).groupby(ids).sum().to_numpy()
        meat += sign * len(totals) / (len(totals) - 1) * totals.T @ totals
    return bread @ meat @ bread


@pytest.mark.parametrize("ways", [[], ["a"], ["a", "b"], ["g"], ["g", "a"]])
@pytest.mark.parametrize("storage", ["dense", "sparse", "factors", "derived"])
def test_every_block_gives_the_textbook_sandwich(storage, ways, monkeypatch):
    monkeypatch.setattr(clusters, "BATCH_ENTRIES", 4000 if storage == "dense" else 400)
    monkeypatch.setattr(clusters, "CHUNK_ENTRIES", 256)
    data = counts(1500, levels=150)
    X, y = dummies(data, ["x", "z", "g", "h"]), data["y"].to_numpy()
    given = {"dense": X, "sparse": sparse.csr_array(X)}.get(storage, data[["x", "z", "g", "h"]])
    mix = np.eye(X.shape[1] + 1)
    if storage == "derived":  # z is so close to x that the fit replaces it by its residual
        given, mix[1:3, 2] = given.assign(z=data["x"] + 1e-6 * data["z"]), [-1e6, 1e6]
    fit = glmcore.fit(given, y, "poisson")
    assert fit._estimate.inverse.in_tail.any() == (storage in ("factors", "derived"))
    assert (fit._estimate.basis.derived is not None) == (storage == "derived")
    ids, X = [data[way].to_numpy(int) for way in ways], np.c_[np.ones(len(y)), X]
    plain = textbook_sandwich(X, y, fit.fitted, ids)
    want, robust = mix @ plain @ mix.T, quietly(fit.robust, cluster=ids or None)
    scale, variances = np.sqrt(np.abs(want.diagonal())), (X @ plain * X).sum(axis=1)
    if "g" in ways:  # The clusters say nothing about their own dummies, nor so about the intercept or a row's mean.
        blind = np.r_[0, 3:152]
        want[blind] = want[:, blind] = variances[:] = np.nan
    close(robust.cov / np.outer(scale, scale), want / np.outer(scale, scale), atol=1e-5)
    close(robust.se**2, np.where(want.diagonal() < 0, np.nan, want.diagonal()), 1e-5)
    close(robust.predict_interval(scale="link")["se"] ** 2, np.where(variances < 0, np.nan, variances), 1e-5, 1e-8)


@pytest.mark.parametrize(("kind", "ways"), [("HC1", []), ("HC2", []), ("HC3", []), ("HC1", ["a"]), (None, ["a", "b"])])
def test_frequency_weights_equal_repeats_and_idle_rows_do_not_count(kind, ways):
    data = counts()
    data.loc[:9, "x"], data.loc[10:19, "w"] = np.nan, 0
    data["a"] = np.r_[[np.nan] * 5, [77] * 15, data["a"][20:]]
    weighted = quietly(glmcore.glm, "y ~ x + g", data, "quasipoisson", weights="w", freq_weights="f")
    long = data.loc[data.index.repeat(data["f"] * (data.index >= 20))]
    repeated = glmcore.glm("y ~ x + g", long, "quasipoisson", weights="w")
    close(
        weighted.robust(kind, data[ways] if ways else None).cov, repeated.robust(kind, long[ways] if ways else None).cov
    )


@pytest.mark.parametrize("cluster", [None, "a"])
def test_aliased_and_separated_columns_leave_the_rest_as_without_them(cluster):
    data = counts()
    data.loc[data["g"] == 3, "y"] = 0
    fit = quietly(glmcore.glm, "y ~ x + I(2 * x) + g", data, "poisson").robust(cluster=cluster and data[cluster])
    rest = data[data["g"] != 3]
    want = glmcore.glm("y ~ x + g", rest, "poisson").robust(cluster=cluster and rest[cluster]).se
    close(fit.se, [*want[:2], np.nan, *want[2:], np.nan])


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_level_with_one_row_keeps_the_models_variance_and_says_so(family):
    data = counts().assign(y=lambda d: d["y"] + 1, lone=np.arange(400) == 0)
    with pytest.warns(glmcore.GLMWarning, match="leverage 1"):
        fit = glmcore.glm("y ~ x + lone", data, family, link="log").robust()
    close(fit.se[:2], glmcore.glm("y ~ x", data[1:], family, link="log").robust().se)
    assert np.isfinite(fit.se[2])
    assert "leverage 1" in str(fit.summary())


def test_a_negative_two_way_variance_is_explained():
    y, a, b = np.array([[1, -1, -1, 1], [0, 0, 1, 1], [0, 1, 0, 1]])
    with pytest.warns(glmcore.GLMWarning, match="negative variance"):
        assert np.isnan(glmcore.fit(None, y).robust(cluster=[a, b]).se).all()


def test_the_original_fit_is_unchanged_and_tests_follow_the_new_errors():
    fit = seizures()
    before, robust = fit.pvalues.copy(), fit.robust()
    close(fit.pvalues, before, 0, 0)
    close(robust.statistic, fit.coef / robust.se)
    close(np.diff(robust.conf_int()).ravel(), 2 * 1.959964 * robust.se)
    close(robust.robust("HC0").se, fit.robust("HC0").se)
    with pytest.raises(glmcore.InputError, match="robust"):
        robust.conf_int(method="profile")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "HC7"}, "hc3"),
        ({"kind": "HC3", "cluster": np.arange(400)}, "HC0 or HC1"),
        ({"cluster": np.arange(399)}, "length 399"),
        ({"cluster": np.ones(400)}, "same id"),
        ({"cluster": np.r_[1, 2, np.nan, np.ones(397)]}, "missing at row 2"),
        ({"cluster": "firm"}, "no column 'firm'"),
        ({"cluster": 3}, "shape"),
        ({"cluster": np.ones((2, 400))}, "400 ways"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(glmcore.InputError, match=message):
        glmcore.glm("y ~ x", counts(), "poisson").robust(**options)


def test_fits_without_a_sandwich_say_why():
    with pytest.raises(glmcore.InputError, match="edge"):
        at_boundary().robust()
    with pytest.raises(glmcore.InputError, match="saturated"):
        glmcore.fit([1.0, 2.0], [3, 5], "poisson").robust()
    x = np.arange(6.0)
    fit = glmcore.fit(x, [1, 0, 2, 4, 3, 7], "poisson")
    with pytest.raises(glmcore.InputError, match="array"):
        fit.robust(cluster="firm")
    x[0] = 9
    with pytest.raises(glmcore.RowsUnavailableError, match="changed"):
        fit.robust()
