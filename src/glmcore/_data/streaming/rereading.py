"""A fit's rows read again by one query with other columns, which a query of their own could give in another order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from ..._design.blocks import Rows
from ..._design.columns.tables import require_table
from ...errors import InputError
from ..chunks import Parts
from ..reading.chunk import Chunk, Place
from ..reading.inputs import Inputs
from .batch import ColumnBatch, with_fingerprints
from .plans import Plan

Check = Callable[[Parts[ColumnBatch]], Parts[ColumnBatch]]  # It holds batches to a fit's first pass.


class Beside(NamedTuple):
    """A chunk's `n` rows, and their share of some other columns. If there are none, `rows` has one that is skipped."""

    rows: Rows
    n: int
    places: tuple[Place, ...]
    columns: Mapping[str, Any]


def _read(plan: Plan, lead: str, names: Mapping[str, str | None], chunk: Chunk) -> ColumnBatch:
    """`names` has the table's name for each column that is wanted, or None if it is an argument of the chunk."""
    given = chunk.arguments
    beside = {
        title: given[title] if name is None else require_table(given[lead], lead).series(name)
        for title, name in names.items()
    }
    return replace(with_fingerprints(plan.read(chunk)), beside=beside)


def _encode(encode: Callable[[ColumnBatch], Rows], batch: ColumnBatch) -> Beside:
    return Beside(encode(batch), batch.n, batch.places, batch.beside)


@dataclass(frozen=True)
class Rereading:
    """The steps from the arguments of a fit to its rows."""

    plan: Plan
    inputs: Inputs
    check: Check

    def beside(self, columns: Mapping[str, Any], encode: Callable[[ColumnBatch], Rows]) -> Parts[Beside]:
        """Each column is a name in the table, a vector or one value, under a title that no argument of a fit has."""
        names = {title: column if isinstance(column, str) else None for title, column in columns.items()}
        named = [name for name in names.values() if name is not None]
        if named:
            if self.inputs.names() is None:
                raise no_table(named[0])
            self.inputs.require(named)
        vectors = {title: column for title, column in columns.items() if names[title] is None}
        inputs = replace(self.inputs, arguments={**self.inputs.arguments, **vectors})
        own = self.plan.names(None)
        chunks = inputs.chunks(None if own is None else list(dict.fromkeys([*own, *named])))
        batches = chunks.map(partial(_read, self.plan, inputs.lead, names))
        return self.check(batches).map(partial(_encode, encode))


def no_table(name: str) -> InputError:
    return InputError(f"{name!r} names a column, but the model was not fitted to a table that can be read again.")
