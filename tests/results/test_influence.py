import numpy as np
import pytest
from results_tools import at_boundary, close, counts, dummies, menarche, quietly, seizures, timber
from scipy import sparse

import glmcore

MEASURES = ("leverage", "cooks_distance", "standardized", "studentized")


# hatvalues(m)[17], cooks.distance, rstandard, rstudent; dfbeta(m)[17, ]
@pytest.mark.parametrize(
    ("model", "measures", "dfbeta"),
    [
        (
            seizures,
            [0.033401722, 0.053932991, -2.8395204, -2.8287963],
            [-0.014034378, -0.00075952321, 0.017825189, 0.036949134],
        ),
        (menarche, [0.095691004, 0.028100199, -0.71464728, -0.71601109], [0.052955012, -0.0045293785]),
        # R's signs are opposite under this decreasing link, but its refit moves by 0.0076, 0.00029, -0.00016.
        (timber, [0.14224732, 0.15223383, 1.511997, 1.4812434], [0.0068023959, 0.00025808986, -0.00014089581]),
    ],
)
def test_measures_match_r(model, measures, dfbeta):
    found = glmcore.influence(model())
    close([getattr(found, name)[16] for name in MEASURES], measures)
    close(found.dfbeta[16], dfbeta)


def test_gaussian_dfbeta_is_the_exact_change():
    data = counts(30)
    fit = glmcore.glm("y ~ x + g", data, weights="w")
    without = [glmcore.glm("y ~ x + g", data.drop(i), weights="w").coef for i in range(30)]
    close(glmcore.influence(fit).dfbeta, fit.coef - without)


def test_codes_and_sparse_columns_equal_dummies():
    data = counts(1500, levels=150)
    X = dummies(data, ["x", "g", "h"])
    want = glmcore.influence(glmcore.fit(X, data["y"], "poisson"))
    close(want.leverage.sum(), X.shape[1] + 1)
    for given in (sparse.csr_array(X), data[["x", "g", "h"]]):
        found = glmcore.influence(glmcore.fit(given, data["y"], "poisson"))
        for name in (*MEASURES, "dfbeta"):
            close(getattr(found, name), getattr(want, name), atol=1e-7)


def test_a_weighted_row_is_one_of_its_repeats_and_idle_rows_are_nan():
    data = counts()
    data.loc[:4, "x"], data.loc[5:9, "w"] = np.nan, 0
    repeats = data["f"] * (data.index >= 10)
    found = glmcore.influence(quietly(glmcore.glm, "y ~ x + g", data, weights="w", freq_weights="f"))
    want = glmcore.influence(glmcore.glm("y ~ x + g", data.loc[data.index.repeat(repeats)], weights="w"))
    for name in (*MEASURES, "dfbeta"):
        close(getattr(found, name).repeat(repeats, axis=0), getattr(want, name))
        assert np.isnan(getattr(found, name)[repeats == 0]).all()


def test_separated_rows_have_no_influence_and_aliased_columns_no_dfbeta():
    data = counts()
    kept = (data["g"] != 3).to_numpy()
    data["y"] *= kept
    found = glmcore.influence(quietly(glmcore.glm, "y ~ x + I(2 * x) + g", data, "poisson"))
    want = glmcore.influence(glmcore.glm("y ~ x + g", data[kept], "poisson"))
    close(found.studentized[kept], want.studentized)
    close(found.dfbeta[kept][:, [0, 1, 3, 4]], want.dfbeta)
    assert np.isnan(found.dfbeta[:, [2, 5]]).all()
    assert not any(found[name][~kept].any() for name in MEASURES)


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("poisson", "sqrt"), ("gamma", "inverse")])
@pytest.mark.parametrize("n", [20, 400, 60_000])
def test_a_row_of_leverage_one_has_no_other_measure(family, link, n):
    data = counts(n).assign(y=lambda d: d["y"] + 1, lone=np.arange(n) == 0)
    found = glmcore.influence(glmcore.glm("y ~ z + lone", data, family, link=link))
    close([found[name][0] for name in MEASURES], [1, np.nan, np.nan, np.nan], 0, 0)


def test_refusals():
    with pytest.raises(glmcore.InputError, match="edge"):
        glmcore.influence(at_boundary())
    with pytest.raises(glmcore.InputError, match="not a ndarray"):
        glmcore.influence(np.ones(3))


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_classes_have_the_binomials_influence(family):
    data = counts().assign(y=lambda d: d["y"] > 3)
    binomial = glmcore.glm("y ~ x + g", data, "binomial")
    found, want = map(glmcore.influence, (glmcore.glm("y ~ x + g", data, family), binomial))
    for name in MEASURES:
        close(getattr(found, name), np.abs(getattr(want, name)), 1e-5)
    one_step = want.dfbeta[:, 1] * binomial.residuals("pearson") / binomial.residuals("deviance")  # R's has the latter.
    close(found.dfbeta.reshape(400, -1)[:, int(family == "multinomial")], one_step, 1e-5, 1e-8)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_classes_have_leverages_that_add_up_to_the_rank_and_dfbeta_near_a_refits(family):
    data = counts().assign(y=lambda d: np.digitize(d["y"], [2, 5]))
    fit = glmcore.glm("y ~ x + z", data, family)
    found = glmcore.influence(fit)
    close(found.leverage.sum(), fit.coef.size, 1e-5)
    for row in (0, int(found.cooks_distance.argmax())):
        change = fit.coef - glmcore.glm("y ~ x + z", data.drop(row), family).coef
        assert np.abs(found.dfbeta[row] - change).max() < 0.03 * np.abs(change).max()
