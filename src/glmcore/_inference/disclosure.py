"""Whether a sandwich's meat would give away the rows of a model that is kept without them.

Each entry of the meat is a linear equation in products of residuals. So whoever knows the columns can solve for those
once the entries are as many as the rows. An entry between the levels of two factors sums the rows of one cell, so
there it is enough that cells have few rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._design.schema import Schema
from .._linalg.symmetric import Symmetric
from .._optimise.estimate import Estimate
from .sandwich import Robust

ROWS_PER_CELL = 3  # on average. With that many, rows that fall into cells at random are alone about once in sixteen.
NO_SCORE = 1e-10  # a squared score beside the model's variance: above what the fit's tolerance leaves of a zero


def without_rounding(robust: Robust, estimate: Estimate) -> Robust:
    """The sandwich with zeros for each column in which every cluster's total score is 0, as in a cluster's own dummy.

    What rounding leaves of that total multiplies the cluster's other totals in the meat, and so would show them.
    """
    if robust.probes is None or robust.is_difference:
        return robust
    meat = robust.require_meat()
    is_zero = meat.diagonal() < NO_SCORE * estimate.score_scale * estimate.inverse.of.diagonal()
    return replace(robust, meat=meat.without(is_zero))


def _gives_rows_away(meat: Symmetric, estimate: Estimate, schema: Schema) -> bool:
    """Several classes have no more unknowns than two, so only the first predictor's entries are counted."""
    columns = np.arange(estimate.width)
    own = estimate.layout.positions(estimate.width)[0][0]
    in_tail = meat.in_tail[own]
    head = columns[~in_tail]
    tail = columns[in_tail]
    is_once = (columns[:, None] >= head) | in_tail[:, None]
    first, second = np.nonzero(is_once & (meat.block(own, own[head]) != 0))
    diagonal = tail[meat.diagonal()[own[tail]] != 0]
    term_of = np.zeros(len(columns), np.intp)
    for number, term in enumerate(schema.terms, 1):
        term_of[list(term.columns)] = number
    pairs = term_of[np.r_[first, diagonal]] * (len(schema.terms) + 1) + term_of[np.r_[head[second], diagonal]]
    cells = np.unique_counts(pairs).counts.max(initial=0)
    return bool(len(pairs) >= estimate.nobs or ROWS_PER_CELL * cells > estimate.nobs)


def without_rows(robust: Robust, estimate: Estimate, schema: Schema) -> Robust:
    """What a file or a pickle keeps of the sandwich."""
    robust = robust.without_totals()
    if robust.meat is None or not _gives_rows_away(robust.meat, estimate, schema):
        return robust
    return replace(robust, meat=None, is_folded=False, se=robust.standard_errors(estimate.basis))
