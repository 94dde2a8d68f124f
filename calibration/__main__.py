"""Print the percentage of true hypotheses that each default test rejects at the 5% level. Fail if one is too high."""

import argparse
from itertools import groupby

from threadpoolctl import threadpool_limits

from .report import faults, table
from .studies import STUDIES
from .study import MOST_TRIALS, run


def main():
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("--having", default="", help='keep to studies whose "group, name" holds this text')
    parser.add_argument("--trials", type=int, default=MOST_TRIALS, help="the most for any one test")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chosen = [study for study in STUDIES if options.having in f"{study.group}, {study.name}"]
    if not chosen:
        parser.error(f"no study's name holds {options.having!r}")
    found = []
    for _, studies in groupby(chosen, lambda study: study.group):
        results = [(study, run(study, options.trials, options.seed)) for study in studies]
        print(table(results), end="\n\n", flush=True)
        found += [fault for result in results for fault in faults(*result)]
    print("\n".join(found) or "No test is over its limit without a warning.")
    return bool(found)


if __name__ == "__main__":
    with threadpool_limits(1):
        raise SystemExit(main())
