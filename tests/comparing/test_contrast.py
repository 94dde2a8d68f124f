"""Linear hypotheses."""

import numpy as np
import pandas as pd
import pytest
from comparing_tools import BIRTHS, counts, low_weight, quietly, satisfaction, with_empty_level
from numpy.testing import assert_allclose

import glmcore
from glmcore import InputError, contrast
from glmcore._comparing.equations import read_equations

NAMES = ["a", "b", "a:b", "I(a + b)", "C(g, levels=[1, 2])[T.x=-1]", "age (years)", "7", "a-b"]


def test_matches_r():
    # L <- rbind(c(0, 1, -1, 0, 0), c(0, 0, 0, 2, -1)); L %*% coef(m); L %*% vcov(m) %*% t(L)
    fit, matrix = low_weight("age + lwt + race"), [[0, 1, -1, 0, 0], [0, 0, 0, 2, -1]]
    shuffled = pd.DataFrame(matrix, columns=fit.names).iloc[:, [3, 0, 4, 2, 1]]
    for given in ("age - lwt = 0, 2*race[T.2] = race[T.3]", ["age = lwt", "2*race[T.2] - race[T.3]"], matrix, shuffled):
        table = contrast(fit, given)
        assert_allclose(table["estimate"], [-0.0111705622, 1.56418308], rtol=1e-6)
        assert_allclose(table["se"], [0.0349093428, 0.944584546], rtol=1e-6)
        assert_allclose(table.joint[:2], [3.18754025, 2], rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_one_coefficient_is_its_own_test(family):
    fit = glmcore.glm("ftv ~ age + race", BIRTHS, family)
    table = contrast(fit, list(fit.names), level=0.9, exponentiate=True)
    assert_allclose(table["pvalue"], fit.pvalues)
    assert_allclose(np.c_[table["lower"], table["upper"]], np.exp(fit.conf_int(0.9)))
    shifted = contrast(fit, [0, 1, 0, 0], 0.1)
    assert_allclose(shifted["statistic"], (fit.coef[1] - 0.1) / fit.se[1])
    assert_allclose(shifted.joint.pvalue, shifted["pvalue"])


@pytest.mark.parametrize(
    ("text", "weights", "value"),
    [
        ("a - b = 0", {0: 1, 1: -1}, 0),
        ("a:b+I(a + b)==2", {2: 1, 3: 1}, 2),
        ("-(a + b)/2 + 1e1 = .5*age (years)", {0: -0.5, 1: -0.5, 5: -0.5}, -10),
        (" C(g, levels=[1, 2])[T.x=-1] = -1;", {4: 1}, -1),
        ("`7` * 7.0 = `a-b`", {6: 7, 7: -1}, 0),
    ],
)
def test_awkward_names_are_read(text, weights, value):
    equations = read_equations(text, NAMES)
    assert equations.matrix.tolist() == [[weights.get(j, 0) for j in range(len(NAMES))]]
    assert equations.values.tolist() == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a * b = 0", "not linear"),
        ("1 / a", "not linear"),
        ("a / 0", "not finite"),
        ("a - a", "no coefficient"),
        ("a-b", "backticks"),
        ("a = 7", "decimal point"),
        ("a:c", "Did you mean 'a:b'"),
        ("2 a", "2\\*a"),
        ("a > 0", "expected"),
        ("(a", "parenthesis"),
        ("a =", "expected a coefficient"),
        (" ", "no hypothesis"),
        ("(" * 5000, "deeply"),
        ("print('hello')", "no coefficient is called"),
        ([[1, 2]], "shape"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_hypotheses_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_equations(text, NAMES)


def test_repeated_hypotheses_count_once():
    fit = low_weight("age + lwt + race")
    joint = contrast(fit, "race[T.2] = race[T.3] = 0, race[T.2] = race[T.3]").joint
    assert_allclose(joint[:2], [glmcore.drop1(fit, "race", test="wald")["statistic"][0], 2])
    with pytest.raises(InputError, match="contradict"):
        contrast(fit, "age = 0, age = 1")


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_only_estimable_functions_pass(unit):
    data = counts()
    data |= {"twice": 2 * unit * data["x"], "constant": np.full(600, 0.3)}
    fit = quietly(glmcore.glm, "y ~ x + twice + constant + z", data, "poisson")
    plain = glmcore.glm("y ~ x + z", data, "poisson")
    table = contrast(fit, f"Intercept + 0.3*constant, x + {2 * unit}*twice, z")
    assert_allclose(np.c_[table["estimate"], table["se"]], np.c_[plain.coef, plain.se], rtol=1e-6)
    for text in ("x", "twice", "Intercept", "constant"):
        with pytest.raises(InputError, match="not estimable"):
            contrast(fit, text)


def test_a_difference_of_diverging_coefficients_can_be_finite():
    data = with_empty_level("g0")
    fit = quietly(glmcore.glm, "y ~ g + x", data, "poisson")
    rest = glmcore.glm("y ~ g + x", {k: v[data["g"] != "g0"] for k, v in data.items()}, "poisson")
    table = contrast(fit, "g[T.g2] - g[T.g1]")
    assert_allclose([table["estimate"][0], table["se"][0]], [rest.coef[1], rest.se[1]], rtol=1e-6)
    with pytest.raises(InputError, match="separation"):
        contrast(fit, "g[T.g1]")


def test_multinomial_names_carry_the_class():
    fit = satisfaction("Cont")
    table = contrast(fit, [fit._labels[1], fit._labels[3]])
    assert_allclose(table["pvalue"], fit.pvalues[1])
    assert_allclose(table.joint.pvalue, glmcore.drop1(fit, test="wald")["pvalue"])


def test_a_standard_error_on_the_log_scale_is_named_so():
    x, y = np.arange(12.0) % 3, np.arange(12) % 5
    fit, fits = glmcore.fit(x, y, "poisson"), glmcore.fit_many(x, y[:, None], "poisson")
    tables = [contrast(each, "x0", exponentiate=True) for each in (fit, fits)]
    for table in (*tables, fits.to_table("x0", exponentiate=True)):
        assert "se" not in table
        assert_allclose(table["se_of_log"], fit.se[1], rtol=1e-6)
