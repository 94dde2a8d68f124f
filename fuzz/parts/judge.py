"""Comparing glmcore's answer to one case in parts with the oracle's."""

import warnings

import numpy as np
from scipy import linalg

import glmcore

from ..oracle import dependence
from ..verdicts import Fault, Undecided, attempt, demand
from . import densities
from .cases import LARGE
from .oracle import Likelihood

TOLERANCE = 1e-5  # of the log-likelihood, which bounds the oracle's rounding where a dispersion is tiny
FAR = 200.0  # stands for an infinite predictor
RANDOM_STARTS = 3
STEEP = 40  # a predictor that spans this within one level is a step, to rounding


class Reference:
    """The oracle's view of a case: its live rows, and the columns that do not depend on earlier ones."""

    def __init__(self, case):
        self.case = case
        self.live = (case.column("w", 1.0) > 0) & (case.column("f", 1.0) > 0)
        self.y, self.weights, self.frequencies = (case.column(name, 1.0)[self.live] for name in ("y", "w", "f"))
        self.names = []
        self.blocks = []
        for part in case.terms:
            columns = case.columns(part)
            X = np.column_stack(list(columns.values()))[self.live]
            is_kept = ~dependence(X, True)[0]
            self.names += [name for name, kept in zip(columns, is_kept, strict=True) if kept]
            self.blocks.append(X[:, is_kept])
        self.offsets = np.array([case.column(f"o_{part}", 0.0)[self.live] for part in case.terms])
        self.likelihood = self._ordinal() if case.family == "ordinal" else self._in_parts()

    def _in_parts(self):
        case = self.case

        def rows(eta):
            by_part = dict(zip(case.terms, eta, strict=True))
            return self.frequencies * densities.in_parts(case.family, case.link, self.y, self.weights, by_part)

        def scales(eta):
            first = {"identity": self.y.std() or 1.0, "inverse": np.abs(eta[0])}.get(case.link, 1.0)
            return np.array(np.broadcast_arrays(first, *np.ones_like(eta[1:])))

        matrices = linalg.block_diag(*self.blocks).reshape(len(self.blocks), len(self.y), -1)
        return Likelihood(rows, matrices, self.offsets, scales)

    def _ordinal(self):
        classes, self.codes = np.unique(self.y, return_inverse=True)
        if len(classes) < 3 or len(classes) < self.case.frame["y"].nunique():
            raise Undecided("too few classes")
        ends = self.codes + np.array([[1], [0]])
        thresholds = np.eye(len(classes) + 1)[ends][:, :, 1:-1]
        matrices = np.concatenate([[-self.blocks[0][:, 1:]] * 2, thresholds], axis=2)
        offsets = np.r_[-np.inf, np.zeros(len(classes) - 1), np.inf][ends] - self.offsets
        self.names = self.names[1:]
        return Likelihood(
            lambda eta: self.frequencies * self.weights * densities.ordinal(self.case.link, *eta),
            matrices,
            offsets,
            lambda eta: np.minimum(eta[0] - eta[1], 1) * np.ones_like(eta) / 2,
        )

    def starts(self, rng):
        """From the response's moments, from the truth, and from places around the first."""
        likelihood = self.likelihood
        if self.case.family == "ordinal":  # It has one peak.
            return [likelihood.R @ np.r_[np.zeros(len(self.names)), np.linspace(-1, 1, self.codes.max())]]
        y = self.y
        size = np.abs(y).mean() or 1.0
        first = {"log": np.log(size), "identity": y.mean(), "inverse": 1 / size}.get(self.case.link, 0.0)
        power = {"gaussian": 0, "inverse_gaussian": 3, "tweedie": densities.POWER}.get(self.case.family, 2)
        levels = {"mean": first, "dispersion": np.log(y.var() / size**power + 1e-300)}
        plain = np.array([np.full(len(y), levels.get(part, 0.0)) for part in self.case.terms])
        truth = np.array([eta[self.live] for eta in self.case.eta.values()])
        start = likelihood.nearest(plain + self.offsets)
        is_later = np.arange(len(start)) >= self.blocks[0].shape[1]
        around = [start + rng.normal(size=len(start)) * is_later for _ in range(RANDOM_STARTS)]
        return [likelihood.nearest(truth)] if len(self.live) == LARGE else [start, likelihood.nearest(truth), *around]

    def best(self, rng):
        """The highest place where a climb ended, and whether another went on rising, as where a dispersion vanishes."""
        points = [point for start in self.starts(rng) if (point := self.likelihood.climb(start))]
        highest = max((point for point in points if point.is_level), key=lambda point: point.loglik, default=None)
        return highest, any(highest is None or point.loglik > highest.loglik + 1 for point in points)

    def cuts_off_rows(self, point):
        """Whether a later part goes to its limit along a numeric column, so that a plane picks out a few rows.

        Most small samples have such a limit, at a zero that lies at the edge of the data, and no search seeks it.
        """
        levels = self.case.frame["A"].cat.codes.to_numpy()[self.live]
        later = zip(list(self.case.terms)[1:], self.likelihood.eta(point.u)[1:], strict=False)
        spreads = (np.ptp(eta[levels == level]) for part, eta in later if part != "hurdle" for level in set(levels))
        return not point.is_proper and max(spreads, default=0) > STEEP

    def estimated(self, fit):
        """Where the oracle's coefficients are among the fit's."""
        thresholds = [j for j, name in enumerate(fit.names) if "|" in name]
        return [fit.names.index(name) for name in self.names] + thresholds

    def loglik_at_limit(self, fit):
        eta = np.asarray(fit.linear_predictor)[self.live]
        if self.case.family == "ordinal":
            ends = np.pad(eta, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
            return self.likelihood.rows(np.take_along_axis(ends.T, self.codes + np.array([[1], [0]]), 0)).sum()
        return self.likelihood.rows(np.where(np.isinf(eta), np.copysign(FAR, eta), eta).T).sum()


def _judge_maximum(reference, fit):
    likelihood = reference.likelihood
    kept = reference.estimated(fit)
    u = likelihood.R @ np.asarray(fit.coef)[kept]
    value = likelihood.value(u)
    if value == -np.inf and reference.case.family == "tweedie":
        raise Undecided("too long a series")
    demand(abs(value - fit.loglik) < TOLERANCE + 1e-9 * abs(value), "loglik", fit.loglik, value)
    gain, move, curvature = likelihood.newton(u)
    if gain > TOLERANCE or curvature < -1e-5:
        higher = likelihood.climb(u)
        demand(not higher or higher.loglik < value + TOLERANCE, "not at a maximum", gain, curvature)
        raise Undecided("too sharp a peak for differences")
    if curvature < 1e-4:
        demand(move < 0.1 or curvature < 1e-7, "a missed limit", move, curvature)
        raise Undecided("a flat maximum")
    ratios = np.asarray(fit.se)[kept] / np.sqrt(np.diag(likelihood.covariance(u)))
    demand(np.abs(ratios - 1).max() < 1e-4 + 1e-6 / curvature, "standard errors", ratios.min(), ratios.max())


def _warns_of_peaks(case):
    with warnings.catch_warnings(record=True, action="always") as caught:
        case.fit()
    return any(each.category is glmcore.PeaksWarning for each in caught)


def judge(case, seed):
    """The outcome that was confirmed. Raises Fault, or Undecided."""
    rng = np.random.default_rng(seed)
    fit = attempt(case)
    reference = Reference(case)
    best, is_unbounded = reference.best(rng)
    if isinstance(fit, Exception):
        demand(is_unbounded or best is None or not best.is_proper, "an error at a proper maximum", fit)
        return f"{type(fit).__name__}, with " + ("no bound" if is_unbounded or best is None else "a limit")

    is_limit = bool(np.any(fit.separated))
    kept = reference.estimated(fit)
    if is_limit:
        value = reference.loglik_at_limit(fit)
        demand(abs(value - fit.loglik) < TOLERANCE or np.isnan(value), "loglik of the limit", fit.loglik, value)
    elif np.asarray(fit.aliased)[kept].any():  # A hurdle's sizes are informed only by the positive responses.
        demand("hurdle" in case.terms, "aliasing", np.array(fit.names)[fit.aliased])
    else:
        demand(np.sum(~np.asarray(fit.aliased)) == len(kept), "aliasing", np.array(fit.names)[fit.aliased])
        _judge_maximum(reference, fit)
    if best and best.loglik > fit.loglik + TOLERANCE:
        if reference.cuts_off_rows(best):
            return "below a limit that cuts off some rows"
        if _warns_of_peaks(case):
            return "a lower peak, with its warning"
        kind = f"a {'limit' if is_limit else 'peak'} below a {'peak' if best.is_proper else 'limit'}"
        raise Fault(kind, f"by {best.loglik - fit.loglik:.3g}")
    demand(not (is_limit and best and best.is_proper and best.loglik > fit.loglik - 1e-9), "a false limit")

    other = attempt(case, rng.permutation(len(case.frame)))
    demand(isinstance(other, glmcore.Fit), "order: error", other)
    demand(
        other.loglik == fit.loglik or abs(other.loglik - fit.loglik) < TOLERANCE,
        "order: loglik",
        other.loglik,
        fit.loglik,
    )
    demand(np.array_equal(other.separated, fit.separated), "order: outcome")
    return "a limit" if is_limit else "a maximum"
