"""The log-likelihood of giving each row its own response. Less deviance / (2 dispersion), it is that of any fit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._data.ranges import in_ranges
from ..._data.source import Source
from ..._design.blocks import RowIndex
from ...families import Family, Tweedie
from ...families.exponential_family import ExponentialFamily

ROW_COST = 20  # nanoseconds


def _of_piece(family: ExponentialFamily, dispersion: float, piece: Piece) -> float:
    rows = piece.rows
    y = piece.rows.y
    assert y is not None

    def total(part: RowIndex) -> float:
        weights = np.ones(1) if rows.weights is None else rows.weights[part].astype(float, copy=False)
        trials = None if rows.trials is None else rows.trials[part]
        each = family._saturated(y[part].astype(float, copy=False), weights, dispersion, trials)
        return float((each if rows.freq_weights is None else each * rows.freq_weights[part]).sum())

    is_plain = rows.weights is None and rows.freq_weights is None and rows.skip is None
    return in_ranges(piece, total, ROW_COST, None if is_plain else rows.total_weights() > 0)


def has_density(family: Family) -> bool:
    """Whether it is built in and has a density at every dispersion that it allows."""
    is_lattice = isinstance(family, Tweedie) and family.power == 1
    return isinstance(family, ExponentialFamily) and family.has_likelihood and not is_lattice


def saturated_loglik(source: Source, basis: Basis, family: Family) -> Callable[[float], float]:
    """As a function of the dispersion."""
    assert isinstance(family, ExponentialFamily)
    if isinstance(family, Tweedie) and family.power > 1:
        from .dispersion import bin_responses  # which loads scipy.optimize

        bins = bin_responses(source, basis, family)
        return lambda dispersion: bins.saturated(family, np.log(dispersion))
    return lambda dispersion: source.reduce(basis, partial(_of_piece, family, dispersion))
