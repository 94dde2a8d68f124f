"""Newton steps over all rows, bent by the sample.

Newton's step d leaves an error of the order of d^2, from the third derivatives. The sample has nearly the same ones.
So go to where the *sample's* score has fallen by H d, with H its own information. For a sample of m rows, that
leaves about 1 / sqrt(m / levels) of the error, which saves a pass. These steps only accelerate: the loop decides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._kernel import kernel
from ..._sources.piece import Piece
from ..._sources.source import Source
from ..._sources.symmetric import Symmetric
from ..._sources.threads import serial_blas
from ..._types import Floats, Indices
from ..control import Iteration
from ..estimate import Estimate
from ..run import take_pass

MOST_SAMPLE_STEPS = 12


class Step(NamedTuple):
    coef: Floats  # after it: the working coefficients
    move: float  # its root mean square change in eta
    remainder: float  # about the most that is left, in standard errors


def _solve(matrix: Symmetric, vector: Floats) -> Floats:
    """By the Schur complement of the diagonal tail. Raises LinAlgError unless the matrix is positive definite."""
    head, tail = np.flatnonzero(~matrix.in_tail), np.flatnonzero(matrix.in_tail)
    diagonal, cross = matrix.diagonal(), matrix.block(tail, head)
    if not ((diagonal > 0).all() and np.isfinite(diagonal.sum() + vector.sum())):
        raise np.linalg.LinAlgError
    shares, solution = cross / diagonal[tail, None], np.empty(len(vector))
    factor = cho_factor(matrix.block(head, head) - cross.T @ shares, check_finite=False)
    solution[head] = cho_solve(factor, vector[head] - vector[tail] @ shares, check_finite=False)
    solution[tail] = vector[tail] / diagonal[tail] - shares @ solution[head]
    return solution


def _read(sample: Piece, slots: Indices, sums: Floats) -> tuple[Floats, Symmetric]:
    """The score and the information of these slots."""
    if not sums[kernel.DEVIANCE] + sums[kernel.CLOSENESS] < inf:
        raise np.linalg.LinAlgError
    return sums[kernel.HEADER + slots], replace(sample.matrix_of(sums), slots=slots)


def _bent(step: Floats, sample_at: Callable[[Floats], tuple[Floats, Symmetric]]) -> Floats | None:
    """The move that does to the sample's score what the step would do if that were linear. None if there is none."""
    with suppress(np.linalg.LinAlgError):
        score, matrix = sample_at(0 * step)
        fall, move = matrix.times(step), step
        for _ in range(MOST_SAMPLE_STEPS):
            now, matrix = sample_at(move)
            more = _solve(matrix, excess := now - score + fall)
            move = move + more
            if more @ excess < 1e-4 * (step @ fall):  # the next would be about the square of this
                return move
    return None


def guided_steps(
    source: Source,
    at: Estimate,
    report: Callable[[Iteration], None],
    most: int,
    stride: int = 1,
) -> Iterator[Step]:
    """A step for each pass, from the estimate and in its basis, for as long as they go well."""
    basis, family, coef = at.basis, at.family, at.working
    sample = source.sample(basis)
    slots, free = sample.data.slots, np.ones(len(coef), bool) if at.free is None else at.free
    request = kernel.WITH_DEVIANCE | (kernel.WITH_EXPECTED if family._model.canonical else kernel.WITH_OBSERVED)
    here, before = np.zeros(sample.data.shape[0]), inf
    here[slots] = coef

    def spread(move: Floats) -> Floats:
        return np.bincount(slots[free], move, len(here)).astype(float)

    def sample_at(move: Floats) -> tuple[Floats, Symmetric]:
        return _read(sample, slots[free], sample.sums(family._model, here + spread(move), request))

    for count in range(most):
        sums = take_pass(source, family, basis, 0.0, here, request, stride)
        deviance = stride * float(sums[kernel.DEVIANCE])
        with np.errstate(all="ignore"), serial_blas:
            try:
                score, matrix = _read(sample, slots[free], sums)
                step = _solve(matrix, score)
            except np.linalg.LinAlgError:
                report(Iteration(count + 1, 1 / stride, deviance, inf))
                return
            decrement = abs(step @ score)
            length = sqrt(decrement / np.float64(at.dispersion))
            report(Iteration(count + 1, 1 / stride, deviance, length))
            if not deviance <= before:
                return
            move = np.sqrt(decrement / sums[kernel.WEIGHT])
            changes = sample.predict(spread(step)[sample.data.slots].reshape(basis.predictors, -1))
            reach = np.nanmax(np.abs(changes), initial=move)
            bent = _bent(step, sample_at) if length * reach > 1e-9 else step
            here, before = here + spread(step / max(reach, 1) if bent is None else bent), deviance * (1 + 1e-10)
        yield Step(here[slots], move, length * reach)
