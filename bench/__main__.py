"""Time glmcore beside its peers; print a Markdown table and draw a chart."""

import argparse
import importlib
import math
import os
import pkgutil
import sys
from dataclasses import fields
from pathlib import Path

from bench import report, suites
from bench.machine import BUSY, LoadMeter, Machine
from bench.options import Options, Skipped
from bench.workloads import Budget, Race, Row

_ROOT = Path(__file__).parent.parent
_SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", default=["engine"], metavar="suite", help=f"{', '.join(_SUITES)} or all (default: engine)")
    add("-k", default="", metavar="WORD", help="only workloads whose name contains WORD")
    add("--seed", type=int, default=0, metavar="N", help="seed of the simulated data")
    add("--similar", action="store_true", help="jitter each shape, from the seed")
    add("--scale", type=float, default=1.0, help="multiply the row counts, for a quick trial")
    add("--chart", type=Path, default=_ROOT / "build/bench/chart.png", metavar="PNG", help="default: %(default)s")
    add("--cache", type=Path, default=_ROOT / "build/bench/peers.json", metavar="JSON", help="default: %(default)s")
    fremtpl2 = os.environ.get("GLMCORE_FREMTPL2", _ROOT.parent / "shared/data/freMTPL2freq.parquet")
    add("--fremtpl2", type=Path, default=fremtpl2, metavar="PARQUET", help="default: $GLMCORE_FREMTPL2 or %(default)s")
    add("--retune", action="store_true", help="search the peers' settings again")
    only = parser.add_mutually_exclusive_group().add_argument
    only("--only-glmcore", action="store_true", help="run no peer; compare with their remembered times")
    only("--only-peers", action="store_true", help="do not run glmcore")
    return parser


def _run(workload: Race | Budget, options: Options, machine: Machine) -> Row:
    print(workload.name, file=sys.stderr)
    load = LoadMeter()
    try:
        row = workload.run(options, machine)
    except Skipped as reason:
        return Row(workload.name, workload.target, isinstance(workload, Budget), notes=[f"skipped: {reason}"])
    if (math.isfinite(row.ours) or math.isfinite(row.theirs)) and (share := load.share()) > BUSY:
        row.notes.append(f"other programs took {share:.0%} of the machine")
    return row


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    names = _SUITES if "all" in arguments.suites else arguments.suites
    if unknown := set(names) - set(_SUITES):
        parser.error(f"no suite named {', '.join(sorted(unknown))}; choose from {', '.join(_SUITES)}")
    if not 0 < arguments.scale < math.inf or arguments.seed < 0:
        parser.error("--scale must be positive, and --seed must not be negative")
    if arguments.retune and arguments.only_glmcore:
        parser.error("--retune runs the peers, which --only-glmcore rules out")
    workloads = [
        workload
        for name in names
        for workload in importlib.import_module(f"bench.suites.{name}").WORKLOADS
        if arguments.k.lower() in workload.name.lower()
    ]
    if not workloads:
        parser.error(f"no workload of {', '.join(names)} has {arguments.k!r} in its name")

    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    machine = Machine.measure()
    rows = [_run(workload, options, machine) for workload in workloads]
    caption = f"glmcore on {machine}; seed {options.seed}"
    print(f"\n{caption}. Threads are BLAS/OpenMP and rayon.\n\n{report.markdown(rows)}")
    if measured := [row for row in rows if math.isfinite(row.ratio)]:
        report.draw(measured, caption, arguments.chart)
        print(f"\nChart: {arguments.chart}", file=sys.stderr)
    return int(any(row.failed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
