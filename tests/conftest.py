"""What every test runs under."""

import os

from glmcore._kernel import kernel

os.environ["MPLBACKEND"] = "agg"  # no window opens, in this process or in those that tests start


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"kernel: {kernel.__file__}")


def pytest_configure(config):
    """Many tests draw arbitrary weights or rates, on purpose. Those of the warning itself turn it on again."""
    config.addinivalue_line("filterwarnings", "ignore::glmcore.FractionalCountWarning")
