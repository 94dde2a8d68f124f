"""What the three kinds of batch have in common: a chunk of fits for the kernel, or one fit for the solver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._api.conclude import Request, fit_in_memory
from .._api.constraints import read_constraints
from .._design.blocks import Rows
from .._design.counts import has_fractions
from .._design.schema import Prepared, Schema
from .._messages import check_order
from .._optimise.estimate import Estimate
from .._results.fit import Fit
from .._types import Array, Floats, Indices, Mask
from ..errors import InputError
from ..families import Family


@dataclass(slots=True, eq=False)
class FitChunk:
    """Some fits. `each` holds a column a fit of what differs among them: y, weights, offset, skip or the last column.

    With `bounds`, the kth fit has only the rows from bounds[k] to bounds[k + 1].
    """

    which: Indices
    rows: Rows
    each: dict[str, Array] = field(default_factory=dict)
    bounds: Indices | None = None
    starts: Floats | None = None
    is_close: bool = False  # whether the starts are too good for a subsample to help

    def vectors(self, name: str) -> Array | None:
        """A column for each fit, or one for all."""
        if name in self.each:
            return self.each[name]
        shared = getattr(self.rows, name)
        return None if shared is None else shared[:, None]

    def part(self, chosen: Mask) -> FitChunk:
        """Some of the fits, which must have the same rows."""
        each = {name: values[:, chosen] for name, values in self.each.items()}
        return FitChunk(self.which[chosen], self.rows, each, None, None if self.starts is None else self.starts[chosen])

    def drop(self, missing: Array) -> None:
        if missing.any():
            self.each["skip"] = missing if self.rows.skip is None else missing | self.rows.skip[:, None]

    def dropped(self) -> Array | int:
        """How many rows each fit lacks besides those that all lack."""
        if "skip" not in self.each:
            return 0
        shared = 0 if self.rows.skip is None else int(np.count_nonzero(self.rows.skip))
        return np.asarray(np.count_nonzero(self.each["skip"], axis=0) - shared)


def _read_starts(start: Any, count: int, width: int) -> Floats:
    try:
        starts = np.asarray(start, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"start must be numbers, one for each coefficient: {error}") from error
    if starts.shape not in ((width,), (count, width)):
        raise InputError(f"start has shape {starts.shape}. Give {width} values for all fits, or a row for each fit.")
    return np.broadcast_to(np.where(np.isfinite(starts), starts, 0.0), (count, width))


def _read_parameters(family: Family, labels: Array) -> Floats | None:
    """The family's parameter, if it has a value for each fit."""
    values = family._parameter
    if not isinstance(values, np.ndarray):
        return None
    name = str(family._parameter_name)
    if values.shape != labels.shape:
        raise InputError(f"{name} has {len(values):,} values, but there are {len(labels):,} fits. Give one each.")
    check_order(name, getattr(family, "_labels", []), labels)
    return values


class Batch(ABC):
    """Fits of one family with the same column names. `prepared` holds what they share."""

    shares_rows = True
    shares_design = False
    passes = 6  # of a typical fit
    is_free: Mask | None = None  # The kernel holds the other coefficients at their starts.
    null_estimate: Estimate | None = None  # without the last column; all fits inherit its aliasing and separation

    def __init__(self, request: Request, prepared: Prepared, labels: Array, schema: Schema) -> None:
        request.check_labels(schema, schema.names)
        read_constraints(request.family, request.penalty, request.bounds, schema)
        self.prepared = prepared
        self.labels = labels
        self.schema = schema
        self.names = schema.names
        start = request.control.start
        self.request = replace(request, control=replace(request.control, start=None, progress=False))
        self.starts = None if start is None else _read_starts(start, len(labels), len(self.names))
        self.parameters = _read_parameters(request.family, labels)

    @abstractmethod
    def chunk(self, which: Indices) -> FitChunk:
        """The fits at these positions, which increase."""

    @abstractmethod
    def one(self, k: int) -> Prepared:
        """The data of one fit, as `fit` would prepare them."""

    @property
    def has_weights(self) -> bool:
        return self.prepared.rows.weights is not None

    def has_fractions(self) -> bool:
        """Whether some fit has a count that is not whole."""
        return has_fractions(self.prepared.rows, self.request.family)

    def row_counts(self) -> Indices:
        return np.full(len(self.labels), self.prepared.rows.design.n)

    def family_of(self, k: int) -> Family:
        family = self.request.family
        return family if self.parameters is None else family._with_parameter(float(self.parameters[k]))

    @property
    def is_open(self) -> bool:
        """Whether each fit estimates the family's parameter."""
        return self.request.family._is_open and self.parameters is None

    def solve(self, k: int, prepared: Prepared) -> Fit:
        """What `fit` gives or raises, without its warnings."""
        control = self.request.control if self.starts is None else replace(self.request.control, start=self.starts[k])
        return fit_in_memory(replace(self.request, family=self.family_of(k), control=control), prepared, quiet=True)
