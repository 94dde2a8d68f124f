"""Comparing glmcore's answer to one case with the oracle's."""

import warnings

import numpy as np

import glmcore

from .cases import Case
from .models import LONG, Model
from .oracle import EPSILON, Cone, Likelihood, dependence, precise, whiten
from .theta import judge_theta, with_theta
from .verdicts import Fault, Undecided, attempt, demand

TOLERANCE = 1e-6
FAR_TAIL_ERROR = 1e8  # of eta: a coefficient that only probabilities below 1e-16 inform has no digits to compare
ROUNDING_MARGIN = 2  # for the oracle's own error, since in a far tail its estimate of rounding is no bound


def _names(case):
    """From a fit that cannot fail."""
    columns = {name: v if name.isupper() else np.cos(np.arange(len(v))) for name, v in case.columns.items()}
    plain = Case(Model("gaussian", "identity"), columns, case.interactions, case.storage, case.intercept, y=case.y)
    return attempt(plain).names


def _regress(likelihood, eta, weights=1.0):
    weights = weights * np.ones(len(eta))
    B, T = whiten(likelihood.X, np.eye(likelihood.X.shape[1], dtype=likelihood.X.dtype), weights)
    return T @ ((weights * (eta - likelihood.offset)).astype(B.dtype) @ B)


def _rival_starts(likelihood, true_eta):
    """From the truth, from the response as R does, and from its mean."""
    model, y, weights = likelihood.model, likelihood.y.astype(float), likelihood.weights.astype(float)
    mu = (weights * y + 0.5) / (weights + 1) if model.is_binomial else y + 0.1 * (y == 0)
    targets = (true_eta, model.eta(mu), np.full(len(y), model.eta(np.average(mu, weights=weights))))
    return [_regress(likelihood, eta) for eta in targets if np.isfinite(eta).all()]


def _same_in_another_order(case, fit, rng, slack):
    order = rng.permutation(len(case.y))
    other = attempt(case, order)
    demand(isinstance(other, glmcore.Fit), "order: error", other)
    same = (other.aliased == fit.aliased).all() and (other.separated == fit.separated).all()
    demand(same and other.boundary == fit.boundary, "order: outcome")
    demand(np.array_equal(other.coef[fit.separated], fit.coef[fit.separated], equal_nan=True), "order: signs")
    demand(abs(other.deviance - fit.deviance) <= slack, "order: deviance", other.deviance, fit.deviance)
    if fit.separated.any() and not fit.boundary:
        new = case.data(columns={name: rng.permutation(values) for name, values in case.columns.items()})
        with warnings.catch_warnings(action="ignore", category=glmcore.GLMWarning):
            first, second = (each.predict(new, offset=0, scale="link", unseen="nan") for each in (fit, other))
        differ = ~np.isclose(first, second, rtol=1e-3, atol=1e-3 + np.nansum(fit.se) ** 2 * 1e-12, equal_nan=True)
        demand(not differ.any(), "order: predictions", first[differ][:3], second[differ][:3])


def judge(case, seed):
    """The outcome that was confirmed. Raises Fault, or Undecided."""
    rng, fit, n = np.random.default_rng(seed), attempt(case), len(case.y)
    failed = isinstance(fit, Exception)
    live = np.ones(n, bool) if case.weights is None else case.weights > 0
    X, y = case.matrix(_names(case) if failed else fit.names)[live], case.y[live]
    weights = np.ones(len(y)) if case.weights is None else case.weights[live]
    offset = np.zeros(len(y)) if case.offset is None else case.offset[live]

    aliased = dependence(X, case.intercept)[0]
    demand(failed or (fit.aliased == aliased).all(), "aliasing", failed or fit.aliased.nonzero(), aliased.nonzero())
    if case.estimates_theta and not failed:
        judge_theta(case, fit)
        case = with_theta(case, fit.family.theta)
    X, sides = X[:, ~aliased], case.model.sides(y)
    if not X.size:
        raise Undecided("no columns")
    eta = None if failed else fit.linear_predictor[live]
    if n > 2000:  # too many for the programme, but Newton's method will prove that none was missed
        sides = sides * (False if failed else np.isinf(eta))
    moved = np.isin(np.arange(len(y)), Cone(X, sides, case.intercept).separated())
    if not failed and (np.isinf(eta) & ~moved).any():  # a relation within the rank's tolerance, which the LP cannot see
        moved[Cone(X, sides * np.isinf(eta), case.intercept).separated()] = True
    demand(failed or (np.isinf(eta) == moved).all(), "separated rows", failed or np.isinf(eta).sum(), moved.sum())
    pivots, relations = dependence(X[~moved], case.intercept)
    diverging = (relations != 0).any(axis=1)
    if moved.any() and not failed:
        demand((fit.separated[~aliased] == diverging).all(), "separated columns", fit.separated[~aliased], diverging)
        cone = Cone(X, sides * moved, case.intercept)
        for j in rng.permutation(np.flatnonzero(diverging))[:3]:
            sign, given = cone.sign(j), np.sign(fit.coef[~aliased][j])
            demand(sign is None or np.array_equal(sign, given, equal_nan=True), "sign", j, given, sign)
    if pivots.all():
        if failed and not moved.all():
            raise Undecided("no maximum found")
        demand(not failed, "needless error", fit)
        _same_in_another_order(case, fit, rng, 1e-9 * fit.deviance)
        return "complete separation"

    likelihood = Likelihood(case.model, X[~moved][:, ~pivots], y[~moved], weights[~moved], offset[~moved])
    starts = _rival_starts(likelihood, case.eta[live][~moved])
    if n > 2000 and not case.model.is_concave:  # also from the truth of the rows that lie nearest together
        near = np.abs(X - np.median(X, axis=0)) <= 5 * X.std(axis=0).clip(max=np.ptp(np.quantile(X, [0.1, 0.9], 0), 0))
        starts.append(_regress(likelihood, case.eta[live][~moved], near.all(axis=1)[~moved] + 1e-12))
    tried = int(failed or fit.boundary) if case.model.is_concave else len(starts)
    rivals = [likelihood.maximum(start) for start in starts[:tried]]
    rival = min(filter(None, rivals), key=lambda each: each.deviance, default=None)
    if failed:
        if rival is None or (case.estimates_theta and not y.any()):  # zeros alone take theta towards 0
            raise Undecided("no maximum found")
        if "but the response averages" in str(fit) and np.average(y, weights=weights) > 1:
            raise Undecided("a response beyond the link's means")
        if isinstance(fit, glmcore.ConvergenceError):  # the likelihood may rise further on the way to infinity
            last = precise(X[~moved]) @ fit.coef[~aliased] + offset[~moved]
            if likelihood.loss(last.astype(LONG)) < rival.deviance * (1 + 1e-9) and not case.model.is_concave:
                raise Undecided("no maximum found")
        raise Fault("needless error", f"boundary={rival.boundary}", str(fit)[:70])

    best = rival if fit.boundary else likelihood.maximum(_regress(likelihood, eta[~moved]))
    if best is None and not fit.boundary:  # Where the maximum is flat to rounding, the steps from the fit may wander.
        best = likelihood.maximum(starts[0])
    if best is None:
        raise Undecided("no maximum found")
    slack = 1e-7 * abs(best.deviance) + 1e-12 * best.boundary * likelihood.weights.sum() * (
        case.model.is_binomial or not y.any()
    )
    if fit.boundary:
        slack += 1e-10 * likelihood.weights @ likelihood.model.deviances(best.eta.mean() + 0 * best.eta, y[~moved])
        rounding = EPSILON * (np.abs(likelihood.X) @ np.abs(best.coef))  # of eta, in float64
        slack += 8 * (likelihood.weights * rounding) @ np.abs(case.model.terms(best.eta, y[~moved])[0]).clip(0, 2)
        kind = "boundary deviance" if case.model.is_concave else "worse local maximum"
        demand(fit.deviance <= best.deviance + slack, kind, fit.deviance, best.deviance)
        if fit.deviance < best.deviance - slack:
            reached = likelihood.loss(eta[~moved].astype(LONG))
            demand(not case.model.is_concave or abs(reached - fit.deviance) < 10 * slack, kind, fit.deviance, reached)
            raise Undecided("a better maximum than the oracle's")
    if best.boundary != fit.boundary:
        gap = likelihood.gaps(eta[~moved] if best.boundary else best.eta).min() / np.abs(best.eta).max()
        demand(gap < 1e-9, "boundary flag", fit.boundary, gap)
        raise Undecided("boundary")
    if not fit.boundary:
        slack += _compare(likelihood, best, fit, np.flatnonzero(~aliased)[~pivots], ~diverging[~pivots], seed)
        if rival is not None and rival.deviance < best.deviance - slack:
            raise Fault(
                "worse local maximum", float(best.deviance), float(rival.deviance), f"boundary={rival.boundary}"
            )
    if moved.any() or seed % 4 == 0:
        _same_in_another_order(case, fit, rng, 2 * slack)
    return " and ".join(["separation"] * moved.any().item() + ["boundary"] * fit.boundary) or "interior"


def _compare(likelihood, best, fit, columns, finite, seed):
    """Check an interior maximum, and return the rounding of its deviance."""
    se, pearson, length, relative = likelihood.errors(best)
    dispersion = 1 if likelihood.model.fixed_dispersion else pearson / max(fit.df_resid, 1)
    allowed = TOLERANCE * np.sqrt(dispersion) + length
    if len(best.eta) <= 30 and seed % 3 == 0:
        own_error = TOLERANCE * np.sqrt(dispersion) + ROUNDING_MARGIN * length
        demand(likelihood.exact_decrement(best) <= own_error, "oracle differs from mpmath")
    error = (np.abs(fit.coef[columns] - best.coef) / se)[finite].max(initial=0)
    demand(error <= allowed, "coefficients", float(error / np.sqrt(dispersion)), float(allowed / np.sqrt(dispersion)))
    if likelihood.model.fixed_dispersion or (fit.df_resid > 0 and length**2 < pearson < 1e300):
        allowed = TOLERANCE + relative + (0 if likelihood.model.fixed_dispersion else length / np.sqrt(pearson))
        is_flat = np.minimum(se, fit.se[columns]) * np.abs(likelihood.X).max(axis=0) > FAR_TAIL_ERROR
        error = np.abs(fit.se[columns] / se / np.sqrt(dispersion) - 1)[finite & ~is_flat].max(initial=0)
        demand(error <= allowed, "standard errors", float(error), float(allowed))
    slack = 1e-13 * best.deviance + length * (2 * np.sqrt(abs(best.deviance)) + length) + 1e-17 * length**2 / EPSILON**2
    demand(abs(fit.deviance - best.deviance) <= slack + 1e-7 * best.deviance, "deviance", fit.deviance, best.deviance)
    return slack
