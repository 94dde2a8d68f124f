"""The arguments `zero=`, `hurdle=` and `dispersion=` of `fit`, joined to X as more columns of one table.

A part's column z is called `zero.z` there, so it is never taken for a column of X.
"""

from __future__ import annotations

from collections.abc import Mapping, Sized
from math import prod
from typing import Any

import numpy as np

from .._messages import check_indexes, listed
from ..errors import InputError
from .arrays import read_matrix
from .columns.tables import open_table
from .schema import Schema

MOST_WRITTEN_OUT = 2**27  # values of a sparse matrix, which then take a gigabyte


def with_columns(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that are more than "~ 1"."""
    for part, given in parts.items():
        if isinstance(given, str) and "".join(given.split()) not in ("~1", "1"):
            raise InputError(
                f"{part}={given!r:.60} is a formula, and only glm takes those. Give a matrix, a table or '~ 1'."
            )
    return {part: given for part, given in parts.items() if not (given is None or isinstance(given, str))}


def check_can_be_cut(parts: Mapping[str, Any]) -> None:
    """Those `with_columns`, beside an X that comes in pieces."""
    for part, given in parts.items():
        if isinstance(given, Mapping) or not isinstance(given, Sized):
            raise InputError(
                f"X comes in pieces, and {part}=, a {type(given).__name__}, cannot be cut to match. Give an array or "
                "a data frame, in memory or on Dask beside X; or put all columns in one table, and use glm."
            )


def _columns(given: Any, title: str) -> tuple[dict[str, Any], int]:
    """Views of the columns under their names, and their length."""
    if (table := open_table(given, title)) is not None:
        return table.as_dict(), table.n
    if np.isscalar(given):
        raise InputError(f"{title}={given!r:.60} is one value. Give a matrix, a table or '~ 1'.")
    matrix = read_matrix(given, title)
    if not isinstance(matrix, np.ndarray):
        if prod(matrix.shape) > MOST_WRITTEN_OUT:
            raise InputError(
                f"{title} is sparse, and too large to write out beside the columns of another part. "
                "Give a table, whose factors take no such room."
            )
        matrix = matrix.toarray()
    return {f"x{j}": column for j, column in enumerate(matrix.T)}, len(matrix)


def _joined(X: Any, parts: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The columns of X and of each part, which have been found to be of the same rows."""
    arguments = dict(parts) if X is None else {"X": X, **parts}
    check_indexes(arguments)
    found = {title: _columns(given, title) for title, given in arguments.items()}
    lead = next(iter(found))
    for title, (_, n) in found.items():
        if n != found[lead][1]:
            raise InputError(f"{title} has {n:,} rows, but {lead} has {found[lead][1]:,}. Give them the same rows.")
    return {} if X is None else found["X"][0], {part: found[part][0] for part in parts}


def with_part_columns(X: Any, parts: Mapping[str, Any], later: tuple[str, ...]) -> Any:
    """X, with the columns of any of the `later` parts of the likelihood that have some."""
    if later and (table := open_table(X, "X")) is not None:
        prefixes = tuple(f"{part}." for part in later)
        for name in (name for name in table.names if name.startswith(prefixes)):
            raise InputError(f"X has a column {name!r}, named as another part's coefficients are. Rename it.")
    if not (parts := with_columns(parts)):
        return X
    own, others = _joined(X, parts)
    joined = own | {f"{part}.{name}": column for part, each in others.items() for name, column in each.items()}
    return joined or X


def part_variables(schema: Schema) -> dict[str, list[str]]:
    """The columns that each part's argument of `fit` had, if the model reads any."""
    names = [] if schema.has_formula else [each.name for each in schema.variables]
    own = {
        part: [name.removeprefix(f"{part}.") for name in names if name.startswith(f"{part}.")]
        for part in schema.part_formulas
    }
    return {part: columns for part, columns in own.items() if columns}


def new_part_columns(X: Any, parts: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Those of a prediction's arguments, of which any may be None, that have columns for the model to read."""
    if all(given is None for given in parts.values()):
        return {}
    for part in (part for part, given in parts.items() if given is not None and part not in schema.part_formulas):
        raise InputError(f"The model was fitted without {part}=, so it takes none.")
    fitted = part_variables(schema)
    parts = with_columns(parts)
    for part in parts:
        if schema.has_formula:
            raise InputError(f"The model has a formula, so it finds all of its columns in X, and takes no {part}=.")
        if X is None and len(schema.variables) > sum(map(len, fitted.values())):
            raise InputError(f"{part}= is for new rows, so it needs their X too.")
    return {part: given for part, given in parts.items() if part in fitted}


def with_new_parts(X: Any, parts: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """A table of new rows, with the `new_part_columns` under the names that the fit gave them."""
    fitted = part_variables(schema)
    columns, others = _joined(X, parts)
    prefixes = tuple(f"{part}." for part in fitted)
    names = [each.name for each in schema.variables if not each.name.startswith(prefixes)]
    columns = _as_fitted(columns, names, "X", X)
    for part, own in others.items():
        own = _as_fitted(own, fitted[part], part, parts[part])
        columns |= {f"{part}.{name}": own[name] for name in fitted[part]}
    return columns


def _as_fitted(columns: dict[str, Any], names: list[str], title: str, given: Any) -> dict[str, Any]:
    """An argument's columns under the fit's names. They go by position if it is a matrix now, or was one then."""
    if open_table(given, title) is not None:
        if not (lacking := [name for name in names if name not in columns]):
            return columns
        if names != [f"x{j}" for j in range(len(names))]:
            raise InputError(f"{title} has no column {lacking[0]!r}. Its columns are {listed(columns)}.")
    if len(columns) != len(names):
        raise InputError(f"{title} has {len(columns)} columns, but the model was fitted to {len(names)}.")
    return dict(zip(names, columns.values(), strict=True))
