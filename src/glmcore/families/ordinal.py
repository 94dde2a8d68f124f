"""Ordered classes, whose predictors differ only in their thresholds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernel import kernel
from .._kernel.elementwise import elementwise
from .._types import Array, Floats, Indices
from ..errors import InputError
from ..links import LINKS, Link, get_link
from .categorical import Categorical, ClassRows
from .discrete import Binomial
from .layout import Layout

ORDINAL_LINKS = ("logit", "probit", "cloglog", "loglog")  # Their densities are log-concave, so there is one peak.


class Thresholds(Layout):
    """Predictor k is threshold k - x . b. The slopes come first, and the thresholds take the intercept's place."""

    @property
    def intercepts(self) -> int:
        return self.predictors

    @property
    def copies(self) -> int:
        return 1

    def width(self, count: int) -> int:
        return count - self.predictors + 1

    def spread(self, values: Array) -> Array:
        return np.concatenate([values[..., 1:], values[..., :1].repeat(self.predictors, axis=-1)], axis=-1)

    def by_predictor(self, flat: Floats) -> Floats:
        slopes = -flat[..., None, : -self.predictors].repeat(self.predictors, axis=-2)
        return np.concatenate([flat[..., -self.predictors :, None], slopes], axis=-1)

    def flat(self, by_predictor: Floats) -> Floats:
        return np.concatenate([0.0 - by_predictor[..., 0, 1:], by_predictor[..., 0]], axis=-1)

    def total(self, by_predictor: Floats) -> Floats:
        return np.concatenate([-by_predictor[..., 1:].sum(axis=-2), by_predictor[..., 0]], axis=-1)

    def shares(self, flat: Floats) -> Floats:
        shares = self.by_predictor(flat)
        shares[..., 1:, 1:] = 0
        return shares

    def names(self, columns: tuple[str, ...], classes: Any) -> tuple[str, ...]:
        return (*columns[1:], *_threshold_names(classes))


def _threshold_names(classes: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(f"{low}|{high}" for low, high in pairwise(classes))


class OrdinalRows(ClassRows):
    """The identities are those of `_kernel/passes/ordinal.pxi`, for every class at once."""

    @np.errstate(all="ignore")
    def __init__(self, family: Categorical, eta: Floats, moves: Floats | None, least: Floats | float) -> None:
        self.link = family.link
        self.binomial = Binomial(family.link)._model
        self.eta = eta if moves is None else np.where(np.abs(moves) > least, np.copysign(np.inf, moves) + eta, eta)
        below = self._at_ends(kernel.ROW_DEVIANCE, 1.0, np.inf, 0.0) / -2  # log F
        above = self._at_ends(kernel.ROW_DEVIANCE, 0.0, 0.0, np.inf) / -2  # log (1 - F)
        self.is_low = below[1:] < above[:-1]
        lead = np.where(self.is_low, below[1:], above[:-1])
        self.log_ratio = np.where(lead == -np.inf, lead, np.where(self.is_low, below[:-1], above[1:]) - lead)
        is_close = self.log_ratio > -np.log(2)
        self.log_mu = lead + np.where(is_close, np.log(-np.expm1(self.log_ratio)), np.log1p(-np.exp(self.log_ratio)))

    def _at_ends(self, what: int, y: float, lowest: float, highest: float) -> Floats:
        """A binomial row quantity at each end of a class, with these values at minus and plus infinity."""
        values = elementwise(self.binomial, what, self.eta, np.broadcast_to(y, self.eta.shape))
        values = np.select([self.eta == -np.inf, self.eta == np.inf], [lowest, highest], values)
        return np.pad(values, [(1, 1), (0, 0)], constant_values=((lowest, highest), (0, 0)))

    @cached_property
    @np.errstate(all="ignore")
    def _densities(self) -> tuple[Floats, Floats]:
        """f / p at each threshold, for the class below it and for the class above."""
        rise = self._at_ends(kernel.ROW_SCORE, 1.0, 0.0, 0.0)
        fall = -self._at_ends(kernel.ROW_SCORE, 0.0, 0.0, 0.0)
        ratio = np.exp(self.log_ratio)
        room = -np.expm1(self.log_ratio)
        upper = np.where(self.is_low, rise[1:], fall[1:] * ratio) / room
        lower = np.where(self.is_low, rise[:-1] * ratio, fall[:-1]) / room
        return upper[:-1], lower[1:]

    @np.errstate(all="ignore")
    def gradient(self, shares: Floats) -> Floats:
        below, above = self._densities
        return _weighted(shares[:-1], below) - _weighted(shares[1:], above)

    @np.errstate(all="ignore")
    def information(self, y: Floats) -> Floats:
        below, above = self._densities
        slope, second = (elementwise(self.binomial, what, self.eta) for what in _DERIVATIVES)
        bend = np.where(slope > 0, second / slope, 0.0)
        k = np.arange(len(self.eta))
        information = np.zeros((len(k), *self.eta.shape))
        information[k, k] = _weighted(y[:-1], below * (below - bend)) + _weighted(y[1:], above * (above + bend))
        information[k[1:], k[:-1]] = information[k[:-1], k[1:]] = -_weighted(y[1:-1], below[1:] * above[:-1])
        return information

    @np.errstate(all="ignore")
    def gaps(self, predictors: Indices) -> Floats | None:
        return np.diff(self.eta[predictors], axis=0)[0] if len(predictors) == 2 else None

    @np.errstate(all="ignore")
    def limits(self, log_odds: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """They are symmetric on the link's scale, on which the first and the last class have exact ones.

        A class in the upper tail of F is the complement of the event that F gives.
        """
        sign = np.where(self.is_low, 1.0, -1.0)
        eta = _ETA_OF_LOG_ODDS[self.link.name](sign * log_odds)
        rise, less_fall = (elementwise(self.binomial, kernel.ROW_SCORE, eta, np.full(eta.shape, y)) for y in (1.0, 0.0))
        step = sign * reach / (rise - less_fall)
        ends = np.array([eta - step, eta + step])
        lower, upper = np.where(self.is_low, self.link.inverse(ends), self.link.complement(ends))
        return lower, upper


def _weighted(shares: Floats, values: Floats) -> Floats:
    """A class that has no share counts for nothing, even where it is too unlikely to have finite derivatives."""
    return np.where(shares != 0, shares * values, 0.0)


def _cloglog_of(log_odds: Floats) -> Floats:
    hazard = np.logaddexp(0, log_odds)
    return np.where(hazard > 0, np.log(hazard), log_odds)


def _probit_of(log_odds: Floats) -> Floats:
    from scipy.special import ndtri_exp

    return np.asarray(np.copysign(ndtri_exp(-np.logaddexp(0, np.abs(log_odds))), log_odds))


_DERIVATIVES = (kernel.ROW_SLOPE, kernel.ROW_SECOND_DERIVATIVE)
_ETA_OF_LOG_ODDS: dict[str, Callable[[Floats], Floats]] = {
    "logit": lambda log_odds: log_odds,
    "probit": _probit_of,
    "cloglog": _cloglog_of,
    "loglog": lambda log_odds: -_cloglog_of(-log_odds),
}


class Ordinal(Categorical):
    """Ordered classes with P(y <= k) = F(threshold k - eta), as in R's `ordinal::clm`. F is the link's inverse."""

    label = "ordinal"
    response = "ordinal"
    _rows = OrdinalRows

    def _read_link(self, link: str | Link) -> Link:
        if (found := get_link(link)) not in [LINKS[name] for name in ORDINAL_LINKS]:
            raise InputError(f"The ordinal family has the links {', '.join(ORDINAL_LINKS)}, and not {found.name}.")
        return found

    def _kernel_family(self) -> tuple[int, float]:
        return kernel.ORDINAL, 0.0

    def _layout(self, classes: int) -> Layout:
        return Thresholds(classes - 1)

    def _with_offset(self, eta: Floats, offset: Any) -> Floats:
        return eta if offset is None else np.asarray(eta - offset)

    def _intercepts(self, shares: Floats) -> Floats:
        return self.link(shares[:-1].cumsum())

    def _contrasts(self, classes: int) -> Floats:
        contrasts = np.zeros((classes, classes, classes - 1))
        k = np.arange(classes - 1)
        contrasts[k, k + 1, k] = 1
        contrasts[k + 1, k, k] = -1
        return contrasts

    def _groups(self, y: Array, rows: Indices, predictors: int) -> Iterator[tuple[Indices, Indices]]:
        for k in range(predictors + 1):
            yield rows[y[rows] == k], np.arange(max(k - 1, 0), min(k + 1, predictors))

    def _predictor_labels(self, classes: tuple[Any, ...]) -> tuple[Any, ...]:
        return _threshold_names(classes)

    def _modelled(self, classes: tuple[Any, ...]) -> str:
        return f"{' < '.join(map(repr, classes))}; a positive coefficient favours the later classes"

    def _check_model(self, has_intercept: bool, offset: Any) -> None:
        if not has_intercept:
            raise InputError("The thresholds of an ordinal model are its intercepts, so it cannot go without one.")
