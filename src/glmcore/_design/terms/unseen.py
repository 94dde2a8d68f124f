"""Values of new rows that a model has no columns for: a new level, or a number beyond a spline or its bands."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._messages import at_row, listed, nearest
from ..._types import Array, Floats, Mask
from ...errors import InputError
from ..columns.values import Column, Factor, decoded, either, first, missing_rows
from ..expressions.functions import as_floats
from ..expressions.sample import Sample
from ..expressions.trees import Call, Constant, Node
from .parts import FactorPart, labels_of

MOST_LISTED = 20  # new levels of one factor in a message


def _limits(call: Call) -> tuple[float, float, str] | None:
    """The least and the greatest value that a call accepts, and how to say that one is neither, if it refuses any."""
    if call.function is not None or call.name not in ("learned.spline", "cut"):
        return None
    constants: list[Any] = [getattr(node, "value", None) for node in call.args[1:]]
    if call.name == "learned.spline":
        knots, _, degree, outside = constants
        low, high = np.asarray(knots)[[degree, -1 - degree]]
        return (low, high, f"outside the spline's range, {low:g} to {high:g}") if outside == "raise" else None
    options = dict(zip(("breaks", "labels", "right", "include_lowest"), constants, strict=False))
    options |= {key: node.value for key, node in call.keywords.items() if isinstance(node, Constant)}
    low, high = as_floats(options["breaks"])[[0, -1]]
    where = f"in none of the bands, which run from {low:g} to {high:g}"
    if options.get("include_lowest"):
        return low, high, where
    if options.get("right", True):
        return np.nextafter(low, high), high, where
    return low, np.nextafter(high, low), where


def _clipped(low: float, high: float, values: Any) -> Floats:
    return np.asarray(as_floats(values).clip(low, high))


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count > 1)}"


class Unseen:
    """Puts the baseline or the nearest end in place of each such value of a sample, and notes where it did."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._rows: Mask | None = None
        self._findings: list[str] = []

    def _note(self, rows: Mask, finding: str) -> None:
        self._rows = either(self._rows, rows)
        self._findings.append(finding)

    def value(self, node: Node, name: str) -> Column:
        """The value of a learned expression. Ranges are looked at only once it has refused the rows as they are."""
        try:
            return self._sample.value(node, name)
        except InputError:
            known = len(self._findings)
            within = self._within_range(node, name)
            if len(self._findings) == known:
                raise
        return self._sample.value(within, name)

    def _within_range(self, node: Node, name: str) -> Node:
        if not isinstance(node, Call):
            return node
        args = tuple(self._within_range(arg, name) for arg in node.args)
        call = replace(node, args=args, keywords={k: self._within_range(v, name) for k, v in node.keywords.items()})
        if (limits := _limits(call)) is None:
            return call
        low, high, where = limits
        values = as_floats(decoded(self._sample.value(args[0], name)))
        beyond = (values < low) | (values > high)
        if self._sample.skip is not None:
            beyond &= ~self._sample.skip
        if not beyond.any():
            return call
        row = first(beyond)
        count = int(np.count_nonzero(beyond))
        self._note(beyond, f"In {name}, {values[row]:g} lies {where}, {at_row(row)}; {_rows(count)} in all.")
        return replace(call, args=(Call("clip", args[:1], {}, partial(_clipped, low, high)), *args[1:]))

    def levels(self, part: FactorPart, column: Column) -> Factor:
        """The column as a factor with the part's levels."""
        factor = labels_of(column, part.name, self._sample.skip)
        position = part.position
        codes = factor.recode(position)
        if any(level not in position for level in factor.levels):
            ignored = either(self._sample.skip, missing_rows(factor))
            new = codes < 0 if ignored is None else (codes < 0) & ~ignored
            if new.any():
                self._note(new, _new_levels(part, factor.levels, factor.codes[new], first(new)))
                codes[new] = part.coding.base_position(part.levels, part.name)
        return Factor(codes, part.levels, factor.missing, factor.declared)

    def without_value(self, policy: str) -> Mask | None:
        """The rows that get no prediction under the policy, which is "raise", "nan" or "base"."""
        if self._findings and policy == "raise":
            remedy = 'Correct such rows, or predict with unseen="nan", or "base" for the baseline or the nearest end.'
            raise InputError(" ".join([*self._findings, remedy]))
        return self._rows if policy == "nan" else None


def _new_levels(part: FactorPart, labels: tuple[Any, ...], codes: Array, row: int) -> str:
    """A sentence or two on the labels that these codes stand for, of which the first is in that row."""
    label = labels[codes[0]]
    if isinstance(label, str) != isinstance(part.levels[0], str):
        hint = f" Its type has changed: the levels are like {part.levels[0]!r}."
    else:
        hint = nearest(label, part.levels) if isinstance(label, str) else ""
    distinct, counts = np.unique(codes, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_LISTED]
    each = ", ".join(f"{labels[distinct[k]]!r} in {_rows(int(counts[k]))}" for k in commonest)
    rest = f", and {len(distinct) - MOST_LISTED:,} more" if len(distinct) > MOST_LISTED else ""
    return (
        f"{part.name} has the level {label!r} {at_row(row)}, which is not among the model's: {listed(part.levels)}."
        f"{hint} All of its new levels: {each}{rest}."
    )
