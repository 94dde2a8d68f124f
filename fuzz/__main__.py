"""Fit random hard problems, and print each whose answer differs from an independent one."""

import argparse
import time
import traceback
from collections import Counter
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from . import cases, judge
from .parts import cases as part_cases
from .parts import judge as part_judge
from .verdicts import LOWER_PEAKS, Fault, Undecided, admits_peaks


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--step", type=int, default=1, help="between seeds; multiples of 100 are the large cases")
    parser.add_argument("--only", type=int, nargs="+", help="repeat these cases, however long they take")
    parser.add_argument("--having", default="", help="keep to cases whose description holds this text")
    parser.add_argument("--parts", action="store_true", help="draw ordered classes and likelihoods in parts instead")
    options = parser.parse_args()
    draw, verdict = (part_cases.draw, part_judge.judge) if options.parts else (cases.draw, judge.judge)
    tally, end, faults = Counter(), time.monotonic() + options.seconds, 0
    for seed in options.only or count(options.seed, options.step):
        if not options.only and time.monotonic() > end:
            break
        if options.having not in str(case := draw(seed)):
            continue
        try:
            tally[verdict(case, seed)] += 1
            continue
        except Undecided as reason:
            tally[f"undecided: {reason}"] += 1
            continue
        except Fault as fault:
            kind, *details = fault.args
            if kind in LOWER_PEAKS and admits_peaks(case):
                tally["a lower peak, with its warning"] += 1
                continue
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind, details = "crash", [repr(error)[:100], f"{place.name}:{place.lineno}"]
        tally[f"FAULT: {kind}"] += 1
        faults += 1
        print(f"{seed} {kind}: {' '.join(map(str, details))[:160]} | {case}", flush=True)
    print(f"{tally.total()} cases:", ", ".join(f"{number} {name}" for name, number in tally.most_common()))
    return faults > 0


if __name__ == "__main__":
    with np.errstate(all="ignore"), threadpool_limits(1):
        raise SystemExit(main())
