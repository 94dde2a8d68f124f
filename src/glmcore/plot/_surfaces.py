"""The prediction over two numbers, as filled contours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._design.columns.values import as_factor
from .._design.inputs import training_input
from .._types import Floats, Mask
from ..errors import InputError
from ._canvas import AS_TEXT, label, name_axes, shown
from ._held import HeldModel
from ._requests import Surface
from ._thinning import evenly, thin

POINTS = 81  # along each side, at which the steps in the edge of the blank are about as small as a tick
TOO_FAR = 0.1  # from the nearest row, when each number's range is 1. It is the default of mgcv's plot.gam.
CONTOURS = 12  # at most, since more shades are hard to match with the colour bar
MOST_DOTS = 1000  # More would hide the colours.
FLAT = 1e-9  # A surface that varies by a smaller share of its height shows only rounding.


@dataclass(slots=True, eq=False)
class SurfacePanel:
    request: Surface
    across: Floats
    up: Floats
    heights: Floats  # a row for each of `up`, with NaN where it is blank
    dots: Floats  # the two numbers in some training rows


def _rows_of_level(model: HeldModel, request: Surface) -> Mask | slice:
    """All rows, unless the surface is that of one level of a factor."""
    if request.by is None or request.by.levels is None:
        return slice(None)
    factor = as_factor(training_input(model.prepared, request.by.name, model.live))
    return np.isin(factor.codes, [code for code, level in enumerate(factor.levels) if level == request.level])


def surface_panel(model: HeldModel, request: Surface) -> SurfacePanel:
    from scipy.spatial import KDTree

    names = request.across.name, request.up.name
    across, up = (np.linspace(*model.ends(name), POINTS) for name in names)
    for name, side in zip(names, (across, up), strict=True):
        if side[0] == side[-1]:
            raise InputError(f"A surface needs a range of {name!r}. Give at= two ends, or name one variable to plot.")
    nodes = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    inputs = dict(zip(names, nodes.T.tolist(), strict=True))
    if request.by is not None:
        inputs[request.by.name] = [request.level] * len(nodes)
    heights = model.predict(inputs, with_limits=False)[:, 0, 0]
    rows = np.column_stack([model.observed(name) for name in names])
    ranges = np.ptp(rows, axis=0)
    rows = rows[_rows_of_level(model, request)]
    if len(rows) > MOST_DOTS:
        rows = rows[np.sort(thin(rows[:, 0], rows[:, 1])[0])]
    distances = KDTree(rows / ranges).query(nodes / ranges)[0]
    heights[distances > TOO_FAR] = np.nan
    if np.isnan(heights).all():
        raise InputError(f"The surface over {names[0]!r} and {names[1]!r} has no finite prediction near any data.")
    return SurfacePanel(request, across, up, heights.reshape(POINTS, POINTS), evenly(rows, MOST_DOTS))


def draw_surface(ax: Any, panel: SurfacePanel, response: str) -> None:
    request = panel.request
    low = np.nanmin(panel.heights)
    high = np.nanmax(panel.heights)
    is_flat = high - low <= FLAT * abs(high)
    levels = [low - 1 - abs(low), high + 1 + abs(high)] if is_flat else CONTOURS  # Any one shade will do.
    filled = ax.contourf(panel.across, panel.up, panel.heights, levels=levels, cmap="viridis")
    ax.scatter(*panel.dots.T, s=2, color="black", alpha=0.35, linewidths=0)
    ax.set(xlim=panel.across[[0, -1]], ylim=panel.up[[0, -1]])
    bar = ax.figure.colorbar(filled, ax=ax)
    bar.set_label(response, **AS_TEXT)
    if is_flat:
        bar.set_ticks([low])
    title = "" if request.by is None else f"{label(request.by.name)} = {shown(request.level)}"
    name_axes(ax, label(request.across.name), label(request.up.name), title)
