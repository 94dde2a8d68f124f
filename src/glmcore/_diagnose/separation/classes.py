"""Separation of a categorical response: classes that some rows can rule out, as coefficients go to infinity.

A *cell* is a row with a class other than its own. The family gives each cell a contrast of the row's predictors, whose
growth rules that class out. A direction separates if it lowers no cell's contrast, and raises some.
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
from ..._data.predictors import class_shares
from ..._data.source import Source
from ..._design.blocks import Rows
from ..._linalg.symmetric import Symmetric
from ..._types import Floats, Indices, Mask
from ...families import Family
from ...families.categorical import Categorical
from ..rank import Relations, find_relations, leaving_out, plain_rows, unit_gram
from .cone import tidy
from .equations import solutions_of
from .rows import CLEARED, FEW_MARKED, Limit, lowest_distinct, moves_triangle, solve_cone, stack_lowest


def _observed(piece: Piece, classes: int) -> Indices:
    """One observed class of each row. Any others are tied to it."""
    y = piece.rows.y
    assert y is not None
    return np.asarray(y.argmax(axis=1) if y.ndim == 2 else y.astype(np.intp).clip(0, classes - 1))


def _mark(family: Categorical, plain: Floats, step: Floats | None, before: Floats | None, piece: Piece) -> Rows:
    """Mark the cells whose probability Newton's step takes much of, or all of them if there is no step."""
    classes = piece.basis.layout.predictors + 1
    has_contrast = np.asarray(family._contrasts(classes).any(axis=2))[_observed(piece, classes)].T
    suspect = has_contrast & (class_shares(piece.rows, classes) == 0) & (piece.rows.total_weights() > 0)
    if step is not None:
        eta = family._with_offset(piece.predictors(plain), piece.rows.offset)
        moves = None if before is None else piece.predictors(before)
        now, then = (family._rows(family, at, moves, HALF_MOVE).log_mu for at in (eta, eta + piece.predictors(step)))
        suspect &= ~(now - then < CLEARED) | (np.exp(now) == 0)
    return replace(piece.rows, marks=suspect.T)


def _marks(piece: Piece) -> Mask:
    assert piece.rows.marks is not None
    return piece.rows.marks


def _count_cells(piece: Piece) -> Floats:
    """For each observed class and other class, the cells that are not suspects, and then those that are."""
    marks = _marks(piece)
    observed = (_observed(piece, marks.shape[1]) == np.arange(marks.shape[1])[:, None]) * 1.0
    observed *= piece.rows.total_weights() > 0
    return np.array([observed @ ~marks, observed @ marks])


def _tied_rows(first: int, second: int, piece: Piece) -> Rows:
    """The rows of either class in which the other is no suspect."""
    marks = _marks(piece)
    observed = _observed(piece, marks.shape[1])
    is_tied = (observed == first) & ~marks[:, second] | (observed == second) & ~marks[:, first]
    return leaving_out(piece.rows, ~is_tied)


def _suspect_rows(piece: Piece) -> Rows:
    """Copied out if they are few, so that passes over them are short."""
    chosen = np.flatnonzero(_marks(piece).any(axis=1))
    return piece.rows.take(chosen) if len(chosen) <= FEW_MARKED * piece.data.n else piece.rows


def _leads(contrasts: Floats, piece: Piece, direction: Floats) -> Floats:
    """How far the direction raises the contrast of each suspect cell, and 0 for the others."""
    moves = piece.predictors(direction).T
    observed = _observed(piece, len(contrasts))
    leads = np.zeros((len(moves), len(contrasts)))
    for own, its_contrasts in enumerate(contrasts):
        leads[observed == own] = moves[observed == own] @ its_contrasts.T
    return np.where(_marks(piece), leads, 0.0)


def _over_coefficients(basis: Basis, rows: Any, contrasts: Floats) -> Any:
    """Each CSR row of the columns, with its contrast of the predictors, as a linear function of the coefficients."""
    by_predictor = sparse.hstack([sparse.diags_array(shares) @ rows for shares in contrasts.T], format="csr")
    return sparse.csr_array(by_predictor @ basis.layout.matrix(rows.shape[1]))


def _failed(contrasts: Floats, direction: Floats, probe: Floats, most: int, piece: Piece) -> Any:
    margins, probes = (_leads(contrasts, piece, each).ravel() for each in (direction, probe))
    chosen, other = np.divmod(lowest_distinct(margins, probes, most), len(contrasts))
    own = contrasts[_observed(piece, len(contrasts))[chosen], other]
    return _over_coefficients(piece.basis, plain_rows(piece, chosen), own)


def _count_ruled_out(family: Categorical, direction: Floats, piece: Piece) -> int:
    moves = piece.predictors(direction)
    in_order = family._intercepts(np.full(len(moves) + 1, 1 / (len(moves) + 1)))[:, None] + 0 * moves
    is_ruled_out = family._rows(family, in_order, moves, HALF_MOVE).log_mu == -np.inf
    return int(np.count_nonzero(is_ruled_out & (piece.rows.total_weights() > 0)))


@dataclass(slots=True)
class SuspectCells:
    source: Source
    basis: Basis
    contrasts: Floats

    def triangle(self, directions: Floats) -> Floats:
        return moves_triangle(self.source, self.basis, partial(_leads, self.contrasts), directions)

    def failed(self, direction: Floats, probe: Floats, most: int) -> Any:
        task = partial(_failed, self.contrasts, direction, probe, most)
        return self.source.reduce(self.basis, task, partial(stack_lowest, direction, most))


def _ties(marked: Source, basis: Basis, free: Mask, contrasts: Floats, counts: Floats, sizes: Floats) -> Iterator[Any]:
    """Equations on the direction: its contrast of two classes is a relation among the rows that tie them."""
    identity = sparse.eye_array(len(free), format="csr")
    vanishing = np.empty((0, contrasts.shape[2]))  # contrasts that are known to be 0 in every column
    for pair in sorted(combinations(range(len(counts)), 2), key=lambda pair: -counts[pair]):
        contrast = contrasts[pair]
        if not counts[pair] or np.linalg.matrix_rank(np.vstack([vanishing, contrast])) == len(vanishing):
            continue
        relations = find_relations(marked.transform(basis, partial(_tied_rows, *pair)), basis, free)
        equations = identity
        bound = free.copy()
        if relations is None:
            vanishing = np.vstack([vanishing, contrast])
        else:  # a relation's other entries follow from its pivots
            vectors = tidy(relations.vectors, sizes)
            lead = vectors[:, relations.pivots].diagonal()
            scale = np.divide(1, lead, out=np.zeros(len(lead)), where=lead != 0)
            equations = identity - vectors.T @ sparse.diags_array(scale) @ identity[relations.pivots]
            bound[relations.pivots] = False
        equations = sparse.csr_array(sparse.diags_array(sizes) @ equations)[bound]
        yield _over_coefficients(basis, equations, np.tile(contrast, (equations.shape[0], 1)))


def _undetermined(marked: Source, basis: Basis, free: Mask, contrasts: Floats, counts: Floats) -> Relations | None:
    """The directions that leave the cells other than the suspects as they are."""
    gram, total = unit_gram(marked, basis.of_columns())
    sizes = np.sqrt(gram.diagonal() / total)
    is_free = basis.layout.spread(free)
    equations = [sparse.csr_array((0, len(is_free))), *_ties(marked, basis, free, contrasts, counts, sizes)]
    return solutions_of(sparse.vstack(equations, format="csr"), is_free, basis.layout.spread(sizes))


def find_class_separation(
    source: Source,
    family: Family,
    basis: Basis,
    plain: Floats,
    step: Floats | None,
    free: Mask,
    known: tuple[Symmetric, float] | None,
) -> Limit | None:
    """As `find_separation`, except that the limit's `rows` counts the pairs of a row and a class that it rules out."""
    assert isinstance(family, Categorical)
    bare = replace(basis.plain(), direction=None)
    contrasts = family._contrasts(basis.layout.predictors + 1)
    marked = source.transform(bare, partial(_mark, family, plain, step, basis.direction))
    tied, suspect = marked.reduce(bare, _count_cells)
    relations = _undetermined(marked, bare, free, contrasts, tied + tied.T) if suspect.any() else None
    if relations is None:
        return None
    suspects = marked.transform(bare, _suspect_rows)
    limit = solve_cone(SuspectCells(suspects, bare, contrasts), relations, bare, plain)
    if limit is not None:
        limit.separation.rows = source.reduce(bare, partial(_count_ruled_out, family, limit.direction))
    return limit
