"""Batches under Firth's penalty: the kernel makes the fits and their tests, unless a far row may give another peak."""

import numpy as np
import pytest
from batch_tools import count_solver_calls, draw, quietly
from numpy.testing import assert_allclose

import glmcore

FIRTH = {"penalty": glmcore.Firth()}
ROWS, FITS = 60, 40


def batch_of(kind, family, sample):
    """With weights of 0, an offset and gaps, none of which may count as far."""
    rng = np.random.default_rng(0)
    n = ROWS * FITS if kind == "groups" else ROWS
    X = sample(rng, (n, 2))
    eta = 2 * np.tanh(X[:, 0])
    options = {"weights": np.arange(n) % 7 > 0, "offset": np.arange(n) % 2 / 4, "missing": "drop", **FIRTH}
    X[0] = 1e4
    X[1] = np.nan
    if kind == "groups":
        return quietly(glmcore.fit_groups, X, draw(rng, family, eta), rng.integers(FITS, size=n), family, **options)
    if kind == "scan":
        return quietly(glmcore.scan, X, draw(rng, family, eta), sample(rng, (n, FITS)), family, **options)
    return quietly(
        glmcore.fit_many, X, np.column_stack([draw(rng, family, eta) for _ in range(FITS)]), family, **options
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("kind", ["responses", "groups", "scan"])
def test_the_kernel_gives_the_penalised_likelihood_ratios_of_single_fits(kind, family, monkeypatch):
    calls = count_solver_calls(monkeypatch)
    fits = batch_of(kind, family, lambda rng, shape: rng.uniform(-2, 2, shape) + [0, 5] * (shape[1] // 2))
    assert not calls
    tested = slice(-1 if kind == "scan" else 0, None)
    for k in (0, FITS - 1):
        assert_allclose(fits.statistic[k, tested], fits[k].summary(method="profile")["z"][tested], atol=1e-4)


@pytest.mark.parametrize("kind", ["responses", "groups", "scan"])
def test_heavy_tails_give_the_peak_of_a_single_fit(kind):
    fits = batch_of(kind, "binomial", lambda rng, shape: rng.standard_cauchy(shape))
    for coef, fit in zip(fits.coef, fits, strict=True):
        assert_allclose((coef - fit.coef) / fit.se, 0, atol=1e-3)
