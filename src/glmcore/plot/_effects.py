"""A figure of a model's effects: curves, surfaces and shrunken levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any, TypeAlias

import numpy as np

from .._inference.wald import check_level
from .._messages import choose
from .._results.fit import Fit, require_fit
from ..errors import InputError
from ._canvas import AS_TEXT, panels
from ._curves import CurvePanel, curve_panel, draw_curves, limit_view
from ._groups import check_groups, with_named_groups
from ._held import HeldModel
from ._random import RandomPanel, draw_random, random_panel
from ._requests import Curves, Planner, RandomLevels, Request, variable_named
from ._surfaces import SurfacePanel, draw_surface, surface_panel

CAPTION_LETTERS_AN_INCH = 14  # in the caption's small type
COLOUR_BAR_INCHES = 0.6  # that each panel gains when one has a colour bar, so that the surface stays about square

_Panel: TypeAlias = CurvePanel | SurfacePanel | RandomPanel


def _panel(fit: Fit, model: HeldModel | None, request: Request, level: float) -> _Panel:
    if isinstance(request, RandomLevels):
        return random_panel(fit, request.term, level)
    assert model is not None
    return curve_panel(model, request) if isinstance(request, Curves) else surface_panel(model, request)


def _draw_panels(computed: list[_Panel], response: str, ax: Any) -> Any:
    """The figure. The caller's axes may show more than these panels, so each is named and keeps its view."""
    count = len(computed)
    across = 2 if count == 4 else min(count, 3)
    width = 3.4 + COLOUR_BAR_INCHES * any(isinstance(panel, SurfacePanel) for panel in computed)
    figure, axes = panels(ax, count, (5.6, 4.0) if count == 1 else (width, 3.1), across)
    for i, (each, panel, before) in enumerate(zip(axes, computed, [None, *computed], strict=False)):
        if isinstance(panel, RandomPanel):
            draw_random(each, panel)
        elif isinstance(panel, SurfacePanel):
            draw_surface(each, panel, response)
        else:
            is_first = ax is not None or i % across == 0 or not isinstance(before, CurvePanel)
            has_same_legend = isinstance(before, CurvePanel) and before.legend_title == panel.legend_title
            draw_curves(each, panel, response if is_first else "", with_legend=not has_same_legend)
            if ax is None:
                limit_view(each, panel)
    return figure


def _check_held(at: Mapping[str, list[Any]], always_varied: set[str]) -> None:
    for name, values in at.items():
        if len(values) != 1 and name not in always_varied:
            raise InputError(
                f"at must give one value for {name!r}, which is held. To compare several, use by={name!r}."
            )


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

    A tensor of two numbers is drawn as a surface, and a random term as its ranked levels on the link scale. In the
    other panels random effects are 0, unless `at` or `by` names their group.
    """
    require_fit(fit, "plot.effects")
    if not isinstance(at, Mapping | None):
        raise InputError(f"at must map the names of variables to values, as {{'age': 40}} does, not {at!r:.80}.")
    mean = choose("scale", scale, ("response", "link")) == "response"
    check_level(level)
    whole = fit._schema
    given = {
        variable_named(whole, name, "at").name: np.ravel(np.array(values, object)).tolist()
        for name, values in (at or {}).items()
    }
    named = {*given} if by is None else {*given, variable_named(whole, by, "by").name}
    schema = with_named_groups(whole, named)
    check_groups(schema, given)
    requests = Planner(whole, schema, by, given).requests(term)
    varied = [request.varied for request in requests if not isinstance(request, RandomLevels)]
    always_varied = set.intersection(*varied) if varied else set()
    _check_held(given, always_varied)
    # The levels of a random term need no training rows.
    model = HeldModel(fit, schema, given, set.union(*varied), mean, level) if varied else None
    computed = [_panel(fit, model, request, level) for request in requests]
    figure = _draw_panels(computed, "" if model is None else model.response_name(), ax)
    if ax is None and model is not None and (caption := model.caption(always_varied)):
        letters = int(CAPTION_LETTERS_AN_INCH * figure.get_figwidth())
        figure.supxlabel(fill(caption, letters), size=8, color="0.35", **AS_TEXT)
    return figure
