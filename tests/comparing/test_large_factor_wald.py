"""Wald tests beside a factor of many levels, whose block of the covariance is never written out."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmcore
from glmcore._linalg.symmetric import Inverse

LEVELS = 230


def model(formula, family="poisson", *, empty_level=False):
    rng, n = np.random.default_rng(1), 8 * LEVELS
    data = pd.DataFrame({"x": rng.normal(50, 2, n), "f": np.arange(n) % LEVELS, "h": rng.choice(list("abc"), n)})
    data["y"] = rng.poisson(4 + data["f"] % 2, n) * ~(empty_level & (data["f"] == 7))
    with warnings.catch_warnings(action="ignore", category=glmcore.GLMWarning):
        return glmcore.glm(formula, data, family)


def by_definition(plain, fit, term, *, sequential):
    """The term's coefficients, less their regression on the later ones under the model's covariance."""
    known = np.isfinite(fit.se)
    own = np.array([name.split("[")[0] == term for name in fit.names])[known]
    later = (np.cumsum(own) > 0) & ~own & sequential
    c, v, rows = plain.cov[np.ix_(known, known)], fit.cov[np.ix_(known, known)], np.eye(known.sum())[own]
    rows[:, later] = -np.linalg.solve(c[np.ix_(later, later)], c[np.ix_(later, own)]).T
    gaps = rows @ fit.coef[known]
    return gaps @ np.linalg.solve(rows @ v @ rows.T, gaps) / (1 if fit.reference_df == np.inf else own.sum())


@pytest.mark.parametrize("formula", ["y ~ x + C(f) + h", "y ~ 0 + C(f) + h + x"])
@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_they_agree_with_the_whole_covariance(formula, family, monkeypatch):
    plain = model(formula, family)
    for fit in (plain, plain.robust(), plain.robust(cluster=np.random.default_rng(0).integers(0, 900, 8 * LEVELS))):
        for test, sequential in ((glmcore.anova, True), (glmcore.drop1, False)):
            wanted = [by_definition(plain, fit, term, sequential=sequential) for term in fit.terms]
            with monkeypatch.context() as patch:
                patch.delattr(Inverse.__base__, "dense")
                assert_allclose(test(fit, test="wald")["statistic"], wanted, rtol=1e-6)


@pytest.mark.parametrize(
    "cluster", ["f", np.arange(8 * LEVELS) % 31, np.arange(8 * LEVELS) % 227], ids=["f", "31", "227"]
)
@pytest.mark.filterwarnings("ignore:The clusters say nothing")
def test_too_few_clusters_leave_only_the_factor_untested(cluster):
    fit = model("y ~ x + C(f) + h").robust(cluster=cluster)
    for test in (glmcore.anova, glmcore.drop1):
        assert np.isnan(test(fit)["pvalue"]).tolist() == [False, True, False]


def test_separated_and_aliased_columns():
    plain = model("y ~ C(f) + x + h + I(h == 'a')", empty_level=True)
    table = glmcore.anova(fit := plain.robust("HC0"))
    assert np.isnan(table["pvalue"]).tolist() == [True, False, False, True]
    wanted = [by_definition(plain, fit, term, sequential=True) for term in ("x", "h")]
    assert_allclose(table["statistic"][1:3], wanted, rtol=1e-6)
