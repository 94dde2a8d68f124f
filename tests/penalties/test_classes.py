"""A multinomial penalty treats the classes alike."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalty_tools import textbook

import glmcore
from glmcore import ElasticNet, Quadratic

X = textbook()[0]


def classes(count):
    latent = X @ [1.5, -0.3, 0.5, 0] + 2 * np.sin(7 * np.arange(1, 41))
    return np.searchsorted([-0.5, 1, 2][: count - 1], latent)


@pytest.mark.parametrize(
    ("count", "l1_ratio", "probabilities"),
    [  # of two rows and two classes: glmnet(X, y, "multinomial", alpha = l1_ratio, lambda = 0.03, standardize = FALSE)
        (3, 1.0, [0.18094846, 0.14465459, 0.1229467, 0.083257648]),
        (3, 0.5, [0.17913682, 0.13966699, 0.13406387, 0.091044731]),
        (3, 0.0, [0.19152045, 0.13693136, 0.1318048, 0.087568181]),
        (4, 1.0, [0.16556563, 0.14302602, 0.13294831, 0.099341891]),
        (4, 0.5, [0.17654338, 0.14570116, 0.12811056, 0.092110139]),
        (4, 0.0, [0.1958451, 0.14940039, 0.13562359, 0.095857948]),
    ],
)
def test_the_probabilities_are_glmnets(count, l1_ratio, probabilities):
    fit = glmcore.fit(X, classes(count), "multinomial", penalty=ElasticNet(0.03, l1_ratio))
    assert fit.coef.shape == (5, count - 1)
    assert_allclose(fit.predict(X[:2])[:, :2].T.ravel(), probabilities, rtol=1e-6)


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize(
    "penalty",
    [
        ElasticNet(0.002),
        ElasticNet(0.03, 0.4, factors=[0, 1, 2, 1], standardize=True),
        Quadratic([0.1, 0, 0.2, 0.1]),
        Quadratic(0.02 * np.diff(np.eye(4)) @ np.diff(np.eye(4)).T),
    ],
)
def test_the_names_of_the_classes_change_nothing(count, penalty):
    y = classes(count)
    first, second = (glmcore.fit(X, each, "multinomial", penalty=penalty) for each in (y, (y + 1) % count))
    assert_allclose(np.roll(first.fitted, 1, axis=1), second.fitted, atol=1e-6)
    assert first.edf == pytest.approx(second.edf, rel=1e-5)
    assert first.edf <= 5 * (count - 1)


def test_a_ridge_is_the_same_as_an_elastic_net_or_a_quadratic():
    ridge, quadratic = (
        glmcore.fit(X, classes(3), "multinomial", penalty=each) for each in (ElasticNet(0.1, 0), Quadratic([0.1] * 4))
    )
    assert_allclose(np.r_[ridge.coef.ravel(), ridge.edf], np.r_[quadratic.coef.ravel(), quadratic.edf], rtol=1e-5)


def test_a_path_gives_the_single_fits():
    path = glmcore.fit_path(X, classes(4), "multinomial", alphas=8, min_ratio=0.01, tol=1e-6)
    assert not path.coef[0, 1:].any() and path.coef[1, 1:].any()
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert_allclose(coef, glmcore.fit(X, classes(4), "multinomial", penalty=ElasticNet(alpha)).coef, atol=1e-5)
