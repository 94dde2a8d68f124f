"""Which factors of each term keep all their levels, and which give one up to the terms before."""

from __future__ import annotations

from functools import lru_cache
from itertools import product

# A part's position, and whether it gives up one column to a term that it is marginal to.
Scope = tuple[tuple[int, bool], ...]


@lru_cache(maxsize=256)
def scopes(
    intercept: bool, terms: tuple[tuple[int, ...], ...], spans_intercept: tuple[bool, ...]
) -> tuple[tuple[Scope, ...], ...]:
    """For each term, the products of parts that span what the earlier terms do not. The rule is patsy's.

    A factor spans the constant plus its contrasts, so a term splits into a piece for each subset of its factors.
    """
    spanned: set[frozenset[tuple[int, bool]]] = {frozenset()} if intercept else set()
    result = []
    for term in terms:
        choices = [[((part, True),), ()] if spans_intercept[part] else [((part, False),)] for part in term]
        pieces = [piece for chosen in product(*choices) if frozenset(piece := sum(chosen, ())) not in spanned]
        spanned.update(map(frozenset, pieces))
        result.append(tuple(_merged(pieces)))
    return tuple(result)


def _merged(pieces: list[Scope]) -> list[Scope]:
    """Join A and A x (contrasts of f) into A x (all levels of f), for as long as that is possible."""
    merged: list[Scope] = []
    for piece in sorted(pieces, key=len):
        for other in merged:
            extra = set(piece) - set(other)
            if len(piece) == len(other) + 1 and len(extra) == 1 and min(extra)[1]:
                whole = tuple((part, reduced and (part, reduced) not in extra) for part, reduced in piece)
                merged = _merged([*(kept for kept in merged if kept != other), whole])
                break
        else:
            merged.append(piece)
    return merged
