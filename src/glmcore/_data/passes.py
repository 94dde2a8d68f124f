"""The kernel's pass over all the pieces of a source."""

from __future__ import annotations

from functools import partial
from math import isfinite
from typing import NamedTuple

from .._kernel import kernel
from .._linalg.symmetric import Symmetric
from .._types import Floats
from ..families import Family
from .basis import Basis
from .piece import Piece
from .source import Source


class Barrier(NamedTuple):
    """Adds strength * log(1 + reach / gap) to each row's share of deviance / 2, for its gap to each boundary of eta."""

    strength: float
    reach: float


NO_BARRIER = Barrier(0.0, 0.0)


def are_valid(sums: Floats) -> bool:
    """Whether every row's mean was. Pearson's statistic may overflow in a far tail even then."""
    return isfinite(sums[kernel.DEVIANCE] + sums[kernel.WEIGHT] + sums[kernel.CLOSENESS])


def _sum_piece(family: Family, coef: Floats, request: int, stride: int, barrier: Barrier, piece: Piece) -> Floats:
    return piece.sums(family._model, coef, request, stride, barrier)


def take_pass(
    source: Source,
    family: Family,
    basis: Basis,
    slot_coef: Floats,
    request: int,
    stride: int = 1,
    barrier: Barrier = NO_BARRIER,
) -> Floats:
    """The sums at coefficients that are laid out in the kernel's slots."""
    return source.reduce(basis, partial(_sum_piece, family, slot_coef, request, stride, barrier), kernel.add_sums)


def sums_at(source: Source, family: Family, basis: Basis, working: Floats, request: int) -> Floats:
    """The sums at working coefficients."""
    return take_pass(source, family, basis, source.sample(basis).in_slots(working), request)


def information_at(source: Source, family: Family, basis: Basis, working: Floats) -> Symmetric:
    return source.sample(basis).matrix_of(sums_at(source, family, basis, working, kernel.WITH_EXPECTED))
