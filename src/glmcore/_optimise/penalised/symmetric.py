"""An elastic net that treats the multinomial's classes alike, as glmnet's does.

The baseline gets a predictor of its own, so that no class is what the others are shrunk towards. Adding one vector to
every class's coefficients changes no probability: the penalty fixes that vector, or else it is held at 0.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._kernel import kernel
from ..._types import Array
from ...families import Multinomial
from ...families.layout import Layout
from ...families.multinomial import ByClass
from ..estimate import Estimate


class WithoutBaseline(Multinomial):
    """The multinomial with a predictor for every class."""

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.MULTINOMIAL, kernel.NO_BASELINE


def _resized(estimate: Estimate, family: Multinomial, layout: Layout) -> Estimate:
    """The estimate with a first predictor added that is held at 0, or with its first taken away."""
    width = estimate.width
    predictors = layout.predictors

    def resized(values: Array) -> Array:
        return np.pad(values, (width, 0))[-predictors * width :]

    basis = estimate.basis
    aliasing = estimate.aliasing
    separation = estimate.separation
    direction = None if basis.direction is None else resized(basis.direction)
    basis = replace(basis, layout=layout, direction=direction)
    working = resized(estimate.working)
    free = resized(estimate.is_free)
    return replace(
        estimate,
        family=family,
        basis=basis,
        working=working,
        free=None if free.all() else free,
        finite=basis.to_caller(working),
        unit_se=np.broadcast_to(np.nan, len(working)),
        aliasing=aliasing and replace(aliasing, columns=np.tile(aliasing.columns[:width], predictors)),
        separation=separation and replace(separation, signs=resized(separation.signs)),
    )


def with_every_class(estimate: Estimate) -> Estimate:
    """The same probabilities, from a predictor for every class."""
    return _resized(estimate, WithoutBaseline(), Layout(estimate.layout.predictors + 1))


def against_baseline(estimate: Estimate) -> Estimate:
    """The same probabilities, from each class's difference from the first."""
    by_class = estimate.layout.by_predictor(estimate.working)
    differences = replace(estimate, working=(by_class - by_class[0]).ravel())
    return _resized(differences, Multinomial(), ByClass(estimate.layout.predictors - 1))
