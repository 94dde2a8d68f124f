import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from batch_tools import assert_like_fit, assert_same, count_solver_calls, draw, quietly, responses
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore
from glmcore import Status, fit_many

MODELS = [
    ("gaussian", None),
    ("gaussian", "log"),
    ("binomial", None),
    ("binomial", "probit"),
    ("binomial", "cauchit"),
    ("binomial", "log"),
    ("poisson", None),
    ("poisson", "sqrt"),
    ("quasipoisson", None),
    ("gamma", None),
    ("gamma", "log"),
    ("inverse_gaussian", None),
    ("negative_binomial", None),
    ("tweedie", None),
]


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_each_fit_is_the_single_fit(family, link):
    X, Y = responses(family, count=5)
    fits = quietly(fit_many, X, Y, family, link=link)
    for k in range(5):
        assert_like_fit(fits, k, X, Y[:, k], family, link=link)


def test_against_r():
    # counts <- c(18,17,15,20,10,20,25,13,12); glm(counts ~ gl(3,1,9), poisson), from ?glm
    y = np.array([18, 17, 15, 20, 10, 20, 25, 13, 12])
    fits = fit_many({"outcome": np.tile(list("abc"), 3)}, np.column_stack([y[::-1], y]), "poisson")
    assert_allclose(fits.coef[1], [3.044522, -0.4542553, -0.2929871], rtol=1e-6)
    assert_allclose(fits.se[1, 1:], [0.2021708, 0.1927423], rtol=1e-6)
    assert_allclose(fits.deviance[1], 5.129141, rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial", "gamma"])
def test_ordinary_fits_stay_in_the_kernel(family, monkeypatch):
    calls = count_solver_calls(monkeypatch)
    assert (fit_many(*responses(family, n=200, count=100), family).status == Status.OK).all()
    assert len(calls) <= 1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("each", [(), ("weights",), ("offset",), ("weights", "offset")])
def test_weights_and_offsets(each, intercept):
    (X, Y), rng = responses("poisson", count=4), np.random.default_rng(1)
    given = {"weights": rng.integers(0, 4, Y.shape), "offset": rng.normal(0, 0.3, Y.shape)}
    shared = {"freq_weights": rng.integers(0, 3, 60), "intercept": intercept}
    fits = fit_many(X, Y, "quasipoisson", **{a: v if a in each else v[:, 0] for a, v in given.items()}, **shared)
    for k in range(4):
        own = {name: values[:, k * (name in each)] for name, values in given.items()}
        assert_like_fit(fits, k, X, Y[:, k], "quasipoisson", **own, **shared)


def test_a_theta_for_each_response():
    X, Y = responses("negative_binomial", count=4)
    thetas = [0.5, np.inf, 3, 7]
    Y[:, 3] = 0
    fits = quietly(fit_many, X, Y, glmcore.NegativeBinomial(thetas))
    for k, theta in enumerate(thetas):
        assert_like_fit(fits, k, X, Y[:, k], glmcore.NegativeBinomial(theta))
        assert fits[k].family.theta == theta
    with pytest.raises(glmcore.InputError, match="theta has 2 values, but there are 4 fits"):
        fit_many(X, Y, glmcore.NegativeBinomial([1, 2]))


def test_bad_responses_stop_nothing_and_warn_once():
    X, Y = responses("poisson")
    Y = Y.astype(float)
    Y[5, 1], Y[7, 2], Y[0, 3], Y[:, 4] = np.nan, -1, np.inf, 0
    with pytest.warns(glmcore.GLMWarning, match=r"Of 8 fits: 1 with no finite.*3 with bad input.*row 5") as caught:
        fits = fit_many(X, Y, "poisson")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert list(fits.errors) == [1, 2, 3]
    for k in range(8):
        assert_like_fit(fits, k, X, Y[:, k], "poisson")
    with pytest.raises(glmcore.InputError, match=r"-1\.0 at row 7"):
        fits[2]


def test_no_convergence_is_a_status():
    with pytest.warns(glmcore.GLMWarning, match="without convergence"):
        fits = fit_many(*responses("poisson"), "poisson", max_iter=1)
    assert set(fits.status) == {Status.NOT_CONVERGED} and np.isnan(fits.coef).all()


def test_each_response_drops_its_own_rows():
    X, Y = responses("poisson", count=5)
    Y = Y.astype(float)
    Y[:, 3] = 0
    X[2, 0] = Y[5, 1] = Y[9, 1] = Y[:, 2] = Y[4, 3] = np.nan
    fits = quietly(fit_many, X, Y, "poisson", missing="drop")
    for k in range(5):
        assert_like_fit(fits, k, X, Y[:, k], "poisson", missing="drop")
    assert fits[1].n_dropped == 3
    with pytest.warns(glmcore.MissingDataWarning, match="1 with rows dropped"):
        fit_many(X[3:], Y[3:, :2], "poisson", missing="drop")


def sparse_counts(family, count):
    """Many responses are 0 throughout, or throughout some levels."""
    rng = np.random.default_rng(2)
    level, x = np.arange(48) % 3, rng.normal(size=48)
    Y = draw(rng, family, (0.8 if family != "binomial" else 0) + 0.2 * x[:, None] + np.zeros(count))
    return {"level": np.array(list("abc"))[level], "x": x}, Y * (rng.random((3, count)) < 0.5)[level]


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial", "binomial"])
@pytest.mark.parametrize("aliased", [False, True])
def test_one_diagnosis_serves_many_responses(family, aliased, monkeypatch):
    X, Y = sparse_counts(family, 300)
    X |= {"twice": 2 * X["x"]} if aliased else {}
    calls = count_solver_calls(monkeypatch)
    fits = quietly(fit_many, X, Y, family)
    assert len(calls) < 20
    for k in range(290, 300):
        assert_like_fit(fits, k, X, Y[:, k], family)


def test_a_diagnosis_is_not_lent_to_other_rows():
    X, Y = sparse_counts("poisson", 6)
    Y = np.repeat((Y[:, :1] + 1) * (X["level"] != "b")[:, None], 6, axis=1)
    weights, offset = np.ones((2, *Y.shape))
    weights[X["level"] == "b", 1], weights[1, 2], weights[0, 3], weights[1, 4], offset[1, 5] = 0, 0, 0, -1, np.nan
    X = np.c_[X["level"] == "b", X["level"] == "c", X["x"]]  # a single fit would leave out a level without weight
    for order in (np.arange(6), np.arange(6)[::-1], [1, 0, 2, 3, 4, 5]):
        fits = quietly(fit_many, X, Y[:, order], "poisson", weights=weights[:, order], offset=offset[:, order])
        for k, j in enumerate(order):
            assert_like_fit(fits, k, X, Y[:, j], "poisson", weights=weights[:, j], offset=offset[:, j])


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, sparse.csr_matrix, sparse.coo_array, pl.DataFrame])
def test_any_storage_of_y(convert):
    X, Y = responses("poisson")
    assert_same(fit_many(X, convert(Y), "poisson"), fit_many(X, Y, "poisson"))


def test_sparse_x_and_many_levels():
    rng = np.random.default_rng(3)
    Y = rng.poisson(5, (400, 3))
    for X in (sparse.random(400, 4, 0.3, random_state=1), {"g": np.char.add("g", (np.arange(400) % 50).astype(str))}):
        assert_like_fit(fit_many(X, Y, "poisson"), 2, X, Y[:, 2], "poisson")


def test_labels_are_the_headings():
    X, Y = responses("poisson", count=2)
    assert list(fit_many(X, pd.DataFrame(Y, columns=["p53", "myc"]), "poisson").labels) == ["p53", "myc"]
    assert len(fit_many(X, Y[:, 0], "poisson")) == 1


@pytest.mark.parametrize(
    "keywords", [{"penalty": glmcore.Firth()}, {"penalty": glmcore.ElasticNet(0.02)}, {"bounds": (0, None)}]
)
def test_penalties(keywords):
    X, Y = responses("binomial", count=4)
    Y[:, 1] = X[:, 0] > 0 if "penalty" in keywords else Y[:, 1]
    fits = fit_many(X, Y, "binomial", **keywords)
    for k in range(4):
        assert_like_fit(fits, k, X, Y[:, k], "binomial", **keywords)
        assert_allclose(fits[k].coef, fits.coef[k], rtol=1e-6)


def test_threads_do_not_change_the_bits():
    X, Y = responses("negative_binomial", n=100, count=200)
    assert_same(*(fit_many(X, Y, "negative_binomial", threads=threads) for threads in (1, 3)))


def test_starts():
    X, Y = responses("poisson")
    fits = fit_many(X, Y, "poisson")
    assert_allclose(fit_many(X, Y, "poisson", start=fits.coef, max_iter=2).coef, fits.coef, rtol=1e-6)
    assert_allclose(fit_many(X, Y, "poisson", start=np.zeros(4)).coef, fits.coef, rtol=1e-6)


def test_progress_and_interruption(capsys):
    X, Y = responses("poisson", n=300, count=600)
    Y[:, 7], seen = 0, []
    quietly(fit_many, X, Y, "poisson", progress=seen.append, threads=1)
    assert len(seen) > 2 and seen == sorted(seen) and seen[-1] == (600, 600)

    def interrupt(record):
        seen[:] = [record]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_many(X, Y, "poisson", progress=interrupt, threads=1)
    assert seen[0].done < 300
    quietly(fit_many, X, Y, "poisson", progress=True)
    assert "600/600" in capsys.readouterr().err


def test_sparse_y_is_never_written_out():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(4000, 1)), sparse.random(4000, 1000, 0.02, "csc", random_state=rng)
    tracemalloc.start()
    fit_many(X, Y, "quasipoisson", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 1000 * 8 / 4


@pytest.mark.parametrize("chunks", [(60, 3), (25, 3), (25, 8)])
def test_dask_spreads_over_the_responses(chunks):
    import dask.array as da

    X, Y = responses("negative_binomial")
    Y[:, 4], Y[3, 6], offset = 0, -1, np.random.default_rng(0).normal(0, 0.1, Y.shape)
    keywords = {"family": glmcore.NegativeBinomial(np.arange(1, 9)), "offset": offset}
    fits = quietly(fit_many, X, da.from_array(Y, chunks), weights=da.from_array(1 + Y % 2, 7), **keywords)
    local = quietly(fit_many, X, Y, weights=1 + Y % 2, **keywords)
    assert_same(fits, local)
    assert fits.errors == local.errors and fits[7].deviance == local[7].deviance
    assert_allclose(fits.cov, local.cov)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": np.ones((8, 60))}, "Y has 8 rows, but X has 60.*Transpose"),
        ({"Y": np.ones((60, 0))}, "no columns"),
        ({"Y": np.ones((60, 2, 2))}, "Y has shape"),
        ({"X": np.full((60, 1), np.nan)}, "'x0' is missing"),
        ({"weights": -np.ones(60)}, "cannot be negative"),
        ({"weights": np.ones((60, 3))}, "weights has shape"),
        ({"offset": np.ones(8)}, "offset has length 8"),
        ({"family": "multinomial"}, "one mean a row"),
        ({"family": "gamma", "penalty": glmcore.Firth()}, "Firth"),
        ({"start": [1, 2]}, "start has shape"),
        ({"missing": "mean"}, "Unknown missing"),
    ],
)
def test_what_all_fits_share_is_refused_at_once(change, message):
    X, Y = responses("poisson")
    with pytest.raises(glmcore.InputError, match=message):
        fit_many(**{"X": X, "Y": Y, "family": "poisson"} | change)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_shared_starts_survive_skewed_columns_and_rare_counts(family):
    rng = np.random.default_rng(4)
    X, keywords = rng.lognormal(0, 1.5, (150, 3)), {"offset": rng.normal(0, 2, 150), "weights": np.arange(150) % 4}
    eta = keywords["offset"][:, None] + np.log(X) @ rng.normal(0, 0.7, (3, 40)) + np.linspace(-3, 8, 40)
    Y = draw(rng, family, eta)
    fits = quietly(fit_many, X, Y, family, **keywords)
    for k in range(40):
        assert_like_fit(fits, k, X, Y[:, k], family, **keywords)
