"""Columns of the design, and where their coefficients are among those of all predictors."""

from __future__ import annotations

import numpy as np

from .._optimise.estimate import Estimate
from .._types import Floats, Indices


def column_count(estimate: Estimate) -> int:
    return len(estimate.finite) // estimate.basis.predictors


def flat_positions(estimate: Estimate, columns: Indices) -> Indices:
    """Where these columns' coefficients are, in every predictor."""
    return (np.arange(estimate.basis.predictors)[:, None] * column_count(estimate) + columns).ravel()


def other_columns(estimate: Estimate, columns: Indices) -> Indices:
    return np.setdiff1d(np.arange(column_count(estimate)), columns)


def unit_rows(count: int, positions: Indices) -> Floats:
    """Those rows of the identity matrix."""
    rows = np.zeros((len(positions), count))
    rows[np.arange(len(positions)), positions] = 1
    return rows
