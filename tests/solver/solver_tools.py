"""Data and outside answers for the solver's tests."""

import warnings

import mpmath
import numpy as np

import glmcore


def quiet_fit(*args, **keywords):
    """For tests that look at a fit's flags rather than its warnings."""
    with warnings.catch_warnings(action="ignore", category=glmcore.GLMWarning):
        return glmcore.fit(*args, **keywords)


def counts(n=200, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, rng.poisson(np.exp(0.5 + X @ rng.normal(size=p) / (2 * p**0.5))).astype(float)


def outcomes(n=200, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, (rng.logistic(size=n) < X @ rng.normal(size=p) / p**0.5).astype(float)


def dummies(codes):
    return (codes[:, None] == np.unique(codes)[1:]).astype(float)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def assert_same_fit(first, second, tolerance=3e-6):
    assert np.array_equal(first.aliased, second.aliased)
    assert np.array_equal(first.separated, second.separated)
    finite = np.isfinite(second.coef)
    assert np.array_equal(first.coef[~finite], second.coef[~finite], equal_nan=True)
    assert (np.abs(first.coef[finite] - second.coef[finite]) <= tolerance * second.se[finite]).all()
    np.testing.assert_allclose(first.se, second.se, rtol=tolerance)
    np.testing.assert_allclose(first.deviance, second.deviance, rtol=1e-9)


def exact_canonical_fit(X, y, family, start=None, weights=None, offset=None, steps=6):
    """Coefficients and standard errors by Newton's method in 80 digits. X includes any intercept."""
    mean, variance = {
        "gaussian": (lambda eta: eta, lambda mu: 1),
        "poisson": (mpmath.exp, lambda mu: mu),
        "binomial": (mpmath.sigmoid, lambda mu: mu * (1 - mu)),
    }[family]
    n, p = X.shape
    weights, offset = (
        np.full(n, usual) if given is None else given for given, usual in ((weights, 1.0), (offset, 0.0))
    )
    with mpmath.workdps(80):
        A, coef = mpmath.matrix(X.tolist()), mpmath.matrix([0] * p if start is None else list(start))
        for _ in range(2 if family == "gaussian" else steps):
            mu = [mean(eta + float(shift)) for eta, shift in zip(A * coef, offset, strict=True)]
            left = [float(value) - m for value, m in zip(y, mu, strict=True)]
            scaled = mpmath.matrix(
                [[A[i, j] * float(weights[i]) * variance(mu[i]) for j in range(p)] for i in range(n)]
            )
            inverse = (A.T * scaled) ** -1
            coef += inverse * (A.T * mpmath.matrix([float(w) * r for w, r in zip(weights, left, strict=True)]))
        dispersion = mpmath.fdot(weights.tolist(), [r * r for r in left]) / (n - p) if family == "gaussian" else 1
        return np.array(list(coef), float), np.array([mpmath.sqrt(inverse[j, j] * dispersion) for j in range(p)], float)


def scoring_step(X, y, family, mu, weights=1.0):
    """The length in standard errors of Fisher's step from these means, and the standard errors at dispersion 1."""
    slope, variance = family.link.inverse_derivative(family.link(mu)), family.variance(mu)
    Q, R = np.linalg.qr(X * (np.sqrt(weights / variance) * slope)[:, None])
    return np.linalg.norm(Q.T @ ((y - mu) * np.sqrt(weights / variance))), np.linalg.norm(np.linalg.inv(R), axis=1)
