"""Awkward data and designs: each has the answer that a law gives, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from smooth_tools import curved

import glmcore

DATA = curved()


@pytest.mark.parametrize("seed", [11, 17])
def test_a_skewed_column_keeps_its_curve(seed):
    """Its criterion has a second valley, near the straight line."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 3, 1000)
    truth = np.sin(np.log(x))
    fit = glmcore.glm("y ~ s(x)", {"x": x, "y": truth + rng.normal(0, 0.5, len(x))})
    assert np.var(fit.fitted - truth) < 0.3 * np.var(truth)


def test_a_monotone_factor_whose_first_levels_are_all_zero():
    data = {"y": [0, 0, 0, 0, 5, 6, 8, 9], "band": [1, 1, 2, 2, 3, 3, 4, 4]}
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.glm("y ~ C(band, shape='increasing')", data, "poisson")
    assert_allclose(fit.fitted, [0, 0, 0, 0, 5.5, 5.5, 8.5, 8.5], atol=1e-7)


def test_the_alphabet_is_no_order_for_a_shape():
    with pytest.raises(glmcore.InputError, match="no order"):
        glmcore.glm("poisson ~ C(h, shape='increasing')", DATA.astype({"h": "category"}), "poisson")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_levels_that_are_also_dummies_have_no_variance(family):
    fit, plain = (glmcore.glm(f"{family} ~ h {more}", DATA, family) for more in ("+ (1 | h)", ""))
    assert fit.variances["sd"][0] == 0
    assert_allclose(fit.fitted, plain.fitted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("terms", "message"), [("(1 | row)", "each row"), ("(1 | g/same)", "same")])
def test_a_variance_that_cannot_be_told_from_another_is_refused(terms, message):
    with pytest.raises(glmcore.InputError, match=message):
        glmcore.glm(f"gaussian ~ {terms}", DATA.assign(row=DATA.index, same=DATA["g"]))


def test_a_curve_beats_a_line_whatever_theta_does():
    line, curve = (
        glmcore.glm(f"negative_binomial ~ {term} + (1 | g)", DATA, "negative_binomial") for term in ("x", "s(x)")
    )
    assert glmcore.anova(line, curve)["pvalue"][0] < 1e-4


def test_the_wrong_shape_has_the_worse_aic():
    right, wrong = (glmcore.glm(f"gaussian ~ s(z, shape='{shape}')", DATA) for shape in ("increasing", "decreasing"))
    assert wrong.aic > right.aic + 20


def test_a_shape_leaves_the_test_of_a_variance_alone():
    fits = (glmcore.glm(f"poisson ~ s(z{shape}) + (1 | g)", DATA, "poisson") for shape in ("", ", shape='decreasing'"))
    free, shaped = (glmcore.drop1(fit, "(1 | g)")["statistic"][0] for fit in fits)
    assert_allclose(shaped, free, rtol=0.02)


def test_the_gamma_dispersion_beside_many_small_levels():
    rng = np.random.default_rng(0)
    g = np.arange(2000).repeat(3)
    y = rng.gamma(2, np.exp(rng.normal(0, 0.7, 2000))[g] / 2)
    assert_allclose(glmcore.glm("y ~ (1 | g)", {"y": y, "g": g}, "gamma", link="log").dispersion, 0.5, rtol=0.06)


def test_two_curves_by_one_number_share_its_slope():
    fit = glmcore.glm("gaussian ~ s(x, by=v) + s(z, by=v)", DATA)
    assert np.isfinite(fit.se).all()


def test_a_constant_response_without_a_likelihood():
    assert_allclose(glmcore.glm("y ~ s(x)", DATA.assign(y=3.0), "quasipoisson").fitted, 3)


def test_levels_that_separate_the_outcomes_are_warned_of():
    data = pd.DataFrame({"g": np.arange(40).repeat(20)})
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.glm("y ~ (1 | g)", data.assign(y=data["g"] % 2), "binomial")
    assert_allclose(fit.fitted, data["g"] % 2, atol=0.01)


def test_the_summary_says_where_laplace_is_rough():
    pairs = DATA.assign(pair=DATA.index // 2)
    assert "Laplace's approximation" in str(glmcore.glm("binomial ~ (1 | pair)", pairs, "binomial").summary())


@pytest.mark.parametrize("others", ["", "+ (v || g)", "| g"])
def test_the_band_of_a_line_allows_for_a_bend(others):
    data = DATA.loc[DATA.index.repeat(2)].assign(y=lambda rows: rows["x"] + np.tile([-1, 1], len(DATA)))
    fits = [glmcore.glm(f"y ~ {term} {others}", data) for term in ("x", "s(x)", "bs(x, df=9)")]
    line, smooth, spline = (np.mean(band["upper"] - band["lower"]) for band in (fit.predict_interval() for fit in fits))
    assert fits[1].smooths["strength"][0] == np.inf
    assert 1.01 * line < smooth < spline
