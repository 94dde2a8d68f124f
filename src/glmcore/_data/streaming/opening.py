"""From chunks to a dataset, by one pass that learns the columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._design.absorb import check_absorb, for_chunks, names_in
from ..._design.blocks import Rows
from ..._design.checks import explain_bad_values
from ..._design.columns.vectors import check_not_empty
from ..._design.expressions.trees import calls_own, has_to_learn, lookups
from ..._design.formulas.prepare import bind_formula, check_is_text
from ..._design.missing import Gaps, nothing_left, warn_of_dropped
from ..._design.part_columns import check_can_be_cut, with_columns
from ..._design.per_row import PER_ROW
from ..._design.response import warn_of_lost_order
from ..._design.schema import Coverage, Prepared
from ..._design.selection import without_terms
from ..._design.terms.parts import FactorPart, PartRequest
from ..._design.terms.table_schema import TableSchema
from ..._kernel import kernel
from ..._messages import naming_rows
from ..._types import Indices
from ...errors import InputError
from ..chunks import Chunked, Parts, Stream
from ..dataset import Wanted
from ..reading.chunk import describe
from ..reading.inputs import Inputs
from ..reading.readers import callers_chunks
from ..source import InMemory, Source
from .batch import ColumnBatch, Key, with_fingerprints
from .dataset import ChunkedDataset
from .first_pass import Findings, Note, look, unchanged
from .joining import recut
from .moments import Ledger
from .plans import ArgumentPlan, FormulaPlan, Plan
from .population import AllRows
from .rereading import Check, Rereading
from .reservoir import ROW_BITS

# The sample's bytes. A large one saves passes, but has to travel from Dask's partitions. With few, passes are cheap.
LARGE_SAMPLE = 96 * 2**20
SAMPLE_A_PARTITION = 2**17

Reader = Callable[[Collection[Key] | None], Parts[ColumnBatch]]  # every batch, with those columns or with all


def _argument_plan(wanted: Wanted, intercept: bool) -> ArgumentPlan:
    Gaps(wanted.missing)
    if intercept not in (True, False):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    return ArgumentPlan(wanted.family, wanted.missing, bool(intercept))


def _reader(plan: Plan, inputs: Inputs) -> Reader:
    return lambda keys: inputs.chunks(plan.names(keys)).map(partial(plan.read, keys=keys)).map(with_fingerprints)


def stream_arrays(
    wanted: Wanted, inputs: Inputs, intercept: bool, absorb: Any, parts: Mapping[str, Any]
) -> ChunkedDataset:
    plan = _argument_plan(wanted, intercept)
    check_absorb(absorb, wanted.family)
    parts = with_columns(parts)
    check_can_be_cut(parts)
    inputs = replace(inputs, arguments={**inputs.arguments, **parts})
    if (names := names_in(absorb)) is not None:
        plan = replace(plan, absorbed=names)
    elif absorb is not None:
        inputs = replace(inputs, arguments={**inputs.arguments, "absorb": for_chunks(absorb)})
    warn_of_lost_order(getattr(inputs.arguments["y"], "dtype", None), "y", wanted.family)
    return _open(wanted, plan, _reader(plan, inputs), inputs)


def stream_callers_chunks(wanted: Wanted, chunks: Callable[[], Iterable[Any]], intercept: bool) -> ChunkedDataset:
    plan = _argument_plan(wanted, intercept)
    batches: Stream[ColumnBatch] = Stream(lambda: recut(map(plan.read, callers_chunks(chunks))), wanted.threads)
    return _open(wanted, plan, lambda _: batches.map(with_fingerprints), None)


def stream_formula(
    wanted: Wanted, formula: str, inputs: Inputs, context: Mapping[str, Any], parts: Mapping[str, Any]
) -> ChunkedDataset:
    Gaps(wanted.missing)
    check_is_text(formula)
    arguments = {name: value for name, value in inputs.arguments.items() if name in PER_ROW}
    bound, given = bind_formula(formula, inputs.header(), wanted.family, arguments, context, parts)
    if "subset" in bound.written and has_to_learn(bound.written["subset"].node):
        raise InputError(f"{bound.labels.subset} needs all rows at once, and these come in pieces. Give it a number.")
    plan = FormulaPlan(wanted.family, wanted.missing, bound, tuple(given))
    inputs.require(plan.names(None))
    if (column := bound.response_column) is not None and hasattr(type(inputs.data), "collect_schema"):
        warn_of_lost_order(inputs.data.collect_schema()[column], column, wanted.family)
    vectors = {name: value for name, value in given.items() if name not in bound.written}
    inputs = replace(inputs, arguments={"data": inputs.data, **vectors})
    return _open(wanted, plan, _reader(plan, inputs), inputs)


def _first_pass(plan: Plan, expressions: Sequence[PartRequest], batches: Parts[ColumnBatch]) -> Findings:
    room = LARGE_SAMPLE if batches.rereads else min(LARGE_SAMPLE, SAMPLE_A_PARTITION * batches.least_count())
    task = partial(look, plan, expressions, room, batches.least_count(), batches.rereads)
    found = batches.numbered(task).fold(Findings.absorb)
    check_not_empty(found.n)
    if not found.n_kept:
        raise nothing_left(found.gap_names, [key for key in found.notes[0].keys if isinstance(key, str)])
    return found


def _sample_row(notes: Sequence[Note], numbers: Indices, row: int) -> str:
    position, own = divmod(int(numbers[row]), 1 << ROW_BITS)
    return describe(notes[position].places, own)


def _narrow(read: Reader, found: Findings, keys: Collection[Key]) -> Parts[ColumnBatch]:
    """Those columns, and any whose gaps drop rows."""
    return read({*keys, *found.gaps}).paired(partial(unchanged, whole=False), found.notes)


def _as_noted(notes: Sequence[Note], batches: Parts[ColumnBatch]) -> Parts[ColumnBatch]:
    return batches.paired(unchanged, notes)


def _encoder(plan: Plan, prepared: Prepared) -> Callable[[ColumnBatch], Rows]:
    blank = prepared.rows.take(np.zeros(1, np.intp))
    return partial(plan.encode, prepared.schema, prepared.classes, blank)


def _reads_narrowly(batches: Parts[Any]) -> bool:
    """Whether reading fewer columns would save anything. Only a query that repeats exactly can be checked then."""
    return batches.rereads and batches.repeats_exactly


def _without_terms(plan: Plan, prepared: Prepared, read: Reader, found: Findings) -> Source | None:
    if not (isinstance(plan, FormulaPlan) and isinstance(schema := prepared.schema, TableSchema)):
        return None
    formula = plan.formula
    offsets = [*formula.offsets, *(formula.factors[k] for part in formula.later for k in part.offsets)]
    keys = [key for request in (formula.response, *offsets) for key in lookups(request.node)]
    rows = replace(prepared.rows, design=prepared.rows.design.without_terms())
    bare = replace(prepared, rows=rows, schema=without_terms(schema))
    return Chunked(_narrow(read, found, [*keys, *PER_ROW]).map(_encoder(plan, bare)), found.n, InMemory(rows))


def _learn(
    plan: Plan, found: Findings, batches: Parts[ColumnBatch], read: Reader, coverage: Coverage | None
) -> tuple[Plan, Prepared]:
    def narrow(keys: Collection[Key]) -> Parts[ColumnBatch]:
        return _narrow(read, found, keys) if _reads_narrowly(batches) else batches

    assert found.reservoir is not None
    sample = found.reservoir.whole()
    with naming_rows(partial(_sample_row, found.notes, sample.numbers)):
        return plan.learn(sample.batch, AllRows(found, narrow), coverage)


def _late_expressions(plan: Plan, prepared: Prepared) -> list[PartRequest]:
    """What the first pass could not work out: the levels of C(x > median(x)), and whether f(scale(x)) is row-wise."""
    if not isinstance(schema := prepared.schema, TableSchema):
        return []
    late = {request.name for request in plan.expressions if has_to_learn(request.node)}
    return [
        PartRequest(part.name, part.node, part.coding if isinstance(part, FactorPart) else None)
        for part in (*schema.parts, *schema.offsets)
        if part.name in late and part.node is not None and (isinstance(part, FactorPart) or calls_own(part.node))
    ]


def _begin(plan: Plan, batches: Parts[ColumnBatch]) -> tuple[Parts[ColumnBatch], Findings, Check]:
    """Take the first pass. Returns the batches for later passes, what it found, and the check for other readings."""
    if batches.repeats_exactly:
        batches = batches.kept(None)
        found = _first_pass(plan, plan.expressions, batches)
        check = partial(_as_noted, found.notes)
        return check(batches), found, check
    ledger = Ledger()
    batches = ledger.watch(batches).kept(None)
    found = _first_pass(plan, plan.expressions, batches)
    if batches.rereads and any(has_to_learn(request.node) for request in plan.expressions):
        # A range or a median is one of the values, and the query's next run may round that value to its other side.
        batches = batches.kept(found.nbytes, files_too=True)
        found = found if batches.rereads else _first_pass(plan, plan.expressions, batches)
    return batches, found, ledger.watch


def _open(wanted: Wanted, unlearned: Plan, read: Reader, inputs: Inputs | None) -> ChunkedDataset:
    batches, found, check = _begin(unlearned, read(None))
    scaled = replace(unlearned, sampling_mean=found.sampling_mean)
    plan, prepared = _learn(scaled, found, batches, read, wanted.coverage)
    if late := _late_expressions(unlearned, prepared):
        found = _first_pass(unlearned, [*unlearned.expressions, *late], batches)
        plan, prepared = _learn(scaled, found, batches, read, wanted.coverage)
    survey = found.survey_for(prepared.classes)
    if survey is not None and not survey[kernel.TOTAL_WEIGHT]:
        explain_bad_values(prepared, wanted.family)
    if found.n_dropped:
        prepared.n_dropped = found.n_dropped
        warn_of_dropped(prepared.n_dropped, found.n, found.gap_names)

    encode = _encoder(plan, prepared)
    parts = batches.map(encode).kept(found.nbytes)
    return ChunkedDataset(
        prepared,
        Chunked(parts, found.n, InMemory(prepared.rows, wanted.threads), survey),
        notes=found.notes,
        batches=lambda: check(read(None)),
        encode=encode,
        rereading=None if inputs is None else Rereading(plan, inputs, check),
        bare=_without_terms(plan, prepared, read, found) if _reads_narrowly(parts) else None,
        is_fractional=None if survey is None else found.has_fractions,
    )
