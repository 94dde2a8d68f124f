"""Users' own links and families give what the built-in ones give."""

import pickle

import numpy as np
import pytest
from family_cases import simulate
from numpy.testing import assert_allclose
from scipy import special, stats

import glmcore as g


class Probit(g.Link):
    mean_range = (0, 1)

    def __call__(self, mu):
        return special.ndtri(mu)

    def inverse(self, eta):
        return special.ndtr(eta)

    def inverse_derivative(self, eta):
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)


class FullProbit(Probit):
    def inverse_second_derivative(self, eta):
        return -eta * self.inverse_derivative(eta)

    def complement(self, eta):
        return special.ndtr(-eta)


class Reciprocal(g.Link):
    mean_range = (0, np.inf)

    def __call__(self, mu):
        return 1 / mu

    def inverse(self, eta):
        return 1 / eta

    def inverse_derivative(self, eta):
        return -1 / eta**2


class Counts(g.Family):
    support, mean_range, fixed_dispersion = (0, np.inf), (0, np.inf), True

    def variance(self, mu):
        return mu

    def unit_deviance(self, y, mu):
        return 2 * special.kl_div(y, mu)


class FullCounts(Counts):
    def variance_derivative(self, mu):
        return 1.0

    def loglik(self, y, mu, weights=None, dispersion=1.0):
        return stats.poisson.logpmf(np.round(y * weights), mu * weights).sum()


class Amounts(g.Family):
    support, mean_range, fixed_dispersion = g.Interval(0, np.inf, open_low=True), (0, np.inf), False

    def variance(self, mu):
        return mu**2

    def unit_deviance(self, y, mu):
        return 2 * (y / mu - 1 - np.log(y / mu))


PAIRS = [
    (g.Binomial(Probit()), g.Binomial("probit")),
    (g.Binomial(FullProbit()), g.Binomial("probit")),
    (g.Gamma(Reciprocal()), g.Gamma()),
    (g.Gaussian(FullProbit()), g.Gaussian("probit")),
    (Counts(), g.Poisson()),
    (Counts("sqrt"), g.Poisson("sqrt")),
    (FullCounts("identity"), g.Poisson("identity")),
    (FullCounts(FullProbit()), g.Poisson("probit")),
    (Amounts(), g.Gamma("log")),
    (Amounts(Reciprocal()), g.Gamma()),
]


@pytest.mark.parametrize("n", [150, 60_000])
@pytest.mark.parametrize(("own", "built_in"), PAIRS)
def test_own_models_give_the_built_in_result(own, built_in, n):
    X, y, w = simulate(built_in, n)
    got, want = (g.fit(X, y, family, weights=w) for family in (own, built_in))
    assert_allclose((got.coef - want.coef) / want.se, 0, atol=2e-6)
    for member in ("se", "deviance", "null_deviance", "dispersion", "fitted"):
        assert_allclose(getattr(got, member), getattr(want, member), rtol=2e-6, err_msg=member)
    for kind in ("deviance", "pearson", "working", "response"):
        assert_allclose(got.residuals(kind), want.residuals(kind), atol=1e-5)
        assert_allclose(own.residuals(y, want.fitted, kind, w), want.residuals(kind), atol=1e-6)
    assert_allclose(got.aic, np.nan if type(own) in (Counts, Amounts) else want.aic, rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(got)).predict(X[:5]), want.fitted[:5], rtol=1e-6)


@pytest.mark.parametrize(("own", "built_in"), [PAIRS[0], PAIRS[1], PAIRS[4]])
def test_own_models_find_separation(own, built_in):
    X, y, w = simulate(built_in)
    X[:, 2], y[:10] = np.arange(len(y)) < 10, 0
    with pytest.warns(g.SeparationWarning):
        got, want = (g.fit(X, y, family, weights=w) for family in (own, built_in))
    assert got.coef[3] == -np.inf
    assert_allclose(got.coef, want.coef, atol=1e-6)


class Mistake(Exception):
    pass


@pytest.mark.parametrize("n", [100, 60_000])
@pytest.mark.parametrize(
    "method",
    ["__call__", "inverse", "inverse_derivative", "inverse_second_derivative", "complement",
     "variance", "variance_derivative", "unit_deviance"],
)  # fmt: skip
def test_an_exception_reaches_the_caller_intact(method, n):
    mistake = Mistake("mine")

    def fail(*_):
        raise mistake

    base = FullCounts if hasattr(g.Family, method) and method != "__call__" else FullProbit
    broken = type("Broken", (base,), {method: fail})()
    X, y, w = simulate(g.Binomial(), n)
    with pytest.raises(Mistake) as caught:
        g.fit(X, y, broken if base is FullCounts else g.Binomial(broken), weights=w)
    assert caught.value is mistake
    assert any(entry.name == "fail" for entry in caught.traceback)
    assert np.isfinite(g.fit(X, y, FullCounts(FullProbit()), weights=w).se).all()


def test_a_family_may_set_its_support_when_it_is_made():
    class Capped(Counts):
        def __init__(self, cap):
            self.support, self.mean_range = (0, cap), (0, np.inf)

    with pytest.raises(g.InputError, match=r"\[0, 3\]"):
        g.fit(np.arange(4.0), [1, 3, 2, 5], Capped(3))


@pytest.mark.parametrize("missing", ["support", "mean_range", "fixed_dispersion"])
def test_a_family_must_describe_itself(missing):
    members = {name: value for name, value in vars(Counts).items() if name != missing and not name.startswith("_")}
    with pytest.raises(g.InputError, match=f"must set {missing}"):
        g.fit(np.arange(4.0), [1, 3, 2, 5], type("Vague", (g.Family,), members)())


def test_a_link_must_reach_the_family_s_means():
    with pytest.raises(g.InputError, match="must set mean_range"):
        g.Poisson(type("Vague", (Probit,), {"mean_range": None})())
    with pytest.raises(g.InputError, match="Choose another link"):
        g.fit(
            np.arange(4.0), [1, 3, 2, 5], "poisson", link=type("Below", (Reciprocal,), {"mean_range": (-np.inf, 0)})()
        )
    with pytest.raises(g.InputError, match="means below 1"):
        g.fit(np.arange(4.0), [1, 3, 2, 5], "poisson", link="logit")
