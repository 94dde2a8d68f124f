"""A term or coefficient can be named as the formula typed it."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from design_tools import sample_columns
from numpy.testing import assert_array_equal

import glmcore
from glmcore import plot
from glmcore._design.formulas.spelling import find_name

DATA = sample_columns() | {"body mass": np.arange(60.0)}
TYPED = [
    "ns(x,df=3)",
    'C(a,base="south")',
    "I(z^2+.5)",
    "I((z)**3)",
    "{z*k}",
    "`body mass`",
    "log( `body mass`+1 )",
    "C(b,{'u:v':[1,-1]}) : z",
    "k %in% flag",
    "C(cut(k,[0,2,4]),base='(2, 4]')",
]
FORMULA = "y ~ " + " + ".join(TYPED)


@pytest.mark.parametrize("typed", TYPED)
def test_a_term_is_found_as_typed(typed):
    [name] = glmcore.glm(f"y ~ {typed}", DATA).terms
    fit = glmcore.glm(FORMULA, DATA)
    assert glmcore.drop1(fit, typed) == glmcore.drop1(fit, name)
    assert name in glmcore.step(fit, lower=[typed]).terms
    for option in (
        lambda key: {"bounds": {key: (1, 2)}},
        lambda key: {"penalty": glmcore.ElasticNet(9, factors={key: 0})},
    ):
        assert_array_equal(*(glmcore.glm(FORMULA, DATA, **option(key)).coef for key in (typed, name)))


def test_a_coefficient_is_found_as_typed():
    fit = glmcore.glm(FORMULA, DATA)
    typed = """ns(x,df=3)[2] - C(a,base="south")[T.east] = 2*(I(z^2+.5) + C(cut(k,[0,2,4]),base='(2, 4]')[T.(0, 2]])"""
    weights = np.zeros(len(fit.names))
    weights[[2, 4, 6, 11]] = 1, -1, -2, -2
    assert glmcore.contrast(fit, typed)["estimate"] == pytest.approx(weights @ fit.coef)


def test_tables_and_plots_take_a_term_as_typed():
    fits = glmcore.fit_groups({"body mass": DATA["x"]}, DATA["y"], DATA["b"])
    assert fits.to_table("`body mass`") == fits.to_table("body mass")
    plt.switch_backend("agg")
    assert plot.effects(glmcore.glm("y ~ z + ns(x,2)", DATA), "ns(x,2)").axes[0].get_xlabel() == "x"
    plt.close("all")


@pytest.mark.parametrize("typed", ["I(a+b*c)", "C(g,base='a b')", "x:z:w", "log(x", 3])
def test_another_expression_is_not_another_spelling(typed):
    assert find_name(typed, ["I((a + b) * c)", "C(g, base='ab')", "x:z", "log(x)"]) is None
