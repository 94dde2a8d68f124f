"""The linear functions that pick single coefficients."""

from __future__ import annotations

import numpy as np

from .._types import Floats, Indices


def unit_rows(count: int, positions: Indices) -> Floats:
    """Those rows of the identity matrix."""
    rows = np.zeros((len(positions), count))
    rows[np.arange(len(positions)), positions] = 1
    return rows
