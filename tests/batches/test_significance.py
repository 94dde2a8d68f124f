"""The tests of batches: they are those of single fits where those can be trusted, and they hold their level."""

import pickle

import numpy as np
import pytest
from batch_tools import draw, quietly, responses
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import glmcore
from glmcore import drop1, fit_groups, fit_many, scan

THREE_EACH = {"group": list("aaabbb")}


def negative_binomial(rng, means, theta):
    return rng.poisson(rng.gamma(theta, means / theta))


def assert_level(pvalues, limit):
    assert np.isfinite(pvalues).all() and 0.015 < np.mean(pvalues < 0.05) < limit
    assert np.sum(stats.false_discovery_control(pvalues) < 0.05) <= 1


@pytest.mark.parametrize(("sizes", "limit"), [((3, 3), 0.07), ((2, 10), 0.08), ((4, 30), 0.07)])
@pytest.mark.parametrize("theta", [0.3, 10])
def test_null_genes_hold_the_level(sizes, limit, theta):
    rng, group = np.random.default_rng(0), np.repeat([0, 1], sizes)
    Y = negative_binomial(rng, rng.lognormal(3.5, 1.5, 2000) * np.ones((len(group), 1)), theta)
    fits = quietly(fit_many, group, Y, "negative_binomial")
    assert_level(fits.pvalues[:, 1], limit)
    assert_level(drop1(fits)["pvalue"], limit)
    lower, upper = fits.conf_int()[:, 1].T
    finite = np.isfinite(fits.coef[:, 1])
    assert_array_equal(((lower > 0) | (upper < 0))[finite], fits.pvalues[finite, 1] < 0.05)


def test_groups_with_covariates_hold_the_level_and_cover_the_truth():
    rng, groups = np.random.default_rng(0), np.arange(40_000) // 40
    X = rng.normal(size=(len(groups), 5))
    fits = fit_groups(X, negative_binomial(rng, np.exp(3 + X[:, 0] / 2), 0.3), groups, "negative_binomial")
    assert_level(fits.pvalues[:, 2:].ravel(), 0.07)
    lower, upper = fits.conf_int()[:, 1].T
    assert np.mean((lower > 0.5) | (upper < 0.5)) < 0.07


def test_changed_genes_are_found_about_as_often_as_by_a_t_test_of_their_logs():
    rng = np.random.default_rng(0)
    Y = negative_binomial(rng, np.repeat([1000, 2500], 3)[:, None] * np.ones(1000), 10)
    power = np.mean(fit_many(THREE_EACH, Y, "negative_binomial").pvalues[:, 1] < 0.05)
    assert power > np.mean(stats.ttest_ind(np.log(Y[:3]), np.log(Y[3:])).pvalue < 0.05) - 0.02


@pytest.mark.parametrize("family", ["negative_binomial", "quasipoisson"])
def test_tied_counts_are_no_stronger_evidence_than_poisson_ones(family):
    Y = np.array([[1, 1, 1, 2, 2, 2], [0, 0, 0, 1, 1, 1]]).T
    fits, poisson = (quietly(fit_many, THREE_EACH, Y, each) for each in (family, "poisson"))
    assert_allclose([fits.pvalues[:, 1], drop1(fits)["pvalue"]], [poisson.pvalues[:, 1]] * 2)


def test_amounts_have_no_poisson_bound():
    y = np.array([1.1, 1.3, 1.2, 2.2, 2.1, 2.4])
    pvalues = fit_many(THREE_EACH, np.c_[y, y / 1e4], "quasipoisson").pvalues[:, 1]
    assert_allclose(pvalues, drop1(glmcore.fit(THREE_EACH, y, "quasipoisson"))["pvalue"][0], rtol=0.2)
    assert pvalues.max() < 1e-3


def test_a_gene_that_is_off_in_one_group():
    Y = np.array([[0, 0, 0, 4, 5, 3], [480, 510, 530, 0, 0, 0], [0] * 6]).T
    fits = quietly(fit_many, THREE_EACH, Y, "poisson")
    # All of a total T in one of two equal groups has the likelihood ratio 2^T.
    expected = stats.chi2.sf(2 * np.log(2) * Y.sum(axis=0), 1)
    for found in (fits.pvalues[:, 1], fits.to_table("group")["pvalue"], drop1(fits)["pvalue"]):
        assert_allclose(found, expected, rtol=1e-6)
    assert np.sign(fits.statistic[:, 1]).tolist() == [1, -1, 0]
    fits = quietly(fit_many, THREE_EACH, Y, "negative_binomial")
    # Only the three counts that are not 0 measure the dispersion.
    ratio = 2 * np.log(2) * 1520 / (Y[:3, 1].var(ddof=1) / Y[:3, 1].mean())
    assert_allclose(fits.pvalues[1:, 1], [stats.f.sf(ratio, 1, 2), 1], rtol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(fits)).pvalues, fits.pvalues)


def test_a_given_power_holds_in_the_refits_of_separated_responses():
    """The solver diagnoses the first response, and the kernel fits the second, which alone needs a refit without x."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(40) < 8, rng.normal(size=(40, 13))])
    Y = rng.exponential(size=(40, 2)) * np.exp(np.outer(X[:, 1], [0, 1])) * (1 - X[:, :1])
    fits, alone = (quietly(fit_many, X, each, glmcore.Tweedie(1.5)) for each in (Y, Y[:, 1]))
    assert_allclose(fits.pvalues[1], alone.pvalues[0], rtol=1e-4)


def design(family, n=90):
    X, Y = responses(family, n, 3)
    return {"x": X[:, 0], "far": X[:, 2], "level": np.resize(list("abc"), n)}, Y


@pytest.mark.parametrize(
    ("family", "options", "test"),
    [
        *[(name, {}, None) for name in ("gaussian", "binomial", "poisson", "quasipoisson", "gamma", "tweedie")],
        *[(name, {}, test) for name in ("gaussian", "poisson", "gamma") for test in ("lrt", "f", "wald")],
        ("negative_binomial", {}, "lrt"),
        ("binomial", {"penalty": glmcore.Firth()}, None),
        ("poisson", {"weights": np.arange(90) % 4, "offset": np.arange(90) % 2, "intercept": False}, None),
    ],
)
def test_drop1_is_that_of_single_fits(family, options, test):
    X, Y = design(family)
    table = drop1(fit_many(X, Y[:, :2], family, **options), ["level", "far"], test=test)
    single = drop1(glmcore.fit(X, Y[:, 1], family, **options), ["level", "far"], test=test)
    assert table["label"].tolist() == [0, 0, 1, 1] and table["term"].tolist() == ["far", "level"] * 2
    for name in set(table) - {"label", "term", "status"}:
        assert_allclose(table[name][2:], single[name], rtol=1e-4)


def test_drop1_of_groups_scans_and_dask():
    import dask.array as da

    X, Y = design("poisson")
    y, groups = Y[:, 0] * 1.0, np.arange(90) % 2
    y[(groups == 1) & (X["level"] == "b")] = 0
    G = np.where(np.arange(90)[:, None] % [100, 7] == 5, np.nan, Y[:, 1:])
    for fits in (
        quietly(fit_groups, X, y, groups, "poisson"),
        quietly(scan, X, y, G, "poisson", missing="drop"),
        fit_many(X, da.from_array(Y, (90, 2)), "poisson"),
    ):
        assert_allclose(drop1(fits)["pvalue"], np.concatenate([drop1(fit)["pvalue"] for fit in fits]), rtol=1e-5)


def test_drop1_passes_over_failures_and_refuses_what_it_cannot_test():
    X, Y = design("poisson")
    Y[0, 0] = -1
    fits = quietly(fit_many, X | {"twice": 2 * X["x"]}, Y, "poisson")
    table = drop1(fits, ["x", "far"])
    assert np.isnan(table["pvalue"]).tolist() == [True, True, True, False, True, False] and table["df"][2] == 0
    for refused, message in (
        (fit_many(X, Y[:, 1:], "poisson", penalty=glmcore.ElasticNet(0.1)), "without a penalty"),
        (scan(X, Y[:, 1], Y[:, 2], "poisson", test="score"), "whole fits"),
    ):
        with pytest.raises(glmcore.InputError, match=message):
            drop1(refused)
    Y[:9, 1] += 5
    with pytest.raises(glmcore.RowsUnavailableError, match="changed"):
        drop1(fits)


@pytest.mark.parametrize("penalty", [None, glmcore.Firth()])
def test_a_scan_has_the_likelihood_ratios_of_single_fits(penalty):
    rng = np.random.default_rng(0)
    X, G = rng.normal(size=(400, 2)), rng.binomial(2, 0.3, (400, 4))
    y = draw(rng, "binomial", X[:, 0] - 3)
    G[:, 0], G[:, 1] = (np.arange(400) < 30) & (y == 0), np.isin(np.arange(400), [0, 1, *y.nonzero()[0][:3]])
    fits = quietly(scan, X, y, G, "binomial", test="lrt", penalty=penalty)
    expected = [drop1(fit, "x2")["pvalue"][0] for fit in fits]
    assert_allclose(fits.pvalues[:, -1], expected, rtol=1e-5)
    assert_allclose(quietly(scan, X, y, G, "binomial", penalty=penalty).pvalues[:2, -1], expected[:2], rtol=1e-5)


def test_firth_batches_have_the_penalised_likelihood_ratio():
    X, Y = responses("binomial", 30, 2)
    fits = fit_many(X, Y, "binomial", penalty=glmcore.Firth())
    assert_allclose(fits.pvalues[:, 1:], [drop1(fit)["pvalue"] for fit in fits], rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "mean", "total", "tail"),
    [
        # The mid-p-value of a count, and the tail of an amount.
        ("binomial", 0.01, 4, lambda k: stats.binom.sf([k - 1, k], 20 * 3, 0.01).mean()),
        ("poisson", 0.01, 6, lambda k: stats.poisson.sf([k - 1, k], 0.6).mean()),
        (glmcore.NegativeBinomial(0.01), 0.01, 9, lambda k: stats.nbinom.sf([k - 1, k], 0.6, 0.5).mean()),
        ("exponential", 1.0, 130, lambda total: stats.gamma.sf(total, 60)),
    ],
)
def test_the_saddle_point_gives_the_exact_tail(family, mean, total, tail):
    """With a known mean, the score of 20 rows of weight 3 is their total."""
    g = np.arange(40) < 20
    link = glmcore.get_family(family).link
    y, offset = np.where(g, total / 60, mean), link(np.full(40, mean))
    fits = scan(None, y, g, family, test="score", weights=3, offset=offset, intercept=False)
    assert_allclose(fits.pvalues[0, -1], tail(total), rtol=0.35)
    assert 2 * stats.norm.sf(fits.statistic[0, -1]) < tail(total) / 100


def test_the_largest_possible_score_has_its_own_probability():
    y = np.arange(30) < 3
    fits = scan(None, y, y, "binomial", test="score", offset=np.full(30, -3.0), intercept=False)
    assert_allclose(fits.pvalues[0, -1], stats.logistic.cdf(-3) ** 3, rtol=0.01)


@pytest.mark.parametrize(("family", "link"), [("binomial", None), ("binomial", "probit"), ("poisson", None)])
def test_null_rare_variants_are_not_found(family, link):
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(1500, 2)), rng.integers(1, 4, 1500)
    y = rng.binomial(trials, 0.01 * np.exp(X[:, 0] / 2)) / trials
    G = rng.random((1500, 2000)) < rng.uniform(0.005, 0.03, 2000)
    assert_level(scan(X, y, G, family, link=link, weights=trials, test="score").pvalues[:, -1], 0.07)
    pvalues = quietly(scan, X, y, G[:, :100], family, link=link, weights=trials).pvalues[:, -1]
    assert (pvalues > 1e-4).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_a_score_does_not_depend_on_the_origin(intercept):
    rng = np.random.default_rng(0)
    g, level = rng.binomial(2, 0.3, 2000), np.arange(2000) % 2
    X = np.c_[level, 1 - level][:, intercept:]
    y = draw(rng, "binomial", 0.3 * g - level)
    fits = scan(X, y, g[:, None] + [0, 100, 1e6, 1e9], "binomial", test="score", intercept=intercept)
    assert_allclose(fits.statistic[1:, -1], fits.statistic[0, -1], rtol=1e-6)
    assert_allclose(fits.pvalues[1:, -1], fits.pvalues[0, -1], rtol=1e-4)


def test_a_batch_says_where_its_tests_reject_too_often():
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1], (30, 4))
    coins = rng.random((34, 100)) < 0.5
    fits = quietly(fit_many, group, coins, "binomial")
    separated = (np.isin(coins[30:].sum(axis=0), (0, 4)) & (fits.pvalues[:, 1] < 0.05)).sum()
    for result in (fits, pickle.loads(pickle.dumps(fits)), fits.to_table(), drop1(fits)):
        (note,) = result.notes
        assert f"significant in {separated} of the fits" in note
    assert glmcore.contrast(fits, "x0").notes == []
    assert fit_many(group, coins, "binomial", penalty=glmcore.Firth()).notes == []

    x = rng.normal(size=(12, 2))
    assert "few rows in 100 of the fits" in drop1(quietly(fit_many, x, coins[:12], "binomial")).notes[-1]
    shares = rng.binomial(50, 0.5, (12, 5)) / 50
    assert drop1(fit_many(x, shares, "binomial", weights=np.full(shares.shape, 50))).notes == []

    skewed = fit_many(group, rng.exponential(size=(34, 20)), "gamma", link="log")
    assert "skewed" in glmcore.contrast(skewed, "x0").notes[0]


def test_the_choice_of_test_does_not_depend_on_the_order_of_the_rows():
    """Three far rows skew the column. They lie at odd positions in one order and at even ones in the other."""
    rng, n = np.random.default_rng(1), 8000
    x = rng.normal(size=n) / 100
    x[[1, 3, 5]] = 1
    Y = rng.poisson(np.exp(1 + x), (20, n)).T
    order = np.roll(np.arange(n), 1)
    assert_allclose(fit_many(x, Y, "poisson").pvalues, fit_many(x[order], Y[order], "poisson").pvalues, rtol=1e-5)
    first, second = (scan(None, Y[rows, 0], x[rows], "poisson") for rows in (slice(None), order))
    assert_allclose(first.pvalues, second.pvalues, rtol=1e-5)


def test_the_choice_of_test_takes_frequencies_for_repeats():
    rng = np.random.default_rng(2)
    x, repeats = rng.normal(size=40), np.r_[np.full(4, 300), np.ones(36, int)]
    Y = rng.poisson(0.3, (40, 30))
    weighted = fit_many(x, Y, "poisson", freq_weights=repeats)
    assert_allclose(weighted.pvalues, fit_many(x.repeat(repeats), Y.repeat(repeats, axis=0), "poisson").pvalues, 1e-5)


def test_one_fit_of_amounts_does_not_change_the_tests_of_counts():
    counts, amounts = [10, 11, 10, 13, 14, 13], [1.5, 2.5, 1.2, 3.3, 3.1, 2.9]
    alone = [fit_many(THREE_EACH, np.c_[y], "quasipoisson").pvalues[0] for y in (counts, amounts)]
    assert_allclose(fit_many(THREE_EACH, np.c_[counts, amounts], "quasipoisson").pvalues, alone)
    grouped = fit_groups({"group": THREE_EACH["group"] * 2}, counts + amounts, [0] * 6 + [1] * 6, "quasipoisson")
    assert_allclose(grouped.pvalues, alone)
