"""Time glmcore on workloads drawn at random, and print the worst first."""

import argparse
import importlib
import math
import sys
import time

from threadpoolctl import threadpool_limits

from bench.machine import Machine
from bench.sweep.draws import MOST_ROWS, draw
from bench.sweep.findings import report
from bench.sweep.measure import Result, Sweep, profile
from bench.sweep.subject import Mode

# What the contenders import on first use: loaded before the forks, it is loaded once, and timed for no one.
_LOADED = ("scipy.stats", "scipy.optimize", "narwhals", "polars", "pyarrow", "matplotlib.pyplot")
_LOADED_FOR_PEERS = ("sklearn.compose", "sklearn.pipeline")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, metavar="N")
    add("--count", type=int, default=20, metavar="K", help="workloads to draw (default: %(default)s)")
    add("--max-rows", type=int, default=MOST_ROWS, metavar="R", help="cut larger workloads down to R rows")
    add("--seconds", type=float, default=math.inf, metavar="S", help="start no workload after S seconds")
    add("--patience", type=float, default=Mode.patience, metavar="S", help="stop a peer after S s (default: 10)")
    add("--index", type=int, nargs="+", metavar="I", help="run only the workloads with these numbers")
    add("--operations", choices=("none", "some", "all"), default="some", help="some: a share of the plots and refits")
    add("--only-glmcore", action="store_true", help="run no peer; compare with the machine's limit")
    add("--cpu", action="store_true", help="for a busy machine: only glmcore, on one thread, by processor time")
    add("--list", action="store_true", help="only print the workloads")
    add("--profile", metavar="OPERATION", help="print cProfile's account of 'fit' or an operation, with --index")
    return parser


def main() -> int:
    parser, start = _parser(), time.perf_counter()
    arguments = parser.parse_args()
    indices = arguments.index or range(arguments.count)
    if not indices or min(arguments.seed, *indices) < 0:
        parser.error("--count must be positive, and --seed and --index must not be negative")
    if arguments.max_rows < 100 or not (arguments.seconds > 0 and 0 < arguments.patience < math.inf):
        parser.error("--max-rows must be at least 100, and --seconds and --patience must be positive")
    if arguments.profile and not arguments.index:
        parser.error("--profile needs --index")
    draws = [draw(arguments.seed, index, arguments.max_rows) for index in indices]
    mode, peers = Mode(arguments.cpu, arguments.patience), not (arguments.only_glmcore or arguments.cpu)
    if mode.cpu:
        threadpool_limits(1)
    if arguments.list or arguments.profile:
        for drawn in draws:
            print(f"{drawn}: {drawn.shape}")
            if arguments.profile:
                profile(drawn, arguments.profile, mode)
        return 0

    for module in _LOADED + _LOADED_FOR_PEERS * peers:
        importlib.import_module(module)
    sweep = Sweep(Machine.measure(mode.clock), mode, peers, arguments.operations)
    imports = sweep.imports()
    results: list[Result] = []
    for drawn in draws:
        if results and time.perf_counter() - start > arguments.seconds:
            break
        print(f"{time.perf_counter() - start:.0f} s: {drawn}: {drawn.shape}", file=sys.stderr)
        results.append(sweep.run(drawn))
    caption = f"glmcore on {sweep.machine}" + ", on one thread by processor time" * mode.cpu
    print(f"{caption}; seed {arguments.seed}, {len(results)} of {len(draws)} workloads.\n\n{report(results, imports)}")
    rows = [imports, *(row for result in results for row in (result.fit, *result.operations.values()))]
    return int(any(row.failed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
