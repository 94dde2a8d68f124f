"""The score test of an ordinal fit's parallel slopes, and its quantile residuals."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmcore
from glmcore import InputError, proportional_odds

RNG = np.random.default_rng(2)
N = 200
DATA = {"x": RNG.normal(3, 1, N), "g": RNG.integers(0, 3, N), "w": RNG.integers(0, 4, N), "o": RNG.normal(0, 0.3, N)}
DATA["y"] = np.searchsorted([2, 3, 4.5], DATA["x"] + RNG.logistic(size=N) * (1 + (DATA["g"] == 1)))
X = np.c_[DATA["x"], DATA["g"] == 1, DATA["g"] == 2]


def ordinal(right="x + C(g)", data=DATA, **options):
    return glmcore.glm(f"y ~ {right}", data, "ordinal", **options)


def score_statistic(fit, cdf, columns):
    """From the class probabilities of the model in which those columns have a coefficient for each threshold."""

    def probabilities(b):
        own = X[:, columns] @ np.c_[np.zeros(len(columns)), b[6:].reshape(-1, 2)]
        below = cdf(b[3:6] - (X @ b[:3] + DATA["o"])[:, None] - own)
        return np.diff(below, prepend=0, append=1).ravel()

    at = np.r_[fit.coef, np.zeros(2 * len(columns))]
    slopes = optimize.approx_fprime(at, probabilities, 1e-7)
    ratios = slopes.T * DATA["w"].repeat(4) / probabilities(at)
    score = ratios @ np.eye(4)[DATA["y"]].ravel()
    return score @ np.linalg.solve(ratios @ slopes, score)


@pytest.mark.parametrize(("link", "cdf"), [("logit", stats.logistic.cdf), ("cloglog", stats.gumbel_l.cdf)])
def test_it_is_the_score_test_of_the_wider_model(link, cdf):
    fit = ordinal("x + C(g) + offset(o)", link=link, weights="w")
    table = proportional_odds(fit)
    expected = [score_statistic(fit, cdf, columns) for columns in ([0, 1, 2], [0], [1, 2])]
    assert (list(table["term"]), list(table["df"])) == (["(all)", "x", "C(g)"], [6, 2, 4])
    assert_allclose(table["statistic"], expected, 1e-4)
    assert_allclose(table["pvalue"], stats.chi2.sf(expected, [6, 2, 4]), 1e-3)


@pytest.mark.filterwarnings("ignore::glmcore.AliasingWarning")
def test_it_depends_on_neither_coding_nor_pieces():
    expected = proportional_odds(ordinal("x + I(x**2)"))["statistic"]
    pieces = pyarrow.dataset.dataset(pa.table(DATA).to_batches(70))
    assert_allclose(proportional_odds(ordinal("x + I(x**2)", pieces))["statistic"], expected, 1e-5)
    assert_allclose(proportional_odds(ordinal("x + I((x + 1e4)**2)"))["statistic"][0], expected[0], 1e-4)
    table = proportional_odds(ordinal("x + I(x**2) + I(2 * x)"))
    assert_allclose(table["statistic"], [*expected, np.nan], 1e-5)


def test_refusals():
    for fit, message in [
        (glmcore.glm("y ~ x", DATA, "poisson"), "ordinal fit"),
        (ordinal("1"), "needs a term"),
        (ordinal(data=DATA | {"y": DATA["y"] // 2}), "three classes"),
        (ordinal().robust(), "trusts the likelihood"),
    ]:
        with pytest.raises(InputError, match=message):
            proportional_odds(fit)


def test_quantile_residuals_are_uniform_within_the_class():
    fit = ordinal(weights="w")
    ends = np.c_[np.zeros(N), stats.logistic.cdf(fit.coef[3:] - (X @ fit.coef[:3])[:, None]), np.ones(N)]
    low, high = (ends[np.arange(N), DATA["y"] + k] for k in (0, 1))
    expected = stats.norm.ppf(low + np.random.default_rng(1).random(N) * (high - low))
    assert_allclose(fit.residuals("quantile", rng=1), np.where(DATA["w"] > 0, expected, np.nan), atol=1e-9)
