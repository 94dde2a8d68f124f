"""How the arguments of `fit`, or a formula, are read from each chunk, learned from a sample, and encoded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._design.absorb import with_absorbed
from ..._design.arrays import ArraySchema, matrix_design, read_matrix
from ..._design.blocks import Design, Offsets, Rows, total_offset
from ..._design.columns.from_libraries import open_frame
from ..._design.columns.tables import open_table, require_table
from ..._design.columns.values import Column, Factor
from ..._design.columns.vectors import check_length
from ..._design.expressions.sample import needs_all_rows
from ..._design.expressions.trees import Lookup, Population, has_to_learn, lookups
from ..._design.formulas.prepare import BoundFormula
from ..._design.missing import Gaps
from ..._design.part_columns import with_part_columns
from ..._design.per_row import (
    PER_ROW,
    SELECTING,
    Vectors,
    complete_rows,
    read_per_row,
    rescaled,
    set_vectors,
    trials_of,
    weightless,
)
from ..._design.response import read_response, wants_labels
from ..._design.schema import Coverage, Labels, Prepared, Schema
from ..._design.terms.learning import columns_used, learn_offsets, learn_table, with_booleans
from ..._design.terms.parts import PartRequest, labels_of
from ..._design.terms.table_schema import TableSchema
from ..._design.weightless import response_with_weightless, with_weightless
from ..._messages import check_indexes
from ...families import Family
from ..reading.chunk import Chunk, located
from .batch import ColumnBatch, Key


@dataclass(frozen=True)
class Plan(ABC):
    """It holds no rows, and travels to wherever they are."""

    family: Family
    missing: str
    sampling_mean: float = field(default=1.0, kw_only=True)  # of any sampling weights, once the first pass has found it

    @property
    def labels(self) -> Labels:
        return Labels()

    @property
    def expressions(self) -> Sequence[PartRequest]:
        """Those that are more than a column."""
        return ()

    @property
    def crossed(self) -> Sequence[Sequence[PartRequest]]:
        """The factors of each absorbed or random interaction, whose levels are the combinations that occur."""
        return ()

    def names(self, keys: Collection[Key] | None) -> list[str] | None:
        """The table's columns that these keys, or all, are read from. None stands for every column."""
        return None

    @abstractmethod
    def _read(self, chunk: Chunk, keys: Collection[Key] | None) -> ColumnBatch: ...

    @abstractmethod
    def response(self, batch: ColumnBatch) -> tuple[Column, Sequence[Any]] | None:
        """The response as it was given and the offsets, unless they have something to learn."""

    @abstractmethod
    def learn(self, sample: ColumnBatch, population: Population, coverage: Coverage | None) -> tuple[Plan, Prepared]:
        """The plan with nothing left to learn, and the sample's rows."""

    def read(self, chunk: Chunk, keys: Collection[Key] | None = None) -> ColumnBatch:
        with located([chunk.place]):
            batch = self._read(chunk, keys)
            gaps = Gaps(self.missing)
            gaps.leave_out(batch.vectors)
            for key, column in batch.columns.items():
                known = len(gaps.names)
                if key in PER_ROW:
                    gaps.look_at_vector(key, column, self.name_of(key))
                elif key != "X":
                    gaps.look(column, self.name_of(key))
                elif gaps.drop:
                    gaps.look_at_design(matrix_design(column, False), ArraySchema(column.shape[1], False).names)
                if gaps.names[known:]:
                    batch.gaps[key] = gaps.names[known:]
        batch.skip = gaps.skip
        return batch

    def name_of(self, key: Key) -> str:
        return key.name if isinstance(key, Lookup) else "offset" if key == "offset" else getattr(self.labels, key, key)

    def vectors(self, batch: ColumnBatch) -> Vectors:
        return rescaled(batch.vectors, self.sampling_mean)

    def weighted(self, batch: ColumnBatch, offsets: Sequence[Any]) -> Rows:
        """Rows with neither columns nor a response."""
        rows = Rows(Design(batch.n, False, ()), skip=batch.skip)
        rows.set_offsets(Offsets(total_offset(offsets)))
        set_vectors(rows, self.vectors(batch), self.labels)
        return rows

    def _complete(self, rows: Rows, batch: ColumnBatch, classes: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
        vectors = self.vectors(batch)
        return complete_rows(rows, self._y(batch), vectors, self.family, self.labels, batch.headings, classes)

    def encode(self, schema: Schema, classes: tuple[Any, ...] | None, blank: Rows, batch: ColumnBatch) -> Rows:
        """`blank` is one row in the schema's layout. It stands in for columns that have no values to give a type."""
        idle = weightless(batch.vectors)
        if not batch.n_kept and idle is None:
            return _skipped(blank, batch.n)
        with located(batch.places):
            if isinstance(schema, TableSchema):
                table = batch.table()
                encoded = schema.encode_sample(table) if batch.n_kept else _skipped(blank, batch.n)
                rows = with_weightless(encoded, schema, table, idle)
            else:
                assert isinstance(schema, ArraySchema)
                rows = Rows(schema.design(batch.columns["X"]), skip=batch.skip, weightless=idle)
            self._complete(rows, batch, classes)
        return rows

    def _y(self, batch: ColumnBatch) -> Column:
        return batch.columns["y"]  # type: ignore[no-any-return]


def _skipped(blank: Rows, n: int) -> Rows:
    """That many copies of a row, or one if that is none, all skipped."""
    return replace(blank.take(np.zeros(max(n, 1), np.intp)), skip=np.ones(max(n, 1), bool))


def _uniform(column: Column, as_labels: bool, name: str) -> Column:
    """Whole numbers come as a factor only if they have gaps, so make every chunk's labels one."""
    return labels_of(column, name, None) if as_labels and (isinstance(column, Factor) or column.ndim == 1) else column


@dataclass(frozen=True)
class ArgumentPlan(Plan):
    intercept: bool
    absorbed: tuple[str, ...] = ()  # the columns of X that `absorb` names

    def _read(self, chunk: Chunk, keys: Collection[Key] | None) -> ColumnBatch:
        given = {name: value for name, value in chunk.arguments.items() if value is not None}
        later = self.family.parts[1:]
        X = with_part_columns(given.get("X"), {part: given.get(part) for part in later}, later)
        X, absorbed = with_absorbed(X, given.get("absorb", self.absorbed))
        table = open_table(X, "X")
        columns = dict[Key, Any]()
        check_indexes(given)
        y = read_response(given.get("y"), "y", self.family) if _length(given.get("y")) != 0 else np.empty(0)
        if table is None:
            columns["X"] = read_matrix(given["X"]) if "X" in given else np.empty((len(y), 0))
        else:
            keys_read = (Lookup(name, name in absorbed) for name in table.names)
            columns |= {key: _uniform(table.read(*key), key.as_labels, key.name) for key in keys_read}
        n = columns["X"].shape[0] if table is None else table.n
        check_length(y, "y", n)
        columns["y"] = _uniform(y, wants_labels(self.family), "y")
        columns |= {name: read_per_row(name, given[name], name, n) for name in PER_ROW if name in given}
        columns.update(trials_of(y).items())
        counts = open_frame(given["y"], "y") if self.family.response == "multinomial" else None
        return ColumnBatch(columns, n, (chunk.place,), headings=() if counts is None else tuple(counts.keys))

    def response(self, batch: ColumnBatch) -> tuple[Column, Sequence[Any]]:
        return self._y(batch), ()

    def learn(self, sample: ColumnBatch, population: Population, coverage: Coverage | None) -> tuple[Plan, Prepared]:
        schema: Schema
        later = self.family.parts[1:]
        if (matrix := sample.columns.get("X")) is None:
            schema, rows, inputs = learn_table(sample.table(population), self.intercept, coverage, later)
        else:
            schema = ArraySchema(matrix.shape[1], self.intercept, not isinstance(matrix, np.ndarray), later)
            rows = Rows(schema.design(matrix), skip=sample.skip)
            inputs = None
        classes = self._complete(rows, sample, None)
        return self, Prepared(rows, schema, self.labels, classes, 0, inputs)


def _length(values: Any) -> int | None:
    return len(values) if isinstance(values, list | tuple) or getattr(values, "shape", ())[:1] == (0,) else None


@dataclass(frozen=True)
class FormulaPlan(Plan):
    """`arguments` are the per-row ones that were given, as text or as vectors."""

    formula: BoundFormula
    arguments: tuple[str, ...]

    @property
    def labels(self) -> Labels:
        return self.formula.labels

    @property
    def expressions(self) -> Sequence[PartRequest]:
        return [request for request in self.formula.requests if not isinstance(request.node, Lookup)]

    @property
    def crossed(self) -> Sequence[Sequence[PartRequest]]:
        groups = dict.fromkeys([*self.formula.absorbed, *(group for group, _ in self.formula.random)])
        return [[self.formula.factors[k] for k in group] for group in groups if len(group) > 1]

    def _keys(self, keys: Collection[Key] | None) -> list[Key]:
        every: list[Key] = [
            *dict.fromkeys(key for request in self.formula.requests for key in lookups(request.node)),
            *self.arguments,
        ]
        return [key for key in every if keys is None or key in keys or key in SELECTING]

    def names(self, keys: Collection[Key] | None) -> list[str]:
        wanted = self._keys(keys)
        written = columns_used(request for key, request in self.formula.written.items() if key in wanted)
        return list(dict.fromkeys(key.name for key in (*wanted, *written) if isinstance(key, Lookup)))

    def _read(self, chunk: Chunk, keys: Collection[Key] | None) -> ColumnBatch:
        table = require_table(chunk.arguments["data"], "data")
        columns = dict[Key, Any]()
        check_indexes(chunk.arguments)
        for key in self._keys(keys):
            if isinstance(key, Lookup):
                columns[key] = _uniform(table.read(*key), key.as_labels, key.name)
            else:
                columns[key] = self.formula.read_per_row(key, table, chunk.arguments)
        return ColumnBatch(columns, table.n, (chunk.place,))

    def read(self, chunk: Chunk, keys: Collection[Key] | None = None) -> ColumnBatch:
        batch = super().read(chunk, keys)
        if batch.skip is not None:
            table = require_table(chunk.arguments["data"], "data")
            for lookup, column in batch.table().columns.items():
                batch.columns[lookup] = with_booleans(table, lookup, column, batch.skip)
        return batch

    def _y(self, batch: ColumnBatch) -> Column:
        request = self.formula.response
        table = batch.table()
        column = table.value(request.node, request.name)
        column = response_with_weightless(column, request.node, request.name, table, weightless(batch.vectors))
        is_labels = request.coding is not None or wants_labels(self.family)
        return read_response(_uniform(column, is_labels, request.name), request.name, self.family)

    def response(self, batch: ColumnBatch) -> tuple[Column, Sequence[Any]] | None:
        offsets = self.formula.offsets
        if any(has_to_learn(request.node) for request in (self.formula.response, *offsets)):
            return None
        return self._y(batch), learn_offsets(offsets, batch.table())[1]

    def learn(self, sample: ColumnBatch, population: Population, coverage: Coverage | None) -> tuple[Plan, Prepared]:
        table = sample.table(population)
        response = self.formula.response
        node, y, _ = table.learn(response.node, response.name)
        formula = replace(self.formula, response=response._replace(node=node))
        prepared = formula.learn(table, self.vectors(sample), self.family, coverage)
        schema = prepared.schema
        assert isinstance(schema, TableSchema)
        whole = [part.name for part in (*schema.parts, *schema.offsets) if part.node is None]
        for name in whole if table.is_row_wise(node, y) else [response.name]:
            raise needs_all_rows(name)
        return replace(self, formula=formula), prepared
