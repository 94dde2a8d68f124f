"""anova and drop1, against R and against the laws that tie the tests together."""

import numpy as np
import pytest
from comparing_tools import BIRTHS, QUINE, counts, low_weight, quietly, satisfaction, with_empty_level
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore
from glmcore import InputError, anova, drop1

RIGHT = "age + lwt + race + smoke + ht + age:smoke"
TESTS = ("lrt", "f", "score", "wald")


def close(got, want, rtol=2e-6):
    assert_allclose(got, want, rtol=rtol, atol=1e-9)


def test_binomial_tables_match_r():
    fit = low_weight(RIGHT)
    table = anova(fit)  # anova(f, test="LRT")
    assert list(table["term"]) == RIGHT.split(" + ")
    assert list(table["df"]) == [1, 1, 2, 1, 1, 1]
    assert list(table["df_resid"]) == [187, 186, 184, 183, 182, 181]
    close(table["deviance"], [2.76003773, 4.78857002, 4.46275098, 8.08340292, 6.69972299, 0.360873328])
    close(table["resid_deviance"], [231.911958, 227.123388, 222.660637, 214.577235, 207.877512, 207.516638])
    close(table["pvalue"], [0.0966459579, 0.0286492017, 0.107380627, 0.0044672482, 0.00964278916, 0.548021611])
    rao = [2.67369847, 4.40273498, 4.56760479, 8.03429757, 7.41224955, 0.35915249]  # anova(f, test="Rao")
    close(anova(fit, test="Rao")["statistic"], rao)
    table = drop1(fit, test="score")  # drop1(f, test="Rao")
    assert list(table["term"]) == ["lwt", "race", "ht", "age:smoke"]
    close(table["statistic"], [6.78016351, 6.82486777, 7.44972824, 0.35915249])
    close(table["aic"], [228.729157, 226.425366, 228.247093, 221.877512])
    close(drop1(fit, ["smoke:age", "lwt"])["deviance"], [7.21251864, 0.360873328])


@pytest.mark.parametrize(
    ("function", "family", "link", "test", "pvalues"),
    [  # anova or drop1 of glm(bwt ~ age + lwt + race + smoke, family, b), with test = "F", "LRT" or "Rao"
        (anova, "gamma", "log", None, [0.206883755, 0.0124426655, 0.00778962726, 0.000488080336]),
        (anova, "gamma", "log", "lrt", [0.205273951, 0.0115925227, 0.00683244782, 0.000383858146]),
        (anova, "gamma", "log", "score", [0.189627648, 0.0113604654, 0.00797821506, 0.000388161324]),
        # R's drop1 divides F by the mean deviance, so these are from anova(update(g, . ~ . - term), g, test = "F").
        (drop1, "gamma", "log", None, [0.713217919, 0.0204955408, 0.000503872104, 0.000488080336]),
        (drop1, "gamma", "log", "lrt", [0.712792482, 0.0194141808, 0.000364439485, 0.000383858146]),
        (drop1, "gamma", "log", "score", [0.706465475, 0.0169404137, 0.000388885477, 0.000388161324]),
        (drop1, "gaussian", None, "lrt", [0.840255495, 0.0202222777, 0.000255568713, 0.000241814221]),
    ],
)
def test_estimated_dispersion_matches_r(function, family, link, test, pvalues):
    fit = glmcore.glm("bwt ~ age + lwt + race + smoke", BIRTHS, family, link=link)
    close(function(fit, test=test)["pvalue"], pvalues, rtol=1e-5)


def test_aic_is_that_of_the_smaller_model():
    fit = glmcore.glm("bwt ~ age + lwt + race + smoke", BIRTHS, "gamma", link="log")
    close(drop1(fit)["aic"], [3031.94927, 3036.60779, 3043.36454, 3042.68356], 1e-8)  # AIC(update(g, . ~ . - term))


def test_nested_fits_need_share_no_column():
    data = BIRTHS.assign(code=BIRTHS["race"].astype(int))
    fits = [
        glmcore.glm(f"low ~ {right}", data, "binomial") for right in ("I(age + lwt) + code", "age + lwt + race", RIGHT)
    ]
    table = anova(*fits, test="score")  # anova(s, m, f, test="Rao")
    assert list(table["df"]) == [2, 3]
    assert table["term"][1] == "smoke + ht + age:smoke"
    close(table["deviance"], [3.14822808, 15.1439992])
    close(table["statistic"], [3.30134223, 15.835687])
    assert anova(*fits[::-1], test="score") == table
    joint = glmcore.contrast(fits[1], "age = lwt, 2*race[T.2] = race[T.3]").joint
    close(anova(*fits[:2], test="wald")["statistic"], joint.statistic)


@pytest.mark.parametrize("levels", [4, 60])
@pytest.mark.parametrize(
    "right", ["x + g + h + x:h", "0 + g + x + C(h, contr.sum)", "x + I(2 * x) + z + I(x + z) + g", "I(x + 1e6) + z + g"]
)
def test_least_squares_has_one_test(right, levels):
    fit = quietly(glmcore.glm, f"y ~ {right}", counts(levels=levels))
    for function in (anova, drop1):
        f, score, wald = (function(fit, test=test) for test in ("f", "score", "wald"))
        assert list(wald["df"]) == list(f["df"])
        close(wald["statistic"], f["statistic"])
        close(score["statistic"], f["statistic"] * f["df"])


def test_nearly_dependent_columns_keep_their_digits():
    data = counts()
    data["t"] = 2000 + 10 * data["x"]
    raw, tidy = (glmcore.glm(f"y ~ {v} + I({v}**2) + I({v}**3) + z", data, "poisson") for v in "tx")
    for test in TESTS:
        close(anova(raw, test=test)["statistic"], anova(tidy, test=test)["statistic"], 1e-5)


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("test", ["lrt", "score", "wald"])
def test_arrays_are_matched_by_value(make, test):
    data = counts()
    X = np.column_stack([data["z"], data["x"], data["h"] == "a"])
    small, big = (glmcore.fit(make(columns), data["y"], "poisson") for columns in (X[:, [2, 1]], X))
    table = anova(small, big, test=test)
    assert list(table["term"]) == ["x0"]
    close(table["statistic"], drop1(big, test=test)["statistic"][0])


@pytest.mark.parametrize("test", TESTS)
def test_frequency_weights_are_repeats(test):
    data = counts(120)
    times = np.arange(120) % 3
    weighted = glmcore.glm("y ~ x + g + offset(z / 9)", data, "quasipoisson", freq_weights=times)
    repeated = glmcore.glm("y ~ x + g + offset(z / 9)", {k: v.repeat(times) for k, v in data.items()}, "quasipoisson")
    for function in (anova, drop1):
        close(function(weighted, test=test)["pvalue"], function(repeated, test=test)["pvalue"], 1e-5)


@pytest.mark.parametrize("level", ["g0", "g2"])
def test_rows_fitted_in_the_limit_are_as_good_as_absent(level):
    data = with_empty_level(level)
    fit = quietly(glmcore.glm, "y ~ g + x + h", data, "poisson")
    rest = glmcore.glm("y ~ g + x + h", {k: v[data["g"] != level] for k, v in data.items()}, "poisson")
    for test in ("lrt", "score", "wald"):
        for function in (anova, drop1):
            table = function(fit, test=test)
            close(table["statistic"][1:], function(rest, test=test)["statistic"][1:])
            assert table["df"][0] == 3
            assert np.isnan(table["pvalue"][0]) if test == "wald" else table["pvalue"][0] < 1e-9


def test_a_model_with_no_valid_means_has_no_test():
    fit = glmcore.glm("bwt ~ 0 + race + age", BIRTHS, "gamma")
    assert np.isnan(anova(fit)["pvalue"]).tolist() == [True, False]


def test_a_model_without_terms_has_an_empty_table():
    for test in TESTS:
        assert anova(low_weight("1"), test=test).n_rows == drop1(low_weight("1"), test=test).n_rows == 0


def test_fits_with_their_own_thetas_compare_likelihoods():
    small, big = (
        glmcore.glm(f"Days ~ {x}", QUINE, "negative_binomial") for x in ("Eth + Age", "Eth * Age + Sex + Lrn")
    )
    close(anova(small, big)["statistic"], 13.1130841)  # anova(glm.nb(...), glm.nb(...))


def test_multinomial_matches_nnet():
    fit = satisfaction("Infl + Type + Cont")  # deviance(multinom(..., weights=Freq, reltol=1e-15))
    assert list(anova(fit)["df"]) == [4, 6, 2]
    close(anova(fit)["deviance"], -np.diff([3648.87762, 3542.50626, 3486.1436, 3470.08387]))
    close(drop1(fit)["deviance"], np.array([3579.20132, 3532.31079, 3486.1436]) - 3470.08387)
    for test in ("score", "wald"):
        close(anova(satisfaction("Infl + Type"), fit, test=test)["statistic"], drop1(fit, test=test)["statistic"][2])
        close(anova(fit, test=test)["statistic"][2], drop1(fit, test=test)["statistic"][2])


def test_robust_fits_take_wald_tests():
    fit = low_weight("age + race + smoke").robust("HC3")
    close(drop1(fit)["pvalue"][[0, 2]], fit.pvalues[[1, 4]])
    close(anova(fit)["pvalue"][2], fit.pvalues[4])
    close(anova(low_weight("age + race"), fit)["pvalue"], fit.pvalues[4])
    for call in (lambda: anova(fit, test="lrt"), lambda: drop1(fit, test="score"), lambda: glmcore.step(fit)):
        with pytest.raises(InputError, match="robust"):
            call()
    with pytest.raises(InputError, match="larger fit's covariance"):
        anova(low_weight("age").robust(), low_weight("age + race"))


def test_too_few_clusters_give_no_test():
    fit = glmcore.glm("y ~ x + g", counts(levels=6), "poisson").robust(cluster=counts()["h"])
    assert np.isnan(drop1(fit)["pvalue"]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: glmcore.glm("low ~ age", BIRTHS[1:], "binomial"), "different rows: 188 and 189"),
        (lambda: glmcore.glm("low ~ age", BIRTHS[::-1], "binomial"), "different rows"),
        (lambda: glmcore.glm("smoke ~ age", BIRTHS, "binomial"), "response, weights or offset"),
        (lambda: glmcore.glm("low ~ age", BIRTHS, "binomial", link="probit"), "families or links"),
        (lambda: glmcore.glm("low ~ age", BIRTHS.assign(age=BIRTHS["ftv"]), "binomial"), "not nested"),
        (lambda: low_weight("smoke"), "not nested.*'smoke'"),
        (lambda: "lrt", "not a str"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        anova(low_weight("age + lwt"), other())
