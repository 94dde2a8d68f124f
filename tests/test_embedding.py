"""The example packages, built against the installed header and pxd, and the Python forms of the smaller pieces."""

import importlib.util
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import glmcore
from glmcore import capi

EXAMPLES = Path(__file__).parents[1] / "examples"
OK, BAD_INPUT, INVALID_MEANS, SINGULAR, NO_INTERIOR_MAXIMUM = range(5)


def build(name, folders):
    folder = shutil.copytree(EXAMPLES / name, folders.mktemp(name) / name)
    command, quick = [sys.executable, "setup.py", "build_ext", "--inplace"], os.environ | {"CFLAGS": "-O0 -g0"}
    run = subprocess.run(command, cwd=folder, env=quick, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}{EXTENSION_SUFFIXES[0]}")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def c(tmp_path_factory):
    return build("embed_c", tmp_path_factory)


@pytest.fixture(scope="module")
def cython(tmp_path_factory):
    return build("embed_cython", tmp_path_factory)


def call(function, family, X, y, link=None, parameter=0, intercept=True, weights=None, offset=None, coef=None):
    k = X.shape[1] + intercept
    vector, matrix = np.full(k, np.nan), np.full((k, k), np.nan)
    return *function(family, link, parameter, intercept, X, y, weights, offset, coef, vector, matrix), vector, matrix


def sample(family, n=700, p=3):
    rng = np.random.default_rng(0)
    X = rng.normal(5, size=(n, p))
    mu = np.exp(0.3 * X[:, :1].sum(axis=1) - 1.2)
    y = {"binomial": rng.random(n) < mu / (1 + mu), "gamma": rng.gamma(5, mu / 5)}.get(family)
    y = rng.poisson(rng.gamma(2, mu / 2)) if y is None else y
    return X, y.astype(float), {"weights": rng.integers(0, 4, n).astype(float), "offset": rng.uniform(0, 0.1, n)}


MODELS = [
    ("gaussian", None, 0, "gaussian"),
    ("binomial", "probit", 0, "binomial"),
    ("poisson", None, 0, "poisson"),
    ("gamma", "log", 0, "gamma"),
    ("tweedie", None, 1.3, glmcore.Tweedie(1.3)),
    ("negative_binomial", None, 2.5, glmcore.NegativeBinomial(2.5)),
    ("negative_binomial", None, 0, "negative_binomial"),
]


def test_a_fit_against_r(c):
    # glm(lot1 ~ log(u), clotting, family = Gamma), from ?glm
    u, y = np.array([5, 10, 15, 20, 30, 40, 60, 80, 100]), np.array([118.0, 58, 42, 35, 27, 25, 21, 19, 18])
    status, summary, coef, cov = call(c.fit, "Gamma", np.log(u)[:, None], y)
    assert status == OK and summary["df_resid"] == 7
    assert_allclose(coef, [-0.01655438, 0.01534311], rtol=1e-6)
    assert_allclose(np.sqrt(cov.diagonal()), [0.0009275, 0.0004150], rtol=1e-4)
    assert_allclose([summary["deviance"], summary["dispersion"]], [0.01673, 0.002446], rtol=1e-4)


@pytest.mark.parametrize(("name", "link", "parameter", "family"), MODELS, ids=str)
@pytest.mark.parametrize(("n", "p", "intercept"), [(90, 3, True), (700, 3, False), (90, 0, True), (30_000, 9, True)])
def test_a_fit_is_that_of_python(c, name, link, parameter, family, n, p, intercept):
    X, y, vectors = sample(name, n, p)
    fit = glmcore.fit(X, y, family, link=link, intercept=intercept, **vectors)
    for layout, start in ((X, None), (np.asfortranarray(X), 0.9 * fit.coef), (X[::-1].copy()[::-1], None)):
        status, summary, coef, cov = call(c.fit, name, layout, y, link, parameter, intercept, **vectors, coef=start)
        assert status == OK
        assert_allclose(coef / fit.se, fit.statistic, rtol=0, atol=2e-6)
        assert_allclose(cov / np.outer(fit.se, fit.se), fit.cov / np.outer(fit.se, fit.se), rtol=0, atol=1e-5)
        theta = fit.family.theta if family == "negative_binomial" else np.nan
        assert_allclose([*summary.values()][:4], [fit.deviance, fit.dispersion, fit.df_resid, theta], rtol=1e-5)


def test_statuses_and_nothing_written(c):
    X, y, _ = sample("binomial", 90)
    spoilt = X.copy()
    spoilt[7, 1] = np.nan
    for expected, outcome in [
        (BAD_INPUT, call(c.fit, "binomial", spoilt, y)),
        (BAD_INPUT, call(c.fit, "binomial", X, y + 1)),
        (BAD_INPUT, call(c.fit, "binomial", X, y, weights=y - 0.1)),
        (BAD_INPUT, call(c.fit, "binomial", X[:0], y[:0])),
        (BAD_INPUT, call(c.one_pass, "binomial", spoilt, y, coef=np.zeros(4))),
        (INVALID_MEANS, call(c.fit, "binomial", X, y, "log", coef=np.ones(4))),
        (INVALID_MEANS, call(c.one_pass, "binomial", X, y, "log", coef=np.ones(4))),
        (SINGULAR, call(c.fit, "binomial", X[:, [0, 1, 0]], y)),
        (NO_INTERIOR_MAXIMUM, call(c.fit, "binomial", X, 1.0 * (X[:, 0] > 5))),
    ]:
        assert outcome[0] == expected and np.isnan(outcome[2]).all() and np.isnan(outcome[3]).all()


@pytest.mark.parametrize(
    ("family", "link", "parameter"),
    [("poison", None, 0), ("poisson", "lag", 0), ("multinomial", None, 0), ("negative_binomial", None, -1)],
)
def test_a_workspace_that_cannot_be_made_raises(c, family, link, parameter):
    with pytest.raises(glmcore.InputError):
        call(c.fit, family, *sample("poisson")[:2], link, parameter)


def test_a_pass_against_its_definition(c):
    X, y, vectors = sample("binomial")
    coef, full, w = np.array([0.1, -0.2, 0.1, 0.1]), np.c_[np.ones(len(y)), X], vectors["weights"]
    eta = full @ coef + vectors["offset"]
    mu, slope = special.ndtr(eta), np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)
    weight, score = w * slope**2 / (mu * (1 - mu)), w * (y - mu) * slope / (mu * (1 - mu))
    expected = -2 * w @ np.log(np.where(y, mu, 1 - mu)), score @ full, full.T * weight @ full
    status, *from_c = call(c.one_pass, "binomial", X, y, "probit", coef=coef, **vectors)
    assert status == OK
    in_python = (capi.one_pass(M, y, coef, "binomial", link="probit", **vectors) for M in (X, sparse.csr_array(X)))
    for found in (from_c, *in_python):
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, rtol=1e-11)
    assert capi.one_pass(X, y, coef, "binomial", information=False).information is None
    assert_allclose(capi.rows(eta, y, "binomial", link="probit", weights=w), [mu, weight, score], rtol=1e-12)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_workspace_is_reused_after_failures_and_one_serves_each_thread(cython, family):
    X, y, _ = sample(family, 300)
    counts = np.random.default_rng(1).poisson(1, (40, 300)).astype(float)
    counts[3], counts[5], counts[7, 0] = y == 0, 0, np.nan
    coef, status = cython.bootstrap(X, y, counts, family.encode())
    assert np.flatnonzero(status).tolist() == [3, 5, 7]
    for k in (0, 4, 6, 8, 39):
        assert_allclose(coef[k], glmcore.fit(X, y, family, weights=counts[k]).coef, rtol=1e-6, atol=1e-7)
    with ThreadPoolExecutor(2) as pool:
        for again, _ in pool.map(lambda _: cython.bootstrap(X, y, counts, family.encode()), range(4)):
            assert_array_equal(again, coef)


def test_row_functions_under_another_least_squares_step(cython):
    y, group = sample("poisson")[1], np.arange(700) % 7

    def group_means(z, w):
        return (np.bincount(group, w * z) / np.bincount(group, w))[group]

    assert_allclose(np.exp(cython.irls(group_means, y, 0.0, b"poisson")), group_means(y, np.ones(700)))
    with pytest.raises(ValueError, match=f"status {BAD_INPUT}"):
        cython.irls(group_means, -y, 0.0, b"poisson")
    with pytest.raises(ValueError, match=f"status {INVALID_MEANS}"):
        cython.irls(group_means, y + 1, -1.0, b"gamma")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y: capi.one_pass(X, y, [1, 2], "poisson"), "coef has shape"),
        (lambda X, y: capi.one_pass(X, y, [np.nan, 0, 0, 0], "poisson"), "coef is missing"),
        (lambda X, y: capi.one_pass(X, -y, np.zeros(4), "poisson"), "y is -"),
        (lambda X, y: capi.one_pass(X * np.inf, y, np.zeros(4), "poisson"), "'x0' is inf"),
        (lambda X, y: capi.one_pass(X, y, -np.ones(4), "poisson", link="identity"), "does not allow"),
        (lambda X, y: capi.one_pass(X, y, np.zeros(4), "negative_binomial"), "one value of theta"),
        (lambda X, y: capi.rows(-X[:, 0], y, "poisson", link="sqrt"), "eta is .* at row 0"),
        (lambda X, y: capi.rows(X[:9, 0], y, "poisson"), "eta has length"),
        (lambda X, y: capi.rows(X[:, 0], y, "poisson", weights=-y), "cannot be negative"),
    ],
)
def test_the_python_forms_name_bad_input(function, message):
    with pytest.raises(glmcore.InputError, match=message):
        function(*sample("poisson")[:2])
