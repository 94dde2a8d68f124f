"""R, through Rscript. The script times itself, so neither R's start nor the transfer of data counts."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.options import Skipped
from bench.problems import MatrixProblem
from bench.timing import Measured

_SCRIPT = """
data <- as.data.frame(matrix(readBin("data.bin", "double", {n} * {width}), {n}, byrow = TRUE))
names(data)[1] <- "y"
{setup}
seconds <- system.time(result <- {timed})[["elapsed"]]
writeBin(c(seconds, result), "result.bin")
"""


def require_r() -> None:
    if not shutil.which("Rscript"):
        raise Skipped("Rscript is not on the PATH")


def run_r(problem: MatrixProblem, setup: str, timed: str) -> Measured:
    """Both pieces of R see the frame `data`, of y and X's columns; `timed` must give a numeric vector."""
    table = np.column_stack([problem.y, problem.X])
    script = _SCRIPT.format(n=len(table), width=table.shape[1], setup=setup, timed=timed)
    with tempfile.TemporaryDirectory() as folder:
        table.tofile(Path(folder, "data.bin"))
        subprocess.run(["Rscript", "-"], input=script, text=True, cwd=folder, check=True)
        numbers = np.fromfile(Path(folder, "result.bin"))
    return Measured(float(numbers[0]), numbers[1:])
