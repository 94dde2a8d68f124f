"""How the prediction changes with one variable, while the others are held."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from textwrap import fill
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._design.columns.values import Factor
from .._design.formulas.spelling import find_name
from .._design.inputs import input_range, training_input, training_inputs, typical_inputs
from .._design.schema import Variable
from .._inference.intervals import confidence_interval
from .._inference.wald import check_level
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import live_rows
from .._messages import choose, listed, nearest
from .._results.fit import Fit, require_fit
from .._results.training import check_inputs
from .._results.variables import indirect_uses
from .._types import Floats
from ..errors import InputError
from ._canvas import AS_TEXT, COLOURS, add_legend, class_names, colour, label, name_axes, name_ticks, panels
from ._offsets import hold_offset
from ._thinning import evenly

POINTS = 101
MOST_PANELS = 12
MOST_NAMED_LEVELS = 30
MOST_SLANTED_NAMES = 14  # more would overlap in a small panel, so they stand upright
MOST_TICKS = 500  # in the rug
MOST_HELD_SHOWN = 8
CAPTION_LETTERS_AN_INCH = 14  # in the caption's small type
MOST_LEVEL_LETTERS = 36  # that fit side by side under a small panel
CURVE_QUANTILES = (0.1, 0.5, 0.9)  # a low, a usual and a high value, none of them an outlier
BAND_ROOM = 1.5  # how far the view reaches beyond the curves for their bands, in heights of the curves or a usual band


@dataclass(slots=True, eq=False)
class _Panel:
    variable: Variable
    grid: Sequence[Any]
    rug: Floats
    curves: list[Floats]  # each has the estimate and its limits at every point of the grid
    names: list[str]
    legend_title: str

    @property
    def is_ranked(self) -> bool:
        """Whether its levels are too many to name, and so are put in the order of their predictions."""
        return min(len(self.variable.levels or ()), len(self.grid)) > MOST_NAMED_LEVELS


def _variable(fit: Fit, name: Any, argument: str) -> Variable:
    known = {variable.name: variable for variable in fit._schema.variables}
    if not isinstance(name, str) or name not in known:
        raise InputError(
            f"{argument} names {name!r}, which the model does not read.{nearest(name, known)} It has {listed(known)}."
        )
    return known[name]


def _variables_read(fit: Fit, name: Any) -> list[Variable]:
    """The variable of this name, or else those of this term. Numbers come first, since the first goes on the axis."""
    variables = fit._schema.variables
    found = find_name(name, [*(v.name for v in variables), *fit.terms])
    read = [v for v in variables if v.name == found] or [v for v in variables if found in v.terms]
    return sorted(read or [_variable(fit, name, "term")], key=lambda v: v.levels is not None)


def _request(fit: Fit, name: Any, by: Variable | None) -> tuple[Variable, Variable | None]:
    """The variable along a panel's axis, and the one that gives it several curves."""
    read = [v for v in _variables_read(fit, name) if v != by]
    if len(read) == 1:
        return read[0], by
    if len(read) == 2 and by is None:
        return read[0], read[1]
    raise InputError(f"A panel shows one variable, or one by another, and {name!r} does not fit. Use at= to hold more.")


def _requests(fit: Fit, term: Any, by: str | None) -> list[tuple[Variable, Variable | None]]:
    second = None if by is None else _variable(fit, by, "by")
    if term is None:
        term = [v.name for v in fit._schema.variables if v.terms and v.name != by]
    names = term if isinstance(term, list | tuple) else [term]
    if not 1 <= len(names) <= MOST_PANELS:
        raise InputError(f"There are {len(names):,} effects to plot. Name from 1 to {MOST_PANELS} variables or terms.")
    return [_request(fit, name, second) for name in names]


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else label(value)


def _bands(fit: Fit, piece: Piece, level: float, mean: bool) -> Floats:
    """The estimate, lower and upper limit: shape (rows, series, 3). NaN where there is nothing finite to draw."""
    estimate = fit._estimate
    eta, centre = (likelihood_of(estimate).estimable_predictor(piece, mean=each)[0] for each in (False, mean))
    bands = np.full((*centre.shape, 3), np.nan)
    bands[..., 0] = centre
    if not (fit._withheld or fit.boundary):
        interval = confidence_interval(estimate, fit._robust, piece, eta, level, mean=mean)
        bands[..., 1] = interval["lower"]
        bands[..., 2] = interval["upper"]
    if eta.ndim == 1 and mean:
        low, high = estimate.family._model.etas
        bands[np.isinf(eta) | (eta < low) | (eta > high)] = np.nan
    return np.where(np.isfinite(bands), bands, np.nan).reshape(len(eta), -1, 3)


class _Effects:
    def __init__(self, fit: Fit, at: Mapping[str, Any], varied: set[str], mean: bool, level: float) -> None:
        check_level(level)
        self.fit = fit
        self.mean = mean
        self.level = level
        training = fit._rows("plot.effects")
        if not (fit._withheld or fit.boundary):
            fit._allow_level_errors("A band around an effect")
        self.prepared = training.dataset.whole("plot.effects")
        training.source()
        self.at = {
            _variable(fit, name, "at").name: np.ravel(np.array(values, object)).tolist() for name, values in at.items()
        }
        self.live = live_rows(self.prepared.rows)
        # A number that an expression cuts into levels may have none for a value that never occurred.
        self.cut = {v.name for v in fit._schema.variables if v.levels is None} & indirect_uses(fit._schema)[1]
        self.held = typical_inputs(self.prepared)
        for name in self.cut:
            values = self.observed(_variable(fit, name, "term"))
            self.held[name] = values[np.abs(values - self.held[name]).argmin()].item()
        self.held |= {name: values[0] for name, values in self.at.items() if values}
        if self.prepared.inputs is not None:
            encoded = fit._schema.encode_inputs(training_inputs(self.prepared, self.live))
            check_inputs(fit._estimate, self.prepared, encoded, self.live)
        self.offset = hold_offset(self.prepared, self.live, fit.family.link, {*self.at, *varied})

    def observed(self, variable: Variable) -> Floats:
        """A number's training values, in order."""
        column = training_input(self.prepared, variable.name, self.live)
        if isinstance(column, Factor) or column.ndim != 1:
            raise InputError(f"{variable.name!r} has several columns, so it cannot be varied. Choose another variable.")
        return np.sort(column).astype(float)

    def curves_at(self, by: Variable) -> Sequence[Any]:
        values = self.at.get(by.name) or by.levels
        if not values:
            ordered = self.observed(by)
            values = np.unique(ordered[(len(ordered) * np.array(CURVE_QUANTILES)).astype(np.intp)]).tolist()
        if len(values) > len(COLOURS):
            raise InputError(
                f"{by.name!r} would give {len(values):,} curves. Choose up to {len(COLOURS)} values with at=."
            )
        return values

    def predict(self, inputs: Mapping[str, Any]) -> Floats:
        fit = self.fit
        rows = self.offset.schema.encode_inputs(self.held | dict(inputs))
        if self.offset.value:
            rows.offset = np.full(rows.design.n, self.offset.value) + (0.0 if rows.offset is None else rows.offset)
        return _bands(fit, Piece(rows, fit._estimate.basis), self.level, self.mean)

    def axis(self, variable: Variable) -> tuple[Variable, Sequence[Any], Floats]:
        """The variable as it is drawn, its grid and its rug. A number that takes few values is drawn as levels."""
        given = self.at.get(variable.name)
        if variable.levels is not None:
            return variable, given or variable.levels, np.empty(0)
        ordered = self.observed(variable)
        try:
            ends = np.array(given or input_range(self.prepared, variable.name), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"at must give numbers for {variable.name!r}, not {listed(given or ())}.") from error
        grid = np.linspace(ends.min(), ends.max(), POINTS).tolist()
        is_binary = not given and ((ordered == ends[0]) | (ordered == ends[1])).all()
        if is_binary or variable.name in self.cut:
            occurring = np.unique(ordered[(ordered >= ends.min()) & (ordered <= ends.max())])
            grid = evenly(occurring, POINTS).tolist() or grid
            variable = replace(variable, levels=tuple(grid) if len(grid) <= MOST_NAMED_LEVELS else None)
        return variable, grid, evenly(ordered, MOST_TICKS)

    def panel(self, variable: Variable, by: Variable | None) -> _Panel:
        variable, grid, rug = self.axis(variable)
        along = {variable.name: list(grid)}
        classes = class_names(self.fit, self.mean)
        if by is None:
            return _Panel(variable, grid, rug, list(self.predict(along).swapaxes(0, 1)), classes or [], "")
        if classes is not None:
            raise InputError(f"This fit already has a curve for each class. Hold {by.name!r} with at= instead.")
        values = self.curves_at(by)
        curves = [self.predict(along | {by.name: [value] * len(grid)})[:, 0] for value in values]
        return _Panel(variable, grid, rug, curves, [_shown(value) for value in values], by.name)

    def caption(self, varied: set[str]) -> str:
        shown = [variable.name for variable in self.offset.schema.variables if variable.name not in varied]
        words = [f"{label(name)} = {_shown(self.held[name])}" for name in shown]
        words[MOST_HELD_SHOWN:] = [f"{len(words) - MOST_HELD_SHOWN:,} more"] * (len(words) > MOST_HELD_SHOWN)
        words += ["exposure = 1"] * self.offset.is_rate
        words += [f"offset = {self.offset.value:.4g}"] * bool(self.offset.value)
        return f"Others held at {', '.join(words)}" if words else ""


def _draw_number(ax: Any, panel: _Panel) -> list[Any]:
    handles = []
    x = np.array(panel.grid)
    for k, curve in enumerate(panel.curves):
        ax.fill_between(x, curve[:, 1], curve[:, 2], color=colour(k), alpha=0.18, linewidth=0)
        handles += ax.plot(x, curve[:, 0], color=colour(k), linewidth=1.8)
    rug = panel.rug[(panel.rug >= x[0]) & (panel.rug <= x[-1])]
    ax.vlines(rug, 0, 0.025, transform=ax.get_xaxis_transform(), color="0.3", linewidth=0.5, alpha=0.5)
    ax.margins(x=0.02, y=0.07)
    return handles


def _draw_levels(ax: Any, panel: _Panel) -> list[Any]:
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
        names = [_shown(level) for level in panel.grid]
        crowded = count * (max(map(len, names)) + 1) > MOST_LEVEL_LETTERS
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        turned = {"rotation": 90, "size": "x-small"} if count > MOST_SLANTED_NAMES else slanted
        name_ticks(ax.xaxis, names, **(turned if crowded else {}))
        for gap in np.flatnonzero(np.isnan(panel.curves)[..., 0].all(axis=0)).tolist():
            style = {"rotation": 90, "ha": "center", "va": "center", "color": "0.4", "size": 9}
            ax.text(gap, 0.5, "no finite estimate", transform=ax.get_xaxis_transform(), **style)
    return handles


def _limit_view(ax: Any, panel: _Panel) -> None:
    """Let a band run off the panel where it would flatten the curves, as it does in a variable's empty tail."""
    centre, lower, upper = np.concatenate(panel.curves).T
    if np.isnan(widths := upper - lower).all():
        return
    low, high = np.nanmin(centre), np.nanmax(centre)
    if room := BAND_ROOM * max(high - low, np.nanmedian(widths)):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, low - room), min(top, high + room))


def _response_name(effects: _Effects) -> str:
    fit = effects.fit
    response = effects.prepared.labels.y
    if not effects.mean:
        return "Linear predictor"
    if fit.family.response == "number":
        return f"{'Rate' if effects.offset.is_rate else 'Mean'} of {label(response)}"
    is_named = fit.family.response == "binomial" and fit.classes is not None and isinstance(fit.classes[-1], str)
    return f"Probability of {label(fit.classes[-1])}" if is_named and fit.classes else "Probability"


def _draw_panels(model: _Effects, computed: list[_Panel], ax: Any) -> Any:
    """The figure. The caller's axes may show more than these panels, so each is named and keeps its view."""
    count = len(computed)
    across = 2 if count == 4 else min(count, 3)
    figure, axes = panels(ax, count, (5.6, 4.0) if count == 1 else (3.4, 3.1), across)
    for i, (each, panel) in enumerate(zip(axes, computed, strict=True)):
        handles = (_draw_number if panel.variable.levels is None else _draw_levels)(each, panel)
        name = label(panel.variable.name) + ", levels ranked by prediction" * panel.is_ranked
        name_axes(each, name, _response_name(model) if ax is not None or i % across == 0 else "")
        if panel.names and (i == 0 or panel.legend_title != computed[i - 1].legend_title):
            add_legend(each, handles, panel.names, panel.legend_title)
        if ax is None:
            _limit_view(each, panel)
    return figure


def effects(
    fit: Fit,
    term: str | Sequence[str] | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    scale: str = "response",
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """The prediction and its confidence band along a variable, with a panel for each of several, or of all.

    `term` names a variable or a term. `by`, or an interaction's second variable, gives a curve for each of its values.
    The other variables are held at their mean or commonest level, and an exposure at 1. `at` gives other values to hold
    them at, the values of `by`, or the range to plot.
    """
    require_fit(fit, "plot.effects")
    if not isinstance(at, Mapping | None):
        raise InputError(f"at must map the names of variables to values, as {{'age': 40}} does, not {at!r:.80}.")
    requests = _requests(fit, term, by)
    varied = [{v.name for v in request if v is not None} for request in requests]
    mean = choose("scale", scale, ("response", "link")) == "response"
    model = _Effects(fit, at or {}, set.union(*varied), mean, level)
    always_varied = set.intersection(*varied)
    for name, values in model.at.items():
        if len(values) != 1 and name not in always_varied:
            raise InputError(
                f"at must give one value for {name!r}, which is held. To compare several, use by={name!r}."
            )
    figure = _draw_panels(model, [model.panel(*request) for request in requests], ax)
    if ax is None and (caption := model.caption(always_varied)):
        letters = int(CAPTION_LETTERS_AN_INCH * figure.get_figwidth())
        figure.supxlabel(fill(caption, letters), size=8, color="0.35", **AS_TEXT)
    return figure
