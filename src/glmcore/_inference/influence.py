"""What each row contributes to a fit. A row with a frequency weight is measured as one of its repeats."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.piece import Piece
from .._kernel import kernel
from .._optimise.estimate import Estimate
from .._types import Floats
from ..families import NegativeBinomial
from .row_values import informative_values, unweighted

ROUNDING, STALENESS = 1e-9, 1e-5  # bounds on the error of a leverage near 1
NO_RESIDUAL = 3e-6  # in standard deviations


def leverages(estimate: Estimate, piece: Piece, eta: Floats, information: Floats) -> Floats:
    """w x'Cx, from each row's expected information w.

    C dates from before the fit's last small step, so a leverage of 1 comes out only near 1. Such a row has no residual.
    """
    leverage = piece.quadratic_form(estimate.inverse)
    with np.errstate(all="ignore"):  # a row without weight may hold anything
        leverage *= information
    leverage[information == 0] = 0
    if len(near := np.flatnonzero(leverage > 1 - STALENESS)):
        residual = informative_values(estimate, piece, kernel.ROW_PEARSON_RESIDUAL, eta)[near]
        is_exact = ~(np.abs(residual) > NO_RESIDUAL * estimate.dispersion**0.5)
        leverage[near[is_exact | (leverage[near] > 1 - ROUNDING)]] = 1
    return leverage


class Measures(NamedTuple):
    leverage: Floats
    cooks_distance: Floats
    standardized: Floats
    studentized: Floats


@np.errstate(all="ignore")
def measures(estimate: Estimate, piece: Piece, eta: Floats) -> Measures:
    """R's hatvalues, cooks.distance, rstandard and rstudent. The arithmetic is in place, as it would rival the pass."""
    family = estimate.family
    leverage = leverages(estimate, piece, eta, informative_values(estimate, piece, kernel.ROW_EXPECTED, eta))
    leverage[unweighted(piece)] = np.nan
    room = 1 - leverage
    room[room == 0] = np.nan
    deviance = informative_values(estimate, piece, kernel.ROW_DEVIANCE_RESIDUAL, eta)
    shift = informative_values(estimate, piece, kernel.ROW_PEARSON_RESIDUAL, eta)
    shift *= shift
    shift *= leverage
    shift /= room
    studentized = np.square(deviance)
    studentized += shift
    np.copysign(np.sqrt(studentized, out=studentized), deviance, out=studentized)
    shift /= room
    shift /= estimate.dispersion * estimate.rank
    deviance /= np.sqrt(room, out=room)
    if not family.fixed_dispersion or isinstance(family, NegativeBinomial):  # by the scale without the row, as in R
        spare = estimate.df_resid - 1 if estimate.df_resid > 1 else np.nan
        studentized /= np.sqrt((estimate.deviance - deviance * deviance) / spare)
    deviance /= estimate.dispersion**0.5
    return Measures(leverage, shift, deviance, studentized)


@np.errstate(all="ignore")
def dfbeta(estimate: Estimate, piece: Piece, eta: Floats, leverage: Floats) -> Floats:
    """The coefficients minus their values without each row, to one step: C x sqrt(w) d / (1 - h).

    As in R, d is the deviance residual. Its sign is the score's, which under a decreasing link is not that of y - mu.
    """
    pull = np.sqrt(informative_values(estimate, piece, kernel.ROW_EXPECTED, eta))
    pull *= informative_values(estimate, piece, kernel.ROW_DEVIANCE_RESIDUAL, eta)
    pull = np.copysign(pull, informative_values(estimate, piece, kernel.ROW_SCORE, eta))
    changes = piece.predict(estimate.basis.to_caller(estimate.inverse.dense()).T)
    changes *= pull / np.where(leverage < 1, 1 - leverage, np.nan)
    changes[estimate.without_error] = np.nan
    return changes.T
