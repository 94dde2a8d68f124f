"""Intervals, marginal effects and goodness of fit for a multinomial response."""

import numpy as np
import pandas as pd
import pytest
from results_tools import close, counts, dataset, dummies, quietly
from scipy import sparse, stats

import glmcore
from glmcore._inference import clusters

LIMITS = ("estimate", "se", "lower", "upper")


def stacked(table):
    return np.stack([table[name] for name in LIMITS], axis=-1)


def classes(n=400):
    return counts(n).assign(k=lambda d: np.array(list("abc"))[np.digitize(d["y"], [2, 5])])


def test_intervals_and_effects_match_r():
    # m <- nnet::multinom(factor(race) ~ age + log(lwt) * smoke + factor(ht), MASS::birthwt, Hess = TRUE), with
    # sqrt(g %*% vcov(m) %*% g) for the numerical gradient g of each probability, log odds or mean difference.
    # Its BFGS stops some 1e-5 short.
    data = dataset("birthwt")
    fit = glmcore.glm("race ~ age + log(lwt) * smoke + C(ht)", data, "multinomial")
    want = [[0.43383621, 0.11671364, 0.23191267, 0.66040731], [0.42904582, 0.12785933, 0.21269691, 0.67639523]]
    want += [[0.13711797, 0.06940063, 0.04792135, 0.33408063]]
    close(stacked(fit.predict_interval(data[:1]))[0], want, 5e-5)
    table = glmcore.marginal_effects(fit, ["lwt", "ht"])
    assert list(table["class"]) == [1, 2, 3] * 2
    close(table["estimate"], [0.00269537, 0.00274060, -0.00543597, -0.06338433, 0.03068683, 0.03269750], 5e-5)
    close(table["se"], [0.00124112, 0.000758644, 0.00123334, 0.14162621, 0.09925865, 0.14191756], 5e-5)


@pytest.mark.parametrize("kind", ["plain", "clustered", "separated", "aliased"])
def test_two_classes_are_the_binomial(kind):
    data = counts().assign(y=lambda d: (d["y"] > 3) & ((d["g"] != 2) | (kind != "separated")))
    data.loc[3, "x"] = np.nan
    formula = "y ~ x * h + z + g" + " + I(2 * z)" * (kind == "aliased")
    fits = [quietly(glmcore.glm, formula, data, name, freq_weights="f") for name in ("multinomial", "binomial")]
    ours, theirs = (fit.robust(cluster="a") if kind == "clustered" else fit for fit in fits)
    for scale in ("response", "link"):
        close(stacked(ours.predict_interval(scale=scale))[:, -1], stacked(theirs.predict_interval(scale=scale)), 1e-5)
    effects = [stacked(quietly(glmcore.marginal_effects, fit)) for fit in (ours, theirs)]
    close(effects[0][1::2], effects[1], 1e-5)


def test_the_baseline_class_and_the_storage_do_not_matter():
    data = classes()
    X, reverse = dummies(data, ["x", "z", "g"]), pd.Categorical(data["k"], list("cba"))
    first, other = glmcore.fit(X, data["k"], "multinomial"), glmcore.fit(sparse.csr_array(X), reverse, "multinomial")
    close(stacked(first.predict_interval()), stacked(other.predict_interval(X))[:, ::-1])
    effects = [stacked(glmcore.marginal_effects(fit)).reshape(-1, 3, 4) for fit in (first, other)]
    close(effects[0], effects[1][:, ::-1], 1e-5)
    close(effects[0][..., 0].sum(axis=1), 0)


def test_a_saturated_model_gives_the_errors_of_proportions_even_where_a_class_is_absent():
    table = np.array([[10, 20, 30], [0, 5, 15], [7, 9, 4]])
    fit = quietly(glmcore.fit, pd.DataFrame({"g": list("pqr")}), table, "multinomial")
    totals = table.sum(axis=1, keepdims=True)
    shares, found = table / totals, fit.predict_interval()
    close(found["estimate"], shares)
    close(found["se"], np.where(table, np.sqrt(shares * (1 - shares) / totals), np.nan))


def test_a_matrix_prints_and_converts_by_class():
    data = classes()
    fit = glmcore.glm("k ~ x", data, "multinomial")
    table = fit.predict_interval(data[:4], scale="link")
    close(table.to_pandas()["upper[c]"], table["upper"][:, 1])
    assert table.to_polars().shape == (4, 8)
    assert "lower[a]" in repr(fit.predict_interval())
    with pytest.raises(glmcore.InputError, match="one mean a row"):
        fit.predict_interval(kind="observation")


def test_chunks_keep_their_classes():
    data = classes()
    X, y = data[["x", "z"]].to_numpy(), data["k"].to_numpy()
    chunked = glmcore.fit_chunks(lambda: ((X[i : i + 150], y[i : i + 150]) for i in (0, 150, 300)), "multinomial")
    found, want = chunked.predict_interval().compute(), glmcore.fit(X, y, "multinomial").predict_interval()
    close(found.to_pandas()[list(want.to_pandas())], want.to_pandas())


def test_goodness_of_fit_without_terms_is_the_test_of_independence():
    table = np.array([[30, 20, 35], [12, 25, 15], [17, 19, 24], [40, 22, 31]])
    found = glmcore.goodness_of_fit(glmcore.fit(np.empty((4, 0)), table, "multinomial"))
    tests = [stats.chi2_contingency(table, lambda_=power) for power in (0, 1)]
    close(np.c_[found["statistic"], found["pvalue"], found["df"]], [test[:3] for test in tests])
    with pytest.warns(glmcore.GLMWarning, match="one trial a row"):
        assert np.isnan(glmcore.goodness_of_fit(glmcore.glm("k ~ x", classes(), "multinomial"))["pvalue"]).all()


@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_sandwiches_count_repeats_and_ignore_dropped_rows(kind):
    data = classes()
    data.loc[5, "x"] = np.nan
    weighted = quietly(glmcore.glm, "k ~ x + g", data, "multinomial", weights="w", freq_weights="f")
    repeated = glmcore.glm("k ~ x + g", data.loc[data.index.repeat(data["f"])].dropna(), "multinomial", weights="w")
    close(weighted.robust(kind).cov, repeated.robust(kind).cov, 1e-5)
    close(weighted.robust("HC1", "a").cov, repeated.robust("HC1", "a").cov, 1e-5)


def test_a_plain_column_has_the_effect_of_a_computed_one():
    data = classes()
    data.loc[5, "x"] = np.nan
    fits = [
        quietly(glmcore.glm, f"k ~ {right}", data, "multinomial", weights="f") for right in ("x + z", "I(x + z) + I(z)")
    ]
    close(*(stacked(glmcore.marginal_effects(fit)) for fit in fits), 1e-5)


def test_clustered_errors_do_not_depend_on_the_basis_or_the_batches(monkeypatch):
    data = classes()
    want = glmcore.glm("k ~ g + x + z", data, "multinomial").robust(cluster="a").predict_interval()
    monkeypatch.setattr(clusters, "BATCH_ENTRIES", 100)
    fit = glmcore.glm("k ~ g + x + I(x + 1e-6 * z)", data, "multinomial")
    assert fit._estimate.basis.derived is not None
    close(stacked(fit.robust(cluster="a").predict_interval()), stacked(want), 1e-5)
