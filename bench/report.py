"""Rows as a Markdown table and as a chart."""

import math
from pathlib import Path

from bench.workloads import Row

_HEADINGS = ["workload", "shape", "glmcore", "against", "its settings", "its cost", "ratio", "target", "", "× limit"]
_COLOURS = {"met": "#2a7ab0", "missed": "#e08a2e", "FAILED": "#b02a2a"}


def amount(value: float, unit: str) -> str:
    if math.isnan(value):
        return ""
    if unit != "s":
        return f"{value:.1f} {unit}"
    scale, unit = (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 0.9995e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


def _times(ratio: float) -> str:
    return "" if math.isnan(ratio) else f"{ratio:.{2 if ratio < 10 else 1}f}×"


def _cells(row: Row) -> list[str]:
    target = f"{'≤' if row.at_most else '≥'} {row.target:g}×"
    ours, theirs = amount(row.ours, row.unit), amount(row.theirs, row.unit)
    ratio, over_limit = _times(row.ratio), _times(row.ours / row.limit)
    return [row.name, row.shape, ours, row.rival, row.setting, theirs, ratio, target, row.verdict, over_limit]


def markdown(rows: list[Row]) -> str:
    lines = [_HEADINGS, ["---"] * len(_HEADINGS), *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    notes = [f"- {row.name}: {note}" for row in rows for note in row.notes]
    return "\n".join([*table, "", *notes]).rstrip()


def draw(rows: list[Row], caption: str, path: Path) -> None:
    """One panel for speed-ups and one for budgets, since longer is better in the first and worse in the second."""
    from matplotlib.figure import Figure

    panels = {
        "times as fast as the fastest peer (longer is better)": [row for row in rows if not row.at_most],
        "cost as a multiple of the baseline (shorter is better)": [row for row in rows if row.at_most],
    }
    panels = {label: group for label, group in panels.items() if group}
    figure = Figure(figsize=(10, 0.5 + 0.6 * len(panels) + 0.42 * len(rows)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=[len(group) for group in panels.values()])
    for axes, (label, group) in zip(grid[:, 0], panels.items(), strict=True):
        places = range(len(group))
        axes.barh(places, [row.ratio for row in group], 0.6, color=[_COLOURS[row.verdict] for row in group])
        axes.scatter([row.target for row in group], places, 300, "black", marker="|", zorder=3, label="target")
        ends = [max(row.ratio, row.target) for row in group]
        for place, row, end in zip(places, group, ends, strict=True):
            text = f"{_times(row.ratio)}   {amount(row.ours, row.unit)} against {amount(row.theirs, row.unit)}"
            text += f"\n{row.rival}" + ", FAILED" * row.failed
            axes.annotate(text, (end, place), (6, 0), textcoords="offset points", va="center", fontsize=8)
        axes.set_yticks(places, [f"{row.name}\n{row.shape}".strip() for row in group], fontsize=9)
        axes.set(xlabel=label, xlim=(0, 1.4 * max(ends)), ylim=(len(group) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower right", frameon=False, markerscale=0.6)
    figure.suptitle(caption, fontsize=10)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
