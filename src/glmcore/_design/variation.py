"""The training rows with one variable changed. Only the parts that read the variable are evaluated again."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Indices
from .blocks import Design, Numeric, RowIndex, Rows, Sparse
from .columns.values import Column
from .expressions.sample import Sample
from .expressions.trees import Lookup, lookups
from .inputs import UNBOUNDED, Extent, extent_of, per_unit_exposure, training_inputs
from .schema import Prepared
from .selection import SelectedSchema
from .terms.parts import FactorPart, Part
from .terms.table_schema import TableSchema


def variables_of(part: Part) -> set[str]:
    return set() if part.node is None else {lookup.name for lookup in lookups(part.node)}


class Shift(NamedTuple):
    """What a change of one variable adds to some `columns` of the design, and to the offset."""

    columns: Indices
    matrix: Any  # dense or sparse
    offset: Any = 0.0


class Seen(NamedTuple):
    """What some rows show of a number and of the terms that read it."""

    own: Extent
    parts: dict[int, Extent]  # One that only jumps, as cut(x, ...) and I(x > 0) do, counts as an indicator.
    bands: dict[tuple[int, ...], Extent] | None = None  # of the number, for each value of those parts, if all may jump

    def merged(self, other: Seen) -> Seen:
        parts = {position: extent.merged(other.parts[position]) for position, extent in self.parts.items()}
        if self.bands is None or other.bands is None:
            return Seen(self.own.merged(other.own), parts)
        bands = self.bands | {key: extent.merged(self.bands.get(key, extent)) for key, extent in other.bands.items()}
        return Seen(self.own.merged(other.own), parts, bands)

    @property
    def steps(self) -> list[int]:
        return [position for position, extent in self.parts.items() if extent.is_indicator]

    @property
    def has_only_steps(self) -> bool:
        return 0 < len(self.steps) == len(self.parts)


class Variation:
    """The `live` training rows. A part is known by its position among the schema's parts and then its offsets."""

    def __init__(self, prepared: Prepared, live: RowIndex) -> None:
        self.prepared = prepared
        self.live = live
        schema = prepared.schema
        whole = schema.whole if isinstance(schema, SelectedSchema) else schema
        self._table = whole if isinstance(whole, TableSchema) else TableSchema(schema.intercept, (), (), (), {})
        self._parts = self._table.parts + self._table.offsets
        self._values: dict[int, Array] = {}
        self._readers: dict[str, list[int]] = {}
        self._products: dict[int, list[int]] = {}
        self._terms = [product for _, product in self._table.owned_products]
        self._terms += [term.reads for term in self._table.shrunk_terms]
        for k, positions in enumerate(self._terms):
            for position in positions:
                self._products.setdefault(position, []).append(k)
        for position, part in enumerate(self._parts):
            for name in variables_of(part):
                self._readers.setdefault(name, []).append(position)

    @cached_property
    def rows(self) -> Rows:
        """The rows as they were fitted, at an exposure of 1 and without their response and weights."""
        fitted = per_unit_exposure(self.prepared.rows)
        return Rows(fitted.design, offset=fitted.offset).take(self.live)

    @cached_property
    def inputs(self) -> dict[str, Column]:
        return training_inputs(self.prepared, self.live)

    def _evaluate(self, position: int, changes: Mapping[str, Column]) -> Array:
        part = self._parts[position]
        assert part.node is not None
        columns = {lookup: changes.get(lookup.name, self.inputs[lookup.name]) for lookup in lookups(part.node)}
        return part.encode(Sample(columns, self.rows.design.n, None).value(part.node, part.name), None)

    def _value(self, position: int) -> Array:
        """A part's numbers or codes as they were fitted."""
        if position not in self._values:
            self._values[position] = self._evaluate(position, {})
        return self._values[position]

    def readers(self, name: str) -> list[int]:
        """The parts that read a variable, offsets included."""
        return self._readers.get(name, [])

    def _extent(self, position: int) -> Extent:
        part = self._parts[position]
        if isinstance(part.node, Lookup):
            return UNBOUNDED
        if isinstance(part, FactorPart) or self._value(position).dtype == bool:
            return Extent(0, 1, True)
        return extent_of(self._value(position), only_bits=True) if len(variables_of(part)) == 1 else UNBOUNDED

    def look_at(self, name: str) -> Seen:
        parts = {i: self._extent(i) for i in self.readers(name) if i < len(self._table.parts)}
        seen = Seen(extent_of(self.inputs[name]), parts)
        if not (parts and all(parts[i].are_bits and variables_of(self._parts[i]) == {name} for i in parts)):
            return seen
        numbers = np.asarray(self.inputs[name])
        codes = np.array([self._value(position) for position in parts], np.intp)
        band = np.zeros(len(numbers), np.intp)
        for own in codes:
            band = np.unique(band * (own.max() + 1) + own, return_inverse=True)[1]
        firsts = np.unique(band, return_index=True)[1]
        return seen._replace(bands={tuple(codes[:, i].tolist()): extent_of(numbers[band == band[i]]) for i in firsts})

    def bands(self, seen: Seen) -> dict[str, Any] | None:
        """A value from each band under its label, the baseline first, if the terms see only a number's band."""
        if seen.bands is None or not seen.has_only_steps:
            return None
        if len(seen.steps) > 1:  # No one part names these bands, so their ranges do.
            return {f"[{low:.7g}, {high:.7g}]": low for low, high, _ in sorted(seen.bands.values())}
        part = self._parts[seen.steps[0]]
        lows = {code: extent.low for (code,), extent in sorted(seen.bands.items())}
        if not isinstance(part, FactorPart):
            return {str(bool(code)): low for code, low in lows.items()}
        base = part.coding.base_position(part.levels, part.name)
        return {str(part.levels[code]): lows[code] for code in sorted(lows, key=lambda code: code != base)}

    def _matrix(self, terms: list[int], values: Any) -> Any:
        """The columns of these terms. `values` needs only their own parts."""
        blocks = (block for k in terms for block in self._table.term_blocks(k, values))
        return Design(self.rows.design.n, False, tuple(blocks)).matrix()

    def _offset_shift(self, changed: Mapping[int, Array]) -> Any:
        first = len(self._table.parts)
        return sum(share - self._value(i).astype(float) for i, share in changed.items() if i >= first)

    def shift(self, name: str, column: Column, moved: Collection[int]) -> Shift:
        """`with_variable` minus the rows as they were. It reads only the terms that move."""
        chosen = sorted({k for position in moved for k in self._products.get(position, ())})
        before = {position: self._value(position) for k in chosen for position in self._terms[k]}
        changed = {position: self._evaluate(position, {name: column}) for position in moved}
        columns = np.array([j for k in chosen for j in range(*self._table.starts[k : k + 2])], np.intp)
        matrix = self._matrix(chosen, before | changed) - self._matrix(chosen, before)
        if isinstance(schema := self.prepared.schema, SelectedSchema):
            is_kept = np.isin(columns, schema.columns)
            columns = schema.columns.searchsorted(columns[is_kept])
            matrix = matrix[:, is_kept]
        return Shift(columns, matrix, self._offset_shift(changed))

    def with_variable(self, name: str, column: Column, moved: Collection[int]) -> Rows:
        """The rows with other values of a variable in the `moved` parts. The other parts stay as they were."""
        changed = {position: self._evaluate(position, {name: column}) for position in moved}
        values = [changed.pop(i) if i in changed else self._value(i) for i in range(len(self._table.parts))]
        offset = self.rows.offset + self._offset_shift(changed) if changed else self.rows.offset
        rows = Rows(self._table.design(values, self.rows.design.n), offset=offset)
        schema = self.prepared.schema
        return rows.select(schema.columns) if isinstance(schema, SelectedSchema) else rows

    def with_column(self, j: int, values: Array) -> Rows:
        """The rows with other values in one column of the design."""
        design = self.rows.design
        first = design.blocks[0]
        if isinstance(first, Sparse):  # It is the mean's only block, and the kernel would not take it in two halves.
            blocks = (_with_sparse_column(first, j - design.intercept, values), *design.blocks[1:])
            return replace(self.rows, design=replace(design, blocks=blocks))
        before = design.select(np.arange(j))
        after = design.select(np.arange(j + 1, design.width))
        blocks = (*before.blocks, Numeric(values[:, None]), *after.blocks)
        owners = design.owners and (*before.owners, int(design.column_owners[j]), *after.owners)
        changed = Design(design.n, design.intercept, blocks, owners=owners, offsets=design.offsets)
        return replace(self.rows, design=changed)


def _with_sparse_column(block: Sparse, j: int, values: Array) -> Sparse:
    """The new column is appended to the matrix, and takes the old one's place in the design."""
    from scipy.sparse import csr_array, hstack

    columns = block.columns.copy()
    columns[j] = block.n_slots
    return Sparse(hstack([block.csr, csr_array(values[:, None])], format="csr"), columns)
