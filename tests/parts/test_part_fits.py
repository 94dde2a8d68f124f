"""Laws that every fit in parts obeys, and its inference against a log-likelihood written with scipy.stats."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmcore as g

N = 240
CLOSE = {"rtol": 1e-5, "atol": 1e-6}
DISTRIBUTIONS = {  # from the mean's predictor and the dispersion
    "poisson": lambda eta, phi: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, phi: stats.nbinom(1 / phi, 1 / (1 + np.exp(eta) * phi)),
    "gaussian": lambda eta, phi: stats.norm(eta, np.sqrt(phi)),
    "gamma": lambda eta, phi: stats.gamma(1 / phi, scale=np.exp(eta) * phi),
    "inverse_gaussian": lambda eta, phi: stats.invgauss(np.exp(eta) * phi, scale=1 / phi),
    "beta": lambda eta, phi: stats.beta(special.expit(eta) / phi, special.expit(-eta) / phi),
}
TRUTH = {"mean": [1.2, 0.4], "zero": [-0.8, 0.7], "hurdle": [0.6, 0.7], "dispersion": [-1.2, 0.4]}


@dataclass(frozen=True)
class Model:
    """The mean has an intercept and x, and each later part an intercept and z."""

    family: str
    later: tuple[str, ...]

    def __str__(self):
        return "-".join([self.family, *self.later])

    @property
    def link(self):
        return "log" if self.family in ("gamma", "inverse_gaussian") else None

    def fit(self, data, formula="y ~ x", **keywords):
        return g.glm(formula, data, self.family, link=self.link, **(dict.fromkeys(self.later, "~ z") | keywords))

    def at(self, data, coef):
        """The base distribution, and the predictors."""
        x, z = data["x"].to_numpy(), data["z"].to_numpy()
        pairs = zip(("mean", *self.later), np.reshape(coef, (-1, 2)), strict=True)
        eta = {part: a + b * (x if part == "mean" else z) for part, (a, b) in pairs}
        return DISTRIBUTIONS[self.family](eta["mean"], np.exp(eta.get("dispersion", 0))), eta

    def logliks(self, data, coef):
        base, eta = self.at(data, coef)
        y = data["y"].to_numpy()
        is_count = hasattr(base.dist, "pmf")
        own = base.logpmf(y) if is_count else base.logpdf(y)
        if "zero" in eta:
            return np.where(y == 0, np.logaddexp(eta["zero"], own), own) - np.logaddexp(0, eta["zero"])
        if "hurdle" in eta:
            return np.where(y == 0, 0, eta["hurdle"] + own - base.logsf(0)) - np.logaddexp(0, eta["hurdle"])
        return own


MODELS = [
    Model("poisson", ("zero",)),
    Model("poisson", ("hurdle",)),
    Model("negative_binomial", ("zero", "dispersion")),
    Model("negative_binomial", ("hurdle", "dispersion")),
    Model("gamma", ("hurdle", "dispersion")),
    *(Model(family, ("dispersion",)) for family in DISTRIBUTIONS if family != "poisson"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=str)


@cache
def sample(model):
    rng = np.random.default_rng(1)
    x = rng.normal(size=N)
    data = pd.DataFrame({"x": x, "z": rng.normal(x / 2), "w": rng.integers(0, 4, N), "site": rng.integers(25, size=N)})
    base, eta = model.at(data, [TRUTH[part] for part in ("mean", *model.later)])
    y = base.ppf(rng.uniform(base.cdf(0), 1)) if "hurdle" in eta else base.rvs(random_state=rng)
    if model.family == "beta":
        y = y.clip(1e-6, 1 - 1e-6)
    kept = special.expit(eta["hurdle"] if "hurdle" in eta else -eta.get("zero", -np.inf))
    return data.assign(y=y * (rng.random(N) < kept))


@cache
def fitted(model):
    return model.fit(sample(model))


def assert_same(fit, other):
    assert_allclose(fit.coef, other.coef, **CLOSE)
    assert_allclose(fit.se, other.se, **CLOSE)
    assert_allclose(fit.loglik, other.loglik, rtol=1e-9)


def slopes(function, at, step=1e-4):
    return np.array([function(at + move) - function(at - move) for move in step * np.eye(len(at))]) / (2 * step)


@cache
def derivatives(model):
    """Each row's scores, and the inverse of the observed information."""

    def scores(coef):
        return slopes(lambda moved: model.logliks(sample(model), moved), coef)

    coef = np.asarray(fitted(model).coef)
    return scores(coef), np.linalg.inv(-slopes(lambda moved: scores(moved).sum(axis=1), coef))


@each_model
def test_the_fit_is_the_maximum_with_the_observed_information(model):
    fit = fitted(model)
    scores, covariance = derivatives(model)
    assert_allclose(fit.loglik, model.logliks(sample(model), fit.coef).sum(), rtol=1e-10)
    assert_allclose([fit.deviance, fit.aic], [-2 * fit.loglik, 2 * len(fit.coef) - 2 * fit.loglik])
    assert_allclose(covariance @ scores.sum(axis=1), 0, atol=1e-6)
    assert_allclose(fit.cov, covariance, **CLOSE)


@each_model
def test_sandwiches_match_numerical_scores(model):
    fit = fitted(model)
    scores, covariance = derivatives(model)
    moves = covariance @ scores
    assert_allclose(fit.robust("HC0").cov, moves @ moves.T, rtol=1e-4, atol=1e-6)
    by_site = pd.DataFrame(moves.T).groupby(sample(model)["site"]).sum().to_numpy()
    factor = len(by_site) / (len(by_site) - 1)
    assert_allclose(fit.robust(cluster="site").cov, factor * by_site.T @ by_site, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], MODELS[-1]], ids=str)
def test_the_deviance_rises_by_the_quantile_at_a_profile_limit(model):
    fit = fitted(model)
    limits = fit.conf_int(method="profile")
    for j, side in ((1, 0), (3, 1)):
        others = np.delete(np.arange(len(limits)), j)
        root = np.linalg.cholesky(np.linalg.inv(np.linalg.inv(fit.cov)[np.ix_(others, others)]))

        def rise(u, j=j, side=side, others=others, root=root):
            coef = np.insert(fit.coef[others] + root @ u, j, limits[j, side])
            return fit.loglik - model.logliks(sample(model), coef).sum()

        least = optimize.minimize(rise, np.zeros(len(others)), options={"gtol": 1e-3}).fun
        assert_allclose(2 * least, stats.chi2.ppf(0.95, 1), rtol=1e-4)


@each_model
def test_frequencies_equal_repeats(model):
    data = sample(model)
    repeated = model.fit(data.loc[data.index.repeat(data["w"])])
    weighted = model.fit(data, freq_weights="w")
    assert_same(weighted, repeated)
    assert_allclose(weighted.bic, repeated.bic)
    assert_allclose(weighted.robust("HC1").se, repeated.robust("HC1").se, **CLOSE)
    if model.family == "beta" or model.later[0] != "dispersion":
        assert_same(model.fit(data, weights="w"), repeated)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_a_precision_is_an_offset_of_the_dispersion(family):
    model = Model(family, ("dispersion",))
    data = sample(model).assign(w=lambda data: data["w"] + 0.5, o=lambda data: -np.log(data["w"]))
    assert_same(model.fit(data, weights="w"), model.fit(data, dispersion="~ z + offset(o)"))


@each_model
def test_the_order_of_the_rows_is_irrelevant(model):
    assert_same(model.fit(sample(model).sort_values("y")), fitted(model))


@each_model
def test_an_offset_shifts_its_own_part(model):
    data = sample(model).assign(o=lambda data: 3 - data["x"], p=lambda data: data["z"] / 2 - 4)
    fit = model.fit(data, "y ~ x + offset(o)", **dict.fromkeys(model.later, "~ z + offset(p)"))
    assert_allclose(fit.coef + np.r_[3, -1, [-4, 0.5] * len(model.later)], fitted(model).coef, **CLOSE)
    assert_allclose(fit.se, fitted(model).se, **CLOSE)
    assert_allclose(fit.predict(data), fitted(model).fitted, **CLOSE)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(("family", "power"), [("gaussian", 2), ("gamma", 0), ("inverse_gaussian", -1)])
def test_the_units_of_the_response_are_irrelevant(family, power, unit):
    model = Model(family, ("dispersion",))
    fit = model.fit(sample(model).assign(y=lambda data: data["y"] * unit))
    scale = np.array([unit, unit, 1, 1]) if family == "gaussian" else 1
    shift = np.log(unit) * np.array([family != "gaussian", 0, power, 0])
    assert_allclose(fit.coef / scale - shift, fitted(model).coef, **CLOSE)
    assert_allclose(fit.se / scale, fitted(model).se, **CLOSE)
    assert_allclose(fit.loglik + N * np.log(unit), fitted(model).loglik, rtol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "negative_binomial", g.Tweedie(1.5)])
def test_one_dispersion_gives_the_plain_fit(family):
    data = sample(Model("negative_binomial" if family == "negative_binomial" else "gamma", ("dispersion",)))
    plain = g.glm("y ~ x", data, family, link="log")
    fit = g.glm("y ~ x", data, family, link="log", dispersion="~ 1")
    assert_allclose(fit.coef[:2], plain.coef, **CLOSE)
    if family == "negative_binomial":
        assert_allclose(np.exp(-fit.coef[2]), plain.family.theta, **CLOSE)
    if family in ("gaussian", "inverse_gaussian"):
        assert_allclose(np.exp(fit.coef[2]), plain.deviance / N, **CLOSE)


def test_a_hurdle_is_two_separate_fits():
    model = Model("gamma", ("hurdle", "dispersion"))
    data = sample(model)
    fit = fitted(model)
    passing = g.glm("y ~ z", data.assign(y=data["y"] > 0), "binomial")
    sizes = Model("gamma", ("dispersion",)).fit(data[data["y"] > 0])
    assert_allclose(fit.coef, np.insert(sizes.coef, 2, passing.coef), **CLOSE)
    assert_allclose(fit.se, np.insert(sizes.se, 2, passing.se), **CLOSE)
    assert_allclose(fit.loglik, passing.loglik + sizes.loglik, rtol=1e-9)
    assert_allclose(fit.fitted, passing.fitted * sizes.predict(data), **CLOSE)


def test_a_known_theta_at_its_estimate_changes_no_coefficient():
    data = sample(MODELS[2])
    free = g.glm("y ~ x", data, "negative_binomial", zero="~ z")
    known = g.glm("y ~ x", data, g.NegativeBinomial(np.exp(-free.coef[-1])), zero="~ z")
    assert_allclose(known.coef, free.coef[:-1], **CLOSE)
    assert_allclose(known.loglik, free.loglik, rtol=1e-9)


def narrow_counts(extra_zeros=0.0):
    """They vary less than a Poisson's, and so have fewer zeros."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=N)
    y = rng.binomial(6, special.expit(x / 3 - 0.2)) * (rng.random(N) >= extra_zeros)
    return pd.DataFrame({"x": x, "y": y, "level": rng.choice(["a", "b"], N)})


def assert_limit(fit, simpler, infinite):
    assert_allclose(fit.coef[~fit.separated], simpler.coef, **CLOSE)
    assert_allclose(fit.se[~fit.separated], simpler.se, **CLOSE)
    assert_allclose(fit.loglik, simpler.loglik, rtol=1e-9)
    assert {name: b for name, b in zip(fit.names, fit.coef, strict=True) if not np.isfinite(b)} == infinite


@pytest.mark.parametrize(
    ("family", "keyword", "parts"),
    [
        ("poisson", "zero", ["zero"]),
        ("negative_binomial", "dispersion", ["dispersion"]),
        ("negative_binomial", "zero", ["zero", "dispersion"]),
    ],
)
def test_without_inflation_or_overdispersion_the_fit_is_the_poisson(family, keyword, parts):
    data = narrow_counts()
    with pytest.warns(g.SeparationWarning):
        fit = g.glm("y ~ x", data, family, **{keyword: "~ 1"})
    plain = g.glm("y ~ x", data, "poisson")
    assert_limit(fit, plain, {f"{part}.Intercept": -np.inf for part in parts})
    assert_allclose(fit.fitted, plain.fitted, **CLOSE)


@pytest.mark.parametrize("keyword", ["zero", "hurdle"])
def test_an_infinite_theta_leaves_the_poisson_with_its_zeros(keyword):
    data = narrow_counts(0.3)
    with pytest.warns(g.SeparationWarning):
        fit = g.glm("y ~ x", data, "negative_binomial", **{keyword: "~ x"})
    assert_limit(fit, g.glm("y ~ x", data, "poisson", **{keyword: "~ x"}), {"dispersion.Intercept": -np.inf})


@pytest.mark.parametrize(("keyword", "limit"), [("zero", np.inf), ("hurdle", -np.inf)])
def test_a_level_of_zeros_leaves_the_fit_of_the_other_rows(keyword, limit):
    data = narrow_counts(0.3)
    data.loc[data["level"] == "b", "y"] = 0
    with pytest.warns(g.SeparationWarning):
        fit = g.glm("y ~ x", data, "poisson", **{keyword: "~ level"})
    others = g.glm("y ~ x", data[data["level"] == "a"], "poisson", **{keyword: "~ 1"})
    assert_limit(fit, others, {f"{keyword}.level[T.b]": limit})
    assert not fit.fitted[data["level"] == "b"].any()


def test_a_level_of_ones_says_nothing_of_the_other_sizes():
    data = narrow_counts(0.3)
    data.loc[data["level"] == "b", "y"] = data["y"].clip(upper=1)
    with pytest.warns(g.SeparationWarning):
        fit = g.glm("y ~ x + level", data, "poisson", hurdle="~ 1")
    others = g.glm("y ~ x", data[data["level"] == "a"], "poisson", hurdle="~ 1")
    estimates = dict(zip(fit.names, fit.coef, strict=True))
    assert_allclose([estimates["Intercept"], estimates["x"]], others.coef[:2], **CLOSE)
    assert estimates["level[T.b]"] == -np.inf
    assert_allclose(fit.fitted[data["level"] == "b"], (data["y"] > 0).mean(), **CLOSE)
