import numpy as np
import pytest
from results_tools import at_boundary, close, counts, dataset, menarche, quietly, seizures, timber
from scipy import stats

import glmcore


def limits(table):
    return np.c_[table["estimate"], table["lower"], table["upper"]]


def test_standard_errors_match_r():
    # predict(m, type = "response", se.fit = TRUE)$se.fit[c(1, 17)]
    close(seizures().predict_interval()["se"][[0, 16]], [0.13042715, 0.75758402])
    close(timber().predict_interval()["se"][[0, 16]], [0.74589106, 1.982022])
    close(menarche().predict_interval()["se"][[0, 16]], [0.00011975568, 0.011674856])


def test_gaussian_intervals_match_r():
    # l <- lm(dist ~ speed, cars, weights = 1 / speed)
    # predict(l, data.frame(speed = c(10, 30)), interval = "prediction", weights = c(.1, .5), level = .9)
    cars, new = dataset("cars", "datasets"), {"speed": [10, 30]}
    fit = glmcore.glm("dist ~ speed", cars, weights=1 / cars["speed"])
    observation = fit.predict_interval(new, level=0.9, kind="observation", weights=[0.1, 0.5])
    close(limits(observation), [[23.362118, 2.8064853, 43.917751], [96.02094, 82.244737, 109.79714]])
    close(
        limits(fit.predict_interval(new, level=0.9)),
        [[23.362118, 19.681854, 27.042383], [96.02094, 85.629317, 106.41256]],
    )


def test_the_mean_interval_is_the_link_interval_in_order_and_within_the_valid_means():
    fit, new = timber(), {"Girth": [10, 22.5, 40, np.nan], "Height": [70, 85, 90, 70]}
    link, mean = fit.predict_interval(new, scale="link"), fit.predict_interval(new)
    assert link["lower"][1] < 0 < link["estimate"][1]
    close(mean["lower"], [*1 / link["upper"][:2], np.nan, np.nan])
    close(mean["upper"], [1 / link["lower"][0], np.inf, np.nan, np.nan])
    across_the_pole = timber("gaussian", "inverse").predict_interval({"Girth": np.arange(20, 40, 0.1), "Height": 85})
    assert (across_the_pole["lower"] < across_the_pole["estimate"]).all()
    assert (across_the_pole["upper"] > across_the_pole["estimate"]).all()
    assert np.isinf(across_the_pole["upper"]).any()


@pytest.mark.parametrize(
    ("family", "weight", "dispersion"),
    [
        (glmcore.Poisson(), 60, 1),
        (glmcore.NegativeBinomial(2.0), 30, 1),
        (glmcore.Binomial(), 300, 1),
        (glmcore.Gamma("log"), 1, 0.3),
        (glmcore.Exponential("log"), 1, 1),
        (glmcore.InverseGaussian("log"), 1, 0.1),
        (glmcore.Tweedie(1.5), 1, 0.2),
    ],
    ids=str,
)
def test_observation_intervals_cover(family, weight, dispersion):
    """With 12 rows and a new one far out, limits that ignored the mean's error would cover about 70%."""
    rng, x, hits = np.random.default_rng(1), np.linspace(-1, 1, 12), []
    mu, new = family.link.inverse(0.5 + 0.3 * x), np.full(100, family.link.inverse(0.5 + 0.3 * 2))
    for _ in range(150):
        fit = glmcore.fit(x, family.sample(mu, weight, dispersion, rng), family, weights=weight)
        table, y = (
            fit.predict_interval([2.0], kind="observation", weights=weight, level=0.9),
            family.sample(new, weight, dispersion, rng),
        )
        hits.append((table["lower"] <= y) & (y <= table["upper"]))
    assert 0.865 < np.mean(hits) < 0.945


@pytest.mark.filterwarnings("ignore::glmcore.FractionalCountWarning")
def test_with_a_well_known_mean_the_limits_are_the_familys_quantiles():
    def ends(family, y, weight):
        fit = glmcore.fit(None, y, family, weights=weight, freq_weights=1e8)
        return limits(fit.predict_interval(kind="observation"))[0, 1:], fit.dispersion

    tails = [0.025, 0.975]
    close(ends("poisson", [6, 8], 3)[0], stats.poisson.ppf(tails, 21) / 3)
    close(ends("binomial", [0.2, 0.4], 40)[0], stats.binom.ppf(tails, 40, 0.3) / 40)
    close(ends("binomial", [0, 0.02], 1)[0], [0, 0])
    close(ends(glmcore.NegativeBinomial(1.5), [10, 50], 1)[0], stats.nbinom.ppf(tails, 1.5, 1.5 / 31.5))
    found, phi = ends("gamma", [1, 3], 1)
    close(found, stats.gamma.ppf(tails, 1 / phi, scale=2 * phi))
    found, phi = ends("inverse_gaussian", [1, 3], 1)
    close(found, stats.invgauss.ppf(tails, 2 * phi, scale=1 / phi))
    assert ends("tweedie", [0, 3], 1)[0][0] == 0


@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_rows_that_the_data_do_not_determine_have_no_interval():
    data = counts().assign(twice=lambda d: 2 * d["x"])
    data.loc[data["g"] == 3, "y"] = 0
    fit = quietly(glmcore.glm, "y ~ x + twice + g", data, "poisson")
    new = {"x": 1, "twice": [2, 2, 5], "g": [1, 3, 1]}
    with pytest.warns(glmcore.AliasingWarning):
        table = fit.predict_interval(new)
    want = glmcore.glm("y ~ x + g", data[data["g"] != 3], "poisson").predict_interval({"x": 1, "g": 1})
    close(limits(table), [limits(want)[0], [0, np.nan, np.nan], [np.nan] * 3])
    # Two columns diverge. A row on which they cancel is still, but not determined.
    X = np.array([[0, 0]] * 3 + [[1, 0], [0, 1]])
    table = quietly(glmcore.fit, X, [1, 2, 4, 0, 0], "poisson").predict_interval([[0, 0], [1, -1]], scale="link")
    close(table["se"], [7**-0.5, np.nan])


def test_an_offset_moves_the_interval():
    fit = glmcore.glm("y ~ x + offset(log(z))", counts(), "poisson")
    close(limits(fit.predict_interval(offset=0)) * counts()[["z"]].to_numpy(), limits(fit.predict_interval(counts())))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (at_boundary, {}, "edge"),
        (seizures, {"level": 95}, "level"),
        (seizures, {"level": "0.9"}, "level"),
        (seizures, {"kind": "prediction"}, "observation"),
        (seizures, {"weights": 2}, "observation"),
        (seizures, {"kind": "observation", "scale": "link"}, "link scale"),
        (seizures, {"kind": "observation", "weights": -1}, "negative"),
        (menarche, {"kind": "observation", "weights": 2.5}, "whole"),
        (lambda: seizures().robust(), {"kind": "observation"}, "robust"),
        (lambda: timber("quasipoisson"), {"kind": "observation"}, "distribution"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(glmcore.InputError, match=message):
        model().predict_interval(**options)


@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_new_rows_on_the_separating_plane_of_uncentred_timestamps_stay_finite():
    rng = np.random.default_rng(0)
    z, gap = rng.integers(-3, 4, 60), rng.integers(-4, 5, 60)
    X, y = np.c_[z, 1.7e9 + z + gap, np.ones(60)], np.where(gap == 0, rng.integers(0, 2, 60), gap > 0)
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.fit(X, y, "binomial", intercept=False)
    np.testing.assert_array_equal(np.isfinite(fit.predict(X, scale="link")), gap == 0)
