"""A saved model gives the same bits, holds no rows, and is written whole or not at all."""

import dataclasses
import os
import pickle
import stat

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_kinds import CURRENT_FIXTURES, FIXTURES, FUNCTIONS, KINDS, ScaledLogit, fitted, sample

import glmcore
from glmcore import load

MEMBERS = ("coef", "se", "pvalues", "cov", "information", "deviance", "null_deviance", "dispersion", "aic", "theta_se")
EXACT_MEMBERS = ("names", "terms", "classes", "nobs", "rank", "df_null", "n_dropped", "boundary")
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.glm"


def results(fit, data):
    lacking = {"information": fit._withheld, "cov": fit._robust and fit._robust.without_totals().is_folded}
    found = {name: getattr(fit, name) for name in MEMBERS if not lacking.get(name)}
    found |= {scale: fit.predict(data, scale=scale) for scale in ("response", "link")}
    if not (fit.boundary or fit._withheld or fit.family.name == "multinomial" or fit.absorbed):
        found["interval"] = fit.predict_interval(data)["upper"]
    return found


@every_kind
@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_a_loaded_model_gives_the_same_bits(kind, path):
    fit, data = fitted(kind)
    fit.save(path)
    again = load(path, FUNCTIONS)
    for (name, expected), found in zip(results(fit, data).items(), results(again, data).values(), strict=True):
        assert_array_equal(found, expected, name, strict=True)
    assert [getattr(again, name) for name in EXACT_MEMBERS] == [getattr(fit, name) for name in EXACT_MEMBERS]
    assert str(again.summary()) == str(fit.summary())
    assert again.summary(True)._repr_html_() == fit.summary(True)._repr_html_()
    first = path.read_bytes()
    again.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("file", sorted(FIXTURES.rglob("*.glm")), ids=lambda file: f"{file.parent.name}/{file.stem}")
@pytest.mark.filterwarnings("ignore:.*predicted at a limit")
def test_a_kept_file_agrees_with_a_fresh_fit(file):
    fit, data = fitted(file.stem)
    kept = load(file, FUNCTIONS)
    for (name, expected), found in zip(results(fit, data).items(), results(kept, data).values(), strict=True):
        is_outdated = name == "aic" and file == FIXTURES / "estimated_power.glm"  # at the dispersion that 0.2.0 took
        if not (is_outdated or (name == "information" and fit.separated.any())):
            size = np.abs(np.asarray(expected)[np.isfinite(expected)]).max(initial=0)
            assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * size, err_msg=name)
    assert [getattr(kept, name) for name in EXACT_MEMBERS] == [getattr(fit, name) for name in EXACT_MEMBERS]


def test_every_kind_has_a_fixture_of_the_current_format():
    assert {file.stem for file in CURRENT_FIXTURES.glob("*.glm")} == KINDS.keys(), "Run tests/saving/saved_kinds.py."


def test_the_kinds_reach_every_field():
    """So a new field needs a kind in which it differs from its default."""
    estimates = [fitted(kind)[0]._estimate for kind in KINDS]
    for parts in (estimates, [estimate.basis for estimate in estimates]):
        for field in dataclasses.fields(parts[0]):
            assert field.default is not None or any(getattr(part, field.name) is not None for part in parts), field.name
    assert fitted("boundary")[0].boundary
    assert fitted("infinite_theta")[0].family.theta == np.inf
    assert fitted("clustered")[0]._robust.meat.totals.nnz


def test_a_field_without_a_codec_stops_the_save(path):
    with pytest.raises(NotImplementedError, match="novelty"):
        fitted("array")[0]._with(_novelty=1).save(path)


@pytest.mark.parametrize("kind", ["array", "sparse", "splines", "robust", "multinomial", "streamed"])
def test_neither_a_file_nor_a_pickle_grows_with_the_rows(kind, path):
    def sizes(n):
        fit = fitted(kind, n)[0]
        fit.residuals(), fit.fitted
        fit.save(path)
        return np.array([path.stat().st_size, len(pickle.dumps(fit))])

    assert (sizes(2000) < sizes(400) + 200).all()


def test_what_needs_the_rows_says_so():
    fit = load(FIXTURES / "array.glm")
    for ask in (fit.residuals, fit.predict, fit.robust, lambda: fit.fitted, lambda: glmcore.drop1(fit)):
        with pytest.raises(glmcore.RowsUnavailableError, match="training rows"):
            ask()


def test_levels_of_every_type_survive(path):
    d = sample(200)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(d["year"], "D")
    frame = pd.DataFrame({"y": d["count"], "band": pd.cut(d["z"], 3), "day": dates, "flag": d["x"] > 0})
    frame["half"], frame["raw"] = np.arange(200) % 5 / 2, np.char.encode(d["event"])
    fit = glmcore.glm("y ~ band + C(day) + C(flag) + C(half) + raw", frame, "poisson")
    fit.save(path)
    assert_array_equal(load(path).predict(frame), fit.predict(frame))


@pytest.mark.parametrize(
    ("kind", "name"), [("own_function", "softplus"), ("own_link", "ScaledLogit"), ("own_family", "Squared")]
)
def test_the_callers_own_code_must_be_handed_back(kind, name):
    with pytest.raises(glmcore.InputError, match=rf"functions=\{{'{name}'"):
        load(FIXTURES / f"{kind}.glm")


def test_a_link_with_other_parameters_is_refused():
    with pytest.raises(glmcore.InputError, match="not the link that was fitted"):
        load(FIXTURES / "own_link.glm", {"ScaledLogit": ScaledLogit(3.0)})


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fitted("array")[0].save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_saving_again_keeps_permissions_and_links(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    fitted("array")[0].save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert load(path).names == ("Intercept", "x0", "x1")


def test_a_bad_path_is_named(tmp_path):
    for bad in (tmp_path, tmp_path / "absent" / "model.glm", 3):
        with pytest.raises(glmcore.InputError, match="path"):
            fitted("array")[0].save(bad)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.glm")
