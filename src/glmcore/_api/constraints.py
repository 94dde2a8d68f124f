"""Reading `penalty=` and `bounds=`, which may name columns and terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from .._design.schema import Coverage, Schema
from .._messages import nearest
from .._optimise.penalised import Bounds, check_firth
from .._types import Floats, Mask
from ..errors import InputError
from ..families import Family
from ..penalties import ElasticNet, Firth, Penalty, Quadratic, frozen_numbers, is_named


def _by_name(given: Mapping[Any, Any], schema: Schema, argument: str) -> Iterator[tuple[list[int], Any]]:
    """The columns that each key names. Terms come first, so that a column's own entry overrides its term's."""
    from .._design.formulas.spelling import find_name  # Imported here, to keep it out of `import glmcore`.

    terms = {term.name: list(term.columns) for term in schema.terms}
    known = terms | {name: [j] for j, name in enumerate(schema.names)}
    found = []
    for typed, value in given.items():
        if (name := find_name(typed, known)) is None:
            raise InputError(f"{argument} names {typed!r}, which is no column or term.{nearest(typed, known)}")
        found.append((name, value))
    for name, value in sorted(found, key=lambda entry: entry[0] not in terms):
        yield known[name], value


def _factors(penalty: ElasticNet, schema: Schema) -> Floats:
    """The multiplier of each column but the intercepts."""
    if isinstance(penalty.factors, np.ndarray):
        return penalty.factors
    factors = np.ones(len(schema.names))
    for columns, value in _by_name(penalty.factors, schema, "factors") if penalty.factors else ():
        if columns[0] in schema.intercepts and value:
            raise InputError("factors names the intercept, which is never penalised. Leave it out.")
        factors[columns] = value
    return factors[schema.is_slope]


def _spread(values: Any, is_given: Mask) -> Floats:
    """A vector or a square matrix with these values, and zeros for the columns that it was not given for."""
    if is_given.all():
        return cast(Floats, values)
    places = np.flatnonzero(is_given)
    shape = (len(is_given),) * values.ndim
    if not isinstance(values, np.ndarray):
        entries = values.tocoo()
        return cast(Floats, type(values)((entries.data, (places[entries.row], places[entries.col])), shape=shape))
    spread = np.zeros(shape)
    spread[np.ix_(*[places] * values.ndim)] = values
    return spread


def _strengths(penalty: ElasticNet | Quadratic, schema: Schema) -> Floats:
    if isinstance(penalty, ElasticNet):
        strengths = penalty.alpha * _factors(penalty, schema)
    else:
        strengths = penalty.P if penalty.P.ndim == 1 else penalty.P.diagonal()
    return _spread(strengths, schema.is_slope)


def coverage_of(penalty: Any) -> Coverage | None:
    """Return what a design has to know of the penalty, or None if it shrinks no column."""
    if not isinstance(penalty, ElasticNet | Quadratic):
        return None
    written = penalty.factors if isinstance(penalty, ElasticNet) else penalty.P
    width = written.shape[0] if hasattr(written, "shape") else None
    return Coverage(penalty.all_levels, width, partial(_strengths, penalty))


def _for_columns(values: Floats, name: str, schema: Schema, expanded: Schema) -> Floats:
    """A vector or matrix for the expanded columns, less the zeros that a free term has to spare.

    The solver takes it for all columns but the mean's intercept, so those of later parts are put in as zeros.
    """
    if values.shape[0] != (count := len(expanded.names) - len(schema.intercepts)):
        besides = ("", " besides the intercept, which is never penalised", " besides the intercepts of its parts")
        raise InputError(
            f"{name} is for {values.shape[0]:,} columns, but the model has {count:,}"
            f"{besides[min(len(schema.intercepts), 2)]}. A factor has a column for each "
            "level but the first, or with all_levels=True for every level."
        )
    if expanded is not schema:
        columns = {term.name: term.columns for term in expanded.terms}
        kept = [j for term in schema.terms for j in columns[term.name][: len(term.columns)]]
        values = values[np.ix_(*[np.flatnonzero(expanded.is_slope).searchsorted(kept)] * values.ndim)]
    return _spread(values, schema.is_slope[int(schema.intercept) :])


def read_penalty(penalty: Any, schema: Schema) -> Penalty | None:
    """With its factors or its matrix written for the schema's columns."""
    if not (penalty is None or isinstance(penalty, Penalty)):
        raise InputError(
            f"penalty must be glmcore.ElasticNet(alpha), glmcore.Quadratic(P) or glmcore.Firth(), not {penalty!r:.60}."
        )
    expanded = schema.expanded
    if isinstance(penalty, ElasticNet) and (penalty.factors is not None or schema.part_formulas):
        return replace(penalty, factors=_for_columns(_factors(penalty, expanded), "factors", schema, expanded))
    if isinstance(penalty, Quadratic) and (matrix := _for_columns(penalty.P, "P", schema, expanded)) is not penalty.P:
        return replace(penalty, P=matrix)
    return penalty


def _pair(given: Any) -> tuple[Any, Any]:
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise InputError(
            "bounds must be a pair (lower, upper), or a dict from names to such pairs, with None for no bound; "
            f"not {given!r:.60}."
        )
    return given[0], given[1]


def _side(given: Any, absent: float, count: int, intercepts: tuple[int, ...] = ()) -> Floats:
    """One number leaves the intercepts free, and so does a vector that is short of them."""
    if is_named(given):
        raise InputError("To give bounds by name, use a dict from each name to a pair (lower, upper).")
    if isinstance(given, tuple | list):
        given = [absent if value is None else value for value in given]
    values = frozen_numbers(absent if given is None else given, "bounds")
    side = np.full(count, absent)
    if values.shape not in ((), (count,), (count - len(intercepts),)):
        among = ("", " with the intercept", " with the intercepts")[min(len(intercepts), 2)]
        raise InputError(
            f"A bound has shape {values.shape}, but is for {count:,} coefficients{among}."
            " Give one number, or one for each."
        )
    side[np.delete(np.arange(count), [] if values.shape == (count,) else list(intercepts))] = values
    return side


def read_bounds(bounds: Any, schema: Schema) -> Bounds | None:
    if bounds is None:
        return None
    count = len(schema.names)
    if isinstance(bounds, Mapping):
        lower, upper = np.full(count, -np.inf), np.full(count, np.inf)
        for columns, pair in _by_name(bounds, schema, "bounds"):
            low, high = _pair(pair)
            lower[columns] = _side(low, -np.inf, len(columns))
            upper[columns] = _side(high, np.inf, len(columns))
    else:
        low, high = _pair(bounds)
        are_pairs = all(isinstance(side, tuple) and len(side) == 2 for side in (low, high))
        if are_pairs and count - len(schema.intercepts) == 2:
            raise InputError(
                "These bounds could be a pair for each column, or the lower and the upper bounds. "
                "Give (lower, upper) as two lists, or a dict from names to pairs."
            )
        lower = _side(low, -np.inf, count, schema.intercepts)
        upper = _side(high, np.inf, count, schema.intercepts)
    for j in np.flatnonzero(~((lower <= upper) & (lower < np.inf) & (upper > -np.inf)))[:1]:
        raise InputError(
            f"No coefficient of {schema.names[j]!r} lies between the bounds {lower[j]:g} and {upper[j]:g}. "
            "Give the lower one first, and None for no bound."
        )
    return Bounds(lower, upper) if np.isfinite([lower, upper]).any() else None


def read_constraints(family: Family, penalty: Any, bounds: Any, schema: Schema) -> tuple[Penalty | None, Bounds | None]:
    """Both as the solver takes them. This refuses any pairing that cannot be fitted, without a pass over the rows."""
    penalty = read_penalty(penalty, schema)
    bounds = read_bounds(bounds, schema)
    if isinstance(penalty, Firth):
        check_firth(family)
        if bounds is not None:
            raise InputError("Firth's penalty cannot be combined with bounds. Leave out one of them.")
    return penalty, bounds
