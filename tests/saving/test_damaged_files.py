"""A file that is not as it was written gives an InputError, before any of it reaches the kernel."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from saved_kinds import FIXTURES, fitted

from glmcore import InputError, load
from glmcore._results.saving import archive as container


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.glm"


def npy(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


def rewrite(kind, path, where, value, compression=zipfile.ZIP_STORED):
    """The fixture with a new value at a dotted place in its description. Bytes replace the member named there."""
    with zipfile.ZipFile(FIXTURES / f"{kind}.glm") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    parent = description = json.loads(members["glmcore.json"])
    *steps, last = (int(step) if step.isdigit() else step for step in where.split("."))
    for step in steps:
        parent = parent[step]
    if isinstance(value, bytes):
        members[parent[last]] = value
    elif value is ...:
        del parent[last]
    else:
        parent[last] = value
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | {"glmcore.json": json.dumps(description)}).items():
            archive.writestr(name, content)
    return path


def test_a_truncated_file(path):
    whole = (FIXTURES / "array.glm").read_bytes()
    for length in [0, 1, 3, *range(4, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged or truncated"):
            load(path)


def test_a_flipped_bit_is_noticed_or_harmless(path):
    whole, data = (FIXTURES / "array.glm").read_bytes(), fitted("array")[1]
    original, noticed = load(FIXTURES / "array.glm"), 0
    for bit in np.random.default_rng(0).integers(8 * len(whole), size=400):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            fit = load(path)
        except InputError:
            noticed += 1
        else:
            assert_array_equal(fit.predict_interval(data)["upper"], original.predict_interval(data)["upper"])
            assert str(fit.summary()) == str(original.summary())
    assert noticed > 300


def test_a_newer_file(path):
    with pytest.raises(InputError, match=rf"format {container.FORMAT + 1}, from a newer glmcore.*Upgrade"):
        load(rewrite("array", path, "format", container.FORMAT + 1))


def test_a_pickle_is_not_loaded(path):
    path.write_bytes(pickle.dumps(fitted("array")[0]))
    with pytest.raises(InputError, match=r"not a model that Fit\.save wrote"):
        load(path)


def test_sizes_are_bounded(path, monkeypatch):
    with pytest.raises(InputError, match="compressed"):
        load(rewrite("array", path, "format", 1, zipfile.ZIP_DEFLATED))
    monkeypatch.setattr(container, "LARGEST_DESCRIPTION", 100)
    with pytest.raises(InputError, match="the limit is 100"):
        load(FIXTURES / "array.glm")
    with pytest.raises(InputError, match="may hold 100"):
        fitted("array")[0].save(path)


def test_a_field_with_a_default_may_be_absent(path):
    assert load(rewrite("array", path, "model.estimate.aliasing", ...)).rank == 3


@pytest.mark.parametrize(
    ("kind", "where", "value"),
    [
        ("array", "estimate.working", npy(np.zeros(2))),
        ("array", "estimate.working", npy(np.zeros(3, np.int64))),
        ("array", "estimate.working", npy(np.full(3, np.nan))),
        ("array", "estimate.working", npy(np.array([1.0, None, 2.0]))),
        ("array", "estimate.working", npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }")),
        ("array", "estimate.basis.centre", npy(np.zeros((3, 1)))),
        ("array", "estimate.basis.centre", None),
        ("array", "estimate.basis.centre", ...),
        ("array", "estimate.basis.predictors", 2),
        ("array", "estimate.inverse.matrix.in_tail", npy(np.ones(3, bool))),
        ("array", "estimate.inverse.of.block", npy(np.eye(2))),
        ("array", "estimate.family.name", "eval"),
        ("array", "estimate.family.link", {"theta": -1.0}),
        ("array", "estimate.deviance", "small"),
        ("array", "estimate.deviance", ...),
        ("array", "estimate.novelty", 1),
        ("array", "n_dropped", ...),
        ("array", "classes", []),
        ("array", "schema.width", 3),
        ("array", "schema.width", 10**12),
        ("ill_conditioned", "estimate.basis.derived", npy(np.array([3]))),
        ("ill_conditioned", "estimate.basis.derived", npy(np.array([-1]))),
        ("ill_conditioned", "estimate.basis.combinations", None),
        ("separated", "estimate.basis.direction", npy(np.zeros(1))),
        ("multinomial", "classes", ["a", "b"]),
        ("multinomial", "estimate.family.name", "binomial"),
        ("clustered", "robust.meat.clusters.indptr", npy(np.arange(8) * 10**6)),
        ("estimated_theta", "estimate.family.parameters.theta", -1.0),
        ("array", "estimate.nobs", 10**400),
        ("array", "estimate.inverse.matrix.block", npy(-np.eye(3))),
        ("ill_conditioned", "estimate.basis.combinations", npy(np.zeros((1, 3)))),
        ("robust", "schema.formula", 1),
        ("format2/beta", "schema.later", ["zero"]),
        ("format2/beta", "schema.later", []),
        ("format2/zero_inflated", "estimate.family.parts", ["mean", "hurdle", "dispersion"]),
        ("format2/zero_inflated", "estimate.family.parts", ["mean", "zero"]),
        ("format2/zero_inflated", "estimate.family.base.name", "beta"),
        ("format2/zero_inflated", "schema.later.0.offsets", [1]),
        ("format2/zero_inflated", "schema.later.0.products.0", []),
        ("format2/zero_inflated", "schema.later.0.products.0", [1] * 60),
        ("format2/zero_inflated", "schema.later.1.intercept", False),
        ("aliased", "schema.parts.1.expression.args", []),
        ("splines", "schema.parts.0.expression.args.1.value.array", [3.0, 2.0, 1.0]),
        ("splines", "schema.parts.0.labels", None),
        ("robust", "schema.products.1", [1] * 60),
        ("robust", "schema.parts.0.expression", {"call": "np.load", "args": [], "keywords": {}}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_field_that_does_not_suit_the_model(kind, where, value, path):
    with pytest.raises(InputError, match="damaged"):
        load(rewrite(kind, path, f"model.{where}", value))
