"""Each row of a likelihood in parts: its density, its derivatives and its moments, against mpmath and SciPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import glmcore as g
from glmcore.families.distributional import BETA_LINKS, with_parts
from glmcore.families.part_rows import PartRows, row_terms

DIGITS = 110  # enough for second differences of terms as large as 1e30
STEP = mp.mpf(10) ** -25
THETA = 2.5
POWER = 1.4

MEANS = {
    "identity": lambda eta: eta,
    "log": mp.exp,
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: 1 / mp.sqrt(eta),
    "logit": lambda eta: 1 / (1 + mp.exp(-eta)),
    "probit": mp.ncdf,
    "cloglog": lambda eta: -mp.expm1(-mp.exp(eta)),
    "loglog": lambda eta: mp.exp(-mp.exp(-eta)),
    "cauchit": lambda eta: 0.5 + mp.atan(eta) / mp.pi,
}


def poisson(y, mu, phi):
    return y * mp.log(mu) - mu - mp.loggamma(y + 1)


def negative_binomial(y, mu, phi):
    ways = mp.loggamma(y + 1 / phi) - mp.loggamma(1 / phi) - mp.loggamma(y + 1)
    return ways + y * mp.log(mu * phi) - (y + 1 / phi) * mp.log1p(mu * phi)


def known_theta(y, mu, phi):
    return negative_binomial(y, mu, 1 / mp.mpf(THETA))


def gaussian(y, mu, phi):
    return -((y - mu) ** 2 / phi + mp.log(2 * mp.pi * phi)) / 2


def gamma(y, mu, phi):
    return (mp.log(y / (mu * phi)) - y / mu) / phi - mp.loggamma(1 / phi) - mp.log(y)


def inverse_gaussian(y, mu, phi):
    return -((y - mu) ** 2 / (phi * y * mu**2) + mp.log(2 * mp.pi * phi * y**3)) / 2


def tweedie(y, mu, phi):
    """A Poisson number of gamma amounts."""
    p = mp.mpf(POWER)
    rate = mu ** (2 - p) / (phi * (2 - p))
    if y == 0:
        return -rate
    shape = (2 - p) / (p - 1)
    amounts = y / (phi * (p - 1) * mu ** (p - 1))
    peak = int(y ** (2 - p) / (phi * (2 - p)) + 0.123)  # No step of the differences changes it.
    reach = int(8 * peak**0.5) + 14
    counts = range(max(1, peak - reach), peak + reach)
    terms = ((rate * amounts**shape) ** j / (mp.factorial(j) * mp.gamma(j * shape)) for j in counts)
    return mp.log(mp.fsum(terms) / y) - rate - amounts


def beta(y, mu, phi):
    a = mu / phi
    b = (1 - mu) / phi
    return (a - 1) * mp.log(y) + (b - 1) * mp.log1p(-y) + mp.loggamma(1 / phi) - mp.loggamma(a) - mp.loggamma(b)


@dataclass
class Likelihood:
    family: g.Family
    base: Callable  # the log density, from y, mu and the dispersion

    @property
    def is_count(self):
        return self.base in (poisson, negative_binomial, known_theta)

    def loglik(self, y, weight, *etas):
        eta = dict(zip(self.family.parts, etas, strict=True))
        mu = MEANS[self.family.link.name](eta["mean"])
        phi = mp.exp(eta.get("dispersion", 0))
        if "zero" in eta:
            extra = mp.exp(eta["zero"]) * (y == 0)
            own = mp.log(extra + mp.exp(self.base(y, mu, phi)))
            return weight * (own - mp.log1p(mp.exp(eta["zero"])))
        if "hurdle" in eta:
            if y == 0:
                return -weight * mp.log1p(mp.exp(eta["hurdle"]))
            kept = mp.log(-mp.expm1(self.base(0, mu, phi))) if self.is_count else 0
            return weight * (self.base(y, mu, phi) - kept - mp.log1p(mp.exp(-eta["hurdle"])))
        if self.base is beta:
            return weight * beta(y, mu, phi)
        if self.is_count:  # The response is the mean of as many counts as its weight.
            return self.base(weight * y, weight * mu, phi / weight)
        return self.base(y, mu, phi / weight)

    def exact(self, y, weight, etas):
        """The value, the scores and the information, by central differences."""
        parts = range(len(etas))
        with mp.workdps(DIGITS):
            row = partial(self.loglik, mp.mpf(y), mp.mpf(weight))

            def moved(sign, *which):
                return row(*(mp.mpf(etas[k]) + sign * STEP * (k in which) for k in parts))

            value = moved(0)
            sides = [(moved(1, k), moved(-1, k)) for k in parts]
            bends = [2 * value - up - down for up, down in sides]

            def pair(k, m):
                return bends[k] if k == m else (2 * value - moved(1, k, m) - moved(-1, k, m) - bends[k] - bends[m]) / 2

            scores = [(up - down) / (2 * STEP) for up, down in sides]
            return np.array([value, *scores, *(pair(k, m) / STEP**2 for k in parts for m in range(k + 1))], float)


def _with(part, family, base):
    return Likelihood(with_parts(family, **{part: "~ 1"}), base)


COUNTS = [(g.Poisson(), poisson), (g.NegativeBinomial(), negative_binomial), (g.NegativeBinomial(THETA), known_theta)]
LIKELIHOODS = {
    **{f"{part}-{base.__name__}": _with(part, family, base) for part in ("zero", "hurdle") for family, base in COUNTS},
    "hurdle-gamma": _with("hurdle", g.Gamma("log"), gamma),
    "hurdle-gamma-inverse": _with("hurdle", g.Gamma("inverse"), gamma),
    **{f"beta-{link}": Likelihood(g.Beta(link), beta) for link in BETA_LINKS},
    **{f"gaussian-{link}": _with("dispersion", g.Gaussian(link), gaussian) for link in ("identity", "log")},
    **{f"gamma-{link}": _with("dispersion", g.Gamma(link), gamma) for link in ("log", "inverse", "identity")},
    **{
        f"inverse_gaussian-{link}": _with("dispersion", g.InverseGaussian(link), inverse_gaussian)
        for link in ("log", "inverse_squared")
    },
    "tweedie": _with("dispersion", g.Tweedie(POWER), tweedie),
    "negative_binomial": _with("dispersion", g.NegativeBinomial(), negative_binomial),
}
each_likelihood = pytest.mark.parametrize("likelihood", LIKELIHOODS.values(), ids=LIKELIHOODS)


def draw_rows(likelihood, rng, n, reach):
    """Predictors up to about `reach`. Half of the responses lie near their means, and the rest anywhere."""
    family = likelihood.family
    etas = rng.uniform(-reach, reach, (len(family.parts), n))
    link = family.link.name
    if link in ("probit", "cloglog", "loglog"):  # Their tails are thin.
        etas[0] = np.arcsinh(etas[0]) * (2 if link == "probit" else 0.8)
    elif link in ("inverse", "inverse_squared", "identity"):
        etas[0] = np.exp(etas[0])
    if likelihood.base is tweedie:  # The series must stay short.
        etas[1] = np.abs(etas[1]) / 2 + (2 - POWER) * np.maximum(etas[0], 0)
    mu = family.link.inverse(etas[0])
    noise = rng.normal(size=n) * np.where(rng.random(n) < 0.5, 0.05, 2)
    if likelihood.base is beta:
        return etas, special.expit(special.logit(mu).clip(-30, 30) + noise)
    y = mu * np.exp(noise)
    y = np.floor(y) + (rng.random(n) < 0.5) if likelihood.is_count else y
    return etas, y * (rng.random(n) < 0.7) if family.support.contains(0.0) else y


def errors(likelihood, etas, y, weights):
    """Relative to each term, or to what a change in the last digit of some predictor does to it."""
    found = np.vstack(row_terms(likelihood.family._model, etas, y, weights)).T
    rows = zip(y, np.ones(len(y)) if weights is None else weights, etas.T, strict=True)
    exact = np.array([likelihood.exact(*row) for row in rows])
    parts = len(etas)
    scores = np.abs(exact[:, 1 : 1 + parts])
    later, earlier = np.tril_indices(parts)
    own = np.abs(exact[:, 1 + parts :][:, later == earlier])
    sizes = own + scores
    floor = np.column_stack([1 + scores.sum(axis=1), sizes, np.sqrt(sizes[:, later] * sizes[:, earlier])])
    if likelihood.family.link.name in ("inverse", "inverse_squared", "identity"):
        floor[:, 0] = 1 + scores[:, 0] * etas[0] + scores[:, 1:].sum(axis=1)
    return np.abs(found - exact) / (np.abs(exact) + floor + 1e-4), found, exact


@each_likelihood
@pytest.mark.parametrize(("reach", "is_weighted"), [(2, False), (8, True), (25, False)])
def test_values_and_derivatives_match_mpmath(likelihood, reach, is_weighted):
    rng = np.random.default_rng(reach)
    n = 3 if likelihood.base is tweedie else 6
    etas, y = draw_rows(likelihood, rng, n, reach)
    weights = rng.integers(1, 5, n).astype(float) if is_weighted else None
    assert errors(likelihood, etas, y, weights)[0].max() < 1e-9


def _at(likelihood, eta, y):
    etas = np.repeat(np.array(eta, float)[:, None], len(y), axis=1)
    return row_terms(likelihood.family._model, etas, np.asarray(y, float), None)


def _usual_eta(family):
    return [float(family.link(0.6)), *({"dispersion": -1.6}.get(part, 0.4) for part in family.parts[1:])]


def _nodes(likelihood):
    """Responses and their measures: every likely count, or a fine grid on a scale that has no ends."""
    if likelihood.is_count:
        return np.arange(80.0), np.ones(80)
    t, step = np.linspace(-30, 30, 3001, retstep=True)
    if likelihood.base is gaussian:
        return t, np.full(len(t), step)
    if likelihood.base is beta:
        return special.expit(t), special.expit(t) * special.expit(-t) * step
    y = np.exp(t[t < 5])
    return (np.r_[0, y], np.r_[1, y * step]) if likelihood.family.support.contains(0.0) else (y, y * step)


@each_likelihood
def test_the_density_has_unit_mass_and_the_stated_moments(likelihood):
    eta = _usual_eta(likelihood.family)
    y, measure = _nodes(likelihood)
    terms = _at(likelihood, eta, y)
    mass = np.exp(terms.loglik) * measure
    rows = PartRows(likelihood.family, np.array(eta)[:, None])
    assert_allclose(mass.sum(), 1, rtol=1e-10)
    assert_allclose(rows.mean, mass @ y, rtol=1e-10)
    assert_allclose(rows.variance, mass @ (y - mass @ y) ** 2, rtol=1e-10)
    assert_allclose(rows.slopes()[:, 0], terms.scores @ (mass * y), atol=1e-10)
    # Bartlett's identities: a score has mean 0, and its variance is the expected information.
    assert_allclose(terms.scores @ mass, 0, atol=1e-10)
    assert_allclose(terms.information @ mass, (terms.scores * mass) @ terms.scores.T, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("beta-logit", lambda mu, phi: stats.beta(mu / phi, (1 - mu) / phi)),
        ("gaussian-identity", lambda mu, phi: stats.norm(mu, phi**0.5)),
        ("gamma-log", lambda mu, phi: stats.gamma(1 / phi, scale=mu * phi)),
        ("inverse_gaussian-log", lambda mu, phi: stats.invgauss(mu * phi, scale=1 / phi)),
        ("negative_binomial", lambda mu, phi: stats.nbinom(1 / phi, 1 / (1 + mu * phi))),
    ],
)
def test_the_dispersion_means_what_it_does_in_scipy(name, distribution):
    likelihood = LIKELIHOODS[name]
    eta = _usual_eta(likelihood.family)
    known = distribution(0.6, np.exp(eta[1]))
    y = known.ppf([1e-9, 0.1, 0.5, 0.9, 1 - 1e-9])
    assert_allclose(_at(likelihood, eta, y).loglik, (known.logpmf if likelihood.is_count else known.logpdf)(y), 1e-11)


@each_likelihood
def test_a_row_does_not_depend_on_its_neighbours(likelihood):
    """The kernel takes short cuts where a tile has one dispersion, no weights or only small counts."""
    rng = np.random.default_rng(3)
    etas, y = draw_rows(likelihood, rng, 700, 3)
    etas[-1, :300] = etas[-1, 0]
    weights = np.r_[np.ones(600), rng.integers(0, 4, 100)]
    order = rng.permutation(len(y))
    model = likelihood.family._model
    together = np.vstack(row_terms(model, etas, y, weights))
    shuffled = np.vstack(row_terms(model, etas[:, order], y[order], weights[order]))
    assert_allclose(together[:, order], shuffled, rtol=1e-10, atol=1e-11)
    assert not together[:, weights == 0].any()


COUNTED = np.array([0.0, 1, 2, 7, 40, 300])


@pytest.mark.parametrize(
    ("name", "eta", "expected"),
    [
        ("zero-poisson", [1, -np.inf], stats.poisson.logpmf(COUNTED, np.e)),
        ("zero-negative_binomial", [1, -np.inf, -np.inf], stats.poisson.logpmf(COUNTED, np.e)),
        ("zero-negative_binomial", [1, -np.inf, 0], stats.geom.logpmf(COUNTED + 1, special.expit(-1))),
        ("negative_binomial", [1, -np.inf], stats.poisson.logpmf(COUNTED, np.e)),
        ("zero-poisson", [1, np.inf], [0.0]),
        ("zero-negative_binomial", [-np.inf, 0.3, 0], [0.0]),
        ("hurdle-poisson", [1, -np.inf], [0.0]),
        ("hurdle-poisson", [-np.inf, 0], np.log([0.5, 0.5])),
        ("hurdle-negative_binomial", [-np.inf, 0, 1], np.log([0.5, 0.5])),
        ("hurdle-negative_binomial", [-np.inf, 0, -np.inf], np.log([0.5, 0.5])),
    ],
)
def test_an_infinite_predictor_gives_the_simpler_distribution(name, eta, expected):
    terms = _at(LIKELIHOODS[name], eta, COUNTED[: len(expected)])
    assert_allclose(terms.loglik, expected, rtol=1e-12, atol=1e-14)
    assert np.isfinite(terms.pairs).all()
    assert not terms.scores[np.isinf(eta)].any()
