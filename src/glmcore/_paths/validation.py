"""Cross-validation. A fold's training rows are all the rows with a mask, so X is not copied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._data.piece import Piece
from .._data.source import InMemory
from .._design.blocks import row_chunks
from .._kernel import kernel
from .._likelihoods import likelihood_of
from .._optimise.estimate import Estimate
from .._optimise.penalised.narrowing import Narrow
from .._types import Floats, Mask
from ..errors import InputError, SeparationWarning, warn
from ..families import Family
from .folds import Fold


def cross_validate(
    whole: Piece, folds: Sequence[Fold], follow: Callable[[InMemory], Sequence[Estimate]], judge: Family
) -> tuple[Floats, Floats]:
    """For each stage, the held-out deviance for a unit of weight, and its standard error.

    `follow` fits a fold's path, with its own scales and theta. One family judges all, so that deviances compare.
    """
    each = []
    totals = []
    weights = whole.rows.total_weights()
    left_out = 0
    for fold in folds:
        stages = follow(_training_rows(whole, fold))
        judged = fold.held_out & ~_beyond_judging(whole, fold.held_out, stages[0])
        left_out += int((fold.held_out & ~judged).sum())
        if judged.any():
            each.append(_deviances(whole, judged, stages, judge))
            totals.append(weights @ judged)
    if not np.isfinite(np.sum(each, axis=0) if each else np.inf).any():
        raise InputError(
            "At every alpha, some held-out row gets a mean that is invalid or rules out its response. Use folds that "
            "each hold every class, or a link that cannot leave the valid means."
        )
    if left_out:
        warn(
            "Without its held-out rows a fold is separated, and at every alpha it rules out the response of one of "
            f"them. cv_deviance is the mean over the rows with finite predictions, and leaves out {left_out:,}. "
            "Penalise every column, or use folds that each hold every class.",
            SeparationWarning,
        )
    deviances = np.array(each) / np.array(totals)[:, None]
    shares = np.array(totals) / sum(totals)
    mean = shares @ deviances
    return mean, np.sqrt(shares @ (deviances - mean) ** 2 / np.float64(len(shares) - 1))


def _training_rows(whole: Piece, fold: Fold) -> InMemory:
    """Rows of no weight are read in place, where skipped ones would have each tile packed."""
    counts = whole.rows.freq_weights
    counts = fold.training if counts is None else np.where(fold.training, counts, 0)
    return InMemory(replace(whole.rows, freq_weights=counts), whole.threads)


def _beyond_judging(whole: Piece, held_out: Mask, estimate: Estimate) -> Mask | np.bool_:
    """The limit of a separated fold may rule out a held-out response, whose deviance is then infinite at every
    strength. If so, the rows that it is certain of go too: to keep only its lucky guesses would flatter it."""
    if estimate.basis.direction is None:
        return np.False_
    is_certain, ruled_out = likelihood_of(estimate).certainties(Piece(whole.rows, estimate.basis, whole.threads))
    return np.asarray((ruled_out | is_certain) & np.any(ruled_out & held_out))


def _deviances(whole: Piece, judged: Mask, stages: Sequence[Estimate], family: Family) -> Floats:
    """Infinite for a stage that gives some row an invalid mean."""
    basis = stages[0].basis
    positions = np.flatnonzero(judged)
    used = np.any([stage.working != 0 for stage in stages], axis=0)
    used |= False if basis.direction is None else basis.direction != 0
    used = basis.layout.in_any(used)
    used |= False if basis.combinations is None else basis.combinations.any(axis=0)
    used[0] = True
    narrow = Narrow(InMemory(whole.rows, whole.threads), basis, used)
    totals = np.zeros(len(stages))
    rows = narrow.piece.rows
    read = sum(block.values.shape[1] if hasattr(block, "values") else 1 for block in rows.design.blocks)
    for part in row_chunks(len(positions), read // 8):
        piece = Piece(rows.take(positions[part]), narrow.basis, whole.threads)
        for k, stage in enumerate(stages):
            sums = piece.sums(family._model, piece.in_slots(stage.working[narrow.positions]), kernel.WITH_DEVIANCE)
            totals[k] += (
                sums[kernel.DEVIANCE] if np.isfinite(sums[[kernel.DEVIANCE, kernel.CLOSENESS]]).all() else np.inf
            )
    return totals
