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
from ._spelling import full_name
from ._thinning import largest

MOST_SHOWN = 50
LARGEST_EXPONENT = 200.0  # beyond it a ratio is drawn as infinite
MARGIN = 0.08  # of the range at each end, which keeps finite limits apart from the arrows
WIDEST_PLAIN_RATIO = 1e4  # between the ends of a log axis. A wider one has room only for powers of ten.
WIDEST_EVEN_RATIO = 6  # A narrower log axis has too few ticks at 1, 2 and 5, so they are evenly spaced.


def _chosen_columns(fit: Fit, terms: Any, intercept: bool) -> Indices:
    schema = fit._schema
    if terms is None:
        shrunk = {each.term for each in schema.shrunk}
        chosen = [term for term in schema.terms if term.name not in shrunk]
    else:
        names = [terms] if isinstance(terms, str) else terms
        names = [full_name(schema, name) for name in names] if isinstance(names, list | tuple) else names
        chosen = read_terms(names, "terms", schema.terms)
    intercepts = schema.intercepts if intercept or not chosen else ()
    columns = sorted([*intercepts, *(j for term in chosen for j in term.columns)])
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


def _strongest(fit: Fit, columns: Indices) -> tuple[Indices, str]:
    """As many of the columns as can be shown, and a title that says so if that is not all."""
    if len(columns) <= MOST_SHOWN:
        return columns, ""
    sizes = np.nan_to_num(np.abs(fit.coef if fit._withheld else fit.statistic))
    strength = sizes.reshape(len(fit.names), -1).max(axis=1)
    unit = "" if fit._withheld else ", in standard errors"
    title = f"The {MOST_SHOWN} of {len(columns):,} furthest from 0{unit}"
    return np.sort(columns[largest(strength[columns], MOST_SHOWN)]), title


def _use_log_axis(ax: Any, low: float, high: float) -> None:
    ticker = import_extra("matplotlib.ticker", "plot")
    ax.set_xscale("log")
    if high < WIDEST_PLAIN_RATIO * low:
        is_narrow = high < WIDEST_EVEN_RATIO * low
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6) if is_narrow else ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set(major_formatter="{x:g}", minor_locator=ticker.NullLocator())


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
    Smooths and random effects are left out unless `terms` names them.
    """
    require_fit(fit, "plot.coefficients")
    chosen = _chosen_columns(fit, terms, intercept)
    limits = np.full((*fit.coef.shape, 2), np.nan) if fit._withheld else fit.conf_int(level, method)
    columns, title = _strongest(fit, chosen)
    values = np.concatenate([fit.coef[..., None], limits], axis=-1).reshape(len(fit.names), -1, 3)[columns]
    series = values.shape[1]
    if exponentiate:
        values = np.where(np.abs(values) > LARGEST_EXPONENT, np.copysign(np.inf, values), values)
    finite = np.r_[0.0, values[np.isfinite(values)]]
    ends = np.array([finite.min(), finite.max()]) + np.array([-MARGIN, MARGIN]) * (np.ptp(finite) or 1.0)
    figure, (ax,) = panels(ax, 1, (6.4, 1.1 + len(columns) * (0.16 + 0.1 * min(series, 6))))
    if exponentiate:
        values = np.exp(values)
        ends = np.exp(ends)
        _use_log_axis(ax, *ends)
    ax.axvline(float(exponentiate), **GUIDE)
    shifts = (np.arange(series) - (series - 1) / 2) * 0.6 / series
    handles = [_draw(ax, np.arange(len(columns)) + shifts[k], values[:, k], ends, colour(k)) for k in range(series)]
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
    if fit._estimate.layout.has_baseline and (classes := class_names(fit)):
        add_legend(ax, handles, classes[1:], f"against {classes[0]}")
    return figure
