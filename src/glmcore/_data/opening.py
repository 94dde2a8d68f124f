"""From the arguments of a call to a dataset, wherever the rows are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._design.prepare import prepare
from .dataset import Dataset, Wanted
from .reading import check_persist, is_in_pieces


def open_arrays(
    wanted: Wanted,
    X: Any,
    y: Any,
    intercept: bool,
    per_row: dict[str, Any],
    persist: Any,
    absorb: Any = None,
    parts: Mapping[str, Any] | None = None,
) -> Dataset:
    """`parts` has what was given for later parts of the likelihood."""
    check_persist(persist)
    if is_in_pieces(X):
        from .reading.inputs import Inputs
        from .streaming.opening import stream_arrays

        inputs = Inputs({"X": X, "y": y, **per_row}, "X", wanted.threads, persist)
        return stream_arrays(wanted, inputs, intercept, absorb, parts or {})
    family, missing, coverage, threads = wanted
    prepared = prepare(
        X, y, family, intercept=intercept, missing=missing, coverage=coverage, absorb=absorb, parts=parts, **per_row
    )
    return Dataset.of(prepared, threads)


def open_formula(
    wanted: Wanted,
    formula: str,
    data: Any,
    context: Mapping[str, Any],
    per_row: dict[str, Any],
    persist: Any,
    parts: Mapping[str, Any] | None = None,
) -> Dataset:
    from .._design.formulas.prepare import prepare_formula

    check_persist(persist)
    if is_in_pieces(data):
        from .reading.inputs import Inputs
        from .streaming.opening import stream_formula

        inputs = Inputs({"data": data, **per_row}, "data", wanted.threads, persist)
        return stream_formula(wanted, formula, inputs, context, parts or {})
    family, missing, coverage, threads = wanted
    prepared = prepare_formula(
        formula, data, family, missing=missing, context=context, coverage=coverage, parts=parts, **per_row
    )
    return Dataset.of(prepared, threads)
