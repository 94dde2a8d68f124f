"""The kernel's row functions for arrays of any shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Floats
from ..errors import InputError
from . import kernel


def as_floats(**arrays: Any) -> list[Floats]:
    """The arguments as float64 arrays of one shape."""
    try:
        if any(np.iscomplexobj(array) for array in arrays.values()):
            raise TypeError("some are complex")
        return list(np.broadcast_arrays(*(np.asarray(array, dtype=float) for array in arrays.values())))
    except (TypeError, ValueError) as error:
        raise InputError(f"{' and '.join(arrays)} must be real numbers of matching shapes: {error}") from error


def elementwise(
    model: kernel.Model, what: int, eta: Floats, y: Floats | None = None, w: Floats | None = None
) -> Floats:
    """One of the kernel's ROW_ quantities, for arrays of one shape. A scalar gives a scalar."""
    out = np.empty(eta.shape)
    y, w = (None if array is None else array.reshape(-1) for array in (y, w))
    model.rows(what, eta.reshape(-1), y, w, out.reshape(-1), 0, out.size)
    return out[()]
