"""The limit of a vanishing ridge, which gives aliased columns coefficients and so every row a prediction."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq

from .._data.source import Source
from .._diagnose.rank import find_relations
from .._optimise.estimate import Estimate
from .._types import Floats

NEGLIGIBLE = 1e-9  # a share of the separating direction's largest entry that is only the projection's rounding


def least_norm(estimate: Estimate, source: Source, intercept: bool) -> Estimate:
    """Return the unpenalised estimate with the same fitted values whose slopes have the least sum of squares.

    It is for predictions alone: its errors are still those of the estimate that holds aliased coefficients at 0.
    """
    basis = estimate.basis
    width = estimate.width
    relations = find_relations(source, basis, np.ones(width, bool))
    null_space = np.empty((0, width)) if relations is None else relations.vectors.toarray()
    slopes = slice(int(intercept), None)

    def shortest(plain: Floats) -> Floats:
        by_class = estimate.layout.by_predictor(plain)
        shares = lstsq(null_space[:, slopes].T, by_class[:, slopes].T, lapack_driver="gelsy")[0]
        return estimate.layout.flat(by_class - shares.T @ null_space)

    working = basis.from_plain(shortest(basis.to_plain(estimate.working)))
    limit = replace(estimate, working=working, finite=basis.to_caller(working), free=None, aliasing=None)
    if basis.direction is not None and estimate.separation is not None:
        limit.basis = replace(basis, direction=(direction := shortest(basis.direction)))
        moves = basis.to_caller(basis.from_plain(direction))
        diverges = np.abs(moves) > NEGLIGIBLE * np.abs(moves).max()
        limit.separation = replace(estimate.separation, signs=np.sign(moves) * diverges)
    return limit
