"""Naming families and links, and their life as values."""

import copy
import pickle

import numpy as np
import pytest
from family_cases import FAMILIES, LINKS, NEGATIVE_BINOMIAL_CANONICAL

import glmcore as g
from glmcore import InputError, get_family, get_link

VALUES = (
    *FAMILIES,
    NEGATIVE_BINOMIAL_CANONICAL,
    g.Multinomial(),
    g.Binomial("probit", success="case"),
    g.Gamma(g.Power(0.25)),
    g.NegativeBinomial(),
    g.NegativeBinomial([1.0, 2.0]),
    g.Tweedie(None),
)


@pytest.mark.parametrize(
    ("name", "kind", "link"),
    [
        ("gaussian", g.Gaussian, "identity"),
        (" Binomial ", g.Binomial, "logit"),
        ("POISSON", g.Poisson, "log"),
        ("Gamma", g.Gamma, "inverse"),
        ("exponential", g.Exponential, "negative_inverse"),
        ("inverse.gaussian", g.InverseGaussian, "inverse_squared"),
        ("Negative Binomial", g.NegativeBinomial, "log"),
        ("tweedie", g.Tweedie, "log"),
        ("quasipoisson", g.QuasiPoisson, "log"),
        ("quasibinomial", g.QuasiBinomial, "logit"),
        ("multinomial", g.Multinomial, "logit"),
    ],
)
def test_names_give_families_with_their_default_links(name, kind, link):
    family = get_family(name)
    assert family == kind() == get_family(kind) == get_family(family.name, link.upper())
    assert family.link.name == link


def test_links_take_r_s_spellings():
    assert get_link("1/mu^2") == get_link("1 / MU^2") == get_link("inverse-squared")
    assert get_family("binomial", "CLogLog") == g.Binomial().with_link("cloglog") != g.Binomial()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: get_family("poison"), "Did you mean 'poisson'"),
        (lambda: get_family("binomial", "probti"), "Did you mean 'probit'"),
        (lambda: get_family(3), "not int"),
        (lambda: get_family(g.Gamma("log"), "identity"), "only once"),
        (lambda: get_family("gamma", g.Power), "instance"),
        (lambda: get_family("gamma", np.log), "Unknown link"),
        (lambda: get_family("poisson", "negative_binomial"), "finite theta"),
        (lambda: g.NegativeBinomial(link="negative_binomial"), "finite theta"),
        (lambda: get_family("multinomial", "probit"), "only the logit"),
        (lambda: g.Binomial(g.Multinomial().link), "only the multinomial"),
        *((lambda t=theta: g.NegativeBinomial(t), "theta must be") for theta in (0, -1, np.nan, "2", [[1.0]])),
        *((lambda p=power: g.Tweedie(p), "power must be") for power in (0.5, -1, np.nan, np.inf, "log")),
    ],
)
def test_bad_names_and_parameters_are_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()


@pytest.mark.parametrize("family", VALUES, ids=repr)
def test_a_family_is_an_immutable_value(family):
    for twin in (pickle.loads(pickle.dumps(family)), copy.deepcopy(family), eval(repr(family), vars(g))):
        assert twin == family
        assert hash(twin) == hash(family)
    assert sum(other == family for other in VALUES) == 1
    with pytest.raises(AttributeError, match="immutable"):
        family.link = "log"
    with pytest.raises(AttributeError, match="immutable"):
        del family.support


def test_an_array_of_thetas_cannot_be_changed():
    thetas = np.array([1.0, 2.0])
    family = g.NegativeBinomial(thetas)
    thetas[0] = 5
    assert family.theta[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        family.theta[0] = 5


def test_a_family_pickles_after_it_has_reached_the_kernel():
    family = g.Gamma("log")
    g.fit(np.arange(4.0), [1, 3, 2, 5], family)
    assert pickle.loads(pickle.dumps(family)).variance(3.0) == family.variance(3.0) == 9


@pytest.mark.parametrize("link", LINKS, ids=repr)
def test_a_link_is_an_immutable_value(link):
    assert pickle.loads(pickle.dumps(link)) == link
    for name in ("code", "k"):
        with pytest.raises(AttributeError):
            setattr(link, name, 0)


@pytest.mark.parametrize("kind", [g.NegativeBinomial, g.InverseGaussian, g.QuasiPoisson])
def test_a_class_name_names_its_family(kind):
    assert get_family(kind.__name__) == kind()


def test_other_common_spellings():
    assert (get_family("quasi-binomial"), get_family("Normal")) == (g.QuasiBinomial(), g.Gaussian())
