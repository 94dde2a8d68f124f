"""What every solver is given: checked rows, a family, and how to iterate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from .._data.basis import Basis
from .._data.piece import Piece
from .._data.predictors import class_weights
from .._data.source import Source
from .._diagnose.shape import check_reach
from .._kernel import kernel
from .._types import Floats
from ..errors import InputError
from ..families import Family
from ..families.categorical import Categorical
from ..families.layout import ONE_PREDICTOR, Layout
from .control import DEFAULT, Control


def no_bad_values() -> None:
    """Stands for `explain` where the rows are known to be sound."""


@dataclass(slots=True, eq=False)
class Problem:
    """`pose` makes one. A copy with another source keeps the survey, which suits rows that stand for the same data."""

    source: Source
    family: Family
    control: Control
    basis: Basis  # of the centred columns, in which every search begins
    survey: Floats
    explain: Callable[[], None]  # raises the InputError that names any bad values
    deviations: Floats | None = None  # that a penalty standardises the columns by, if they are not their own

    @property
    def observations(self) -> float:
        return float(self.survey[kernel.OBSERVATIONS])

    @property
    def total_weight(self) -> float:
        return float(self.survey[kernel.TOTAL_WEIGHT])

    def on(self, source: Source) -> Problem:
        """The same model of other rows."""
        return pose(source, self.family, self.control, self.basis.layout, self.explain)

    def with_control(self, **changes: Any) -> Problem:
        return replace(self, control=replace(self.control, **changes))

    def starting_at(self, coef: Floats) -> Problem:
        """This problem from the caller's flat coefficients, which are close to its maximum."""
        return self.with_control(start=self.basis.layout.shaped(coef), start_is_a_guess=False, subsample=False)

    def start_in(self, basis: Basis) -> Floats:
        """The working coefficients to start from: the caller's, or else the intercept that fits the mean response."""
        piece = self.source.sample(basis)
        count = len(piece.data.slots)
        if self.control.start is not None:
            return basis.from_caller(_read_start(self.control.start, count))
        start = np.zeros(count)
        if isinstance(self.family, Categorical) and piece.rows.design.intercept:
            start[basis.layout.columns(piece.data.width) == 0] = _class_intercepts(self.family, piece, self.survey)
        elif piece.rows.design.intercept:
            start[0] = self.family._model.starting_intercept(self.survey)
        return start


def _class_intercepts(family: Categorical, sample: Piece, survey: Floats) -> Floats:
    """They give every row about the shares that the classes have in the sample, which may lack some."""
    totals = class_weights(sample.basis.layout.predictors + 1, sample)
    totals += (totals.sum() or 1.0) / (2 * sample.data.n)
    mean_offset = survey[[kernel.TOTAL_OFFSET]] / survey[kernel.TOTAL_WEIGHT]
    return family._with_offset(family._intercepts(totals / totals.sum()), -mean_offset)


def _read_start(given: Any, count: int) -> Floats:
    try:
        start = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"start must be numbers, one for each coefficient: {error}") from error
    if start.size != count:
        raise InputError(f"start has {start.size} values, but the model has {count} coefficients, ordered as `names`.")
    # An earlier fit's coefficients are a fair start even if some are aliased or separated.
    return np.where(np.isfinite(start), start, 0.0).T.ravel()


def _check_survey(survey: list[float], family: Family, explain: Callable[[], None]) -> None:
    weight = survey[kernel.TOTAL_WEIGHT]
    adds_up = weight > 0 and isfinite(weight + survey[kernel.TOTAL_Y])
    is_supported = family.support.contains(survey[kernel.Y_LOW]) and family.support.contains(survey[kernel.Y_HIGH])
    if survey[kernel.SPOILT] or not (adds_up and is_supported):
        explain()
        raise InputError("The weights, or the weighted response, are too large or too small to add up. Rescale them.")
    if survey[kernel.Y_LOW] >= family._model.means[1]:
        check_reach(family, np.array(survey))


def pose(
    source: Source,
    family: Family,
    control: Control = DEFAULT,
    layout: Layout = ONE_PREDICTOR,
    explain: Callable[[], None] = no_bad_values,
) -> Problem:
    """Centre the columns, and survey and check the response, weights and offset."""
    basis = Basis(None, layout)
    basis.centre = source.sample(basis).data.centre
    survey = source.reduce(basis, Piece.survey, kernel.add_surveys)
    _check_survey(survey.tolist(), family._first_guess, explain)
    return Problem(source, family, control, basis, survey, explain)
