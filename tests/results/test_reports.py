import copy
import pickle

import numpy as np
import pytest
from results_tools import at_boundary, close, counts, dataset, quietly, seizures, timber
from scipy.optimize import minimize_scalar

import glmcore


def test_a_table_is_a_mapping_that_converts():
    table = glmcore.Table({"term": np.array(["a", "b"], object), "pvalue": [0.25, np.nan]}, "Title")
    assert str(table).splitlines() == ["Title", "term  pvalue", "a     0.2500", "b        NaN"]
    assert table.to_pandas()["term"].tolist() == table.to_polars()["term"].to_list() == ["a", "b"]
    assert table == pickle.loads(pickle.dumps(table))
    with pytest.raises(KeyError, match="Did you mean 'pvalue'"):
        table["pvalues"]
    with pytest.raises(glmcore.InputError, match="one length"):
        glmcore.Table({"a": [1], "b": [1, 2]})


def test_long_and_empty_tables_print():
    lines = str(glmcore.Table({"k": np.arange(10**6)})).splitlines()
    assert len(lines) == 23
    assert lines[-2:] == ["999999", "20 of 1,000,000 rows are shown."]
    assert str(glmcore.Table({"k": []})) == "k"
    assert str(glmcore.Table({})) == ""


def test_users_text_stays_text():
    evil = "<script>\x1b[2J"
    data = counts().assign(y=lambda d: np.where(d["y"] > 3, evil, "0 fine")).rename(columns={"x": evil})
    X = data[[evil]].assign(**{evil + "2": data[evil]})
    summary = quietly(glmcore.fit, X, data["y"], "binomial").robust(cluster=evil).summary()
    for shown in (summary, glmcore.Table({evil: [evil]}, evil)):
        assert "<script" not in shown._repr_html_()
        assert "&lt;script" in shown._repr_html_()
        assert "\x1b" not in str(shown)


def test_the_summary_has_rs_figures():
    # summary(glm(breaks ~ wool, poisson, warpbreaks))
    summary = glmcore.glm("breaks ~ wool", dataset("warpbreaks", "datasets"), "poisson").summary()
    for words in ("Poisson GLM, log link", "-0.2060", "0.05157", "-3.994", "281.33 on 52", "297.37 on 53", "560.00"):
        assert words in str(summary)
        assert words in summary._repr_html_()


def test_the_summary_states_what_happened():
    data = counts().assign(y=lambda d: np.where((d["y"] > 3) & (d["g"] != 3), "sick", "well"))
    data.loc[:1, "x"] = np.nan
    fit = quietly(glmcore.glm, "y ~ x + I(2 * x) + g", data, glmcore.Binomial(success="sick"))
    summary = fit.robust("HC1", data["a"]).summary()
    for words in ("'sick' against 'well'", "2 rows dropped", "Aliased", "'g[T.3]' diverge", "HC1, 40 clusters"):
        assert words in " ".join(str(summary).split())
    assert "edge" in str(at_boundary().summary())
    assert "AIC" not in str(timber("quasipoisson").summary())


def test_the_summary_gives_theta():
    # MASS::glm.nb(Days ~ Eth + Sex + Age + Lrn, quine): Theta 1.2749, Std. Err. 0.1610
    fit = glmcore.glm("Days ~ Eth + Sex + Age + Lrn", dataset("quine"), "negative_binomial")
    assert "1.2749 (estimated, se 0.161" in str(fit.summary())


def test_ratios():
    fit = seizures()
    summary = fit.summary(exponentiate=True)
    close(np.c_[summary["rate_ratio"], summary["lower"], summary["upper"]], np.exp(np.c_[fit.coef, fit.conf_int()]))
    close(summary["pvalue"], fit.pvalues)


def test_5000_coefficients_stay_readable_and_every_term_appears():
    summary = quietly(glmcore.glm, "y ~ x + g + z", counts(20_000, 5000), "poisson").summary()
    lines = str(summary).splitlines()
    assert len(lines) < 40
    assert {"Intercept", "x", "g[T.1]", "g[T.4999]", "z"} <= {line.split(" ")[0] for line in lines}
    assert len(summary._repr_html_()) < 10_000
    assert len(summary.to_pandas()) == 5002


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))])
def test_a_copy_summarises_and_predicts_and_holds_no_rows(duplicate):
    data = counts(20_000)
    fit = glmcore.glm("y ~ x + g", data, "poisson").robust(cluster=[data["a"], np.arange(20_000) // 2])
    assert len(fit.fitted) == 20_000
    other = duplicate(fit)
    assert len(pickle.dumps(vars(other))) < 6000
    assert str(other.summary()) == str(fit.summary())
    assert other.predict_interval(data[:5]) == fit.predict_interval(data[:5])
    assert not other.coef.flags.writeable
    asks = (other.residuals, other.predict, other.predict_interval, other.robust, lambda: other.fitted)
    for ask in (*asks, lambda: glmcore.influence(other), lambda: glmcore.marginal_effects(other)):
        with pytest.raises(glmcore.RowsUnavailableError, match="training rows"):
            ask()
    assert len(fit.residuals()) == 20_000


def test_withheld_inference_gives_its_reason_everywhere():
    fit = glmcore.glm("y ~ lbase + trt", dataset("epil"), "poisson", penalty=glmcore.ElasticNet(0.1))
    assert np.isnan([*fit.se, *fit.pvalues, *fit.cov.ravel()]).all()
    assert "elastic net biases" in str(fit.summary())
    checks = (glmcore.influence, glmcore.marginal_effects, glmcore.goodness_of_fit, glmcore.overdispersion)
    for ask in (glmcore.Fit.conf_int, glmcore.Fit.robust, glmcore.Fit.predict_interval, *checks):
        with pytest.raises(glmcore.InputError, match="elastic net biases"):
            ask(fit)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_a_separated_baseline_level_is_named(family):
    data = {"job": np.repeat(["diver", "nurse", "pilot"], 4), "y": [0, 0, 0, 0, 0, 1, 1, 0, 1, 0, 0, 0]}
    with pytest.warns(glmcore.SeparationWarning, match="baseline level 'diver' of 'job'"):
        fit = glmcore.glm("y ~ job", data, family)
    assert "baseline level 'diver'" in fit.summary().notes[-1]
    with pytest.warns(glmcore.SeparationWarning, match="baseline level 'diver' of 'job'"):
        glmcore.fit({"job": data["job"]}, data["y"], family)
    with pytest.warns(glmcore.SeparationWarning, match="T.diver") as caught:
        glmcore.glm("y ~ C(job, base='nurse')", data, family)
    assert "baseline" not in str(caught[0].message)


def test_a_notebook_typesets_no_part_of_a_summary():
    html = glmcore.fit(None, ["$10 to $20", "$5", "$5"], "binomial").summary()._repr_html_()
    assert "$10 to $20" in html
    assert html.startswith('<div class="tex2jax_ignore mathjax_ignore">')


def test_a_summary_with_profile_limits():
    fit = seizures()
    summary = fit.summary(True, method="Profile")
    close(np.c_[summary["lower"], summary["upper"]], np.exp(fit.conf_int(method="profile")))
    assert "95% profile limits" in str(summary)
    assert glmcore.step(fit, criterion=100).formula == "y ~ lbase"


@pytest.mark.parametrize("family", ["poisson", "gamma", glmcore.NegativeBinomial(3), glmcore.Tweedie(1.4), "gaussian"])
def test_long_data_give_the_sums_of_their_parts(family):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=30_000), rng.integers(0, 3, 30_000)
    y = rng.poisson(20 * np.exp(x / 5)) + 1
    fit = glmcore.fit(x, y, family, link="log", weights=weights)
    mu, dispersion = fit.fitted, 1.0 if fit.family.fixed_dispersion else fit.deviance / fit.nobs
    if fit.family.name == "tweedie":
        dispersion = minimize_scalar(lambda each: -fit.family.loglik(y, mu, weights, each), (0.3, 0.4), tol=1e-7).x
    parts = [slice(i, i + 90) for i in range(0, len(y), 90)]
    close(fit.loglik, sum(fit.family.loglik(y[at], mu[at], weights[at], dispersion) for at in parts), 1e-10)
    close(fit.null_deviance, glmcore.fit(x[:, None][:, :0], y, family, link="log", weights=weights).deviance, 1e-10)
    assert np.corrcoef(fit.residuals("anscombe"), fit.residuals())[0, 1] > 0.999
