"""The criterion against its definition, and its gradient against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from smooth_tools import curved

import glmcore
from glmcore._optimise.strengths import solve

FAMILIES = [
    ("gaussian", "gaussian"),
    ("poisson", "poisson"),
    ("binomial", glmcore.Binomial("probit")),
    ("gamma", glmcore.Gamma("log")),
    ("gamma", glmcore.InverseGaussian("log")),
    ("negative_binomial", "negative_binomial"),
    ("tweedie", glmcore.Tweedie(None)),
]


@pytest.mark.parametrize(("response", "family"), FAMILIES)
@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("terms", ["f + s(x, k=6) + te(z, u, k=3)", "v + (v || g) + (1 | h)"])
def test_the_gradient_is_that_of_the_values(response, family, method, terms, monkeypatch):
    seen = []
    conclude = solve.conclude
    monkeypatch.setattr(solve, "conclude", lambda *given: seen.append(given) or conclude(*given))
    glmcore.glm(f"{response} ~ {terms}", curved(300), family, method=method, tol=1e-9)
    passes, _, _, best, mode, _ = seen[0]

    def at(x):
        return passes.expand(x, passes.mode(x, mode.system.coef).system)

    away = best + np.random.default_rng(0).uniform(0.02, 0.06, len(best))
    step = 1e-4
    differences = [(at(away + move).value - at(away - move).value) / (2 * step) for move in step * np.eye(len(away))]
    assert_allclose(at(away).gradient, differences, rtol=2e-4, atol=2e-4)
    expansion = at(away).expansion
    slopes = [
        expansion.at(away + move).gradient - expansion.at(away - move).gradient for move in step * np.eye(len(away))
    ]
    assert_allclose(at(away).hessian, np.array(slopes) / (2 * step), rtol=1e-5, atol=1e-5)
    is_inside = passes.parameters.is_inside(best)
    found = at(best)
    assert (np.abs(found.gradient) <= 1e-3 * np.sqrt(np.abs(found.hessian.diagonal())))[is_inside].all()
    assert (found.gradient[~is_inside] > -1e-6).all()


@pytest.mark.parametrize("levels", [10, 45])
def test_the_gaussian_likelihood_is_the_multivariate_normal(levels):
    data = curved(200, levels)
    fit = glmcore.glm("gaussian ~ x + (v || g) + (1 | h)", data, method="ml", weights="t")
    same_g, same_h = (np.equal.outer(data[name].to_numpy(), data[name].to_numpy()) for name in "gh")
    parts = same_g, same_g * np.outer(data["v"], data["v"]), same_h
    covariance = np.diag(fit.dispersion / data["t"]) + np.tensordot(fit.variances["sd"] ** 2, parts, 1)
    mean = fit.predict(data, random=False)
    assert_allclose(fit.loglik, stats.multivariate_normal(mean, covariance).logpdf(data["gaussian"]), rtol=1e-8)
    assert_allclose(fit.aic, 2 * 6 - 2 * fit.loglik)
    weighted = np.linalg.solve(covariance, data["gaussian"] - mean)
    assert_allclose(fit.fitted - mean, data["gaussian"] - mean - weighted * fit.dispersion / data["t"], atol=1e-5)


def test_a_balanced_design_has_the_analysis_of_variance():
    """REML then gives the classical estimates, and Satterthwaite's df are exact."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=(8, 5)) + rng.normal(size=(8, 1))
    g = np.arange(8).repeat(5)
    fit = glmcore.glm("y ~ arm + (1 | g)", {"y": y.ravel(), "g": g, "arm": g % 2})
    means = y.mean(axis=1)
    within = y.var(axis=1, ddof=1).mean()
    between = means.reshape(4, 2).var(axis=0, ddof=1).mean() - within / 5
    assert_allclose([fit.dispersion, fit.variances["sd"][0] ** 2], [within, between], rtol=1e-3)
    expected = stats.ttest_ind(means[1::2], means[::2])
    assert_allclose(fit.pvalues[1], expected.pvalue, rtol=1e-3)
    assert_allclose(fit.conf_int()[1], expected.confidence_interval(), rtol=1e-3)
    assert_allclose(glmcore.contrast(fit, "arm = 0")["pvalue"], expected.pvalue, rtol=1e-3)
    assert_allclose(glmcore.drop1(fit)["pvalue"][0], expected.pvalue, rtol=1e-3)
    assert_allclose(glmcore.marginal_effects(fit, "arm")["pvalue"], expected.pvalue, rtol=1e-3)
    assert_allclose(fit.random["g"]["credibility"], 5 / (5 + within / between), rtol=1e-3)


@pytest.mark.parametrize(("whole", "fraction"), [(1, 0.3), (2, 0.9), (5, 0.5)])
def test_the_reference_of_a_fractional_rank(whole, fraction):
    from glmcore._inference.smooths import _mixture_tail

    root = np.sqrt(1 - fraction**2)
    weights = np.r_[np.ones(whole - 1), (1 + fraction + root) / 2, (1 + fraction - root) / 2]
    draws = np.random.default_rng(0).chisquare(1, (200_000, whole + 1)) @ weights
    assert_allclose(_mixture_tail(np.quantile(draws, 0.9), whole, fraction, np.inf), 0.1, rtol=0.02)


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_a_term_between_balanced_levels_has_the_t_test_of_their_means(method):
    rng = np.random.default_rng(3)
    g = np.arange(8).repeat(5)
    data = {"g": g, "arm": g % 2, "y": 2 * rng.normal(size=8)[g] + rng.normal(size=40)}
    means = data["y"].reshape(8, 5).mean(axis=1)
    exact = stats.ttest_ind(means[1::2], means[::2])
    fit = glmcore.glm("y ~ arm + (1 | g)", data, method=method)
    found = fit.pvalues[1], glmcore.contrast(fit, "arm")["pvalue"][0], glmcore.drop1(fit, "arm")["pvalue"][0]
    assert_allclose([*found, glmcore.marginal_effects(fit, "arm")["pvalue"][0]], exact.pvalue, rtol=1e-3)
    assert_allclose(fit.conf_int()[1], exact.confidence_interval(), rtol=1e-3)
