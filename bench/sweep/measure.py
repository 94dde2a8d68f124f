"""Run one draw: its fit, the operations on it, and both again on a tenth of the rows."""

import cProfile
import math
import pstats
import sys
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench import ours
from bench.costs import fresh_import
from bench.machine import BUSY, LoadMeter, Machine
from bench.sweep import operations
from bench.sweep.cases import Case, simulate
from bench.sweep.draws import LARGE, Draw
from bench.sweep.search import SETTLED, QuickSearch
from bench.sweep.subject import Mode, fitter, hold
from bench.timing import Call, Effort, Trial, trial
from bench.workloads import Row

LEAST_LARGE_RATIO, MOST_GROWTH = 3, 12
_OPERATION_ROWS, _OPERATION_CELLS = 500_000, 4_000_000
_COSTLY_SHARE = 0.25
_LEAST_SECONDS, _LEAST_MEGABYTES = 5e-4, 1.0  # smaller costs are too noisy to grow from
_ONCE = Effort(repeats=1, seconds=0, pause=0)
_PEER_MODULES = ("glmm", "rustystats", "sklearn.linear_model", "statsmodels.api", "glum")


@dataclass
class Result:
    draw: Draw
    fit: Row
    trace: str = ""
    operations: dict[str, Row] = field(default_factory=dict)
    growth: list[Row] = field(default_factory=list)


def _growth(name: str, draw: Draw, whole: float, tenth: float, unit: str = "s") -> Row:
    tenth = max(tenth, _LEAST_SECONDS if unit == "s" else _LEAST_MEGABYTES)
    return Row(f"{name}: {draw}", MOST_GROWTH, True, unit, draw.shape, whole, tenth, "a tenth of the rows")


def _tenth(draw: Draw) -> Case | None:
    rows = draw.rows // 10
    return simulate(draw.with_rows(rows)) if draw.rows >= LARGE / 2 and rows >= draw.fewest_rows else None


@dataclass(frozen=True)
class Sweep:
    machine: Machine
    mode: Mode
    peers: bool
    operations: str  # "none", "some" or "all"

    def run(self, draw: Draw) -> Result:
        load, case = LoadMeter(), simulate(draw)
        target = LEAST_LARGE_RATIO if draw.rows >= LARGE else 1
        result = Result(draw, Row(str(draw), target, shape=draw.shape, limit=self.machine.limit(case.work)))
        found = self._fit(case)
        result.fit.ours = result.fit.value_of(found)
        if found.details is None:
            if not found.error:
                result.fit.fail(f"glmcore was stopped at {6 * self.mode.patience:g} s")
            return result
        result.trace = found.details.trace
        print(f"    glmcore: {found.value:.4g} s, limit {result.fit.limit:.2g} s; {result.trace}", file=sys.stderr)
        if math.isinf(found.deviance):
            result.fit.fail("glmcore's fitted means give no finite deviance")
        if self.peers:
            self._race(case, found, result.fit)
        if (tenth := _tenth(draw)) and (small := self._fit(tenth)).details:
            result.growth.append(_growth("fit", draw, found.value, small.value))
            result.growth.append(_growth("memory", draw, found.details.megabytes, small.details.megabytes, "MB"))
        elif tenth:
            result.fit.fail(f"on a tenth of the rows: {small.error or 'stopped'}")
        if self.operations != "none":
            self._operate(operation_case(case), result)
        if not self.mode.cpu and (share := load.share()) > BUSY:
            result.fit.notes.append(f"other programs took {share:.0%} of the machine")
        return result

    def _fit(self, case: Case) -> Trial:
        effort = Effort(repeats=3, seconds=SETTLED, patience=3.0, clock=self.mode.clock)
        return trial(fitter(self.mode), case, effort=effort, limit=6 * self.mode.patience)

    def _race(self, case: Case, found: Trial, row: Row) -> None:
        problem, peers = case.contest()
        search = QuickSearch(problem, case.draw.columns, found.deviance, self.mode.patience)
        if fastest := search.fastest(peers):
            row.theirs, row.rival, row.setting = fastest.value, fastest.name, str(fastest.setting)
        elif search.was_cut_short():
            row.theirs, row.rival = self.mode.patience, "any peer (stopped)"
        else:
            row.rival = "no peer is accurate" if peers else "no peer"
        if gap := search.undercut():
            row.fail(f"glmcore's deviance is {gap:.3g} above the lowest")
        row.notes += [f"{broken.name} could not run: {(broken.error or '')[:100]}" for broken in search.broken()]

    def _operate(self, case: Case, result: Result) -> None:
        draw, rng = case.draw, case.draw.rng(5)
        skipped = {
            name
            for name in operations.COSTLY
            if (rng.random() > _COSTLY_SHARE and self.operations == "some") or not operations.is_affordable(name, case)
        }
        found = trial(operations.glmcore_timer(skipped, self.mode), case, effort=_ONCE)
        if found.error:
            return result.fit.fail(f"the operations on {draw.shape}: {found.error}")
        for name, seconds in found.details.items():
            row = result.operations[name] = Row(f"{name}: {draw}", 1, shape=draw.shape)
            row.limit = self.machine.limit(operations.least_work(name, case)) or math.nan
            if isinstance(seconds, str):
                row.fail(seconds)
            elif math.isinf(seconds):
                row.ours, row.notes = self.mode.patience / 2, ["stopped"]
            else:
                row.ours = seconds
        if tenth := _tenth(draw):
            timer = operations.glmcore_timer({*skipped, *operations.PLOTS}, self.mode)
            for name, seconds in (trial(timer, tenth, effort=_ONCE).details or {}).items():
                if not isinstance(seconds, str) and name in result.operations:
                    result.growth.append(_growth(name, draw, result.operations[name].ours, seconds))
        if self.peers:
            self._race_operations(case, skipped, result)

    def _race_operations(self, case: Case, skipped: set[str], result: Result) -> None:
        problem, timers = operations.peer_timers(case, skipped, self.mode)
        for timer in timers:
            found = trial(timer, problem, effort=_ONCE, limit=3 * self.mode.patience)
            if found.details is None:
                result.fit.notes.append(f"no operations from {timer.name}: {(found.error or 'stopped')[:100]}")
            for name, seconds in (found.details or {}).items():
                row = result.operations.get(name)
                if row and not isinstance(seconds, str) and math.isfinite(seconds) and not seconds >= row.theirs:
                    row.theirs, row.rival = seconds, timer.name.split()[0]

    def imports(self) -> Row:
        def seconds(module: str, limit: float | None = None) -> Trial:
            importer = ours.contender(lambda _: Call(partial(fresh_import, module)), module)
            return trial(importer, None, effort=Effort(repeats=3, seconds=0, pause=0), limit=limit)

        row = Row("import", 1)
        if not self.mode.cpu:  # it is timed by the wall clock
            row.ours = row.value_of(seconds("glmcore"))
        if self.peers:
            fastest = min((seconds(name, 0.2 + 3 * row.ours) for name in _PEER_MODULES), key=lambda found: found.value)
            row.theirs, row.rival = min(fastest.value, 0.2 + 3 * row.ours), fastest.name
            row.rival = row.rival if math.isfinite(fastest.value) else "any peer (stopped)"
        return row


def operation_case(case: Case) -> Case:
    """The operations are many, so a large workload has them timed on fewer rows."""
    draw = case.draw
    rows = min(draw.rows, _OPERATION_ROWS, max(_OPERATION_CELLS // draw.columns, draw.fewest_rows))
    return case if rows == draw.rows else simulate(draw.with_rows(rows))


def profile(draw: Draw, name: str, mode: Mode) -> None:
    """Print cProfile's account of the second call of one operation, or of the fit."""
    case, profiler = simulate(draw), cProfile.Profile(mode.clock)
    with tempfile.TemporaryDirectory() as folder:
        if name == "fit":
            held = hold(case, mode)
            held.fit(progress=print)
            profiler.runcall(held.fit)
        else:
            library = operations.glmcore_library(mode, operation_case(case), Path(folder))
            if name not in library.actions:
                raise SystemExit(f"no operation named {name!r}; choose from fit, {', '.join(library.actions)}")
            library.actions["save" if name == "load" else name](library.fresh())
            profiler.runcall(library.actions[name], library.fresh())
    pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(35)
