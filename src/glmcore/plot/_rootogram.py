"""How often each count occurs, against how often the model expects it (Kleiber and Zeileis 2016)."""

from __future__ import annotations

from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._design.blocks import Rows, row_chunks
from .._inference.fitted_distributions import fitted_distributions
from .._inference.residuals import require_whole
from .._likelihoods.row_values import live_rows
from .._results.fit import Fit, require_fit
from .._types import Floats, Indices
from ..errors import InputError
from ..families import Family
from ..families.discrete import is_count
from ..families.part_distributions import CountDistributions
from ._canvas import COLOURS, GUIDE, add_legend, name_axes, panels

MOST_BARS = 50  # Each costs some arithmetic on every row. With more counts than this, a bar holds several.
TAIL = 0.005  # of the rows, which share the bar at an end so that a few far counts do not squeeze the others
LARGEST_COUNT = 2**53
VALUES_A_ROW = 16  # that are held while the probabilities are worked out


def _counts(family: Family, given: Rows) -> tuple[Indices, Floats, Floats]:
    """The rows that have weight, their counts, and how many rows each stands for."""
    rows = given.as_repeats()
    assert rows.y is not None
    live = live_rows(rows)
    precision = family._precisions(None if rows.weights is None else rows.weights[live])
    counts = rows.y[live].astype(float) * precision
    require_whole(counts, live, "For a rootogram, the count", "Use plot.calibration.")
    return live, counts.round(), rows.total_weights()[live] / precision


def _rough_histogram(family: Family, piece: Piece) -> Floats:
    """Over `_rough_edges`."""
    _, counts, repeats = _counts(family, piece.rows)
    edges = _rough_edges()
    return np.asarray(np.bincount(edges.searchsorted(counts), repeats, len(edges) + 1), float)


def _rough_edges() -> Floats:
    """Every small count, and then steps of about 2%."""
    return np.unique(np.geomspace(1, LARGEST_COUNT, 2000).round()) - 1


def _edges(fit: Fit, most: int | None) -> Floats:
    """The largest count in each bar but the last. The first has the zeros, or the lower tail if that is far from 0."""
    least = 0
    if most is None:
        source = fit._rows("plot.rootogram").source(design=False)
        totals = source.reduce(fit._estimate.basis, partial(_rough_histogram, fit.family)).cumsum()
        first, last = totals.searchsorted(totals[-1] * np.array([TAIL, 1 - TAIL]))
        least, most = map(int, _rough_edges().take([first - 1, max(last, 1)], mode="clip"))
        least = least if most > max(MOST_BARS, least) and least > most / 2 else 0
    width = -((least - most) // MOST_BARS)
    return np.arange(least, most + width, width, dtype=float)


def _expected(rows: CountDistributions, repeats: Floats, edges: Floats) -> Floats:
    if edges[1] == 1:  # Each count from 0 has its own bar.
        own = [mass @ repeats for mass in islice(rows.masses(), len(edges))]
        return np.array([*own, max(repeats.sum() - sum(own), 0.0)])
    beyond = [rows.tail(edge, True) @ repeats for edge in edges]
    return np.asarray(-np.diff([repeats.sum(), *beyond, 0.0]).clip(max=0))


@np.errstate(all="ignore")
def _frequencies(family: Family, edges: Floats, piece: Piece, eta: Floats) -> Floats:
    """The observed and the expected number of rows in each bar."""
    live, counts, repeats = _counts(family, piece.rows)
    weights = piece.rows.as_repeats().weights
    expected = np.zeros(len(edges) + 1)
    for part in row_chunks(len(live), VALUES_A_ROW):
        rows = fitted_distributions(family, eta[live[part]], None if weights is None else weights[live[part]])
        assert isinstance(rows, CountDistributions)
        expected += _expected(rows, repeats[part], edges)
    return np.array([np.bincount(edges.searchsorted(counts), repeats, len(expected)), expected])


def _written(count: float) -> str:
    return f"{count:,.0f}" if count < 1e6 else f"{count:.3g}"


def _name_counts(ax: Any, places: Floats) -> None:
    """Round counts are named, clear of the bars at the ends that stand for a tail."""
    ax.locator_params(axis="x", integer=True, nbins=7)
    first, last = places[[0, -1]]
    room = (last - first) / 8  # for a label
    names = {first: f"\N{LESS-THAN OR EQUAL TO}{_written(first)}"} if first else {}
    names |= {at: _written(at) for at in ax.get_xticks() if (first and first + room) <= at <= last - room}
    names[last] = f">{_written(places[-2])}"
    ax.set_xticks(list(names), list(names.values()))


def rootogram(fit: Fit, *, most: int | None = None, ax: Any = None) -> Any:
    """Bars for how often each count occurs, hung from a curve of how often the model expects it, on a root scale.

    A bar that ends below 0 is a count that the model expects too seldom. Counts above `most` share the last bar.
    """
    family = require_fit(fit, "plot.rootogram").family
    if not is_count(getattr(family, "base", family)):
        raise InputError(
            f"A rootogram needs a Poisson or negative binomial fit, not {family.name}. Use plot.calibration."
        )
    if not (most is None or (isinstance(most, Integral) and 1 <= most <= LARGEST_COUNT)):
        raise InputError(f"most must be a whole number from 1 to 2**53, not {most!r}.")
    edges = _edges(fit, None if most is None else int(most))
    observed, expected = np.sqrt(fit._rows("plot.rootogram").reduce(partial(_frequencies, family, edges)))
    if np.isnan(expected).any():
        raise InputError("The fit leaves the distribution of some rows undetermined: see `aliased` and `separated`.")
    figure, (ax,) = panels(ax, 1, (6.4, 4.0))
    ax.use_sticky_edges = False
    width = edges[1] - edges[0]
    places = np.r_[edges, edges[-1] + width]
    bars = ax.bar(places, observed, 0.85 * width, expected - observed, color=COLOURS[5])
    (curve,) = ax.plot(places, expected, "o", color=COLOURS[1], markersize=4)
    joined = slice(0 if edges[1] == 1 else 1, -1)  # Bars of other widths are not on the same curve.
    ax.plot(places[joined], expected[joined], color=COLOURS[1], linewidth=1.4)
    ax.axhline(0, **(GUIDE | {"linestyle": "-", "zorder": 1.5}))
    _name_counts(ax, places)
    name_axes(ax, "Count" if width == 1 else f"Count, in bars of {_written(width)}", "\N{SQUARE ROOT}Frequency")
    add_legend(ax, [bars, curve], ["Observed", "Expected"])
    return figure
