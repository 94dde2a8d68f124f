import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalty_tools import draw, textbook
from scipy import interpolate, sparse

import glmcore
from glmcore import InputError, Quadratic


def differences(size, order):
    steps = np.diff(np.eye(size), order, axis=0)
    return steps.T @ steps


def test_against_mgcv():
    """gam(k ~ X, family=poisson, paraPen=list(X=list(P, sp=40))) in mgcv 1.8: coef, Vp, edf and AIC."""
    X, _, k, _ = textbook()
    fit = glmcore.fit(X, k, "poisson", penalty=Quadratic(differences(4, 1) / 10))
    assert_allclose(fit.coef, [0.358258814, 0.623067253, -0.101454263, 0.201849088, 0.00215836732], atol=1e-7)
    assert_allclose(fit.se, [0.217865539, 0.16102164, 0.0560104871, 0.163640514, 0.184163382], rtol=1e-6)
    assert_allclose([fit.edf, fit.aic], [4.51887938, 120.057185], rtol=1e-6)
    assert np.isnan(fit.pvalues).tolist() == [False, True, True, True, True]
    for ask in (glmcore.drop1, glmcore.Fit.robust, lambda f: f.conf_int(method="profile")):
        with pytest.raises(InputError, match="without a penalty"):
            ask(fit)


def test_shrinking_many_levels_has_its_closed_form():
    rng = np.random.default_rng(0)
    codes, x = rng.permutation(400) % 60, rng.normal(size=400)
    y = np.sin(codes) + x + rng.normal(size=400)
    diagonal = np.r_[0, np.full(60, 0.01)]
    table = pd.DataFrame({"x": x, "g": pd.Categorical(codes)})
    fit = glmcore.fit(table, y, penalty=Quadratic(sparse.diags_array(diagonal), all_levels=True))
    design = np.column_stack([np.ones(400), x, np.eye(60)[codes]])
    inverse = np.linalg.inv(design.T @ design + 400 * np.diag(np.r_[0, diagonal]))
    edf = np.trace(inverse @ design.T @ design)
    assert_allclose(fit.coef, inverse @ design.T @ y, atol=1e-9)
    assert fit.edf == pytest.approx(edf)
    assert_allclose(fit.cov, inverse * ((y - fit.fitted) ** 2).sum() / (400 - edf), atol=1e-10)


@pytest.mark.parametrize("strength", [1e6, 1e12])
def test_a_stiff_spline_is_a_line_and_its_constant_is_aliased(strength):
    X, y = draw(n=300, p=1)
    x = X[:, 0] / 10
    basis = interpolate.BSpline.design_matrix(x, np.linspace(-0.8, 0.8, 17), 3).toarray()
    with pytest.warns(glmcore.AliasingWarning, match="x12"):
        fit = glmcore.fit(basis, y, "binomial", penalty=Quadratic(strength * differences(13, 2)))
    assert_allclose(fit.fitted, glmcore.fit(X, y, "binomial").fitted, atol=1e-5)
    assert fit.edf == pytest.approx(2, abs=1e-4)


def test_a_multiple_of_the_identity_is_a_ridge_for_every_class():
    X, counts = draw("poisson", "log")
    fits = [
        glmcore.fit(X, counts.clip(0, 2), "multinomial", penalty=penalty)
        for penalty in (Quadratic(0.1 * np.eye(8)), glmcore.ElasticNet(0.1, 0), Quadratic(0.1 * np.eye(8) + 1e-12))
    ]
    for other in fits[1:]:
        assert_allclose(other.coef, fits[0].coef, atol=1e-6)
        assert other.edf == pytest.approx(fits[0].edf)


def test_separation_along_a_free_direction_is_an_error():
    X, _ = draw(n=40, p=2)
    with pytest.raises(glmcore.ConvergenceError, match="diagonal of P"):
        glmcore.fit(X, X.sum(axis=1) > 0, "binomial", penalty=Quadratic(differences(2, 1)))


@pytest.mark.parametrize(
    ("P", "words"),
    [
        ([[1, 2], [2, 1]], "negative eigenvalue"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([1, -1], "position 1"),
        (np.ones((2, 3)), "square"),
        (np.eye(3), "besides the intercept"),
    ],
)
def test_bad_matrices(P, words):
    with pytest.raises(InputError, match=words):
        glmcore.fit(*draw(p=2), "binomial", penalty=Quadratic(P))
