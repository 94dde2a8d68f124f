"""Rootograms, and the other plots of likelihoods in parts."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import glmcore
from glmcore import InputError, plot

RNG = np.random.default_rng(0)
DATA = {"x": RNG.normal(size=300), "w": RNG.integers(0, 3, 300)}
DATA["y"] = RNG.negative_binomial(3, 3 / (3 + np.exp(1 + 0.4 * DATA["x"]))) * (RNG.random(300) > 0.3)


def drawn(fit, **options):
    """Each bar's place, and its observed and expected frequency."""
    ax = Figure().add_subplot()
    plot.rootogram(fit, ax=ax, **options)
    bars = np.array([(bar.get_center()[0], bar.get_height(), bar.get_y() + bar.get_height()) for bar in ax.patches])
    return bars[:, 0].round(), bars[:, 1] ** 2, bars[:, 2] ** 2


@pytest.mark.parametrize("most", [6, 120])
@pytest.mark.parametrize("part", [None, "zero", "hurdle"])
def test_bars_hang_from_the_expected_frequencies(part, most):
    fit = glmcore.glm("y ~ x", DATA, "negative_binomial", freq_weights="w", **({part: "~ x"} if part else {}))
    places, observed, expected = drawn(fit, most=most)
    theta = fit.family.theta
    law = stats.nbinom(theta, theta / (theta + fit.predict(DATA, part="mean" if part else None)))
    chance = fit.predict(DATA, part=part) if part else 0
    beyond = law.sf(places[:-1, None]) * (chance / law.sf(0) if part == "hurdle" else 1 - chance)
    assert_allclose(expected, -np.diff(np.r_[DATA["w"].sum(), beyond @ DATA["w"], 0]), atol=1e-8)
    assert_allclose(observed, np.bincount(places[:-1].searchsorted(DATA["y"]), DATA["w"], len(places)), atol=1e-8)


def test_pieces_give_the_same_picture():
    pieces = pyarrow.dataset.dataset(pa.table(DATA).to_batches(110))
    assert_allclose(*(drawn(glmcore.glm("y ~ x", data, "poisson")) for data in (DATA, pieces)), 1e-6)


@pytest.mark.parametrize("spread", [0.03, 1.0])
def test_huge_counts_share_a_few_bars(spread):
    y = np.random.default_rng(1).poisson(np.exp(20 + spread * DATA["x"]))
    places, observed, expected = drawn(glmcore.fit(DATA["x"][:, None], y, "poisson"))
    assert len(places) <= 52
    assert np.count_nonzero(observed) > 20
    assert_allclose(observed, expected, atol=2)


def test_refusals():
    with pytest.raises(InputError, match="Poisson or negative binomial"):
        plot.rootogram(glmcore.glm("y ~ x", DATA, "quasipoisson"))
    with pytest.raises(InputError, match="most must"):
        plot.rootogram(glmcore.glm("y ~ x", DATA, "poisson"), most=0)
    with pytest.raises(InputError, match="rootogram for counts"):
        plot.diagnostics(glmcore.glm("y ~ x", DATA, "poisson", zero="~ x"))


def test_other_plots_show_the_overall_mean_and_every_part():
    fit = glmcore.glm("y ~ x", DATA, "poisson", zero="~ x")
    effects, calibration, coefficients = Figure().subplots(3)
    plot.effects(fit, "x", ax=effects)
    x, curve = effects.lines[0].get_data()
    assert_allclose(curve, fit.predict({"x": x}))
    plot.calibration(fit, bins=1, ax=calibration)
    mu = fit.predict(part="mean")
    variance = fit.fitted * (1 + mu - fit.fitted)
    reach = np.ptp(calibration.collections[0].get_segments()[0][:, 1]) / 2
    assert reach == pytest.approx(stats.norm.ppf(0.975) * variance.sum() ** 0.5 / 300)
    plot.coefficients(fit, intercept=True, ax=coefficients)
    assert tuple(each.get_text() for each in coefficients.get_yticklabels()) == fit.names
