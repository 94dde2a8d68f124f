"""What the criterion needs of H + S and its inverse. Vectors run over the kernel's slots."""

from __future__ import annotations

import numpy as np

from ..._kernel import kernel
from ..._linalg.symmetric import Symmetric
from ..._types import Floats, Indices, Mask


def diagonal_places(matrix: Symmetric) -> Indices:
    head = matrix.head
    in_tail = np.arange(matrix.size * head, len(matrix.values), matrix.band)
    return np.concatenate([np.arange(0, head * head, head + 1), in_tail])


def factorise(matrix: Symmetric, l2: Floats, is_free: Mask) -> kernel.Factorisation:
    """Of the matrix with that added to its diagonal. The matrix may be large, so it is changed and put back."""
    places = diagonal_places(matrix)
    diagonal = matrix.values[places]
    matrix.values[places] = diagonal + l2
    factor = kernel.Factorisation(matrix, is_free)
    matrix.values[places] = diagonal
    return factor


def head_columns(matrix: Symmetric, slots: Indices) -> Floats:
    """A row for each of these slots of the head, with its entries at all slots."""
    columns: Floats = matrix.rows.T[slots]
    np.copyto(columns[:, : matrix.head], matrix.rows[slots], where=np.arange(matrix.head) < slots[:, None])
    return columns


def _level_blocks(matrix: Symmetric) -> Floats:
    """Of the tail, with the levels on the first axis."""
    band = matrix.values[matrix.size * matrix.head :].reshape(-1, matrix.band, matrix.band)
    row, column = np.indices((matrix.band,) * 2)
    return band[:, np.maximum(row, column), np.abs(row - column)]


def _tail_traces(information: Symmetric, inverse: Symmetric, penalties: Floats) -> Floats:
    """If D is the tail's block of H + S, with B beside it, the inverse's is D^-1 - C[tail, head] (D^-1 B)'."""
    head = inverse.head
    band = inverse.band
    weights = penalties.reshape(len(penalties), -1, band)
    l2 = weights.sum(axis=0)
    blocks = _level_blocks(information) + np.where(l2 > 0, l2, 1)[..., None] * np.eye(band)
    reciprocals = np.linalg.inv(blocks) if band > 1 else 1 / blocks
    within = _level_blocks(inverse)
    squares = within**2 - (within - reciprocals) ** 2
    beside = information.rows[head:].reshape(-1, band, head)
    loops = []
    for own in weights:
        shares = np.einsum("lab,lbh->lah", own[..., None] * reciprocals, beside)
        loops.append(shares.reshape(-1, head).T @ inverse.rows[head:])
    return np.asarray(np.einsum("jla,lab,klb->jk", weights, squares, weights) + np.einsum("jab,kba->jk", loops, loops))


def paired_traces(information: Symmetric, inverse: Symmetric, penalties: Floats) -> Floats:
    """tr(C S_j C S_k), where C is the inverse of the information plus all these diagonal penalties."""
    head = inverse.head
    traces = np.zeros((len(penalties),) * 2)
    if penalties[:, :head].any():
        squares = np.square(inverse.rows)
        squares[:head] *= np.tri(head) - np.eye(head) / 2
        half = penalties @ squares @ penalties[:, :head].T
        traces += half + half.T
    if len(in_tail := np.flatnonzero(penalties[:, head:].any(axis=1))):
        traces[in_tail[:, None], in_tail] += _tail_traces(information, inverse, penalties[in_tail, head:])
    return traces
