"""Which factors of each term keep all their levels, and which give one up to the terms before."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product, starmap

from ...errors import InputError

MOST_FACTORS = 12  # in one term, which has a piece for every subset of them

# A part's position, and whether it gives up one column to a term that it is marginal to.
Scope = tuple[tuple[int, bool], ...]


@lru_cache(maxsize=256)
def scopes(
    intercept: bool, terms: tuple[tuple[int, ...], ...], spans_intercept: tuple[bool, ...]
) -> tuple[tuple[Scope, ...], ...]:
    """`unspanned`, for terms that are each the product of some parts."""
    if (most := max((sum(spans_intercept[part] for part in term) for term in terms), default=0)) > MOST_FACTORS:
        raise InputError(
            f"A term crosses {most} factors or Booleans, and the limit is {MOST_FACTORS}. Join them into one column."
        )
    return unspanned(intercept, ([tuple((part, False) for part in term)] for term in terms), spans_intercept)


def unspanned(
    intercept: bool, terms: Iterable[Sequence[Scope]], spans_intercept: tuple[bool, ...]
) -> tuple[tuple[Scope, ...], ...]:
    """For each term, the products of parts that span what the earlier terms do not. The rule is patsy's.

    A factor spans the constant plus its contrasts, so a term splits into a piece for each subset of its factors.
    """

    def choices(part: int, reduced: bool) -> list[Scope]:
        return [((part, True),), ()] if spans_intercept[part] and not reduced else [((part, reduced),)]

    spanned: set[frozenset[tuple[int, bool]]] = {frozenset()} if intercept else set()
    result = []
    for term in terms:
        every = (sum(chosen, ()) for scope in term for chosen in product(*starmap(choices, scope)))
        pieces = [piece for piece in every if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        result.append(tuple(_merged(pieces)))
    return tuple(result)


def _margins(piece: Scope, turns: dict[Scope, int]) -> list[tuple[int, int, Scope]]:
    """The earlier pieces that are this one less some contrasts: each one's turn, the place of those, and itself."""
    lacking = ((i, piece[:i] + piece[i + 1 :]) for i, (_, reduced) in enumerate(piece) if reduced)
    return [(turns[margin], i, margin) for i, margin in lacking if margin in turns]


def _merged(pieces: list[Scope]) -> list[Scope]:
    """Join A and A x (contrasts of f) into A x (all levels of f), for as long as that is possible."""
    merged: dict[Scope, int] = {}  # Each has its turn, since a piece joins the earliest that it can.
    for turn, piece in enumerate(sorted(pieces, key=len)):
        while margins := _margins(piece, merged):
            _, i, margin = min(margins)
            del merged[margin]
            piece = (*piece[:i], (piece[i][0], False), *piece[i + 1 :])
        merged[piece] = turn
    return list(merged)
