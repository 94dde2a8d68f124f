"""Separation of a multinomial response: classes that some rows can rule out, as coefficients go to infinity.

A *cell* is a row with a class. A direction d separates if in every row the observed classes have the largest x . d_k,
and some cell falls behind them. Each suspect cell gives the cone the vector (e_observed - e_k) (x) x.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.basis import HALF_MOVE, Basis
from ..._data.piece import Piece
from ..._data.source import InMemory, Source
from ..._design.blocks import Design, Rows, Sparse
from ..._linalg.symmetric import Symmetric
from ..._types import Floats, Indices, Mask
from ...families import Family
from ...families.multinomial import log_probabilities
from ..classes import class_predictors, class_shares, left_behind
from ..rank import Relations, find_relations, plain_rows, unit_gram
from .cone import tidy
from .rows import CLEARED, Limit, lowest_distinct, moves_triangle, solve_cone, stack_lowest


def _mark(classes: int, plain: Floats, step: Floats | None, before: Floats | None, piece: Piece) -> Rows:
    """Mark the unobserved cells whose probability Newton's step takes much of, or all of them if there is no step."""
    rows = piece.rows
    suspect = (class_shares(rows, classes) == 0) & (rows.total_weights() > 0)[:, None]
    if step is not None:
        eta, change = class_predictors(piece, plain), class_predictors(piece, step)
        if before is not None:
            eta[left_behind(class_predictors(piece, before))] = -np.inf
        mu = np.exp(log_probabilities(eta))
        suspect &= ~((mu * change).sum(axis=1, keepdims=True) - change < CLEARED) | (mu == 0)
    return replace(rows, marks=suspect)


def _marks(piece: Piece) -> Mask:
    assert piece.rows.marks is not None
    return piece.rows.marks


def _count_tied(piece: Piece) -> Floats:
    """For each two classes, the rows in which neither is a suspect. The last entry counts the suspects."""
    tied = (~_marks(piece) & (piece.rows.total_weights() > 0)[:, None]).astype(float)
    return np.append(tied.T @ tied, np.count_nonzero(_marks(piece)))


def _tied_rows(pair: tuple[int, int], piece: Piece) -> Rows:
    rows, marks = piece.rows, _marks(piece)
    return replace(rows, skip=marks[:, pair[0]] | marks[:, pair[1]] | (False if rows.skip is None else rows.skip))


def _suspect_rows(piece: Piece) -> Rows:
    """Copied out if they are few, so that walks over them are short."""
    chosen = np.flatnonzero(_marks(piece).any(axis=1))
    return piece.rows.take(chosen) if 20 * len(chosen) <= piece.data.n else piece.rows


def _observed(piece: Piece) -> Indices:
    """One observed class of each row. Any others are tied to it."""
    y, classes = piece.rows.y, _marks(piece).shape[1]
    assert y is not None
    return np.asarray(y.argmax(axis=1) if y.ndim == 2 else y.astype(np.intp).clip(0, classes - 1))


def _leads(piece: Piece, direction: Floats) -> Floats:
    """How far the observed class is ahead in each suspect cell, and 0 in the others."""
    moves = class_predictors(piece, direction)
    return np.where(_marks(piece), np.take_along_axis(moves, _observed(piece)[:, None], axis=1) - moves, 0.0)


def _in_class(rows: Any, chosen: Indices, classes: int) -> Any:
    """Each CSR row placed under its class's coefficients. The baseline has none."""
    count, width = rows.shape
    columns = rows.indices + width * np.repeat(chosen, np.diff(rows.indptr))
    return sparse.csr_array((rows.data, columns, rows.indptr), shape=(count, classes * width))[:, width:]


def _failed(direction: Floats, probe: Floats, most: int, piece: Piece) -> Any:
    classes = _marks(piece).shape[1]
    cells = lowest_distinct(_leads(piece, direction).ravel(), _leads(piece, probe).ravel(), most)
    chosen, behind = np.divmod(cells, classes)
    rows = plain_rows(piece, chosen)
    return _in_class(rows, _observed(piece)[chosen], classes) - _in_class(rows, behind, classes)


def _total(piece: Piece) -> Floats:
    marks, observed, weights = _marks(piece), _observed(piece), piece.rows.total_weights()
    counts = marks.sum(axis=1)
    pulls = (weights * (counts * (observed == k) - marks[:, k]) for k in range(1, marks.shape[1]))
    return np.concatenate([piece.score_of(piece.products(u=pull)) for pull in pulls])


def _count_ruled_out(direction: Floats, piece: Piece) -> int:
    return int(np.count_nonzero(_leads(piece, direction) > HALF_MOVE))


@dataclass(slots=True)
class SuspectCells:
    source: Source
    basis: Basis  # of one predictor

    def total(self) -> Floats:
        return self.source.reduce(self.basis, _total)

    def triangle(self, directions: Floats) -> Floats:
        return moves_triangle(self.source, self.basis, _leads, directions)

    def failed(self, direction: Floats, probe: Floats, most: int) -> Any:
        combine = partial(stack_lowest, direction, most)
        return self.source.reduce(self.basis, partial(_failed, direction, probe, most), combine)


def _ties(marked: Source, one: Basis, free: Mask, counts: Floats, sizes: Floats) -> Iterator[Any]:
    """Equations on d. Where two classes are both clear of suspicion, d_j - d_k is a relation among those rows."""
    classes, identity = len(counts), sparse.eye_array(len(free), format="csr")
    group = np.arange(classes)  # classes that are known to have the same d
    for pair in sorted(combinations(range(classes), 2), key=lambda pair: -counts[pair]):
        if not counts[pair] or group[pair[0]] == group[pair[1]]:
            continue
        relations = find_relations(marked.transform(one, partial(_tied_rows, pair)), one, free)
        equations, bound = identity, free.copy()
        if relations is None:
            group[group == group[pair[1]]] = group[pair[0]]
        else:  # a relation's other entries follow from its pivots
            vectors = tidy(relations.vectors, sizes)
            lead = vectors[:, relations.pivots].diagonal()
            scale = np.divide(1, lead, out=np.zeros(len(lead)), where=lead != 0)
            equations = identity - vectors.T @ sparse.diags_array(scale) @ identity[relations.pivots]
            bound[relations.pivots] = False
        equations = sparse.csr_array(sparse.diags_array(sizes) @ equations)[bound]
        first, second = (_in_class(equations, np.full(equations.shape[0], k), classes) for k in pair)
        yield first - second


def _undetermined(marked: Source, one: Basis, free: Mask, counts: Floats) -> Relations | None:
    """The directions, over all predictors, that leave the cells other than the suspects as they are."""
    gram, total = unit_gram(marked, one)
    sizes, predictors = np.sqrt(gram.diagonal() / total), len(counts) - 1
    width = predictors * len(free)
    system = sparse.vstack([sparse.csr_array((1, width)), *_ties(marked, one, free, counts, sizes)], format="csr")
    system.sum_duplicates()
    rows = Rows(Design(system.shape[0], False, (Sparse(system, np.arange(width)),)))
    relations = find_relations(InMemory(rows), Basis(np.zeros(width), eliminate=False), np.tile(free, predictors))
    return relations and replace(relations, sizes=np.tile(sizes, predictors))


def find_class_separation(
    source: Source,
    family: Family,
    basis: Basis,
    plain: Floats,
    step: Floats | None,
    free: Mask,
    known: tuple[Symmetric, float] | None,
) -> Limit | None:
    """As `find_separation`, except that the limit's `rows` counts the cells that it rules out."""
    bare, classes = replace(basis, direction=None), basis.predictors + 1
    one = replace(bare, predictors=1)
    marked = source.transform(one, partial(_mark, classes, plain, step, basis.direction))
    counts = marked.reduce(one, _count_tied)
    relations = _undetermined(marked, one, free, counts[:-1].reshape(classes, classes)) if counts[-1] else None
    if relations is None:
        return None
    suspects = marked.transform(one, _suspect_rows)
    limit = solve_cone(SuspectCells(suspects, one), relations, bare, plain)
    if limit is not None:
        limit.separation.rows = suspects.reduce(one, partial(_count_ruled_out, limit.direction))
    return limit
