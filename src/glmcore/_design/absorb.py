"""The argument `absorb=`, joined to X as more columns of one table."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np

from ..errors import InputError
from .arrays import read_matrix
from .columns.tables import open_table


def names_in(absorb: Any) -> tuple[str, ...] | None:
    """The columns that it names, if it does. Labels of rows repeat, or there would be nothing to fit."""
    absorb = [absorb] if isinstance(absorb, str) else absorb
    is_text = isinstance(absorb, list | tuple) and all(isinstance(name, str) for name in absorb)
    return tuple(absorb) if is_text and len(set(absorb)) == len(absorb) else None


def _factors(absorb: Any) -> dict[str, Any]:
    if (table := open_table(absorb, "absorb")) is not None:
        return table.as_dict()
    if isinstance(absorb, np.ndarray) and absorb.ndim == 2:
        absorb = list(absorb.T)
    is_several = isinstance(absorb, list | tuple) and isinstance(absorb[0], Sized) and not isinstance(absorb[0], str)
    vectors = absorb if is_several else [absorb]
    names = [getattr(vector, "name", None) for vector in vectors]
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        names = [f"a{k}" for k in range(len(vectors))]
    return dict(zip(map(str, names), vectors, strict=True))


def with_absorbed(X: Any, absorb: Any) -> tuple[Any, tuple[str, ...]]:
    """A table of X's columns and the factors, and the names of the factors in it.

    `absorb` is a table, a matrix, a vector or a list of vectors; or it names columns of X, which are then no terms.
    """
    names = names_in(absorb)
    if absorb is None or names == ():
        return X, ()
    table = open_table(X, "X")
    if names is not None:
        if table is None:
            raise InputError(f"absorb={absorb!r:.60} names columns, but X is not a table. Give an array of labels.")
        table.require(names)
        return X, names
    factors = _factors(absorb)
    if table is not None:
        columns = table.as_dict()
    else:
        matrix = np.empty((0, 0)) if X is None else read_matrix(X)
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()  # Partialling out fills it anyway.
        columns = {f"x{j}": column for j, column in enumerate(matrix.T)}
    for name in factors.keys() & columns.keys():
        raise InputError(f"X and absorb both have a column {name!r}. The factor would explain it: drop it from X.")
    return columns | factors, tuple(factors)
