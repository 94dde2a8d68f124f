"""What all plots share: the figure, the style, and users' text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._results.fit import Fit
from .._table import shortened
from ..errors import InputError, import_extra

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # or "$" would begin mathematics
LONGEST_LABEL = 44


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def label(text: object) -> str:
    return shortened(text, LONGEST_LABEL)


def shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else label(value)


def class_names(fit: Fit, mean: bool = True) -> list[str] | None:
    """Those of the columns of the mean or the linear predictor, if it has several."""
    return list(map(str, fit._likelihood.headings(fit.classes, mean=mean))) or None


def panels(ax: Any, count: int, size: tuple[float, float], across: int = 1) -> tuple[Any, list[Any]]:
    """The figure and `count` axes: the caller's, or else those of a new pyplot figure with panels of this size."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count or not all(hasattr(each, "errorbar") for each in axes):
            raise InputError(f"ax must be {count} matplotlib Axes, one for each panel, not {ax!r:.80}.")
        return axes[0].figure.figure, axes
    down = -(-count // across)
    figure = import_extra("matplotlib.pyplot", "plot").figure(
        figsize=(size[0] * across, size[1] * down), layout="constrained"
    )
    axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def name_axes(ax: Any, x: str, y: str = "", title: str = "") -> None:
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(y, **AS_TEXT)
    if title:
        ax.set_title(title, loc="left", fontsize="medium", **AS_TEXT)


def name_ticks(axis: Any, names: Iterable[object], **style: Any) -> None:
    labels = [label(name) for name in names]
    axis.set_ticks(range(len(labels)), labels, **AS_TEXT, **style)


def add_legend(ax: Any, handles: Sequence[Any], names: Sequence[object], title: str = "") -> None:
    # The names go in afterwards, since a legend skips those that begin with an underscore.
    legend = ax.legend(handles, ["-"] * len(handles), fontsize="small", framealpha=0.8, edgecolor="0.85")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=label(name), **AS_TEXT)
    legend.set_title(label(title), prop={"size": "small"})
    legend.get_title().set(**AS_TEXT)
