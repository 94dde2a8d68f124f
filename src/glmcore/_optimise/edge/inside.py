"""Moving a search away from the edges."""

from __future__ import annotations

from collections.abc import Iterable

from ..._kernel import kernel
from ..search import Search
from ..starts import Target

ROUNDED_GAP = 1e-13  # beside the size of eta
LITTLE_WAY = 1e-3  # of the way inside: far beyond rounding, and too short to leave a peak


def move_inside(search: Search) -> None:
    """Go to a point far from the edges, if one can be found."""
    plain = search.basis.to_plain(search.working)
    if not any(search.start_at(target) and search.is_valid() for target in (Target.MEAN, Target.VALID)):
        search.working = search.basis.from_plain(plain)


def become_valid(search: Search, shares: Iterable[float]) -> bool:
    """Go the first of these shares of the way inside that is enough."""
    plain = search.basis.to_plain(search.working)
    move_inside(search)  # which may change the basis
    start = search.basis.from_plain(plain)
    way = search.working - start
    for share in shares:
        search.working = start + share * way
        if search.is_valid():
            return True
    return False


def leave_edge(search: Search) -> None:
    """Go a little way inside from a point that is within rounding of an edge."""
    if (
        search.has_edge
        and not (sums := search.deviance_sums())[kernel.CLOSENESS] * sums[kernel.ETA_SIZE] < 1 / ROUNDED_GAP
    ):
        become_valid(search, [LITTLE_WAY])
