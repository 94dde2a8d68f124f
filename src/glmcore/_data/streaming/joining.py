"""Joining batches, whose levels may differ, and cutting them anew."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ..._design.columns.grouping import code_type
from ..._design.columns.values import Factor, are_text, merged_levels, missing_rows, positions
from ..._types import Mask
from ...errors import InputError
from ..reading import readers
from .batch import ColumnBatch, Key, title

# A sparse matrix counts for few columns. The number is fixed, so that the cuts do not depend on what a batch holds.
_SPARSE_WIDTH = 16


def _kind(column: Any) -> str:
    if isinstance(column, Factor):
        return "text" if column.levels and are_text(column.levels) else "labels that are numbers"
    layout = "numbers" if isinstance(column, np.ndarray) else "sparse numbers"
    return layout if column.ndim == 1 else f"{column.shape[1]} column(s) of {layout}"


def check_alike(first: ColumnBatch, other: ColumnBatch) -> None:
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


def _join_columns(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if not isinstance(columns[0], Factor):
        from scipy.sparse import vstack

        return vstack(columns, format="csr")
    levels = merged_levels(*(column.levels for column in columns))
    position = positions(levels)
    codes = np.concatenate(
        [column.recode(position) for column in columns], dtype=code_type(len(levels)), casting="unsafe"
    )
    missing = _join_masks([missing_rows(column) for column in columns], list(map(len, columns)))
    declared = all(column.declared for column in columns)
    return Factor(codes, levels, missing, declared, all(column.is_ordered for column in columns))


def _join_masks(masks: Sequence[Mask | None], lengths: Sequence[int]) -> Mask | None:
    if all(mask is None for mask in masks):
        return None
    return np.concatenate([np.zeros(n, bool) if mask is None else mask for mask, n in zip(masks, lengths, strict=True)])


def _filled(batch: ColumnBatch, model: ColumnBatch) -> Mapping[Key, Any]:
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


def join(batches: Sequence[ColumnBatch]) -> ColumnBatch:
    """A copy of the batches, one after another."""
    model = next((batch for batch in batches if batch.n_kept), batches[0])
    filled = [_filled(batch, model) for batch in batches]
    columns = {key: _join_columns([own[key] for own in filled]) for key in model.columns}
    n = 0
    places = []
    for batch in batches:
        places += [place._replace(start=place.start + n) for place in batch.places]
        n += batch.n
    gaps = reduce(join_gaps, (batch.gaps for batch in batches), dict[Key, list[str]]())
    skip = _join_masks([batch.skip for batch in batches], [batch.n for batch in batches])
    return ColumnBatch(columns, n, tuple(places), skip, gaps, model.headings)


def join_gaps(first: dict[Key, list[str]], second: dict[Key, list[str]]) -> dict[Key, list[str]]:
    return first | {key: list(dict.fromkeys(first.get(key, []) + names)) for key, names in second.items()}


def recut(batches: Iterable[ColumnBatch]) -> Iterator[ColumnBatch]:
    """Copies of the same rows, in batches whose length is ours.

    So the caller's boundaries may differ between passes without changing a bit, and the caller may reuse a buffer.
    """
    held: list[ColumnBatch] = []
    room = length = 0
    for batch in batches:
        start = 0
        while start < batch.n:
            length = length or readers.chunk_rows(_width(batch))
            room = room or length
            part = batch.take(slice(start, start + room))
            start += part.n
            room -= part.n
            held.append(join([part]) if room else part)
            if not room:
                yield join(held)
                held = []
    if held:
        yield join(held)


def _width(batch: ColumnBatch) -> int:
    columns = batch.columns.values()
    return sum(1 if isinstance(c, Factor) else _SPARSE_WIDTH if hasattr(c, "nnz") else c[:1].size for c in columns)
