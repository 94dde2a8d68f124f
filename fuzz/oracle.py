"""The independent answers: rank by Gram-Schmidt, separation by linear programmes, maxima by Newton's method.

All are in long double, except that wide designs, which are drawn well conditioned, keep float64 for their products.
"""

from dataclasses import dataclass

import mpmath
import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .models import LONG, UNIT_LINKS, Model
from .verdicts import Undecided

EPSILON = np.finfo(float).eps
FLAT_ETA = 1e10  # Beyond it a bounded mean no longer moves, so Newton stops on a flat and not at a peak.


def precise(X):
    return X.astype(LONG if X.shape[1] <= 30 else float)


def dependence(X, intercept):
    """The columns that depend on earlier ones, and for each a relation as a column of coefficients."""
    X, p = precise(X), X.shape[1]
    whole = np.sqrt((X * X).sum(axis=0))
    centred = np.sqrt(((X - X.mean(axis=0)) ** 2).sum(axis=0)) if intercept and len(X) else whole
    Q, T, relations = np.zeros(X.shape[::-1], X.dtype), np.zeros((p, p), X.dtype), []
    dependent, count = np.zeros(p, bool), 0
    for j in range(p):
        rest, terms = X[:, j].copy(), np.eye(1, p, j, dtype=X.dtype)[0]
        for _ in range(2):
            shares = Q[:count] @ rest
            rest, terms = rest - shares @ Q[:count], terms - shares @ T[:count]
        size = np.sqrt(rest @ rest)
        limit = max(1e-11 * centred[j], 1e-14 * (np.abs(terms) @ whole))
        if limit / 8 < size < limit * 30:
            raise Undecided("rank")
        if size <= limit:
            dependent[j] = True
            # A column belongs to the relation if the others could not take over its term.
            own = np.abs(terms) / np.sqrt((T[:count] ** 2).sum(axis=0))
            needed = own > np.where(np.abs(terms) * whole > 1e-9 * whole[j], 1e-3, 30) * limit
            relations.append(np.where(needed, terms, np.eye(1, p, j)[0]))
        else:
            Q[count], T[count], count = rest / size, terms / size, count + 1
    return dependent, np.array(relations, X.dtype).reshape(-1, p).T


def whiten(B, T, weights):
    """Change the columns B = X T until they are orthonormal under the weights."""
    for _ in range(8):
        scale = 1 / np.sqrt(weights @ (B * B))
        half = (B * scale * np.sqrt(weights)[:, None]).astype(float)
        gram = half.T @ half
        if not np.isfinite(gram).all():
            break
        lower = np.linalg.cholesky(gram + 1e-13 * np.eye(len(gram)))
        change = (scale[:, None] * np.triu(np.linalg.inv(lower).T)).astype(B.dtype)
        B, T = B @ change, T @ change
        if lower.diagonal().min(initial=1) > 0.1:
            return B, T
    raise Undecided("conditioning")


class Cone:
    """Directions that move no row but the candidates, and those only towards their own side."""

    def __init__(self, X, sides, intercept):
        relations = dependence(X[sides == 0], intercept)[1]
        self.candidates, self.rows = np.flatnonzero(sides), np.zeros((np.count_nonzero(sides), 0))
        if relations.size and len(self.candidates):
            signed = precise(X[sides != 0]) * sides[sides != 0, None]
            moves = signed @ relations
            moves[np.abs(moves) <= 1e-13 * (np.abs(signed) @ np.abs(relations))] = 0
            if X.shape[1] > 30:
                scale = np.abs(moves).max(axis=0)
                self.rows, self.T = moves / scale, relations / scale
            else:
                self.rows, self.T = whiten(moves, relations, np.full(len(moves), 1 / len(moves)))
            self.rows = self.rows.astype(float)

    def separated(self):
        """The candidates that some direction moves."""
        distinct, which = np.unique(self.rows, axis=0, return_inverse=True)
        count, width = distinct.shape
        if not distinct.size:
            return self.candidates[:0]
        system = sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)])
        cost, bounds = np.r_[np.zeros(width), -np.ones(count)], [(-1e8, 1e8)] * width + [(0, 1)] * count
        found = linprog(cost, system, np.zeros(count), bounds=bounds).x
        if found is None or (np.abs(found[width:] - 0.5) < 0.49).any():
            raise Undecided("separation")
        return self.candidates[found[width:][which] > 0.5]

    def sign(self, j):
        """Coefficient j's sign in all directions that move every candidate, NaN if they disagree, None if in doubt."""
        cost = (self.T[j] / np.abs(self.T[j]).max()).astype(float)
        distinct = np.unique(self.rows, axis=0)
        ends = [linprog(side * cost, -distinct, -np.ones(len(distinct)), bounds=(None, None)) for side in (1, -1)]
        for side, end in zip((1, -1), ends, strict=True):
            if end.status == 0 and end.fun > 1e-11 * np.abs(end.x).max():
                if self._turns_beside_a_twin(j, side, distinct):
                    return np.nan
                return side if end.fun > 1e-6 * np.abs(end.x).max() else None
        return np.nan if all(end.status in (0, 3) for end in ends) else None

    def _turns_beside_a_twin(self, j, side, rows):
        """An intercept can be a huge multiple of a timestamp's coefficient, plus a rest too small for the programme.

        Along a ray that leaves that coefficient alone, the rest decides.
        """
        lengths = np.sqrt((self.T * self.T).sum(axis=1))
        units = self.T / np.where(lengths > 0, lengths, 1)[:, None]
        for twin in units:
            rest = units[j] - (units[j] @ twin) * twin
            if 1e-15 < (size := np.sqrt(rest @ rest)) < 1e-7:
                cost, still = (side * rest / size).astype(float), twin[None].astype(float)
                ray = linprog(cost, -rows, np.zeros(len(rows)), still, [0], bounds=(-1, 1))
                if ray.status == 0 and ray.fun < -1e-3:
                    return True
        return False


@dataclass
class Maximum:
    coef: np.ndarray
    eta: np.ndarray
    deviance: float
    boundary: bool


@dataclass
class Likelihood:
    """Of rows with positive weight and independent columns."""

    model: Model
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    def __post_init__(self):
        self.real = LONG if len(self.y) <= 100 else np.float64  # of the functions of eta, where nothing cancels
        self.X, self.y, self.weights = precise(self.X), self.y.astype(self.real), self.weights.astype(LONG)
        self.edges = [(side, edge) for side, edge in zip((1, -1), self.model.edges, strict=True) if np.isfinite(edge)]

    def eta(self, coef):
        return (self.X @ coef.astype(self.X.dtype)).astype(LONG) + self.offset

    def gaps(self, eta):
        return np.min([side * (eta - edge) for side, edge in self.edges] or [np.full(len(eta), np.inf)], axis=0)

    def loss(self, eta, barrier=0):
        if not (self.gaps(eta) > 0).all():
            return np.inf
        logs = sum(np.log(self.real(side * (eta - edge))) for side, edge in self.edges) if barrier else 0
        total = self.weights @ (self.model.deviances(self.real(eta), self.y) - 2 * barrier * logs)
        return total if np.isfinite(total) else np.inf

    def scale(self, eta):
        """The change in each eta that changes its weight much."""
        if self.model.link in ("log", "logit", "probit", "cloglog", "loglog", "cauchit", "negative_binomial"):
            return np.minimum(self.gaps(eta), 1 + 1e-3 * np.abs(eta))
        if self.model.family == "gaussian" and self.model.link == "identity":
            return np.full(len(eta), np.abs(eta).max() + np.abs(self.y).max() + 1e-300)
        return np.minimum(self.gaps(eta), np.abs(eta))

    def newton(self, coef, eta, barrier, tolerance, most=50):
        """Coefficients and eta at a local maximum, or None."""
        B, T, loss, last = self.X, np.eye(len(coef), dtype=self.X.dtype), self.loss(eta, barrier), np.inf
        for _ in range(most if loss < np.inf else 0):
            score, expected, _ = self.model.terms(self.real(eta), self.y)
            scale = self.scale(eta)
            up, down = self.real(eta + 1e-5 * scale), self.real(eta - 1e-5 * scale)
            observed = (self.model.terms(down, self.y)[0] - self.model.terms(up, self.y)[0]) / (up - down)
            observed = np.where(np.isfinite(observed), observed, expected)
            for _, edge in self.edges if barrier else ():
                score = score + barrier / (eta - edge)
                observed, expected = (part + barrier / (eta - edge) ** 2 for part in (observed, expected))
            try:
                B, T = whiten(B, T, (self.weights * np.maximum(np.abs(observed), 1e-6 * expected)).astype(B.dtype))
            except Undecided:
                return None
            values, vectors = np.linalg.eigh(
                (B.T @ (B * (self.weights * observed)[:, None].astype(B.dtype))).astype(float)
            )
            gradient = (self.weights * score).astype(B.dtype) @ B
            step = (vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-9))).astype(B.dtype)
            change, length = B @ step, 1.0
            size = np.abs(change / scale).max()
            if size < tolerance or last / 2 < size < 1e-7:
                return (coef + T @ step, eta + change) if values.min(initial=1) > -1e-6 else None
            while size * length > 1e-4 and not self.loss(eta + length * change, barrier) <= loss + 1e-15 * abs(loss):
                length /= 3
            coef, eta, last = coef + length * (T @ step), eta + length * change, size
            loss = self.loss(eta, barrier)
        return None

    def maximum(self, coef):
        """The local maximum that this start leads to, or None."""
        eta = self.eta(coef)
        found = self.newton(coef, eta, 0, 1e-11, 12 if self.edges else 50)
        if found is not None and self.model.link in ("log", *UNIT_LINKS) and abs(found[1]).max() > FLAT_ETA:
            return None
        if found is None and self.edges and self.loss(eta) < np.inf:
            return self.along_barrier(coef, eta)
        return None if found is None else Maximum(*found, self.loss(found[1]), False)

    def along_barrier(self, coef, eta):
        barrier, gaps = 1e-2 * self.loss(eta) / self.weights.sum(), []
        for _ in range(30):
            if (found := self.newton(coef, eta, barrier, 0.03)) is None:
                return None
            (coef, eta), barrier = found, barrier / 12
            gaps.append(self.gaps(eta).min() / max(np.abs(eta).max(), np.abs(self.offset).max()))
            if gaps[-1] < 1e-13:
                return Maximum(coef, eta, self.loss(eta), True)
            steady = len(gaps) > 5 and gaps[-1] > 0.98 * gaps[-2]
            if steady and (found := self.newton(coef, eta, 0, 1e-11, 8)):
                return Maximum(*found, self.loss(found[1]), False)
        return None

    def errors(self, best):
        """Standard errors at dispersion 1, Pearson's statistic, and what float64 must be forgiven.

        That is a length in standard errors at dispersion 1, and a relative error of the standard errors.
        """
        _, expected, pearson = self.model.terms(best.eta, self.y)
        weights = self.weights * expected
        B, T = whiten(self.X, np.eye(len(best.coef), dtype=self.X.dtype), weights.astype(self.X.dtype))
        B, T = whiten(B, T, weights.astype(self.X.dtype))
        se = np.sqrt((T.astype(LONG) ** 2).sum(axis=1))
        condition = (se * np.sqrt(weights @ self.X.astype(LONG) ** 2)).sum()
        terms, scale = np.abs(self.X) @ np.abs(best.coef) + np.abs(self.offset), self.scale(best.eta)
        pearson = self.weights @ pearson
        length = 8 * EPSILON * np.sqrt(weights @ (terms + scale) ** 2)
        # A direction that only rows far in a tail inform is lost in the rounding of the others' scores.
        score = self.weights * self.model.terms(best.eta, self.y)[0]
        noise = EPSILON * (np.sqrt(score**2 @ self.X.astype(LONG) ** 2) * se).sum()
        drift = (
            noise * (np.sqrt((B * B).sum(axis=1)) / scale * np.minimum(1, 1e6 * weights * (B * B).sum(axis=1))).max()
        )
        return se, pearson, length + 8 * noise, 8 * EPSILON * (condition + (terms / scale).max()) + 8 * drift

    def exact_decrement(self, best):
        """The length in standard errors of the scoring step from the maximum, with the score taken by mpmath."""

        def exact(values):
            return [mpmath.mpf(float(v)) + float(v - LONG(float(v))) for v in values]

        weights = self.weights * self.model.terms(best.eta, self.y)[1]
        T = whiten(self.X, np.eye(len(best.coef), dtype=LONG), weights)[1]
        with mpmath.workdps(50):
            coef, rows = exact(best.coef), [exact(row) for row in self.X]
            scores = [
                float(w) * self.model.exact_score(mpmath.fdot(row, coef) + float(offset), mpmath.mpf(float(y)))
                for row, y, w, offset in zip(rows, self.y, self.weights, self.offset, strict=True)
            ]
            score = [mpmath.fdot(column, scores) for column in zip(*rows, strict=True)]
            return float(mpmath.norm([mpmath.fdot(exact(column), score) for column in T.T]))
