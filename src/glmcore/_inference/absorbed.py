"""What inference needs of the absorbed levels themselves. The rest of it sees only the within columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.basis import Basis
from .._data.cells import (
    CellSums,
    LevelSums,
    least_squares_pass,
    least_squares_sums,
    level_pass,
    level_sums,
    written_out_source,
)
from .._data.cluster_ids import Clusters, Membership
from .._data.piece import Piece
from .._data.source import Source
from .._design.blocks import Rows
from .._diagnose.absorbed.dependence import find_dependence, unweighted
from .._diagnose.absorbed.partialling import Partialled
from .._diagnose.rank import leaving_out
from .._host.memory import usable_memory
from .._host.threads import serial_blas
from .._kernel import kernel
from .._likelihoods import likelihood_of
from .._likelihoods.row_values import live_rows
from .._linalg.levels.covariance import LevelCovariance
from .._linalg.levels.information import LevelInformation
from .._optimise.estimate import Estimate
from .._types import Floats
from .blind_spots import PROBES

MOST_DENSE_LEVELS = 15_000  # beside the largest factor's. Inverting their matrix takes about a minute.
DENSE_COPIES = 5  # of that matrix, while it is inverted
# A cluster that alone informs some function has all of its information, but for what the levels spread to others.
SUSPECT_LEVERAGE = 0.3


def dense_levels(piece: Piece) -> int:
    """How many levels their covariance has a dense matrix for."""
    assert piece.rows.design.absorbed is not None
    return int(piece.rows.design.absorbed.firsts[-2])


def has_level_covariance(piece: Piece) -> bool:
    count = dense_levels(piece)
    return count <= MOST_DENSE_LEVELS and DENSE_COPIES * 8 * count**2 <= usable_memory()


def _cell_weights(estimate: Estimate, piece: Piece) -> CellSums:
    likelihood = likelihood_of(estimate)
    return CellSums.of(piece, [likelihood.column_weights(piece, likelihood.predictor(piece)[0])])


def level_covariance(estimate: Estimate, source: Source) -> LevelCovariance:
    cells, (weights,) = source.reduce(estimate.basis, partial(_cell_weights, estimate), CellSums.absorb).totals()
    return LevelCovariance(LevelInformation(cells, weights, source.threads))


def unseparated(estimate: Estimate, piece: Piece) -> Rows:
    """The rows that are not at a limit, with their whole linear predictor as the offset."""
    eta = likelihood_of(estimate).predictor(piece)[0]
    return replace(leaving_out(piece.rows, np.isinf(eta)), offset=eta, shares=None)


@np.errstate(all="ignore")
def absorbed_score_statistic(
    small: Estimate, big: Estimate, source: Source, embed: Callable[[Floats], Floats]
) -> float:
    """As `hypotheses.score_statistic`, for models that absorb the same factors."""
    assert small.absorbed is not None
    if small.boundary:
        return np.nan
    moves = small.absorbed.column_moves
    absorbed = replace(small.absorbed, column_moves=None if moves is None else embed(moves))
    embedded = replace(small, basis=big.basis.plain(), working=embed(small.finite), absorbed=absorbed)
    remaining = source.transform(embedded.basis, partial(unseparated, embedded))
    whole, basis = written_out_source(remaining, embedded.basis)
    columns = np.flatnonzero(big.is_counted) + 1
    with serial_blas:
        found = find_dependence(partial(least_squares_pass, whole, terms=unweighted), basis, columns, big.width + 1)
        at_offset = np.zeros(whole.sample(found.basis).data.shape[0])
        sums = level_pass(whole, small.family, found.basis, at_offset, kernel.WITH_DEVIANCE | kernel.WITH_EXPECTED)
        return Partialled.tightly(sums, np.setdiff1d(columns, found.pivots)).solution()[1]


def _sums_outside(
    estimate: Estimate, way: int, number: int, basis: Basis, piece: Piece, groups: list[Membership]
) -> CellSums:
    """Over the written-out rows that are neither separated nor in that cluster."""
    is_inside = np.zeros(piece.data.n, bool)
    is_inside[live_rows(piece.rows)] = (groups[way].numbers == number)[groups[way].codes]
    rows = leaving_out(unseparated(estimate, piece), is_inside)
    return least_squares_sums(unweighted, Piece(replace(rows, design=rows.design.written_out()), basis, piece.threads))


def cluster_leverages(estimate: Estimate, piece: Piece, group: Membership, count: int) -> Floats:
    """Each cluster's total leverage, for the within columns of some rows."""
    likelihood = likelihood_of(estimate)
    each = likelihood.column_weights(piece, likelihood.predictor(piece)[0]) * piece.quadratic_form(estimate.inverse)
    totals = np.zeros(count)
    totals[group.numbers] = np.bincount(group.codes, each[live_rows(piece.rows)], len(group.numbers))
    return totals


@np.errstate(all="ignore")
def absorbed_probes(estimate: Estimate, source: Source, clusters: Clusters, leverages: list[Floats]) -> Floats | None:
    """As `blind_spots.blind_probes`. Partialling spreads a cluster's own column over the others, and so hides it.

    So each cluster of high leverage is left out in turn, to see which columns the levels then explain.
    """
    whole, basis = written_out_source(source, estimate.basis)
    columns = np.flatnonzero(estimate.is_free) + 1

    def sums_without(way: int, number: int, trial: Basis) -> LevelSums:
        task = partial(_sums_outside, estimate, way, number, trial)
        return level_sums(whole, trial, clusters.reduce(estimate.basis, task, CellSums.absorb))

    found = []
    for way, each in enumerate(leverages):
        for number in np.flatnonzero(each > SUSPECT_LEVERAGE).tolist():
            with serial_blas:
                dependence = find_dependence(partial(sums_without, way, number), basis, columns, estimate.width + 1)
            found += [*dependence.in_columns()]
    if not found:
        return None
    moves = estimate.basis.from_caller(np.array(found)[:, 1:])
    moves /= np.sqrt(np.vecdot(moves, estimate.inverse.of.times(moves)))[:, None]
    return np.random.default_rng(0).normal(size=(PROBES, len(moves))) @ moves
