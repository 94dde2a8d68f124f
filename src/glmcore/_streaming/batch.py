"""The columns of a chunk once they are read, before any level or knot is known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from .._design.blocks import Block, Design, Numeric, Rows, Sparse
from .._design.columns.grouping import code_type
from .._design.columns.values import Factor, missing_rows, positions, take
from .._design.expressions.sample import Sample
from .._design.expressions.trees import Lookup, Population
from .._sources.basis import Basis
from .._sources.piece import FINGERPRINT_MODULUS, Piece
from .._types import Array, Mask
from ..errors import InputError
from .chunk import Place

Key: TypeAlias = Lookup | str  # a table's column, or another argument


def title(key: Key) -> str:
    return f"Column {key.name!r}" if isinstance(key, Lookup) else key


@dataclass(slots=True, eq=False)
class Batch:
    """Each column is numbers, a Factor or a CSR array. `gaps` names, for each, what made rows incomplete."""

    columns: dict[Key, Any]
    n: int
    places: tuple[Place, ...]
    skip: Mask | None = None
    gaps: dict[Key, list[str]] = field(default_factory=dict)
    headings: tuple[str, ...] = ()  # of a response that is columns of counts
    fingerprints: Array | None = None  # of each column

    @property
    def n_kept(self) -> int:
        return self.n if self.skip is None else self.n - int(np.count_nonzero(self.skip))

    @property
    def nbytes(self) -> int:
        return sum(map(_size, self.columns.values()))

    def take(self, rows: Any) -> Batch:
        """Some rows. They keep their places only if they are a slice of a batch with one place."""
        n, places = len(range(self.n)[rows] if isinstance(rows, slice) else rows), self.places
        if isinstance(rows, slice):
            places = (places[0]._replace(first=places[0].first + rows.start),)
        columns = {key: take(column, rows) for key, column in self.columns.items()}
        skip = None if self.skip is None or not self.skip[rows].any() else self.skip[rows]
        return replace(self, columns=columns, n=n, places=places, skip=skip, fingerprints=None)

    def table(self, population: Population | None = None) -> Sample:
        """The table's columns, for expressions to be worked out on."""
        columns = {key: column for key, column in self.columns.items() if isinstance(key, Lookup)}
        return Sample(columns, self.n, self.skip, self.columns.get("freq_weights"), population)


def _size(column: Any) -> int:
    if isinstance(column, Factor):
        return column.codes.nbytes
    return int(column.nbytes if isinstance(column, np.ndarray) else column.data.nbytes + column.indices.nbytes)


def block_of(column: Any) -> Block:
    """A column of numbers as the kernel reads it."""
    if not isinstance(column, np.ndarray):
        return Sparse(column, np.arange(column.shape[1]))
    return Numeric(column[:, None] if column.ndim == 1 else column)


def fingerprint(column: Any, n: int) -> int:
    """A hash of the values and their order."""
    if isinstance(column, Factor):  # The codes depend on what else the chunk holds, until the levels are tidied.
        levels = _in_order(column.used_levels(column.missing))
        codes = column.recode(positions(levels)).astype(code_type(len(levels)), order="C", copy=False)
        codes = codes if column.missing is None else np.where(column.missing, -1, codes)
        return crc32(codes.data, crc32(repr(levels).encode()))
    data = Piece(Rows(Design(n, False, (block_of(column),))), Basis()).data
    return data.predict(None, np.empty((0, data.shape[0])), False, True, np.empty((0, n)), 0, n) % FINGERPRINT_MODULUS


def with_fingerprints(batch: Batch) -> Batch:
    prints = [fingerprint(column, batch.n) if batch.n else 0 for column in batch.columns.values()]
    return replace(batch, fingerprints=np.array(prints, dtype=np.int64))


def _kind(column: Any) -> str:
    if isinstance(column, Factor):
        return "text" if any(isinstance(level, str) for level in column.levels) else "labels that are numbers"
    layout = "numbers" if isinstance(column, np.ndarray) else "sparse numbers"
    return layout if column.ndim == 1 else f"{column.shape[1]} column(s) of {layout}"


def check_alike(first: Batch, other: Batch) -> None:
    """Refuse batches, each with a complete row, that cannot be parts of one table."""
    for key in first.columns | other.columns:
        kinds = [_kind(batch.columns[key]) if key in batch.columns else "absent" for batch in (first, other)]
        if key == "y" and first.headings != other.headings:
            kinds = [f"the columns {', '.join(batch.headings)}" for batch in (first, other)]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"{title(key)} is {kinds[0]} in {first.places[0].name}, but {kinds[1]} in {other.places[0].name}. "
                "Give every part of the data the same columns, of the same types."
            )


def _in_order(levels: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def _is_sorted(levels: Sequence[Any]) -> bool:
    return all(type(a) is type(b) and a < b for a, b in pairwise(levels))


def _all_levels(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """The levels of both, in the order that each gives its own. If they disagree, they have none but the sorted one."""
    if first == second:
        return first
    if not (_is_sorted(first) and _is_sorted(second)):
        order: TopologicalSorter[Any] = TopologicalSorter(dict.fromkeys(first + second, ()))
        for earlier, later in (*pairwise(first), *pairwise(second)):
            order.add(later, earlier)
        try:
            return tuple(order.static_order())
        except CycleError:
            pass
    return _in_order({*first, *second})


def _join_columns(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if not isinstance(columns[0], Factor):
        from scipy.sparse import vstack

        return vstack(columns, format="csr")
    levels = reduce(_all_levels, (column.levels for column in columns))
    position = positions(levels)
    codes = np.concatenate(
        [column.recode(position) for column in columns], dtype=code_type(len(levels)), casting="unsafe"
    )
    missing = _join_masks([missing_rows(column) for column in columns], list(map(len, columns)))
    return Factor(codes, levels, missing, all(column.declared for column in columns))


def _join_masks(masks: Sequence[Mask | None], lengths: Sequence[int]) -> Mask | None:
    if all(mask is None for mask in masks):
        return None
    return np.concatenate([np.zeros(n, bool) if mask is None else mask for mask, n in zip(masks, lengths, strict=True)])


def _filled(batch: Batch, model: Batch) -> Mapping[Key, Any]:
    """A column with no values has no type worth the name, so rows that are all dropped borrow the model's."""
    if batch.n_kept or batch is model:
        check_alike(model, batch)
        return batch.columns
    filler = model.take(np.zeros(batch.n, np.intp)).columns
    own = {
        key: column for key, column in batch.columns.items() if key in filler and _kind(column) == _kind(filler[key])
    }
    return {key: _blanked(column) for key, column in filler.items()} | own


def _blanked(column: Any) -> Any:
    if isinstance(column, Factor):
        return replace(column, missing=np.ones(len(column), bool))
    return column * np.nan


def join(batches: Sequence[Batch]) -> Batch:
    """A copy of the batches, one after another."""
    model = next((batch for batch in batches if batch.n_kept), batches[0])
    filled = [_filled(batch, model) for batch in batches]
    columns = {key: _join_columns([own[key] for own in filled]) for key in model.columns}
    n, places, gaps = 0, [], dict[Key, list[str]]()
    for batch in batches:
        places += [place._replace(start=place.start + n) for place in batch.places]
        n, gaps = n + batch.n, join_gaps(gaps, batch.gaps)
    skip = _join_masks([batch.skip for batch in batches], [batch.n for batch in batches])
    return Batch(columns, n, tuple(places), skip, gaps, model.headings)


def join_gaps(first: dict[Key, list[str]], second: dict[Key, list[str]]) -> dict[Key, list[str]]:
    return first | {key: list(dict.fromkeys(first.get(key, []) + names)) for key, names in second.items()}
