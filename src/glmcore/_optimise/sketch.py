"""A few weighted rows that stand for all, among which peaks are cheap to look for.

Each row is drawn with a chance that grows with its importance, and then counts for the inverse of that chance. So
every sum over the sketch estimates the sum over all rows, and a row that stands out in its piece is sure to be in it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.source import InMemory, Source
from .._design.blocks import Block, Rows, Spline
from .._types import Floats

T = TypeVar("T")
Importance = Callable[[Piece], list[Floats]]  # several measures of each row, none negative

LEAST_FROM_A_PIECE = 20  # or the rows that matter would be missed when they all lie in one piece of thousands


def _draw(importance: Importance, share: float, piece: Piece) -> Rows:
    """Each measure of importance gets an equal part of the draw."""
    n = piece.data.n
    measures = [each / each.sum() for each in importance(piece) if each.any()]
    chances = np.zeros(n)
    for measure in measures:
        chances += measure * (max(share * n, LEAST_FROM_A_PIECE) / len(measures))
    # Pieces of one length must not all draw the same positions.
    rng = np.random.default_rng([n, int(np.count_nonzero(chances > chances.mean()))])
    chosen = np.flatnonzero(rng.random(n) < chances)
    rows = piece.rows.take(chosen)
    repeats = 1.0 if rows.freq_weights is None else rows.freq_weights
    return Rows(rows.design, rows.y, rows.weights, repeats / chances[chosen].clip(max=1), rows.offset)


def _joined(first: T, second: T, names: tuple[str, ...]) -> T:
    """The first, with the second's rows after its own in those of these fields that it has."""
    from scipy.sparse import vstack

    changes: dict[str, Any] = {}
    for name in names:
        if (own := getattr(first, name, None)) is not None:
            both = [own, getattr(second, name)]
            changes[name] = np.concatenate(both) if isinstance(own, np.ndarray) else vstack(both, format="csr")
    return replace(first, **changes)  # type: ignore[type-var]


def _join_blocks(first: Block, second: Block) -> Block:
    if isinstance(first, Spline) and isinstance(second, Spline):
        first = replace(first, arguments=tuple(map(np.append, first.arguments, second.arguments)))
    return _joined(first, second, ("values", "codes", "by", "csr"))


def _join_rows(first: Rows, second: Rows) -> Rows:
    pairs = zip(first.design.blocks, second.design.blocks, strict=True)
    blocks = tuple(_join_blocks(one, other) for one, other in pairs)
    both = zip(first.design.offsets, second.design.offsets, strict=True)
    offsets = tuple(None if one is None or other is None else np.append(one, other) for one, other in both)
    design = replace(first.design, n=first.design.n + second.design.n, blocks=blocks, offsets=offsets)
    return replace(_joined(first, second, ("y", "weights", "freq_weights", "offset")), design=design)


def draw_sketch(source: Source, basis: Basis, importance: Importance, size: int) -> InMemory:
    """About `size` rows, in one pass."""
    return InMemory(source.reduce(basis, partial(_draw, importance, size / source.n), _join_rows))
