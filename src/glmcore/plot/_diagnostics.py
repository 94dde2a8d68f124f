"""R's four panels of residuals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._diagnostics import influence
from .._results.fit import Fit, require_fit
from .._types import Array, Floats, Indices
from ..errors import InputError, import_extra
from ._canvas import COLOURS, GUIDE, class_names, name_axes, panels
from ._thinning import MOST_POINTS, largest, normal_quantiles, smooth, thin

NAMED_ROWS = 3
SHADES = ("#7FB8DE", "#0072B2", "#04233B")  # from one row in a cell to the most


@dataclass(slots=True, eq=False)
class _Residuals:
    """Of the rows that have any. A row with no weight, with leverage 1, or fitted exactly in the limit has none."""

    rows: Indices
    repeats: Array | None
    eta: Floats
    pearson: Floats
    standard_pearson: Floats
    standard_deviance: Floats
    leverage: Floats
    cooks_distance: Floats


def _residuals(fit: Fit) -> _Residuals:
    measures = influence(fit)
    pearson = fit.residuals("pearson")
    with np.errstate(all="ignore"):
        standard = pearson / np.sqrt(fit.dispersion * (1 - measures.leverage))
        eta = fit.predict(scale="link")
        usable = np.isfinite(eta) & np.isfinite(standard) & np.isfinite(measures.standardized)
    if not usable.any():
        raise InputError("The model fits every row exactly, so there are no residuals to plot.")
    kept = slice(None) if usable.all() else usable
    repeats = fit._rows("plot.diagnostics").prepared.rows.freq_weights
    vectors = eta, pearson, standard, measures.standardized, measures.leverage, measures.cooks_distance
    return _Residuals(np.flatnonzero(usable), None if repeats is None else repeats[kept], *(v[kept] for v in vectors))


def _scatter(ax: Any, x: Floats, y: Floats, repeats: Array | None) -> None:
    """The points, shaded by their density if there are many, and a smooth of them."""
    if len(x) <= MOST_POINTS:
        few = len(x) < 300
        ax.scatter(x, y, s=18 if few else 8, color=COLOURS[0], alpha=0.7 if few else 0.4, linewidths=0)
    else:
        shown, counts = thin(x, y)
        shades = import_extra("matplotlib.colors", "plot").LinearSegmentedColormap.from_list("density", SHADES)
        ax.scatter(x[shown], y[shown], s=9, c=np.log(counts), cmap=shades, vmin=0, linewidths=0, rasterized=True)
    ax.plot(*smooth(x, y, repeats), color=COLOURS[1], linewidth=1.6, scaley=False)


def _name_rows(ax: Any, x: Floats, y: Floats, rows: Indices) -> None:
    """Write each row's position beside its point, towards the middle, and clear of the names already written."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float]] = []
    for row, at in zip(rows.tolist(), zip(x.tolist(), y.tolist(), strict=True), strict=True):
        across = (at[0] - left) / (right - left)
        up = (at[1] - bottom) / (top - bottom)
        height = up
        side = -1 if across > 0.5 else 1
        while any(abs(across - a) < 0.025 * (len(str(row)) + 1) and abs(height - h) < 0.045 for a, h in taken):
            height += -0.025 if up > 0.5 else 0.025
        taken.append((across, height))
        shift = (4 * side, (height - up) * 200)
        align = "left" if side > 0 else "right"
        ax.annotate(str(row), at, shift, textcoords="offset points", ha=align, va="center", size=8)


def _against(ax: Any, data: _Residuals, x: Floats, y: Floats, size: Floats) -> None:
    _scatter(ax, x, y, data.repeats)
    worst = largest(size, NAMED_ROWS)
    _name_rows(ax, x[worst], y[worst], data.rows[worst])


def _quantile_panel(ax: Any, data: _Residuals) -> None:
    scores, values = normal_quantiles(data.standard_deviance, data.repeats)
    ax.scatter(scores, values, s=18 if len(scores) < 300 else 8, color=COLOURS[0], alpha=0.7, linewidths=0)
    ax.plot(scores[[0, -1]], scores[[0, -1]], **GUIDE)
    worst = largest(np.abs(data.standard_deviance), NAMED_ROWS)
    heights = data.standard_deviance[worst]
    ranks = np.where(heights > 0, values.searchsorted(heights, "right") - 1, values.searchsorted(heights))
    _name_rows(ax, scores[ranks], heights, data.rows[worst])


def _leverage_panel(ax: Any, data: _Residuals, edf: float) -> None:
    ax.axhline(0, **GUIDE)
    ax.update_datalim([(0, 0)])
    _against(ax, data, data.leverage, data.standard_pearson, data.cooks_distance)
    right, (bottom, top) = ax.get_xlim()[1], ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(bottom, top))
    h = np.linspace(0, min(right, 1), 200)[1:]
    for distance in (0.5, 1.0):  # Cook's distance is r^2 h / (edf (1 - h))
        for sign in (1, -1):
            curve = sign * np.sqrt(distance * edf * (1 - h) / h)
            ax.plot(h, curve, **(GUIDE | {"linestyle": ":"}))
            if bottom < curve[-1] < top and right < 1:
                ax.text(right, curve[-1], f" {distance:g}", size=8, color=GUIDE["color"], va="center")


def diagnostics(fit: Fit, *, ax: Any = None) -> Any:
    """Residuals against the linear predictor, normal quantiles, scale against location, and residuals against leverage.

    The three most extreme rows in each panel are labelled with their positions. `ax` is four Axes to draw on.
    """
    require_fit(fit, "plot.diagnostics")
    if class_names(fit) is not None:
        raise InputError("A row of classes has no single residual to plot. Use plot.calibration.")
    fit.family._require_one_mean(
        "plot.diagnostics", "Use plot.calibration, plot.rootogram for counts, or residuals('quantile')."
    )
    data = _residuals(fit)
    figure, (first, second, third, fourth) = panels(ax, 4, (4.4, 3.4), across=2)
    first.axhline(0, **GUIDE)
    _against(first, data, data.eta, data.pearson, np.abs(data.pearson))
    name_axes(first, "Linear predictor", "Pearson residual", "Residuals against fitted")
    _quantile_panel(second, data)
    name_axes(second, "Normal quantile", "Std. deviance residual", "Normal Q-Q")
    spread = np.sqrt(np.abs(data.standard_pearson))
    third.update_datalim([(data.eta[0], 0)])
    _against(third, data, data.eta, spread, spread)
    name_axes(third, "Linear predictor", "\N{SQUARE ROOT}|Std. Pearson residual|", "Scale and location")
    _leverage_panel(fourth, data, fit.edf)
    name_axes(fourth, "Leverage", "Std. Pearson residual", "Residuals against leverage, with Cook's distance")
    fourth.locator_params(axis="x", nbins=5)
    return figure
