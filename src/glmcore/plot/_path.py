"""Coefficients along a path, and what chose among them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._paths.path import Path
from ..errors import InputError
from ._canvas import COLOURS, GUIDE, add_legend, colour, name_axes, panels

MOST_LINES = 1000


def _coefficients(ax: Any, fitted: Path) -> None:
    best = fitted.best
    coef = np.array([stage.coef for stage in fitted._course.stages])
    is_slope = best._estimate.layout.columns(best._estimate.width) >= best._schema.intercept
    shown = np.flatnonzero(is_slope & np.isfinite(coef).all(axis=0) & coef.any(axis=0))
    shown = shown[np.argsort(-np.abs(coef[:, shown]).max(axis=0), kind="stable")[:MOST_LINES]]
    named, others = np.split(shown, [len(COLOURS) - 1])
    ax.plot(np.tile(fitted.alphas[:, None], len(others)), coef[:, others], color="0.75", linewidth=0.6)
    lines = [ax.plot(fitted.alphas, coef[:, j], color=colour(k))[0] for k, j in enumerate(named)]
    if lines:
        labels = best._labels
        add_legend(ax, lines, [labels[j] for j in named.tolist()])
    name_axes(ax, "alpha", "coefficient")


def _criterion(ax: Any, fitted: Path) -> None:
    if fitted.rule in ("aic", "bic"):
        ax.plot(fitted.alphas, getattr(fitted, fitted.rule), color=colour(0))
        name_axes(ax, "alpha", fitted.rule.upper())
        return
    assert fitted.cv_deviance is not None and fitted.cv_se is not None
    mean = np.where(np.isfinite(fitted.cv_deviance), fitted.cv_deviance, np.nan)
    ax.fill_between(fitted.alphas, mean - fitted.cv_se, mean + fitted.cv_se, color=colour(0), alpha=0.2, linewidth=0)
    ax.plot(fitted.alphas, mean, color=colour(0))
    name_axes(ax, "alpha", "held-out deviance, with one standard error")


def path(path: Path, *, ax: Any = None) -> Any:
    """Two panels against alpha: the coefficients, with the largest named; and the curve that chose the dashed line."""
    if not isinstance(path, Path):
        raise InputError(f"plot.path takes the result of fit_path or glm_path, not a {type(path).__name__}.")
    figure, axes = panels(ax, 2, (5.0, 4.0), across=2)
    _coefficients(axes[0], path)
    _criterion(axes[1], path)
    for each in axes:
        each.axvline(path.alpha, **GUIDE)
        each.set_xscale("log")
        each.xaxis.set_inverted(True)
    return figure
