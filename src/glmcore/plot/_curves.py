"""The prediction and its band along one variable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._design.schema import Variable
from .._types import Floats
from ..errors import InputError
from ._canvas import COLOURS, add_legend, class_names, colour, label, name_axes, name_ticks, shown
from ._held import HeldModel
from ._requests import Curves
from ._thinning import evenly

POINTS = 101
MOST_NAMED_LEVELS = 30
MOST_SLANTED_NAMES = 14  # more would overlap in a small panel, so they stand upright
MOST_TICKS = 500  # in the rug
MOST_LEVEL_LETTERS = 36  # that fit side by side under a small panel
CURVE_QUANTILES = (0.1, 0.5, 0.9)  # a low, a usual and a high value, none of them an outlier
BAND_ROOM = 1.5  # how far the view reaches beyond the curves for their bands, in heights of the curves or a usual band


@dataclass(slots=True, eq=False)
class CurvePanel:
    variable: Variable
    grid: Sequence[Any]
    rug: Floats
    curves: list[Floats]  # each has the estimate and its limits at every point of the grid
    names: list[str]
    legend_title: str

    @property
    def is_bundle(self) -> bool:
        """Whether a smooth has more curves than there are colours, which are then drawn alike and without bands."""
        return bool(self.legend_title) and len(self.curves) > len(COLOURS)

    @property
    def is_ranked(self) -> bool:
        """Whether its levels are too many to name, and so are put in the order of their predictions."""
        return min(len(self.variable.levels or ()), len(self.grid)) > MOST_NAMED_LEVELS


def _curves_at(model: HeldModel, by: Variable, is_own_by: bool) -> Sequence[Any]:
    values = model.at.get(by.name) or by.levels
    if not values:
        ordered = np.sort(model.observed(by.name))
        values = np.unique(ordered[(len(ordered) * np.array(CURVE_QUANTILES)).astype(np.intp)]).tolist()
    if len(values) > len(COLOURS) and not is_own_by:
        raise InputError(f"{by.name!r} would give {len(values):,} curves. Choose up to {len(COLOURS)} values with at=.")
    return values


def _axis(model: HeldModel, variable: Variable) -> tuple[Variable, Sequence[Any], Floats]:
    """The variable as it is drawn, its grid and its rug. A number that takes few values is drawn as levels."""
    given = model.at.get(variable.name)
    if variable.levels is not None:
        return variable, given or variable.levels, np.empty(0)
    ordered = np.sort(model.observed(variable.name))
    low, high = model.ends(variable.name)
    grid = np.linspace(low, high, POINTS).tolist()
    is_binary = not given and ((ordered == low) | (ordered == high)).all()
    if is_binary or variable.name in model.cut:
        occurring = np.unique(ordered[(ordered >= low) & (ordered <= high)])
        grid = evenly(occurring, POINTS).tolist() or grid
        variable = replace(variable, levels=tuple(grid) if len(grid) <= MOST_NAMED_LEVELS else None)
    return variable, grid, evenly(ordered, MOST_TICKS)


def curve_panel(model: HeldModel, request: Curves) -> CurvePanel:
    variable, grid, rug = _axis(model, request.variable)
    by = request.by
    along = {variable.name: list(grid)}
    classes = class_names(model.fit, model.mean)
    if by is None:
        return CurvePanel(variable, grid, rug, list(model.predict(along).swapaxes(0, 1)), classes or [], "")
    if classes is not None:
        each = "class" if model.fit.family.has_classes else "part"
        raise InputError(f"This fit already has a curve for each {each}. Hold {by.name!r} with at= instead.")
    values = _curves_at(model, by, request.is_own_by)
    with_limits = len(values) <= len(COLOURS)
    curves = [model.predict(along | {by.name: [value] * len(grid)}, with_limits=with_limits)[:, 0] for value in values]
    return CurvePanel(variable, grid, rug, curves, [shown(value) for value in values], by.name)


def _draw_number(ax: Any, panel: CurvePanel) -> list[Any]:
    handles = []
    x = np.array(panel.grid)
    for k, curve in enumerate(panel.curves):
        if panel.is_bundle:
            ax.plot(x, curve[:, 0], color=colour(0), linewidth=0.8, alpha=0.5)
            continue
        ax.fill_between(x, curve[:, 1], curve[:, 2], color=colour(k), alpha=0.18, linewidth=0)
        handles += ax.plot(x, curve[:, 0], color=colour(k), linewidth=1.8)
    rug = panel.rug[(panel.rug >= x[0]) & (panel.rug <= x[-1])]
    ax.vlines(rug, 0, 0.025, transform=ax.get_xaxis_transform(), color="0.3", linewidth=0.5, alpha=0.5)
    ax.margins(x=0.02, y=0.07)
    return handles


def _draw_levels(ax: Any, panel: CurvePanel) -> list[Any]:
    """Levels too many to name are put in the order of their predictions."""
    count = len(panel.grid)
    series = len(panel.curves)
    handles = []
    many = count > MOST_NAMED_LEVELS
    order = np.argsort(panel.curves[0][:, 0], kind="stable") if many else np.arange(count)
    for k, curve in enumerate(panel.curves):
        x, (centre, lower, upper) = np.arange(count) + (k - (series - 1) / 2) * 0.5 / series, curve[order].T
        ax.vlines(x, lower, upper, color=colour(k), linewidth=0.6 if many else 1.6, alpha=0.3 if many else 1)
        handles += ax.plot(x, centre, "o", color=colour(k), markersize=2 if many else 5)
    ax.set_xlim(-0.6, count - 0.4)
    if not many:
        names = [shown(level) for level in panel.grid]
        crowded = count * (max(map(len, names)) + 1) > MOST_LEVEL_LETTERS
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        turned = {"rotation": 90, "size": "x-small"} if count > MOST_SLANTED_NAMES else slanted
        name_ticks(ax.xaxis, names, **(turned if crowded else {}))
        for gap in np.flatnonzero(np.isnan(panel.curves)[..., 0].all(axis=0)).tolist():
            style = {"rotation": 90, "ha": "center", "va": "center", "color": "0.4", "size": 9}
            ax.text(gap, 0.5, "no finite estimate", transform=ax.get_xaxis_transform(), **style)
    return handles


def limit_view(ax: Any, panel: CurvePanel) -> None:
    """Let a band run off the panel where it would flatten the curves, as it does in a variable's empty tail."""
    centre, lower, upper = np.concatenate(panel.curves).T
    if np.isnan(widths := upper - lower).all():
        return
    low, high = np.nanmin(centre), np.nanmax(centre)
    if room := BAND_ROOM * max(high - low, np.nanmedian(widths)):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, low - room), min(top, high + room))


def draw_curves(ax: Any, panel: CurvePanel, response: str, with_legend: bool) -> None:
    handles = (_draw_number if panel.variable.levels is None else _draw_levels)(ax, panel)
    name = label(panel.variable.name) + ", levels ranked by prediction" * panel.is_ranked
    title = f"{len(panel.curves)} levels of {label(panel.legend_title)}" * panel.is_bundle
    name_axes(ax, name, response, title)
    if panel.names and with_legend and not panel.is_bundle:
        add_legend(ax, handles, panel.names, panel.legend_title)
