"""A bounded random sample of the complete rows, which also holds the first row of every label.

Each row has a ticket between 0 and 1, and is in the sample while its ticket is below the rate. The rate only falls.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..._design.columns.values import Factor
from ..._types import Array, Indices, Mask
from ...errors import InputError
from .batch import ColumnBatch
from .joining import check_alike, join

MOST_ROWS = 2**21  # A larger sample would cost more to fit than its better start saves.
FEWEST_ROWS = 256  # Even very wide rows need a sample to learn from.
MOST_LEVELS = 4_000_000  # Each label is held as a Python object, with a row of its own in the sample.
MOST_LOOSE = 32  # parts before they are joined, since each has its own copy of the levels
ROW_BITS = 36  # a row's number is its batch's position, shifted by these, plus its own
OVERFILL = 1.5  # times its size, before the sample is thinned: more takes memory, and less copies it more often
EARLY_ROWS = 4096  # Most factors show every level within these.
SPARE_DEVIATIONS = 6  # So many more gaps than expected are drawn, so that they all but surely reach the last row.
BELOW_RATE = 1 - 1e-6  # This keeps a float32 ticket from rounding up to the rate.
NO_TICKET = 2  # It is above any rate, for a row that is held only as the first with some label.


class Drawn(NamedTuple):
    batch: ColumnBatch
    tickets: Array
    numbers: Indices

    def take(self, chosen: Mask) -> Drawn:
        return Drawn(self.batch.take(np.flatnonzero(chosen)), self.tickets[chosen], self.numbers[chosen])


def _joined(parts: Sequence[Drawn]) -> Drawn:
    batches, tickets, numbers = zip(*[part for part in parts if part.batch.n] or parts[:1], strict=True)
    whole = join(batches)
    whole.places = whole.places[:1]
    return Drawn(whole, np.concatenate(tickets), np.concatenate(numbers))


@dataclass(slots=True, eq=False)
class Reservoir:
    """`firsts` has, for each factor by its name and key, the number of each label's first row."""

    drawn: list[Drawn]
    firsts: dict[tuple[str, Hashable], dict[Any, int]]
    rate: float
    size: int  # rows wanted
    seen: int
    loose: int = 1  # parts at the end of `drawn` that have not been joined

    def absorb(self, later: Reservoir) -> Reservoir:
        check_alike(self.drawn[0].batch, later.drawn[0].batch)
        self.drawn += later.drawn
        for name, rows in later.firsts.items():
            known = self.firsts.setdefault(name, {})
            known.update({label: row for label, row in rows.items() if label not in known})
        self.rate = min(self.rate, later.rate)
        self.seen += later.seen
        self._check_levels()
        self.loose += len(later.drawn)
        if self.loose >= MOST_LOOSE:
            self.drawn[-self.loose :] = [_joined(self.drawn[-self.loose :])]
            self.loose = 0
        if sum(part.batch.n for part in self.drawn) > OVERFILL * self.size + 2 * sum(map(len, self.firsts.values())):
            self._thin()
        return self

    def _check_levels(self) -> None:
        for (name, _), rows in self.firsts.items():
            if len(rows) > MOST_LEVELS:
                raise InputError(
                    f"{name} has more than {MOST_LEVELS:,} levels, which is the limit for data that are read in "
                    "pieces. If it identifies rows, leave it out; if it is numbers, convert it."
                )

    def _thin(self) -> None:
        """Cut the sample down to its size."""
        self.rate = min(self.rate, self.size / self.seen)
        firsts = np.sort([self.drawn[0].numbers[0], *chain(*map(dict.values, self.firsts.values()))])
        for i, part in enumerate(self.drawn):
            chosen = part.tickets < self.rate
            if not chosen.all():  # The numbers are in order, within the parts and between them.
                own = firsts[firsts.searchsorted(part.numbers[0]) : firsts.searchsorted(part.numbers[-1], "right")]
                chosen[part.numbers.searchsorted(own)] = True
                self.drawn[i] = part.take(chosen)

    def whole(self) -> Drawn:
        """The sample, in one part."""
        self._thin()
        self.drawn = [_joined(self.drawn)]
        self.loose = 0
        return self.drawn[0]


def first_rows(factor: Factor, kept: Indices | None) -> dict[Any, int]:
    codes = factor.codes if kept is None else factor.codes[kept]
    first = np.full(len(factor.levels), -1)
    for length in (EARLY_ROWS, len(codes)):
        if first.min() < 0:
            head = codes[:length]
            first[head[::-1]] = np.arange(len(head))[::-1]
    rows = (first if kept is None else np.where(first < 0, -1, kept[first])).tolist()
    return {level: row for level, row in zip(factor.levels, rows, strict=True) if row >= 0}


def _lucky_rows(n: int, rate: float, random: np.random.Generator) -> Indices:
    """Each of n rows with the chance `rate`, in order. The gaps between them are geometric."""
    expected = n * rate
    gaps = random.geometric(rate, int(expected + SPARE_DEVIATIONS * expected**0.5 + SPARE_DEVIATIONS))
    rows: Indices = np.cumsum(gaps) - 1
    return rows[rows < n]


def draw(
    batch: ColumnBatch, position: int, factors: Mapping[tuple[str, Hashable], Factor], room: int, count: int
) -> Reservoir:
    """From a batch with a complete row, one of at least `count`, for a sample of about `room` bytes."""
    size = max(min(MOST_ROWS, room * batch.n // max(batch.nbytes, 1)), FEWEST_ROWS)
    rate = min(1.0, size / (batch.n * count))
    random = np.random.default_rng(position)
    kept = None if batch.skip is None else np.flatnonzero(~batch.skip)
    lucky = _lucky_rows(batch.n_kept, rate, random)
    lucky = lucky if kept is None else kept[lucky]
    tickets = random.random(len(lucky), np.float32) * rate * BELOW_RATE

    firsts = {name: first_rows(factor, kept) for name, factor in factors.items()}
    is_needed = np.zeros(batch.n, bool)
    is_needed[[0 if kept is None else kept[0], *chain(*map(dict.values, firsts.values()))]] = True
    is_needed[lucky] = False
    unlucky = np.flatnonzero(is_needed)
    at = lucky.searchsorted(unlucky)
    rows = np.insert(lucky, at, unlucky)

    base = position << ROW_BITS
    drawn = Drawn(batch.take(rows), np.insert(tickets, at, NO_TICKET), base + rows)
    numbered = {name: {label: base + row for label, row in own.items()} for name, own in firsts.items()}
    return Reservoir([drawn], numbered, rate, size, batch.n_kept)
