import numpy as np
import pytest
from results_tools import at_boundary, close, counts, dataset, dummies, quietly
from scipy import sparse, special

import glmcore


def effects(fit, *args):
    table = glmcore.marginal_effects(fit, *args)
    return np.c_[table["estimate"], table["se"]]


def test_effects_match_r():
    # m <- glm(low ~ age + I(age^2) + log(lwt) * smoke + factor(race) + ftv, binomial, MASS::birthwt)
    # The mean difference of predict(m, type = "response") at v + 1e-3 and v - 1e-3, or between levels or 1 and 0,
    # and sqrt(g %*% vcov(m) %*% g) for its numerical gradient g in the coefficients.
    fit = glmcore.glm("low ~ age + I(age**2) + log(lwt) * smoke + C(race) + ftv", dataset("birthwt"), "binomial")
    want = [[5.4691897e-05, 0.0069550045], [-0.0032066398, 0.0014267326], [0.19855386, 0.07381839]]
    want += [[0.25068942, 0.10511784], [0.15188778, 0.078943248], [-0.0051961743, 0.031670752]]
    close(effects(fit), want)
    assert list(glmcore.marginal_effects(fit, "race")["change"]) == ["2 - 1", "3 - 1"]


@pytest.mark.parametrize("robust", [False, True])
def test_under_the_identity_link_effects_are_coefficients(robust):
    data = counts().assign(flag=lambda d: d["z"] > 2)
    fit = glmcore.glm("y ~ x + I(z) + g + flag", data)
    fit = fit.robust(cluster=data["a"]) if robust else fit
    close(effects(fit), np.c_[fit.coef, fit.se][1:])


def test_every_block_and_both_routes_agree():
    data = counts(1500, levels=150)
    X = dummies(data, ["x", "z", "g"])
    want = effects(glmcore.fit(X, data["y"], "poisson"))
    close(effects(glmcore.fit(sparse.csr_array(X), data["y"], "poisson")), want)
    for formula in ("y ~ x + z + g", "y ~ I(x + z) + scale(z) + g"):
        fit = glmcore.glm(formula, data, "poisson")
        close(effects(fit), want[:2])
    assert "'g'" in glmcore.marginal_effects(fit).title
    # Under the log link, a level's effect is the mean at the baseline times exp(b) - 1.
    close(effects(fit, "g")[:, 0], fit.predict(data.assign(g=0)).mean() * np.expm1(fit.coef[3:]))


def test_slopes_stay_accurate_over_many_orders_of_magnitude():
    rng = np.random.default_rng(0)
    data = {"x": rng.lognormal(0, 6, 500), "t": 1e9 + rng.normal(size=500), "y": rng.normal(size=500)}
    fit = glmcore.glm("y ~ log(x) + center(t)", data)
    close(effects(fit), np.c_[fit.coef, fit.se][1:] * [[np.mean(1 / data["x"])], [1]], 1e-5)


def test_a_variable_acts_through_the_offset_too():
    data = counts()
    fit = glmcore.glm("y ~ z + offset(log(z))", data, "poisson", offset=data["x"] / 4)
    close(effects(fit)[:, 0], [np.mean(fit.fitted * (fit.coef[1] + 1 / data["z"]))])


def test_frequency_weights_and_trials_equal_repeats_and_idle_rows_do_not_count():
    data, formula = counts().assign(y=lambda d: d["y"] > 3), "y ~ x + log(z) * h"
    data.loc[0, ["x", "h"]] = np.nan, "unseen"
    want = effects(glmcore.glm(formula, data.loc[data.index.repeat(data["f"])].dropna(), "binomial"))
    close(effects(quietly(glmcore.glm, formula, data, "binomial", freq_weights="f")), want)
    close(effects(quietly(glmcore.glm, formula, data, "binomial", weights="f")), want)


def test_a_link_without_a_second_derivative():
    class OwnLogit(glmcore.Link):
        mean_range = (0, 1)
        __call__, inverse = staticmethod(special.logit), staticmethod(special.expit)

        def inverse_derivative(self, eta):
            return special.expit(eta) * special.expit(-eta)

    data = counts().assign(y=lambda d: d["y"] > 3)
    close(*(effects(glmcore.glm("y ~ x + z", data, "binomial", link=link)) for link in (OwnLogit(), "logit")))


@pytest.mark.parametrize(
    ("terms", "undefined"),
    [
        ("x + I(2 * x) + z", []),
        ("x + twice + z", ["x", "twice"]),
        ("I(x) + I(twice) + z", ["x", "twice"]),
        ("I(x > w) + z", ["x", "w"]),
        ("floor(x) + z", ["x"]),
        ("sqrt(f) + z", ["f"]),
        ("never + z", ["never"]),
        ("C(never) + z", ["never"]),
    ],
)
def test_effects_that_the_data_do_not_determine_are_named(terms, undefined):
    data = counts().assign(twice=lambda d: 2 * d["x"], never=lambda d: 1 * (d["y"] == 0))
    fit = quietly(glmcore.glm, f"y ~ {terms}", data, "poisson")
    table = quietly(glmcore.marginal_effects, fit)
    assert list(table["variable"][np.isnan(table["se"])]) == undefined
    close(table["estimate"][-1], fit.coef[-1] * data["y"].mean())
    if undefined:
        with pytest.warns(glmcore.GLMWarning, match=undefined[0]):
            glmcore.marginal_effects(fit)


def test_refusals():
    with pytest.raises(glmcore.InputError, match="edge"):
        glmcore.marginal_effects(at_boundary())
    data = {"y": counts()["y"], "dose": counts()["z"].to_numpy().copy()}
    fit = glmcore.glm("y ~ log(dose)", data, "poisson")
    with pytest.raises(glmcore.InputError, match="Did you mean 'dose'"):
        glmcore.marginal_effects(fit, "Dose")
    data["dose"] *= 2
    with pytest.raises(glmcore.RowsUnavailableError, match="changed"):
        glmcore.marginal_effects(fit)


@pytest.mark.parametrize(
    "right", ["x + g", "g + x - 1", "x + C(g, contr.sum)", "x + flag", "x + g + offset(x * (g == 'b'))", "x:g"]
)
def test_level_effects_are_differences_of_average_predictions(right):
    rng, name = np.random.default_rng(0), "flag" if "flag" in right else "g"
    data = {"x": rng.normal(size=60), "g": rng.choice(list("abc"), 60), "flag": rng.random(60) < 0.5}
    repeats, offset = np.arange(60) % 3, None if "offset" in right else rng.normal(size=60) / 4
    fit = glmcore.glm(f"y ~ {right}", data | {"y": rng.poisson(3, 60)}, "poisson", freq_weights=repeats, offset=offset)
    predictions = [fit.predict(data | {name: np.full(60, level)}, offset=offset) for level in np.unique(data[name])]
    means = np.average(predictions, axis=1, weights=repeats)
    np.testing.assert_allclose(glmcore.marginal_effects(fit, name)["estimate"], means[1:] - means[0], rtol=1e-10)


@pytest.mark.parametrize("right", ["C(h, base='r')", "C(h, base='r') * I(0 * x + 1)"])
def test_levels_are_compared_with_the_models_baseline(right):
    data = counts()
    table = glmcore.marginal_effects(quietly(glmcore.glm, f"y ~ {right}", data), "h")
    means = data.groupby("h")["y"].mean()
    assert list(table["change"]) == ["p - r", "q - r"]
    close(table["estimate"], means[["p", "q"]] - means["r"])


def standardised(fit, data, name, values, weights=None):
    """The average prediction at each later value, minus that at the first."""
    means = np.average([fit.predict(data.assign(**{name: value})) for value in values], axis=1, weights=weights)
    return means[1:] - means[0]


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
@pytest.mark.parametrize("make", [lambda X: X, np.asarray, sparse.csr_array, lambda X: X.astype({"d": np.int8})])
def test_a_column_of_0_and_1_has_the_difference_of_a_factor(make, family):
    data = counts().assign(d=lambda d: 1.0 * (d["w"] > 1), y=lambda d: d["y"] // 3 % 3)
    data.loc[data["f"] == 0, "d"] = 7  # Rows without weight have no say in what the column is.
    table = glmcore.marginal_effects(glmcore.fit(make(data[["x", "d", "z"]]), data["y"], family, weights=data["f"]))
    assert list(dict.fromkeys(table["change"])) == ["slope", "1 - 0"]
    want = effects(glmcore.glm("y ~ x + C(d) + z", data[data["f"] > 0], family, weights="f"))
    close(np.c_[table["estimate"], table["se"]], want)


def test_a_separated_indicator_has_a_difference_and_no_error():
    data = counts().assign(d=lambda d: 1 * ((d["y"] == 0) & (d["x"] < 0)))
    fit = quietly(glmcore.fit, sparse.csr_array(data[["x", "d"]]), data["y"], "poisson")
    close(quietly(effects, fit, "x1"), [[-np.exp(fit.coef[0] + fit.coef[1] * data["x"]).mean(), np.nan]])


@pytest.mark.parametrize(
    ("right", "values", "changes"),
    [
        ("cut(a, [-1, 9, 19, 39]) * x", [0, 10, 20], ["(9, 19] - (-1, 9]", "(19, 39] - (-1, 9]"]),
        ("C(a // 20, base=1) + x", [20, 0], ["0 - 1"]),
        ("I(a < 5) + x", [5, 0], ["True - False"]),
        ("ifelse(a > 5, 1, 0) + x", [5, 6], ["True - False"]),
        ("I(a > 9) + I(a > 29):x", [0, 10, 30], ["[10, 29] - [0, 9]", "[30, 39] - [0, 9]"]),
    ],
)
def test_bands_have_differences(right, values, changes):
    data = counts()
    fit = glmcore.glm(f"y ~ {right}", data, "poisson")
    table = glmcore.marginal_effects(fit, "a")
    assert list(table["change"]) == changes
    close(table["estimate"], standardised(fit, data, "a", values))


@pytest.mark.parametrize("step", ["cut(a, [-1, 9, 39])", "I(a > 9)", "C(pmin(a, 3))"])
def test_a_jump_adds_nothing_to_a_slope_even_in_rows_that_lie_on_it(step):
    fit = glmcore.glm(f"y ~ a + {step}", counts())
    close(effects(fit), [[fit.coef[1], fit.se[1]]])


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_a_spline_has_its_slope_at_the_ends_of_its_range(family):
    data = counts().assign(y=lambda d: d["y"] // 3 % 3)  # A quarter of the rows lie at each end of f.
    close(*(effects(glmcore.glm(f"y ~ {right}", data, family)) for right in ("bs(f)", "f + I(f**2) + I(f**3)")))


@pytest.mark.parametrize("family", ["poisson", "gamma", "gaussian"])
def test_effects_do_not_depend_on_how_weight_is_split_into_rows(family):
    data = counts().assign(y=lambda d: d["y"] + 1, f=lambda d: d["f"] + 1)
    whole = glmcore.glm("y ~ x + log(z) + h", data, family, link="log", weights="f")
    split = glmcore.glm("y ~ x + log(z) + h", data.loc[data.index.repeat(data["f"])], family, link="log")
    close(effects(whole)[:, 0], effects(split)[:, 0], 1e-5)
    close(effects(whole, "h")[:, 0], standardised(whole, data, "h", "pqr", data["f"]))


@pytest.mark.parametrize("offset", ["", " + offset(x / 4)"])
def test_with_an_exposure_effects_are_on_the_rate(offset):
    data = counts().assign(d=lambda d: 1 * (d["a"] > 9), y=lambda d: d["y"] * (d["f"] > 0))
    right = f"x + z + d + h + log(w){offset}"
    rates = quietly(glmcore.glm, f"y / f ~ {right}", data[data["f"] > 0], "poisson", weights="f")
    close(effects(glmcore.glm(f"y ~ {right}", data, "poisson", exposure="f")), effects(rates))


def test_clustered_effects_have_the_tests_of_their_coefficients():
    data = counts().assign(d=lambda d: 1 * (d["z"] > 2))
    fit = glmcore.glm("y ~ x + d", data).robust(cluster=data["a"] % 6)
    table = glmcore.marginal_effects(fit)
    close(np.c_[table["pvalue"], table["lower"], table["upper"]], np.c_[fit.pvalues, fit.conf_int()][1:])


def test_a_slope_builds_no_design_beyond_its_own_terms(monkeypatch):
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.uniform(1, 2, 100) for j in range(12)}
    fit = glmcore.glm(
        "y ~ " + " + ".join(f"log({name})" for name in data), data | {"y": rng.poisson(2, 100)}, "poisson"
    )
    built = []
    design = type(fit._schema).design
    monkeypatch.setattr(type(fit._schema), "design", lambda *arguments: built.append(1) or design(*arguments))
    slopes = [np.mean(fit.fitted * coef / x) for coef, x in zip(fit.coef[1:], data.values(), strict=True)]
    assert glmcore.marginal_effects(fit)["estimate"] == pytest.approx(slopes, rel=1e-6)
    assert len(built) <= 1  # the check that the variables have not changed


def test_an_effect_that_bounds_fix_has_no_test():
    rng = np.random.default_rng(0)
    fit = glmcore.fit(rng.normal(size=(100, 2)), rng.poisson(2, 100), "poisson", bounds={"x0": (0.3, 0.3)})
    table = glmcore.marginal_effects(fit)
    assert table["estimate"][0] == pytest.approx(0.3 * fit.fitted.mean())
    assert np.isnan(table["pvalue"]).tolist() == [True, False]
