"""Living in other people's processes: signals, threads, forks, and callbacks that raise."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from solver_tools import counts
from threadpoolctl import threadpool_info, threadpool_limits

import glmcore

INTERRUPTED = """
import signal, numpy as np, glmcore
signal.signal(signal.SIGINT, signal.default_int_handler)
rows = np.random.default_rng(0).integers(-9, 9, 3_000_400, dtype=np.int8)
X = np.lib.stride_tricks.sliding_window_view(rows, 400)[:3_000_000]
small = X[:20_000, :5], rows[-20_000:] > 0
before = glmcore.fit(*small, "binomial").coef
try:
    print("fitting", flush=True)
    while True:
        glmcore.fit(X, rows[-3_000_000:] > 0, "binomial", subsample=False)
except KeyboardInterrupt:
    print("stopped", flush=True)
print((glmcore.fit(*small, "binomial").coef == before).all())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT for a single process")
def test_ctrl_c_stops_a_long_fit_and_leaves_the_library_usable():
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            sent = time.monotonic()
            assert child.stdout.readline() == "stopped\n"
            assert time.monotonic() - sent < 1 + 2 * max(os.getloadavg()[0] - 1, 0)  # a busy machine gets longer
            assert child.stdout.readline() == "True\n"
        finally:
            child.kill()


def coefficients(seed):
    """Of a fit that is large enough to use threads and BLAS."""
    return glmcore.fit(*counts(*((8000, 45), (3000, 8), (100, 3))[seed % 3], seed), "poisson").coef


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def assert_serial_bits(results):
    for seed, coef in enumerate(results):
        np.testing.assert_array_equal(coef, coefficients(seed))


def test_eight_threads_give_the_serial_bits_and_restore_blas():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(8) as pool:
        before = blas_threads()
        results = list(pool.map(coefficients, range(24)))
        assert blas_threads() == before
    assert_serial_bits(results)


def test_blas_is_serial_in_a_fit_whichever_thread_set_the_hosts_limit():
    seen = []
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        pool.submit(glmcore.fit, *counts(8000, 45), "poisson", progress=lambda _: seen.extend(blas_threads())).result()
    assert set(seen) == {1}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_processes(method):
    coefficients(0)  # the pool's threads now exist
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_serial_bits(pool.map_async(coefficients, range(3)).get(120))


def test_joblib():
    joblib = pytest.importorskip("joblib")
    X, y = counts(8000, 45)
    fits = joblib.Parallel(2)(joblib.delayed(glmcore.fit)(X, y, family) for family in ("poisson", "gaussian"))
    for fit in fits:
        np.testing.assert_array_equal(fit.coef, glmcore.fit(X, y, fit.family).coef)


@pytest.mark.measures_memory
@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads Linux's account of memory")
def test_ten_thousand_fits_leak_nothing():
    X, y = counts(300, 5)

    def held_after(fits):
        for _ in range(fits):
            glmcore.fit(X.copy(), y, "poisson").se  # noqa: B018
        gc.collect()
        with open("/proc/self/statm") as account:
            return int(account.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks()

    before, after = held_after(500), held_after(10_000)
    assert after[0] - before[0] < 2e6
    assert after[1] - before[1] < 500


class Mine(Exception):
    pass


class FailingLog(glmcore.Link):
    """Raises at the given call for a tile of rows."""

    mean_range = (0, np.inf)

    def __init__(self, calls):
        self.calls, self.error = calls, Mine("from the link")

    def __call__(self, mu):
        return np.log(mu)

    def inverse(self, eta):
        return np.exp(eta)

    def inverse_derivative(self, eta):
        self.calls -= 1
        if self.calls < 0:
            raise self.error
        return np.exp(eta)


@pytest.mark.parametrize(("n", "calls"), [(100, 2), (60_000, 300)])
def test_an_exception_in_a_link_reaches_the_caller(n, calls):
    (X, y), link, before = counts(n), FailingLog(calls), blas_threads()
    with pytest.raises(Mine) as caught:
        glmcore.fit(X, y, "poisson", link=link)
    assert caught.value is link.error
    assert blas_threads() == before


@pytest.mark.parametrize("n", [100, 10_000, 300_000])
def test_an_exception_in_progress_reaches_the_caller(n):
    (X, y), error, before = counts(n), Mine("from progress"), blas_threads()

    def stop(record):
        raise error

    with pytest.raises(Mine) as caught:
        glmcore.fit(X, y, "poisson", progress=stop)
    assert caught.value is error
    assert blas_threads() == before
    assert np.isfinite(glmcore.fit(X, y, "poisson").se).all()
