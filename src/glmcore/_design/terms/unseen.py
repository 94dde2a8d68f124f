"""Values of new rows that a model has no columns for: a new level, or a number beyond a spline or its bands."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..._messages import at_row
from ..._types import Array, Mask
from ...errors import InputError
from ..blocks import Spline
from ..columns.values import Column, Factor, decoded, either, first
from ..expressions.functions import as_floats
from ..expressions.sample import Sample
from ..expressions.transforms import accepted_range
from ..expressions.trees import Call, Constant, Node
from .parts import FactorPart, counted_rows


def _limits(call: Call) -> tuple[float, float, str] | None:
    """The least and the greatest value that a call accepts, and how to say that one is neither, if it refuses any."""
    if call.function is not None or call.name not in ("learned.spline", "cut"):
        return None
    constants: list[Any] = [getattr(node, "value", None) for node in call.args[1:]]
    if call.name == "learned.spline":
        knots, _, degree, outside = constants
        where = f"outside the spline's range, {knots[degree]:g} to {knots[-degree - 1]:g}"
        return (*accepted_range(knots, degree), where) if outside == "raise" else None
    options = dict(zip(("breaks", "labels", "right", "include_lowest"), constants, strict=False))
    options |= {key: node.value for key, node in call.keywords.items() if isinstance(node, Constant)}
    low, high = as_floats(options["breaks"])[[0, -1]]
    where = f"in none of the bands, which run from {low:g} to {high:g}"
    if options.get("single"):  # The next float64 would round back to an open end.
        low, high = np.float32(low), np.float32(high)
    if options.get("include_lowest"):
        return low, high, where
    if options.get("right", True):
        return np.nextafter(low, high), high, where
    return low, np.nextafter(high, low), where


class Unseen:
    """Puts the baseline or the nearest end in place of each such value of a sample, and notes where it did."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._rows: Mask | None = None
        self._findings: list[str] = []
        self.new_levels: dict[str, Mask] = {}  # the rows that have one, by the part's name

    def _note(self, rows: Mask, finding: str) -> None:
        self._rows = either(self._rows, rows)
        self._findings.append(finding)

    def value(self, node: Node, name: str) -> Column | Spline:
        """The value of a learned expression. Ranges are looked at only once it has refused the rows as they are."""
        try:
            return self._sample.compact_value(node, name)
        except InputError:
            known = len(self._findings)
            within = self._within_range(self._sample.in_precision(node), name)
            if len(self._findings) == known:
                raise
        return self._sample.compact_value(within, name)

    @np.errstate(over="ignore")
    def _within_range(self, node: Node, name: str) -> Node:
        if not isinstance(node, Call):
            return node
        call = node.with_each(lambda child: self._within_range(child, name))
        if (limits := _limits(call)) is None:
            return call
        low, high, where = limits
        values = as_floats(decoded(self._sample.value(call.args[0], name)))
        rounded = values.astype(np.result_type(low), copy=False)
        beyond = (rounded < low) | (rounded > high)
        if self._sample.skip is not None:
            beyond &= ~self._sample.skip
        if not beyond.any():
            return call
        row = first(beyond)
        count = int(np.count_nonzero(beyond))
        self._note(beyond, f"In {name}, {values[row]:g} lies {where}, {at_row(row)}; {counted_rows(count)} in all.")
        clipped = Call("clip", (call.args[0], Constant(low), Constant(high)), {})
        return replace(call, args=(clipped, *call.args[1:]))

    def codes(self, part: FactorPart, factor: Factor) -> Array:
        """Each row's code among the part's levels."""
        codes, new = part.recode(factor, self._sample.skip)
        if new is not None:
            self._note(new, part.describe_new(factor, new))
            self.new_levels[part.name] = new
            codes[new] = part.coding.base_position(part.levels, part.name)
        return codes

    def combinations(self, name: str, is_new: Mask, skip: Mask | None) -> None:
        """Note the rows whose levels are each known, but were never seen together."""
        if (known := either(skip, self._rows)) is not None:
            is_new = is_new & ~known
        if is_new.any():
            count = counted_rows(int(np.count_nonzero(is_new)))
            self.new_levels[name] = is_new
            self._note(is_new, f"{name} has a new combination of levels {at_row(first(is_new))}; {count} in all.")

    def refuse_base(self, name: str, parts: list[str]) -> None:
        """An absorbed term's first level is no baseline: it is arbitrary, and may be separated."""
        if self.new_levels.keys() & {name, *parts}:
            remedy = f'{name} is absorbed, so it has no baseline. Correct such rows, or predict with unseen="nan".'
            raise InputError(" ".join([*self._findings, remedy]))

    def without_value(self, policy: str) -> Mask | None:
        """The rows that get no prediction under the policy, which is "raise", "nan" or "base"."""
        if self._findings and policy == "raise":
            remedy = 'Correct such rows, or predict with unseen="nan", or "base" for the baseline or the nearest end.'
            raise InputError(" ".join([*self._findings, remedy]))
        return self._rows if policy == "nan" else None
