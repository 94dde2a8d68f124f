"""Fitting a path, from arrays or a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import signature
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from .._api.conclude import Request, constraints_of, fit_callers_data, fit_of, pose_request
from .._api.sampled import as_sampled
from .._api.single import callers_names
from .._data.dataset import Dataset, Wanted
from .._data.opening import open_arrays, open_formula
from .._data.source import InMemory
from .._design.per_row import PER_ROW, gather
from .._host.threads import serial_blas
from .._kernel import kernel
from .._messages import choose, nearest
from .._optimise.control import Options, open_bar, read_options
from .._optimise.estimate import Estimate
from .._optimise.penalised import Bounds
from .._optimise.penalised.stages import Stages
from .._optimise.problem import Problem
from .._types import Floats
from ..errors import InputError
from ..families import Family, get_family
from ..families.base import read_rng
from ..penalties import ElasticNet, read_strengths
from .ending import further_alphas, has_passed_minimum, is_still_falling, negligible_alpha
from .folds import Fold, read_folds
from .path import RULES, Course, Path
from .validation import cross_validate

PATH_TOL = 0.05  # standard errors
MOST_ALPHAS = 10_000
DEFAULT_ALPHAS = 100  # as in glmnet, whose least ratios follow
MIN_RATIO = 1e-4
WIDE_MIN_RATIO = 1e-2  # With more columns than rows, weaker penalties come close to interpolating.
GROUPED_FOLDS = 5  # when groups are given without cv, as in scikit-learn's GroupKFold


@contextmanager
def _counter(shown: bool, total: int) -> Iterator[Callable[[], object]]:
    """What to call after each fit."""
    if not shown:
        yield lambda: None
        return
    with open_bar("fits", total) as bar:
        yield bar.update


def _follow(stages: Stages, alphas: Floats, count: Callable[[], object]) -> list[Estimate]:
    found = []
    for estimate in stages.follow(alphas):
        found.append(estimate)
        count()
    return found


def _is_wide(stages: Stages) -> bool:
    return bool(stages.descent.problem.survey[kernel.OBSERVATIONS] < len(stages.descent.unpenalised))


class _Tracer:
    """Fits stretches of one path, on all rows and on each fold."""

    def __init__(self, course: Course, problem: Problem, folds: list[Fold], count: Callable[[], object]) -> None:
        self.course = course
        self.problem = problem
        self.folds = folds
        self.count = count
        self.judge: Family | None = None

    def extend(self, stages: Stages, alphas: Floats) -> None:
        course = self.course
        problem = self.problem
        course.alphas = np.r_[course.alphas, alphas]
        course.stages = [*course.stages, *_follow(stages, alphas, self.count)]
        if not self.folds:
            return

        def follow(rows: InMemory) -> list[Estimate]:
            stages = Stages(problem.on(rows), course.penalty, course.bounds, with_df=False)
            return _follow(stages, alphas, self.count)

        self.judge = self.judge or course.stages[-1].family
        found = np.array(cross_validate(problem.source.sample(problem.basis), self.folds, follow, self.judge))
        earlier = np.empty((2, 0)) if course.cv_deviance is None else np.array([course.cv_deviance, course.cv_se])
        course.cv_deviance, course.cv_se = np.hstack([earlier, found])


@dataclass(eq=False)
class _Plan:
    """The strengths to fit, and how to choose among them."""

    alphas: Floats | int
    min_ratio: float | None
    cv: Any
    groups: Any
    rng: Any
    rule: str

    def _grid(self, stages: Stages) -> Floats:
        if isinstance(self.alphas, np.ndarray):
            return self.alphas
        end = self.min_ratio or (WIDE_MIN_RATIO if _is_wide(stages) else MIN_RATIO)
        return stages.highest_alpha() * np.geomspace(1, end, self.alphas)

    def _further(self, course: Course, stages: Stages) -> Floats:
        """The strengths by which an automatic grid goes on, if it may have stopped short of the best."""
        if isinstance(self.alphas, np.ndarray) or self.min_ratio is not None:
            return np.empty(0)
        problem = stages.descent.problem
        if course.cv_deviance is not None:
            totals = course.cv_deviance * problem.survey[kernel.TOTAL_WEIGHT]
            goes_on = not has_passed_minimum(totals / course.dispersion)
        else:  # with more columns than rows, a criterion may fall until the fit interpolates
            goes_on = not _is_wide(stages) and is_still_falling(course.criterion(self.rule, problem.source))
        return further_alphas(course.alphas, negligible_alpha(stages, course.dispersion)) if goes_on else np.empty(0)

    def _folds(self, dataset: Dataset, problem: Problem) -> list[Fold]:
        if self.cv is None:
            return []
        prepared = dataset.whole("cv", "Use rule='bic', or data in memory.")
        return read_folds(self.cv, self.groups, self.rng, prepared, problem.family)

    def _trace(self, dataset: Dataset, problem: Problem, penalty: ElasticNet, bounds: Bounds | None) -> Course:
        control = problem.control
        problem = replace(problem, control=replace(control, progress=callable(control.progress) and control.progress))
        with serial_blas, np.errstate(all="ignore"):
            stages = Stages(problem, penalty, bounds)
            alphas = self._grid(stages)
            folds = self._folds(dataset, problem)
            with _counter(control.progress is True, len(alphas) * (1 + len(folds))) as count:
                quiet = replace(control, progress=False)
                course = Course(problem.family, penalty, bounds, quiet, np.empty(0), [])
                tracer = _Tracer(course, problem, folds, count)
                while len(alphas):
                    tracer.extend(stages, alphas)
                    alphas = self._further(course, stages)
        return course

    def _chosen(self, course: Course, problem: Problem) -> int:
        if self.rule not in ("aic", "bic"):
            return course.by_validation(self.rule)
        values = course.criterion(self.rule, problem.source)
        if np.isnan(values).any():
            raise InputError("With so many active columns, the degrees of freedom are unknown. Give cv=5.")
        return int(values.argmin())

    def fit(self, request: Request, dataset: Dataset) -> Path:
        posed = pose_request(request, dataset)
        problem = as_sampled(posed, dataset.prepared.rows)
        penalty, bounds = constraints_of(request, dataset.prepared)
        assert isinstance(penalty, ElasticNet)
        course = self._trace(dataset, problem, penalty, bounds)
        alpha = float(course.alphas[self._chosen(course, problem)])
        return Path(course, self.rule, alpha, fit_of(course.exact(alpha, problem), posed, dataset))


def _read_alphas(alphas: Any) -> Floats | int:
    if isinstance(alphas, Integral) and not isinstance(alphas, bool):
        grid: Floats | int = int(alphas)
    else:
        grid = np.unique(read_strengths(alphas, "alphas"))[::-1].copy()
        if len(grid) < len(alphas) or not grid.all():
            raise InputError("alphas must be positive and distinct. For no penalty, use fit or glm.")
    if not 1 <= (count := grid if isinstance(grid, int) else len(grid)) <= MOST_ALPHAS:
        raise InputError(f"alphas asks for {count:,} fits. Give from 1 to {MOST_ALPHAS:,}.")
    return grid


def _check_keywords(keywords: dict[str, Any]) -> None:
    for name in keywords.keys() & {"penalty", "start", "alpha"}:
        raise InputError(f"A path takes no {name}. Give l1_ratio, alphas, factors and standardize as keywords.")
    known = [*signature(_path).parameters, *PER_ROW, *Options.__annotations__]
    for name in keywords.keys() - set(known):
        raise TypeError(f"Unexpected keyword {name!r}.{nearest(name, known)}")


def _read_rule(rule: str | None, has_folds: bool, has_sampling_weights: bool) -> str:
    rule = choose("rule", rule or ("min" if has_folds else "bic"), RULES)
    if not has_folds and rule in ("min", "1se"):
        raise InputError(f"The rule {rule!r} needs cross-validation. Give cv=5, or choose 'aic' or 'bic'.")
    if has_sampling_weights and rule in ("aic", "bic"):
        raise InputError(f"With sampling_weights there is no likelihood, and so no {rule.upper()}. Give cv=5.")
    return rule


def _path(
    open_data: Callable[[Wanted, dict[str, Any], bool | None], Dataset],
    family: str | Family,
    l1_ratio: float,
    alphas: Any,
    cv: Any,
    *,
    missing: str,
    link: Any = None,
    bounds: Any = None,
    persist: bool | None = None,
    min_ratio: float | None = None,
    groups: Any = None,
    rng: Any = 0,
    rule: str | None = None,
    factors: Any = None,
    standardize: bool = False,
    all_levels: bool = False,
    tol: float = PATH_TOL,
    **keywords: Any,
) -> Path:
    _check_keywords(keywords)
    rng = read_rng(rng)
    grid = _read_alphas(DEFAULT_ALPHAS if alphas is None else alphas)
    if min_ratio is not None and not (isinstance(grid, int) and isinstance(min_ratio, Real) and 0 < min_ratio < 1):
        raise InputError(f"min_ratio must lie between 0 and 1, and needs an automatic grid. It is {min_ratio!r}.")
    cv = GROUPED_FOLDS if cv is None and groups is not None else cv
    rule = _read_rule(rule, cv is not None, keywords.get("sampling_weights") is not None)
    penalty = ElasticNet(1.0, l1_ratio, factors=factors, standardize=standardize, all_levels=all_levels)
    per_row = gather(*(keywords.pop(name, None) for name in PER_ROW))
    request = Request(get_family(family, link), read_options(cast(Options, keywords | {"tol": tol})), penalty, bounds)
    plan = _Plan(grid, min_ratio, cv, groups, rng, rule)
    return fit_callers_data(request, lambda: open_data(request.of_data(missing), per_row, persist), plan.fit)


def fit_path(
    X: Any,
    y: Any,
    family: str | Family = "gaussian",
    *,
    l1_ratio: float = 1.0,
    alphas: Any = None,
    cv: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    **keywords: Any,
) -> Path:
    """Fit an elastic net at each of `alphas`: a vector of strengths, or how many to choose, by default 100.

    An automatic grid falls from the least strength that leaves every penalised coefficient at 0, to `min_ratio` of it.
    Without `min_ratio` it goes on at the same spacing for as long as the best strength may lie beyond its end.
    `cv` is a number of folds, dealt by the seed `rng` and keeping any `groups` whole; a fold's label for each row; or a
    scikit-learn splitter. `rule` chooses `best`: "min" (the default with `cv`), "1se", "aic" or "bic" (without).

    It also takes ElasticNet's `factors`, `standardize` and `all_levels`, and the keywords of `fit` but `start`. Here
    `tol` is 0.05 standard errors by default, while `best` and `fit_at` are as exact as any single fit.
    """

    def open_data(wanted: Wanted, per_row: dict[str, Any], persist: bool | None) -> Dataset:
        return open_arrays(wanted, X, y, intercept, per_row, persist)

    return _path(open_data, family, l1_ratio, alphas, cv, missing=missing, **keywords)


def glm_path(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    *,
    l1_ratio: float = 1.0,
    alphas: Any = None,
    cv: Any = None,
    missing: str = "drop",
    **keywords: Any,
) -> Path:
    """`fit_path` for a formula, with the keywords of `glm`. `cv` and `groups` may name columns of the data."""

    def open_data(wanted: Wanted, per_row: dict[str, Any], persist: bool | None) -> Dataset:
        dataset = open_formula(wanted, formula, data, callers_names(), per_row, persist)
        if dataset.prepared.schema.absorbed_names:
            raise InputError("A path absorbs no factors. Write them as terms, or call glm with each penalty.")
        if dataset.prepared.schema.shrunk or dataset.prepared.schema.signs is not None:
            raise InputError("A path takes no smooths, random effects or shapes. Use glm, or write bs() and C().")
        return dataset

    return _path(open_data, family, l1_ratio, alphas, cv, missing=missing, **keywords)
