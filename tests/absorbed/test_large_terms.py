"""Large factors that are terms borrow from absorption, and give what the ordinary search gives."""

import pickle

import numpy as np
import pytest
from absorbed_tools import panel, quietly
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow.dataset import dataset

import glmcore
from glmcore._optimise import plain, solve
from glmcore._optimise.absorbed.deferred import Deferred


def ordinary(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(solve, "large_factors", lambda problem: None)
        return quietly(glmcore.glm, *arguments, **options)


def assert_same(found, expected):
    assert (found.rank, found.names) == (expected.rank, expected.names)
    assert_array_equal(found.separated, expected.separated)
    finite = np.isfinite(expected.se)
    assert (np.abs(found.coef[finite] - expected.coef[finite]) < 2e-6 * expected.se[finite]).all()
    assert_array_equal(found.coef[~finite], expected.coef[~finite])
    assert_allclose(found.se, expected.se, rtol=3e-6)
    assert_allclose(found.deviance, expected.deviance, rtol=1e-7)
    assert_allclose(found.fitted, expected.fitted, rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "negative_binomial"])
@pytest.mark.parametrize("sizes", [(400, 5, 3), (300, 220, 3)], ids=["one", "two"])
@pytest.mark.parametrize("zeros", [[], [0], [0, 1, 7]], ids=["as drawn", "a baseline of zeros", "more zeros"])
def test_the_same_fit(family, sizes, zeros, monkeypatch):
    data = panel(4000, sizes)
    data.loc[data["a"].isin(zeros), family] = 0
    model = f"{family} ~ x + C(a) + g + C(b, base=2)", data, family
    fit = quietly(glmcore.glm, *model)
    if sizes[1] > 200 and family != "binomial":  # Its levels are separated in combination too.
        assert isinstance(fit._estimate, Deferred)
    assert_same(fit, ordinary(monkeypatch, *model))


@pytest.mark.parametrize("first", ["cov", "robust", "pickle"])
@pytest.mark.parametrize(
    "change",
    [{"z": lambda d: d["x"] + 1e-5 * d["z"]}, {"t": lambda d: np.where(d["a"] == 0, 1e-7, 1)}, {}],
    ids=["nearly dependent", "a light baseline", "as drawn"],
)
def test_whatever_needs_the_covariance_first(change, first, monkeypatch):
    model = "gaussian ~ x + z + C(a) + C(b)", panel(4000, (300, 220, 3)).assign(**change)
    read = {
        "cov": lambda fit: fit.cov.diagonal(),
        "robust": lambda fit: fit.robust("HC1").se,
        "pickle": lambda fit: pickle.loads(pickle.dumps(fit)).predict_interval(model[1])["se"],
    }[first]
    expected = ordinary(monkeypatch, *model, weights="t")
    assert_allclose(read(glmcore.glm(*model, weights="t")), read(expected), rtol=1e-5)


def test_two_large_terms_on_a_file(tmp_path):
    data = panel(4000, (300, 220, 3))
    data.to_parquet(tmp_path / "panel.parquet", row_group_size=500)
    formula = "gaussian ~ x + C(a) + C(b)"
    assert_allclose(glmcore.glm(formula, dataset(tmp_path)).se, glmcore.glm(formula, data).se, rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"b": lambda d: d["b"] // 2 * 2 + d["a"] % 2},
        {"x": lambda d: d["a"] * 1.0},
        {"x": lambda d: (d["poisson"] == 0) & (d.index < 50)},
    ],
    ids=["disconnected", "aliased", "separated by a column"],
)
@pytest.mark.parametrize("sizes", [(400, 6, 3), (300, 220, 3)], ids=["one", "two"])
def test_other_faults_are_left_to_the_ordinary_search(change, sizes, monkeypatch):
    model = "poisson ~ C(a) + C(b) + x", panel(4000, sizes).assign(**change), "poisson"
    assert_same(quietly(glmcore.glm, *model), ordinary(monkeypatch, *model))


def test_errors_wait_for_their_first_use(monkeypatch):
    data = {name: column.to_numpy().copy() for name, column in panel(4000, (300, 220, 3)).items()}
    model = "gaussian ~ x + C(a) + C(b)", data
    fit, changed = glmcore.glm(*model), glmcore.glm(*model)
    fit.predict(data), fit.coef, fit.aic
    with pytest.raises(AttributeError):
        Deferred.inverse.__get__(fit._estimate)
    expected = ordinary(monkeypatch, *model)
    assert_allclose(pickle.loads(pickle.dumps(fit)).se, expected.se, rtol=1e-6)
    assert_allclose(fit.robust("HC1").se, expected.robust("HC1").se, rtol=1e-6)
    data["x"][0] += 1
    with pytest.raises(glmcore.RowsUnavailableError, match="computed on first use"):
        changed.summary()


def test_a_refusal_shows_the_formula_that_absorbs(monkeypatch):
    monkeypatch.setattr(plain, "usable_memory", lambda: 10**6)
    with pytest.raises(glmcore.InputError, match=r"absorb them: 'poisson ~ x \+ g \| C\(a\) \+ C\(b\)'"):
        glmcore.glm("poisson ~ x + C(a) + g + C(b)", panel(4000, (300, 220, 3)), "poisson")
