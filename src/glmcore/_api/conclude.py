"""From prepared rows to a Fit: what every way of fitting one model ends with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeVar

from .._data.dataset import Dataset, Wanted
from .._design.counts import warn_of_fractions
from .._design.schema import Coverage, Prepared, Schema
from .._messages import check_order, labels_in
from .._optimise.control import Control
from .._optimise.estimate import Estimate
from .._optimise.plain import MatrixTooLarge
from .._optimise.problem import Problem, pose
from .._optimise.solve import solve
from .._results.fit import Fit
from .._results.outcomes import warn_of_outcomes
from .._results.training import Training
from ..errors import InputError, RowsUnavailableError
from ..families import Family
from ..penalties import Firth, Penalty, Quadratic
from .sampled import as_sampled, mark_sampled

if TYPE_CHECKING:
    from .._optimise.penalised import Bounds

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Request:
    """The model that the caller asks for, apart from the data."""

    family: Family
    control: Control
    penalty: Any = None
    bounds: Any = None
    method: str | None = None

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
            check_order("P", self.penalty._labels, tuple(compress(schema.names, schema.is_slope)))


def pose_request(request: Request, dataset: Dataset) -> Problem:
    family = request.family
    prepared = dataset.prepared
    if prepared.schema.absorbed_names:
        family._require_one_mean("A model with absorbed factors", "Write them as terms, such as C(firm).")
    family._check_model(prepared.schema.intercept, prepared.rows.offset)
    layout = family._layout(len(prepared.classes or ()))
    if request.control.start is not None or request.penalty is not None:  # Names take time to make.
        request.check_labels(prepared.schema, layout.names(prepared.schema.names, prepared.classes))
    return pose(dataset.source, family, request.control, layout, partial(dataset.explain, family))


def constraints_of(request: Request, prepared: Prepared) -> tuple[Penalty | None, Bounds | None]:
    """The penalty and the bounds, as the optimiser takes them."""
    prepared.is_bounded = prepared.schema.signs is not None
    if prepared.schema.shrunk or request.method is not None:
        from .smoothing import read_smoothing

        return read_smoothing(request.family, request.method, (request.penalty, request.bounds), prepared), None
    if request.penalty is None and request.bounds is None:
        return None, None
    from .constraints import read_constraints

    penalty, bounds = read_constraints(request.family, request.penalty, request.bounds, prepared.schema)
    prepared.is_bounded |= bounds is not None
    return penalty, bounds


def fit_of(estimate: Estimate, problem: Problem, dataset: Dataset, *, quiet: bool = False) -> Fit:
    """From the estimate of the problem `as_sampled`."""
    prepared = dataset.prepared
    if prepared.rows.sampling_weights is not None:
        mark_sampled(estimate, problem)
    if prepared.rows.freq_weights is not None and estimate.df_resid < 0:
        raise InputError(
            f"{prepared.labels.freq_weights} add up to {estimate.nobs:.6g} observations, which is fewer than the "
            "coefficients. They count repeated rows: for shares of a population, give sampling_weights or weights."
        )
    if not quiet:
        warn_of_outcomes(estimate, prepared.schema, prepared.classes)
    return Fit(Training(estimate, dataset))


def _solve(problem: Problem, penalty: Penalty | None, bounds: Bounds | None, schema: Schema) -> Estimate:
    if schema.signs is None:
        return solve(problem, penalty, bounds)
    from .._optimise.shapes import solve_with_shapes

    problem.family._require_one_mean("A term with a shape")
    if isinstance(penalty, Firth):
        raise InputError("Firth's penalty cannot be combined with a shape. Leave out one of them.")
    return solve_with_shapes(problem, penalty, bounds, schema.signs)


def conclude(request: Request, dataset: Dataset, *, quiet: bool = False) -> Fit:
    problem = pose_request(request, dataset)
    prepared = dataset.prepared
    try:
        estimate = _solve(as_sampled(problem, prepared.rows), *constraints_of(request, prepared), prepared.schema)
    except MatrixTooLarge as error:
        from .._design.selection import absorbing_advice

        raise InputError(f"{error}{absorbing_advice(prepared.schema)}") from None
    return fit_of(estimate, problem, dataset, quiet=quiet)


def fit_in_memory(request: Request, prepared: Prepared, *, quiet: bool = False) -> Fit:
    return conclude(request, Dataset.of(prepared, request.control.threads), quiet=quiet)


def fit_callers_data(request: Request, open_data: Callable[[], Dataset], fit: Callable[[Request, Dataset], T]) -> T:
    """What a public function returns, with the warning for counts that are not whole."""
    try:
        dataset = open_data()
        result = fit(request, dataset)
        if dataset.has_fractions(request.family):
            warn_of_fractions(request.family)
    except RowsUnavailableError as error:  # Until there is a fit, rows that change are bad input.
        raise InputError(str(error)) from None
    return result
