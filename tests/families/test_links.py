"""The links as functions, and the kernel's elementary functions as the links reach them."""

import mpmath as mp
import numpy as np
import pytest
from family_cases import LINKS, UNIT_LINKS, slope
from numpy.testing import assert_allclose, assert_array_equal

from glmcore import InputError, NegativeBinomial, Power, get_link

MEANS = np.linspace(0.03, 0.97, 25)
inf, nan = np.inf, np.nan


def spread(low, high, count=600):
    """Seeded points, even in the logarithm."""
    return np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), count))


def both_signs(x):
    return np.r_[x, -x]


def ulps(function, exact, points):
    """The error at each point, in units of the last place of the exact value."""
    with mp.workdps(50):
        wanted = [exact(mp.mpf(float(x))) for x in points]
        errors = [
            abs(float(got) - want) / np.spacing(abs(float(want)))
            for got, want in zip(function(points), wanted, strict=True)
        ]
    return np.array(errors, dtype=float)


@pytest.mark.parametrize("link", LINKS, ids=repr)
def test_a_link_agrees_with_its_inverse_and_differences(link):
    eta = link(MEANS)
    assert_allclose(link.inverse(eta), MEANS, rtol=1e-14)
    assert_allclose(link.complement(eta), 1 - MEANS, rtol=1e-13)
    assert_allclose(link.inverse_derivative(eta), slope(link.inverse, eta, 1e-5), rtol=1e-7)
    assert_allclose(link.inverse_second_derivative(eta), slope(link.inverse_derivative, eta, 1e-5), 1e-7, 1e-9)


@pytest.mark.parametrize("link", LINKS, ids=repr)
def test_a_link_keeps_shapes_and_missing_values(link):
    grid = MEANS.astype(np.float32).reshape(5, 5).T[::2]
    assert_array_equal(link(grid), link(grid.astype(float).ravel()).reshape(3, 5))
    assert isinstance(link(0.25), float)
    assert link([]).shape == (0,)
    for function in (link, link.inverse, link.inverse_derivative):
        assert np.isnan(function(nan))
    for bad in ("a", [1j]):
        with pytest.raises(InputError, match="real numbers"):
            link(bad)


def test_exp_is_within_2_ulp():
    points = np.r_[both_signs(spread(1e-20, 709)), np.linspace(-3, 3, 601), np.linspace(-745, -700, 200), 709.78]
    assert ulps(get_link("log").inverse, mp.exp, points).max() <= 2


def test_log_is_within_2_ulp():
    points = np.r_[spread(5e-324, 1e308), spread(0.3, 3), 1 + both_signs(spread(1e-15, 0.1)), np.finfo(float).max]
    assert ulps(get_link("log"), mp.log, points).max() <= 2


def test_expm1_is_within_2_ulp():
    points = np.r_[both_signs(spread(1e-300, 709)), both_signs(spread(0.01, 50)), 39.99, 40.01]
    assert ulps(get_link("log").complement, lambda x: -mp.expm1(x), points).max() <= 2


def test_log1p_is_within_3_ulp():
    link, means = NegativeBinomial(1.0, "negative_binomial").link, np.r_[spread(1e-300, 1e300), spread(0.1, 1e3)]
    assert ulps(link, lambda mu: -mp.log1p(1 / float(mu)), means).max() <= 3
    # Negative arguments are reached through cloglog, whose outer logarithm adds its own 2.
    assert ulps(get_link("cloglog"), lambda mu: mp.log(-mp.log1p(-mu)), spread(1e-300, 0.3)).max() <= 3 + 2


def test_the_mills_ratio_is_within_6_ulp():
    link, points = get_link("probit"), np.r_[0, spread(1e-6, 37), np.linspace(0, 37, 600)]

    def ratio(x):  # the two share their density, so only a product and a quotient are rounded besides
        return link.inverse(-x) / link.inverse_derivative(x)

    assert ulps(ratio, lambda x: mp.ncdf(-x) / mp.npdf(x), points).max() <= 6 + 1


def test_arccot_is_within_3_ulp():
    points = np.r_[spread(1e-300, 1e300), spread(0.1, 10), np.sqrt(2) - 1, 1, np.sqrt(2) + 1]
    # The link multiplies by 1 / pi, rounding once more.
    assert ulps(get_link("cauchit").complement, lambda x: mp.acot(x) * (1 / np.pi), points).max() <= 3 + 1


@pytest.mark.parametrize(
    ("name", "mean", "complement", "low", "high"),
    [
        ("logit", lambda x: 1 / (1 + mp.exp(-x)), lambda x: 1 / (1 + mp.exp(x)), 700, 700),
        ("probit", mp.ncdf, lambda x: mp.ncdf(-x), 37, 37),
        ("cloglog", lambda x: -mp.expm1(-mp.exp(x)), lambda x: mp.exp(-mp.exp(x)), 700, 6.5),
        ("loglog", lambda x: mp.exp(-mp.exp(-x)), lambda x: -mp.expm1(-mp.exp(-x)), 6.5, 700),
        ("cauchit", lambda x: mp.atan2(1, -x) / mp.pi, lambda x: mp.atan2(1, x) / mp.pi, 1e290, 1e290),
    ],
)
def test_both_tails_keep_their_digits(name, mean, complement, low, high):
    link, lower = get_link(name), -spread(1, low, 100)
    points = np.r_[lower, spread(1e-3, high, 100)]
    assert ulps(link.inverse, mean, points).max() < 1500  # an exponent near 700 magnifies its own rounding
    assert ulps(link.complement, complement, points).max() < 1500
    assert_allclose(link(link.inverse(lower)), lower, rtol=1e-13)


@pytest.mark.parametrize("name", UNIT_LINKS)
def test_probabilities_reach_their_limits(name):
    link = get_link(name)
    assert_array_equal(link([0, 1, -0.1, 1.1]), [-inf, inf, nan, nan])
    assert_array_equal(link.inverse([-inf, inf]), [0, 1])
    assert_array_equal(link.complement([-inf, inf]), [1, 0])
    assert_array_equal(link.inverse_derivative([-inf, -1e200, 1e200, inf]), 0)


def test_exp_and_log_at_special_values():
    link = get_link("log")
    assert_array_equal(link.inverse([-inf, -1e300, -746, -0.0, 0, 709.79, 1e300, inf]), [0, 0, 0, 1, 1, inf, inf, inf])
    assert_array_equal(link([-inf, -1, -5e-324, -0.0, 0, 1, inf]), [nan, nan, nan, -inf, -inf, 0, inf])
    assert_array_equal(link.complement([-inf, 0, 5e-324, 710, inf]), [1, 0, -5e-324, -inf, -inf])


@pytest.mark.parametrize(("k", "name"), [(0, "log"), (1, "identity"), (-1, "inverse"), (0.5, "sqrt"), (-2, "1/mu^2")])
def test_powers_with_names_are_those_links(k, name):
    assert Power(k) == get_link(name)
    assert hash(Power(k)) == hash(get_link(name))


@pytest.mark.parametrize("k", [nan, inf, "2", None])
def test_a_power_must_be_a_finite_number(k):
    with pytest.raises(InputError, match="finite number"):
        Power(k)
