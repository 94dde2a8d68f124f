"""From prepared rows to a Fit: what every way of fitting one model ends with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._data.dataset import Dataset, Wanted
from .._design.counts import warn_of_fractions
from .._design.schema import Coverage, Prepared, Schema
from .._messages import check_order, labels_in
from .._optimise.control import Control
from .._optimise.estimate import Estimate
from .._optimise.problem import Problem, pose
from .._optimise.solve import solve
from .._results.fit import Fit
from .._results.outcomes import warn_of_outcomes
from .._results.training import Training
from ..errors import InputError, RowsUnavailableError
from ..families import Family
from ..penalties import Quadratic
from .sampled import solve_sampled


@dataclass(slots=True, eq=False)
class Request:
    """The model that the caller asks for, apart from the data."""

    family: Family
    control: Control
    penalty: Any = None
    bounds: Any = None

    @property
    def coverage(self) -> Coverage | None:
        if self.penalty is None:
            return None
        from .constraints import coverage_of

        return coverage_of(self.penalty)

    def of_data(self, missing: str) -> Wanted:
        return Wanted(self.family, missing, self.coverage, self.control.threads)

    def check_labels(self, schema: Schema, names: Sequence[str]) -> None:
        """Refuse pandas arguments that name the columns or the coefficients in another order than the model's."""
        if self.control.start is not None:
            check_order("start", labels_in(self.control.start), names)
        if isinstance(self.penalty, Quadratic):
            check_order("P", self.penalty._labels, schema.names[schema.intercept :])


def _solve(request: Request, dataset: Dataset, problem: Problem) -> Estimate:
    if request.penalty is None and request.bounds is None:
        return solve(problem)
    from .constraints import solve_constrained

    return solve_constrained(problem, dataset, request.penalty, request.bounds)


def conclude(request: Request, dataset: Dataset, *, quiet: bool = False) -> Fit:
    family = request.family
    prepared = dataset.prepared
    family._check_model(prepared.schema.intercept, prepared.rows.offset)
    layout = family._layout(len(prepared.classes or ()))
    if request.control.start is not None or request.penalty is not None:  # Names take time to make.
        request.check_labels(prepared.schema, layout.names(prepared.schema.names, prepared.classes))
    problem = pose(dataset.source, family, request.control, layout, partial(dataset.explain, family))
    if prepared.rows.sampling_weights is None:
        estimate = _solve(request, dataset, problem)
    else:
        estimate = solve_sampled(problem, partial(_solve, request, dataset))
    if prepared.rows.freq_weights is not None and estimate.df_resid < 0:
        raise InputError(
            f"{prepared.labels.freq_weights} add up to {estimate.nobs:.6g} observations, which is fewer than the "
            "coefficients. They count repeated rows: for shares of a population, give sampling_weights or weights."
        )
    if not quiet:
        warn_of_outcomes(estimate, prepared.schema, prepared.classes)
    return Fit(Training(estimate, dataset))


def fit_in_memory(request: Request, prepared: Prepared, *, quiet: bool = False) -> Fit:
    return conclude(request, Dataset.of(prepared, request.control.threads), quiet=quiet)


def fit_callers_data(request: Request, open_data: Callable[[], Dataset]) -> Fit:
    """The fit that `fit` and `glm` return, with the warning for counts that are not whole."""
    try:
        dataset = open_data()
        result = conclude(request, dataset)
        if dataset.has_fractions(request.family):
            warn_of_fractions(request.family)
    except RowsUnavailableError as error:  # Until there is a fit, rows that change are bad input.
        raise InputError(str(error)) from None
    return result
