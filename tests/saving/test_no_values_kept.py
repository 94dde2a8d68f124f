"""No row's own value can be read from what a model keeps."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_kinds import FIXTURES, KINDS, fitted, sample
from scipy import sparse

import glmcore
from glmcore import contrast


def occurring(values, stored):
    return [value for value in np.ravel(values) if value.tobytes() in stored]


@pytest.mark.parametrize("live", [12, 60])
def test_no_training_value_is_in_a_pickle(live):
    rng = np.random.default_rng(0)
    X, y = rng.normal(50, 10, size=(60, 4)), rng.normal(size=60)
    assert occurring(X, pickle.dumps(glmcore.fit(X, y, weights=np.arange(60) < live))) == []


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"splines", "smooths", "shapes"}))  # whose knots are values
def test_no_kind_of_model_pickles_a_value_or_a_fingerprint(kind):
    fit, rows = fitted(kind)[0], sample(400)
    fingerprints = [mark for mark in fit._estimate.fingerprints if mark]
    stored = pickle.dumps(fit)
    assert occurring([rows[name] for name in ("x", "z", "exposure", "amount")], stored) == []
    assert not any(mark.to_bytes(6, "little") in stored for mark in fingerprints)


@pytest.fixture(scope="module")
def wages():
    """Clusters of two rows, which nearly always lie in two firms."""
    rng = np.random.default_rng(0)
    data = {"firm": np.arange(600) % 60, "x": rng.normal(size=600), "wage": rng.lognormal(size=600)}
    data["twin"] = data["x"] + 1e-7 * rng.normal(size=600)
    return data | {"couple": rng.permutation(600) // 2, "year": rng.integers(9, size=600)}


@pytest.mark.parametrize("cluster", ["couple", ["couple", "year"]])
def test_no_residual_is_among_a_clustered_models_numbers(wages, cluster, tmp_path):
    fit = glmcore.glm("wage ~ x + C(firm)", wages).robust("HC0", cluster)
    fit.save(tmp_path / "model.glm")
    for stored in ((tmp_path / "model.glm").read_bytes(), pickle.dumps(fit)):
        numbers = np.concatenate([np.frombuffer(stored, float, len(stored) // 8 - 1, first) for first in range(8)])
        numbers = numbers[np.isfinite(numbers)]
        assert not any((np.abs(numbers - residual) < 1e-10).any() for residual in fit.residuals("response"))


@pytest.mark.parametrize(
    "formula", ["wage ~ x + C(firm)", "wage ~ 0 + C(firm)", "wage ~ x + twin + C(firm) + C(year > 4)"]
)
def test_only_the_covariances_between_levels_are_left_behind(wages, formula):
    fit = glmcore.glm(formula, wages).robust("HC0", "couple")
    again = pickle.loads(pickle.dumps(fit))
    is_level = np.char.startswith(fit.names, "C(firm)")
    between = np.outer(is_level, is_level) & ~np.eye(len(is_level), dtype=bool)
    with pytest.warns(glmcore.GLMWarning, match="NaN between the levels"):
        assert_allclose(again.cov, np.where(between, np.nan, fit.cov), rtol=1e-6)
    assert_allclose(again.se**2, fit.cov.diagonal(), rtol=1e-6)
    first, second = np.eye(len(is_level))[is_level][:2]
    one_level = [first + ~is_level]
    assert_allclose(glmcore.contrast(again, one_level)["se"], glmcore.contrast(fit, one_level)["se"], rtol=1e-6)
    with pytest.raises(glmcore.RowsUnavailableError, match="several levels"):
        glmcore.contrast(again, [first - second])


def panel(firms, years):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(firms * years), years)
    return {
        "firm": firm,
        "year": year,
        "wage": rng.lognormal(size=len(firm)),
        "couple": rng.permutation(len(firm)) // 2,
    }


def crossed(firms=60, rows=slice(None)):
    return glmcore.glm("wage ~ C(firm) + C(year)", {name: values[rows] for name, values in panel(firms, 10).items()})


def dummies():
    data = panel(60, 10)
    X = sparse.csr_array(np.hstack([data["firm"][:, None] == np.arange(1, 60), data["year"][:, None] == range(1, 10)]))
    return glmcore.fit(X, data["wage"]).robust("HC0"), X


TELLING = {
    "a row to a cell": lambda: (crossed().robust("HC0"), panel(60, 10)),
    "few levels": lambda: (crossed(20).robust(), panel(20, 10)),
    "two rows to a cell": lambda: (crossed(rows=np.arange(1100) % 600).robust("HC0"), panel(60, 10)),
    "two ways": lambda: (crossed().robust(cluster=["firm", "year"]), panel(60, 10)),
    "small clusters": lambda: (glmcore.glm("wage ~ C(firm)", panel(39, 20)).robust(cluster="couple"), panel(39, 20)),
    "sparse dummies": dummies,
}


@pytest.mark.parametrize("case", TELLING)
@pytest.mark.filterwarnings("ignore:The clusters say nothing", "ignore:Clustering in several ways")
def test_a_covariance_that_would_show_the_residuals_keeps_only_standard_errors(case, tmp_path):
    fit, new = TELLING[case]()
    fit.save(tmp_path / "model.glm")
    assert b"robust.meat" not in (tmp_path / "model.glm").read_bytes()
    for again in (glmcore.load(tmp_path / "model.glm"), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary())
        assert_allclose(again.conf_int(), fit.conf_int(), rtol=0)
        assert_allclose(again.predict(new), fit.predict(new), rtol=0)
        last = np.eye(len(fit.names))[-1:]
        for ask in (
            partial(getattr, again, "cov"),
            partial(again.predict_interval, new),
            partial(contrast, again, last),
        ):
            with pytest.raises(glmcore.RowsUnavailableError, match="only the standard errors"):
                ask()


@pytest.mark.parametrize("family", ["gaussian", glmcore.Gamma("log")])
def test_rounding_in_a_clusters_own_dummy_does_not_show_its_residuals(family):
    """The entry for a firm and a year is the firm's total score, which should be 0, times that row's."""
    with pytest.warns(glmcore.GLMWarning, match="say nothing"):
        fit = glmcore.glm("wage ~ C(firm) + C(year)", panel(60, 10), family).robust(cluster="firm")
    again = pickle.loads(pickle.dumps(fit))
    assert not again._robust.meat.dense()[:60].any()
    assert_allclose(again.cov, fit.cov, rtol=0)


def test_an_ordinary_robust_fit_keeps_its_covariance():
    rng = np.random.default_rng(0)
    factors = {name: rng.choice(["a", "b", "c", "d"], 400) for name in "efghijkl"}
    for X, n in ((factors, 400), (rng.normal(size=(30, 4)), 30)):
        fit = glmcore.fit(X, rng.normal(size=n)).robust()
        assert_allclose(pickle.loads(pickle.dumps(fit)).cov, fit.cov, rtol=0)


def test_a_joint_test_of_other_terms_is_not_lost(wages):
    fit = glmcore.glm("wage ~ C(firm) + x + year + couple", wages).robust("HC0", "couple")
    hypotheses = "x - 3 * year = 0, x + couple = 1, year - couple = 0"
    expected = glmcore.contrast(fit, hypotheses).joint
    assert glmcore.contrast(pickle.loads(pickle.dumps(fit)), hypotheses).joint == pytest.approx(expected)


def test_clusters_within_levels_lose_nothing(wages):
    fit = glmcore.glm("wage ~ x + C(firm)", wages).robust("HC0", np.arange(600) % 120)
    assert_allclose(pickle.loads(pickle.dumps(fit)).cov, fit.cov, rtol=0)


def test_saving_a_format_1_file_again_drops_its_clusters_totals(tmp_path):
    old = glmcore.load(FIXTURES / "clustered.glm")
    assert_allclose(old.cov, fitted("clustered")[0].cov, rtol=1e-4, atol=1e-8)
    old.save(tmp_path / "model.glm")
    assert b"indptr" not in (tmp_path / "model.glm").read_bytes()
    assert_allclose(glmcore.load(tmp_path / "model.glm").se, old.se, rtol=0)
