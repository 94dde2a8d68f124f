"""The recipe for a design over named columns, whether a formula gave its terms or each column is one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from ..._types import Array, Floats, Mask
from ...errors import InputError
from ..arrays import check_width, read_matrix
from ..blocks import Block, Contrasts, Design, Indicators, Offsets, Rows, ones, total_offset
from ..columns.tables import NamedColumns, open_table, require_table
from ..columns.values import Column, Factor, are_text, either, missing_rows
from ..columns.vectors import read_numbers
from ..expressions.comparisons import check_compared_text, stray_rows
from ..expressions.sample import Sample
from ..expressions.trees import Lookup, Node, lookups
from ..schema import Schema, Shrunk, Term, Variable
from .absorbed import AbsorbedTerm, absorbed_of
from .later import LaterPart
from .layout import Numbers, Product, lay_out
from .parts import NEW_LEVEL, FactorPart, NumberPart, Part, labels_of
from .scopes import scopes, unspanned
from .shrunk import RandomTerm, SmoothTerm
from .unseen import Unseen


@dataclass(eq=False)
class TableSchema(Schema):
    """Each of `products` is a term: the positions of the `parts` that it multiplies.

    `text_levels` has the labels of each column that was not numbers, and `compared` those that the formula compares
    with each column of plain text. `whole_offset` is false if part of the fit's offset came as an array. With
    `all_levels` only Booleans, and factors in the `free_terms`, have baselines. Columns follow from these fields alone,
    so `dataclasses.replace` with other levels in the parts gives the schema for those.

    `intercept`, `products` and `offsets` are the mean's. Any `later` parts of the likelihood have their own, and then
    there are no absorbed factors, smooths or random effects.
    """

    intercept: bool
    parts: tuple[Part, ...]
    products: tuple[tuple[int, ...], ...]
    offsets: tuple[NumberPart, ...]
    text_levels: dict[str, tuple[Any, ...]]
    whole_offset: bool = True
    all_levels: bool = False
    formula: str | None = None
    compared: dict[str, tuple[str, ...]] = field(default_factory=dict)
    free_terms: tuple[str, ...] = ()
    absorbed: tuple[AbsorbedTerm, ...] = ()  # They stand in for the intercept, and have no columns.
    smooths: tuple[SmoothTerm, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    unread: frozenset[int] = frozenset()  # the parts that `without_random` leaves out
    later: tuple[LaterPart, ...] = ()

    def levels_to_keep(self) -> dict[str, tuple[Any, ...]]:
        """`text_levels` for a file or a pickle. A column that is only read inside expressions may hold names or
        addresses, and a prediction needs to know no more than that it was text.
        """
        factors = {part.node for part in self.parts if isinstance(part, FactorPart)}
        kept = {}
        for name, levels in self.text_levels.items():
            if Lookup(name) in factors or Lookup(name, True) in factors:
                kept[name] = levels
            elif are_text(levels):
                kept[name] = ()
        return kept

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"text_levels": self.levels_to_keep()}

    @cached_property
    def owned_products(self) -> list[tuple[int, tuple[int, ...]]]:
        """Each part of the likelihood's number with each of its products. A later part's intercept is an empty one."""
        each = [self.products, *(((),) * part.intercept + part.products for part in self.later)]
        return [(owner, product) for owner, products in enumerate(each) for product in products]

    @cached_property
    def _layout(self) -> list[list[Numbers | Product]]:
        """Of each of the `owned_products`. An intercept's is empty."""
        layout = self._lay_out(0, self.intercept or bool(self.absorbed), self.products)
        for owner, part in enumerate(self.later, 1):
            layout += [[]] * part.intercept + self._lay_out(owner, part.intercept, part.products)
        return layout

    def _lay_out(
        self, owner: int, has_constant: bool, products: tuple[tuple[int, ...], ...]
    ) -> list[list[Numbers | Product]]:
        spans = tuple(part.is_boolean if self.all_levels else part.spans_intercept for part in self.parts)
        terms = dict(zip(products, scopes(has_constant, products, spans), strict=True))
        if self.free_terms:  # A penalised term is shrunk, so only other free ones can stand in for their baselines.
            free = [product for product in products if self.term_name(owner, product) in self.free_terms]
            spans = tuple(part.spans_intercept for part in self.parts)
            terms.update(zip(free, unspanned(has_constant, [terms[product] for product in free], spans), strict=True))
        return [[lay_out(scope, self.parts) for scope in terms[product]] for product in products]

    def _prefix(self, owner: int, product: tuple[int, ...]) -> str:
        """Without a formula, a later part's columns have it in their names already."""
        return f"{self.later[owner - 1].name}." if owner and (self.formula is not None or not product) else ""

    def term_name(self, owner: int, product: tuple[int, ...]) -> str:
        words = [self.parts[position].name for position in product] or ["Intercept"]
        return self._prefix(owner, product) + ":".join(words)

    def check_later(self) -> None:
        """Refuse what only the learned columns show to be wrong with the later parts of the likelihood."""
        for part in self.later:
            part.check_offsets(self.parts)
        own = {self.term_name(0, product) for product in self.products}
        for name in (self.term_name(*each) for each in self.owned_products[len(self.products) :]):
            if name in own:
                raise InputError(f"The mean and another part both have a term called {name!r}. Rename that column.")

    @property
    def expanded(self) -> TableSchema:
        return replace(self, free_terms=()) if self.free_terms else self

    @cached_property
    def unshrunk_names(self) -> tuple[str, ...]:
        names = ["Intercept"] * self.intercept
        for (owner, product), layout in zip(self.owned_products, self._layout, strict=True):
            own = (name for each in layout for name in each.names()) if product else ["Intercept"]
            prefix = self._prefix(owner, product)
            names += (prefix + name for name in own)
        return tuple(names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return *self.unshrunk_names, *(name for term in self.shrunk_terms for name in term.names(self.parts))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        terms = []
        spans = [range(start, stop) for start, stop in pairwise(self.starts)]
        for (owner, product), columns in zip(self.owned_products, spans, strict=False):
            if product and columns:
                factors = frozenset(self.term_name(owner, (position,)) for position in product)
                terms.append(Term(self.term_name(owner, product), tuple(columns), factors, owner))
        for term, columns in zip(self.shrunk_terms, spans[len(self.owned_products) :], strict=True):
            name = term.name(self.parts)
            terms.append(Term(name, tuple(columns), frozenset([name])))
        return tuple(terms)

    @cached_property
    def intercepts(self) -> tuple[int, ...]:
        later = (start for (_, product), start in zip(self.owned_products, self.starts, strict=False) if not product)
        return (0,) * self.intercept + tuple(later)

    @property
    def part_formulas(self) -> dict[str, str]:
        return {part.name: part.formula for part in self.later}

    @property
    def has_formula(self) -> bool:
        return self.formula is not None

    @property
    def shrunk_terms(self) -> tuple[SmoothTerm | RandomTerm, ...]:
        return *self.smooths, *self.random

    @cached_property
    def starts(self) -> list[int]:
        """The first column of each of the `owned_products` and then of each shrunk term, and the number of columns."""
        pairs = zip(self.owned_products, self._layout, strict=True)
        widths = [sum(each.width for each in layout) if product else 1 for (_, product), layout in pairs]
        widths += [term.width(self.parts) for term in self.shrunk_terms]
        return list(accumulate(widths, initial=int(self.intercept)))

    @cached_property
    def shrunk(self) -> tuple[Shrunk, ...]:
        starts = zip(self.shrunk_terms, self.starts[len(self.owned_products) :], strict=False)
        return tuple(each for term, start in starts for each in term.shrunk(self.parts, start))

    @cached_property
    def signs(self) -> Floats | None:
        curves = ((each.columns, each.roughness.signs) for each in self.shrunk if each.roughness is not None)
        given: list[tuple[slice, Floats | int]] = [(columns, signs) for columns, signs in curves if signs is not None]
        for (_, product), (start, stop) in zip(self.owned_products, pairwise(self.starts), strict=False):
            for part in (self.parts[position] for position in product):
                if isinstance(part, FactorPart) and part.coding.sign:
                    if len(product) > 1 or stop - start != len(part.levels) - 1:
                        raise InputError(f"{part.name} has a shape, so it must stand alone, beside an intercept.")
                    given.append((slice(start, stop), part.coding.sign))
        if not given:
            return None
        signs = np.zeros(self.starts[-1])
        for columns, own in given:
            signs[columns] = own
        return signs

    @property
    def without_random(self) -> TableSchema:
        return replace(self, unread=frozenset(position for term in self.random for position in term.reads))

    @property
    def _parts_read(self) -> list[Part]:
        return [part for position, part in enumerate(self.parts + self.offsets) if position not in self.unread]

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        readers: dict[str, set[str]] = {}
        levels = dict(self.text_levels)
        products = {self.term_name(owner, product): product for owner, product in self.owned_products}
        reads = {term.name: products.get(term.name, ()) for term in self.terms}
        for term in self.shrunk_terms:
            reads[term.name(self.parts)] = term.reads
        factors = {term: {self.parts[position].name for position in own} for term, own in reads.items()}
        for part in self._parts_read:
            for lookup in [] if part.node is None else lookups(part.node):
                readers.setdefault(lookup.name, set()).add(part.name)
            if isinstance(part, FactorPart) and isinstance(part.node, Lookup):
                levels[part.node.name] = part.levels
        return tuple(
            Variable(name, levels.get(name), tuple(term for term, own in factors.items() if own & parts))
            for name, parts in readers.items()
        )

    @property
    def absorbed_names(self) -> tuple[str, ...]:
        return tuple(term.name(self.parts) for term in self.absorbed)

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets) and self.whole_offset

    @property
    def formula_offsets(self) -> tuple[NumberPart, ...]:
        """The `offset()` terms. A column that `offset=` named comes after them in `offsets`."""
        return tuple(part for part in self.offsets if part.name.startswith("offset("))

    @cached_property
    def beside_offset(self) -> TableSchema:
        """An `offset=` stands for the fit's own, or for the formula's offsets if the fit had none."""
        had_own = not self.whole_offset or len(self.formula_offsets) < len(self.offsets)
        return replace(self, offsets=self.formula_offsets if had_own else ())

    @cached_property
    def _shows_gaps(self) -> bool:
        """Whether the columns are all numbers as they stand, whose NaN reach a prediction without being looked for."""
        return all(isinstance(part, NumberPart) and isinstance(part.node, Lookup) for part in self.parts + self.offsets)

    def term_blocks(self, k: int, values: Sequence[Any]) -> Iterable[Block]:
        """Of the term that begins at starts[k]. An intercept has none here."""
        if k < len(self._layout):
            return (block for product in self._layout[k] for block in product.blocks(values))
        return self.shrunk_terms[k - len(self._layout)].blocks(self.parts, values)

    def design(self, values: Sequence[Array], n: int) -> Design:
        """The design of rows whose parts have these codes and numbers."""
        return self._design_of([self.term_blocks(k, values) for k in range(len(self.starts) - 1)], values, n)

    def _design_of(self, by_term: Iterable[Iterable[Block]], values: Sequence[Array], n: int) -> Design:
        if not self.later:
            absorbed = absorbed_of(self.absorbed, self.parts, values) if self.absorbed else None
            return Design(n, self.intercept, tuple(chain.from_iterable(by_term)), absorbed)
        blocks: list[Block] = []
        owners: list[int] = []
        for (owner, product), own in zip(self.owned_products, by_term, strict=True):
            blocks += own if product else [ones(n)]
            owners += [owner] * (len(blocks) - len(owners))
        offsets = tuple(total_offset([values[position] for position in part.offsets]) for part in self.later)
        return Design(n, self.intercept, tuple(blocks), owners=tuple(owners), offsets=offsets)

    def rows(self, values: Sequence[Array], offsets: Sequence[Array], n: int, skip: Mask | None) -> Rows:
        """The rows whose parts and offsets have these values."""
        rows = Rows(self.design(values, n), skip=skip)
        if offsets:
            count = len(self.formula_offsets)
            rows.set_offsets(Offsets(total_offset(offsets[:count]), total_offset(offsets[count:])))
        return rows

    def encode(self, data: Any, *, unseen: str = "raise") -> Rows:
        table = self._open(data)
        wanted = {key: None for part in self._parts_read for key in lookups(_reusable(part))}
        columns = {lookup: self._read(table, lookup) for lookup in wanted}
        table.check_indexes((lookup.name for lookup in columns), {})
        skip = None if self._shows_gaps else reduce(either, map(missing_rows, columns.values()), None)
        if unseen == "raise":
            check_compared_text(self.compared, columns, skip)
        elif unseen == "nan":
            skip = either(skip, stray_rows(self.compared, columns))
        return self.encode_sample(Sample(columns, table.n, skip), unseen=unseen)

    def encode_sample(self, sample: Sample, *, unseen: str = "raise") -> Rows:
        """`encode` for columns that have been read."""
        skip = sample.skip
        values = []
        found = Unseen(sample)
        groups = {position for term in self.random for position in term.group.parts}
        for position, part in enumerate(self.parts + self.offsets):
            if position in self.unread:
                values.append(np.full(sample.n, NEW_LEVEL, np.int8))
                continue
            node = _reusable(part)
            column = found.value(node, part.name)
            if isinstance(part, FactorPart):
                factor = labels_of(column, part.name, sample.skip)
                skip = skip if isinstance(node, Lookup) else either(skip, factor.missing)
                values.append(part.codes_or_new(factor) if position in groups else found.codes(part, factor))
            else:
                values.append(part.encode(column, sample.skip))
        for term in self.absorbed:
            if term.keys is not None:
                found.combinations(term.name(self.parts), term.codes(self.parts, values) < 0, skip)
        for term in self.absorbed if unseen != "nan" else ():
            found.refuse_base(term.name(self.parts), [self.parts[position].name for position in term.parts])
        rows = self.rows(values, values[len(self.parts) :], sample.n, either(skip, found.without_value(unseen)))
        if self.all_levels and unseen == "base" and found.new_levels:
            rows.design = self._design_of(self._without_effects(values, found.new_levels), values, sample.n)
        return rows

    def _without_effects(self, values: Sequence[Array], new_levels: Mapping[str, Mask]) -> Iterator[list[Block]]:
        """Each term's blocks, with zeros for its new levels if it is penalised, since it then has no baseline."""
        for k, (owner, product) in enumerate(self.owned_products):
            new = reduce(either, (new_levels.get(self.parts[position].name) for position in product), None)
            is_penalised = self.term_name(owner, product) not in self.free_terms
            blocks = list(self.term_blocks(k, values))
            for block in blocks:
                if new is not None and is_penalised and isinstance(block, Indicators | Contrasts):
                    block.by = np.where(new, 0.0, 1.0 if block.by is None else block.by)
            yield blocks

    def _open(self, data: Any) -> NamedColumns:
        table = open_table(data, "X")
        for part in () if self.has_formula else self.later:
            names = (lookup.name for position in part.reads for lookup in lookups(_reusable(self.parts[position])))
            if any(table is None or name not in table for name in names):
                raise InputError(f"The model was fitted with {part.name}=. Give {part.name}= for the new rows too.")
        if table is not None:
            return table
        if self.formula is None and self.absorbed:
            raise InputError("The model was fitted with absorb=. Give absorb= for the new rows too.")
        if self.formula is None and not self.text_levels:  # A table of numbers may be followed by a plain matrix.
            matrix = read_matrix(read_numbers(data, "X"))
            check_width(matrix, len(self.parts))
            data = {part.name: matrix[:, j : j + 1] for j, part in enumerate(self.parts)} or {"": matrix}
        return require_table(data, "X")

    def _read(self, table: NamedColumns, lookup: Lookup) -> Column:
        column = table.read(*lookup)
        is_text = isinstance(column, Factor)
        was_text = lookup.name in self.text_levels
        if lookup.as_labels or is_text == was_text:
            return column
        gaps = missing_rows(column)
        if not table.n or (gaps is not None and gaps.all()):
            # A column with no values has no type worth the name.
            nothing = np.full(table.n, np.nan)
            return Factor(np.zeros(table.n, np.int8), (), missing_rows(nothing)) if was_text else nothing
        if not are_text(column.levels if isinstance(column, Factor) else self.text_levels[lookup.name]):
            return column  # Categories that are numbers match those numbers.
        now, before = ("labels", "numbers") if is_text else ("numbers", "labels")
        raise InputError(
            f"Column {lookup.name!r} holds {now}, but it held {before} when the model was fitted. "
            "Convert it to the type it had."
        )


def _reusable(part: Part) -> Node:
    if part.node is None:
        raise InputError(
            f"{part.name} gives a row a value that depends on the other rows, so it cannot be applied to new data. "
            "Use center, scale, poly or a spline, which remember the fit's rows, or compute the column beforehand."
        )
    return part.node
