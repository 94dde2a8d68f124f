import mpmath
import numpy as np
import pytest
from results_tools import close, counts, dummies, menarche, quietly, seizures, timber
from scipy import integrate, sparse, stats

import glmcore
from glmcore._inference import residuals
from glmcore.families.distributions import normal_scores


class OwnPoisson(glmcore.Family):
    support, mean_range, fixed_dispersion = (0, np.inf), (0, np.inf), True

    def variance(self, mu):
        return mu

    def unit_deviance(self, y, mu):
        return glmcore.Poisson().unit_deviance(y, mu)


FAMILIES = [
    (glmcore.Gaussian(), 2),
    (glmcore.Binomial(), 1),
    (glmcore.Poisson(), 1),
    (glmcore.NegativeBinomial(0.7), 1),
    (glmcore.Gamma("log"), 2),
    (glmcore.InverseGaussian("log"), 0.5),
    (glmcore.Tweedie(1.3), 2),
]


def simulated(family, dispersion, n):
    rng = np.random.default_rng(2)
    x, weights = rng.normal(size=n), rng.integers(1, 4, n)
    y = family.sample(family.link.inverse(0.3 * x), weights, dispersion, rng)
    return x, y, weights


@pytest.mark.parametrize(("family", "dispersion"), [*FAMILIES, (OwnPoisson(), 1)], ids=lambda v: getattr(v, "name", ""))
def test_anscombe_residuals_are_their_integral(family, dispersion):
    x, y, weights = simulated(family if hasattr(family, "sample") else glmcore.Poisson(), dispersion, 12)
    fit = glmcore.fit(x, y, family, weights=weights)
    gaps = [
        integrate.quad(lambda t: family.variance(t) ** (-1 / 3), *ends)[0] for ends in zip(fit.fitted, y, strict=True)
    ]
    close(fit.residuals("Anscombe"), gaps * np.sqrt(weights) / family.variance(fit.fitted) ** (1 / 6))


def test_quantile_residuals_match_r():
    # statmod::qresid(m, summary(m)$dispersion)[c(1, 17)]
    # For the Poisson, qnorm(ppois(y - 1, mu)) and qnorm(ppois(y, mu))
    close(timber().residuals("quantile")[[0, 16]], [-2.0532799, 1.4668788])
    close(timber("inverse_gaussian", "log").residuals("quantile")[[0, 16]], [-1.281618, 1.30232])
    fit = seizures()
    uniform = np.random.default_rng(5).random(236)[[0, 16]]
    low, high = stats.norm.cdf([[1.3522738, -2.9072276], [1.8520002, -2.5864107]])
    close(fit.residuals("quantile", rng=5)[[0, 16]], stats.norm.ppf(low + uniform * (high - low)))


@pytest.mark.parametrize(("family", "dispersion"), FAMILIES, ids=lambda v: getattr(v, "name", ""))
def test_quantile_residuals_of_a_true_model_are_normal(family, dispersion):
    x, y, weights = simulated(family, dispersion, 20_000)
    residuals = glmcore.fit(x, y, family, weights=weights).residuals("quantile", rng=0)
    assert stats.kstest(residuals, "norm").statistic < 0.012


@pytest.mark.parametrize(
    ("power", "y", "precision"),
    [(1.5, 0.01, 1), (1.5, 60, 1), (1.05, 2.3, 3), (1.95, 1e-6, 0.5), (1.5, 1.9, 150), (1.7, 4, 100), (1.2, 1, 200)],
)
def test_the_tweedie_distribution_is_a_poisson_mixture_of_gammas(power, y, precision):
    rate, scale = precision * 2 ** (2 - power) / (2 - power), (power - 1) * 2 ** (power - 1) / precision
    k, shape = np.arange(1, 3000), (2 - power) / (power - 1)
    chances, amounts = stats.poisson.pmf(k, rate), stats.gamma(k * shape, scale=scale)
    below, above = np.exp(-rate) + chances @ amounts.cdf(y), chances @ amounts.sf(y)
    found = normal_scores(glmcore.Tweedie(power), *np.array([[y], [2], [precision], [0.5]], float))
    close(found, stats.norm.ppf(below) if below < above else stats.norm.isf(above), 1e-8)


def test_far_outliers_keep_finite_quantile_residuals():
    fit = glmcore.fit(None, [60, 2000, 1], "poisson", freq_weights=[1, 1, 1e9])
    residuals = fit.residuals("quantile", rng=0)
    beyond = [float(mpmath.gammainc(k, 0, fit.fitted[0], regularized=True)) for k in (60, 61)]
    assert stats.norm.isf(beyond[0]) < residuals[0] < stats.norm.isf(beyond[1])
    assert residuals[0] < residuals[1] < np.inf


def test_partial_residuals_match_r():
    # residuals(m, "partial")[17, ]
    close(seizures().residuals("partial")[16], [0.67495167, -0.5837593, -0.72501564])
    close(timber().residuals("partial")[16], [-0.010848043, -0.014611034])
    close(menarche().residuals("partial")[16], [0.78504314])


def test_partial_residuals_are_the_same_for_every_block_and_for_repeats():
    data = counts(1500, levels=150)
    X, fit = dummies(data, ["x", "g"]), glmcore.glm("y ~ x + g", data, "poisson", freq_weights=data["f"] + 1)
    by_term, working = fit.residuals("partial"), fit.residuals("working")[:, None]
    long = data.index.repeat(data["f"] + 1)
    for given in (X[long], sparse.csr_array(X[long])):
        parts = glmcore.fit(given, data["y"].to_numpy()[long], "poisson").residuals("partial") - working[long]
        close(np.c_[parts[:, 0], parts[:, 1:].sum(axis=1)], (by_term - working)[long], atol=1e-7)


def test_dropped_idle_and_separated_rows():
    data = counts().assign(w=1.0)
    data.loc[0, "x"], data.loc[1, "w"], data.loc[data["g"] == 3, "y"] = np.nan, 0, 0
    fit = quietly(glmcore.glm, "y ~ x + g", data, "poisson", weights="w")
    anscombe, quantile, partial = (fit.residuals(kind, rng=0) for kind in ("anscombe", "quantile", "partial"))
    close(anscombe[:2], [np.nan, 0])
    assert not anscombe[2:][data["g"][2:] == 3].any()
    assert np.isnan(quantile).nonzero()[0].tolist() == [0, 1]
    assert np.isfinite(partial[1:, 0]).all()
    assert np.isnan(partial[:, 1]).all()


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("quasipoisson", "gives none"),
        (OwnPoisson(), "gives none"),
        ("poisson", "10.3 at row 0"),
        (glmcore.Tweedie(2.5), "above 2"),
    ],
)
@pytest.mark.filterwarnings("ignore::glmcore.FractionalCountWarning")
def test_quantile_residuals_need_a_distribution(family, message):
    with pytest.raises(glmcore.InputError, match=message):
        timber(family).residuals("quantile")


def test_partial_residuals_of_single_columns_around_a_factor(monkeypatch):
    monkeypatch.setattr(residuals, "row_chunks", lambda n, width: (slice(i, i + 64) for i in range(0, n, 64)))
    data = counts(200, levels=4)
    fit = glmcore.glm("y ~ x + g + I(x**2)", data, "poisson")
    columns = np.c_[data["x"], data["x"] ** 2]
    parts = fit.residuals("partial") - fit.residuals("working")[:, None]
    close(parts[:, [0, 2]], (columns - columns.mean(axis=0)) * fit.coef[[1, -1]], atol=1e-10)
    close(parts.sum(axis=1), fit.linear_predictor - fit.linear_predictor.mean(), atol=1e-10)


def test_normal_scores_of_counts_are_accurate_in_both_tails():
    y, law = np.arange(0.0, 900, 7), stats.nbinom(50, 50 / 250)
    below, above = (0.3 * tail(y) + 0.7 * tail(y - 1) for tail in (law.cdf, law.sf))
    ones = np.ones(len(y))
    found = normal_scores(glmcore.NegativeBinomial(50), y, 200 * ones, ones, 0.3 * ones)
    close(found, np.where(below < above, stats.norm.ppf(below), stats.norm.isf(above)), rtol=1e-10)
