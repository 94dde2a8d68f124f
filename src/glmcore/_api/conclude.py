"""From prepared rows to a Fit: what every way of fitting one model ends with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._data.source import InMemory, Source
from .._design.checks import explain_bad_values
from .._design.schema import Coverage, Prepared, Schema
from .._messages import check_order, labels_in
from .._optimise.control import Control
from .._optimise.estimate import Estimate
from .._optimise.problem import Problem, pose
from .._optimise.solve import solve
from .._results.fit import Fit
from .._results.outcomes import warn_of_outcomes
from .._results.training import Training
from ..errors import InputError
from ..families import Family
from ..families.multinomial import refuse_offset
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

    def check_labels(self, schema: Schema) -> None:
        """Refuse pandas arguments that name the coefficients in another order than the schema's."""
        if self.control.start is not None:
            check_order("start", labels_in(self.control.start), schema.names)
        if isinstance(self.penalty, Quadratic):
            check_order("P", self.penalty._labels, schema.names[schema.intercept :])


def _solve(request: Request, prepared: Prepared, problem: Problem) -> Estimate:
    if request.penalty is None and request.bounds is None:
        return solve(problem)
    from .constraints import solve_constrained

    return solve_constrained(problem, prepared, request.penalty, request.bounds)


def estimate_and_warn(
    request: Request, prepared: Prepared, source: Source, explain: Callable[[], None], *, quiet: bool = False
) -> Estimate:
    classes = prepared.classes if request.family.response == "multinomial" else None
    if classes is not None:
        refuse_offset(prepared.rows.offset)
    request.check_labels(prepared.schema)
    problem = pose(source, request.family, request.control, 1 if classes is None else len(classes) - 1, explain)
    if prepared.rows.sampling_weights is None:
        estimate = _solve(request, prepared, problem)
    else:
        estimate = solve_sampled(problem, partial(_solve, request, prepared))
    if prepared.rows.freq_weights is not None and estimate.df_resid < 0:
        raise InputError(
            f"{prepared.labels.freq_weights} add up to {estimate.nobs:.6g} observations, which is fewer than the "
            "coefficients. They count repeated rows: for shares of a population, give sampling_weights or weights."
        )
    if not quiet:
        warn_of_outcomes(estimate, prepared.schema)
    return estimate


def fit_in_memory(request: Request, prepared: Prepared, *, quiet: bool = False) -> Fit:
    source = InMemory(prepared.rows, request.control.threads)
    explain = partial(explain_bad_values, prepared, request.family)
    estimate = estimate_and_warn(request, prepared, source, explain, quiet=quiet)
    if request.family.response == "multinomial":
        from .._results.multinomial import MultinomialFit

        return MultinomialFit(Training(estimate, prepared, source))
    return Fit(Training(estimate, prepared, source))
