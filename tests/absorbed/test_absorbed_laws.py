"""A fit with absorbed factors is the fit with their dummies."""

import numpy as np
import pandas as pd
import pytest
from absorbed_tools import assert_same_model, both, own, panel, quietly
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore import ElasticNet, Quadratic, Tweedie
from glmcore._diagnose.absorbed import overlap
from glmcore._linalg.levels import cells, information

MODELS = [
    ("gaussian", "gaussian", None),
    ("gamma", "gaussian", "log"),
    ("poisson", "poisson", None),
    ("poisson", "quasipoisson", None),
    ("binomial", "binomial", None),
    ("binomial", "binomial", "probit"),
    ("binomial", "binomial", "cloglog"),
    ("binomial", "binomial", "cauchit"),
    ("gamma", "gamma", "log"),
    ("gamma", "gamma", "inverse"),
    ("gamma", "gamma", "identity"),
    ("gamma", "inverse_gaussian", "log"),
    ("negative_binomial", "negative_binomial", None),
    ("tweedie", Tweedie(1.5), None),
]


@pytest.mark.parametrize("factors", ["a", "a + b", "b:c + a", "c + a + b"])
@pytest.mark.parametrize(("response", "family", "link"), MODELS, ids=str)
def test_every_family(response, family, link, factors):
    assert_same_model(*both(f"{response} ~ x + z + g | {factors}", panel(), family, link=link))


def test_an_estimated_power():
    fit, dummies = both("tweedie ~ x | a + b", panel(400, (20, 5, 2)), Tweedie(None))
    assert_same_model(fit, dummies)
    assert_allclose(fit.family.power, dummies.family.power, rtol=1e-6)


@pytest.mark.parametrize(("response", "link"), [("poisson", "identity"), ("poisson", "sqrt"), ("binomial", "log")])
def test_a_maximum_on_the_edge(response, link):
    fit, dummies = both(f"{response} ~ x + z | a + b", panel(400, (30, 6, 2)), response, link=link)
    assert fit.boundary
    assert_same_model(fit, dummies)


@pytest.mark.parametrize(
    "options",
    [{"weights": "w"}, {"freq_weights": "w"}, {"offset": "z"}, {"exposure": "t"}, {"subset": "z > -1"}],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_every_argument_for_the_rows(family, options):
    data = panel()
    data.loc[::37, "x"] = np.nan
    data["b"] = data["b"].astype("Int64").mask(data.index % 41 == 0)
    assert_same_model(*both(f"{family} ~ x | a + b", data, family, **options))


def test_only_the_levels():
    fit, dummies = both("poisson ~ 1 | a + b", panel(), "poisson")
    assert fit.names == ()
    assert_same_model(fit, dummies)
    assert "Absorbed" in str(fit.summary())


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_an_elastic_net_on_the_other_columns(family, standardize, l1_ratio):
    data = panel().assign(x=lambda d: 5 * d["x"] + 100, explained=lambda d: d["a"] % 7)
    options = {"alpha": 0.02, "l1_ratio": l1_ratio, "standardize": standardize}
    fit = glmcore.glm(f"{family} ~ x + z + t + explained | a + b", data, family, penalty=ElasticNet(**options))
    free = ElasticNet(**options, factors={"C(a)": 0, "C(b)": 0})
    dummies = quietly(glmcore.glm, f"{family} ~ C(a) + C(b) + x + z + t + explained", data, family, penalty=free)
    assert_allclose(fit.coef, dummies.coef[own(fit, dummies)], atol=1e-7)
    assert_allclose(fit.deviance, dummies.deviance, rtol=1e-7)
    assert_allclose(fit.edf, dummies.edf, atol=1e-3)


def test_a_quadratic_penalty_on_the_other_columns():
    data = panel()
    matrix = np.array([[0.2, -0.1], [-0.1, 0.1]])
    fit = glmcore.glm("gamma ~ x + z | a + b", data, "gamma", link="log", penalty=Quadratic(matrix))
    padded = Quadratic(np.pad(matrix, (0, 59 + 11)))
    dummies = glmcore.glm("gamma ~ x + z + C(a) + C(b)", data, "gamma", link="log", penalty=padded)
    assert_same_model(fit, dummies)


@pytest.mark.parametrize("limits", [(None, 0.1), (0.1, 0.1), (-5, 5)])
def test_bounds_on_the_other_columns(limits):
    assert_same_model(*both("poisson ~ x + z | a + b", panel(), "poisson", bounds={"x": limits}))


@pytest.mark.parametrize(
    "change",
    [
        {"b": lambda d: d["a"] // 5},
        {"b": lambda d: d["b"] // 2 * 2 + d["a"] % 2},
        {"c": lambda d: d["a"] % 4 + d["b"]},
        {"a": lambda d: np.where(d.index < 200, d.index + 100, d["a"])},
    ],
    ids=["nested", "disconnected", "age, period and cohort", "singletons"],
)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_factors_that_overlap(family, change):
    data = panel().assign(**change)
    fit, dummies = both(f"{family} ~ x | a + b + c", data, family)
    assert_same_model(fit, dummies)
    if not dummies.separated.any():
        mixed = data.assign(b=np.roll(data["b"], 1))
        assert_allclose(quietly(fit.predict, mixed), quietly(dummies.predict, mixed), rtol=1e-5, atol=1e-6)


def test_pairs_of_large_factors_give_the_rank_of_a_gravity_model(monkeypatch):
    monkeypatch.setattr(overlap, "EXACT_LEVELS", 0)
    origin, target, year = np.indices((6, 6, 4)).reshape(3, -1)
    data = pd.DataFrame({"o": origin, "d": target, "t": year}).query("o != d")
    data["x"], data["y"] = np.random.default_rng(0).normal(size=(2, len(data)))
    assert_same_model(*both("y ~ x | o:t + d:t + o:d", data))


@pytest.mark.parametrize(
    "column",
    [lambda d: np.sin(d["a"]) + d["b"], lambda d: 3 * d["x"] + d["a"], lambda d: 1e9 + d["a"], lambda d: 0 * d["a"]],
    ids=["by both factors", "with another column", "far from 0", "zeros"],
)
def test_a_column_that_the_factors_explain_is_aliased_and_named(column):
    data = panel().assign(u=column)
    with pytest.warns(glmcore.AliasingWarning, match="absorbed factors or earlier columns.*'u'"):
        fit = glmcore.glm("poisson ~ x + u + z | a + b", data, "poisson")
    assert_same_model(fit, both("poisson ~ x + u + z | a + b", data, "poisson")[1])
    assert_allclose(fit.predict(data), fit.fitted)
    with pytest.warns(glmcore.AliasingWarning, match="cannot predict"):
        assert np.isnan(fit.predict(data.assign(u=data["u"] + 1))).all()


@pytest.mark.parametrize("scale", [1e-3, 1e-7])
def test_a_column_that_they_nearly_explain_keeps_its_digits(scale):
    data = panel().assign(u=lambda d: d["a"] + 2.0 * d["b"] + scale * d["z"])
    fit = glmcore.glm("poisson ~ x + u | a + b", data, "poisson")
    exact = glmcore.glm("poisson ~ x + I((u - a - 2 * b) / scale) | a + b", data, "poisson")
    assert_allclose(fit.coef * [1, scale], exact.coef, rtol=1e-5)
    assert_allclose(fit.se * [1, scale], exact.se, rtol=1e-5)


@pytest.mark.parametrize("units", [1e-200, 1e200])
def test_units_change_nothing(units):
    data = panel()
    fit = glmcore.glm("poisson ~ x + z | a + b", data.assign(x=data["x"] * units), "poisson")
    assert_allclose(fit.coef * [units, 1], glmcore.glm("poisson ~ x + z | a + b", data, "poisson").coef, rtol=1e-7)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_thin_panels_take_the_same_limit(family, seed):
    data = panel(150, (40, 20, 3), seed).assign(rare=lambda d: (d.index % 50 == 0) * 1.0)
    fit, dummies = both(f"{family} ~ x + rare | a + b", data, family)
    assert np.isinf(fit.linear_predictor).any()
    assert_same_model(fit, dummies)
    assert_array_equal(np.isinf(fit.linear_predictor), np.isinf(dummies.linear_predictor))


def test_separation_by_a_column_and_a_factor_together_is_named():
    data = panel()
    is_zero = (data["poisson"] == 0) & (data.index < 40)
    data["u"] = np.sin(data["a"]) + is_zero
    with pytest.warns(glmcore.SeparationWarning, match=f"'u' diverge, fitting exactly {is_zero.sum()} of"):
        fit = glmcore.glm("poisson ~ x + u | a + b", data, "poisson")
    assert fit.coef[1] == -np.inf
    assert_allclose(fit.coef[0], glmcore.glm("poisson ~ x | a + b", data[~is_zero], "poisson").coef[0], rtol=1e-7)


def test_theta_takes_the_higher_of_its_peaks():
    for seed in range(8):
        fit, dummies = both("negative_binomial ~ x | a + b", panel(80, (20, 8, 2), seed), "negative_binomial")
        assert fit.loglik > dummies.loglik - 1e-6


def chain(n_firms, seed=0):
    """Workers move only to the next firm."""
    rng = np.random.default_rng(seed)
    worker = np.arange(4 * n_firms).repeat(4)
    data = pd.DataFrame({"a": worker, "b": worker // 4 + (np.arange(len(worker)) % 16 == 0)})
    data["x"] = rng.normal(size=len(data)) + data["b"] / 20
    data["c"] = rng.integers(0, 60, len(data))
    data["y"] = 1 + rng.poisson(np.exp(1 + 0.3 * np.sin(data["x"])))
    return data


@pytest.mark.parametrize("factors", ["a + b", "a + b + c"])
def test_poorly_connected_levels(factors, monkeypatch):
    data = chain(150)
    products = []
    solve = information.conjugate_gradients
    monkeypatch.setattr(
        information, "conjugate_gradients", lambda *given: products.append(solve(*given)) or products[-1]
    )
    fit = glmcore.glm(f"y ~ x | {factors}", data, "poisson")
    assert max(each.products for each in products) < 100
    columns = pd.get_dummies(data[factors.split(" + ")].astype(str), drop_first=True, dtype=float)
    dense = glmcore.fit(np.column_stack([data["x"], columns]), data["y"], "poisson")
    assert abs(fit.coef[0] - dense.coef[1]) < 1e-6 * dense.se[1]
    assert_allclose(fit.se[0], dense.se[1], rtol=1e-6)
    assert_allclose(fit.fitted, dense.fitted, rtol=1e-6)


@pytest.mark.parametrize("firms", [2, 46, 200])
@pytest.mark.parametrize("weight", [1e-5, 1e-9])
def test_a_link_of_little_weight_is_fitted_exactly(firms, weight):
    """Each worker is in one firm, but for one light row that joins each firm to the next, and so has no residual."""
    rng = np.random.default_rng(0)
    workers = np.arange(firms * 5).repeat(4)
    links = np.arange(firms - 1)
    data = pd.DataFrame({"a": np.r_[workers, links * 5], "b": np.r_[workers // 5, links + 1]})
    data["w"] = np.where(data.index < len(workers), 1, weight)
    data[["x", "y"]] = rng.normal(size=(len(data), 2))
    fit = glmcore.glm("y ~ x | a + b", data, weights="w")
    assert_allclose(fit.fitted[len(workers) :], data["y"][len(workers) :], atol=1e-6 / np.sqrt(weight))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("seed", range(6))
def test_light_rows_far_in_a_tail_do_not_end_the_solves(link, seed):
    data = panel(200, (40, 6, 3), seed)
    data["w"] = np.ceil(np.exp(np.random.default_rng(seed).normal(3, 3, 200)))
    fit, dummies = both("binomial ~ x + z | a + b", data, "binomial", link=link, freq_weights="w")
    assert_allclose(fit.deviance, dummies.deviance, rtol=1e-8)


def test_the_order_of_the_rows_is_irrelevant():
    data = panel(300, (80, 20, 3))
    shuffled = data.sample(frac=1, random_state=0)
    fit, again = (glmcore.glm("binomial ~ x | a + b", each, "binomial") for each in (data, shuffled))
    assert_allclose(again.coef, fit.coef, rtol=1e-8)
    for name in "ab":
        assert_allclose(again.absorbed[name]["estimate"], fit.absorbed[name]["estimate"], atol=1e-6)


def test_threads_do_not_change_the_bits(monkeypatch):
    monkeypatch.setattr(cells, "SHORTEST_RANGE", 1000)
    data = panel(40_000, (4000, 100, 5))
    one, two = (glmcore.glm("poisson ~ x + z | a + b + c", data, "poisson", threads=count) for count in (1, 2))
    assert_array_equal(np.r_[one.coef, one.se, one.fitted], np.r_[two.coef, two.se, two.fitted])
