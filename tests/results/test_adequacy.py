import numpy as np
import pytest
from results_tools import at_boundary, close, counts, dataset, menarche, quietly, timber

import glmcore


def test_goodness_of_fit_matches_r():
    # s <- c(deviance(b), sum(resid(b, "pearson")^2)); pchisq(s, 23, lower = FALSE)
    table = quietly(glmcore.goodness_of_fit, menarche())
    close(
        [table["statistic"], table["df"], table["pvalue"]], [[22.887433, 21.901024], [23, 23], [0.46736024, 0.52623359]]
    )


def test_goodness_of_fit_speaks_up_only_where_the_chi_square_fails():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    assert glmcore.goodness_of_fit(glmcore.fit(x, rng.poisson(50, 2000), "poisson"))["pvalue"].min() > 0.01
    with pytest.warns(glmcore.GLMWarning, match="sparse"):
        glmcore.goodness_of_fit(glmcore.fit(x, rng.poisson(1.5, 2000), "poisson"))
    with pytest.warns(glmcore.GLMWarning, match="one trial"):
        assert np.isnan(glmcore.goodness_of_fit(glmcore.fit(x, rng.random(2000) < 0.4, "binomial"))["pvalue"]).all()


def test_an_estimated_dispersion_cannot_test_itself():
    fit = timber("gaussian")
    with pytest.raises(glmcore.InputError, match="dispersion="):
        glmcore.goodness_of_fit(fit)
    close(glmcore.goodness_of_fit(fit, dispersion=4)["statistic"], [fit.deviance / 4] * 2)


def test_overdispersion_matches_deans_formula():
    # w <- glm(breaks ~ wool + tension, poisson, warpbreaks); mu <- fitted(w)
    # sum((w$y - mu)^2 - w$y + hatvalues(w) * mu) / sqrt(2 * sum(mu^2))
    fit = glmcore.glm("breaks ~ wool + tension", dataset("warpbreaks", "datasets"), "poisson")
    close(glmcore.overdispersion(fit)["statistic"], [17.173878])


@pytest.mark.parametrize("family", [glmcore.Poisson(), glmcore.Binomial("probit")], ids=str)
def test_overdispersion_has_its_size_and_some_power(family):
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(120, 12)), rng.integers(1, 12, 120)

    def statistic(noise):
        y = family.sample(family.link.inverse(0.3 * X[:, 0] + rng.normal(0, noise, 120)), weights, rng=rng)
        return glmcore.overdispersion(glmcore.fit(X, y, family, weights=weights))["statistic"][0]

    null = np.array([statistic(0) for _ in range(500)])
    assert abs(null.mean()) < 0.15
    assert 0.02 < (null > 1.645).mean() < 0.08
    assert statistic(0.6) > 3


def test_overdispersion_with_frequency_weights_and_dropped_rows_equals_repeats():
    data = counts()
    data.loc[0, "x"] = np.nan
    found = glmcore.overdispersion(quietly(glmcore.glm, "y ~ x + g", data, "poisson", freq_weights="f"))
    want = glmcore.overdispersion(glmcore.glm("y ~ x + g", data.loc[data.index.repeat(data["f"])].dropna(), "poisson"))
    close(list(found.values()), list(want.values()))


def test_refusals():
    binary = glmcore.fit(np.arange(4), [0, 1, 0, 1], "binomial")
    for fit, message in ((timber(), "Poisson or binomial"), (binary, "Single trials"), (at_boundary(), "edge")):
        with pytest.raises(glmcore.InputError, match=message):
            glmcore.overdispersion(fit)
    with pytest.raises(glmcore.InputError, match="saturated"):
        glmcore.goodness_of_fit(glmcore.fit([1, 2], [3, 5], "poisson"))
