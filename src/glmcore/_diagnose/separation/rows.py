"""Deciding from the data whether some rows can be fitted exactly by sending coefficients to infinity.

A row is *at a limit* if its response is the mean at eta = +inf (side +1) or -inf (side -1). A direction d separates
if x . d is 0 in every other row, and has the row's own side or is 0 in these.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.basis import HALF_MOVE, Basis
from ..._data.passes import sums_at
from ..._data.piece import Piece
from ..._data.source import Source
from ..._design.blocks import Rows, row_chunks
from ..._kernel import kernel
from ..._linalg.symmetric import Symmetric
from ..._types import Floats, Indices, Mask
from ...families import Family
from ..findings import Separation
from ..rank import TINY, Relations, find_relations, leaving_out, plain_rows
from ..shape import limits_of
from .cone import Cone, Constraints, product

STILL = 1e-11  # a move this small under a probe is rounding
UNFELT = 1e-9  # a score this small beside the largest
TRACE = 1e-2  # a term of the direction this small beside its largest may be only rounding
UNMOVED = 1e-7  # and is, if all such terms together move no row further than this
FEW_COLUMNS = 8  # each costs a vector as long as the suspects
FEW_MARKED = 0.05  # a share of the rows that is small enough to copy
CLEARED = 0.4  # the share of a row's score that a step may take without suspicion. Any below 1 would prove it.
CANCELLED = 1e-12  # a share of a diagonal entry that is left by the rounding of a subtraction alone
SURVIVED = 1e-3  # a share that has kept enough digits through it
Moves = Callable[[Piece, Floats], Floats]  # how far a direction moves each suspect towards its limit


@dataclass(slots=True, eq=False)
class Limit:
    direction: Floats  # plain coefficients
    relations: Relations  # what the remaining rows leave undetermined
    separation: Separation


def _mark(family: Family, plain: Floats, step: Floats | None, before: Floats | None, piece: Piece) -> Rows:
    """Mark the suspects with their side. Without a step, every row at a limit is one.

    If Newton's step took less than all of each row's score away, what is left would prove that a maximum exists
    (Stiemke's lemma). The suspects are the rows where it takes much.
    """
    rows, (low, high), model = piece.rows, limits_of(family), family._model
    assert rows.y is not None
    weights = rows.total_weights()
    sides = ((rows.y == high).astype(np.int8) - (rows.y == low)) * (weights > 0)
    if step is not None:
        eta, change, *earlier = piece.predict(np.array([plain, step] + ([] if before is None else [before])))
        eta += 0 if rows.offset is None else rows.offset
        information = piece.row_values(model, kernel.ROW_EXPECTED, eta)
        if not model.canonical:
            information = np.fmax(information, piece.row_values(model, kernel.ROW_OBSERVED, eta))
        score = piece.row_values(model, kernel.ROW_SCORE, eta, out=eta)
        cleared = information * change * sides < CLEARED * np.abs(score, out=score)
        score *= weights  # the step says nothing about a row that the sums cannot feel
        cleared &= score > UNFELT * np.nanmax(score, initial=0)
        sides *= ~cleared | (np.abs(earlier[0]) > HALF_MOVE if earlier else False)
    return replace(rows, marks=sides)


def _count_marked(piece: Piece) -> int:
    assert piece.rows.marks is not None
    return int(np.count_nonzero(piece.rows.marks))


def _unmarked(piece: Piece) -> Rows:
    assert piece.rows.marks is not None
    return leaving_out(piece.rows, piece.rows.marks != 0)


def _marked(piece: Piece) -> Rows:
    """Copied out if they are few, so that passes over them are short."""
    rows = piece.rows
    assert rows.marks is not None
    chosen = np.flatnonzero(rows.marks)
    return rows.take(chosen) if len(chosen) <= FEW_MARKED * piece.data.n else replace(rows, skip=rows.marks == 0)


def lowest_distinct(margins: Floats, probes: Floats, most: int) -> Indices:
    """Up to `most` of the failed rows that the probe tells apart, lowest margin first."""
    failed = np.flatnonzero((margins < 1) & (np.abs(probes) > STILL))
    failed = failed[np.unique(probes[failed], return_index=True)[1]]
    return failed[np.argsort(margins[failed], kind="stable")[:most]]


def _failed(direction: Floats, probe: Floats, most: int, piece: Piece) -> Any:
    marks = piece.rows.marks
    assert marks is not None
    margins, probes = piece.predict(np.array([direction, probe])) * marks
    chosen = lowest_distinct(margins, probes, most)
    return sparse.csr_array(plain_rows(piece, chosen).multiply(marks[chosen, None]))


def stack_lowest(direction: Floats, most: int, first: Any, second: Any) -> Any:
    both = sparse.vstack([first, second], format="csr")
    return both[np.argsort(both @ direction, kind="stable")[:most]]


def _stack_triangles(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def _triangle(moves: Moves, directions: Floats, piece: Piece) -> Floats:
    triangle = np.zeros((len(directions), len(directions)))
    for part in row_chunks(piece.data.n, len(directions) // 4):
        chunk = piece.take(part)
        values = np.nan_to_num([moves(chunk, direction).reshape(chunk.data.n, -1) for direction in directions])
        if chunk.rows.freq_weights is not None:
            values *= np.sqrt(np.fmax(chunk.rows.freq_weights, 0.0))[:, None]
        triangle = _stack_triangles(triangle, values.reshape(len(directions), -1).T)
    return triangle


def moves_triangle(source: Source, basis: Basis, moves: Moves, directions: Floats) -> Floats:
    """R of the QR factorisation whose columns are moves(piece, direction), over all rows."""
    return source.reduce(basis, partial(_triangle, moves, directions), _stack_triangles)


def _moves(piece: Piece, direction: Floats) -> Floats:
    assert piece.rows.marks is not None
    return piece.predict(direction) * piece.rows.marks


def _count_moved(direction: Floats, piece: Piece) -> Indices:
    """The rows that are moved, and those of them that should not be."""
    moves = piece.predict(direction)
    marks = piece.rows.marks
    assert marks is not None
    moved = np.flatnonzero(np.abs(moves) > HALF_MOVE)
    moved = moved[piece.rows.total_weights()[moved] > 0]
    return np.array([len(moved), np.count_nonzero(moves[moved] * marks[moved] <= 0)])


@dataclass(slots=True)
class Suspects:
    """The marked rows, each times its side."""

    source: Source
    basis: Basis

    def triangle(self, directions: Floats) -> Floats:
        return moves_triangle(self.source, self.basis, _moves, directions)

    def failed(self, direction: Floats, probe: Floats, most: int) -> Any:
        combine = partial(stack_lowest, direction, most)
        return self.source.reduce(self.basis, partial(_failed, direction, probe, most), combine)


def solve_cone(constraints: Constraints, relations: Relations, basis: Basis, guess: Floats) -> Limit | None:
    """The limit along the separating direction, if there is one. Its count of rows is left to the caller."""
    cone = Cone(constraints, relations, guess)
    z = cone.direction()
    if z is None:
        return None
    assert basis.centre is not None
    width = len(basis.centre)
    shifts = sparse.csr_array((basis.centre, (np.arange(width), np.zeros(width, int))), shape=(width, width))
    uncentre = sparse.eye_array(width, format="csr") - shifts
    to_caller = sparse.kron(sparse.eye_array(basis.layout.predictors), uncentre, format="csr")
    spread = basis.layout.matrix(width)  # The mean over the predictors that share a coefficient undoes it.
    coefficients = product(cone.span, sparse.csr_array(spread.T @ to_caller @ spread.multiply(1 / abs(spread).sum(0))))
    # Each vector of the span has a largest term of 1. The centres carry its slopes' error into an intercept.
    is_intercept = (basis.layout.columns(width)[coefficients.indices] == 0) & basis.centre.any()
    coefficients.data[is_intercept & (np.abs(coefficients.data) < cone.tilt)] = 0
    coefficients.eliminate_zeros()
    return Limit(z @ cone.span, cone.relations, Separation(cone.signs(z, sparse.csr_array(coefficients.T)), 0))


def _column_moves(columns: Indices, piece: Piece) -> list[Floats]:
    """Each column's lowest move of a suspect, and minus its highest; how many rows one moves, and several."""
    units = np.zeros((len(columns), piece.data.width))
    units[np.arange(len(columns)), columns] = 1
    moves = np.nan_to_num(_moves(piece, units)).T
    ends = [np.min(side * moves, axis=0, where=moves != 0, initial=np.inf) for side in (1, -1)]
    movers = np.count_nonzero(moves, axis=1)
    return [np.r_[ends[0], ends[1], np.count_nonzero(movers == 1), np.count_nonzero(movers > 1)]]


def _own_columns(suspects: Source, relations: Relations, basis: Basis) -> Limit | None:
    """The cone's answer in the common case: a few levels or dummies, each with rows of its own that are at one end."""
    columns = relations.pivots
    count = len(relations.pivots)
    assert basis.centre is not None
    if count > FEW_COLUMNS or relations.vectors.count_nonzero() > count or basis.centre[columns].any():
        return None
    parts = np.array(suspects.reduce(basis, partial(_column_moves, columns)))
    (up, down), (rows, shared) = parts[:, :-2].min(axis=0).reshape(2, count), parts[:, -2:].sum(axis=0)
    least = np.where(up > 0, up, -down)  # the least move of each column, with its sign
    if shared or not (((up > 0) | (down > 0)) & np.isfinite(least)).all():
        return None
    direction = np.zeros(len(basis.centre))
    direction[columns] = 1 / least
    return Limit(direction, relations, Separation(np.sign(direction), int(rows)))


def _largest_move(direction: Floats, piece: Piece) -> float:
    return float(np.abs(piece.predict(direction)[piece.rows.total_weights() > 0]).max(initial=0))


def _without_traces(source: Source, basis: Basis, limit: Limit) -> Floats:
    """Nearly dependent columns magnify the direction's rounding, into terms that cancel only in these rows."""
    terms = np.abs(limit.direction) * limit.relations.sizes
    traces = basis.from_caller(np.where(terms < TRACE * terms.max(), limit.direction, 0.0))
    if traces.any() and source.reduce(basis, partial(_largest_move, traces), max) < UNMOVED:
        return limit.direction - traces
    return limit.direction


def find_separation(
    source: Source,
    family: Family,
    basis: Basis,
    plain: Floats,
    step: Floats | None,
    free: Mask,
    known: tuple[Symmetric, float] | None,
) -> Limit | None:
    """Look among the rows that Newton's step from `plain` suggests, or among all if there is no step.

    The basis is plain, or only rescaled. `known` is the expected information at `plain` in it, with its total weight.
    """
    bare = replace(basis.plain(), direction=None)
    marked = source.transform(bare, partial(_mark, family, plain, step, basis.direction))
    if not (count := marked.reduce(bare, _count_marked)):
        return None
    if known is not None:
        theirs = sums_at(marked.transform(bare, _marked), family, basis, plain, kernel.WITH_EXPECTED)
        known = _less(*known, theirs)
    limit = limit_among(marked, basis, plain, free, known)
    if limit is None or limit.separation.rows == count or not _has_combinations(limit):
        return limit
    # Without the suspects that prove innocent, the other rows may be so few that their relations hold traces of
    # unrelated columns, which would seem to diverge too.
    return limit_among(marked.transform(bare, partial(_moved, limit.direction)), basis, plain, free, None) or limit


def _moved(direction: Floats, piece: Piece) -> Rows:
    assert piece.rows.marks is not None
    return replace(piece.rows, marks=piece.rows.marks * (np.abs(piece.predict(direction)) > HALF_MOVE))


def _has_combinations(limit: Limit) -> bool:
    return bool(limit.relations.vectors.nnz > len(limit.relations.pivots))


def _less(matrix: Symmetric, weight: float, sums: Floats) -> tuple[Symmetric, float] | None:
    """The matrix and the weight without the rows that have these sums, unless the subtraction loses too many digits."""
    rest = matrix.like(matrix.values - sums[len(sums) - len(matrix.values) :])
    share = rest.diagonal() / np.maximum(matrix.diagonal(), TINY)
    if ((share > CANCELLED) & (share < SURVIVED)).any():
        return None
    return rest.without(share <= CANCELLED), weight - sums[kernel.WEIGHT]


def limit_among(
    marked: Source, basis: Basis, plain: Floats, free: Mask, known: tuple[Symmetric, float] | None
) -> Limit | None:
    """The separation of some of the marked rows. `known` is the information of the others."""
    bare = replace(basis.plain(), direction=None)
    if known is None and not marked.reduce(bare, _count_marked):
        return None
    suspects = marked.transform(bare, _marked)
    relations = find_relations(marked.transform(bare, _unmarked), basis, free, known)
    if relations is None:
        return None
    if (limit := _own_columns(suspects, relations, bare)) is not None:
        return limit
    if (limit := solve_cone(Suspects(suspects, bare), relations, bare, plain)) is None:
        return None
    # Columns that are zero in the other rows cannot move them. Combinations can, through their rounding.
    watched = marked if _has_combinations(limit) else suspects
    limit.separation.rows, wrong = watched.reduce(bare, partial(_count_moved, limit.direction)).tolist()
    if wrong:
        return None
    limit.direction = _without_traces(marked, bare, limit)
    return limit
