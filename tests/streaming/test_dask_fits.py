import logging

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from streaming_tools import assert_same_fit, matrix, policies, with_warnings, write_files

import glmcore
from glmcore import InputError

X, ETA, RNG = matrix(20_000, 4)
Y = RNG.random(len(X)) < 1 / (1 + np.exp(-ETA))
WEIGHTS = RNG.integers(1, 4, len(X))
FRAME = policies()
FORMULA = "claims ~ ns(age, df=3) + region + size + offset(log(exposure))"


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # or its health check would take port 8787
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    return request.param == "cluster" and request.getfixturevalue("client")


@pytest.mark.parametrize("persist", [None, False])
def test_arrays(scheduler, persist):
    lazy_X, lazy_y = da.from_array(X, ((7000, 0, 3000, 10_000), 2)), da.from_array(Y, 4500)
    found = glmcore.fit(lazy_X, lazy_y, "binomial", weights=WEIGHTS, offset=0.2, persist=persist)
    expected = glmcore.fit(X, Y, "binomial", weights=WEIGHTS, offset=0.2)
    assert_same_fit(found, expected)
    assert isinstance(found.fitted, da.Array)
    assert_allclose(found.fitted.compute(), expected.fitted, rtol=1e-7)
    assert_allclose(found.predict(lazy_X, offset=0).compute(), expected.predict(X, offset=0), rtol=1e-7)
    assert_allclose(found.robust().se, expected.robust().se, rtol=1e-5)


def test_frames_from_files(scheduler, tmp_path):
    frame = FRAME.assign(age=FRAME["age"].where(FRAME["agent"] > 2))
    write_files(frame, tmp_path)
    lazy = dd.read_parquet(tmp_path)
    found, said = with_warnings(lambda: glmcore.glm(FORMULA, lazy, "poisson", weights="cost"))
    expected, expected_said = with_warnings(lambda: glmcore.glm(FORMULA, frame, "poisson", weights="cost"))
    assert_same_fit(found, expected)
    assert said == expected_said
    assert_allclose(found.residuals().compute(), expected.residuals(), atol=1e-6)
    assert_allclose(found.predict(lazy).compute(), expected.predict(frame), rtol=1e-7)
    assert_allclose(glmcore.anova(found)["deviance"], glmcore.anova(expected)["deviance"], rtol=1e-7)
    for ids in ("agent", lazy["agent"], frame["agent"].to_numpy()):
        assert_allclose(found.robust(cluster=ids).se, expected.robust(cluster="agent").se, rtol=1e-5)


def test_a_filtered_frame_with_an_empty_partition_through_fit():
    frame = FRAME.assign(kept=~FRAME.index.isin(range(1000, 2500)))
    lazy, kept = dd.from_pandas(frame, npartitions=6), frame[frame["kept"]]
    lazy = lazy[lazy["kept"]]
    found = glmcore.fit(lazy[["age", "region"]], lazy["lapsed"], "binomial", weights=kept["band"].to_numpy())
    assert_same_fit(found, glmcore.fit(kept[["age", "region"]], kept["lapsed"], "binomial", weights=kept["band"]))


def test_separation_and_aliasing(scheduler):
    rare = np.arange(len(X)) % 5000 == 7
    wide, y = np.column_stack([X, X[:, 0] + 1, rare]), Y | rare
    found, said = with_warnings(lambda: glmcore.fit(da.from_array(wide, (8000, -1)), y, "binomial"))
    expected, expected_said = with_warnings(lambda: glmcore.fit(wide, y, "binomial"))
    assert_same_fit(found, expected)
    assert said == expected_said


def test_errors_name_the_partition(scheduler):
    spoilt = X.copy()
    spoilt[10_005, 2] = np.nan
    with pytest.raises(InputError, match=r"'x2' is missing .* at row 5 \(counting from 0\) of partition 2"):
        glmcore.fit(da.from_array(spoilt, (5000, -1)), Y, "binomial")


def test_blocks_are_read_once_unless_asked_and_a_change_is_caught():
    reads = []

    def read(block, noise):
        reads.append(len(block))
        return block + noise * len(reads)

    lazy = da.from_array(X, (5000, -1))
    glmcore.fit(lazy.map_blocks(read, 0, meta=X[:0]), Y, "binomial", persist=True)
    assert len(reads) == 4
    with pytest.raises(InputError, match=r"X differs .* of partition"):
        glmcore.fit(lazy.map_blocks(read, 1e-9, meta=X[:0]), Y, "binomial", persist=False)


@pytest.mark.parametrize(("link", "far"), [("log", 1), ("log", 600), ("sqrt", 1)])
def test_large_kept_blocks_begin_from_the_sample_at_hand(link, far, monkeypatch):
    monkeypatch.setattr("glmcore._data.chunks.LEAST_WORK", 0)
    many, eta, rng = matrix(80_000)
    y, records = rng.poisson(3 * np.exp(eta / 2)), []
    many[4321, 0] = far
    found = glmcore.fit(da.from_array(many, (20_000, -1)), y, "poisson", link=link, progress=records.append)
    assert_same_fit(found, glmcore.fit(many, y, "poisson", link=link))
    subsamples = sum(record.fraction < 1 for record in records)
    assert subsamples == 0 if (link, far) == ("log", 1) else 1 < len(records) < 40


def test_the_sums_do_not_depend_on_the_threads():
    one, two = (glmcore.fit(da.from_array(X, (500, -1)), Y, "binomial", threads=threads) for threads in (1, 2))
    assert_array_equal(one.cov, two.cov)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("binomial", {}),
        ("binomial", {"link": "cauchit"}),
        ("binomial", {"penalty": glmcore.Firth()}),
        ("gaussian", {"link": "log"}),
        ("multinomial", {}),
    ],
)
def test_no_task_names_a_build_of_the_kernel(family, options):
    """A worker's processor may need the other build."""
    sent = []

    def schedule(graph, keys, **_):
        sent.append(cloudpickle.dumps(graph))
        return dask.get(graph, keys)

    lazy = da.from_array(X[:1700, :1] / 9, (100, -1))
    with dask.config.set(scheduler=schedule):
        glmcore.fit(lazy, Y[:1700], family, persist=False, **options).summary()
    assert sent
    assert not any(b"glmcore._irls" in graph for graph in sent)


def test_the_answer_survives_the_loss_of_a_worker(cluster, client):
    lazy, killed = da.from_array(X, (2500, -1)), []

    def kill_a_worker(record):
        if record.fraction == 1 and not killed:
            holdings = client.has_what()
            nanny = max(cluster.workers.values(), key=lambda nanny: len(holdings[nanny.worker_address]))
            killed.append(psutil.Process(nanny.pid))
            killed[0].kill()

    undisturbed = glmcore.fit(lazy, Y, "binomial").coef
    found = glmcore.fit(lazy, Y, "binomial", progress=kill_a_worker)
    assert not killed[0].is_running()
    assert_array_equal(found.coef, undisturbed)
    assert_same_fit(found, glmcore.fit(X, Y, "binomial"))
