"""Families without a fit: the exponential-family identities, densities and sampling."""

import numpy as np
import pytest
from family_cases import FAMILIES, slope, with_likelihood
from numpy.testing import assert_allclose
from scipy import integrate, stats

import glmcore as g

MU = np.linspace(0.1, 0.9, 9)
EDGE_CASES = (g.Tweedie(0), g.Tweedie(1), g.Tweedie(2), g.Tweedie(3), g.NegativeBinomial(np.inf))
every_family = pytest.mark.parametrize("family", FAMILIES + EDGE_CASES, ids=repr)


@every_family
def test_the_cumulant_gives_the_mean_and_variance(family):
    theta = family.canonical_parameter(MU)
    assert_allclose(slope(family.cumulant, theta), MU, rtol=1e-9)
    assert_allclose(slope(lambda t: slope(family.cumulant, t, 3e-3), theta, 3e-3), family.variance(MU), rtol=1e-6)
    assert_allclose(family.variance_derivative(MU), slope(family.variance, MU), atol=1e-9)


@every_family
def test_the_canonical_link_is_a_multiple_of_theta(family):
    link = family.canonical_link
    ratio = link.inverse_derivative(link(MU)) / family.variance(MU)
    assert_allclose(ratio, ratio[0], rtol=1e-13)


@every_family
def test_the_unit_deviance_is_its_integral(family):
    ys = [y for y in (0.0, 0.05, 0.5, 1.0, 7.0) if family.support.contains(y)]
    wanted = [2 * integrate.quad(lambda t, y=y: (y - t) / family.variance(t), 0.35, y)[0] for y in ys]
    assert_allclose(family.unit_deviance(ys, 0.35), wanted, rtol=1e-8)
    assert_allclose(family.unit_deviance(MU, MU), 0, atol=1e-30)
    near = MU * (1 + 1e-7)
    assert_allclose(family.unit_deviance(near, MU), (near - MU) ** 2 / family.variance(MU), rtol=1e-6)


@every_family
def test_residuals_follow_their_definitions(family):
    y, w = MU[::-1] ** 2, np.arange(1.0, 10)
    deviances = w * family.unit_deviance(y, MU)
    assert_allclose(family.deviance(y, MU, w), deviances.sum())
    for kind, wanted in {
        "response": y - MU,
        "pearson": (y - MU) * np.sqrt(w / family.variance(MU)),
        "working": (y - MU) * slope(family.link, MU),
        "Deviance": np.sign(y - MU) * np.sqrt(deviances),
    }.items():
        assert_allclose(family.residuals(y, MU, kind, w), wanted, rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "density"),
    [
        (g.Gaussian(), lambda y, mu, w, phi: stats.norm.logpdf(y, mu, np.sqrt(phi / w))),
        (g.Binomial(), lambda y, mu, w, phi: stats.binom.logpmf(np.round(w * y), w, mu)),
        (g.Poisson(), lambda y, mu, w, phi: stats.poisson.logpmf(np.round(w * y), w * mu)),
        (g.Gamma(), lambda y, mu, w, phi: stats.gamma.logpdf(y, w / phi, scale=mu * phi / w)),
        (g.Exponential(), lambda y, mu, w, phi: stats.gamma.logpdf(y, w, scale=mu / w)),
        (g.InverseGaussian(), lambda y, mu, w, phi: stats.invgauss.logpdf(y, mu * phi / w, scale=w / phi)),
    ],
)
@pytest.mark.parametrize("most", [1, 40, 5000])
def test_loglik_matches_scipy(family, density, most):
    rng, phi = np.random.default_rng(most), 1.0 if family.fixed_dispersion else 0.7
    mu, w = rng.uniform(0.05, 0.95, 200), rng.integers(1, most + 1, 200)
    y = family.sample(mu, w, phi, rng)
    assert_allclose(family.loglik(y, mu, w, phi), density(y, mu, w, phi).sum(), rtol=1e-11)
    assert family.loglik(y, mu, w * (mu < 0.5), phi) == pytest.approx(density(y, mu, w, phi)[mu < 0.5].sum())


@pytest.mark.parametrize("theta", [0.01, 2.5, 1e4])
def test_negative_binomial_loglik_matches_scipy(theta):
    family, mu, w = g.NegativeBinomial(theta), np.geomspace(0.1, 1e3, 200), np.arange(200) % 3
    y = family.sample(mu, np.maximum(w, 1), rng=0)
    totals = stats.nbinom.logpmf(w * y, w * theta, theta / (theta + mu))[w > 0]  # y is the mean of w counts
    assert_allclose(family.loglik(y, mu, w), totals.sum(), rtol=1e-10)


def test_loglik_keeps_its_digits_at_huge_counts():
    assert_allclose(g.Poisson().loglik(1e15, 1e15), -0.5 * np.log(2 * np.pi * 1e15), rtol=1e-14)
    assert_allclose(g.NegativeBinomial(1e15).loglik(3, 2.0), stats.poisson.logpmf(3, 2.0), rtol=1e-13)


@pytest.mark.parametrize("family", [f for f in FAMILIES + EDGE_CASES if with_likelihood(f) is f], ids=repr)
def test_samples_have_the_family_s_moments(family):
    n, phi = 40_000, 1.0 if family.fixed_dispersion else 0.6
    y = family.sample(np.full(n, 0.4), 3, phi, rng=1)
    squares = (y - 0.4) ** 2
    assert family.support.contains(y).all()
    assert abs(y.mean() - 0.4) < 4 * y.std() / n**0.5
    assert abs(squares.mean() - phi * family.variance(0.4) / 3) < 4 * squares.std() / n**0.5
    assert family.sample(0.4, rng=5) == family.sample(0.4, rng=np.random.default_rng(5))


@pytest.mark.parametrize("family", [g.QuasiPoisson(), g.QuasiBinomial()], ids=repr)
def test_quasi_families_have_no_distribution(family):
    assert np.isnan(family.loglik(1.0, 0.5))
    with pytest.raises(g.InputError, match="cannot be sampled"):
        family.sample(0.5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: g.Poisson().deviance([1, -1], 1), "y is -1.0 at position 1"),
        (lambda: g.Gamma().loglik(0, 1), "y is 0.0"),
        (lambda: g.Binomial().unit_deviance(1, 1.5), "mu is 1.5"),
        (lambda: g.Gaussian().deviance(1, 1, -2), "weights is -2.0"),
        (lambda: g.Gaussian().deviance([1, 2], [1, 2, 3]), "matching shapes"),
        (lambda: g.Gaussian().loglik(1, 1, dispersion=0), "a positive number"),
        (lambda: g.Gaussian().loglik(1, 1, dispersion=None), "a positive number"),
        (lambda: g.Poisson().loglik(1, 1, dispersion=2), "must be 1"),
        (lambda: g.Binomial().sample(0.5, 2.5), "whole numbers"),
        (lambda: g.Gamma().sample(np.nan), "finite"),
        (lambda: g.Poisson().sample(1e30), "cannot be sampled"),
        (lambda: g.InverseGaussian().sample(0.0), "cannot be sampled"),
        (lambda: g.Poisson().residuals(1, 1, "person"), "Did you mean 'pearson'"),
        (lambda: g.NegativeBinomial().variance(1), "value of theta"),
        (lambda: g.Tweedie(None).variance(1), "value of the power"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(g.InputError, match=words):
        call()
