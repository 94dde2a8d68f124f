"""Clustered tests: their degrees of freedom, and what the clusters say nothing about."""

import warnings

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import glmcore
from glmcore import GLMWarning


def sites(count, rows=12):
    rng, site = np.random.default_rng(0), np.arange(count * rows) % count
    n = len(site)
    return pd.DataFrame(
        {
            "site": site,
            "room": 2 * site + np.arange(n) // count % 2,
            "pair": site // 2,
            "arm": site % 2,
            "one": (site == 2) * 1.0,
            "two": (site < 2) * 1.0,
            "year": np.arange(n) // count % 4,
            "x": rng.normal(size=n),
            "time": 1.7e9 + rng.normal(size=n),
            "y": rng.poisson(5, n),
            "kind": rng.integers(3, size=n),
        }
    )


def clustered(formula, data, family="poisson", cluster="site"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GLMWarning)
        return glmcore.glm(formula, data, family).robust(cluster=cluster)


@pytest.mark.parametrize("family", ["poisson", "gaussian", "multinomial"])
def test_every_test_and_interval_has_one_less_than_the_clusters(family, tmp_path):
    data = sites(8)
    fit = clustered("kind ~ x + C(year)", data, family)
    fit.save(tmp_path / "fit")
    reach = stats.t.ppf(0.975, 7)
    for each in (fit, glmcore.load(tmp_path / "fit")):
        assert_allclose(each.pvalues, 2 * stats.t.sf(np.abs(each.coef / each.se), 7))
        assert_allclose(each.conf_int()[..., 1], each.coef + reach * each.se)
        assert "t" in each.summary() and "7 degrees" in repr(each.summary())
        for table in (glmcore.anova(each), glmcore.drop1(each)):
            assert_allclose(table["pvalue"], stats.f.sf(table["statistic"], table["df"], 7))
        for table in (glmcore.contrast(each, np.eye(each.coef.size)[1:3]), each.predict_interval(data, scale="link")):
            assert_allclose(table["upper"], table["estimate"] + reach * table["se"])
    effects = glmcore.marginal_effects(fit)
    assert_allclose(effects["pvalue"], 2 * stats.t.sf(np.abs(effects["statistic"]), 7))
    assert clustered("kind ~ x", data, family, ["site", "year"]).reference_df == 3


FORMULAS = ["C(site)", "C(room)", "one + time", "two", "one:year + year", "arm + C(pair)", "C(year)", "x:C(site)"]


@pytest.mark.parametrize("count", [6, 42])  # from 40 levels a factor is stored apart
@pytest.mark.parametrize("terms", FORMULAS)
def test_a_coefficient_has_no_error_if_it_needs_one_cluster(terms, count):
    data = sites(count)
    fit = clustered(f"y ~ x + {terms}", data)
    centred = data.assign(time=data["time"] - 1.7e9)
    design = model_matrix(f"x + {terms}", centred)[list(fit.names)].to_numpy()
    needs_one = np.zeros(len(fit.names), bool)
    for site in range(count):
        rest = design[data["site"] != site]
        needs_one |= np.diag(np.linalg.pinv(rest.T @ rest, 1e-10, hermitian=True) @ rest.T @ rest) < 1 - 1e-6
    assert_array_equal(np.isnan(fit.se), needs_one)
    assert_array_equal(np.isnan(fit.cov).all(axis=0), needs_one)


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_what_rests_on_a_single_treated_cluster_is_nan_with_the_reason(family, tmp_path):
    data = sites(8, 30)
    with pytest.warns(GLMWarning, match="clusters say nothing about.*one"):
        fit = glmcore.glm("kind ~ one + x", data, family).robust(cluster="site")
    with pytest.warns(GLMWarning, match="'one'.*clusters say nothing"):
        effects = glmcore.marginal_effects(fit)
    assert_array_equal(np.isnan(effects["se"]), effects["variable"] == "one")
    fit.save(tmp_path / "fit")
    fit = glmcore.load(tmp_path / "fit")
    tables = [
        glmcore.drop1(fit),
        glmcore.anova(fit),
        glmcore.contrast(fit, np.eye(fit.coef.size)[1:3]),
        fit.predict_interval({"one": [1, 0], "x": 0}),
    ]
    for table, column in zip(tables, ["pvalue", "pvalue", "se", "lower"], strict=True):
        assert np.isnan(table[column][0]).all() and np.isfinite(table[column][1]).all()
    assert all("say nothing" in repr(table) for table in (*tables, fit.summary()))
    assert np.isnan(tables[2].joint.pvalue)


def test_a_covariate_beside_the_clusters_own_dummies_keeps_its_error():
    data = sites(44)
    fit = clustered("y ~ x + C(site)", data, "gaussian")
    within = data[["x", "y"]] - data.groupby("site")[["x", "y"]].transform("mean")
    assert_allclose(fit.se[1], clustered("y ~ 0 + x", within, "gaussian", data["site"]).se[0])
    assert_array_equal(np.isnan(glmcore.drop1(fit)["pvalue"]), [False, True])
    assert np.isfinite(glmcore.marginal_effects(clustered("y ~ x + C(site)", data), "x")["se"]).all()


def test_each_way_of_clustering_has_its_blind_spots_in_chunks_too(tmp_path):
    data, formula = sites(30), "y ~ x + one + I(year == 3)"
    whole = clustered(formula, data, cluster=["site", "year"])
    assert_array_equal(np.isnan(whole.se), [False, False, True, True])
    data[:100].to_parquet(tmp_path / "first.parquet")
    data[100:].to_parquet(tmp_path / "second.parquet")
    for pieces in (pyarrow.dataset.dataset(tmp_path), dask.dataframe.from_pandas(data, npartitions=3)):
        assert_allclose(clustered(formula, pieces, cluster=["site", "year"]).pvalues, whole.pvalues, rtol=1e-4)


def test_a_joint_test_needs_more_clusters_than_constraints():
    data = sites(3, 40)
    for cluster in ("site", ["site", np.arange(120) // 6]):
        table = glmcore.drop1(clustered("y ~ x + C(year)", data, cluster=cluster), "C(year)")
        assert np.isnan(table["pvalue"][0]) and "at most 2 constraints" in repr(table)
    assert "3 constraints on 8 clusters rejects too often" in repr(glmcore.drop1(clustered("y ~ C(year)", sites(8))))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "multinomial"])
@pytest.mark.parametrize("count", [30, 300])
def test_a_note_names_what_rests_on_few_clusters(family, count, tmp_path):
    data = sites(count).assign(y=np.random.default_rng(1).integers(3, size=12 * count))
    for source in (data, dask.dataframe.from_pandas(data, 3)):
        glmcore.glm("y ~ two + arm + x", source, family).robust(cluster="site").save(tmp_path / "model")
        (note,) = (note for note in glmcore.load(tmp_path / "model").summary().notes if "A few of the" in note)
        assert "two'" in note
        assert "arm'" not in note
        assert "x'" not in note
