"""What every test runs under."""

import os

from glmcore._kernel import kernel

os.environ["MPLBACKEND"] = "agg"  # no window opens, in this process or in those that tests start


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"kernel: {kernel.__file__}")
