"""Coefficients to start from, when the intercept alone will not do, and the rows that limit them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._design.blocks import Rows
from .._diagnose.rank import plain_rows
from .._diagnose.shape import middle_eta, middle_gap
from .._kernel import kernel
from .._types import Floats, Mask
from ..families import Family
from .problem import Problem

MOST_PROGRAMMES = 200  # Each adds the rows that the last one left nearest to an edge, and a few are usual.
LEAST_GAP = 1e-7  # beside the mean's: the programme's own tolerance, so that less proves no valid start


class Target(Enum):
    """The eta that a start aims at."""

    MEAN = auto()  # the mean response's, by least squares
    RESPONSE = auto()  # each row's own
    WEIGHTED_RESPONSE = auto()  # the same, weighted by the information there: R's first step
    VALID = auto()  # any that is well inside the edges


def _constant_target(eta: float, piece: Piece) -> Rows:
    """The weights are left out, since a light row must be as valid as a heavy one."""
    rows = piece.rows
    return replace(rows, y=np.broadcast_to(eta, piece.data.n), weights=rows.total_weights() > 0, freq_weights=None)


def _response_target(family: Family, middle: float, weighted: bool, piece: Piece) -> Rows:
    rows, model, (low, high) = piece.rows, family._model, family._model.means
    assert rows.y is not None
    y, mean = rows.y.astype(float), float(np.ravel(family.link.inverse(np.array([middle])))[0])
    y = np.where(y <= low, 0.8 * low + 0.2 * mean, np.where(y >= high, 0.8 * high + 0.2 * mean, y))
    eta = np.asarray(family.link(y), dtype=float)
    eta = np.where(np.isfinite(eta), eta, middle)
    if weighted:
        information = np.nan_to_num(piece.row_values(model, kernel.ROW_EXPECTED, eta), nan=1.0).clip(1e-150, 1e150)
        rows = replace(rows, weights=information if rows.weights is None else information * rows.weights)
    return replace(rows, y=eta)


def regression_target(problem: Problem, target: Target) -> Callable[[Piece], Rows]:
    """Changes a piece's response to the eta that a least-squares start should aim at."""
    middle = middle_eta(problem.family, problem.survey)
    if target is Target.MEAN:
        return partial(_constant_target, middle)
    return partial(_response_target, problem.family, middle, target is Target.WEIGHTED_RESPONSE)


class Nearest(NamedTuple):
    """Some rows that are near an edge."""

    rows: Any  # of the centred design, as CSR
    y: Floats
    sides: Floats  # 1 at the lower edge and -1 at the upper
    gaps: Floats  # negative beyond it


def nearest_rows(piece: Piece, eta: Floats, etas: tuple[float, float], most: int, below: float = np.inf) -> Nearest:
    """Up to `most` live rows with distinct gaps below that, least first. `eta` is overwritten; NaN leaves a row out."""
    (low, high), rows = etas, piece.rows
    assert rows.y is not None
    if not (rows.weights is None and rows.freq_weights is None):
        eta[~(rows.total_weights() > 0)] = np.nan
    if len(few := eta[::64]) > most:  # these give a bound that spares sorting the rest
        bound = np.partition(np.minimum(few - low, high - few), most // 4)[most // 4]
        below = min(below, bound + 1e-9 * (abs(bound) + np.nanmax(np.abs(few), initial=1e-300)))
    chosen = np.flatnonzero((low > -np.inf and eta < low + below) | (high < np.inf and eta > high - below))
    gaps = np.minimum(eta[chosen] - low, high - eta[chosen])
    order = np.unique(gaps, return_index=True)[1][:most]
    chosen, gaps = chosen[order], gaps[order]
    sides = np.where(eta[chosen] - low <= high - eta[chosen], 1.0, -1.0)
    return Nearest(plain_rows(piece, chosen) if len(chosen) else None, rows.y[chosen].astype(float), sides, gaps)


def _nearest_at(plain: Floats, etas: tuple[float, float], piece: Piece) -> list[Nearest]:
    near = nearest_rows(piece, piece.predict(plain, offset=True), etas, 200 + 4 * len(plain))
    return [near] if len(near.gaps) else []


def feasible_start(problem: Problem, basis: Basis, free: Mask) -> Floats | None:
    """Plain coefficients that keep every row as far from the edges as the mean response is, or as far as they can."""
    from scipy import sparse
    from scipy.optimize import linprog

    etas = problem.family._model.etas
    unit = middle_gap(problem.family, problem.survey)
    plain, least, found, gaps = np.zeros(len(free)), np.inf, [], []
    for _ in range(MOST_PROGRAMMES):
        nearest = problem.source.reduce(basis, partial(_nearest_at, plain, etas))
        if all(near.gaps[0] > least * unit / 2 for near in nearest):
            return plain
        for near in nearest:
            found.append(sparse.csr_array(near.rows.multiply(near.sides[:, None])))
            gaps.append(near.gaps - found[-1] @ plain)  # at coefficients of 0
        rows = sparse.vstack(found, format="csr")[:, free]
        sizes = abs(rows).max(axis=0).toarray().ravel()
        scale = 1 / np.where(sizes > 0, sizes, 1.0)
        system: Any = sparse.hstack([-rows.multiply(scale), sparse.csr_array(np.ones((rows.shape[0], 1)))])
        result = linprog(  # maximise the least gap, in units of the mean's
            np.r_[np.zeros(len(scale)), -1],
            system,
            np.concatenate(gaps) / unit,
            bounds=[(None, None)] * len(scale) + [(None, 1)],
        )
        if result.x is None or result.x[-1] < LEAST_GAP:
            return None
        plain[free], least = result.x[:-1] * scale * unit, result.x[-1]
    return None
