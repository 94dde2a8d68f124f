"""Where the search of a likelihood in parts begins."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import log

import numpy as np

from ..._data.basis import Basis
from ..._data.piece import Piece
from ..._data.source import InMemory
from ..._design.blocks import Rows
from ..._diagnose.rank import TINY, leaving_out
from ..._diagnose.shape import has_one_peak
from ..._kernel import kernel
from ..._linalg.semidefinite import block_solver
from ..._types import Floats
from ...errors import ConvergenceError, InputError
from ...families import Beta, Distributional, Poisson
from ..control import DEFAULT
from ..maximum import Peak, first_run
from ..peaks import find_maximum, lower_peaks
from ..plain import begin_search
from ..problem import Problem, pose

FEW_ROWS = 5000  # that give a start about as good as all would, since it ignores the other parts anyway
ROWS_A_COEFFICIENT = 200  # so that most levels of a factor are among them
WORTH_SAMPLING = 4  # times as many
ROUGH_TOL = 0.5  # standard errors. The other parts will move the mean's coefficients by more.
LEAST_EXCESS = 0.1  # 1 / theta. From nearer the Poisson, the way to any overdispersion is flat.
MOST_EXCESS = 3.0  # since extra zeros and outliers inflate its moment estimate
MOST_BETA_SPREAD = 0.9  # of the variance that a proportion can have
LEAST_BETA_SPREAD = 1e-12  # With less, the shapes are too large for their terms to keep any digits.
EXTRA_SHARE = 0.5  # of the zeros, which are taken to be extra ones
LEAST_CHANCE = 0.02  # of a zero, or of anything else
# For other peaks: the share of the zeros that are extra, and the difference in log odds between a zero and a count
# that the columns are to follow by least squares. A logistic fit would follow one of 4 or more.
USUAL = (EXTRA_SHARE, 0.0)
RIVALS = ((0.1, 0.0), (0.95, 4.0), (0.3, 16.0), (0.1, -8.0))


def _of_mean(is_hurdle: bool, piece: Piece) -> Rows:
    rows = replace(piece.rows, design=piece.rows.design.of_part(0))
    return leaving_out(rows, np.asarray(rows.y == 0)) if is_hurdle else rows


def _of_later_parts(piece: Piece) -> Rows:
    return piece.rows.select(np.flatnonzero(piece.rows.design.column_owners > 0))


def _regression_sums(piece: Piece) -> Floats:
    """X'X, and then X' times each of: 1, whether y is 0, and each part's offset. Last come the rows and the zeros."""
    rows = piece.rows
    is_live = rows.total_weights() > 0
    is_zero = is_live & (rows.y == 0)
    gram = piece.products(is_live, is_live)
    offsets = [np.where(is_live, 0.0 if each is None else each, 0.0) for each in rows.design.offsets]
    others = [
        piece.score_of(piece.products(u=u)) if u.any() else np.zeros(piece.data.width) for u in (is_zero, *offsets)
    ]
    return np.concatenate([piece.matrix_of(gram).values, piece.score_of(gram), *others, [is_live.sum(), is_zero.sum()]])


def _log_dispersion(family: Distributional, pearson: float, mean: float) -> float:
    """From Pearson's statistic for each row of the plain GLM, and the mean response."""
    if isinstance(family, Beta):
        spread = min(max(pearson, LEAST_BETA_SPREAD), MOST_BETA_SPREAD)
        return log(spread / (1 - spread))
    if family._has_counts:
        return log(np.clip((pearson - 1) / max(mean, TINY), LEAST_EXCESS, MOST_EXCESS))
    return log(max(pearson, TINY))


def _logit(chance: float) -> float:
    chance = min(max(chance, LEAST_CHANCE), 1 - LEAST_CHANCE)
    return log(chance / (1 - chance))


def _on_few_rows(problem: Problem) -> Problem | None:
    """A random few, if that saves much."""
    rows = problem.source.sample(problem.basis).rows
    count = max(FEW_ROWS, ROWS_A_COEFFICIENT * rows.design.width)
    if not problem.control.subsample or rows.design.n < WORTH_SAMPLING * count:
        return None
    chosen = np.sort(np.random.default_rng(0).integers(rows.design.n, size=count))
    source = InMemory(rows.take(chosen), problem.source.threads)
    return pose(source, problem.family, problem.control, problem.basis.layout)


def _coefficients(peak: Peak) -> Floats:
    return peak.search.basis.to_caller(peak.search.working)


class Starts:
    """The mean is the plain GLM's. Each other predictor is as near to a constant as its columns can make it."""

    def __init__(self, problem: Problem) -> None:
        family = problem.family
        assert isinstance(family, Distributional)
        self.family = family
        self.owners = problem.source.sample(problem.basis).rows.design.column_owners
        if family.zeros == "hurdle" and not problem.survey[kernel.TOTAL_Y] > 0:
            raise InputError("Every response is 0, so a hurdle model has no positive ones to fit its mean to.")
        with suppress(InputError, ConvergenceError):  # All the rows decide whether these are real.
            if (few := _on_few_rows(problem)) is not None:
                self._learn(few)
                return
        self._learn(problem)

    def _learn(self, problem: Problem) -> None:
        self._fit_mean(problem)
        self._regress_others(problem)

    def _fit_mean(self, problem: Problem) -> None:
        family = self.family
        rows = problem.source.transform(problem.basis, partial(_of_mean, family.zeros == "hurdle"))
        control = replace(problem.control, start=None, progress=False, tol=ROUGH_TOL, max_iter=DEFAULT.max_iter)
        plain = pose(rows, Poisson() if family._has_counts else family.base, control, explain=problem.explain)
        search = begin_search(plain)
        self.peak = find_maximum(search, first_run(search))
        self.mean = _coefficients(self.peak)
        self.constant_mean = plain.basis.to_caller(plain.start_in(plain.basis))
        self.has_intercept = rows.sample(plain.basis).rows.design.intercept
        observations = plain.observations if family._weights_are_precisions else plain.total_weight
        mean = plain.survey[kernel.TOTAL_Y] / plain.total_weight
        self.log_dispersion = _log_dispersion(family, self.peak.run.sums[kernel.PEARSON] / observations, mean)

    def other_means(self) -> list[Floats]:
        """If the plain GLM is not concave, a varying dispersion may favour a constant, or one of its lower peaks."""
        if has_one_peak(self.peak.search.problem.family):
            return []
        return [self.constant_mean, *map(_coefficients, lower_peaks(self.peak))]

    def with_mean(self, mean: Floats) -> Floats:
        """The usual start, with those coefficients for the mean."""
        return np.concatenate([mean, self.at()[len(mean) :]])

    def _regress_others(self, problem: Problem) -> None:
        owners = self.owners[self.owners > 0]
        basis = Basis(np.zeros(len(owners)))
        source = problem.source.transform(problem.basis, _of_later_parts)
        sums = source.reduce(basis, _regression_sums)
        gram = source.sample(basis).zero_matrix()
        gram.values, targets, (count, zeros) = np.split(sums, [len(gram.values), -2])
        self.zero_share = zeros / count
        targets = targets.reshape(len(self.family.parts) + 1, len(owners))
        self.of_constant, self.of_zeros, self.of_offsets = np.zeros((3, len(owners)))
        for part in np.unique(owners).tolist():
            found = np.nan_to_num(block_solver(gram, owners == part)(targets[[0, 1, 1 + part]]))
            self.of_constant += found[0]
            self.of_zeros += found[1] - self.zero_share * found[0]
            self.of_offsets += found[2]

    def at(self, extra_share: float = EXTRA_SHARE, contrast: float = 0.0) -> Floats:
        """The caller's coefficients. The arguments are as in RIVALS."""
        family = self.family
        owners = self.owners[self.owners > 0]
        chance = extra_share * self.zero_share if family.zeros == "zero" else 1 - self.zero_share
        levels = np.array([self.log_dispersion if name == "dispersion" else _logit(chance) for name in family.parts])
        later = levels[owners] * self.of_constant + contrast * (owners == 1) * self.of_zeros - self.of_offsets
        mean = self.mean.copy()
        if family.zeros == "zero" and self.has_intercept:
            mean[0] += np.logaddexp(0, levels[1])
        return np.concatenate([mean, later])
