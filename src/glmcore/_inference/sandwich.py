"""Covariances that do not rely on the family's variance function."""

from __future__ import annotations

from dataclasses import dataclass

from .._types import Floats


@dataclass(slots=True, eq=False)
class Robust:
    label: str
    working: Floats  # the covariance of the working coefficients
