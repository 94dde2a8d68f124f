"""Which rows are on an edge, and the sums of a fit that ends there."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._data.passes import sums_at
from ..._data.piece import Piece
from ..._design.blocks import Rows
from ..._diagnose.rank import leaving_out
from ..._diagnose.shape import means_at_ends
from ..._kernel import kernel
from ..._types import Floats, Mask
from ...families import Family
from ..run import Run
from ..search import Search

GAP_MARGIN = 30  # Rows on an edge keep different gaps, up to about so many times the least.


def touches(family: Family, working: Floats, gap: float, piece: Piece) -> tuple[Mask, Mask]:
    """The rows within that gap of the lower and of the upper edge."""
    eta, (low, high) = piece.predict(working, offset=True), family._model.etas
    return eta < low + gap, eta > high - gap


def _imperfectly_fitted(family: Family, working: Floats, gap: float, piece: Piece) -> Rows:
    """A row on the edge at its own response has no deviance, though under some links any gap would give it much."""
    (lower, upper), (low, high), y = touches(family, working, gap, piece), means_at_ends(family), piece.rows.y
    return leaving_out(piece.rows, lower & (y == low) | upper & (y == high))


def on_edge(search: Search, gap: float) -> Run:
    """A run that holds the deviance, and has no inverse. Rows within the gap count as on the edge."""
    source = search.problem.source
    family = search.problem.family
    basis = search.basis
    sums = sums_at(source, family, basis, search.working, kernel.WITH_AUDIT | kernel.WITH_EXPECTED)
    imperfect = source.transform(basis, partial(_imperfectly_fitted, family, search.working, gap))
    losses = [kernel.DEVIANCE, kernel.PEARSON]
    sums[losses] = sums_at(imperfect, family, basis, search.working, kernel.WITH_DEVIANCE)[losses]
    inverse = np.full(len(source.sample(basis).matrix_of(sums).values), np.nan)
    fingerprint = sums[kernel.FINGERPRINT]
    return Run(kernel.CONVERGED, 0, search.working, sums, fingerprint, is_near_boundary=True, inverse=inverse)
