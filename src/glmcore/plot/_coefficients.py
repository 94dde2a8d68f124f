"""Coefficients with their intervals."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._comparing.terms import read_terms
from .._results.fit import Fit, require_fit
from .._results.summary import ratio_name
from .._types import Floats, Indices
from ..errors import InputError, import_extra
from ._canvas import GUIDE, add_legend, class_names, colour, name_axes, name_ticks, panels
from ._thinning import largest

MOST_SHOWN = 50
LARGEST_EXPONENT = 200.0  # beyond it a ratio is drawn as infinite


def _chosen_columns(fit: Fit, terms: Any, intercept: bool) -> Indices:
    schema = fit._schema
    chosen = schema.terms if terms is None else read_terms(terms, "terms", schema.terms)
    columns = [0] * (schema.intercept and (intercept or not chosen)) + [j for term in chosen for j in term.columns]
    if not columns:
        raise InputError("There are no coefficients to plot.")
    layout = fit._estimate.layout
    return np.array(columns) if layout.copies > 1 else fit._estimate.positions_of(np.array(columns))


def _draw(ax: Any, heights: Floats, values: Floats, ends: Floats, shade: str) -> Any:
    """`values` holds an estimate and its limits in each row. What is infinite runs to an arrow at one of the `ends`."""
    centre, lower, upper = values.clip(*ends).T
    ax.hlines(heights, lower, upper, color=shade, linewidth=1.6)
    for end, marker, beyond in ((ends[0], "<", values < ends[0]), (ends[1], ">", values > ends[1])):
        if (rows := beyond.any(axis=1)).any():
            ax.plot(np.full(rows.sum(), end), heights[rows], marker, color=shade, clip_on=False)
    return ax.plot(np.where(centre == values[:, 0], centre, np.nan), heights, "o", color=shade, markersize=5)[0]


def coefficients(
    fit: Fit,
    terms: Any = None,
    *,
    level: float = 0.95,
    method: str = "wald",
    exponentiate: bool = False,
    intercept: bool = False,
    ax: Any = None,
) -> Any:
    """Each coefficient of the `terms`, or of all, with its interval from `fit.conf_int(level, method)`.

    `exponentiate` shows odds or rate ratios. Of more than 50 coefficients, those furthest from 0 in standard errors
    are shown. An arrow marks one that diverges. A fit that withholds its intervals gets points alone.
    """
    require_fit(fit, "plot.coefficients")
    columns, width, title = _chosen_columns(fit, terms, intercept), len(fit.names), ""
    limits = np.full((*fit.coef.shape, 2), np.nan) if fit._withheld else fit.conf_int(level, method)
    values = np.concatenate([fit.coef[..., None], limits], axis=-1).reshape(width, -1, 3)
    if len(columns) > MOST_SHOWN:
        strength = np.nan_to_num(np.abs(fit.coef if fit._withheld else fit.statistic)).reshape(width, -1).max(axis=1)
        title = f"The {MOST_SHOWN} of {len(columns):,} furthest from 0"
        title += "" if fit._withheld else ", in standard errors"
        columns = np.sort(columns[largest(strength[columns], MOST_SHOWN)])
    values, series = values[columns], values.shape[1]
    if exponentiate:
        values = np.where(np.abs(values) > LARGEST_EXPONENT, np.copysign(np.inf, values), values)
    finite = np.r_[0.0, values[np.isfinite(values)]]
    ends = np.array([finite.min(), finite.max()]) + np.array([-0.08, 0.08]) * (np.ptp(finite) or 1.0)
    figure, (ax,) = panels(ax, 1, (6.4, 1.1 + len(columns) * (0.16 + 0.1 * min(series, 6))))
    if exponentiate:
        values, ends, ticker = np.exp(values), np.exp(ends), import_extra("matplotlib.ticker", "plot")
        ax.set_xscale("log")
        if ends[1] < 1e4 * ends[0]:
            narrow = ends[1] < 6 * ends[0]
            ax.xaxis.set_major_locator(ticker.MaxNLocator(6) if narrow else ticker.LogLocator(subs=(1, 2, 5)))
            ax.xaxis.set(major_formatter="{x:g}", minor_locator=ticker.NullLocator())
    ax.axvline(float(exponentiate), **GUIDE)
    rows, shifts = np.arange(len(columns)), (np.arange(series) - (series - 1) / 2) * 0.6 / series
    handles = [_draw(ax, rows + shifts[k], values[:, k], ends, colour(k)) for k in range(series)]
    for row in np.flatnonzero(np.isnan(values[..., 0]).all(axis=1)).tolist():
        reason = "aliased" if fit.aliased[columns[row]].any() else "not determined"
        ax.annotate(
            reason, (float(exponentiate), row), (5, 0), textcoords="offset points", va="center", color="0.4", size=9
        )
    name_ticks(ax.yaxis, (fit.names[j] for j in columns))
    ax.set(xlim=ends, ylim=(len(columns) - 0.4, -0.6))
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    ratio = ratio_name(fit).replace("_", " ").capitalize().replace("Exp estimate", "exp(coefficient)")
    name_axes(ax, f"{ratio if exponentiate else 'Coefficient'}, with {100 * level:g}% interval", title=title)
    if fit.family.has_baseline and (classes := class_names(fit)):
        add_legend(ax, handles, classes[1:], f"against {classes[0]}")
    return figure
