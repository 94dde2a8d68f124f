"""Whatever is edited in a file, `load` refuses it quickly, or it describes a model that works."""

import copy
import io
import json
import pickle
import tracemalloc
import warnings
import zipfile
from contextlib import suppress
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from saved_kinds import FUNCTIONS, KINDS, fitted, sample

import glmcore

EDITS_OF_EACH_KIND = 40  # drawn from several hundred; `None` tries them all, in some minutes
VALUES = [..., None, True, 0, -1, 2.5, 10**9, 10**400, {"float": "nan"}, "", "text", [], [0], ["a"], {}]


def opened(fit, path):
    fit.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members["glmcore.json"]), members


def write(path, description, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"glmcore.json": json.dumps(description)}).items():
            archive.writestr(name, content)


def places(value, place=()):
    """Each field with its value, and the first two items of each list."""
    inner = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for key, item in inner:
        yield (*place, key), item
        yield from places(item, (*place, key))


def edits(description, members):
    for place, old in places(description):
        if isinstance(old, str) and old in members:
            array = np.load(io.BytesIO(members[old]))
            fillings = (0, 1, -1, np.nan, np.inf) if array.dtype == float else (0, 1)
            yield from ((place, new) for new in [..., None, array[1:], *(np.full_like(array, f) for f in fillings)])
        else:
            yield from ((place, new) for new in VALUES)


def edited(description, members, place, new):
    description = copy.deepcopy(description)
    parent = reduce(getitem, place[:-1], description)
    if isinstance(new, np.ndarray):
        np.save(stream := io.BytesIO(), new)
        return description, members | {parent[place[-1]]: stream.getvalue()}
    if new is ...:
        del parent[place[-1]]
    else:
        parent[place[-1]] = new
    return description, members


def use(fit, data):
    """An edit can describe a sound model that has no intervals, or that reads other columns or levels."""
    assert "Deviance" in str(fit.summary())
    assert fit.cov.shape == fit.information.shape == (fit.coef.size,) * 2
    assert pickle.loads(pickle.dumps(fit)).names == fit.names
    for ask in (fit.predict, fit.predict_interval, lambda _: glmcore.contrast(fit, np.eye(fit.coef.size)[-2:])):
        with suppress(glmcore.InputError, glmcore.RowsUnavailableError):
            ask(data)


@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_field_is_refused_or_works(kind, tmp_path):
    (fit, data), path = fitted(kind), tmp_path / "model.glm"
    original = opened(fit, path)
    every = list(edits(*original))
    for k in np.random.default_rng(list(kind.encode())).permutation(len(every))[:EDITS_OF_EACH_KIND]:
        write(path, *edited(*original, *every[k]))
        try:
            loaded = glmcore.load(path, FUNCTIONS)
        except glmcore.InputError:
            continue
        with warnings.catch_warnings(action="ignore"):
            use(loaded, data)


def long_names(schema):
    for part in schema["parts"]:
        part["levels"] = list(range(2000))
        part["name"] *= 100


def large_contrasts(schema):
    schema["parts"][0]["levels"] = list(range(8000))
    schema["parts"][0]["coding"] = {"kind": "helmert", "options": {"dict": [["reverse", True], ["scale", False]]}}
    schema["products"] = [[0]]


def many_subsets(schema):
    schema["parts"] = [schema["parts"][0] | {"levels": ["a"]}] * 10
    schema["products"] = [list(range(10))] * 500


def wide_selection(schema):
    schema.update(kind="selection", whole={"kind": "array", "width": 4 * 10**6, "intercept": True, "sparse": False})
    schema["terms"] = ["x0"]


def padded_text(schema):
    schema["parts"][0]["levels"] = {"array": ["a" * 10_000] + [""] * 4000}


@pytest.mark.parametrize("edit", [long_names, large_contrasts, many_subsets, wide_selection, padded_text])
def test_a_small_file_takes_little_memory_to_refuse(edit, tmp_path):
    path = tmp_path / "model.glm"
    description, members = opened(glmcore.glm("count ~ group:event", sample(100), "poisson"), path)
    edit(description["model"]["schema"])
    np.save(empty := io.BytesIO(), np.empty((10**9, 0)))  # which must not pass for that many coefficients
    write(path, description, members | {"empty.npy": empty.getvalue()})
    tracemalloc.start()
    try:
        with pytest.raises(glmcore.InputError, match="damaged"):
            glmcore.load(path)
        assert tracemalloc.get_traced_memory()[1] < 100 * path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (("schema", "parts", 0, "roughness", "penalties", "array", 0, 0), -1),
        (("schema", "parts", 0, "roughness", "root", "array", 0, 0), {"float": "nan"}),
        (("estimate", "penalised", "strengths", "values"), -1),
        (("estimate", "penalised", "strengths", "is_random"), True),
        (("estimate", "inverse", "matrix", "block"), 0),
        (("estimate", "inverse", "of", "block"), np.inf),
        (("estimate", "pearson"), -1),
        (("estimate", "nobs"), 0),
    ],
)
def test_a_smooth_that_no_fit_could_give_is_refused(field, value, tmp_path):
    path = tmp_path / "model.glm"
    description, members = opened(fitted("shapes")[0], path)
    place = ("model", *field)
    if (member := reduce(getitem, place, description)) in members:
        value = np.full_like(np.load(io.BytesIO(members[member])), value)
    write(path, *edited(description, members, place, value))
    with pytest.raises(glmcore.InputError, match="damaged"):
        glmcore.load(path)
