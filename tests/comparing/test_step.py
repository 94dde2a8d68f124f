"""Stepwise selection."""

import pickle

import numpy as np
import pytest
from comparing_tools import BIRTHS, QUINE, counts, low_weight, quietly, satisfaction
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore
from glmcore import InputError, step

FULL = "age + lwt + race + smoke + ptl + ht + ui + ftv + age:ftv + smoke:ui"


@pytest.mark.parametrize(
    ("options", "terms", "aic"),
    [
        ({}, FULL, 211.7085802),  # step(full)
        ({"criterion": "BIC"}, "age + lwt + ht + ui + ftv + age:ftv", 216.0162119),  # step(full, k=log(189))
        ({"criterion": np.log(189), "direction": "backward"}, "age + lwt + ht + ui + ftv + age:ftv", 216.0162119),
        ({"direction": "forward"}, "lwt + race + smoke + ptl + ht + ui", 217.9855872),  # step(null, full, "forward")
        ({"start": ["age", "ftv"]}, FULL, 211.7085802),  # step(glm(low ~ age + ftv), formula(full))
    ],
)
def test_choices_match_r(options, terms, aic):
    chosen = step(low_weight(FULL), **options)
    assert " + ".join(chosen.terms) == terms
    assert_allclose(chosen.aic, aic, rtol=1e-8)


def test_a_larger_fit_supplies_terms(capsys):
    chosen = step(low_weight("1"), upper=low_weight(FULL), direction="forward", trace=True)
    moves = [line.split()[-1] for line in capsys.readouterr().out.splitlines()]
    assert moves == ["start", "ptl", "lwt", "ht", "race", "smoke", "ui"]  # R's order
    assert_allclose(chosen.aic, 217.9855872, rtol=1e-8)


def test_scope_and_marginality_hold_at_any_price():
    full = low_weight(FULL)
    assert step(full, criterion=1e3).terms == ()
    assert step(full, criterion=1e3, lower="ui:smoke").terms == ("smoke", "ui", "smoke:ui")
    assert step(full, criterion=0, upper=["age", "ht"], start=[]).terms == ("age", "ht")


def test_the_result_is_the_smaller_formulas_fit():
    data = counts()
    chosen = step(glmcore.glm("y ~ h + scale(x) + z + g + offset(x / 9)", data, "poisson"), criterion="bic")
    direct = glmcore.glm("y ~ scale(x) + g + offset(x / 9)", data, "poisson")
    new = {"x": [0.5, -1.0], "g": ["g1", "g3"]}
    assert chosen.names == direct.names
    for fit in (chosen, pickle.loads(pickle.dumps(chosen))):
        assert_allclose(fit.predict(new), direct.predict(new), rtol=1e-6)
    assert_allclose(chosen.se, direct.se, rtol=1e-6)
    assert_allclose(chosen.residuals(), direct.residuals(), atol=1e-6)


def test_a_factor_takes_over_the_constant():
    data = counts()
    data["z"][3] = np.nan
    chosen = step(quietly(glmcore.glm, "y ~ 0 + h + g + x + z", data, "poisson"), criterion="bic")
    direct = glmcore.glm("y ~ 0 + g + x", {k: np.delete(v, 3) for k, v in data.items()}, "poisson")
    assert chosen.names == direct.names
    assert_allclose(chosen.coef, direct.coef, rtol=1e-6)


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array])
def test_arrays_keep_their_width_and_names(make, tmp_path):
    data = counts()
    X = np.column_stack([data["z"], data["x"], data["h"] == "a", np.arange(600) % 2])
    chosen = step(glmcore.fit(make(X), data["y"], "poisson"), criterion="bic")
    assert chosen.names == ("Intercept", "x1", "x3")
    assert step(chosen, criterion=1e3, lower="x3").names == ("Intercept", "x3")
    chosen.save(tmp_path / "fit")
    for fit in (chosen, glmcore.load(tmp_path / "fit")):
        assert_allclose(fit.predict(make(X[:5])), glmcore.fit(X[:, [1, 3]], data["y"], "poisson").fitted[:5], rtol=1e-6)


def test_a_larger_array_may_order_its_columns_differently():
    data = counts()
    small, big = (glmcore.fit(X, data["y"], "poisson") for X in (data["z"], np.c_[data["x"], data["z"]]))
    assert step(small, upper=big, direction="forward", criterion=1e3).terms == ("x1",)


def test_an_aliased_term_goes_first():
    assert step(quietly(glmcore.glm, "y ~ x + I(2 * x) + g", counts(), "poisson")).terms == ("x", "g")


def test_theta_is_estimated_for_each_model():
    chosen = step(glmcore.glm("Days ~ Eth * Age + Sex + Lrn", QUINE, "negative_binomial"))  # MASS::stepAIC(glm.nb(...))
    assert chosen.terms == ("Eth", "Age", "Eth:Age")
    assert_allclose([chosen.aic, chosen.family.theta], [1102.63775, 1.357377778], rtol=1e-6)


def test_multinomial():
    chosen = step(satisfaction("Infl * Cont + Type"))
    assert chosen.terms == ("Infl", "Cont", "Type")
    assert_allclose(chosen.deviance, 3470.08387, rtol=1e-8)  # nnet::multinom


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lower": ["agee"]}, "Did you mean 'age'"),
        ({"lower": ["age"], "upper": ["lwt"]}, "upper lacks 'age'"),
        ({"criterion": -1}, "price"),
        ({"direction": "sideways"}, "direction"),
        ({"start": 3}, "list"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        step(low_weight("age + lwt"), **options)


def test_quasi_families_are_refused():
    with pytest.raises(InputError, match="no likelihood"):
        step(glmcore.glm("low ~ age", BIRTHS, "quasibinomial"))
