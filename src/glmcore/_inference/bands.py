"""What a band about a smooth allows for the error of its strength.

At the chosen strengths, a band misses a real bend three times too often when the data can barely tell it from a line,
because the band of a line allows for no bend at all. So the limits take each strength to be as weak as the data allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, log

import numpy as np

from .._design.schema import Shrunk
from .._linalg.symmetric import Symmetric
from .._linalg.unit_rows import unit_rows
from .._optimise.estimate import Estimate
from .._optimise.smoothing import with_positions
from .._types import Floats

ALLOWED_LOSS = 1.0  # in the marginal log-likelihood: about the least at which simulated bands hold their level
LEAST_KEPT = 1e-10  # share of a strength. An infinite one is a million times the information, so this frees it.


def _kept_share(of_posterior: Floats, of_prior: Floats, axes: Floats) -> float:
    """Of a strength, at which the marginal log-likelihood is expected to be lower by the allowed loss.

    The penalty is the share `of_posterior` of all the precision along each of the `axes`, and the share `of_prior` of
    the prior's in each column. The loss is the Kullback-Leibler divergence between the two Gaussian marginal models.
    """
    from scipy.optimize import brentq

    signal = np.maximum(of_prior @ axes**2 - of_posterior, 0)

    def excess(log_kept: float) -> float:
        kept = exp(log_kept)
        posterior = 1 - of_posterior + kept * of_posterior
        prior = 1 - of_prior + kept * of_prior
        return float((np.log(posterior / prior) - (1 - kept) * signal / posterior).sum()) / 2 - ALLOWED_LOSS

    return LEAST_KEPT if excess(log(LEAST_KEPT)) <= 0 else exp(brentq(excess, log(LEAST_KEPT), 0, xtol=1e-6))


def _additions(estimate: Estimate, curve: Shrunk, strengths: Floats) -> Floats:
    """Rows whose outer products add up to what weakening each strength in turn adds to the inverse (Woodbury)."""
    roughness = curve.roughness
    assert roughness is not None
    functions = estimate.basis.row_from_caller(unit_rows(estimate.width, np.arange(estimate.width)[curve.columns]))
    if roughness.root is not None:
        functions = roughness.root @ functions
    covariances = estimate.inverse.times(functions)
    covariance = covariances @ functions.T
    penalties = strengths[:, None] * roughness.penalties
    additions = []
    for penalty in penalties:
        own = np.flatnonzero(penalty)
        roots = np.sqrt(penalty[own])
        shares, axes = np.linalg.eigh(covariance[np.ix_(own, own)] * roots * roots[:, None])
        shares = shares.clip(0, 1)
        kept = _kept_share(shares, penalty[own] / penalties[:, own].sum(axis=0), axes)
        gains = (1 - kept) / (1 - shares + kept * shares)
        additions.append((axes * np.sqrt(gains)).T * roots @ covariances[own])
    return np.vstack(additions)


def cautious_inverse(estimate: Estimate, groups: Sequence[Shrunk]) -> Symmetric:
    """The inverse of the information, with each smooth's strengths at their lower limits."""
    assert estimate.strengths is not None
    strengths = estimate.strengths.values
    inverse = estimate.inverse
    curves = [(group, strengths[own]) for group, own in with_positions(groups) if not group.is_random]
    additions = np.vstack([_additions(estimate, *curve) for curve in curves])
    head, tail = inverse.parts
    levels = additions[:, tail].reshape(len(additions), inverse.band, len(tail) // inverse.band)
    added = inverse.with_entries(additions.T @ additions[:, head], np.einsum("kal,kbl->abl", levels, levels))
    return inverse.like(inverse.values + added.values)
