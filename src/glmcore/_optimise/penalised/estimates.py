"""The estimate that a descent has reached, with its degrees of freedom but no covariance."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..._data.piece import Piece
from ..._design.blocks import dense_matrix, row_chunks
from ..._kernel import kernel
from ..._linalg.symmetric import Symmetric
from ..._types import Floats, Indices, Mask
from ...families import Family
from ...penalties import ElasticNet, Penalty
from ..estimate import Estimate, Penalised, no_inverse
from ..plain import estimate_at
from ..run import Shrinkage
from .descent import LARGEST_MATRIX, Descent
from .screening import LONGER_FOR_PRODUCTS
from .symmetric import against_baseline

JITTERS = (1e-14, 1e-11, 1e-8)  # relative additions to a diagonal, for a ridge that is lost in its rounding

_SHRUNK = (
    "There are no standard errors, tests or intervals, since an elastic net biases the coefficients by an unknown "
    "amount. For those, refit the chosen columns without a penalty on other rows, or use a Quadratic penalty."
)
_AT_BOUND = (
    "There are no standard errors, tests or intervals, since an estimate that lies on a bound is not normally "
    "distributed. For those, fix the coefficients that are at a bound, by giving each two equal bounds."
)
_ON_EDGE = "There are no standard errors, tests or intervals, since the fit lies on the edge of the valid means."


def _label(penalty: Penalty | None) -> str:
    if not isinstance(penalty, ElasticNet):
        return "quadratic" if penalty else "none"
    name = {0.0: "ridge", 1.0: "lasso"}.get(penalty.l1_ratio, f"elastic net, l1_ratio {penalty.l1_ratio:g}")
    return f"{name}, alpha {penalty.alpha:.6g}{', on standardised columns' * penalty.standardize}"


@lru_cache(maxsize=1)
def _no_errors(count: int) -> Floats:
    """It takes no memory, and the stages of a path share it."""
    return np.broadcast_to(np.nan, count)


def without_covariance(descent: Descent, sums: Floats, penalty: Penalty | None, df: float | None = None) -> Estimate:
    """The sums are over the working set. Their matrix is read only if `df` is not given."""
    label = _label(penalty)
    if held := int(descent.terms.at_bound(descent.working).sum()):
        label += f"; {held:,} coefficient{'s' * (held > 1)} at a bound"
    is_on_edge = descent.barrier and held == descent.terms.is_fixed.sum()
    withheld = _SHRUNK if isinstance(penalty, ElasticNet) else _ON_EDGE if is_on_edge else _AT_BOUND
    finite = descent.basis.to_caller(descent.working)
    errors = _no_errors(len(finite))
    estimate = estimate_at(descent, sums, descent.fingerprint or 0, finite, errors, no_inverse(), bool(descent.barrier))
    estimate.penalised = Penalised(label, _degrees_of_freedom(descent, sums) if df is None else df, withheld)
    return against_baseline(estimate) if descent.is_symmetric else estimate


def _degrees_of_freedom(descent: Descent, sums: Floats) -> float:
    """The trace of the hat matrix over the coefficients that would follow a small change in the data
    (Zou, Hastie and Tibshirani 2007)."""
    terms = descent.terms
    working = descent.working
    narrow = descent.narrow
    active = ((working != 0) | (terms.l1 == 0)) & ~terms.at_bound(working)
    active &= True if descent.aliasing is None else ~descent.aliasing.columns
    if descent.is_symmetric:  # without a ridge, a column in every class has one degree of freedom fewer than that
        width = len(descent.unpenalised)
        is_redundant = active.reshape(-1, width).all(axis=0) & (terms.l2[:width] == 0)
        active[:width] &= ~is_redundant & (True if descent.free is None else descent.free[:width])
    if not terms.l2[active].any() and terms.quadratic is None:
        return float(np.count_nonzero(active))
    if descent.matrix_free is not None:
        source = descent.problem.source
        basis = descent.basis
        is_plain = basis.layout.is_plain and basis.direction is None
        if not (source.is_at_hand and is_plain and source.n**2 <= LARGEST_MATRIX):
            return np.nan
        return _hat_trace(source.sample(basis), descent.problem.family, working, active, terms.l2)
    solved = (active if descent.free is None else active & descent.free)[narrow.positions]
    lost = _shrunk_away(narrow.piece.matrix_of(sums), solved, terms.on(narrow.positions, narrow.piece))
    return float(np.count_nonzero(active) - lost)


def _shrunk_away(information: Symmetric, active: Mask, shrinkage: Shrinkage) -> float:
    """tr((H + Q)^-1 Q) over the active coefficients."""
    assert shrinkage.l2 is not None
    everything = np.arange(len(active))
    total = information.like(information.values + (0 if shrinkage.quadratic is None else shrinkage.quadratic.values))
    total.values[total.places(everything, everything)] += shrinkage.l2
    is_free = np.isin(np.arange(total.size), total.slots[active])
    for jitter in JITTERS:
        if (factor := kernel.Factorisation(total, is_free, jitter)).is_definite:
            return shrinkage.trace_with(total.like(factor.invert()))
    return np.nan


def _hat_trace(piece: Piece, family: Family, working: Floats, active: Mask, l2: Floats) -> float:
    """By way of the rows' products: with Z = W^1/2 X L2^-1/2 for the shrunk columns, less its regression on the
    others, the trace is their number plus tr((ZZ' + I)^-1 ZZ'). For one predictor."""
    weights = piece.rows.total_weights()
    eta = piece.predict(working, offset=True)
    live = np.flatnonzero(weights > 0)
    roots = np.sqrt((weights * piece.row_values(family._model, kernel.ROW_EXPECTED, eta))[live])[:, None]

    def columns(chosen: Indices) -> Floats:
        return np.asarray(roots * (dense_matrix(piece.rows.design.select(chosen))[live] - piece.data.centre[chosen]))

    shrunk = np.flatnonzero(active & (l2 > 0))
    gram = np.zeros((len(live), len(live)))
    others = np.linalg.qr(columns(np.flatnonzero(active & (l2 == 0))))[0]
    for part in row_chunks(len(shrunk), piece.data.n // LONGER_FOR_PRODUCTS):
        scaled = columns(shrunk[part]) / np.sqrt(l2[shrunk[part]])
        scaled -= others @ (others.T @ scaled)
        gram += scaled @ scaled.T
    values = np.linalg.eigvalsh(gram).clip(0)
    return float(others.shape[1] + (values / (1 + values)).sum())
