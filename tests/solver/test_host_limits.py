"""The host's limits on threads and memory are obeyed, and left as they were found."""

import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import glmcore
from glmcore._host import cgroups, threads
from glmcore._host.memory import usable_memory
from glmcore._host.threads import serial_blas

CORES = 8
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="limits that only Linux enforces")


class Blas:
    """Stands for one of threadpoolctl's libraries, with a limit for the whole process."""

    def __init__(self, internal_api, threading_layer, count):
        self.internal_api = internal_api
        self.threading_layer = threading_layer
        self.count = count

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


class PerThreadBlas(Blas, threading.local):
    pass


@pytest.fixture
def host(monkeypatch, tmp_path):
    """A function that gives a machine of eight cores these libraries, and these files of its control groups."""

    def forget():
        for cached in (threads._blas_libraries, cgroups.cpu_limit, cgroups.memory_limit):
            cached.cache_clear()

    def set_up(*libraries, files=()):
        class Controller:
            lib_controllers = libraries

            def select(self, user_api):
                return self

        monkeypatch.setattr(threadpoolctl, "ThreadpoolController", Controller)
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        forget()

    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(CORES), raising=False)
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "self")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    for name in threads.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    yield set_up
    forget()


def allowed():
    with serial_blas as count:
        return count


def interrupting(at):
    """A profiler that raises Ctrl-C where Python looks for signals: as a function begins, and after a C call."""
    events = itertools.count()

    def profile(frame, event, argument):
        if event == "c_return" and argument.__name__ == "__enter__":
            return  # Python 3.14 looks here too, and then leaves any `with` statement's lock held.
        if event in ("call", "c_return") and next(events) == at:
            raise KeyboardInterrupt

    return profile


def test_ctrl_c_at_any_moment_restores_the_limits_at_once(host):
    libraries = Blas("openblas", "pthreads", 4), PerThreadBlas("mkl", "intel", 6)
    host(*libraries)
    assert allowed() == 4
    for at in itertools.count():
        try:
            sys.setprofile(interrupting(at))
            with serial_blas:
                allowed()
            sys.setprofile(None)
            break
        except KeyboardInterrupt:  # whose traceback is still alive, as a notebook keeps it
            assert [library.count for library in libraries] == [4, 6]
            assert allowed() == 4
    assert at > 20


def test_overlapping_fits_each_restore_their_own_threads_limit(host):
    shared, own = Blas("openblas", "pthreads", 8), PerThreadBlas("mkl", "intel", 6)
    host(shared, own)
    inside, first_has_left = threading.Barrier(2, timeout=30), threading.Event()

    def second():
        with serial_blas as count:
            inside.wait()
            first_has_left.wait(30)
            during = shared.count, own.count
        return count, during, own.count

    with ThreadPoolExecutor(1) as executor:
        with serial_blas:
            later = executor.submit(second)
            inside.wait()
        first_has_left.set()
        assert later.result() == (3, (1, 1), 6)
    assert (shared.count, own.count) == (8, 6)


def test_a_blas_that_was_built_without_threads_sets_no_limit(host):
    host(Blas("openblas", "disabled", 1), Blas("mkl", "sequential", 1), Blas("openblas", "pthreads", 4))
    assert allowed() == 4


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("VECLIB_MAXIMUM_THREADS", "2", 2),
        ("OPENBLAS_NUM_THREADS", "1", 1),
        ("OMP_NUM_THREADS", "3,2", 3),
        ("OMP_NUM_THREADS", "64", CORES),
        ("OMP_NUM_THREADS", "0", CORES),
        ("OMP_NUM_THREADS", "many", CORES),
    ],
)
def test_the_environment_speaks_where_no_blas_can_be_asked(host, monkeypatch, name, value, expected):
    monkeypatch.setenv(name, value)
    host()
    assert allowed() == expected
    host(Blas("openblas", "pthreads", 5))
    assert allowed() == 5


VERSION_2 = {
    "self": "0::/pod/job",
    "pod/cpu.max": "250000 100000",
    "pod/memory.max": "3000000",
    "pod/job/cpu.max": "max 100000",
    "pod/job/memory.max": "max",
}
VERSION_1 = {  # as a container sees it, with its own group at the top
    "self": "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n1:name=systemd:/\n0::/",
    "cpu,cpuacct/cpu.cfs_quota_us": "250000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "3000000",
}
UNLIMITED = {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": "9223372036854771712"}


@linux_only
@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits(host, files):
    host(files=files)
    assert allowed() == 3
    X = np.random.default_rng(0).normal(size=(400, 300))
    with pytest.raises(glmcore.InputError, match="X'WX would be"):
        glmcore.fit(X, X[:, 0])


@linux_only
@pytest.mark.parametrize("files", [{}, VERSION_1 | UNLIMITED])
def test_a_host_without_limits(host, files):
    host(files=files)
    assert allowed() == CORES
    assert usable_memory() == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def printed_by(code):
    run = subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, timeout=120)
    assert not run.stderr
    return run.stdout


UNDER_ULIMIT = """
import resource, numpy as np, scipy.sparse, glmcore
X = scipy.sparse.eye_array(20_000, 9_000, format="csr")
for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (2 * 10**9, before[1]))
    try:
        glmcore.fit(X, np.ones(20_000), "poisson")
    except glmcore.InputError as error:
        print(error)
    resource.setrlimit(kind, before)
"""


@linux_only
@pytest.mark.measures_memory
def test_a_fit_beyond_ulimit_is_refused():
    assert printed_by(UNDER_ULIMIT).count("X'WX would be") == 2


AFTER_MAIN = """
import threading, numpy as np, glmcore
rng = np.random.default_rng(0)
X, y = rng.normal(size=(100_000, 8)), rng.poisson(1, 100_000)
before = glmcore.fit(X, y, "poisson", threads=2).coef

def later():
    threading.main_thread().join()
    print(np.allclose(glmcore.fit(X, y, "poisson", threads=2).coef, before))
    print(np.allclose(glmcore.fit_chunks(lambda: [(X, y)], "poisson", threads=2).coef, before))

threading.Thread(target=later).start()
"""


@pytest.mark.skipif((3, 12) <= sys.version_info < (3, 12, 3), reason="it starts no thread once the main one has ended")
def test_a_thread_that_outlives_the_main_script_can_fit():
    assert printed_by(AFTER_MAIN) == "True\nTrue\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")  # about the test runner's own threads
def test_no_helper_thread_is_alive_at_a_fork():
    def helpers():
        return [thread for thread in threading.enumerate() if thread.name == "glmcore"]

    X = np.random.default_rng(0).normal(size=(50_000, 8))
    glmcore.fit(X[:, 1:], X[:, 0], threads=2)
    assert helpers()
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    assert not helpers()
