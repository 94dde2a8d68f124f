"""What a report says of a likelihood in parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._design.schema import Schema
from .._optimise.estimate import Estimate
from .._table import Table
from .._types import Indices
from ..families import Beta, Distributional

_VANISHED = {
    "zero": "The inflation vanishes, so the model without zero= fits as well.",
    "dispersion": "Theta is infinite, so the Poisson family fits as well.",
}
_IN_SOME_ROWS = {
    "mean": "In some rows the mean part goes to 0, or is left undetermined.",
    "zero": "In some rows the inflation vanishes, or explains every zero.",
    "hurdle": "The hurdle's columns separate some zeros from the positive responses.",
    "dispersion": "In some rows the dispersion vanishes, or leaves only zeros.",
}


def column_parts(schema: Schema, parts: Sequence[str]) -> Indices:
    """The part that each column belongs to."""
    owners = np.zeros(len(schema.names), np.intp)
    for term in schema.terms:
        owners[list(term.columns)] = term.part
    for column in schema.intercepts[schema.intercept :]:
        owners[column] = parts.index(schema.names[column].partition(".")[0])
    return owners


def reported_dispersion(estimate: Estimate, schema: Schema) -> float:
    """That of amounts and shares is a part, which scales no covariance. It is NaN if it differs from row to row."""
    family = estimate.family
    if not isinstance(family, Distributional) or family._has_counts:
        return estimate.dispersion
    return float(np.exp(estimate.coef[-1])) if schema.part_formulas["dispersion"] == "~ 1" else np.nan


def limits_in_words(estimate: Estimate, schema: Schema) -> Iterator[str]:
    """What the limit of each part means, and what to do about it."""
    assert estimate.separation is not None
    parts = estimate.family.parts
    owners = column_parts(schema, parts)
    for k, part in enumerate(parts):
        signs = estimate.separation.signs[owners == k]
        is_constant = schema.part_formulas.get(part) == "~ 1"
        if is_constant and signs[0] == -1 and part in _VANISHED:
            yield _VANISHED[part]
        elif part == "dispersion" and signs[:1].tolist() == [1] and not signs[1:].any() and "hurdle" in parts:
            yield "Theta is 0, so the positive counts follow a logarithmic series, whose mean is still finite."
        elif signs.any() and estimate.separation.rows:
            yield f"{_IN_SOME_ROWS[part]} For finite estimates, merge or drop those columns, or use a penalty."


def _title(family: Distributional, part: str) -> str:
    if part == "mean":
        whose = {"zero": " without the extra zeros", "hurdle": " before the hurdle"}.get(family.parts[1], "")
        return f"Mean{whose}, {family.link.name} link"
    if part != "dispersion":
        return f"Log odds of {'an extra zero' if part == 'zero' else 'a positive response'}"
    meaning = " (1 / precision)" if isinstance(family, Beta) else " (1 / theta)" * family._has_counts
    return f"Log of the dispersion{meaning}"


def sections(family: Distributional, schema: Schema, columns: Mapping[str, Any], shown: Sequence[int]) -> list[Table]:
    """The rows of a summary that are shown, as a table for each part."""
    rows = np.array(shown, np.intp)
    owners = column_parts(schema, family.parts)[rows]
    return [
        Table({name: values[rows[owners == k]] for name, values in columns.items()}, _title(family, part))
        for k, part in enumerate(family.parts)
        if k in owners
    ]
