"""Reading `cv` as folds."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._design.blocks import Rows
from .._design.schema import Prepared
from .._messages import check_indexes
from .._types import Indices, Mask
from ..errors import InputError
from ..families import Family


class Fold(NamedTuple):
    training: Mask
    held_out: Mask


def _dealt(count: int, rows: Rows, live: Mask, groups: Indices | None, by_class: bool, rng: Any) -> Indices:
    """A fold for each live row. Each gets a like share of every class, or else whole groups."""
    units = int(np.count_nonzero(live) if groups is None else groups.max() + 1)
    if not 2 <= count <= units:
        raise InputError(f"cv is {count}, but it must lie between 2 and {units:,}, the number of rows or groups.")
    order = rng.permutation(units)
    if groups is not None:
        order = order[np.argsort(-np.bincount(groups)[order], kind="stable")]
    elif by_class and rows.y is not None and rows.y.ndim == 1:
        order = order[np.argsort(rows.y[live][order], kind="stable")]
    folds = np.empty(units, np.intp)
    folds[order] = np.arange(units) % count
    return folds if groups is None else folds[groups]


def _mask(positions: Any, n: int) -> Mask:
    positions = np.asarray(positions)
    if positions.dtype == bool and positions.shape == (n,):
        return np.asarray(positions)
    if positions.ndim != 1 or positions.dtype.kind not in "iu" or ((positions < 0) | (positions >= n)).any():
        raise InputError(f"Each split of cv must be a pair of arrays of row positions, from 0 to {n - 1:,}.")
    mask = np.zeros(n, bool)
    mask[positions] = True
    if np.count_nonzero(mask) < len(positions):
        raise InputError("A split of cv lists a row twice. Give each at most once.")
    return mask


def _is_splits(cv: Any) -> bool:
    if isinstance(cv, list | tuple):
        return bool(cv) and isinstance(cv[0], list | tuple) and len(cv[0]) == 2
    return hasattr(cv, "__next__")


def _splits_of(splitter: Any, rows: Rows, live: Mask, groups: Indices | None) -> Any:
    """A row without weight may hold anything, so the splitter sees a live row's response and group in its place."""
    assert rows.y is not None
    y = np.where(live, rows.y.T, rows.y[live.argmax(), ..., None]).T
    return splitter.split(np.zeros((len(live), 1)), y, None if groups is None else _spread(groups, live).clip(0))


def _spread(labels: Indices, live: Mask) -> Indices:
    """The labels of the live rows, with -1 for the others."""
    spread = np.full(len(live), -1)
    spread[live] = labels
    return spread


def _check_folds(folds: list[Fold]) -> list[Fold]:
    if not folds or not all(fold.training.any() and fold.held_out.any() for fold in folds):
        raise InputError("cv must give folds that each have some rows of positive weight to fit, and some to hold out.")
    if any((fold.training & fold.held_out).any() for fold in folds):
        raise InputError("A split of cv holds out rows that it also fits. Give training and test rows that are apart.")
    return folds


def read_folds(cv: Any, groups: Any, rng: Any, prepared: Prepared, family: Family) -> list[Fold]:
    """`cv` is a number of folds, a fold's label for each row or a column of those, a splitter, or its splits."""
    from .._data.cluster_ids import read_ids

    check_indexes({"cv": cv, "groups": groups}, prepared.index)
    rows = prepared.rows
    live = rows.total_weights() > 0
    codes = None if groups is None else read_ids(groups, "groups", prepared, np.flatnonzero(live))
    is_splitter = hasattr(cv, "get_n_splits")
    if isinstance(cv, bool | float) or (codes is not None and not (is_splitter or isinstance(cv, Integral))):
        raise InputError("cv must be a number of folds or a splitter; or, without groups, a label for each row.")
    if is_splitter or _is_splits(cv):
        splits = _splits_of(cv, rows, live, codes) if is_splitter else cv
        n = len(live)
        return _check_folds([Fold(_mask(train, n) & live, _mask(test, n) & live) for train, test in splits])
    if isinstance(cv, Integral):
        labels = _spread(_dealt(int(cv), rows, live, codes, family.response != "number", rng), live)
    else:
        labels = _spread(read_ids(cv, "cv", prepared, np.flatnonzero(live)), live)
    return _check_folds([Fold(live & (labels != k), labels == k) for k in range(labels.max() + 1)])
