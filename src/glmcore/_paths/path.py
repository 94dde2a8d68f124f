"""The result of a path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._api.sampled import as_sampled, mark_sampled
from .._data.source import Source
from .._inference.likelihood import loglik, reads_design
from .._optimise.control import DEFAULT, Control
from .._optimise.estimate import Estimate
from .._optimise.penalised import Bounds
from .._optimise.problem import Problem, pose
from .._optimise.solve import solve
from .._results.fit import Fit
from .._results.lazy import lazy, left_out, obtainable
from .._table import Table
from .._types import Floats, Indices
from ..errors import InputError
from ..families import Family
from ..penalties import ElasticNet

CRITERIA = ("aic", "bic")
RULES = ("min", "1se", *CRITERIA)


@dataclass(eq=False)
class Course:
    """What was found along a path. It holds no rows."""

    family: Family  # as it was given
    penalty: ElasticNet
    bounds: Bounds | None
    control: Control
    alphas: Floats
    stages: Sequence[Estimate]
    cv_deviance: Floats | None = None
    cv_se: Floats | None = None

    @property
    def dispersion(self) -> float:
        """That of the last stage that has one."""
        return next((stage.dispersion for stage in self.stages[::-1] if stage.dispersion > 0), 1.0)

    def criterion(self, name: str, source: Source) -> Floats:
        """AIC or BIC. Without a likelihood, the deviance over the last stage's dispersion stands in for it."""
        first, last = self.stages[0], self.stages[-1]
        if source.sample(first.basis).rows.sampling_weights is not None:  # Neither criterion allows for them.
            return np.full(len(self.stages), np.nan)
        deviances = np.array([stage.deviance for stage in self.stages])
        if np.isnan(height := loglik(first, source)):
            losses = deviances / self.dispersion
        elif last.family.fixed_dispersion and not last.family_parameters and not reads_design(last.family):
            losses = deviances - first.deviance - 2 * height
        else:
            losses = -2 * np.array([loglik(stage, source) for stage in self.stages])
        counts = np.array([stage.n_parameters for stage in self.stages])
        return np.asarray(losses + counts * (2 if name == "aic" else np.log(last.nobs)))

    def by_validation(self, rule: str) -> int:
        if self.cv_deviance is None or self.cv_se is None:
            raise InputError("This path was not cross-validated. Fit it with cv=5, or use its aic or bic.")
        least = int(self.cv_deviance.argmin())
        if rule == "min":
            return least
        if np.isnan(self.cv_se[least]):
            raise InputError("The one-standard-error rule needs at least two folds.")
        return int(np.argmax(self.cv_deviance <= self.cv_deviance[least] + self.cv_se[least]))

    def exact(self, alpha: float, problem: Problem) -> Estimate:
        """At the tolerance of a single fit, from the nearest stage."""
        nearest = self.stages[int(np.abs(self.alphas - alpha).argmin())]
        start = None if nearest.boundary else nearest.layout.shaped(nearest.finite)
        control = replace(self.control, start=start, tol=min(self.control.tol, DEFAULT.tol))
        return solve(replace(problem, control=control), replace(self.penalty, alpha=alpha), self.bounds)


class Path:
    """Elastic net fits at each of `alphas`, strongest first. `best` is the Fit at `alpha`, which `rule` chose."""

    alpha: float
    best: Fit
    rule: str
    _course: Course

    def __init__(self, course: Course, rule: str, alpha: float, best: Fit) -> None:
        vars(self).update(_course=course, rule=rule, alpha=alpha, best=best)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Path is immutable, so {name} cannot be changed.")

    def __getstate__(self) -> dict[str, object]:
        """A pickle or a copy holds no rows, so what `table` needs of them is computed first."""
        course = replace(self._course, stages=[stage.without_rows() for stage in self._course.stages])
        return obtainable(self, CRITERIA) | vars(self) | {"_course": course}

    def __repr__(self) -> str:
        ends = f"from {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}"
        return f"<Path of {len(self.alphas)} alphas {ends}; the rule {self.rule!r} chose {self.alpha:.4g}>"

    @property
    def names(self) -> tuple[str, ...]:
        return self.best.names

    @lazy
    def alphas(self) -> Floats:
        return self._course.alphas

    @lazy
    def coef(self) -> Floats:
        """A row for each alpha, shaped as a Fit's `coef`."""
        return np.array([self.best._shaped(stage.coef) for stage in self._course.stages])

    @lazy
    def deviance(self) -> Floats:
        return np.array([stage.deviance for stage in self._course.stages])

    @lazy
    def edf(self) -> Floats:
        """The effective number of coefficients, with the intercept."""
        return np.array([stage.df for stage in self._course.stages], dtype=float)

    @lazy
    def n_nonzero(self) -> Indices:
        """The coefficients that are not 0, without the intercept."""
        estimate = self.best._estimate
        is_slope = estimate.layout.columns(estimate.width) >= self.best._schema.intercept
        slopes = np.nan_to_num([stage.coef[is_slope] for stage in self._course.stages])
        return np.asarray(np.count_nonzero(slopes.reshape(len(slopes), -1), axis=1))

    def _criterion(self, name: str) -> Floats:
        training = self.best._rows(f"A path's {name.upper()}")
        return self._course.criterion(name, training.source(design=reads_design(self.best.family)))

    @lazy
    def aic(self) -> Floats:
        return self._criterion("aic")

    @lazy
    def bic(self) -> Floats:
        return self._criterion("bic")

    @lazy
    def cv_deviance(self) -> Floats | None:
        """The held-out deviance for a unit of weight, or None without `cv`."""
        return self._course.cv_deviance

    @lazy
    def cv_se(self) -> Floats | None:
        return self._course.cv_se

    @property
    def alpha_min(self) -> float:
        """Where the held-out deviance is least."""
        return float(self.alphas[self._course.by_validation("min")])

    @property
    def alpha_1se(self) -> float:
        """The strongest penalty whose held-out deviance is within one standard error of the least."""
        return float(self.alphas[self._course.by_validation("1se")])

    def fit_at(self, alpha: float) -> Fit:
        """The Fit at any strength, on the grid or not."""
        course = self._course
        training = self.best._rows("fit_at")
        alpha = replace(course.penalty, alpha=alpha).alpha
        if not alpha:
            raise InputError("alpha must be positive. For no penalty, use fit or glm.")
        problem = pose(training.source(), course.family, course.control, training.estimate.layout)
        estimate = course.exact(alpha, as_sampled(problem, training.dataset.prepared.rows))
        if training.estimate.is_sampled:
            mark_sampled(estimate, problem)
        return type(self.best)(replace(training, estimate=estimate))

    def table(self) -> Table:
        """A row for each alpha."""
        criteria = obtainable(self, CRITERIA)
        names = ["n_nonzero", "edf", "deviance", *criteria] + ["cv_deviance", "cv_se"] * (self.cv_se is not None)
        columns = {"alpha": self.alphas} | {name: getattr(self, name) for name in names}
        return Table(columns, notes=tuple(left_out(CRITERIA, criteria)))
