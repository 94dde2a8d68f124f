"""Penalties on the coefficients, given to a fitting function as `penalty=`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from ._messages import labels_in
from ._sparse import check_sparse
from ._types import Floats
from .errors import InputError

__all__ = ["ElasticNet", "Firth", "Quadratic"]

ROUNDING = 1e-6  # of an entry of P beside its diagonal ones, as single precision leaves
MOST_COUPLED = 25_000  # columns. They make a dense matrix, which is 5 GB at that size.


class Penalty:
    """What `penalty=` takes."""


def frozen_numbers(values: Any, name: str) -> Floats:
    """A copy that cannot be written to."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be real numbers: {error}.") from error
    numbers.flags.writeable = False
    return numbers


def read_strengths(values: Any, name: str) -> Floats:
    numbers = frozen_numbers(values, name)
    if numbers.ndim != 1:
        raise InputError(f"{name} must be a vector, but its shape is {numbers.shape}.")
    if len(bad := np.flatnonzero(~((numbers >= 0) & (numbers < inf)))):
        raise InputError(f"{name} is {numbers[bad[0]]} at position {bad[0]}. Each must be finite, and 0 or more.")
    return numbers


def _check_flags(penalty: Penalty, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(penalty, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}.")


@dataclass(frozen=True, eq=False)
class ElasticNet(Penalty):
    """Minimise deviance / (2 sum(w)) + alpha sum(factors (l1_ratio |b| + (1 - l1_ratio) b^2 / 2)).

    The intercept is free. `factors` has a number for each other column, or maps names of columns or terms to
    numbers; they are 1 by default, and 0 frees a column. `standardize` penalises each coefficient as if its column
    had a weighted standard deviation of 1. With `all_levels`, only a free factor leaves a level out as its baseline.
    """

    alpha: float
    l1_ratio: float = 1.0
    _: KW_ONLY
    factors: Any = None
    standardize: bool = False
    all_levels: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 <= self.alpha < inf):
            raise InputError(f"alpha must be one finite number, 0 or more, not {self.alpha!r}. fit_path takes several.")
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise InputError(f"l1_ratio must lie between 0 (ridge) and 1 (lasso), not {self.l1_ratio!r}.")
        _check_flags(self, "standardize", "all_levels")
        object.__setattr__(self, "alpha", float(self.alpha))
        object.__setattr__(self, "l1_ratio", float(self.l1_ratio))
        if is_named(self.factors):
            named = dict(self.factors)
            numbers = read_strengths(list(named.values()), "factors").tolist()
            object.__setattr__(self, "factors", dict(zip(named, numbers, strict=True)))
        elif self.factors is not None:
            object.__setattr__(self, "factors", read_strengths(self.factors, "factors"))


def is_named(values: Any) -> bool:
    """Whether these are a mapping, or a series that is labelled by text."""
    return isinstance(values, Mapping) or (hasattr(values, "keys") and any(isinstance(k, str) for k in values.keys()))  # noqa: SIM118


@dataclass(frozen=True, eq=False)
class Quadratic(Penalty):
    """Minimise deviance / (2 sum(w)) + b'Pb / 2, where b leaves out the intercept.

    P is a positive semidefinite matrix, dense or sparse, or a vector that holds its diagonal.
    """

    P: Any
    _: KW_ONLY
    all_levels: bool = False
    _labels: list[tuple[str, ...]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        _check_flags(self, "all_levels")
        object.__setattr__(self, "_labels", labels_in(self.P))
        object.__setattr__(self, "P", _read_matrix(self.P))


def _read_matrix(given: Any) -> Any:
    """A diagonal matrix becomes a vector, and a sparse one stays so: a factor with many levels then costs little."""
    if hasattr(given, "toarray"):
        check_sparse(given, "P")
    if hasattr(given, "toarray") and given.ndim == 2:
        from scipy.sparse import csr_array

        matrix: Any = csr_array(given, copy=True)
        matrix.data = frozen_numbers(matrix.data, "P").copy()
    else:
        matrix = frozen_numbers(given.toarray() if hasattr(given, "toarray") else given, "P")
    if matrix.ndim == 1:
        return read_strengths(matrix, "The diagonal of P")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"P must be a square matrix, or a vector that holds its diagonal, not of shape {matrix.shape}."
        )
    diagonal = read_strengths(matrix.diagonal(), "The diagonal of P")
    rows, columns = matrix.nonzero()
    if not len(coupled := np.union1d(rows[rows != columns], columns[rows != columns])):
        return diagonal
    if len(coupled) > MOST_COUPLED:
        raise InputError(f"P has entries off its diagonal in {len(coupled):,} columns. The limit is {MOST_COUPLED:,}.")
    block = matrix[coupled][:, coupled]
    _check_semidefinite(block if isinstance(block, np.ndarray) else block.toarray())
    symmetric = (matrix + matrix.T) / 2
    return frozen_numbers(symmetric, "P") if isinstance(symmetric, np.ndarray) else symmetric


def _check_semidefinite(matrix: Floats) -> None:
    if not np.isfinite(matrix).all():
        raise InputError("P holds NaN or infinity. Every entry must be finite.")
    limit = np.outer(np.sqrt(matrix.diagonal()), np.sqrt(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > ROUNDING * limit).any():
        raise InputError("P is not symmetric. Give (P + P.T) / 2, or D.T @ D for a matrix of differences D.")
    scaled = matrix / np.where(limit > 0, limit, 1.0)
    if (matrix[limit == 0] != 0).any() or np.linalg.eigvalsh(scaled)[0] < -ROUNDING:
        raise InputError("P has a negative eigenvalue, so it would reward large coefficients. It must be semidefinite.")


@dataclass(frozen=True)
class Firth(Penalty):
    """Maximise the log-likelihood plus log det(X'WX) / 2, the log of Jeffreys's prior.

    For binomial and Poisson models. The estimates are finite even under separation, and with the canonical link
    their bias of order 1 / n is removed (Firth 1993).
    """
