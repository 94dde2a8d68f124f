"""The degrees of freedom of each smooth, and Wood's (2013) test that it is zero."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from .._design.schema import Shrunk
from .._linalg.unit_rows import unit_rows
from .._optimise.estimate import Estimate
from .._optimise.smoothing import penalty_blocks
from .._types import Floats, Indices
from .satterthwaite import satterthwaite
from .wald import WaldReference, reference_df

NODES = 32  # in each of the two integrals for a p-value, which gives it about five digits
LEAST_VARIANCE = 1e-12  # an eigenvalue of a correlation matrix


class SmoothTest(NamedTuple):
    edf: float
    df: float  # of the test: 2 tr(F) - tr(F^2), where the edf is tr(F)
    statistic: float  # a chi-square, or F if the dispersion is estimated
    pvalue: float


def penalties_times(estimate: Estimate, groups: Sequence[Shrunk], vectors: Floats) -> Floats:
    """Each row of the caller's coefficients, times the whole penalty."""
    assert estimate.strengths is not None
    products = np.zeros(vectors.shape)
    for group, block in penalty_blocks(groups, estimate.strengths):
        products[:, group.columns] = vectors[:, group.columns] @ block
    return products


def _tail(chi_square: Floats, df: float, denominator: float) -> Floats:
    return np.asarray(chdtrc(df, chi_square) if denominator == inf else fdtrc(df, denominator, chi_square / df))


def _mixture_tail(statistic: float, whole: int, fraction: float, denominator: float) -> float:
    """Of a sum of whole + 1 squared normals, where the last two have weights that add up to 1 + fraction.

    It is one chi-square, times a mean of the weights that depends only on the normals' direction.
    """
    nodes, shares = np.polynomial.legendre.leggauss(NODES)
    nodes = (nodes + 1) / 2
    pair = (1 + fraction + sqrt(1 - fraction**2) * np.cos(np.pi * nodes)) / 2
    # The others' share of the squared length is nodes^2, which has this density.
    others = nodes**2 if whole > 1 else np.zeros(NODES)
    density = shares * nodes ** max(whole - 2, 0)
    means = others[:, None] + (1 - others[:, None]) * pair
    return float(density @ _tail(statistic / means, whole + 1, denominator) @ shares / (2 * density.sum()))


def _test(scores: Floats, rank: float, denominator: float) -> tuple[float, float]:
    """The chi-square and p-value from independent standard scores, of which the first `rank` count."""
    whole = max(int(rank), 1)
    fraction = max(rank - whole, 0.0)
    total = float(scores[:whole] @ scores[:whole])
    if not fraction or whole >= len(scores):
        return total, float(_tail(np.array(total), whole, denominator))
    total += fraction * scores[whole] ** 2
    # The scores' signs are arbitrary, so their product is taken both ways.
    mixed = sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
    return total, sum(_mixture_tail(total + each, whole, fraction, denominator) for each in (mixed, -mixed)) / 2


def _scores(coef: Floats, covariance: Floats, information: Floats) -> Floats:
    """The curve along the principal axes of its covariance over the rows, the most uncertain first."""
    sizes = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    roots = np.sqrt(values.clip(LEAST_VARIANCE))
    half = sizes[:, None] * vectors * roots
    axes = np.linalg.eigh(half.T @ information @ half)[1][:, ::-1]
    return np.asarray((coef / sizes) @ vectors / roots @ axes)


@np.errstate(all="ignore")
def smooth_test(estimate: Estimate, groups: Sequence[Shrunk], columns: Indices | slice) -> SmoothTest:
    """That the function which these columns add up to is zero. They are one curve's, or several terms'."""
    assert estimate.strengths is not None
    basis = estimate.basis
    chosen = np.arange(estimate.width)[columns][estimate.is_free[columns]]
    if estimate.separated[columns].any() or not estimate.inverse.size:
        return SmoothTest(nan, nan, nan, nan)
    if not len(chosen):  # Its shape holds it flat.
        return SmoothTest(0.0, 0.0, 0.0, 1.0)
    units = unit_rows(estimate.width, chosen)
    covariances = basis.to_caller(estimate.inverse.times(basis.row_from_caller(units)))
    covariance = covariances[:, chosen]
    penalty = penalties_times(estimate, groups, units)[:, chosen]
    edf = len(chosen) - float((covariance * penalty).sum())
    twice_shrunk = penalties_times(estimate, groups, covariances) @ covariances.T
    rank = min(max(len(chosen) - float((twice_shrunk * penalty).sum()), 1), len(chosen))
    working = basis.from_caller(units)
    information = estimate.inverse.of.times(working) @ working.T - penalty
    scores = _scores(estimate.finite[chosen], covariance, information) / sqrt(estimate.dispersion)
    reference = WaldReference(reference_df(estimate))
    divisor = 1 if reference.df == inf else rank
    if estimate.strengths.is_random.any():
        reference = satterthwaite(estimate, groups, basis.row_from_caller(units)).most_cautious()
    chi_square, pvalue = _test(scores / reference.widening, rank, reference.df)
    return SmoothTest(max(edf, 0.0), rank, chi_square / divisor, pvalue)
