"""What every test runs under."""

import os

import pytest

from glmcore._kernel import kernel

os.environ["MPLBACKEND"] = "agg"  # no window opens, in this process or in those that tests start
NUMERICAL = {"absorbed", "batches", "comparing", "families", "kernel", "penalties", "solver"}


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"kernel: {kernel.__file__}")


def pytest_collection_modifyitems(items):
    """The tests of the numerical methods draw arbitrary weights and rates on purpose."""
    for item in items:
        if item.path.parent.name in NUMERICAL:
            item.add_marker(pytest.mark.filterwarnings("ignore::glmcore.FractionalCountWarning"), append=False)
