"""The shrunken levels of a random term, ranked, with their intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._results.fit import Fit
from .._types import Floats, Indices
from ._canvas import GUIDE, colour, label, name_axes, name_ticks
from ._thinning import evenly

MOST_NAMED = 30  # whose names fit down the side of a small panel
MOST_IN_FULL_SIZE = 15  # More names need small type.
MOST_SPACED = 200  # levels at even steps of rank. More intervals would merge into a block.
MOST_STEPS = 4  # between ticks, since the effects of a term with little variance have many digits
WHOLE_ENDS = 20  # levels at each end that are all drawn, since outliers are what one looks for


@dataclass(slots=True, eq=False)
class RandomPanel:
    term: str
    count: int  # of all levels, drawn or not
    ranks: Indices  # from 0
    values: Floats  # the estimate and its limits at each of those
    names: list[str]  # none, if there are too many


def _ranks(count: int) -> Indices:
    ranks = np.arange(count)
    return np.unique(np.r_[ranks[:WHOLE_ENDS], evenly(ranks, MOST_SPACED), ranks[-WHOLE_ENDS:]])


def random_panel(fit: Fit, term: str, level: float) -> RandomPanel:
    table = fit.random[term]
    estimates = table["estimate"]
    count = len(estimates)
    ranks = _ranks(count)
    drawn = np.argsort(estimates, kind="stable")[ranks]
    values = np.full((len(drawn), 3), np.nan)
    values[:, 0] = estimates[drawn]
    if not fit._withheld:
        columns = next(each.columns for each in fit._schema.shrunk if each.term == term)
        # A term without variance has levels of exactly 0.
        values[:, 1:] = np.where(table["se"][drawn, None] == 0, 0.0, fit.conf_int(level)[columns][drawn])
    names = [label(name) for name in table["level"][drawn].tolist()] if count <= MOST_NAMED else []
    return RandomPanel(term, count, ranks, values, names)


def draw_random(ax: Any, panel: RandomPanel) -> None:
    centre, lower, upper = panel.values.T
    is_named = bool(panel.names)
    heights = panel.ranks if is_named else panel.ranks + 1
    ax.hlines(heights, lower, upper, color=colour(0), linewidth=1.4 if is_named else 0.6, alpha=1 if is_named else 0.35)
    ax.plot(centre, heights, "o", color=colour(0), markersize=4 if is_named else 2)
    ax.axvline(0, **GUIDE)
    ax.locator_params(axis="x", nbins=MOST_STEPS)
    if is_named:
        name_ticks(ax.yaxis, panel.names, **({"size": "x-small"} if panel.count > MOST_IN_FULL_SIZE else {}))
        ax.set_ylim(-0.6, panel.count - 0.4)
    else:
        ax.yaxis.set_major_formatter("{x:,.0f}")
    some = f" ({len(heights)} of {panel.count:,} drawn)" * (len(heights) < panel.count)
    title = label(panel.term)
    if not panel.values.any():
        title += ", variance 0"
        ax.set_xlim(-1, 1)
    name_axes(ax, "Effect on the link scale", "" if is_named else f"Rank{some}", title)
