"""The distributions that a fit gives to the responses of some rows."""

from __future__ import annotations

from typing import Any

from .._types import Floats
from ..families import Distributional, Family
from ..families.discrete import inverse_theta
from ..families.exponential_family import ExponentialFamily
from ..families.part_distributions import RowDistributions, row_distributions
from ..families.part_rows import PartRows


def fitted_distributions(family: Family, eta: Floats, weights: Any) -> RowDistributions:
    """For a likelihood in parts, a Poisson or a negative binomial. `eta` has the rows on its first axis."""
    precision = family._precisions(weights)
    if isinstance(family, Distributional):
        rows = PartRows(family, eta.T)
        return row_distributions(family.base, family.zeros, rows.mu, rows.chance, rows.dispersion, precision)
    assert isinstance(family, ExponentialFamily)
    return row_distributions(family, None, family.link.inverse(eta), 0.0, inverse_theta(family), precision)
