"""A dataset whose rows come in chunks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from numbers import Integral
from operator import or_
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ..._design.blocks import Rows
from ..._design.checks import check_design, refuse_bad_vectors
from ..._design.columns.from_dask import is_dask
from ..._design.columns.vectors import check_length, read_column
from ..._design.counts import has_fractions, takes_counts
from ..._design.expressions.trees import Lookup
from ..._design.schema import Labels, Prepared, Schema
from ..._design.selection import columns_of
from ..._messages import check_indexes, first_index
from ..._table import Table
from ..._types import Floats, Indices
from ...errors import InputError
from ...families import Family
from ...families.base import read_rng
from ..basis import Basis
from ..chunks import Chunked, Parts
from ..dataset import Dataset, RowTask
from ..reading import is_in_pieces
from ..reading.chunk import has_rows, located, rows_of
from ..row_chunks import KEEP_REMEDY, lazily
from ..source import InMemory, Source
from .batch import ColumnBatch
from .first_pass import Note
from .rereading import Beside, Rereading, no_table

if TYPE_CHECKING:
    from ..cluster_ids import Clusters

T = TypeVar("T")
Encoder = Callable[[ColumnBatch], Rows]


@dataclass(frozen=True)
class Uniforms:
    """The numbers that a generator with this seed would give at these positions, which each chunk draws for itself."""

    seed: Any
    positions: range

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> Uniforms:
        return Uniforms(self.seed, self.positions[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.random.Generator(np.random.PCG64(self.seed).advance(self.positions.start)).random(len(self))


def _beside(given: tuple[Note, Mapping[str, Any]], rows: Rows) -> Beside:
    note, columns = given
    return Beside(rows, note.n, note.places, columns)


def _refuse_bad_rows(names: Sequence[str], labels: Labels, family: Family, note: Note, rows: Rows) -> int:
    with located(note.places):
        refuse_bad_vectors(rows, labels, family)
        check_design(rows.design, names, rows.skip)
    return 0


def _of_chunk(schema: Schema, rows: Rows) -> Dataset:
    return Dataset(Prepared(rows, schema, Labels()), InMemory(rows, 1), checks_itself=True)


def _on_rows(task: RowTask, schema: Schema, names: Sequence[str], keep: Sequence[str] | None, chunk: Beside) -> Any:
    arguments = {name: chunk.columns[f"the new {name}"] for name in names}
    kept = None if keep is None else {name: chunk.columns[f"column {name!r}"] for name in keep}
    with located(chunk.places):
        if chunk.n:
            return task(_of_chunk(schema, chunk.rows), arguments, kept)
        result = task(_of_chunk(schema, chunk.rows), _for_one_row(arguments), kept and dict.fromkeys(kept, np.zeros(1)))
    if not isinstance(result, Table):
        return result[:0]
    return result._like({name: np.asarray((kept or {}).get(name, result[name][:0])) for name in result})


def _for_one_row(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Stand-ins, for a row that is skipped."""
    return {name: np.ones(1) if has_rows(own) or isinstance(own, str) else own for name, own in arguments.items()}


def _selecting(encode: Encoder, columns: Indices, batch: ColumnBatch) -> Rows:
    return encode(batch).select(columns)


def _with_variables(
    task: Callable[[Prepared, int | None], T], schema: Schema, encode: Encoder, batch: ColumnBatch
) -> T:
    """A column that serves both as numbers and as labels is given as numbers."""
    lookups = sorted((key for key in batch.columns if isinstance(key, Lookup)), key=lambda key: not key.as_labels)
    inputs = None if "X" in batch.columns else {key.name: batch.columns[key] for key in lookups}
    with located(batch.places):
        return task(Prepared(encode(batch), schema, Labels(), inputs=inputs), 1)


@dataclass(slots=True, eq=False, kw_only=True)
class ChunkedDataset(Dataset):
    checks_itself: bool = True
    notes: Sequence[Note]
    batches: Callable[[], Parts[ColumnBatch]]  # the columns as they are read, checked against the first pass
    encode: Encoder
    rereading: Rereading | None  # The caller's own chunks have none.
    bare: Source | None = None
    is_fractional: bool | None = None  # unless the first pass could not work the response out

    @property
    def parts(self) -> Parts[Rows]:
        assert isinstance(self.source, Chunked)
        return self.source.parts

    @property
    def lengths(self) -> list[int]:
        return [note.n for note in self.notes]

    @property
    def without_terms(self) -> Source | None:
        return self.bare

    @staticmethod
    def is_lazy(new_data: Any) -> bool:
        return is_in_pieces(new_data)

    def whole(self, wanted: str, remedy: str = "Fit data held in memory.") -> Prepared:
        raise InputError(f"{wanted} needs all rows at once, and these came in pieces. {remedy}")

    def explain(self, family: Family) -> None:
        refuse = partial(_refuse_bad_rows, self.prepared.schema.names, self.prepared.labels, family)
        sum(self.parts.paired(refuse, self.notes))

    def has_fractions(self, family: Family) -> bool:
        if self.is_fractional is not None:
            return self.is_fractional
        return takes_counts(family) and self.parts.map(partial(has_fractions, family=family)).fold(or_)

    def with_terms(self, terms: Collection[str], basis: Basis) -> Self:
        smaller = Dataset.with_terms(self, terms, basis)
        smaller.encode = partial(_selecting, self.encode, columns_of(self.prepared.schema, terms))
        return smaller

    def reduce(self, task: Callable[[Prepared, int | None], T], combine: Callable[[T, T], T]) -> T:
        return self.batches().map(partial(_with_variables, task, self.prepared.schema, self.encode)).fold(combine)

    def per_row(self, wanted: str, task: RowTask, arguments: Mapping[str, Any], keep: Sequence[str] | None) -> Any:
        """A Dask array if the rows are Dask's, and otherwise RowChunks."""
        schema = self.prepared.schema
        dropped = replace(self.prepared.rows.take(slice(1)), skip=np.ones(1, bool))
        example = task(_of_chunk(schema, dropped), _for_one_row(arguments), None)  # It refuses bad options now.
        if keep is None:
            self.require_order(wanted, KEEP_REMEDY)
        columns = {f"the new {name}": own for name, own in arguments.items()}
        columns |= {f"column {name!r}": name for name in keep or ()}
        parts = self.beside(columns).map(partial(_on_rows, task, schema, tuple(arguments), keep))
        is_array = keep is None and not isinstance(example, Table)
        return lazily(parts, example.shape[1:] if is_array else None, self.lengths)

    def uniforms(self, rng: Any) -> Uniforms:
        """With a seed, each row gets the number that it would get in memory."""
        return Uniforms(rng if isinstance(rng, Integral) else read_rng(rng).integers(2**63), range(self.source.n))

    def clusters(self, ways: Sequence[tuple[Any, str]]) -> Clusters:
        from .clusters import ClustersInChunks

        return ClustersInChunks(self.beside({title: way for way, title in ways}), [title for _, title in ways])

    def require_order(self, wanted: str, remedy: str) -> None:
        if self.rereading is not None:
            self.rereading.inputs.require_order(self.parts, wanted, remedy)

    def beside(self, columns: Mapping[str, Any]) -> Parts[Beside]:
        """Each chunk's rows with their share of these columns: names in the table, vectors or single values."""
        if self.rereading is not None and any(map(self._needs_reading, columns.values())):
            return self.rereading.beside(columns, self.encode)
        check_indexes(columns)
        shares = {title: self._cut(title, column) for title, column in columns.items()}
        given = [(note, {title: own[i] for title, own in shares.items()}) for i, note in enumerate(self.notes)]
        return self.parts.paired(_beside, given)

    def _needs_reading(self, column: Any) -> bool:
        """Whether the column is part of a query, or has labels to compare with those of the data."""
        assert self.rereading is not None
        inputs = self.rereading.inputs
        is_labelled = is_dask(inputs.data) or first_index(*inputs.arguments.values()) is not None
        if isinstance(column, str) or (is_dask(column) and is_dask(inputs.data)):
            return True
        return is_labelled and first_index(column) is not None

    def _cut(self, title: str, column: Any) -> list[Any]:
        """A column's share for each chunk."""
        if isinstance(column, str):
            raise no_table(column)
        if not has_rows(column):
            return [column] * len(self.notes)
        self.require_order(title, "Make it a column of the query and give its name")
        column = read_column(column, title, as_labels=True) if is_dask(column) else column
        check_length(column, title, self.source.n)
        return [rows_of(column, *ends) for ends in pairwise(accumulate(self.lengths, initial=0))]
