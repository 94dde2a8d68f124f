"""Counts that are not whole, and frequency weights that are not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmcore
from glmcore import FractionalCountWarning, InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
EVENTS = RNG.binomial(7, 0.4, 200)
YEARS = RNG.uniform(0.5, 3, 200)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("y", "family", "weights"),
    [
        (EVENTS / 7, "binomial", None),
        (EVENTS > 3, "binomial", 100 * YEARS),
        (np.where(EVENTS > 3, "yes", "no"), "binomial", 100 * YEARS),
        (np.c_[EVENTS + 0.5, 7 - EVENTS], "binomial", None),
        (EVENTS / YEARS, "poisson", None),
        (EVENTS * 1e-6, "poisson", None),
        (np.r_[EVENTS[:-1], 0.5], "poisson", None),
    ],
)
def test_one_warning_names_the_choices(y, family, weights):
    for call in (
        lambda: glmcore.fit(X, y, family, weights=weights),
        lambda: glmcore.fit_chunks([{"X": X, "y": y, "weights": weights}], family),
        lambda: glmcore.fit_path(X, y, family, weights=weights, alphas=3),
    ):
        with pytest.warns(FractionalCountWarning, match="trials.*exposure.*sampling_weights.*quasi.*robust") as said:
            call()
        assert len(said) == 1


@pytest.mark.parametrize(
    ("y", "family", "options"),
    [
        (EVENTS / 7, "binomial", {"weights": 7}),
        (np.float32(EVENTS / 7), "binomial", {"weights": 7e6}),
        (EVENTS / YEARS, "poisson", {"weights": YEARS}),
        (EVENTS / YEARS, "quasipoisson", {}),
        (EVENTS > 3, "binomial", {"sampling_weights": YEARS}),
        (EVENTS, "poisson", {"freq_weights": YEARS}),
        (np.r_[EVENTS[:-1], 0.5], "poisson", {"subset": np.arange(200) < 199}),
    ],
)
def test_whole_counts_get_no_warning(y, family, options, recwarn):
    glmcore.fit(X, y, family, **options)
    assert not recwarn


def test_a_response_that_is_learned_from_a_file_is_looked_at_too():
    pl = pytest.importorskip("polars")
    with pytest.warns(FractionalCountWarning):
        glmcore.glm("y / max(y) ~ x", pl.LazyFrame({"x": X, "y": EVENTS}), "binomial")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ scale(x)"])
def test_frequencies_that_are_shares_are_refused(formula):
    with pytest.raises(InputError, match="add up to 1 observations"):
        glmcore.glm(formula, {"x": X, "y": YEARS}, freq_weights=np.full(200, 1 / 200))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("total", [3, 4, 17.5])
def test_equal_fractions_give_the_plain_median(total, lazy):
    data = {"x": np.exp(X), "y": YEARS, "share": np.full(200, total / 200)}
    source = pytest.importorskip("polars").LazyFrame(data) if lazy else data
    fit = glmcore.glm("y ~ I(x - median(x))", source, freq_weights="share")
    assert_allclose(fit.predict({"x": [np.median(data["x"])]}), fit.coef[0], rtol=1e-12)
