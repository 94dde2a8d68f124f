"""Observed against predicted means."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from .._design.blocks import Rows
from .._inference.wald import reference_df, t_reach
from .._results.fit import Fit, require_fit
from .._types import Array, Floats
from ..errors import InputError
from ..families import Distributional
from ..families.part_rows import PartRows
from ._canvas import GUIDE, add_legend, class_names, colour, name_axes, panels
from ._thinning import evenly

MOST_BINS = 1000
CELLS = 4096  # bins are unions of cells that each hold about as many rows
TIED = 1e-12  # Predictions that differ by a smaller share are equal but for rounding.


def _binned(mu: Floats, y: Array, weights: Floats, variance: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    """In bins of about equal weight: the mean prediction, the mean response, and the variance of that mean.

    Rows with the same prediction share a bin, so their order cannot matter.
    """
    edges = np.unique(evenly(np.sort(mu), CELLS))
    edges = edges[np.r_[np.diff(edges) > TIED * np.abs(edges[1:]), True]]
    cells = edges.searchsorted(mu)
    sums = [np.bincount(cells, weights * values) for values in (1.0, mu, y, variance)]
    shares = (sums[0].cumsum() - sums[0] / 2) / sums[0].sum()
    groups = np.arange(len(edges)) if len(edges) <= bins else (shares * bins).astype(np.intp)
    total, predicted, observed, spread = (np.bincount(groups, each)[np.unique(groups)] for each in sums)
    return predicted / total, observed / total, spread / total**2


@np.errstate(all="ignore")
def _series(fit: Fit, rows: Rows, exposure: Array | None, bins: int) -> list[tuple[Floats, Floats, Floats]]:
    """The bins of the mean, or of each class's probability."""
    assert rows.y is not None
    weights = rows.total_weights()
    kept = slice(None) if weights.all() else weights > 0
    fitted = fit.predict()[kept]
    y = rows.y[kept]
    weights = weights[kept]
    if fitted.ndim == 1:
        unit = 1.0 if exposure is None else exposure[kept].astype(float)
        if isinstance(fit.family, Distributional):
            variance = PartRows(fit.family, fit.linear_predictor[kept].T).variance
        else:
            variance = fit.dispersion * fit.family.variance(fitted)
        return [_binned(fitted / unit, y / unit, weights * unit, variance / unit, bins)]
    return [
        _binned(mu, y == k if y.ndim == 1 else y[:, k], weights, mu * (1 - mu), bins) for k, mu in enumerate(fitted.T)
    ]


def calibration(fit: Fit, *, bins: int = 10, level: float = 0.95, ax: Any = None) -> Any:
    """The mean response against the mean prediction, in `bins` groups of the training rows by their prediction.

    With an exposure both are rates.
    A bar is the error that the model expects of that mean, so about `level` of them should reach the diagonal.
    """
    require_fit(fit, "plot.calibration")
    if not (isinstance(bins, Integral) and 1 <= bins <= MOST_BINS):
        raise InputError(f"bins must be a whole number from 1 to {MOST_BINS:,}, not {bins!r}.")
    reach = t_reach(reference_df(fit._estimate), level)  # The bars are the model's, even beside a robust covariance.
    classes = class_names(fit)
    rows = fit._rows("plot.calibration").dataset.whole("plot.calibration").rows
    exposure = rows.offsets.exposure if fit.family.response == "number" else None
    series = _series(fit, rows, exposure, bins)
    figure, (ax,) = panels(ax, 1, (4.8, 4.6))
    low, high = (0, 1) if classes else fit.family.mean_range
    handles = []
    for k, (predicted, observed, variance) in enumerate(series):
        lower, upper = (np.clip(observed + side * reach * np.sqrt(variance), low, high) for side in (-1, 1))
        ax.vlines(predicted, lower, upper, color=colour(k), linewidth=1.2, alpha=0.7)
        handles += ax.plot(predicted, observed, "o", color=colour(k), markersize=5)
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, **GUIDE)
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    if exposure is not None:
        name_axes(ax, "Predicted rate", "Observed rate")
    elif fit.family.response == "number":
        name_axes(ax, "Mean prediction", "Mean response")
    else:
        name_axes(ax, "Predicted probability", "Observed proportion")
    if classes:
        add_legend(ax, handles, classes)
    return figure
