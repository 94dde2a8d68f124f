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
from .._diagnose.rank import TINY, plain_rows
from .._diagnose.shape import middle_eta, middle_gap
from .._kernel import kernel
from .._types import Floats, Mask
from ..families import Family
from .problem import Problem

MOST_PROGRAMMES = 200  # Each adds the rows that the last one left nearest to an edge, and a few are usual.
LEAST_GAP = 1e-7  # beside the mean's: the programme's own tolerance, so that less proves no valid start
PROGRAMME_ROWS = 200  # that join a programme from a piece at a time,
ROWS_A_COLUMN = 4  # with so many more for each column, since as many rows as columns can bind
TOWARDS_MEAN = 0.2  # of the way, for a response that is no valid mean
EXTREME_WEIGHT = 1e150  # This and its reciprocal can still be squared.
GLANCE_STRIDE = 64  # rows. A glance at so few gives a bound that spares sorting the rest.
GLANCE_SHARE = 4  # The bound keeps a quarter of the wanted number in the glance, and so ample in all the rows.
BOUND_SLACK = 1e-9  # relative, so that rounding does not drop the rows at that bound


class Target(Enum):
    """The eta that a start aims at."""

    MEAN = auto()  # the mean response's, by least squares
    RESPONSE = auto()  # each row's own
    WEIGHTED_RESPONSE = auto()  # the same, weighted by the information there: R's first step
    VALID = auto()  # any that is well inside the edges


def constant_target(eta: float, piece: Piece) -> Rows:
    """The weights are left out, since a light row must be as valid as a heavy one."""
    rows = piece.rows
    return replace(rows, y=np.broadcast_to(eta, piece.data.n), weights=rows.total_weights() > 0, freq_weights=None)


def _response_target(family: Family, middle: float, weighted: bool, piece: Piece) -> Rows:
    rows = piece.rows
    model = family._model
    low, high = model.means
    assert rows.y is not None
    y = rows.y.astype(float)
    mean = float(np.ravel(family.link.inverse(np.array([middle])))[0])
    y = np.where((y <= low) | (y >= high), (1 - TOWARDS_MEAN) * y.clip(low, high) + TOWARDS_MEAN * mean, y)
    eta = np.asarray(family.link(y), dtype=float)
    eta = np.where(np.isfinite(eta), eta, middle)
    if weighted:
        information = np.nan_to_num(piece.row_values(model, kernel.ROW_EXPECTED, eta), nan=1.0)
        information = information.clip(1 / EXTREME_WEIGHT, EXTREME_WEIGHT)
        rows = replace(rows, weights=information if rows.weights is None else information * rows.weights)
    return replace(rows, y=eta)


def regression_target(problem: Problem, target: Target) -> Callable[[Piece], Rows]:
    """Changes a piece's response to the eta that a least-squares start should aim at."""
    middle = middle_eta(problem.family, problem.survey)
    if target is Target.MEAN:
        return partial(constant_target, middle)
    return partial(_response_target, problem.family, middle, target is Target.WEIGHTED_RESPONSE)


class Nearest(NamedTuple):
    """Some rows that are near an edge."""

    rows: Any  # of the centred design, as CSR
    y: Floats
    sides: Floats  # 1 at the lower edge and -1 at the upper
    gaps: Floats  # negative beyond it


def nearest_rows(piece: Piece, eta: Floats, etas: tuple[float, float], most: int, below: float = np.inf) -> Nearest:
    """Up to `most` live rows with distinct gaps below that, least first. `eta` is overwritten; NaN leaves a row out."""
    low, high = etas
    rows = piece.rows
    assert rows.y is not None
    if not (rows.weights is None and rows.freq_weights is None):
        eta[~(rows.total_weights() > 0)] = np.nan
    few = eta[::GLANCE_STRIDE]
    if len(few) > most:
        bound = np.partition(np.minimum(few - low, high - few), most // GLANCE_SHARE)[most // GLANCE_SHARE]
        below = min(below, bound + BOUND_SLACK * (abs(bound) + np.nanmax(np.abs(few), initial=TINY)))
    chosen = np.flatnonzero((low > -np.inf and eta < low + below) | (high < np.inf and eta > high - below))
    gaps = np.minimum(eta[chosen] - low, high - eta[chosen])
    order = np.unique(gaps, return_index=True)[1][:most]
    chosen = chosen[order]
    gaps = gaps[order]
    sides = np.where(eta[chosen] - low <= high - eta[chosen], 1.0, -1.0)
    return Nearest(plain_rows(piece, chosen) if len(chosen) else None, rows.y[chosen].astype(float), sides, gaps)


def _nearest_at(plain: Floats, etas: tuple[float, float], piece: Piece) -> list[Nearest]:
    near = nearest_rows(piece, piece.predict(plain, offset=True), etas, PROGRAMME_ROWS + ROWS_A_COLUMN * len(plain))
    return [near] if len(near.gaps) else []


def feasible_start(problem: Problem, basis: Basis, free: Mask) -> Floats | None:
    """Plain coefficients that keep every row as far from the edges as the mean response is, or as far as they can."""
    from scipy import sparse
    from scipy.optimize import linprog

    etas = problem.family._model.etas
    unit = middle_gap(problem.family, problem.survey)
    plain = np.zeros(len(free))
    least = np.inf
    found = []
    gaps = []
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
        plain[free] = result.x[:-1] * scale * unit
        least = result.x[-1]
    return None
