"""The argument `absorb=`, joined to X as more columns of one table."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from .._messages import listed
from ..errors import InputError
from ..families import Family
from .arrays import read_matrix
from .columns.tables import open_table, require_table


def names_in(absorb: Any) -> tuple[str, ...] | None:
    """The columns that it names, if it does. Labels of rows repeat, or there would be nothing to fit."""
    absorb = [absorb] if isinstance(absorb, str) else absorb
    is_text = isinstance(absorb, list | tuple) and all(isinstance(name, str) for name in absorb)
    return tuple(absorb) if is_text and len(set(absorb)) == len(absorb) else None


def _are_vectors(absorb: Any) -> bool:
    return isinstance(absorb, list | tuple) and isinstance(absorb[0], Sized) and not isinstance(absorb[0], str)


def for_chunks(absorb: Any) -> Any:
    """The argument in a form that can be cut into rows."""
    return np.stack(absorb, axis=1) if _are_vectors(absorb) else absorb


def _factors(absorb: Any) -> dict[str, Any]:
    if (table := open_table(absorb, "absorb")) is not None:
        return table.as_dict()
    if np.isscalar(absorb):
        raise InputError(f"absorb={absorb!r:.60} is one value. Give a label for each row, or the name of a column.")
    if isinstance(absorb, np.ndarray) and absorb.ndim == 2:
        absorb = list(absorb.T)
    vectors = absorb if _are_vectors(absorb) else [absorb]
    names = [getattr(vector, "name", None) for vector in vectors]
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        names = [f"a{k}" for k in range(len(vectors))]
    return dict(zip(map(str, names), vectors, strict=True))


def _columns(X: Any) -> dict[str, Any]:
    if (table := open_table(X, "X")) is not None:
        return table.as_dict()
    matrix = np.empty((0, 0)) if X is None else read_matrix(X)
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()  # Partialling out fills it anyway.
    return {f"x{j}": column for j, column in enumerate(matrix.T)}


def check_absorb(absorb: Any, family: Family) -> None:
    """Before the columns are joined, since those of a likelihood in parts have no place for the factors."""
    if len(family.parts) > 1 and absorb is not None and names_in(absorb) != ():
        family._require_one_mean("A model with absorbed factors", "Give them as columns of X.")


def with_absorbed(X: Any, absorb: Any) -> tuple[Any, tuple[str, ...]]:
    """A table of X's columns and the factors, and the names of the factors in it.

    `absorb` is a table, a matrix, a vector or a list of vectors; or it names columns of X, which are then no terms.
    """
    names = names_in(absorb)
    if absorb is None or names == ():
        return X, ()
    if names is not None:
        if (table := open_table(X, "X")) is None:
            raise InputError(f"absorb={absorb!r:.60} names columns, but X is not a table. Give an array of labels.")
        table.require(names)
        return X, names
    factors = _factors(absorb)
    columns = _columns(X)
    for name in factors.keys() & columns.keys():
        raise InputError(f"X and absorb both have a column {name!r}. The factor would explain it: drop it from X.")
    return columns | factors, tuple(factors)


def with_new_absorbed(X: Any, absorb: Any, fitted: Sequence[str]) -> dict[str, Any]:
    """A table of new rows, with the factors under the names that the fit gave them. Other names go by position."""
    columns = _columns(X)
    names = names_in(absorb)
    is_named = names is not None and (isinstance(absorb, str) or columns.keys() >= set(names))
    if names is not None and is_named:
        require_table(X, "X").require(names)
        factors = {name: columns[name] for name in names}
    else:
        factors = _factors(absorb)
    if factors.keys() >= set(fitted):
        return columns | {name: factors[name] for name in fitted}
    is_misplaced = any(new in fitted and new != old for new, old in zip(factors, fitted, strict=False))
    if len(factors) != len(fitted) or is_misplaced:
        raise InputError(f"absorb= has {listed(factors)}, but the model absorbs {listed(fitted)}.")
    return columns | dict(zip(fitted, factors.values(), strict=True))
