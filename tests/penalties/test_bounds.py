import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalty_tools import MODELS, draw, gradient, textbook, violation
from scipy import optimize

import glmcore
from glmcore import InputError


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_optimality(family, link):
    X, y = draw(family, link)
    fit = glmcore.fit(X, y, family, link=link, bounds=(0, 0.25))
    lower, upper = np.r_[-np.inf, np.zeros(8)], np.r_[np.inf, np.full(8, 0.25)]
    assert violation(gradient(X, y, fit.coef, family, link), fit.coef, lower=lower, upper=upper) < 1e-6
    assert fit.coef[2] == 0 and np.isnan(fit.se).all()
    with pytest.raises(InputError, match="on a bound"):
        fit.conf_int()


def test_least_squares_with_a_bounded_intercept():
    X, y = draw("gaussian", "identity")
    lower, upper = np.r_[0.5, np.full(8, -0.2)], np.r_[0.7, np.full(8, np.inf)]
    expected = optimize.lsq_linear(np.column_stack([np.ones(200), X + 5]), y, (lower, upper), "bvls").x
    assert_allclose(glmcore.fit(X + 5, y, bounds=(lower, upper)).coef, expected, atol=1e-8)


def test_against_glmnet():
    """glmnet(X, y, "binomial", lambda=.02, standardize=FALSE, penalty.factor=c(2,1,0,1), lower=-.2, upper=.6)"""
    X, y, _, _ = textbook()
    fit = glmcore.fit(X, y, "binomial", penalty=glmcore.ElasticNet(0.02, factors=[2, 1, 0, 1]), bounds=(-0.2, 0.6))
    assert_allclose(fit.coef, [0.1603059, 0.6, -0.2, 0.245034932, 0], rtol=1e-6)


def test_with_a_quadratic_penalty():
    X, y = draw()
    P = 0.05 * (np.eye(8) + 0.5)
    fit = glmcore.fit(X, y, "binomial", penalty=glmcore.Quadratic(P), bounds=(0, None))
    score = gradient(X, y, fit.coef) - np.r_[0, P @ fit.coef[1:]]
    assert violation(score, fit.coef, lower=np.r_[-np.inf, np.zeros(8)]) < 1e-7


def test_bounds_that_are_not_reached_change_nothing():
    X, y = draw()
    plain, bounded = (glmcore.fit(X, y, "binomial", bounds=bounds) for bounds in (None, (-9, 9)))
    assert_allclose(bounded.conf_int(), plain.conf_int())


def test_a_fixed_coefficient_is_an_offset():
    X, y = draw("poisson", "log", p=2)
    data = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    fixed = glmcore.glm("y ~ a + b", data, "poisson", bounds={"a": (1, 1)})
    moved = glmcore.glm("y ~ b + offset(a)", data, "poisson")
    assert_allclose(fixed.coef, np.insert(moved.coef, 1, 1), atol=1e-7)
    assert fixed.aic == pytest.approx(moved.aic)


def test_separation_is_stopped_by_a_bound_or_reported():
    X, y = draw("poisson", "log", p=2)
    absent = (y == 0) & (np.arange(200) % 2 == 0)
    X = np.column_stack([X, absent])
    assert glmcore.fit(X, y, "poisson", bounds=(-3, None)).coef[3] == -3
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit(X, y, "poisson", bounds=(None, 0.1))
    rest = glmcore.fit(X[~absent, 1:2], y[~absent], "poisson", offset=0.1 * X[~absent, 0])
    assert_allclose(fit.coef, [rest.coef[0], 0.1, rest.coef[1], -np.inf], atol=1e-6)


def test_bounded_twins_are_aliased_or_refused():
    X, y = draw("gaussian", "identity", p=2)
    twins = np.column_stack([X, X[:, 0]])
    with pytest.warns(glmcore.AliasingWarning, match="x2"):
        fit = glmcore.fit(twins, y, bounds={"x0": (0.1, None), "x1": (0, None)})
    assert_allclose(fit.fitted, glmcore.fit(X[:, :1], y).fitted, atol=1e-8)
    with pytest.raises(InputError, match="not determined"):
        glmcore.fit(twins, y, bounds={"x0": (None, -1), "x2": (-np.inf, 9), "x1": (0, None)}, start=[0, -3, 0, 3])


def test_the_aliased_level_is_one_that_the_bounds_allow():
    X, y = draw("poisson", "log", p=2)
    levels = np.eye(3)[np.digitize(X[:, 0], [-0.5, 0.5])]
    with pytest.warns(glmcore.AliasingWarning, match="x0"):
        fit = glmcore.fit(np.c_[levels, X[:, 1]], y, "poisson", bounds=([0, 0, 0, -0.1], None))
    rest = glmcore.fit(levels[:, 1:], y, "poisson", offset=-0.1 * X[:, 1])
    assert_allclose(fit.coef, [rest.coef[0], np.nan, *rest.coef[1:], -0.1], atol=1e-6)
    assert_allclose(fit.predict(np.c_[levels, X[:, 1]]), rest.fitted, rtol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ((1, 0), "between the bounds"),
        ((np.nan, 1), "between the bounds"),
        (([0, 0, 0, 0], None), "shape"),
        (0, "a pair"),
        ([(0, 1), (0, 2)], "could be"),
        ({"x7": (0, 1)}, "no column"),
    ],
)
def test_bad_bounds(bounds, words):
    with pytest.raises(InputError, match=words):
        glmcore.fit(*draw(p=2), "binomial", bounds=bounds)


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@pytest.mark.parametrize(
    ("family", "more"),
    [
        ("poisson", ""),
        ("gaussian", ""),
        ("negative_binomial", ""),
        ("poisson", "+ I(2 * x)"),  # aliased
        ("poisson", "+ I(3 * z)"),  # which is not, beside a fixed column
        ("poisson", "+ rare"),  # separated
        ("poisson", "+ C(many)"),
    ],
)
def test_a_fixed_coefficient_leaves_the_offset_models_inference(family, more, tmp_path):
    rng, n = np.random.default_rng(0), 300
    data = {"x": rng.normal(size=n), "z": rng.normal(3, 1, n), "g": np.arange(n) % 3, "many": np.arange(n) % 41}
    data |= {"rare": np.arange(n) < 4, "y": rng.negative_binomial(3, 0.4, n) * (np.arange(n) >= 4)}
    fixed = glmcore.glm(f"y ~ x + z + C(g) {more}", data, family, bounds={"z": (0.1, 0.1), "x": (-9, 9)})
    offset = glmcore.glm(f"y ~ x + C(g) {more} + offset(0.1 * z)", data, family)
    fixed.save(tmp_path / "fit")

    def results(fit, is_fixed):
        def others(values, position):
            return np.delete(values, position, axis=0) if is_fixed else values

        robust = fit.robust(cluster=np.arange(n) // 6)
        yield [fit.rank, fit.df_resid, fit.aic, fit.bic, fit.dispersion]
        yield from (others(each, 2) for each in (fit.coef, fit.se, fit.pvalues, fit.robust().se, robust.conf_int()))
        yield others(fit.summary(method="profile")["lower"], 2) if "many" not in more else 0
        for test in ("lrt", "score", "wald"):
            yield from (others(table(fit, test=test)["pvalue"], 1) for table in (glmcore.anova, glmcore.drop1))
        yield fit.predict_interval()["upper"]
        yield glmcore.influence(fit).leverage
        yield glmcore.marginal_effects(fit, ["g"])["se"]

    for found, expected in zip(results(fixed, True), results(offset, False), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    loaded = glmcore.load(tmp_path / "fit")
    assert (loaded.coef[2], loaded.se[2], loaded.rank) == (0.1, 0, offset.rank) and np.isnan(loaded.pvalues[2])


def test_hypotheses_about_a_fixed_coefficient():
    X, y = draw(p=3)
    free = glmcore.fit(X, y, "gaussian")
    fixed = glmcore.fit(X, y, "gaussian", bounds={"x1": (0.1, 0.1)})
    for test in ("f", "wald"):
        assert_allclose(glmcore.anova(fixed, free, test=test)["pvalue"], glmcore.contrast(free, "x1 = 0.1")["pvalue"])
    joint = glmcore.contrast(fixed, "x0 = x1, x2 = 0").joint
    assert_allclose(joint, glmcore.contrast(fixed, "x0 = 0.1, x2 = 0").joint)
    with pytest.raises(glmcore.InputError, match="bounds fix"):
        glmcore.contrast(fixed, "x1")
    with pytest.raises(glmcore.InputError, match="not nested"):
        glmcore.anova(glmcore.fit(X[:, :1], y, "gaussian"), fixed)
    many = glmcore.fit_many(X, y[:, None], "gaussian", bounds={"x1": (0.1, 0.1)})
    assert_allclose(many.pvalues[0], fixed.pvalues, rtol=1e-6)


def test_classes_with_a_coefficient_fixed_at_0_are_the_model_without_it():
    X, _ = draw(p=3)
    y = np.random.default_rng(0).integers(3, size=len(X))
    fixed = glmcore.fit(X, y, "multinomial", bounds={"x2": (0, 0)})
    without = glmcore.fit(X[:, :2], y, "multinomial")
    assert_allclose(fixed.conf_int(method="profile")[:3], without.conf_int(method="profile"), atol=1e-5)
    assert_allclose(fixed.robust().se[:3], without.robust().se, rtol=1e-5)
    assert_allclose(glmcore.drop1(fixed)["pvalue"], [*glmcore.drop1(without)["pvalue"], np.nan], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@pytest.mark.parametrize("seed", range(20))
def test_bounds_that_hold_no_maximum_on_an_edge_are_lifted_rightly(seed):
    """With nearly as many dummies as rows, some bounded ones diverge along the barrier. The loss is convex."""
    from scipy.optimize import LinearConstraint, minimize

    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((15, 9)) < 0.4)
    y = rng.random(15) < 0.5
    design = np.c_[np.ones(15), X]

    def deviance(coef):
        eta = np.minimum(design @ coef, -1e-12)
        return -2 * np.where(y, eta, np.log(-np.expm1(eta))).sum()

    valid = LinearConstraint(design, ub=-1e-9)
    rival = minimize(deviance, -np.eye(10)[0], bounds=[(None, None)] + [(0, None)] * 9, constraints=valid)
    fit = glmcore.fit(X, y, "binomial", link="log", bounds=(0, np.inf))
    assert not (fit.coef[1:] < 0).any()
    assert fit.deviance <= rival.fun + 1e-5
