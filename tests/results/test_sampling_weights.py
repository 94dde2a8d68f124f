"""Sampling weights. The figures are from `svyglm` in R's survey 4.4.8, and theta from `MASS::glm.nb`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmcore
from glmcore import InputError

ROW = np.arange(60)
DATA = pd.DataFrame({"x": np.sin(ROW * 1.7), "g": np.array(["a", "b", "c"])[ROW % 3], "psu": ROW % 10})
DATA["w"] = 100.0 * (1 + ROW * 7 % 11)
DATA["t"] = 1 + ROW % 4 / 2
DATA["count"] = ROW * ROW % 7 + (DATA["x"] > 0) * 2
DATA["flag"] = ROW * 5 % 7 + 3 * DATA["x"] > 3
DATA["size"] = 1 + DATA["count"] + np.cos(ROW) ** 2
DATA["over"] = DATA["count"] ** 2

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("formula", "family", "slope", "se", "deviance"),
    [
        ("flag ~ x + g", "binomial", 1.7548762, 0.55004313, 63.78467397),
        ("flag ~ x + g", "quasibinomial", 1.7548762, 0.55004313, 63.78467397),
        ("count ~ x + g + offset(log(t))", "poisson", 0.49337165, 0.12434854, 72.96176468),
        ("size ~ x + g", "gaussian", 1.204788, 0.32745517, 149.4393599),
        ("size ~ x + g", glmcore.Gamma("log"), 0.27279548, 0.083417562, 9.763201673),
    ],
)
def test_like_svyglm(formula, family, slope, se, deviance):
    fit = glmcore.glm(formula, DATA, family, sampling_weights="w")
    j = fit.names.index("x")
    assert_allclose([fit.coef[j], fit.robust(cluster=ROW).se[j], fit.deviance], [slope, se, deviance], rtol=2e-5)
    assert fit.reference_df == 56
    weighted = glmcore.glm(formula, DATA, family, weights="w")
    assert_allclose(fit.se, weighted.robust().se, rtol=1e-5)


def test_terms_get_wald_tests_and_clusters_their_own_errors(tmp_path):
    fit = glmcore.glm("flag ~ x + g", DATA, "binomial", sampling_weights="w")
    for table in (glmcore.drop1(fit), glmcore.anova(fit)):
        assert "Wald" in repr(table)
    statistic = glmcore.drop1(fit.robust(cluster=ROW))["statistic"][-1]
    assert_allclose(statistic, 0.005903737625, rtol=1e-4)  # regTermTest's
    assert_allclose(fit.robust(cluster="psu").se[fit.names.index("x")], 0.52054622, rtol=1e-5)
    with pytest.raises(InputError, match="trusts the likelihood"):
        glmcore.drop1(fit, test="lrt")
    assert np.isnan(fit.aic)
    fit.save(tmp_path / "fit.glm")
    assert repr(glmcore.load(tmp_path / "fit.glm").summary()) == repr(fit.summary())
    assert "sampling weights" in repr(fit.summary())


def test_theta_weighs_each_rows_likelihood():
    fit = glmcore.glm("over ~ x + g", DATA, "negative_binomial", sampling_weights="w")
    assert_allclose(fit.family.theta, 1.08335622, rtol=1e-5)
    assert fit.nobs == 60
    fixed = glmcore.glm("over ~ x + g", DATA, glmcore.NegativeBinomial(1.08335622), sampling_weights="w")
    assert_allclose(fit.se, fixed.se, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("size ~ x", "gamma"), ("over ~ x", "negative_binomial"), ("g ~ x", "multinomial"), ("size ~ x", "gaussian")],
)
def test_their_scale_changes_nothing(formula, family):
    def figures(scale):
        fit = glmcore.glm(formula, DATA, family, sampling_weights=DATA["w"] * scale)
        scalars = [fit.dispersion, fit.deviance, fit.null_deviance, getattr(fit.family, "theta", 0)]
        return np.r_[scalars, np.ravel([fit.coef, fit.se, fit.robust().se, fit.robust(cluster="psu").se])]

    assert_allclose(figures(1e-9), figures(1), rtol=1e-6)


def test_with_trials_and_repeats():
    repeats = 1 + ROW % 2
    data = DATA.assign(trials=9)
    fit = glmcore.glm("count / 9 ~ x", data, "binomial", weights="trials", freq_weights=repeats, sampling_weights="w")
    long = glmcore.glm("cbind(count, 9 - count) ~ x", data.loc[ROW.repeat(repeats)], "binomial", sampling_weights="w")
    assert_allclose([fit.coef, fit.se], [long.coef, long.se], rtol=1e-5)


def test_a_penalised_fit_has_estimates_only():
    X, y, w = DATA[["x", "t"]], DATA["size"], DATA["w"]
    ridge = glmcore.ElasticNet(0.1, 0)
    fit = glmcore.fit(X, y, sampling_weights=w, penalty=ridge)
    assert_allclose(fit.coef, glmcore.fit(X, y, weights=w, penalty=ridge).coef, rtol=1e-6)
    path = glmcore.fit_path(X, y, l1_ratio=0, alphas=[1, 0.1], cv=3, sampling_weights=w)
    assert_allclose(path.fit_at(0.1).coef, fit.coef, rtol=1e-5)
    assert np.isnan([*fit.se, *path.best.se, *path.fit_at(0.1).se, *path.bic]).all()
    with pytest.raises(InputError, match="Give cv=5"):
        glmcore.fit_path(X, y, sampling_weights=w)


def test_negative_ones_are_refused():
    with pytest.raises(InputError, match=r"sampling_weights is -100\.0 at row 0"):
        glmcore.glm("size ~ x", DATA, sampling_weights=-DATA["w"])


def test_they_have_no_part_in_a_rows_distribution():
    fit = glmcore.glm("count ~ x", DATA, "poisson", sampling_weights="w")
    repeated = glmcore.glm("count ~ x", DATA, "poisson", freq_weights="w")
    assert_allclose(fit.residuals("quantile", rng=0), repeated.residuals("quantile", rng=0), atol=1e-5)
    for test in (glmcore.goodness_of_fit, glmcore.overdispersion):
        with pytest.raises(InputError, match="does not allow for sampling weights"):
            test(fit)


def test_the_default_test_holds_its_level():
    rng = np.random.default_rng(0)
    fits = (
        glmcore.fit(rng.normal(size=(40, 2)), rng.normal(size=40), sampling_weights=rng.lognormal(0, 1, 40))
        for _ in range(1000)
    )
    assert np.mean([fit.pvalues[1] < 0.05 for fit in fits]) < 0.07


def test_on_the_edge_there_are_no_errors():
    with pytest.warns(glmcore.BoundaryWarning) as said:
        fit = glmcore.fit(ROW, (ROW > 20) * ROW, glmcore.Poisson("identity"), sampling_weights=DATA["w"])
    assert len(said) == 1
    assert np.isnan(fit.se).all()
