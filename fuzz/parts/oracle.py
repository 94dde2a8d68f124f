"""A likelihood of several linear predictors, differentiated numerically and maximised by SciPy."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg, optimize

STEP = 0.01  # of a predictor without units; two steps are extrapolated, so the error is of order STEP^4
MOST_STEPS = 150


@dataclass
class Point:
    """`is_proper` marks a finite maximum. `is_level` marks that or a limit, but not a likelihood that still climbs."""

    u: np.ndarray
    loglik: float
    is_proper: bool
    is_level: bool


class Likelihood:
    """Predictor k is matrices[k] @ coef + offsets[k]. The search is over u, in which the columns are orthogonal.

    `rows` gives each row's log-likelihood from the predictors, and `scales` the distances over which it bends.
    """

    def __init__(self, rows, matrices, offsets, scales):
        self.rows = rows
        self.offsets = offsets
        self.scales = scales
        self.Q, self.R = np.linalg.qr(np.concatenate(matrices))
        self.Q = self.Q.reshape(matrices.shape) * matrices.shape[1] ** 0.5
        self.R /= matrices.shape[1] ** 0.5
        self._last = None, None

    def eta(self, u):
        return self.Q @ u + self.offsets

    def nearest(self, eta):
        """The point whose predictors are closest to these."""
        change = np.where(np.isfinite(self.offsets), eta - self.offsets, 0)
        return np.einsum("knp,kn->p", self.Q, change) / self.Q.shape[1]

    def value(self, u):
        total = self.rows(self.eta(u)).sum()
        return total if np.isfinite(total) else -np.inf

    def _differences(self, eta, steps):
        parts = len(eta)
        pairs = list(combinations(range(parts), 2))
        axes = np.eye(parts)
        moves = np.array([*axes, *(axes[k] + axes[m] for k, m in pairs)])
        moved = eta[:, None] + np.r_[moves, -moves, 0 * axes[:1]].T[:, :, None] * steps[:, None]
        up, down, middle = np.split(self.rows(moved), [len(moves), 2 * len(moves)])
        bends = 2 * middle - up - down
        information = axes[:, :, None] * bends[:parts]
        for (k, m), bend in zip(pairs, bends[parts:], strict=True):
            information[k, m] = information[m, k] = (bend - bends[k] - bends[m]) / 2
        return (up - down)[:parts] / (2 * steps), information / (steps * steps[:, None])

    def row_derivatives(self, u):
        """Each row's scores and information, in its predictors."""
        eta = self.eta(u)
        steps = STEP * self.scales(eta)
        fine, coarse = self._differences(eta, steps), self._differences(eta, 2 * steps)
        return [(4 * one - other) / 3 for one, other in zip(fine, coarse, strict=True)]

    def derivatives(self, u):
        if not np.array_equal(self._last[0], u):
            scores, information = (np.nan_to_num(each, posinf=0, neginf=0) for each in self.row_derivatives(u))
            weighted = np.einsum("kmn,mnp->knp", information, self.Q)
            matrix = np.tensordot(self.Q, weighted, ((0, 1), (0, 1)))
            self._last = u.copy(), (np.einsum("knp,kn->p", self.Q, scores), matrix)
        return self._last[1]

    def newton(self, u):
        """The gain of Newton's step, its largest move of a predictor, and the least curvature. None has units."""
        score, information = self.derivatives(u)
        scales = self.scales(self.eta(u))
        relative = (self.Q / scales[:, :, None]).reshape(-1, len(u))
        curvatures, axes = linalg.eigh(information, relative.T @ relative / self.Q.shape[1])
        step = axes @ (score @ axes / np.maximum(np.abs(curvatures), 1e-9))
        return score @ step / 2, np.abs(relative @ step).max(), curvatures[0]

    def covariance(self, u):
        """Of the coefficients."""
        inverse = np.linalg.inv(self.R)
        return inverse @ np.linalg.solve(self.derivatives(u)[1], inverse.T)

    def climb(self, start):
        if self.value(start) == -np.inf:
            return None
        size = np.sqrt(((self.Q * self.scales(self.eta(start))[:, :, None]) ** 2).sum(axis=0).mean(axis=0))
        try:
            found = optimize.minimize(
                lambda v: -self.value(v * size),
                start / size,
                jac=lambda v: -self.derivatives(v * size)[0] * size,
                hess=lambda v: self.derivatives(v * size)[1] * np.outer(size, size),
                method="trust-exact",
                options={"gtol": 1e-7, "maxiter": MOST_STEPS, "max_trust_radius": 50},
            )
            gain, move, curvature = self.newton(found.x * size)
        except (ValueError, np.linalg.LinAlgError):  # The derivatives overflowed.
            return None
        return Point(found.x * size, -found.fun, gain < 1e-8 and move < 1e-3 and curvature > 1e-4, gain < 1e-3)
