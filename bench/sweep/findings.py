"""The sweep's report, worst first."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from statistics import geometric_mean

from bench.report import amount, markdown
from bench.sweep.draws import LARGE
from bench.sweep.measure import LEAST_LARGE_RATIO, MOST_GROWTH, Result
from bench.workloads import Row

_TARGET = 10
_OVERHEAD = 5e-4  # seconds added to the times when ranking, or the smallest workloads would always lead


def _worst_first(rows: Iterable[Row]) -> list[Row]:
    """Failures, then the least ratio to a peer, then those without one by their distance from the limit."""

    def rank(row: Row) -> tuple[int, float]:
        if row.failed:
            return 0, 0
        if math.isnan(row.ratio):
            return 2, -row.ours / (_OVERHEAD + (0 if math.isnan(row.limit) else row.limit))
        return 1, (row.theirs + _OVERHEAD) / (row.ours + _OVERHEAD) / row.target

    return sorted(rows, key=rank)


def _fit_lines(results: list[Result]) -> list[str]:
    raced = [result for result in results if math.isfinite(result.fit.ratio) and not result.fit.failed]
    large = [result for result in raced if result.draw.rows >= LARGE]
    groups = {
        f"Fits of {LARGE:,} rows or more (targets {_TARGET}× and {LEAST_LARGE_RATIO}×)": large,
        "Those with their family's usual link": [result for result in large if result.draw.has_usual_link],
        "Smaller fits": [result for result in raced if result.draw.rows < LARGE],
    }
    lines = []
    for label, group in groups.items():
        if group:
            least, mean = min(group, key=lambda r: r.fit.ratio), geometric_mean(r.fit.ratio for r in group)
            worst = f"{least.fit.ratio:.2f}× (#{least.draw.index})"
            lines.append(f"{label}: geometric mean {mean:.1f}× over {len(group)}, least {worst}.")
    if over := [r.fit.ours / r.fit.limit for r in results if r.draw.rows >= LARGE and not r.fit.failed]:
        lines.append(f"Large fits take {geometric_mean(over):.1f}× the machine's limit, as a geometric mean.")
    return lines


def _losses(results: list[Result], imports: Row) -> list[str]:
    lost: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
    for result in results:
        for name, row in {"fit": result.fit, **result.operations}.items():
            if row.ratio < 1:
                lost[name].append((row.ours - row.theirs, row.ratio, result.draw.index))
    lines = [f"Slower than a peer at import: {imports.ratio:.2f}×."] * (imports.ratio < 1)
    for name, found in sorted(lost.items(), key=lambda item: max(item[1]), reverse=True):
        each = ", ".join(f"{ratio:.2g}× (#{index})" for _, ratio, index in sorted(found, reverse=True))
        lines.append(f"Slower than a peer at {name}, by up to {amount(max(found)[0], 's')}: {each}.")
    return lines


def report(results: list[Result], imports: Row) -> str:
    fits = [replace(r.fit, notes=[f"iterations {r.trace}"] * bool(r.trace) + r.fit.notes) for r in results]
    by_name: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    for result in results:
        for name, row in result.operations.items():
            by_name[name, math.isnan(row.ratio)].append(row)
    worst = [row for rows in by_name.values() for k, row in enumerate(_worst_first(rows)) if k == 0 or row.failed]
    growth = sorted((row for r in results for row in r.growth if row.verdict), key=lambda row: -row.ratio)
    steep = [row for row in growth if row.verdict == "missed"]
    failures = sum(row.failed for row in [*fits, *worst, imports])
    lines = [
        *_fit_lines(results),
        *_losses(results, imports),
        f"Ten times the rows cost over {MOST_GROWTH} times as much in {len(steep)} of {len(growth)} checks.",
        f"Failures: {failures}.",
    ]
    sections = {
        "Fits": markdown(_worst_first(fits)),
        "Each operation at its worst": markdown(
            _worst_first([*worst, *[imports] * (imports.failed or imports.ours > 0)])
        ),
        "Ten times the rows": markdown(growth[: max(len(steep), 5)]),
        "Summary": "\n".join(f"- {line}" for line in lines),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items())
