"""The limits of a likelihood in parts, and what they and a hurdle leave undetermined.

A predictor may go to infinity because that fits some rows exactly, as under separation, or because the inflation or
the overdispersion vanishes there. The responses alone do not decide the second kind. So this only proposes a limit
from the way that the loop is going, and the likelihood has to confirm it.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ..._data.basis import HALF_MOVE, Basis
from ..._data.piece import Piece
from ..._data.source import Source
from ..._design.blocks import Rows
from ..._types import Array, Floats, Mask
from ...families import Distributional, Tweedie
from ..rank import Relations, find_relations, leaving_out
from .rows import Limit, limit_among

SUSPECT = 1e-3  # a move in eta. A diverging step moves the rows that it is about to fit by some 0.1 to 1.


def _sides(direction: Floats | None, piece: Piece) -> Floats:
    """For each part and row, -1 or 1 if these plain coefficients take it to that limit, and otherwise 0."""
    if direction is None:
        return np.zeros((piece.rows.design.n_parts, piece.data.n))
    moves = piece.predictors(direction)
    return np.where(np.abs(moves) > HALF_MOVE, np.sign(moves), 0.0)


def _may_go(family: Distributional, part: int, y: Array) -> tuple[Mask | bool, Mask | bool]:
    """The rows that keep a finite likelihood as the part's predictor goes to minus infinity, and to plus infinity."""
    name = family.parts[part]
    has_counts = family._has_counts
    is_bare_zero = (y == 0) & (family.zeros != "hurdle") & (has_counts or isinstance(family.base, Tweedie))
    if name == "zero":
        return True, y == 0
    if name == "hurdle":
        return y == 0, y > 0
    if name == "dispersion":
        return has_counts, is_bare_zero
    return is_bare_zero | (y == 1) & (has_counts and family.zeros == "hurdle"), False


def _says_nothing(family: Distributional, part: int, sides: Floats, y: Array) -> Mask:
    """The rows whose likelihood does not depend on the part, because of a hurdle or of the other parts' limits."""
    if family.parts[part] == "hurdle":
        return np.zeros(len(y), bool)
    settles = [sides[0] != 0]
    for name, own in zip(family.parts[1:], sides[1:], strict=True):
        settles.append(y == 0 if name == "hurdle" else own > 0)
    del settles[part]
    return np.asarray(np.any(settles, axis=0))


def _informing(family: Distributional, part: int, direction: Floats | None, piece: Piece) -> Rows:
    assert piece.rows.y is not None
    sides = _sides(direction, piece)
    return leaving_out(piece.rows, _says_nothing(family, part, sides, piece.rows.y) | (sides[part] != 0))


def undetermined(source: Source, family: Distributional, basis: Basis, free: Mask) -> Relations | None:
    """The dependence among each part's free columns, in the rows that inform it in the basis's limit."""
    bare = replace(basis.plain(), direction=None)
    owners = source.sample(bare).rows.design.column_owners
    found = []
    for part in range(len(family.parts)):
        is_whole = basis.direction is None and (family.zeros != "hurdle" or part == 1)
        rows = source if is_whole else source.transform(bare, partial(_informing, family, part, basis.direction))
        if (own := free & (owners == part)).any() and (relations := find_relations(rows, basis, own)) is not None:
            found.append(relations)
    if not found:
        return None
    return Relations(
        np.concatenate([each.pivots for each in found]),
        sparse.vstack([each.vectors for each in found], format="csr"),
        np.concatenate([each.tolerances for each in found]),
        np.sum([each.sizes for each in found], axis=0),
    )


def _suspects(family: Distributional, part: int, guide: Floats, direction: Floats | None, piece: Piece) -> Rows:
    """Mark with its side each row that is at a limit in this part, or that the guide moves towards a possible one."""
    rows = piece.rows
    assert rows.y is not None
    sides = _sides(direction, piece)
    moves = piece.predictors(guide)[part]
    may_fall, may_rise = _may_go(family, part, rows.y)
    marks = ((moves > SUSPECT) & may_rise).astype(np.int8) - ((moves < -SUSPECT) & may_fall)
    marks = np.where(sides[part] != 0, sides[part], marks).astype(np.int8)
    rows = leaving_out(rows, _says_nothing(family, part, sides, rows.y))
    return replace(rows, marks=marks * (rows.total_weights() > 0))


def propose_limit(
    source: Source, family: Distributional, basis: Basis, part: int, guide: Floats, free: Mask
) -> Limit | None:
    """One in that part alone. The basis is plain or only rescaled, and the guide is in plain coefficients."""
    bare = replace(basis.plain(), direction=None)
    own = source.sample(bare).rows.design.column_owners == part
    marked = source.transform(bare, partial(_suspects, family, part, guide, basis.direction))
    return limit_among(marked, basis.of_columns(), guide * own, free & own, None)


def _count_at_limit(direction: Floats, piece: Piece) -> Floats:
    is_moved = (_sides(direction, piece) != 0) & (piece.rows.total_weights() > 0)
    return np.append(is_moved.sum(axis=1), is_moved.any(axis=0).sum())


def rows_at_limit(source: Source, basis: Basis, direction: Floats) -> list[int]:
    """In each part, and then in any."""
    counts: list[int] = source.reduce(basis.plain(), partial(_count_at_limit, direction)).tolist()
    return counts
