"""Contrasts: the columns that stand for a factor beside an intercept. Names and signs are formulaic's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._messages import nearest
from ..._types import Floats, Indices
from ...errors import InputError
from ..expressions.summaries import Observed
from ..expressions.transforms import HIGHEST_DEGREE, orthogonal_columns, orthogonal_recurrence

_MOST_ENTRIES = 2**26  # A dense table of so many contrasts takes 512 MiB.
_MOST_OFFERED = 12  # levels in a message, which more would make hard to read
MONOTONE = {"increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class Coding:
    """A kind of contrasts and its options, as plain values."""

    kind: str = "treatment"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        """That all its coefficients must have, or 0."""
        return MONOTONE.get(self.kind, 0)

    def apply(self, levels: tuple[Any, ...], name: str) -> tuple[list[str], Indices | Floats]:
        """Each column's label, with either the levels that have an indicator or a table with a row for each level."""
        if self.kind in ("treatment", "SAS"):
            base = self.base_position(levels, name)
            kept = np.arange(len(levels) - 1)
            kept[base:] += 1
            return [f"T.{level}" for level in levels[:base] + levels[base + 1 :]], kept
        check_table_size(len(levels) ** 2, name)
        try:
            return _TABLES[self.kind](levels, **self.options)
        except ValueError as error:
            raise InputError(f"The contrasts do not suit {name}, which has {len(levels)} levels: {error}") from error

    def base_position(self, levels: tuple[Any, ...], name: str) -> int:
        base = self.options.get("base")
        if base is None:
            return len(levels) - 1 if self.kind == "SAS" else 0
        if base not in levels:
            raise InputError(
                f"The baseline {base!r} of {name} is not a level of the rows in use."
                f"{nearest(base, [level for level in levels if isinstance(level, str)])} "
                f"Choose from {', '.join(map(repr, levels[:_MOST_OFFERED]))}{', ...' * (len(levels) > _MOST_OFFERED)}."
            )
        return levels.index(base)


def check_table_size(entries: int, name: str) -> None:
    if entries > _MOST_ENTRIES:
        raise InputError(f"The contrasts of {name} need a table of {entries:,} numbers. Use treatment contrasts.")


def _sum(levels: tuple[Any, ...]) -> tuple[list[str], Floats]:
    table = np.eye(len(levels), len(levels) - 1)
    table[-1] = -1.0
    return [f"S.{level}" for level in levels[:-1]], table


def _helmert(levels: tuple[Any, ...], reverse: bool, scale: bool) -> tuple[list[str], Floats]:
    """Each level against the mean of those before it, or of those after it."""
    row = np.arange(len(levels))[:, None]
    column = np.arange(1.0, len(levels))
    table = np.where(row == column, column, -1.0 * (row < column)) / (column + 1 if scale else 1)
    return [f"H.{level}" for level in (levels[1:] if reverse else levels[:-1])], table if reverse else np.flip(table)


def _diff(levels: tuple[Any, ...], backward: bool) -> tuple[list[str], Floats]:
    """Each level against the one before it, or the one after it."""
    row = np.arange(len(levels))[:, None]
    column = np.arange(1.0, len(levels))
    table = column / len(levels) - (row < column)
    return [f"D.{level}" for level in (levels[1:] if backward else levels[:-1])], table if backward else -table


def _steps(levels: tuple[Any, ...]) -> tuple[list[str], Floats]:
    """Each level against the one before it, with the first as the baseline."""
    return [f"D.{level}" for level in levels[1:]], np.tri(len(levels))[:, 1:]


def _poly(levels: tuple[Any, ...], scores: list[float] | None) -> tuple[list[str], Floats]:
    points = np.array(range(len(levels)) if scores is None else scores, dtype=float)
    if len(set(points)) != len(levels):
        raise ValueError("give each level a score of its own.")
    if len(levels) > HIGHEST_DEGREE:
        raise ValueError("polynomials of so high a degree are inaccurate. Use poly() of a score instead.")
    labels = [{1: ".L", 2: ".Q", 3: ".C"}.get(degree, f"^{degree}") for degree in range(1, len(levels))]
    return labels, orthogonal_columns(points, *orthogonal_recurrence(Observed(points), len(levels) - 1))


def _custom(levels: tuple[Any, ...], table: list[list[float]], names: list[str]) -> tuple[list[str], Floats]:
    matrix = np.array(table, dtype=float)
    if matrix.shape != (len(levels), len(names)) or not np.isfinite(matrix).all():
        raise ValueError("give a row of finite numbers for each level in use.")
    return names, matrix


_TABLES: dict[str, Callable[..., tuple[list[str], Floats]]] = {
    "sum": _sum,
    "helmert": _helmert,
    "diff": _diff,
    "poly": _poly,
    "custom": _custom,
    **dict.fromkeys(MONOTONE, _steps),
}


def treatment(base: Any = None, *, reference: Any = None) -> Coding:
    chosen = reference if base is None else base
    return Coding("treatment", {"base": chosen.item() if isinstance(chosen, np.generic) else chosen})


def custom(contrasts: Any, names: Any = None) -> Coding:
    """A matrix with a row for each level, or a dict of named columns."""
    if isinstance(contrasts, dict):
        names = list(contrasts)
        contrasts = np.transpose(list(contrasts.values()))
    table = np.array(contrasts, dtype=float)
    table = table.reshape(len(table), -1)
    labels = range(1, table.shape[1] + 1) if names is None else names
    return Coding("custom", {"table": table.tolist(), "names": [str(label) for label in labels]})


# What a formula may write as the second argument of C(), called or not.
CONTRASTS: dict[str, Any] = {
    "contr.treatment": treatment,
    "contr.SAS": lambda base=None: Coding("SAS", treatment(base).options),
    "contr.sum": lambda: Coding("sum"),
    "contr.helmert": lambda reverse=True, scale=False: Coding("helmert", {"reverse": reverse, "scale": scale}),
    "contr.diff": lambda backward=True: Coding("diff", {"backward": backward}),
    "contr.poly": lambda scores=None: Coding("poly", {"scores": None if scores is None else [*map(float, scores)]}),
    "contr.custom": custom,
}
CONTRASTS |= {name: CONTRASTS[f"contr.{name.lower()}"] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")}
