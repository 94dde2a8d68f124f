"""The distributions of the likelihoods in parts, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmcore
from glmcore import InputError
from glmcore.families.distributional import with_parts

CASES = [
    ("poisson", "zero"),
    ("poisson", "hurdle"),
    ("negative_binomial", "zero"),
    ("negative_binomial", "hurdle"),
    ("negative_binomial", "dispersion"),
    ("gamma", "hurdle"),
    ("gamma", "dispersion"),
    ("gaussian", "dispersion"),
    ("inverse_gaussian", "dispersion"),
    ("beta", "dispersion"),
]
LAWS = {
    "poisson": lambda mu, phi: stats.poisson(mu),
    "negative_binomial": lambda mu, phi: stats.nbinom(1 / phi, 1 / (1 + phi * mu)),
    "gamma": lambda mu, phi: stats.gamma(1 / phi, scale=mu * phi),
    "gaussian": lambda mu, phi: stats.norm(mu, phi**0.5),
    "inverse_gaussian": lambda mu, phi: stats.invgauss(mu * phi, scale=1 / phi),
    "beta": lambda mu, phi: stats.beta(mu / phi, (1 - mu) / phi),
}


def family_of(name, part):
    return with_parts(glmcore.get_family(name, None if name == "beta" else "log"), **{part: "~ 1"})


def steps(name, y, mean, dispersion=None, zero=0.0, hurdle=None):
    """P(Y < y), P(Y <= y), and the density at y."""
    law = LAWS[name](mean, dispersion)
    is_count = hasattr(law.dist, "pmf")
    share = 1 - zero if hurdle is None else hurdle / law.sf(0)
    at = 1 - share * law.sf(y)
    is_zero = (y == 0) & (name != "gaussian")
    before = np.where(is_zero, 0, 1 - share * law.sf(y - is_count))
    return before, at, np.where(is_zero, at, share * (law.pmf if is_count else law.pdf)(y))


def simulated(name, part, n):
    rng = np.random.default_rng(3)
    x, z = rng.uniform(-1, 1, (2, n))
    family = family_of(name, part)
    mu = stats.logistic.cdf(x) if name == "beta" else np.exp(0.5 + 2 * x)
    values = {"zero": stats.logistic.cdf(z - 1), "hurdle": stats.logistic.cdf(z + 1)}
    values["dispersion"] = 0.3 * np.exp(z * (part == "dispersion"))
    parts = {each: values[each] for each in family.parts[1:]}
    return family, {"x": x, "z": z, "y": family.sample(mu, rng=rng, **parts)}, mu, parts


@pytest.mark.parametrize(("name", "part"), CASES)
def test_draws_and_densities(name, part):
    family, data, mu, parts = simulated(name, part, 20_000)
    before, at, density = steps(name, data["y"], mu, **parts)
    assert stats.kstest(before + np.random.default_rng(0).random(len(at)) * (at - before), "uniform").pvalue > 0.005
    assert family.loglik(data["y"], mu, **parts) == pytest.approx(np.log(density).sum(), rel=1e-9)


@pytest.mark.parametrize(("name", "part"), CASES)
def test_quantile_residuals_and_limits(name, part):
    family, data, _, _ = simulated(name, part, 3000)
    fit = glmcore.glm("y ~ x", data, name, link=family.link, **{part: "~ z"})
    parts = {each: fit.predict(part=each) for each in family.parts}
    before, at, _ = steps(name, data["y"], **parts)
    expected = stats.norm.ppf(before + np.random.default_rng(1).random(len(at)) * (at - before))
    assert_allclose(fit.residuals("quantile", rng=1), expected, atol=1e-6)
    # With so many rows the limits are all but the quantiles of the fitted distribution.
    limits = fit.predict_interval(kind="observation", level=0.8)
    for end, level in (("lower", 0.1), ("upper", 0.9)):
        before, at, _ = steps(name, limits[end], **parts)
        assert (before < level + 0.004).all()
        assert (at > level - 0.004).all()


def test_gaussian_limits_allow_for_the_errors_of_both_parts():
    y = np.random.default_rng(0).normal(size=12)
    limits = glmcore.glm("y ~ 1", {"y": y}, "gaussian", dispersion="~ 1").predict_interval(kind="observation")
    assert limits["upper"][0] == pytest.approx(y.mean() + stats.t.ppf(0.975, 12) * y.std() * (13 / 12) ** 0.5)


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@pytest.mark.parametrize("parts", [{"hurdle": "~ g"}, {"hurdle": "~ 1"}, {"zero": "~ g"}])
def test_a_level_of_only_zeros_has_residuals(parts):
    _, data, _, _ = simulated("poisson", "zero", 200)
    data["g"] = 1.0 * (data["z"] > 0.8)
    data["y"] *= 1 - data["g"]
    assert np.isfinite(glmcore.glm("y ~ x + g", data, "poisson", **parts).residuals("quantile", rng=0)).all()


def test_sampling_at_the_ends_of_the_ranges():
    assert (family_of("poisson", "hurdle").sample([0.0, 1e-30], hurdle=1, rng=0) == 1).all()
    assert family_of("negative_binomial", "zero").sample(5.0, dispersion=0, zero=1, rng=0) == 0
    shares = glmcore.Beta().sample(np.full((50, 2), 0.5), dispersion=1e4, rng=0)
    assert shares.shape == (50, 2)
    assert ((shares > 0) & (shares < 1)).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs zero="),
        ({"zero": 1.5}, "zero is 1.5"),
        ({"zero": np.nan}, "finite"),
        ({"zero": 0.5, "hurdle": 0.5}, "no hurdle part"),
        ({"zero": 0.5, "weights": 2}, "takes none"),
        ({"zero": [[0.5], [0.5]]}, "every other"),
        ({"zero": [0.5] * 3}, "shape"),
    ],
)
def test_bad_parts_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        family_of("poisson", "zero").sample([1.0, 2.0], **given)
