"""The first pass: it checks the values, surveys the response, draws the sample, and notes what each batch held."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..._design.arrays import ArraySchema
from ..._design.blocks import Design
from ..._design.checks import check_design, refuse_bad_vectors, refuse_non_finite
from ..._design.columns.grouping import group
from ..._design.columns.values import Factor, decoded, positions, take
from ..._design.counts import has_fractions
from ..._design.expressions.sample import needs_all_rows
from ..._design.expressions.trees import Lookup, has_to_learn
from ..._design.per_row import count_rows
from ..._design.response import set_response
from ..._design.terms.parts import PartRequest, labels_of
from ..._kernel import kernel
from ..._types import Array, Floats, Mask
from ..basis import Basis
from ..chunks import changed
from ..piece import FINGERPRINT_MODULUS, Piece
from ..reading.chunk import Place, located
from .batch import ColumnBatch, Key, block_of, fingerprint, title
from .joining import join_gaps
from .plans import Plan
from .reservoir import Reservoir, draw


class Note(NamedTuple):
    """What a batch held in the first pass."""

    n: int
    places: tuple[Place, ...]
    keys: tuple[Key, ...]
    fingerprints: Array


def unchanged(note: Note, batch: ColumnBatch, *, whole: bool = True) -> ColumnBatch:
    """The batch, if it is the one that was noted. Unless it is to be `whole`, it may lack some columns."""
    assert batch.fingerprints is not None
    where = f"from row {batch.places[0].first} of {batch.places[0].name}"
    before = dict(zip(note.keys, note.fingerprints, strict=True))
    if batch.n != note.n or (whole and batch.columns.keys() != before.keys()):
        raise changed(f"the number of rows or columns differs {where} on")
    for key, now in zip(batch.columns, batch.fingerprints, strict=True):
        if now != before[key]:
            raise changed(f"{title(key)} differs in the {batch.n:,} rows {where}")
    return batch


@dataclass(slots=True, eq=False)
class Findings:
    """If the response is labels, the survey takes it for 0, and `label_weights` has each label's total weight."""

    notes: list[Note]
    gaps: dict[Key, list[str]]
    nbytes: int
    n_kept: int
    n_dropped: int
    repeats: float = 0.0  # the complete rows, each counted by its frequency weight
    population: float = 0.0  # the same, each counted by its sampling weight too, if it has one
    reservoir: Reservoir | None = None
    survey: Floats | None = None
    has_fractions: bool = False  # among the counts, if there is a survey
    label_weights: Counter[Any] = field(default_factory=Counter)

    @property
    def n(self) -> int:
        return sum(note.n for note in self.notes)

    @property
    def gap_names(self) -> list[str]:
        keys = next(note.keys for note in self.notes if note.n)
        return [name for key in keys for name in self.gaps.get(key, ())]

    @property
    def sampling_mean(self) -> float:
        return self.population / self.repeats

    def absorb(self, later: Findings) -> Findings:
        self.notes += later.notes
        self.gaps = join_gaps(self.gaps, later.gaps)
        self.nbytes += later.nbytes
        self.n_kept += later.n_kept
        self.n_dropped += later.n_dropped
        self.has_fractions |= later.has_fractions
        self.repeats += later.repeats
        self.population += later.population
        self.label_weights.update(later.label_weights)
        if later.reservoir is not None:
            self.reservoir = later.reservoir if self.reservoir is None else self.reservoir.absorb(later.reservoir)
        if later.survey is not None:
            self.survey = later.survey if self.survey is None else kernel.add_surveys(self.survey, later.survey)
        return self

    def survey_for(self, classes: tuple[Any, ...] | None) -> Floats | None:
        """The survey of the response as it is encoded."""
        if self.survey is None:
            return None
        if self.label_weights and classes is not None:
            codes = [positions(classes)[label] for label in self.label_weights]
            self.survey[[kernel.Y_LOW, kernel.Y_HIGH]] = min(codes), max(codes)
            self.survey[kernel.TOTAL_Y] = np.dot(codes, list(self.label_weights.values()))
        # It was taken before the sampling weights were scaled.
        self.survey[[kernel.TOTAL_WEIGHT, kernel.TOTAL_Y, kernel.TOTAL_OFFSET]] /= self.sampling_mean
        return self.survey


def _check_columns(batch: ColumnBatch, thorough: bool) -> None:
    for key, column in batch.columns.items():
        if key == "X" and thorough:
            names = ArraySchema(column.shape[1], False).names
            check_design(Design(batch.n, False, (block_of(column),)), names, batch.skip)
        elif isinstance(key, Lookup) and not isinstance(column, Factor):
            refuse_non_finite(column, title(key), batch.skip)


def _factors(expressions: Sequence[PartRequest], batch: ColumnBatch) -> dict[tuple[str, Hashable], Factor]:
    """Whatever has levels, as far as it can be worked out yet. Functions are tested on the way."""
    factors: dict[tuple[str, Hashable], Factor] = {
        (title(key), key): column for key, column in batch.columns.items() if isinstance(column, Factor)
    }
    for request in expressions:
        if not has_to_learn(request.node):
            table = batch.table()
            node, column, _ = table.learn(request.node, request.name)
            if not table.is_row_wise(node, column):  # The sample may lack the few rows that show it.
                raise needs_all_rows(request.name)
            if request.coding is not None or isinstance(column, Factor):
                factors[request.name, None] = labels_of(column, request.name, batch.skip)
    return factors


def _combinations(requests: Sequence[PartRequest], batch: ColumnBatch) -> Factor:
    """A factor whose labels are the tuples of labels that occur."""
    if (late := next((request for request in requests if has_to_learn(request.node)), None)) is not None:
        raise needs_all_rows(late.name)
    table = batch.table()
    factors = [labels_of(table.value(each.node, each.name), each.name, batch.skip) for each in requests]
    keys = np.ravel_multi_index([each.codes for each in factors], [len(each.levels) for each in factors], mode="clip")
    codes, rows = group(keys.astype(np.int64, copy=False).view(np.uint64))
    return Factor(codes, tuple(zip(*(decoded(take(each, rows)).tolist() for each in factors), strict=True)))


def _label_weights(y: Factor, weights: Floats, skip: Mask | None) -> dict[Any, float]:
    """The total weight of each label in use."""
    kept = slice(None) if skip is None else ~skip
    totals = np.bincount(y.codes[kept].astype(np.intp), weights[kept], len(y.levels))
    by_level = dict(zip(y.levels, totals.tolist(), strict=True))
    return {level: by_level[level] for level in y.used_levels(skip)}


def _survey(plan: Plan, batch: ColumnBatch, found: Findings) -> Factor | None:
    """Fill in the survey, and give the response if it is labels."""
    if (given := plan.response(batch)) is None:
        return None
    y, offsets = given
    rows = plan.weighted(batch, offsets)
    if isinstance(y, Factor):
        rows.y = np.broadcast_to(0.0, batch.n)
        found.label_weights.update(_label_weights(y, rows.total_weights(), batch.skip))
    else:
        set_response(rows, y, plan.family, plan.labels)
    survey = found.survey = Piece(rows, Basis(), 1).survey()
    if isinstance(y, Factor):  # so that fits to different labels are not taken for fits to one response
        marked = survey[kernel.RESPONSE_FINGERPRINT] + fingerprint(replace(y, missing=batch.skip), batch.n)
        survey[kernel.RESPONSE_FINGERPRINT] = marked % FINGERPRINT_MODULUS
    if survey[kernel.SPOILT] or not plan.family.support.contains(survey[[kernel.Y_LOW, kernel.Y_HIGH]]).all():
        refuse_bad_vectors(rows, plan.labels, plan.family)
    # Which label is the event is not known yet, so every row of labels is taken for one.
    counts = replace(rows, y=np.broadcast_to(1, batch.n)) if isinstance(y, Factor) else rows
    found.has_fractions = has_fractions(counts, plan.family)
    return y if isinstance(y, Factor) else None


def look(
    plan: Plan,
    expressions: Sequence[PartRequest],
    room: int,
    count: int,
    thorough: bool,
    position: int,
    batch: ColumnBatch,
) -> Findings:
    """At one of `count` or more batches, for a sample of `room` bytes.

    Unless it is `thorough`, bad values in a matrix are left to the kernel, which finds them free in the next pass.
    """
    assert batch.fingerprints is not None
    note = Note(batch.n, batch.places, tuple(batch.columns), batch.fingerprints)
    found = Findings([note], batch.gaps, batch.nbytes, batch.n_kept, batch.n_dropped)
    if found.n_kept:
        with located(batch.places), np.errstate(all="ignore"):
            _check_columns(batch, thorough)
            found.repeats, found.population = count_rows(batch.vectors, plan.labels, batch.skip, batch.n)
            factors = _factors(expressions, batch)
            for requests in plan.crossed:
                factors[":".join(each.name for each in requests), "crossed"] = _combinations(requests, batch)
            if (labels := _survey(plan, batch, found)) is not None:
                factors[plan.labels.y, "response"] = labels
        found.reservoir = draw(batch, position, factors, room, max(count, position + 1))
    return found
