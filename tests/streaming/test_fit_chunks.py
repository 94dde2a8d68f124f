import pickle
import threading
import tracemalloc
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from streaming_tools import assert_same_fit, chunked, cuts, matrix, policies, with_warnings

import glmcore
from glmcore import InputError
from glmcore._data.reading import readers
from glmcore._data.streaming import opening

X, ETA, RNG = matrix()
N = len(X)
COUNTS = RNG.poisson(np.exp(ETA))
AMOUNTS = RNG.gamma(4, np.exp(ETA) / 4)
EVENTS = RNG.random(N) < 1 / (1 + np.exp(-ETA))
LABELS = np.array(["a", "b", "c"])[np.digitize(ETA + RNG.logistic(size=N), [0, 1])]
WEIGHTS, REPEATS, OFFSET = RNG.uniform(0.5, 2, N), RNG.integers(0, 3, N), RNG.normal(0, 0.2, N)


def both(family, *, options=None, **arguments):
    """The fits in chunks and in memory, which must agree, as must their warnings."""
    found, said = with_warnings(lambda: glmcore.fit_chunks(chunked(**arguments), family, **options or {}))
    expected, expected_said = with_warnings(lambda: glmcore.fit(family=family, **arguments, **options or {}))
    assert_same_fit(found, expected)
    assert said == expected_said
    return found, expected


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("gaussian", AMOUNTS),
        ("poisson", COUNTS),
        ("quasipoisson", COUNTS),
        ("binomial", EVENTS),
        ("binomial", np.where(EVENTS, "yes", "no")),
        (glmcore.Binomial(link="probit", success=1), EVENTS + 1),
        ("binomial", np.column_stack([COUNTS, REPEATS])),
        (glmcore.Gamma(link="log"), AMOUNTS),
        (glmcore.InverseGaussian(link="log"), AMOUNTS),
        ("tweedie", AMOUNTS * (COUNTS > 0)),
        ("negative_binomial", RNG.poisson(AMOUNTS)),
    ],
)
def test_every_family_with_weights_and_offsets(family, y):
    found, expected = both(family, X=X, y=y, weights=REPEATS + 1, freq_weights=REPEATS[::-1], offset=OFFSET)
    assert_allclose([found.null_deviance, found.loglik], [expected.null_deviance, expected.loglik], rtol=1e-8)
    assert_allclose(found.residuals(), expected.residuals(), atol=1e-6)


@pytest.mark.parametrize("y", [LABELS, np.sort(LABELS), pd.get_dummies(LABELS).astype(int)])
def test_multinomial(y):
    found, expected = both("multinomial", X=X, y=y)
    assert_allclose(found.fitted, expected.fitted, atol=1e-7)
    for options in ({}, {"kind": "HC1", "cluster": [np.arange(N) % 37, np.arange(N) // 100]}):
        assert_allclose(found.robust(**options).cov, expected.robust(**options).cov, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": glmcore.ElasticNet(0.02, standardize=True)},
        {"penalty": glmcore.Firth()},
        {"bounds": {"x0": (0, 0.2)}},
    ],
)
def test_penalties_and_bounds(options):
    both("binomial", X=X, y=EVENTS, options=options)


def test_rows_sorted_by_the_response():
    order = np.argsort(EVENTS, kind="stable")
    both("binomial", X=X[order], y=np.where(EVENTS[order], "yes", "no"))


def test_sparse_chunks():
    both("poisson", X=sparse.csr_array(X * (X > 0.5)), y=COUNTS)


def test_tables_with_a_late_level_and_a_declared_order():
    frame = policies()
    found, _ = both("poisson", X=frame[["age", "region", "size"]], y=frame["claims"])
    assert found.names[2:] == ("region[T.east]", "region[T.north]", "region[T.south]", "size[T.mid]", "size[T.big]")


def test_missing_rows_and_a_chunk_with_no_value_in_a_text_column():
    frame = policies()
    frame.loc[:2500, "region"], frame.loc[::9, "age"] = None, np.nan
    table = frame[["age", "region"]]

    def chunks():
        yield table[:2000].assign(region=np.nan), frame["claims"][:2000]
        yield table[2000:], frame["claims"][2000:]

    found, said = with_warnings(lambda: glmcore.fit_chunks(chunks, "poisson", missing="drop"))
    expected, expected_said = with_warnings(lambda: glmcore.fit(table, frame["claims"], "poisson", missing="drop"))
    assert_same_fit(found, expected)
    assert said == expected_said
    assert_allclose(found.fitted, expected.fitted, rtol=1e-7)


def test_aliasing_separation_and_a_boundary():
    rare = np.arange(N) >= N - 3
    found, _ = both("poisson", X=np.column_stack([X, X[:, 0] - X[:, 1], rare]), y=COUNTS * ~rare)
    assert (found.aliased[4], found.coef[5]) == (True, -np.inf)
    assert both("binomial", X=X, y=ETA > 0)[0].separated.all()
    x = np.abs(X[:, :1])
    y = np.random.default_rng(1).poisson(np.maximum(x[:, 0] - 0.3, 0))
    assert both(glmcore.Poisson(link="identity"), X=x, y=y)[0].boundary


def test_a_row_of_great_leverage_that_the_sample_misses():
    far, passes = X.copy(), []
    far[4321, 0] = 600
    both("poisson", X=far, y=COUNTS)
    glmcore.fit_chunks(chunked(X=far, y=COUNTS), "poisson", progress=passes.append)
    assert len(passes) < 40  # from the sample's maximum, Newton's method would take 240


def test_boundaries_empty_chunks_threads_and_reused_buffers_change_no_bit():
    calls = count(3, 4)

    def chunks():
        buffer = np.empty_like(X)
        yield X[:0], []
        for rows in cuts(N, next(calls)):
            part = buffer[: rows.stop - rows.start]
            part[:] = X[rows]
            yield part, COUNTS[rows]
            yield X[:0], COUNTS[:0]

    found, plain = glmcore.fit_chunks(chunks, "poisson"), glmcore.fit_chunks([(X, COUNTS)], "poisson", threads=1)
    assert_array_equal(found.coef, plain.coef)
    assert_array_equal(found.cov, plain.cov)


@pytest.mark.parametrize(
    ("family", "kind", "most"),
    [
        ("gaussian", "amounts", 2),
        ("poisson", "counts", 3),
        (glmcore.Gamma(link="log"), "amounts", 4),
        ("negative_binomial", "spread", 9),
        ("negative_binomial", "tight", 10),
        ("negative_binomial", "barely spread", 9),
    ],
)
def test_passes_are_few_and_read_in_the_calling_thread(family, kind, most, monkeypatch):
    monkeypatch.setattr(opening, "LARGE_SAMPLE", 3_000_000)
    monkeypatch.setattr(readers, "chunk_rows", lambda width: 2**14)
    many, eta, rng = matrix(250_000)
    amounts = rng.gamma(shape := 90 if kind == "barely spread" else 4, np.exp(eta) / shape)
    others = {"amounts": amounts, "counts": rng.poisson(np.exp(eta)), "tight": rng.binomial(30, np.exp(eta) / 30)}
    y, threads, records = others[kind] if kind in others else rng.poisson(amounts), [], []

    def chunks():
        threads.append(threading.current_thread())
        yield from chunked(X=many, y=y)()

    found, expected = glmcore.fit_chunks(chunks, family, progress=records.append), glmcore.fit(many, y, family)
    assert len(threads) <= most
    assert set(threads) == {threading.current_thread()}
    assert [record.iteration for record in records] == list(range(1, found.n_iter + 1))
    assert_same_fit(found, expected)
    if family == "negative_binomial":
        assert_allclose([found.family.theta, found.theta_se], [expected.family.theta, expected.theta_se], rtol=2e-6)


@pytest.mark.parametrize("n", [200, N])
@pytest.mark.parametrize("link", ["log", "sqrt"])
def test_theta_beside_aliased_and_rare_columns(n, link):
    rare, y = np.arange(n) >= n - 3, np.random.default_rng(2).poisson(3 + 2 * AMOUNTS[:n])
    columns = np.column_stack([X[:n], X[:n, 0] - X[:n, 1], rare])
    found, expected = both(glmcore.NegativeBinomial(link=link), X=columns, y=y * ~rare if link == "log" else y)
    assert_allclose([found.family.theta, found.aic], [expected.family.theta, expected.aic], rtol=1e-6)


def _one_value(X, y):
    X[5000, 1] = np.nextafter(X[5000, 1], 9)
    return X, y


@pytest.mark.parametrize("from_pass", [1, 2, 3])
@pytest.mark.parametrize(
    "change",
    [_one_value, lambda X, y: (-X, y), lambda X, y: (X, y[::-1]), lambda X, y: (X[:-1], y[:-1]),
     lambda X, y: (X[:5120], y[:5120]), lambda X, y: (np.r_[X, X], np.r_[y, y])],
)  # fmt: skip
def test_a_change_is_caught_in_any_pass(change, from_pass):
    calls = count()
    with pytest.raises(InputError, match="changed since they were first read"):
        glmcore.fit_chunks(lambda: [change(X.copy(), COUNTS) if next(calls) == from_pass else (X, COUNTS)], "poisson")


def test_a_change_after_the_fit_is_caught():
    y = COUNTS.copy()
    fit = glmcore.fit_chunks(chunked(X=X, y=y), "poisson")
    y[-1] += 1
    for ask in (lambda: fit.null_deviance, fit.robust, fit.fitted.compute):
        with pytest.raises(glmcore.RowsUnavailableError, match=r"y differs .* of chunk 5"):
            ask()


def test_one_shot_iterators_are_refused():
    once = chunked(X=X, y=COUNTS)()
    for chunks in (once, lambda: once):
        with pytest.raises(InputError, match="one-shot iterator"):
            glmcore.fit_chunks(chunks, "poisson")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", np.inf, "Column 'x0' is inf"),
        ("X", np.nan, "Column 'x0' is missing \\(NaN or null\\)"),
        ("y", -1, "y is -1.0"),
        ("weights", -2, "weights is -2.0"),
        ("offset", np.inf, "offset is inf"),
    ],
)
def test_bad_values_are_named_in_the_first_pass(name, value, message):
    arguments = {"X": X.copy(), "y": COUNTS.astype(float), "weights": WEIGHTS.copy(), "offset": OFFSET.copy()}
    arguments[name][4017] = value
    passes = iter([chunked(6, **arguments)()])
    with pytest.raises(InputError, match=rf"{message} at row 17 \(counting from 0\) of chunk 4"):
        glmcore.fit_chunks(passes.__next__, "poisson")


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "no rows"),
        ([X], "chunk 0 is a ndarray"),
        ([{"X": X, "y": COUNTS, "weight": WEIGHTS}], "chunk 0 has the keys"),
        ([(X, COUNTS), (X, COUNTS[1:])], "In chunk 1: y has length 5,999"),
        ([(X, COUNTS), (X[:, :2], COUNTS)], "X is 3 column.* but 2 column.* in chunk 1"),
        ([(X, COUNTS), {"X": X, "y": COUNTS, "offset": OFFSET}], "offset is absent in chunk 0"),
        ([({"a": ETA}, COUNTS), ({"a": LABELS}, COUNTS)], "'a' is numbers in chunk 0, but text in chunk 1"),
        ([({"a": ["north", "south"] * 3000}, COUNTS), ({"a": ["south", "North"]}, [1, 2])], "row 1 .* of chunk 1"),
        ([{"X": X, "y": COUNTS, "weights": 0}], "Every row has zero weight"),
    ],
)
def test_chunks_that_do_not_make_a_table(chunks, message):
    with pytest.raises(InputError, match=message):
        glmcore.fit_chunks(chunks, "poisson")


def test_results_for_each_row():
    found, expected = both("poisson", X=X, y=COUNTS, freq_weights=REPEATS * (np.arange(N) > 1500), offset=OFFSET)
    assert [len(part) for part in found.fitted] == [1024] * 5 + [880]
    assert_allclose(found.linear_predictor, expected.linear_predictor, atol=1e-7)
    assert_allclose(found.predict(offset=WEIGHTS), expected.predict(offset=WEIGHTS), rtol=1e-7)
    assert_allclose(found.predict(X[:5], offset=0), expected.predict(X[:5], offset=0), rtol=1e-7)
    for kind in ("pearson", "anscombe", "quantile", "partial"):
        assert_allclose(found.residuals(kind, rng=5), expected.residuals(kind, rng=5), atol=1e-6)
    assert_allclose(found.predict_interval().compute()["upper"], expected.predict_interval()["upper"], rtol=1e-6)
    with pytest.raises(InputError, match="Unknown scale"):
        found.predict(scale="odds")
    with pytest.raises(InputError, match="needs all rows at once"):
        glmcore.influence(found)


def test_inference_and_saving(tmp_path):
    found, expected = both("poisson", X=X, y=COUNTS, offset=OFFSET)
    ids = np.arange(N) % 37
    for options in ({}, {"kind": "HC1"}, {"cluster": ids}, {"kind": "HC1", "cluster": [ids, LABELS]}):
        assert_allclose(found.robust(**options).cov, expected.robust(**options).cov, rtol=1e-5, atol=1e-12)
    for compare in (glmcore.anova, glmcore.drop1):
        assert_allclose(compare(found)["deviance"], compare(expected)["deviance"], rtol=1e-7)
    small = both("poisson", X=X[:, :2], y=COUNTS, offset=OFFSET)
    assert_allclose(glmcore.anova(small[0], found)["deviance"], glmcore.anova(small[1], expected)["deviance"])
    assert_same_fit(glmcore.step(found), glmcore.step(expected))
    found.save(tmp_path / "model")
    for restored in (glmcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(found))):
        assert_allclose(restored.aic, expected.aic)
        assert_array_equal(restored.predict(X[:3], offset=0), found.predict(X[:3], offset=0))


def _peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "f2"])
def test_a_memory_map_is_never_copied_whole(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("glmcore._data.reading.MOST_CONVERTED", 1000)
    wide, eta, rng = matrix(60_000, 20)
    np.save(tmp_path / "X.npy", wide.astype(dtype))
    mapped, y = np.load(tmp_path / "X.npy", mmap_mode="r"), rng.poisson(np.exp(eta))
    glmcore.fit(mapped[:2000], y[:2000], "poisson")  # so that imports are not counted
    found, peak = _peak(lambda: glmcore.fit(mapped, y, "poisson", threads=2))
    assert_same_fit(found, glmcore.fit(np.array(mapped, float), y, "poisson"))
    assert peak < wide.nbytes / 4
