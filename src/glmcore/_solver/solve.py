"""The solver's front door."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isfinite
from typing import TypeVar

import numpy as np

from .._kernel import kernel
from .._sources.basis import Basis
from .._sources.memory import usable_memory
from .._sources.piece import Piece
from .._sources.source import InMemory, Source
from .._sources.symmetric import Inverse
from .._sources.threads import serial_blas
from .._types import Floats
from ..errors import InputError
from ..families import Family
from .control import DEFAULT, Control, progress_bar
from .estimate import Estimate
from .maximum import first_run
from .peaks import find_maximum
from .pilot import from_kept_pilot, from_pilot
from .run import Problem, Run
from .search import Search
from .shape import check_reach

T = TypeVar("T")
MATRIX_COPIES = 6  # the sums, their factor and inverse, and the threads' own


def no_bad_values() -> None:
    return None


def solve(
    source: Source,
    family: Family,
    control: Control = DEFAULT,
    *,
    predictors: int = 1,
    explain: Callable[[], None] = no_bad_values,
) -> Estimate:
    """Maximise the likelihood of the source's rows, or find its limit. This raises, but never warns.

    `explain` is called when the kernel meets bad values, to raise the error that names them.
    """
    if type(source) is InMemory or not control.subsample:
        return _solve(source, family, control, predictors, explain)
    again = partial(_solve, predictors=predictors)
    if source.rereads:
        return from_pilot(again, source, family, control, explain, plain=True)
    return from_kept_pilot(again, source, family, control, explain)


def _solve(source: Source, family: Family, control: Control, predictors: int, explain: Callable[[], None]) -> Estimate:
    return with_search(source, family, control, Basis(None, predictors), explain, estimate_maximum)


def estimate_maximum(search: Search) -> Estimate:
    return estimate_of(*find_maximum(search, first_run(search)))


def with_search(
    source: Source,
    family: Family,
    control: Control,
    basis: Basis,
    explain: Callable[[], None],
    use: Callable[[Search], T],
) -> T:
    """Check the rows, and `use` a search that stands at the start. The basis is given its centres if it has none."""
    if control.progress is True:
        with progress_bar() as show:
            return with_search(source, family, replace(control, progress=show), basis, explain, use)
    piece = source.sample(basis)
    basis.centre = piece.data.centre
    if type(source) is InMemory and piece.is_brief:
        return use(_begin(Problem(source, family, control, piece.survey(), explain), basis, piece))
    check_memory(*piece.data.shape)
    with serial_blas:
        survey = source.reduce(basis, Piece.survey, kernel.add_surveys)
        return use(_begin(Problem(source, family, control, survey, explain), basis, piece))


def check_memory(size: int, head: int) -> None:
    needed = 8 * size * head
    memory = usable_memory()
    if MATRIX_COPIES * needed > memory:
        raise InputError(
            f"X'WX would be {size:,} by {head:,}, which is {needed / 1e9:,.1f} GB. A fit holds {MATRIX_COPIES} such "
            f"matrices, and this process may use {memory / 1e9:,.1f} GB. "
            "Use fewer columns, or give dummies as one factor."
        )


def check_survey(problem: Problem) -> None:
    survey, family = problem.survey.tolist(), problem.family
    weight, support = survey[kernel.TOTAL_WEIGHT], family.support
    if survey[kernel.SPOILT] or not (
        weight > 0
        and isfinite(weight + survey[kernel.TOTAL_Y])
        and support.contains(survey[kernel.Y_LOW])
        and support.contains(survey[kernel.Y_HIGH])
    ):
        problem.explain()
        raise InputError("The weights, or the weighted response, are too large or too small to add up. Rescale them.")
    if survey[kernel.Y_LOW] >= family._model.means[1]:
        check_reach(family, problem.survey)


def given_start(problem: Problem, basis: Basis, count: int) -> Floats:
    try:
        start = np.asarray(problem.control.start, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"start must be numbers, one for each coefficient: {error}") from error
    if start.size != count:
        raise InputError(f"start has {start.size} values, but the model has {count} coefficients, any intercept first.")
    # An earlier fit's coefficients are a fair start even if some are aliased or separated.
    return basis.from_caller(np.where(np.isfinite(start), start, 0.0).T.ravel())


def _begin(problem: Problem, basis: Basis, piece: Piece) -> Search:
    check_survey(problem)
    model, count = problem.family._model, len(piece.data.slots)
    search = Search(problem, basis, np.zeros(count))
    if problem.control.start is not None:
        search.working = given_start(problem, basis, count)
    elif piece.rows.design.intercept:
        search.working[0] = model.starting_intercept(problem.survey)
    elif count and not _starts_from_zero(problem.family):
        with np.errstate(all="ignore"):
            search.restart()
    return search


def _starts_from_zero(family: Family) -> bool:
    """Whether eta = 0 is a good start whatever the scale of the response."""
    model = family._model
    return model.etas == (-np.inf, np.inf) and (family.response != "number" or family.link.name == "identity")


def estimate_of(search: Search, run: Run, boundary: bool) -> Estimate:
    problem, basis = search.problem, search.basis
    information = problem.source.sample(basis).matrix_of(run.sums)
    assert run.inverse is not None
    inverse = Inverse(run.inverse, information.size, information.head, information.slots, information)
    finite, unit_se = run.coef, run.unit_se
    if finite is None or unit_se is None or basis.derived is not None:
        with np.errstate(all="ignore"):
            finite, unit_se = basis.to_caller(search.working), _standard_errors(basis, inverse)
    nobs = float(problem.survey[kernel.OBSERVATIONS])
    return Estimate(
        problem.family,
        basis,
        search.working,
        search.free,
        finite,
        unit_se,
        inverse,
        float(run.sums[kernel.DEVIANCE]),
        float(run.sums[kernel.PEARSON]),
        int(nobs) if nobs.is_integer() else nobs,
        search.iterations,
        (int(run.fingerprint), int(problem.survey[kernel.RESPONSE_FINGERPRINT])),
        search.aliasing,
        search.separation,
        boundary,
        peaks=search.peaks,
    )


def _standard_errors(basis: Basis, inverse: Inverse) -> Floats:
    """sqrt(a'Ca) for each of the caller's coefficients a'working, a few hundred at a time."""
    count = len(inverse.slots)
    errors = np.empty(count)
    for first in range(0, count, 512):
        rows = basis.row_from_caller(np.eye(min(512, count - first), count, first))
        size = np.abs(rows).max(axis=1, keepdims=True)  # its square might overflow
        rows /= size
        errors[first : first + 512] = size[:, 0] * np.sqrt((inverse.times(rows) * rows).sum(axis=1))
    return errors
