"""A fit's absorbed levels, as tables and as a summary's facts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._design.schema import Schema
from .._likelihoods.base import MOVED
from .._optimise.estimate import Estimate
from .._table import Table

if TYPE_CHECKING:
    from .._design.terms.absorbed import AbsorbedTerm
    from .._design.terms.table_schema import TableSchema


def _spans(schema: Schema) -> Iterator[tuple[TableSchema, AbsorbedTerm, slice]]:
    """Each absorbed term in the formula's order, with its levels' numbers."""
    from .._design.selection import table_of  # which loads the formulas
    from .._design.terms.absorbed import by_size

    table = table_of(schema)
    assert table is not None
    order = by_size(table.absorbed, table.parts)
    firsts = np.cumsum([0, *(term.size(table.parts) for term in order)])
    for term in table.absorbed:
        yield table, term, slice(*firsts[order.index(term) :][:2])


def level_tables(estimate: Estimate, schema: Schema) -> dict[str, Table]:
    """A separated level is infinite, or NaN if other levels have separated all of its rows."""
    absorbed = estimate.absorbed
    if absorbed is None:
        return {}
    effects = np.where(absorbed.is_informed, absorbed.effects, np.nan)
    if (moves := absorbed.level_moves) is not None:
        effects = np.where(np.abs(moves) > MOVED, np.copysign(np.inf, moves), effects)
    tables = {}
    for table, term, span in _spans(schema):
        name = term.name(table.parts)
        labels = term.labels(table.parts)
        levels = np.array(labels, object if isinstance(labels[-1], str) else None)
        tables[name] = Table({"level": levels, "estimate": effects[span]}, f"The absorbed levels of {name}")
    return tables


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def absorbed_facts(estimate: Estimate, schema: Schema) -> Iterator[tuple[str, str]]:
    absorbed = estimate.absorbed
    if absorbed is None:
        return
    counts = [_counted(int(span.stop - span.start), "level") for _, _, span in _spans(schema)]
    sizes = map("{} ({})".format, schema.absorbed_names, counts)
    yield "Absorbed", f"{', '.join(sizes)}, of rank {absorbed.rank:,}"
    if estimate.separation is not None or absorbed.singletons:
        levels = _counted(int(np.count_nonzero(~absorbed.is_informed)), "separated level")
        rows = _counted(0 if estimate.separation is None else estimate.separation.rows, "row")
        yield "Fitted exactly", f"{_counted(absorbed.singletons, 'singleton')}, and {levels} ({rows} at a limit)"
