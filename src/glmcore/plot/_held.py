"""A fit's predictions as some variables change, while the others are held."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._design.columns.values import Factor
from .._design.inputs import input_range, training_input, training_inputs, typical_inputs
from .._design.schema import Schema
from .._inference.intervals import confidence_interval
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import live_rows
from .._messages import listed
from .._results.fit import Fit
from .._results.training import check_inputs
from .._results.variables import indirect_uses
from .._types import Floats
from ..errors import InputError
from ._canvas import label, shown
from ._groups import held_at_zero, with_zeros
from ._offsets import hold_offset

MOST_HELD_SHOWN = 8


def _bands(fit: Fit, piece: Piece, level: float | None, mean: bool) -> Floats:
    """The estimate, lower and upper limit: shape (rows, series, 3). NaN where there is nothing finite to draw."""
    estimate = fit._estimate
    eta, centre = (likelihood_of(estimate).estimable_predictor(piece, mean=each)[0] for each in (False, mean))
    bands = np.full((*centre.shape, 3), np.nan)
    bands[..., 0] = centre
    if level is not None and not (fit._withheld or fit.boundary):
        reach = fit._prediction_reach(piece, level)
        interval = confidence_interval(estimate, fit._robust, piece, eta, reach, mean=mean)
        bands[..., 1] = interval["lower"]
        bands[..., 2] = interval["upper"]
    if mean and not estimate.family.has_classes:
        low, high = estimate.family._model.etas
        own = eta if eta.ndim == 1 else eta[:, 0]
        bands[np.isinf(own) | (own < low) | (own > high)] = np.nan
    return np.where(np.isfinite(bands), bands, np.nan).reshape(len(eta), -1, 3)


class HeldModel:
    """`schema` is the fit's, without the random terms that are held at 0."""

    def __init__(
        self, fit: Fit, schema: Schema, at: Mapping[str, list[Any]], varied: set[str], mean: bool, level: float
    ) -> None:
        self.fit = fit
        self.mean = mean
        self.level = level
        training = fit._rows("plot.effects")
        if not (fit._withheld or fit.boundary):
            fit._allow_level_errors("A band around an effect")
        whole = training.dataset.whole("plot.effects")
        training.source()
        self.prepared = replace(whole, schema=schema)
        self.at = at
        self.live = live_rows(self.prepared.rows)
        # A number that an expression cuts into levels may have none for a value that never occurred.
        self.cut = {v.name for v in schema.variables if v.levels is None} & indirect_uses(schema)[1]
        self.held = typical_inputs(self.prepared)
        for name in self.cut:
            values = np.sort(self.observed(name))
            self.held[name] = values[np.abs(values - self.held[name]).argmin()].item()
        self.held |= {name: values[0] for name, values in self.at.items() if values}
        if self.prepared.inputs is not None:
            encoded = fit._schema.encode_inputs(training_inputs(whole, self.live))
            check_inputs(fit._estimate, whole, encoded, self.live)
        self.offset = hold_offset(self.prepared, self.live, fit.family.link, {*self.at, *varied})

    def observed(self, name: str) -> Floats:
        """A number's training values."""
        column = training_input(self.prepared, name, self.live)
        if isinstance(column, Factor) or column.ndim != 1:
            raise InputError(f"{name!r} has several columns, so it cannot be varied. Choose another variable.")
        return column.astype(float)

    def ends(self, name: str) -> tuple[float, float]:
        """The range over which a number is drawn."""
        given = self.at.get(name)
        try:
            values = np.array(given or input_range(self.prepared, name), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"at must give numbers for {name!r}, not {listed(given or ())}.") from error
        return float(values.min()), float(values.max())

    def predict(self, inputs: Mapping[str, Any], *, with_limits: bool = True) -> Floats:
        fit = self.fit
        rows = self.offset.schema.encode_inputs(self.held | dict(inputs))
        rows.design = with_zeros(rows.design, self.offset.schema)
        if self.offset.value:
            rows.offset = np.full(rows.design.n, self.offset.value) + (0.0 if rows.offset is None else rows.offset)
        return _bands(fit, Piece(rows, fit._estimate.basis), self.level if with_limits else None, self.mean)

    def caption(self, varied: set[str]) -> str:
        held = [variable.name for variable in self.offset.schema.variables if variable.name not in varied]
        words = [f"{label(name)} = {shown(self.held[name])}" for name in held]
        words[MOST_HELD_SHOWN:] = [f"{len(words) - MOST_HELD_SHOWN:,} more"] * (len(words) > MOST_HELD_SHOWN)
        words += ["exposure = 1"] * self.offset.is_rate
        words += [f"offset = {self.offset.value:.4g}"] * bool(self.offset.value)
        sentences = [f"Others held at {', '.join(words)}"] * bool(words)
        is_held = held_at_zero(self.prepared.schema)
        if zeros := [label(name) for name in is_held if is_held[name]]:
            sentences.append(f"{'Random effects' if all(is_held.values()) else ', '.join(zeros)} held at 0")
        return ". ".join(sentences)

    def response_name(self) -> str:
        fit = self.fit
        response = self.prepared.labels.y
        if not self.mean:
            return "Linear predictor"
        if fit.family.response == "number":
            return f"{'Rate' if self.offset.is_rate else 'Mean'} of {label(response)}"
        is_named = fit.family.response == "binomial" and fit.classes is not None and isinstance(fit.classes[-1], str)
        return f"Probability of {label(fit.classes[-1])}" if is_named and fit.classes else "Probability"
